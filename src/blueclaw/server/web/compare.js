// Two runs side by side, with their steps aligned.

import { get } from "./api.js";
import { el, inBatches } from "./dom.js";
import { count, duration, exactTime, joined, money, number } from "./format.js";
import { icon } from "./icons.js";
import { alarmBadges, badge, disclosure, mark, notice } from "./parts.js";
import { href, runHref } from "./route.js";
import { runsView } from "./runs.js";

const FIGURES = [
  ["Steps", "step_count", number],
  ["Tokens", "total_tokens", number],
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
  const hrefOf = (run) => href("compare", a ? { a, b: run.run_id } : { a: run.run_id, b });
  return runsView(params, signal, { title: "Compare", hrefOf, intro });
}

function sideCard(diff, side) {
  const [run, other] = [diff[side], side === "a" ? "b" : "a"];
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
      el("a", { href: href("compare", { [other]: diff[other].run_id }) }, "Change"),
    ),
    el("a.goal", { href: runHref(run.run_id) }, run.goal.slice(0, 300) || run.run_id),
    el("p.quiet", joined(exactTime(run.start_time), run.model_id)),
    el("dl", FIGURES.map(figure)),
  );
}

/** Lines marked `-` go to the left and those marked `+` to the right. */
function lineChanges(name, lines) {
  const side = (sign, style) =>
    el(
      `pre.${style}`,
      lines.filter((line) => line[0] === sign).map((line) => `${line}\n`),
    );
  const rest = lines.find((line) => line[0] === "…");
  return el(".changes", name && el("h3", name), side("-", "removed"), side("+", "added"), rest && el("p.quiet", rest));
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
    first && el("p.parting", "The runs first part here"),
    el(
      ".halves",
      half("a"),
      el("span.sign", { role: "img", "aria-label": step.change, title: step.change }, SIGNS[step.change]),
      half("b"),
    ),
    Object.entries(step.differences).map(([name, lines]) => lineChanges(name, lines)),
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
      ? disclosure(`${count(item.length, "more step")}, the same in both`, () => inBatches(el("div"), item, draw))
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

function textChange(title, lines) {
  return el(
    "section.card.aligned",
    el(
      "header",
      el("h2", title),
      lines
        ? badge(lines.length ? "changed" : "success", lines.length ? "changed" : "the same")
        : badge("unknown", "not recorded"),
    ),
    lines?.length > 0 && lineChanges(null, lines),
  );
}

export async function compareView(params, signal) {
  const { a, b } = params;
  if (!a || !b) return { ...(await picker(params, signal)), holds: (next) => next.a === a && next.b === b };
  const diff = await get("diff", { a, b }, signal);
  const node = el(
    ".page.compare",
    el(
      "header.heading",
      el("h1", "Compare"),
      el("a.button", { href: href("compare", { a: b, b: a }) }, icon("swap"), "Swap"),
    ),
    el(".sides", sideCard(diff, "a"), sideCard(diff, "b")),
    textChange("Answer", diff.answer),
    alignedSteps(diff),
    textChange("Model", diff.model),
    textChange("System prompt", diff.system_prompt),
  );
  return { node, title: "Compare" };
}
