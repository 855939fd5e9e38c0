// One run: its summary, five tabs, and a panel for the step or call that is open.

import { changesTab } from "../changes.js";
import { conversationTab } from "../conversation/transcript.js";
import { el, fill, onKeys, slot } from "../dom.js";
import { number } from "../format.js";
import { markMatches, scrollToMatch } from "../matches.js";
import { tabBar } from "../parts.js";
import { keepingInPlace } from "../place.js";
import { currentRoute, runHref, setParams } from "../route.js";
import { callsTab } from "./calls.js";
import { detailsTab } from "./details.js";
import { sidePanel } from "./panel.js";
import { linkToRow, NOTHING, selectionIn } from "./selection.js";
import { runSummary } from "./summary.js";
import { waterfallTab } from "./waterfall.js";

const CLOCK_PAUSE = 1000;
// A tab is {node, show(run)}, and may have select(selection), step(by), focus() and tick(run).
const TABS = new Map([
  ["", waterfallTab],
  ["conversation", conversationTab],
  ["changes", changesTab],
  ["calls", callsTab],
  ["details", detailsTab],
]);

/** A running run as it stands at `now`: the time since its last event belongs to whatever is under way. */
function advancedTo(run, now) {
  const passed = Math.max(0, now - Date.parse(run.start_time) - run.wall_ms);
  const underWay = run.rows.findLast((row) => row.status === "running")?.type;
  const share = run.waiting_for ? "waiting_ms" : ({ step: "tools_ms", model: "model_ms" }[underWay] ?? "overhead_ms");
  return { ...run, wall_ms: run.wall_ms + passed, [share]: run[share] + passed };
}

/**
 * `given` has the run's `id`, and fetches what the outline leaves out: step(id, n), call(n), items() and changes().
 * A stored run's also has `linked`, `actions`, messages(n), acknowledge(finding, note) and now().
 */
export function runView(run, signal, given) {
  function stepLink(runId, index, citedBy) {
    if (runId === given.id) return linkToRow({ type: "step", index });
    return given.linked && { href: runHref(runId, { step: index, cited_by: citedBy }) };
  }
  const source = { ...given, stepLink, timelineLink: stepLink };
  const summary = runSummary(source);
  const content = el(".tab-content");
  const [callCount, fileCount] = [slot(number, el("span.tally")), slot(number, el("span.tally"))];
  const labels = {
    "": "Timeline",
    conversation: "Conversation",
    changes: ["Changes", fileCount.node],
    calls: ["Model calls", callCount.node],
    details: "Details",
  };
  const tabs = tabBar(labels, NOTHING);
  let open = null;

  const close = () => {
    if (!panel.node.hidden) setParams(NOTHING);
  };
  const panel = sidePanel(source, close, (by) => open.tab.step?.(by));
  const node = el(".run", el(".page", summary.node, el("section.card.tabbed", tabs.node, content)), panel.node);
  const follow = (rel) => node.querySelector(`.turns [rel=${rel}]`)?.click();
  onKeys({ Escape: close, n: () => follow("next"), p: () => follow("prev") }, signal);
  const current = () => (source.now && run.status === "running" && run.timed ? advancedTo(run, source.now()) : run);
  const clock = setInterval(tick, CLOCK_PAUSE);
  signal.addEventListener("abort", () => {
    open?.leaving.abort();
    clearInterval(clock);
  });

  /** What is above the tabs can grow, which must not move the rows of a reader who has scrolled to them. */
  function showSummary() {
    const draw = () => summary.show(current(), open?.name);
    if (scrollY > 0 && content.isConnected && content.getBoundingClientRect().top < innerHeight / 2)
      keepingInPlace(content, draw);
    else draw();
  }

  function tick() {
    if (run.status !== "running") return;
    showSummary();
    open?.tab.tick?.(current());
  }

  function update(params, isReturn) {
    const name = TABS.has(params.tab) ? params.tab : "";
    const wasShown = Boolean(open);
    if (open?.name !== name) {
      open?.leaving.abort();
      const leaving = new AbortController();
      open = { name, leaving, tab: TABS.get(name)(leaving.signal, source) };
      fill(content, open.tab.node);
      open.tab.show(current());
      tabs.show(name);
      showSummary();
    }
    const selection = selectionIn(params);
    // The panel makes the summary wrap anew, which must not move the row under the pointer.
    const makeRoom = () => node.classList.toggle("with-panel", Boolean(selection));
    if (wasShown && scrollY > 0) keepingInPlace(content, makeRoom);
    else makeRoom();
    if (!selection && !panel.node.hidden) open.tab.focus?.();
    panel.show(selection, run, Boolean(open.tab.step));
    open.tab.select?.(selection);
    if (wasShown || selection) return;
    const [first] = markMatches(summary.node, params.q);
    if (!isReturn) scrollToMatch(first);
  }

  function show(newRun) {
    run = newRun;
    showSummary();
    callCount.show(run.model_call_count);
    fileCount.show(run.changed_files);
    if (!open) return;
    open.tab.show(current());
    panel.show(selectionIn(currentRoute().params), run, Boolean(open.tab.step));
  }

  show(run);
  return { node, title: run.goal || run.run_id, show, update, shown: update };
}
