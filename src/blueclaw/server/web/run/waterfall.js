// Model calls and steps against time, with each subagent's under the step that started it.

import { el, fill, onKeys, setVariables, slot } from "../dom.js";
import { brief, count, duration, joined, money, number } from "../format.js";
import { icon } from "../icons.js";
import { lookOf, mark, notice } from "../parts.js";
import { linkTo } from "../route.js";
import { virtualRows } from "../rows.js";
import { followWithPanel, isSame, NOTHING, rowLink } from "./selection.js";

const DEEPEST = 6;
const ZOOM_ABOVE = 150; // rows; beyond that the bars of a whole run are too small to see

/** The rows depth first, each as {row, parent, depth, children}. */
function nested(rows) {
  const [roots, steps] = [[], new Map()];
  for (const row of rows) {
    const parent = steps.get(row.parent_step);
    const line = { row, parent, depth: parent ? parent.depth + 1 : 0, children: [] };
    (parent?.children ?? roots).push(line);
    if (row.type === "step") steps.set(row.index, line);
  }
  const [ordered, pending] = [[], roots.reverse()];
  while (pending.length) {
    ordered.push(pending.pop());
    for (const child of ordered.at(-1).children.toReversed()) pending.push(child);
  }
  return ordered;
}

function callDetail(row, usualModel) {
  const tokens = row.total_tokens > 0 && `${brief(row.total_tokens)} tokens`;
  const bill = row.recorded ? "played, not billed" : row.usage && joined(tokens, money(row.cost, row.known_cost));
  return joined(row.model_id !== usualModel && row.model_id, row.status !== "error" && bill, row.detail);
}

/** The run's rows, with what a person typed and each compaction in their places between them. */
function withEvents(run) {
  const event = (time, name, detail) => {
    const start = Date.parse(time) - Date.parse(run.start_time);
    return { type: "event", status: "success", name, detail: detail?.slice(0, 300), start_ms: start, elapsed_ms: 0 };
  };
  const typed = run.notes.filter(({ name }) => name === "user_message");
  return [
    ...typed.map((note) => event(note.time, "User", note.message)),
    ...run.compactions.map((compaction) => event(compaction.time, "Compaction", compaction.summary)),
    ...run.rows,
  ].sort((a, b) => Math.round(a.start_ms) - Math.round(b.start_ms));
}

function eventLine({ name, detail }) {
  const link = { ...linkTo({ ...NOTHING, tab: "conversation" }), title: "Read it in the conversation" };
  const said = el("span.call", el("span.badge.busy", name), el("span.clip", detail));
  return el("a.span-line.event-line", link, el("span.index"), said);
}

function axisLabel(milliseconds, span) {
  if (span > 20_000 || milliseconds < 1000) return duration(milliseconds);
  const seconds = ((milliseconds / 1000) % 60).toFixed(span > 2000 ? 1 : 2);
  return milliseconds < 60_000 ? `${seconds}s` : `${Math.floor(milliseconds / 60_000)}m${seconds}s`;
}

