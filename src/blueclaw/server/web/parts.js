// Small pieces that several views share.

import { el, fill, sleep } from "./dom.js";
import { number, words } from "./format.js";
import { icon } from "./icons.js";
import { opened } from "./place.js";
import { linkTo } from "./route.js";

const FIRST_CHARACTERS = 50_000; // laying out megabytes takes seconds
const RETRY_PAUSE = 2000;
const LOOKS = [
  ["success", "good", "success supported responded"],
  ["running", "busy", "running working"],
  ["error", "bad", "error crashed contradicted tampering contract failed dead"],
  ["denied", "warn", "denied"],
  ["stopped", "warn", "interrupted limit"],
  ["warning", "bad", "looping doubted"],
  ["clock", "warn", "outdated stale waiting"],
  ["unknown", "warn", "asking"],
  ["idle", "quiet", "idle ended unfinished skipped"],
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

export const runBadge = (run) => (run.waiting_for ? badge("waiting", "waiting for a person") : badge(run.status));

export function waitingNotice(wait) {
  return wait && el("p.card.waiting-notice", icon("clock"), el("b", "Waiting for a person"), el("code", wait.subject));
}

export const alarmBadges = ({ alarms }) => Object.keys(alarms).map((alarm) => badge(alarm));

/** Tabs by the values of the parameter `tab`. Choosing one also makes the changes in `others`. */
export function tabBar(labels, others) {
  const links = Object.entries(labels).map(([tab, label]) => [tab, el("a", linkTo({ ...others, tab }), label)]);
  const show = (chosen) => links.forEach(([tab, link]) => (link.ariaCurrent = tab === chosen ? "page" : null));
  return {
    node: el(
      "nav.tabs",
      { "aria-label": "Parts" },
      links.map(([, link]) => link),
    ),
    show,
  };
}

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
  if (!error.status) console.warn(error); // it did not come from the server, so this code may be at fault
  const titles = { 400: "That cannot be looked up", 403: "Not allowed", 404: "Not found", 422: "This run is damaged" };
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

/** Parts of a whole, each [class, amount] or [class, amount, colour]. */
export function stackedBar(parts, whole) {
  const drawn = parts.filter(([, amount]) => amount > 0);
  return el(
    "span.stack",
    drawn.map(([kind, amount, tone]) => el(`span.${kind}`, { vars: { share: amount / whole, ...(tone && { tone }) } })),
  );
}

const shortened = new WeakMap(); // a node that shows only the start of its text: {text, showWhole}
const textKey = (text) => `text ${text.length} ${text.slice(0, 24)}`;

/** Adds a button that calls `expand`, which a search may call too. */
function offerWhole(node, text, label, expand) {
  const showWhole = () => {
    opened.add(textKey(text));
    node.classList.replace("shortened", "whole");
    button.remove();
    expand?.();
  };
  const onclick = () => {
    showWhole();
    node.focus({ preventScroll: true });
  };
  const button = el("button.link.rest", { onclick }, label);
  shortened.set(node, { text, showWhole });
  node.classList.add("shortened");
  node.tabIndex = -1;
  node.append(button);
  return node;
}

/** Expands each shortened text within `root` for which `test(text)` holds. */
export function showWholeIf(root, test) {
  for (const node of root.querySelectorAll(".shortened")) {
    if (test(shortened.get(node).text)) shortened.get(node).showWhole();
  }
}

/** The start of a text, within that many characters and lines, and a button for the rest. `draw` makes its nodes. */
export function longText(selector, text, characters = FIRST_CHARACTERS, lines = characters, draw = String) {
  const start = text.slice(0, characters).split("\n", lines).join("\n");
  if (text.length - start.length < 40) return el(selector, draw(text));
  if (opened.has(textKey(text))) return el(`${selector}.whole`, draw(text));
  const node = el(selector, draw(`${start.trimEnd()}…`));
  return offerWhole(node, text, `Show all ${number(text.length)} characters`, () => fill(node, draw(text)));
}

/** `content`, which was drawn from `text`, cut off at about that many lines, and a button for the rest. */
export function clamped(content, text, lines) {
  const estimate = text.split("\n").length + text.length / 160;
  if (estimate < lines * 1.5 || opened.has(textKey(text))) return content;
  return offerWhole(el(".clamped", el("div", { vars: { lines } }, content)), text, "Show all");
}

/** Recorded text under a heading, with a button that copies all of it. */
export function textBlock(title, text, { tone = "neutral", draw } = {}) {
  const heading = el("header", el("h3", title), copyButton(text, `Copy ${title}`));
  return el(`section.block.${tone}`, heading, longText("pre", text, FIRST_CHARACTERS, FIRST_CHARACTERS, draw));
}

/**
 * A disclosure whose content is made when it is first opened. With a `key` it stays as the reader left it. The node
 * also has `unfold()`, which opens it and waits for the content, and `reload()`.
 */
export function disclosure(summary, draw, key = null, startsOpen = false) {
  const body = el("div");
  const node = el("details", el("summary", icon("right"), summary), body);
  const rememberedKey = startsOpen ? `folded ${key}` : key;
  let loaded = null;
  const load = () =>
    retrying(body, async () => {
      const content = draw();
      fill(body, content instanceof Promise ? await content : content);
    });
  node.reload = () => loaded && (loaded = load());
  node.unfold = () => {
    node.open = true;
    if (!loaded) fill(body, el("p.loading", "Loading…"));
    return (loaded ??= load());
  };
  node.addEventListener("toggle", () => {
    if (key) opened[node.open === startsOpen ? "delete" : "add"](rememberedKey);
    if (node.open) node.unfold();
  });
  if (opened.has(rememberedKey) !== startsOpen) node.unfold();
  return node;
}

const latestAttempt = new WeakMap();

/** Calls `load`. A failure is shown in `node`, and one that is the server's is tried again while `node` is in use. */
export async function retrying(node, load) {
  latestAttempt.set(node, load);
  try {
    await load();
  } catch (error) {
    if (latestAttempt.get(node) !== load) return;
    const mayPass = error.status >= 500;
    fill(node, problem(error, mayPass && "Trying again…"));
    if (mayPass)
      sleep(RETRY_PAUSE).then(() => node.isConnected && latestAttempt.get(node) === load && retrying(node, load));
  }
}

/** Columns are [heading, cell of a row, class]. */
export function table(columns, rows) {
  const cells = (tag, content) => columns.map((column) => el(`${tag}.${column[2] ?? "right"}`, content(column)));
  const head = el(
    "tr",
    cells("th", ([heading]) => heading),
  );
  const line = (row) =>
    el(
      "tr",
      cells("td", ([, cell]) => cell(row)),
    );
  return el("table", el("thead", head), el("tbody", rows.map(line)));
}
