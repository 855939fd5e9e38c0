// The top of a run: its goal, its totals, what the audit found, and how it ended.

import { el, slot } from "../dom.js";
import { findingList, markOf, withCode } from "../findings.js";
import {
  brief,
  capital,
  count,
  duration,
  exactTime,
  folderName,
  joined,
  money,
  number,
  plain,
  words,
} from "../format.js";
import { icon } from "../icons.js";
import { markdown } from "../markdown.js";
import { clamped, copyButton, disclosure, figure, longText, lookOf } from "../parts.js";
import { runBadge, stackedBar, waitingNotice } from "../parts.js";
import { conversationHref, href, runHref } from "../route.js";
import { usageBar, usageLegend } from "./usage.js";

const TITLE_CHARACTERS = 220;
const ANSWER_LINES = 8;

function identity(run, linked) {
  const link = (to, label, title) => (linked ? el("a", { href: to, title }, label) : el("span", { title }, label));
  const project = run.repository ?? run.project;
  return [
    runBadge(run),
    run.kind !== "work" && el("span.badge.quiet", run.kind),
    el("span", exactTime(run.start_time)),
    link(href("runs", { source: run.source }), run.source),
    run.model_id && link(href("runs", { model_id: run.model_id }), run.model_id),
    project && link(href("runs", { project }), folderName(project), run.project),
    run.branch && link(href("runs", { branch: run.branch }), [icon("branch"), run.branch]),
    linked &&
      run.parent_run_id &&
      link(href("compare", { a: run.parent_run_id, b: run.run_id }), "Compare with its original"),
    el("span.id", el("code", run.run_id), copyButton(run.run_id, "Copy the run's id")),
  ];
}

/** Where the run stands in its conversation, with the ways to the whole and to its neighbours. */
function turnNavigation(position, runId, tab) {
  if (!position || position.turns === 1) return null;
  const neighbour = (id, shape, label, rel) =>
    el("a.button.plain", { href: id && runHref(id, { tab }), rel, title: label, "aria-label": label }, icon(shape));
  return [
    el("a.clip", { href: conversationHref(position.conversation, { turn: runId }) }, position.title || "Conversation"),
    neighbour(position.previous, "left", "Previous turn (p)", "prev"),
    el("span.quiet", `Turn ${position.turn} of ${position.turns}`),
    neighbour(position.next, "right", "Next turn (n)", "next"),
  ];
}

function timeFigure(run) {
  if (!run.timed) return figure("Duration", "?", "The source keeps no times");
  const shares = [
    ["model", run.model_ms],
    ["tools", run.tools_ms],
    ["waiting", run.waiting_ms],
    ["unexplained", run.unexplained_ms],
    ["overhead", run.overhead_ms - run.unexplained_ms],
  ].filter(([, time]) => time >= 1);
  return figure(
    "Duration",
    run.status === "running" ? el("span.so-far", `${duration(run.wall_ms)} so far`) : duration(run.duration_ms),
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
      run.total_cost === null
        ? run.known_cost
          ? "A lower bound"
          : "Not priced"
        : count(run.model_call_count, "model call"),
    ),
    figure(
      "Steps",
      number(run.step_count),
      run.failed_steps > 0 && el("span.bad", `${number(run.failed_steps)} failed`),
    ),
  ];
}

function alarmsCard(alarms, source) {
  const tone = alarms.every((alarm) => alarm.acknowledged) ? "seen" : "alarmed";
  return alarms.length > 0 && el(`section.card.audit.${tone}`, el("h2", "Alarms"), findingList(alarms, source));
}

/** All that is no alarm: doubts first, then the claims that the record supports. Several are folded. */
function notesCard(notes, source) {
  if (!notes.length) return null;
  const ordered = notes.toSorted((a, b) => (a.verdict === "supported") - (b.verdict === "supported"));
  const list = () => findingList(ordered, source);
  const kinds = [...Map.groupBy(ordered, markOf)].map(([mark, same]) => `${same.length} ${words(mark)}`);
  const content = notes.length > 1 ? disclosure(kinds.join(", "), list, `notes ${source.id}`) : list();
  return el("section.card.audit.notes", el("h2", "Audit notes"), content);
}

function endingCard(answer, sentBack, error, status) {
  return (
    (answer || error) &&
    el(
      "section.card.ending",
      error && [el(`h2.${lookOf(status)[1]}`, capital(status)), longText("p.prose", error, 400, 6)],
      answer && [el("h2", "Answer"), clamped(markdown(answer), answer, ANSWER_LINES)],
      sentBack && disclosure("The first answer, which the audit sent back", () => markdown(plain(sentBack))),
    )
  );
}

function guardCard(reasons) {
  const lines = reasons.map((reason) => el("p", withCode(reason)));
  return reasons.length > 0 && el("section.card.audit.alarmed", el("h2", "Stopped by the guard"), lines);
}

function noContentCard(isBare) {
  const advice = [el("code", "blueclaw push --content"), " includes them."];
  const explanation = el("p", "This run was sent without its prompts and tool content. ", advice);
  return isBare && el("section.card", el("h2", "No content"), explanation);
}

export function runSummary(source) {
  const title = slot((goal) =>
    goal ? longText(goal.length > 90 ? "h1.long" : "h1", goal, TITLE_CHARACTERS) : el("h1.quiet", "No prompt recorded"),
  );
  const turns = slot(turnNavigation, el("nav.turns", { "aria-label": "Turns" }));
  const about = slot((run) => identity(run, source.linked), el(".identity"));
  const figures = slot(totals, el("dl.card.figures"));
  const alarms = slot((found) => alarmsCard(found, source));
  const notes = slot((found) => notesCard(found, source));
  const [guard, ending, bare, waiting] = [slot(guardCard), slot(endingCard), slot(noContentCard), slot(waitingNotice)];
  const heading = el("header.run-heading", title.node, source.actions && el(".actions", source.actions), about.node);
  const outcome = el(".outcome", bare.node, ending.node, el(".judged", guard.node, alarms.node, notes.node));

  function show({ rows, spans, notes: recorded, ...run }, tab) {
    turns.show(run.position, run.run_id, tab);
    title.show(run.goal);
    about.show({ ...run, wall_ms: null });
    figures.show(run);
    waiting.show(run.waiting_for);
    alarms.show(run.findings.filter((finding) => finding.is_alarm));
    notes.show(run.findings.filter((finding) => !finding.is_alarm));
    ending.show(run.answer, run.first_answer, run.error, run.status);
    const reasons = recorded.filter(({ name }) => name === "guard").map(({ message }) => message);
    guard.show(reasons.filter((reason) => !run.error?.includes(reason)));
    bare.show(run.is_bare);
  }
  return { node: el("div", turns.node, heading, waiting.node, figures.node, outcome), show };
}
