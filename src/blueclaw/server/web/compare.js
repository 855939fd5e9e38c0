// Two runs side by side, with their steps aligned.

import { get } from "./api.js";
import { differingRange, withRangeMarked } from "./diff.js";
import { el, fill, inBatches } from "./dom.js";
import { brief, count, duration, exactTime, joined, money, number } from "./format.js";
import { icon } from "./icons.js";
import { runsView } from "./lists.js";
import { alarmBadges, badge, disclosure, mark, notice, retrying } from "./parts.js";
import { opened } from "./place.js";
import { hrefWith, runHref } from "./route.js";

const FIGURES = [
  ["Steps", "step_count", number],
  ["Tokens", "total_tokens", brief],
  ["Cost", "total_cost", money],
  ["Time", "duration_ms", duration],
];
const SIGNS = { same: "=", changed: "~", removed: "−", added: "+" };
const LONGEST_UNFOLDED = 5;

function picker(params, signal) {
  const { a, b } = params;
  const chosen = a ?? b;
  const intro = el(
    "p.intro",
    chosen
      ? ["Choose the run to set beside ", el("a", { href: runHref(chosen) }, el("code", chosen)), "."]
      : "Choose the first of two runs.",
  );
  // The filters stay in the address, for the choice of the other run.
  const hrefOf = (run) => hrefWith({ [a ? "b" : "a"]: run.run_id });
  return runsView(params, signal, { title: "Compare", hrefOf, intro });
}

function sideCard(diff, side) {
  const run = diff[side];
  const figure = ([label, key, format]) => {
    const delta = side === "b" && diff.delta[key];
    const value = key === "total_cost" ? money(run.total_cost, run.known_cost) : format(run[key]);
    return el(
      "div",
      el("dt", label),
      el("dd", value),
      Boolean(delta) && el(`dd.note.${delta < 0 ? "good" : "warn"}`, delta < 0 ? "−" : "+", format(Math.abs(delta))),
    );
  };
  return el(
    "section.card.side",
    el(
      "header",
      el("span.letter", side.toUpperCase()),
      badge(run.status),
      alarmBadges(run),
      el("a", { href: hrefWith({ a: diff.a.run_id, b: diff.b.run_id, [side]: null }) }, "Change"),
    ),
    el("a.goal", { href: runHref(run.run_id) }, run.goal.slice(0, 300) || run.run_id),
    el("p.quiet", joined(exactTime(run.start_time), run.model_id)),
    el("dl", FIGURES.map(figure)),
  );
}

/** Lines marked `-` go to the left and those marked `+` to the right. */
function bothSides(lines) {
  const [removed, added] = ["-", "+"].map((sign) =>
    lines.filter((line) => line[0] === sign).map((line) => line.slice(2)),
  );
  const side = (style, own, others) => {
    const range = (line, at) => own.length === others.length && differingRange(line, others[at]);
    return el(
      `pre.${style}`,
      own.map((text, at) => [withRangeMarked([{ text }], range(text, at)), "\n"]),
    );
  };
  return [side("removed", removed, added), side("added", added, removed)];
}

/** A change that the server has shortened gets a button. `pick(diff)` finds its lines in the full comparison. */
function lineChanges(name, lines, diff, place, pick) {
  const key = `${diff.key} ${place}`;
  const node = el(".changes");
  const showAll = () => {
    opened.add(key);
    retrying(node, async () => fill(node, name && el("h3", name), bothSides(pick(await diff.inFull()))));
  };
  const rest = lines.find((line) => line[0] === "…")?.replace("…", "Show");
  const label = rest ?? (lines.some((line) => line[2] === "…" || line.endsWith("…")) && "Show the whole lines");
  const button = label && el("p", el("button.link", { onclick: showAll }, label));
  if (!opened.has(key)) return fill(node, name && el("h3", name), bothSides(lines), button);
  showAll();
  return fill(node, el("p.loading", "Loading…"));
}

function pair(step, diff) {
  const half = (side) => {
    const own = step.sides[side];
    if (!own) return el("span.half.absent");
    return el(
      "a.half",
      { href: runHref(diff[side].run_id, { step: step[side] }) },
      el("span.index", step[side]),
      mark(own.status),
      el("span.name.clip", step.tool_name),
      el("span.detail.clip", own.detail),
    );
  };
  const first = diff.first_difference?.a === step.a && diff.first_difference?.b === step.b;
  return el(
    `.pair.${step.change}`,
    first && el("p.parting", "The first difference"),
    el(
      ".halves",
      half("a"),
      el("span.sign", { role: "img", "aria-label": step.change, title: step.change }, SIGNS[step.change]),
      half("b"),
    ),
    Object.entries(step.differences).map(([name, lines]) =>
      lineChanges(
        name,
        lines,
        diff,
        `${step.a} ${name}`,
        (full) => full.steps.find(({ a }) => a === step.a).differences[name],
      ),
    ),
  );
}

/** Steps, with the middle of each long stretch that is the same gathered in an array. */
function withSameFolded(steps) {
  const stretches = [];
  for (const step of steps) {
    if (step.change === "same" && stretches.at(-1)?.[0].change === "same") stretches.at(-1).push(step);
    else stretches.push([step]);
  }
  return stretches.flatMap((same) =>
    same.length > LONGEST_UNFOLDED ? [same[0], same.slice(1, -1), same.at(-1)] : same,
  );
}

function alignedSteps(diff) {
  const draw = (item) =>
    Array.isArray(item)
      ? disclosure(
          `${count(item.length, "more step")}, the same in both`,
          () => inBatches(el("div"), item, draw),
          `${diff.key} same from ${item[0].a}`,
        )
      : pair(item, diff);
  return el(
    "section.card.aligned",
    el(
      "header",
      el("h2", "Steps"),
      diff.steps.length > 0 && !diff.first_difference && badge("success", "the same in both"),
    ),
    diff.steps.length ? inBatches(el("div"), withSameFolded(diff.steps), draw) : notice("Neither run has steps"),
  );
}

function textChange(title, diff, field) {
  const lines = diff[field];
  return el(
    "section.card.aligned",
    el(
      "header",
      el("h2", title),
      lines
        ? badge(lines.length ? "changed" : "success", lines.length ? "changed" : "the same")
        : badge("unknown", "not recorded"),
    ),
    lines?.length > 0 && lineChanges(null, lines, diff, field, (full) => full[field]),
  );
}

export async function compareView(params, signal) {
  const { a, b } = params;
  if (!a || !b) return { ...(await picker(params, signal)), holds: (next) => next.a === a && next.b === b };
  const diff = await get("diff", { a, b }, signal);
  const ids = { a: diff.a.run_id, b: diff.b.run_id };
  let full;
  diff.key = `compare ${ids.a} ${ids.b}`;
  diff.inFull = async () => (full ??= await get("diff", { ...ids, full: 1 }, signal));
  const node = el(
    ".page.compare",
    el("header.heading", el("h1", "Compare"), el("a.button", { href: hrefWith({ a: b, b: a }) }, icon("swap"), "Swap")),
    el(".sides", sideCard(diff, "a"), sideCard(diff, "b")),
    textChange("Answer", diff, "answer"),
    alignedSteps(diff),
    textChange("Model", diff, "model"),
    textChange("System prompt", diff, "system_prompt"),
  );
  // The request fails, and so closes the view, if one of the two is gone.
  const refresh = ({ purged }) => purged && get("diff", ids, signal);
  return { node, title: "Compare", refresh };
}
