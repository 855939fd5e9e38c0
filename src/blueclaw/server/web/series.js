// Arranges the figures of `trace stats` for the charts.

import { capital, costOf, DAY, decimalsFor, duration, joined, money, number, percent } from "./format.js";
import { href } from "./route.js";

const LONGEST_GAP = 60; // empty bars in a row, so that one stray date does not flatten a chart
const NAMED_MODELS = 8;
const FIRST_COLOURS = 6;
const GOLDEN_ANGLE = 137.5;

/** A model's colour follows from its place among all the store's models, so that no filter changes it. */
export function modelColour(name, allModels) {
  const place = allModels.indexOf(name);
  if (place < 0) return "var(--overhead)";
  if (place < FIRST_COLOURS) return `var(--series-${place + 1})`;
  return `oklch(${place % 2 ? 0.52 : 0.8} 0.12 ${(place * GOLDEN_ANGLE) % 360})`;
}

/** The runs of a group, or of a part of it. A group's own period replaces the one that was asked for. */
export const runsOf = (filters, ...narrower) => href("runs", Object.assign({ ...filters }, ...narrower));

function nextPeriod(time, by) {
  if (by === "month") return new Date(time).setUTCMonth(new Date(time).getUTCMonth() + 1);
  return time + (by === "week" ? 7 : 1) * DAY;
}

/** The periods in order, as {label, group}, with the empty ones between them. */
function calendar(groups, by) {
  const times = groups.map((group) => Date.parse(group.name));
  const hasYear = by === "month" || times.some((time) => new Date(time).getUTCFullYear() !== new Date().getFullYear());
  const options = {
    year: hasYear ? "numeric" : undefined,
    month: "short",
    day: by === "month" ? undefined : "numeric",
  };
  const { format } = new Intl.DateTimeFormat("en-US", { ...options, timeZone: "UTC" });
  return groups.flatMap((group, at) => {
    const empty = [];
    for (let time = nextPeriod(times[at - 1], by); time < times[at]; time = nextPeriod(time, by)) {
      if (empty.push({ label: format(time) }) > LONGEST_GAP)
        return [{ label: "…" }, { label: format(times[at]), group }];
    }
    return [...empty, { label: format(times[at]), group }];
  });
}

function costSeries(groups, perPeriod, allModels) {
  const totals = new Map();
  for (const [name, cost] of groups.flatMap((group) => Object.entries(group.cost_by_model))) {
    if (cost) totals.set(name, (totals.get(name) ?? 0) + cost);
  }
  const names = [...totals.keys()].sort((a, b) => totals.get(b) - totals.get(a));
  const others = names.splice(NAMED_MODELS);
  const costIn = (group, name) => (Object.hasOwn(group.cost_by_model, name) ? group.cost_by_model[name] : 0);
  const valuesOf = (some) => perPeriod((group) => some.reduce((sum, name) => sum + costIn(group, name), 0) || null);
  const series = names.map((name) => ({
    name: name || "(unknown)",
    colour: modelColour(name, allModels),
    values: valuesOf([name]),
    filter: name && { model_id: name },
  }));
  return others.length ? [...series, { name: "others", colour: "var(--overhead)", values: valuesOf(others) }] : series;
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

/** A chart without `whenEmpty` is left out when it has nothing to show. */
export function chartContents(stats, filters, allModels) {
  const { by, durations } = stats;
  const periods = calendar(stats.groups, by);
  const perPeriod = (value) => periods.map(({ group }) => (group ? value(group) : null));
  const labels = periods.map(({ label }) => label);
  const overTime = {
    heading: capital(by),
    labels,
    filters,
    caveat: labels.includes("…") && "Long gaps are left out",
    linkOf: (at, series) => periods[at].group && runsOf(filters, periods[at].group.filter, series?.filter),
  };
  const decimals = decimalsFor(stats.groups.map((group) => group.total_cost));
  const counts = { format: number, whole: true };
  const routeSeries = (name, route, colour) => {
    return { name, colour, values: perPeriod((group) => group.routes[route]), filter: { route } };
  };
  return {
    cost: {
      ...overTime,
      title: `Cost by ${by} and model`,
      format: (cost) => money(cost, 0, decimals),
      tick: costTick,
      series: costSeries(stats.groups, perPeriod, allModels),
      totals: perPeriod((group) => costOf(group, decimals)),
      linkOf: (at, series) =>
        periods[at].group && runsOf(filters, periods[at].group.filter, series?.filter, { sort: "cost" }),
      whenEmpty: stats.cost_is_partial ? "No call could be priced." : "These runs cost nothing.",
    },
    runs: {
      ...overTime,
      ...counts,
      title: `Runs by ${by}`,
      series: [{ name: "runs", colour: "var(--series-1)", values: perPeriod((group) => group.runs) }],
      note: "",
    },
    duration: {
      ...counts,
      title: "Runs by duration",
      heading: "Duration",
      labels: durations.map(bucketLabel),
      filters,
      series: [{ name: "runs", colour: "var(--series-1)", values: durations.map((bucket) => bucket.runs) }],
      linkOf: (at) => runsOf(filters, { min_ms: durations[at - 1]?.below_ms ?? 0, below_ms: durations[at].below_ms }),
      note: joined(`median ${duration(stats.median_duration_ms)}`, `p95 ${duration(stats.p95_duration_ms)}`),
    },
    cache: {
      ...overTime,
      title: "Cache hits",
      format: percent,
      most: 1,
      series: [{ name: "hit rate", colour: "var(--cache-read)", values: perPeriod((group) => group.cache_hit_rate) }],
      note: "share of prompt tokens",
    },
    routes: {
      ...overTime,
      ...counts,
      title: "Fallbacks and failed calls",
      series: [routeSeries("fallback", "fallback", "var(--waiting)"), routeSeries("failed", "error", "var(--failure)")],
    },
  };
}
