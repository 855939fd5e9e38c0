// Stats: totals, charts and rankings over the runs that match the filters.

import { get, getFiltered } from "./api.js";
import { barChart, loadChartLibrary } from "./charts.js";
import { el, slot } from "./dom.js";
import { brief, costOf, count, decimalsFor, duration, folderName, money, number, percent, words } from "./format.js";
import { noRuns } from "./paged-list.js";
import { badge, disclosure, figure, stackedBar, table } from "./parts.js";
import { reportView } from "./report.js";
import { linkTo } from "./route.js";
import { chartContents, modelColour, runsOf } from "./series.js";

const TOP = 8;
const MOST_RANKED = 500;
const CHARTS = ["cost", "runs", "duration", "cache", "routes"];
const PERIODS = { day: "Days", week: "Weeks", month: "Months" };
const SPLITS = {
  model: "Model",
  project: "Project",
  session: "Conversation",
  branch: "Branch",
  source: "Source",
  owner: "Owner",
};

/** Links that set one parameter. The first of `labels` is the default. */
function choices(name, labels, chosen) {
  const link = ([value, label], at) =>
    el("a", { ...linkTo({ [name]: at ? value : null }), "aria-current": value === chosen && "true" }, label);
  return el("nav.choices", { "aria-label": name === "by" ? "Periods" : "Cost by" }, Object.entries(labels).map(link));
}

function overview(stats, filters) {
  const saved = stats.saved_by_cache;
  return [
    figure("Runs", number(stats.runs), count(stats.steps, "step")),
    figure(
      "Cost",
      el("a", { href: runsOf(filters, { sort: "cost" }), title: "The dearest runs" }, costOf(stats)),
      stats.unpriced_runs ? `${count(stats.unpriced_runs, "run")} not fully priced` : `${money(stats.mean_cost)} a run`,
    ),
    figure("Tokens", brief(stats.total_tokens), `${brief(stats.mean_tokens)} a run`),
    figure("Median duration", duration(stats.median_duration_ms), `p95 ${duration(stats.p95_duration_ms)}`),
    figure(
      "Cache hits",
      percent(stats.cache_hit_rate),
      saved >= 0 ? `saved ${money(saved)}` : `cost ${money(-saved)} more`,
    ),
    figure("Failed steps", number(stats.failed_steps), `in ${count(stats.runs_with_failed_steps, "run")}`),
  ];
}

function ranking(title, columns, rows, whenEmpty, control) {
  const others = () => table(columns, rows.slice(TOP, MOST_RANKED));
  const rest =
    rows.length > TOP && disclosure(`${number(Math.min(rows.length, MOST_RANKED) - TOP)} more`, others, title);
  return el(
    "section.card.ranking",
    el("header", el("h2", title), control),
    rows.length ? [table(columns, rows.slice(0, TOP)), rest] : el("p.nothing", whenEmpty),
  );
}

const shareColumn = (parts, whole) => ["Share", (row) => stackedBar(parts(row), whole), "graph"];

function costRanking({ by, groups }, filters, allModels) {
  const label = (group) => group.title ?? (by === "project" ? folderName(group.name) : group.name) ?? "(unknown)";
  const link = (group) => group.filter && runsOf(filters, group.filter, { sort: "cost" });
  const decimals = decimalsFor(groups.map((group) => group.total_cost));
  const bar = (group) => [["series-1", group.total_cost, by === "model" && modelColour(group.name, allModels)]];
  const columns = [
    [
      SPLITS[by],
      (group) => el(link(group) ? "a" : "span", { href: link(group), title: group.name }, label(group)),
      "left",
    ],
    shareColumn(bar, groups[0]?.total_cost),
    ["Runs", (group) => number(group.runs)],
    ["Tokens", (group) => brief(group.total_tokens || (group.cost_is_partial ? null : 0))],
    ["Cost", (group) => costOf(group, decimals)],
  ];
  return ranking("Cost by", columns, groups, "No model was called.", choices("split", SPLITS, by));
}

function rankings({ tools, failures_by_class: failuresByClass, findings }, filters) {
  const runsWith = (filter, name, label = name) =>
    el("a", { href: runsOf(filters, { [filter]: name }), title: name }, label);
  const failures = Object.entries(failuresByClass);
  const toolBar = (tool) => [
    ["tools", tool.calls - tool.failed],
    ["failure", tool.failed],
  ];
  const toolColumns = [
    ["Tool", (tool) => runsWith("tool", tool.name), "left"],
    shareColumn(toolBar, tools[0]?.calls),
    ["Calls", (tool) => number(tool.calls)],
    ["Failed", (tool) => number(tool.failed)],
    ["Time", (tool) => duration(tool.time_ms)],
  ];
  const failureColumns = [
    ["Class", ([name]) => runsWith("error_class", name, words(name)), "left"],
    shareColumn(([, steps]) => [["failure", steps]], failures[0]?.[1]),
    ["Steps", ([, steps]) => number(steps)],
  ];
  const alarmColumns = [
    ["Alarm", ([name]) => runsWith("finding", name, badge(name)), "left"],
    ["Count", ([, found]) => number(found.count)],
    ["Runs", ([, found]) => number(found.runs)],
  ];
  return [
    ranking("Tools", toolColumns, tools, "No tool was called."),
    ranking("Failures", failureColumns, failures, "No step failed."),
    ranking("Alarms", alarmColumns, Object.entries(findings), "The audit raised no alarm."),
  ];
}

export function statsView(params, signal) {
  const [figures, costs, tables] = [slot(overview, el("dl.card.figures.six")), slot(costRanking), slot(rankings)];
  const charts = CHARTS.map((name) => [name, barChart(name, signal)]);
  const [costChart, ...otherCharts] = charts.map(([, chart]) => chart.node);
  const periods = slot((by) => choices("by", PERIODS, by));
  const content = el("div", figures.node, el(".tiles", costChart, costs.node, otherCharts, tables.node));
  const oneOf = (labels, value) => (Object.hasOwn(labels, value) ? value : Object.keys(labels)[0]);

  const load = (filters, { by, split }) =>
    Promise.all([
      getFiltered("stats", { ...filters, by: oneOf(PERIODS, by) }, signal),
      getFiltered("stats", { ...filters, by: oneOf(SPLITS, split), limit: MOST_RANKED }, signal),
      get("values", {}, signal),
      loadChartLibrary(),
    ]);

  function show([stats, split, { model: allModels }], filters) {
    periods.show(stats.by);
    if (!stats.runs) return noRuns(filters);
    figures.show(stats, filters);
    costs.show(split, filters, allModels);
    tables.show(stats, filters);
    const contents = chartContents(stats, filters, allModels);
    for (const [name, chart] of charts) chart.show(contents[name]);
  }
  return reportView({ title: "Stats", heading: periods.node, content, load, show }, params, signal);
}
