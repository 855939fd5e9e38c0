// One run: its summary, four tabs, and a panel for the step or call that is open.

import { el, fill, onKeys, slot } from "../dom.js";
import { number } from "../format.js";
import { currentRoute, linkTo, setParams } from "../route.js";
import { callsTab } from "./calls.js";
import { conversationTab } from "./conversation.js";
import { detailsTab } from "./details.js";
import { sidePanel } from "./panel.js";
import { NOTHING, selectionIn } from "./selection.js";
import { runSummary } from "./summary.js";
import { waterfallTab } from "./waterfall.js";

// A tab is {node, show(run)}, and may have select(selection), step(by) and focus().
const TABS = [
  { name: "", label: "Timeline", make: waterfallTab },
  { name: "conversation", label: "Conversation", make: conversationTab },
  { name: "calls", label: "Model calls", make: callsTab },
  { name: "details", label: "Details", make: detailsTab },
];

/** `source` fetches what the outline leaves out: step(n), call(n), conversation() and perhaps messages(n). */
export function runView(run, signal, source) {
  const summary = runSummary(source);
  const content = el(".tab-content");
  const links = TABS.map(({ name, label }) => el("a", linkTo({ ...NOTHING, tab: name }), label));
  const callCount = slot((calls) => number(calls), el("span.tally"));
  links[2].append(callCount.node);
  let open = null;

  const close = () => {
    if (!panel.node.hidden) setParams(NOTHING);
  };
  const panel = sidePanel(source, close, (by) => open.tab.step?.(by));
  const card = el("section.card.tabbed", el("nav.tabs", { "aria-label": "Parts of the run" }, links), content);
  const node = el(".run", el(".page", summary.node, card), panel.node);
  onKeys({ Escape: close }, signal);
  signal.addEventListener("abort", () => open?.leaving.abort());

  function update(params) {
    const kind = TABS.find(({ name }) => name === params.tab) ?? TABS[0];
    const wasShown = Boolean(open);
    if (open?.kind !== kind) {
      open?.leaving.abort();
      const leaving = new AbortController();
      open = { kind, leaving, tab: kind.make(leaving.signal, source) };
      fill(content, open.tab.node);
      open.tab.show(run);
      links.forEach((link, at) => (link.ariaCurrent = TABS[at] === kind ? "page" : null));
    }
    const selection = selectionIn(params);
    // The panel makes the summary wrap anew, which must not move the row under the pointer.
    const before = content.getBoundingClientRect().top;
    node.classList.toggle("with-panel", Boolean(selection));
    if (wasShown) scrollBy(0, content.getBoundingClientRect().top - before);
    if (!selection && !panel.node.hidden) open.tab.focus?.();
    panel.show(selection, run, Boolean(open.tab.step));
    open.tab.select?.(selection);
  }

  function show(newRun) {
    run = newRun;
    summary.show(run);
    callCount.show(run.model_call_count);
    if (!open) return;
    open.tab.show(run);
    panel.show(selectionIn(currentRoute().params), run, Boolean(open.tab.step));
  }

  show(run);
  return { node, title: run.goal || run.run_id, show, update, shown: update };
}