export function waterfallTab(signal) {
  const folded = new Set();
  let [run, all, lines] = [null, [], []];
  let shownTime = { from: 0, span: 1 };

  const check = (label) => el("label.check", el("input", { type: "checkbox", onchange: arrange }), label);
  const [failedOnly, zoom] = [check("Failed only"), check("Zoom to rows in view")];
  const find = el("input", {
    type: "search",
    placeholder: "Filter steps",
    "aria-label": "Filter steps",
    oninput: arrange,
  });
  const matches = el("span.quiet", { role: "status" });
  const axis = slot(
    (from, span) => [0, 0.5, 1].map((at) => el("span", axisLabel(from + at * span, span))),
    el("span.axis"),
  );
  const empty = el("div");
  const rows = virtualRows({
    label: "Timeline",
    signal,
    draw,
    onRange: scale,
    onMove: (at) => lines[at].row.type !== "event" && followWithPanel(lines[at].row),
  });
  const head = el(
    ".span-line.columns",
    { "aria-hidden": "true" },
    el("span.index", "#"),
    el("span", "Call"),
    el("span.took", "Time"),
    axis.node,
  );
  const toolbar = el(".toolbar", el("label.search", icon("search"), find, el("kbd", "/")), failedOnly, zoom, matches);
  const node = el(".waterfall", toolbar, head, rows.node, empty);
  const startFiltering = () => {
    toolbar.scrollIntoView({ block: "nearest" });
    find.select();
  };
  onKeys({ "/": startFiltering }, signal);

  const lengthOf = (row) => row.elapsed_ms ?? (row.status === "running" ? run.wall_ms - row.start_ms : 0);

  function fold(index, closed) {
    folded[closed ? "add" : "delete"](index);
    arrange();
  }

  /** The time in which a step was held up comes first, and then the tool's own. */
  function bars(row, tone) {
    const bar = (style, start, took) => el(`span.bar.${style}`, { vars: { start, took, ...shownTime } });
    const own = row.elapsed_ms === null ? lengthOf(row) : Math.min(row.duration_ms ?? 0, row.elapsed_ms);
    const heldUp = lengthOf(row) - own;
    return [
      heldUp > 0 && bar(row.waiting_ms ? "waiting" : "unexplained", row.start_ms, heldUp),
      bar(tone, row.start_ms + heldUp, own),
    ];
  }

  function draw(at) {
    const { row, depth, children } = lines[at];
    if (row.type === "event") return el("div", eventLine(row));
    const isWaiting = row.type === "step" && run.waiting_for?.step === row.index;
    const [isStep, closed] = [row.type === "step", folded.has(row.index)];
    const trouble = row.route === "fallback" ? "warn" : !["success", "unknown"].includes(row.status) && lookOf(row.status)[1];
    const onkeydown = ({ key }) =>
      children.length && /^Arrow(Left|Right)$/.test(key) && fold(row.index, key === "ArrowLeft");
    const link = el(
      `a.span-line.${row.type}`,
      { ...rowLink(row), onkeydown },
      el("span.index", isStep && row.index),
      el(
        "span.call",
        isStep || row.status !== "success" ? mark(isWaiting ? "waiting" : row.status) : el("span.mark", icon("model")),
        el("span.name.clip", row.name),
        children.length > 0 && el("span.badge.subagent", "subagent"),
        row.route === "fallback" && el("span.badge.warn", "fallback"),
        row.waiting_ms >= 1000 && el("span.badge.warn", `waited ${duration(row.waiting_ms)}`),
        row.files > 1 && el("span.badge.quiet", count(row.files, "file")),
        el("span.detail.clip", isStep ? row.detail : callDetail(row, run.model_id)),
      ),
      el("span.took", row.status === "running" ? "…" : duration(row.duration_ms)),
      el(
        "span.track",
        bars(row, isWaiting ? "waiting" : trouble || (children.length ? "subagent" : isStep ? "tools" : "model")),
      ),
    );
    const toggle =
      children.length > 0 &&
      el(
        "button.plain.fold",
        {
          tabindex: -1,
          "aria-label": `Subagent of step ${row.index}`,
          "aria-expanded": String(!closed),
          onclick: () => fold(row.index, !folded.has(row.index)),
        },
        icon(closed ? "right" : "down"),
      );
    return el("div", { vars: { depth: Math.min(depth, DEEPEST) } }, link, toggle);
  }

  function scale(first, last) {
    let [from, to] = [0, run.wall_ms];
    if (zoom.control.checked) {
      const inView = lines.slice(first, last + 1);
      from = Math.max(0, Math.min(...inView.map(({ row }) => row.start_ms)));
      to = Math.max(...inView.map(({ row }) => row.start_ms + lengthOf(row)));
    }
    shownTime = { from, span: Math.max(to - from, 1) };
    // Set on the list, these would restyle all that it holds in every frame.
    for (const bar of rows.node.querySelectorAll(".bar")) setVariables(bar, shownTime);
    axis.show(from, shownTime.span);
  }

  function arrange() {
    const [wanted, failed] = [find.value.trim().toLowerCase(), failedOnly.control.checked];
    const fits = ({ row }) =>
      !(failed && ["success", "unknown", "running"].includes(row.status)) &&
      `${row.name} ${row.detail}`.toLowerCase().includes(wanted);
    for (const line of all) line.isHidden = line.parent && (line.parent.isHidden || folded.has(line.parent.row.index));
    lines = all.filter(wanted || failed ? fits : (line) => !line.isHidden);
    fill(matches, (wanted || failed) && `${number(lines.length)} of ${number(all.length)}`);
    fill(
      empty,
      !lines.length &&
        (all.length
          ? notice("No steps match")
          : notice("No steps or model calls", "The record holds none for this run.")),
    );
    [toolbar.hidden, head.hidden] = [!all.length, !lines.length];
    rows.show(lines.length);
  }

  function show(newRun) {
    if (!run) zoom.control.checked = newRun.rows.length > ZOOM_ABOVE;
    run = newRun;
    all = nested(withEvents(run));
    zoom.hidden = !run.timed || all.length < 20;
    node.classList.toggle("untimed", !run.timed);
    arrange();
  }

  function select(selection) {
    const line = selection && all.find(({ row }) => isSame(row, selection));
    if (line && !lines.includes(line)) {
      for (let above = line.parent; above; above = above.parent) folded.delete(above.row.index);
      [find.value, failedOnly.control.checked] = ["", false];
    }
    arrange();
    if (line) rows.reveal(lines.indexOf(line));
  }

  function tick(advanced) {
    run = advanced;
    rows.show();
  }

  return { node, show, select, tick, step: rows.step, focus: rows.focus };
}
