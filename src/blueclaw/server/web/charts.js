// Bar charts, drawn by Chart.js in the page's colours.

import { el, fill, safe } from "./dom.js";
import { disclosure, table } from "./parts.js";

/** It defines the global `Chart`, and only Stats waits for it. */
export const loadChartLibrary = () => import("./vendor/chart.js-4.6.4/chart.umd.min.js");

/** A canvas cannot read custom properties. */
function colour(name) {
  const probe = document.body.appendChild(el("span"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function configuration({ labels, series, format, tick = format, most, whole }) {
  const [quiet, line] = [colour("quiet"), colour("line")];
  const ticks = { color: quiet, font: { family: getComputedStyle(document.body).fontFamily, size: 11 } };
  const datasets = series.map(({ name, tone, values }) => ({
    label: safe(name),
    data: values,
    backgroundColor: colour(tone),
    maxBarThickness: 40,
    categoryPercentage: 0.9,
  }));
  const label = ({ dataset, raw }) => `${dataset.label}: ${format(raw)}`;
  return {
    data: { labels, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      plugins: { legend: { display: false }, tooltip: { filter: ({ raw }) => raw !== null, callbacks: { label } } },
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

/** `show({labels, series, format, ...})` draws it. Each series is {name, tone, values}. */
export function barChart(title, signal) {
  const canvas = el("canvas", { role: "img", "aria-label": `${title}. The same figures are in the table below.` });
  const [legend, note, plot, figures] = [el("p.legend"), el("p.nothing"), el(".plot", canvas), el(".below")];
  const node = el("section.card.chart", el("header", el("h2", title), legend), note, plot, figures);
  let [chart, content] = [null, null];

  function draw() {
    if (!content) return;
    if (chart) Object.assign(chart, configuration(content)).update();
    else chart = new Chart(canvas, { type: "bar", ...configuration(content) });
  }

  function asTable() {
    const { labels, series, format, heading } = content;
    const columns = series.map(({ name, values }) => [name, (at) => (values[at] === null ? "" : format(values[at]))]);
    const rows = [...labels.keys()].filter((at) => series.some(({ values }) => values[at] !== null));
    return el(".scrolls", { tabindex: 0 }, table([[heading, (at) => labels[at], "left"], ...columns], rows));
  }

  function show(newContent) {
    if (JSON.stringify(newContent) === JSON.stringify(content)) return;
    content = newContent;
    const isEmpty = !content.series.some(({ values }) => values.some(Boolean));
    [note.hidden, plot.hidden, figures.hidden] = [!isEmpty, isEmpty, isEmpty];
    fill(note, content.whenEmpty);
    fill(legend, !isEmpty && (content.note ?? content.series.map(({ name, tone }) => el(`span.key.${tone}`, name))));
    const wasOpen = figures.firstChild?.open;
    fill(figures, disclosure("As a table", asTable), el("span.caveat", content.caveat)).firstChild.open = wasOpen;
    draw();
  }

  addEventListener("theme", draw, { signal });
  signal.addEventListener("abort", () => chart?.destroy());
  return { node, show };
}
