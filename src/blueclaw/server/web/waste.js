// Waste: the avoidable cost of `trace waste`, each cause with its worst examples and what to do.

import { getFiltered } from "./api.js";
import { el, fill, slot } from "./dom.js";
import { count, decimalsFor, joined, money, percent } from "./format.js";
import { markdown } from "./markdown.js";
import { notice, stackedBar } from "./parts.js";
import { reportView } from "./report.js";
import { runHref } from "./route.js";

function exampleLine({ run_id: runId, step, call, cost, text }, decimals) {
  const place = step ? { step } : { tab: call && "calls", call };
  return el(
    "li",
    el("a", { href: runHref(runId, place) }, el("span.cost", money(cost, 0, decimals)), el("span.clip", text)),
  );
}

function causeCard(cause, dearest) {
  const decimals = decimalsFor([dearest]);
  return el(
    "section.card.cause",
    el("header", el("h2", cause.title), el("b", money(cause.cost, 0, decimals))),
    stackedBar([["waiting", cause.cost]], dearest),
    el("p.quiet", joined(`${percent(cause.share)} of the bill`, count(cause.count, "case"))),
    markdown(cause.advice),
    el(
      "ul",
      cause.examples.map((example) => exampleLine(example, decimals)),
    ),
  );
}

export function wasteView(params, signal) {
  const total = el("span.total", { role: "status" });
  const cards = slot((causes) => causes.map((cause) => causeCard(cause, causes[0].cost)), el(".tiles"));
  const load = (filters) => getFiltered("waste", filters, signal);

  function show(causes) {
    const sum = (key) => causes.reduce((all, cause) => all + cause[key], 0);
    fill(total, causes.length > 0 && `${money(sum("cost"))} avoidable, ${percent(sum("share"))} of the bill`);
    cards.show(causes);
    return !causes.length && notice("No avoidable cost was found", "That holds for the runs that match the filters.");
  }
  // It reads every matching run, which is too slow to repeat for each new event.
  return reportView({ title: "Waste", heading: total, content: cards.node, load, show, isLive: false }, params, signal);
}
