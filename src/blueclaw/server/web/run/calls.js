// Tokens and cost for each model call.

import { el, fill } from "../dom.js";
import { duration, money, number } from "../format.js";
import { badge, notice } from "../parts.js";
import { virtualRows } from "../rows.js";
import { followWithPanel, isSame, rowLink } from "./selection.js";
import { TOKEN_KINDS, usageBar } from "./usage.js";

function callRow(call, largest) {
  return el(
    "div",
    el(
      "a.call-line",
      rowLink(call),
      el("span.index", call.index),
      el(
        "span.call",
        el("span.clip", call.model_id ?? "unknown model"),
        call.purpose !== "agent" && el("span.badge.quiet", call.purpose),
        call.parent_step && el("span.badge.subagent", "subagent"),
        call.route === "fallback" && el("span.badge.warn", "fallback"),
        call.status !== "success" && badge(call.status),
      ),
      el("span.size", call.usage && usageBar(call.usage, largest)),
      TOKEN_KINDS.map(({ key }) => el(`span.kind.${call.usage?.[key] ? "some" : "quiet"}`, number(call.usage?.[key]))),
      el("span.all", number(call.total_tokens)),
      el("span.took", duration(call.duration_ms)),
      el("span.cost", call.recorded ? "not billed" : money(call.cost, call.known_cost)),
    ),
  );
}

export function callsTab(signal) {
  let [calls, largest] = [[], 0];
  const rows = virtualRows({
    label: "Model calls",
    signal,
    draw: (at) => callRow(calls[at], largest),
    onMove: (at) => followWithPanel(calls[at]),
  });
  const head = el(
    ".call-line.columns",
    el("span.index", "#"),
    el("span", "Model"),
    el("span.size"),
    TOKEN_KINDS.map(({ label, style }) => el("span.kind", el(`span.key.${style}`, label))),
    el("span.all", "Tokens"),
    el("span.took", "Time"),
    el("span.cost", "Cost"),
  );
  const empty = el("div");

  function show(run) {
    calls = run.rows.filter((row) => row.type === "model");
    largest = calls.reduce((most, call) => Math.max(most, call.total_tokens ?? 0), 0);
    head.hidden = !calls.length;
    fill(empty, !calls.length && notice("No model calls", "This run's source reported none."));
    rows.show(calls.length);
  }

  function select(selection) {
    const at = calls.findIndex((call) => isSame(call, selection));
    rows.show();
    if (at >= 0) rows.reveal(at);
  }

  return { node: el("div", head, rows.node, empty), show, select, step: rows.step, focus: rows.focus };
}
