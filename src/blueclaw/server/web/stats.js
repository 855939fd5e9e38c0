// Stats: totals, charts and rankings over the runs that match the filters.

import { get } from "./api.js";
import { barChart, loadChartLibrary } from "./charts.js";
import { el, fill, slot } from "./dom.js";
import { clearFilters, filterBar, filtersIn } from "./filters.js";
import { brief, count, duration, money, number, percent, words } from "./format.js";
import { badge, disclosure, figure, problem, stackedBar, table } from "./parts.js";
import { href } from "./route.js";
import { noRuns } from "./run-list.js";
import { chartContents, MODEL_TONES } from "./series.js";

const TOP = 8;
const TITLES = {
  cost: "Cost by day and model",
  runs: "Runs by day",
  duration: "Runs by duration",
  cache: "Cache hits",
  routes: "Fallbacks and failed calls",
};

const costOf = (spend) => (spend.cost_is_partial ? money(null, spend.total_cost) : money(spend.total_cost));

function overview(stats) {
  const saved = stats.saved_by_cache;
  return [
    figure("Runs", number(stats.runs), count(stats.steps, "step")),
    figure(
      "Cost",
      costOf(stats),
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

function ranking(title, columns, rows, whenEmpty) {
  const rest =
    rows.length > TOP && disclosure(`${number(rows.length - TOP)} more`, () => table(columns, rows.slice(TOP)));
  return el(
    "section.card.ranking",
    el("header", el("h2", title)),
    rows.length ? [table(columns, rows.slice(0, TOP)), rest] : el("p.nothing", whenEmpty),
  );
}

function rankings(stats, models, filters) {
  const runsWith = (filter, name, label = name) =>
    el("a", { href: href("runs", { ...filters, [filter]: name }), title: name }, label);
  const bar = (parts, whole) => ["Share", (row) => stackedBar(parts(row), whole), "graph"];
  const failures = Object.entries(stats.failures_by_class);
  const findings = Object.entries(stats.findings);
  return [
    ranking(
      "Models",
      [
        ["Model", (model) => (model.name ? runsWith("model", model.name) : "(unknown)"), "left"],
        bar((model) => [[MODEL_TONES[models.indexOf(model)] ?? "overhead", model.total_cost]], models[0]?.total_cost),
        ["Runs", (model) => number(model.runs)],
        ["Tokens", (model) => brief(model.total_tokens || (model.cost_is_partial ? null : 0))],
        ["Cost", costOf],
      ],
      models,
      "No model was called.",
    ),
    ranking(
      "Tools",
      [
        ["Tool", (tool) => runsWith("tool", tool.name), "left"],
        bar(
          (tool) => [
            ["tools", tool.calls - tool.failed],
            ["failure", tool.failed],
          ],
          stats.tools[0]?.calls,
        ),
        ["Calls", (tool) => number(tool.calls)],
        ["Failed", (tool) => number(tool.failed)],
        ["Time", (tool) => duration(tool.time_ms)],
      ],
      stats.tools,
      "No tool was called.",
    ),
    ranking(
      "Failures",
      [
        ["Class", ([name]) => words(name), "left"],
        bar(([, steps]) => [["failure", steps]], failures[0]?.[1]),
        ["Steps", ([, steps]) => number(steps)],
      ],
      failures,
      "No step failed.",
    ),
    ranking(
      "Audit findings",
      [
        ["Finding", ([name]) => runsWith("finding", name, badge(name)), "left"],
        ["Count", ([, found]) => number(found.count)],
        ["Runs", ([, found]) => number(found.runs)],
      ],
      findings,
      "The audit raised no alarm.",
    ),
  ];
}

export async function statsView(params, signal) {
  const bar = filterBar(signal);
  const [figures, tables] = [slot(overview, el("dl.card.figures.six")), slot(rankings, el(".tiles"))];
  const charts = Object.entries(TITLES).map(([name, title]) => [name, barChart(title, signal)]);
  const [chartTiles, message] = [
    el(
      ".tiles.charts",
      charts.map(([, chart]) => chart.node),
    ),
    el(".card"),
  ];
  const report = el("div", figures.node, chartTiles, tables.node);
  let [filters, failed] = [{}, false];

  async function load() {
    const asked = filters;
    const [stats, { groups: models }] = await Promise.all([
      ...["day", "model"].map((by) => get("stats", { ...asked, by }, signal)),
      loadChartLibrary(),
    ]);
    if (asked !== filters) return;
    [report.hidden, message.hidden, failed] = [!stats.runs, stats.runs > 0, false];
    fill(message, !stats.runs && noRuns(filters));
    figures.show(stats);
    tables.show(stats, models, filters);
    const contents = chartContents(stats, models);
    for (const [name, chart] of charts) chart.show(contents[name]);
  }

  async function update(params) {
    const asked = (filters = filtersIn(params));
    bar.show(params);
    report.ariaBusy = true;
    await load().catch((error) => {
      if (asked !== filters) return;
      [report.hidden, message.hidden, failed] = [true, false, true];
      fill(message, problem(error, error.status === 400 && clearFilters()));
    });
    report.ariaBusy = false;
  }

  await update(params);
  const node = el(".page", el("header.heading", el("h1", "Stats")), bar.node, message, report);
  return { node, title: "Stats", update, refresh: ({ grown, overdue }) => (grown() || (failed && overdue)) && load() };
}
