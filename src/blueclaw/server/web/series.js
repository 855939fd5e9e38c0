// Arranges the figures of `trace stats` for the charts.

import { duration, joined, money, number, percent } from "./format.js";

const DAY = 86_400_000;
const LONGEST_GAP = 60; // empty days in a row, so that one stray date does not flatten a chart
export const MODEL_TONES = ["series-1", "series-2", "series-3", "series-4", "series-5", "series-6"];
const dayFormat = (year) => new Intl.DateTimeFormat("en-US", { year, month: "short", day: "numeric", timeZone: "UTC" });

/** The days in order, as {label, group}, with the quiet ones between them. */
function calendar(groups) {
  const times = groups.map((group) => Date.parse(group.name));
  const format = dayFormat(times.at(-1) - times[0] > 360 * DAY ? "numeric" : undefined);
  return groups.flatMap((group, at) => {
    const quiet = at ? (times[at] - times[at - 1]) / DAY - 1 : 0;
    const between =
      quiet > LONGEST_GAP
        ? ["…"]
        : Array.from({ length: quiet }, (_, day) => format.format(times[at - 1] + (day + 1) * DAY));
    return [...between.map((label) => ({ label })), { label: format.format(times[at]), group }];
  });
}

function costSeries(models, daily) {
  const names = models.filter((model) => model.total_cost).map((model) => model.name ?? "");
  const [named, others] = [names.slice(0, MODEL_TONES.length), names.slice(MODEL_TONES.length)];
  const costOf = (some) =>
    daily(
      (day) =>
        some.reduce((sum, name) => sum + (Object.hasOwn(day.cost_by_model, name) ? day.cost_by_model[name] : 0), 0) ||
        null,
    );
  const series = named.map((name, at) => ({
    name: name || "(unknown)",
    tone: MODEL_TONES[at],
    values: costOf([name]),
  }));
  return others.length ? [...series, { name: "others", tone: "overhead", values: costOf(others) }] : series;
}

function costTick(cost) {
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: 6, trailingZeroDisplay: "stripIfInteger" };
  return `$${cost.toLocaleString("en-US", digits)}`;
}

function bucketLabel({ below_ms: limit }, at, buckets) {
  const short = (milliseconds) =>
    duration(milliseconds)
      .replace(/\.0s$/, "s")
      .replace(/00[sm]$/, "");
  return limit === null ? `≥${short(buckets[at - 1]?.below_ms ?? 0)}` : `<${short(limit)}`;
}

export function chartContents(stats, models) {
  const days = calendar(stats.groups);
  const daily = (value) => days.map(({ group }) => (group ? value(group) : null));
  const byDay = { heading: "Day", labels: days.map(({ label }) => label) };
  if (byDay.labels.includes("…")) byDay.caveat = `Gaps of over ${LONGEST_GAP} days are left out`;
  return {
    cost: {
      ...byDay,
      format: money,
      tick: costTick,
      series: costSeries(models, daily),
      whenEmpty: stats.cost_is_partial ? "No call could be priced." : "These runs cost nothing.",
    },
    duration: {
      heading: "Duration",
      labels: stats.durations.map(bucketLabel),
      format: number,
      whole: true,
      series: [{ name: "runs", tone: "series-1", values: stats.durations.map((bucket) => bucket.runs) }],
      note: joined(`median ${duration(stats.median_duration_ms)}`, `p95 ${duration(stats.p95_duration_ms)}`),
      whenEmpty: "No run has both a start and an end.",
    },
    cache: {
      ...byDay,
      format: percent,
      most: 1,
      series: [{ name: "hit rate", tone: "cache-read", values: daily((day) => day.cache_hit_rate) }],
      note: "share of prompt tokens",
      whenEmpty: "Nothing was read from a cache.",
    },
    routes: {
      ...byDay,
      format: number,
      whole: true,
      series: [
        { name: "fallback", tone: "waiting", values: daily((day) => day.routes.fallback) },
        { name: "failed", tone: "failure", values: daily((day) => day.routes.error) },
      ],
      whenEmpty: "No model call failed or fell back.",
    },
    runs: {
      ...byDay,
      format: number,
      whole: true,
      series: [{ name: "runs", tone: "series-1", values: daily((day) => day.runs) }],
      note: "",
    },
  };
}
