// The run as it was said: the prompt, each reply, and the steps between them.

import { el, fill, inBatches } from "../dom.js";
import { duration } from "../format.js";
import { disclosure, longText, mark, notice, problem } from "../parts.js";
import { rowLink } from "./selection.js";

const SPEAKERS = { prompt: "User", message: "Sent to the model", reply: "Agent" };

export function conversationTab(signal, source) {
  const node = el(".conversation", el("p.loading", "Loading…"));
  const openLink = () => node.querySelector("[aria-current]");

  function entry(said, steps) {
    if (said.type === "step") {
      const row = steps.get(said.index) ?? { ...said, name: `Step ${said.index}`, status: "running" };
      return el(
        "a.said-step",
        { ...rowLink(row), "data-step": row.index },
        mark(row.status),
        el("span.name", row.name),
        el("span.detail.clip", row.detail),
        row.duration_ms != null && el("span.took", duration(row.duration_ms)),
      );
    }
    return el(
      `article.said.${said.type}`,
      said.text && el("h3", SPEAKERS[said.type]),
      said.thinking && disclosure("Thinking", () => longText("p.prose.quiet", said.thinking)),
      said.text && longText("p.prose", said.text, 4000),
    );
  }

  async function show(run) {
    const steps = new Map(run.rows.filter((row) => row.type === "step").map((row) => [row.index, row]));
    try {
      const entries = await source.conversation();
      if (entries.length) inBatches(node, entries, (said) => entry(said, steps), node.childElementCount);
      else fill(node, notice("No conversation", "This run's source sent no prompts or replies."));
    } catch (error) {
      fill(node, problem(error));
    }
  }

  function select(selection) {
    openLink()?.removeAttribute("aria-current");
    if (selection?.type === "step")
      node.querySelector(`[data-step="${selection.index}"]`)?.setAttribute("aria-current", "true");
  }

  return { node, show, select, focus: () => openLink()?.focus({ preventScroll: true }) };
}
