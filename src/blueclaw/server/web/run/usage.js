// The four kinds of token, which do not overlap.

import { el } from "../dom.js";
import { brief, number } from "../format.js";
import { stackedBar } from "../parts.js";

export const TOKEN_KINDS = [
  { key: "input_tokens", label: "Input", style: "input" },
  { key: "cache_read_tokens", label: "Cache read", style: "cache-read" },
  { key: "cache_write_tokens", label: "Cache write", style: "cache-write" },
  { key: "output_tokens", label: "Output", style: "output" },
];

export function usageBar(usage, whole) {
  return (
    whole > 0 &&
    stackedBar(
      TOKEN_KINDS.map(({ key, style }) => [style, usage[key]]),
      whole,
    )
  );
}

export function usageLegend(usage) {
  return TOKEN_KINDS.filter(({ key }) => usage[key]).map(({ key, label, style }) =>
    el(`span.key.${style}`, { title: number(usage[key]) }, `${brief(usage[key])} ${label.toLowerCase()}`),
  );
}
