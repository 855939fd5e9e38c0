// The top of a run: its goal, its totals, what the audit found, and how it ended.

import { el, slot } from "../dom.js";
import { brief, capital, count, duration, exactTime, folderName, joined, money, number, plain } from "../format.js";
import { badge, copyButton, disclosure, figure, longText, lookOf, stackedBar } from "../parts.js";
import { href, runHref } from "../route.js";
import { linkToRow } from "./selection.js";
import { usageBar, usageLegend } from "./usage.js";

const TITLE_CHARACTERS = 220;
const MOST_EVIDENCE = 12;
const FIRST_FINDINGS = 3;

function identity(run, linked) {
  const link = (to, label, title) => (linked ? el("a", { href: to, title }, label) : el("span", { title }, label));
  return [
    badge(run.status),
    run.kind !== "work" && el("span.badge.quiet", run.kind),
    el("span", exactTime(run.start_time)),
    link(href("runs", { source: run.source }), run.source),
    run.model_id && link(href("runs", { model: run.model_id }), run.model_id),
    run.project && link(href("runs", { project: run.project }), folderName(run.project), run.project),
    linked && run.session_id && link(href("runs", { session: run.session_id }), "All turns", run.session_id),
    linked &&
      run.parent_run_id &&
      link(href("compare", { a: run.parent_run_id, b: run.run_id }), "Compare with its original"),
    el("span.id", el("code", run.run_id), copyButton(run.run_id, "Copy the run's id")),
  ];
}

function timeFigure(run) {
  if (!run.timed) return figure("Duration", "?", "The source keeps no times");
  const shares = ["model", "tools", "waiting", "overhead"]
    .map((kind) => [kind, run[`${kind}_ms`]])
    .filter(([, time]) => time >= 1);
  return figure(
    "Duration",
    run.status === "running" ? `${duration(run.wall_ms)} so far` : duration(run.duration_ms),
    stackedBar(shares, run.wall_ms),
    shares.map(([kind, time]) => el(`span.key.${kind}`, `${duration(time)} ${kind}`)),
  );
}

function totals(run) {
  return [
    timeFigure(run),
    figure(
      "Tokens",
      brief(run.total_tokens),
      run.usage && usageBar(run.usage, run.total_tokens),
      run.usage ? usageLegend(run.usage) : run.total_tokens === null ? "Not reported" : "Reported only as a total",
    ),
    figure(
      "Cost",
      money(run.total_cost, run.known_cost),
      run.total_cost === null ? "Not fully priced" : count(run.model_call_count, "model call"),
    ),
    figure(
      "Steps",
      number(run.step_count),
      run.failed_steps > 0 && el("span.bad", `${number(run.failed_steps)} failed`),
    ),
  ];
}

function evidence({ steps, evidence_run: earlier }, linked) {
  const links = steps.slice(0, MOST_EVIDENCE).map((index) => {
    if (!earlier) return el("a.chip", linkToRow({ type: "step", index }), `Step ${index}`);
    return linked
      ? el("a.chip", { href: runHref(earlier, { step: index }) }, `Step ${index} of an earlier turn`)
      : el("span.chip", `Step ${index} of ${earlier}`);
  });
  return [links, steps.length > MOST_EVIDENCE && el("span.quiet", ` and ${number(steps.length - MOST_EVIDENCE)} more`)];
}

const markOf = (finding) => (finding.verdict === "cannot_tell" ? finding.verdict : finding.mark);
const withCode = (message) => message.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? el("code", piece) : piece));

function audit(findings, linked) {
  const line = (finding) =>
    el(
      "li",
      badge(markOf(finding)),
      el(
        "div",
        finding.sentence && el("q", finding.sentence),
        el(finding.sentence ? "p.quiet" : "p", withCode(finding.message), " ", evidence(finding, linked)),
        finding.acknowledged && el("p.quiet", joined(`Seen by ${finding.acknowledged.who}`, finding.acknowledged.note)),
      ),
    );
  const ordered = findings.toSorted((a, b) => b.fails - a.fails || b.is_alarm - a.is_alarm);
  const rest = ordered.splice(FIRST_FINDINGS);
  const marks = [...new Set(rest.map((finding) => words(markOf(finding))))].join(", ");
  return (
    findings.length > 0 &&
    el(
      "section.card.audit",
      el("h2", "Audit"),
      el("ul", ordered.map(line)),
      rest.length > 0 && disclosure(`${number(rest.length)} more: ${marks}`, () => el("ul", rest.map(line))),
    )
  );
}

function ending({ answer, first_answer: sentBack, error, status }) {
  return (
    (answer || error) &&
    el(
      "section.card.ending",
      error && [el(`h2.${lookOf(status)[1]}`, capital(status)), longText("p.prose", error, 400, 6)],
      answer && [el("h2", "Answer"), longText("p.prose", answer, 400, 6)],
      sentBack &&
        disclosure("The first answer, which the audit sent back", () => longText("p.prose.quiet", plain(sentBack))),
    )
  );
}

export function runSummary({ actions, linked }) {
  const title = slot((goal) =>
    goal ? longText(goal.length > 90 ? "h1.long" : "h1", goal, TITLE_CHARACTERS) : el("h1.quiet", "No prompt recorded"),
  );
  const about = slot((run) => identity(run, linked), el(".identity"));
  const figures = slot(totals, el("dl.card.figures"));
  const findings = slot((found) => audit(found, linked));
  const outcome = slot(ending);
  const bare = slot(
    (isBare) =>
      isBare &&
      el(
        "section.card",
        el("h2", "No content"),
        el(
          "p",
          "This run was sent without its prompts and tool content. ",
          el("code", "blueclaw push --content"),
          " includes them.",
        ),
      ),
  );
  const heading = el("header.run-heading", title.node, actions && el(".actions", actions), about.node);

  function show({ rows, spans, notes, ...run }) {
    title.show(run.goal);
    about.show(run);
    figures.show(run);
    findings.show(run.findings);
    outcome.show(run);
    bare.show(run.is_bare);
  }
  return { node: [heading, figures.node, el(".outcome", bare.node, outcome.node, findings.node)], show };
}
