// Small pieces that several views share.

import { el, fill } from "./dom.js";
import { number, words } from "./format.js";
import { icon } from "./icons.js";

const FIRST_CHARACTERS = 50_000; // laying out megabytes takes seconds
const LOOKS = [
  ["success", "good", "success supported responded"],
  ["running", "busy", "running working"],
  ["error", "bad", "error crashed contradicted contract failed dead"],
  ["denied", "warn", "denied"],
  ["stopped", "warn", "interrupted limit"],
  ["warning", "bad", "looping doubted"],
  ["clock", "warn", "outdated stale"],
  ["idle", "quiet", "idle ended"],
  ["unknown", "quiet", "unknown cannot_tell"],
];

/** The icon and the tone of a status, a verdict or a session's state. */
export function lookOf(state) {
  return LOOKS.find(([, , states]) => states.split(" ").includes(state)) ?? ["warning", "warn"];
}

export function mark(state) {
  const [shape, tone] = lookOf(state);
  return el(`span.mark.${tone}`, { role: "img", "aria-label": state, title: state }, icon(shape));
}

export function badge(state, label = words(state)) {
  const [shape, tone] = lookOf(state);
  return el(`span.badge.${tone}`, icon(shape), label);
}

export const alarmBadges = ({ alarms }) => Object.keys(alarms).map((alarm) => badge(alarm));

export function iconButton(shape, label, onclick) {
  return el("button.plain", { type: "button", "aria-label": label, title: label, onclick }, icon(shape));
}

export function copyButton(text, label) {
  const button = iconButton("copy", label, async () => {
    await navigator.clipboard.writeText(text);
    fill(button, icon("check"));
    setTimeout(() => fill(button, icon("copy")), 1200);
  });
  return navigator.clipboard && button;
}

export function notice(title, ...advice) {
  return el(
    ".notice",
    el("h2", title),
    advice.map((line) => line && el("p", line)),
  );
}

export function problem(error, ...advice) {
  if (!error.status) console.warn(error); // no answer of the server's, so perhaps a fault in this code
  const titles = { 400: "That cannot be looked up", 403: "Not allowed", 404: "Not found" };
  const node = notice(titles[error.status] ?? "This could not be loaded", error.message, ...advice);
  node.setAttribute("role", "alert");
  return node;
}

export function figure(label, value, ...notes) {
  return el(
    ".figure",
    el("dt", label),
    el("dd.value", value),
    notes.map((note) => note && el("dd.note", note)),
  );
}

/** Pairs of a label and a value; those without a value are left out. */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return el(
    "dl.facts",
    known.map(([label, value]) => [el("dt", label), el("dd", value)]),
  );
}

/** Parts of a whole, each [class, amount]. */
export function stackedBar(parts, whole) {
  const drawn = parts.filter(([, amount]) => amount > 0);
  return el(
    "span.stack",
    drawn.map(([kind, amount]) => el(`span.${kind}`, { vars: { share: amount / whole } })),
  );
}

/** The start of a text, within that many characters and lines, and a button for the rest. */
export function longText(selector, text, characters = FIRST_CHARACTERS, lines = characters) {
  const start = text.slice(0, characters).split("\n", lines).join("\n");
  if (text.length - start.length < 40) return el(selector, text);
  const whole = () => {
    node.classList.add("whole");
    fill(node, text).focus({ preventScroll: true });
  };
  const rest = el("button.link.rest", { onclick: whole }, `Show all ${number(text.length)} characters`);
  const node = el(selector, { tabindex: -1 }, `${start.trimEnd()}…`, rest);
  return node;
}

/** Recorded text under a heading, with a button that copies all of it. */
export function textBlock(title, text, tone = "neutral") {
  const heading = el("header", el("h3", title), copyButton(text, `Copy ${title}`));
  return el(`section.block.${tone}`, heading, longText("pre", text));
}

/** A disclosure whose content is made when it is first opened. */
export function disclosure(summary, draw) {
  const body = el("div");
  const node = el("details", el("summary", icon("right"), summary), body);
  node.addEventListener("toggle", () => loadInto(body, draw), { once: true });
  return node;
}

export async function loadInto(node, draw) {
  fill(node, el("p.loading", "Loading…"));
  try {
    fill(node, await draw());
  } catch (error) {
    fill(node, problem(error));
  }
}

/** Columns are [heading, cell of a row, class]. */
export function table(columns, rows) {
  const cells = (tag, content) => columns.map((column) => el(`${tag}.${column[2] ?? "right"}`, content(column)));
  return el(
    "table",
    el(
      "thead",
      el(
        "tr",
        cells("th", ([heading]) => heading),
      ),
    ),
    el(
      "tbody",
      rows.map((row) =>
        el(
          "tr",
          cells("td", ([, cell]) => cell(row)),
        ),
      ),
    ),
  );
}
