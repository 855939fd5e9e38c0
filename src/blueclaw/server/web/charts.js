// Bar charts, drawn by Chart.js in the page's colours.

import { el, fill, safe } from "./dom.js";
import { disclosure, table } from "./parts.js";

/** It defines the global `Chart`, and only Stats waits for it. */
export const loadChartLibrary = () => import("./vendor/chart.js-4.6.4/chart.umd.min.js");

/** A canvas cannot read custom properties. */
function computedColour(colour) {
  const probe = document.body.appendChild(el("span"));
  probe.style.color = colour;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** The runs behind a point of a chart: those of the segment there, or else those of its whole bar. */
function linkUnder(chart, event, { series, linkOf }) {
  const under = (mode, intersect) => chart.getElementsAtEventForMode(event, mode, { intersect }, false)[0];
  const [segment, bar] = [under("nearest", true), under("index", false)];
  if (segment) return linkOf(segment.index, series[segment.datasetIndex]);
  return bar && linkOf(bar.index);
}

function configuration(content) {
  const { labels, series, format, tick = format, most, whole } = content;
  const [quiet, line] = [computedColour("var(--quiet)"), computedColour("var(--line)")];
  const ticks = { color: quiet, font: { family: getComputedStyle(document.body).fontFamily, size: 11 } };
  const datasets = series.map(({ name, colour, values }) => ({
    label: safe(name),
    data: values,
    backgroundColor: computedColour(colour),
    hoverBackgroundColor: computedColour(`color-mix(in srgb, ${colour} 80%, var(--ink))`),
    maxBarThickness: 40,
    categoryPercentage: 0.9,
  }));
  const callbacks = {
    label: ({ dataset, raw }) => `${dataset.label}: ${format(raw)}`,
    footer: ([first]) => (first && content.totals ? `Total: ${content.totals[first.dataIndex]}` : ""),
  };
  return {
    data: { labels, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      onHover: (event, _, chart) => (chart.canvas.style.cursor = linkUnder(chart, event, content) ? "pointer" : ""),
      onClick: (event, _, chart) => {
        const link = linkUnder(chart, event, content);
        if (link) setTimeout(() => location.assign(link)); // Chart.js is not yet done with this event
      },
      plugins: { legend: { display: false }, tooltip: { filter: ({ raw }) => raw !== null, callbacks } },
      scales: {
        x: {
          stacked: true,
          grid: { display: false },
          border: { color: line },
          ticks: { ...ticks, maxRotation: 0, autoSkipPadding: 16 },
        },
        y: {
          stacked: true,
          min: 0,
          max: most,
          grid: { color: line },
          border: { display: false },
          ticks: { ...ticks, maxTicksLimit: 5, precision: whole ? 0 : undefined, callback: (value) => tick(value) },
        },
      },
    },
  };
}

function figuresTable({ labels, series, format, heading, totals, linkOf }) {
  const linked = (label, at, one) => el("a", { href: linkOf(at, one) }, label);
  const columns = series.map((one) => [
    one.name,
    (at) => one.values[at] !== null && linked(format(one.values[at]), at, one),
  ]);
  if (totals) columns.unshift(["Total", (at) => el("b", totals[at])]);
  const rows = [...labels.keys()].filter((at) => series.some(({ values }) => values[at] !== null));
  return table([[heading, (at) => linked(labels[at], at), "left"], ...columns], rows);
}

/**
 * `show({title, labels, series, format, linkOf, ...})` draws it. Each series is {name, colour, values}, and
 * `linkOf(index, series)` leads to the runs of a bar, or of one segment.
 */
export function barChart(name, signal) {
  const canvas = el("canvas", { role: "img" });
  const [title, legend, note, plot] = [el("h2"), el("p.legend"), el("p.nothing"), el(".plot", canvas)];
  const [caveat, scrolling] = [el("span.caveat"), el(".scrolls", { tabindex: 0 })];
  const drawTable = () => fill(scrolling, content && figuresTable(content));
  let [chart, content] = [null, null];
  const asTable = disclosure("As a table", drawTable, `table of ${name}`);
  const below = el(".below", asTable, caveat);
  const node = el(`section.card.chart.of-${name}`, el("header", title, legend), note, plot, below);

  function draw() {
    if (!content) return;
    if (chart) Object.assign(chart, configuration(content)).update();
    else chart = new Chart(canvas, { type: "bar", ...configuration(content) });
  }

  function show(newContent) {
    if (JSON.stringify(newContent) === JSON.stringify(content)) return;
    content = newContent;
    const isEmpty = !content.series.some(({ values }) => values.some(Boolean));
    node.hidden = isEmpty && !content.whenEmpty;
    [note.hidden, plot.hidden, below.hidden] = [!isEmpty, isEmpty, isEmpty];
    canvas.ariaLabel = `${content.title}. The same figures are in the table below.`;
    const keys = content.series.map(({ name, colour }) => el("span.key", { vars: { tone: colour } }, name));
    fill(title, content.title);
    fill(note, content.whenEmpty);
    fill(legend, !isEmpty && (content.note ?? keys));
    fill(caveat, content.caveat);
    if (scrolling.parentNode) drawTable();
    draw();
  }

  addEventListener("theme", draw, { signal });
  signal.addEventListener("abort", () => chart?.destroy());
  return { node, show };
}
