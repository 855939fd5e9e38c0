// One turn as it was said: the prompt and each reply, with the steps between them folded.

import { el, keyedList, slot } from "../dom.js";
import { count, duration, folderName, joined, number } from "../format.js";
import { markdown, typedText } from "../markdown.js";
import { clamped, disclosure, mark, notice, retrying } from "../parts.js";
import { opened } from "../place.js";
import { laterFindings, stepContent, stepFacts } from "../step.js";

const SPEAKERS = {
  prompt: "User",
  user_message: "User, while the agent worked",
  message: "Sent to the model",
  guard: "Stopped by the guard",
};
const PROMPT_LINES = 14;

const stepKey = (runId, index) => `step ${runId} ${index}`;

function compaction(item, key) {
  const sizes = item.tokens_before && `about ${number(item.tokens_before)} → ${number(item.tokens_after)} tokens`;
  const label = joined("Context compacted", item.strategy, item.reason, sizes);
  return el(".compaction", item.summary ? disclosure(label, () => markdown(item.summary), key) : el("p", label));
}

function spokenItem(item, key) {
  if (item.type === "compaction") return compaction(item, key);
  if (item.type === "reply") return el("article.said.reply", markdown(item.text));
  const content = clamped(typedText(item.text), item.text, PROMPT_LINES);
  return el(`article.said.${item.type}`, el("h3", SPEAKERS[item.type]), content);
}

function stepSummary(step) {
  return [
    mark(step.status),
    el("span.name.clip", step.name),
    el("span.detail.clip", step.detail),
    step.waiting_ms >= 1000 && el("span.badge.warn", `waited ${duration(step.waiting_ms)}`),
    step.duration_ms > 0 && el("span.took", duration(step.duration_ms)),
  ];
}

/** A step that opens where it stands. `findingsOf()` gives its turn's findings. */
export function foldedStep(runId, index, source, findingsOf, key = stepKey(runId, index)) {
  const body = async () => {
    const step = await source.step(runId, index);
    const link = source.timelineLink?.(runId, index);
    const more = { More: link && el("a", link, step.kind === "subagent" ? "The subagent's steps" : "In the timeline") };
    const findings = new Set([...(await laterFindings(source)), ...findingsOf()]);
    return el(".step-content", stepContent(step), stepFacts(runId, step, [...findings], more));
  };
  const summary = slot(stepSummary);
  const node = disclosure(summary.node, body, key);
  node.className = "said-step";
  node.dataset.step = index;
  const show = (step) => summary.show(step) && node.reload();
  return { node, show, summary: summary.node };
}

function foldedThinking(key) {
  return slot(({ thinking }) => {
    const summary = [el("span.name", "Thinking"), el("span.thought.clip", thinking.slice(0, 200))];
    const node = disclosure(summary, () => markdown(thinking), key);
    node.className = "said-step thinking";
    return node;
  });
}

function stretchSummary(steps) {
  const tools = [...Map.groupBy(steps, ({ name }) => name)].sort((a, b) => b[1].length - a[1].length);
  const files = [...new Set(steps.flatMap((step) => step.files))].map(folderName);
  const failed = steps.filter(({ status }) => status === "error").length;
  const calls = tools.map(([name, calls]) => (calls.length > 1 ? `${name} ×${calls.length}` : name)).join(", ");
  return [
    steps.some(({ status }) => status === "running") && mark("running"),
    el("span.name", count(steps.length, "step")),
    el("span.thought.clip", joined(calls, files.length > 0 && `changed ${files.slice(0, 6).join(", ")}`)),
    failed > 0 && el("span.badge.bad", `${failed} failed`),
  ];
}

/** Steps and thinking between two messages. Several steps fold into one line. */
function stretch(runId, source, findingsOf, key) {
  const make = (item) =>
    item.type === "step" ? foldedStep(runId, item.index, source, findingsOf) : foldedThinking(`${runId} ${item.key}`);
  const rows = keyedList(el("div"), (item) => item.key, make);
  const summary = slot(stretchSummary);
  let members = [];
  const draw = () => {
    rows.show(members);
    return rows.node;
  };
  const fold = disclosure(summary.node, draw, key);
  const node = el(".stretch");

  function show(part) {
    members = part.members;
    const steps = members.filter((item) => item.type === "step");
    summary.show(steps);
    if (steps.length < 2) {
      if (!node.firstChild) node.append(rows.node);
    } else if (node.firstChild !== fold) {
      node.replaceChildren(fold);
      if (steps.some(({ index }) => opened.has(stepKey(runId, index)))) fold.unfold();
    }
    if (rows.node.parentNode) rows.show(members);
  }

  /** Opens a step, and returns its node once the step has loaded. */
  async function reveal(index) {
    if (!members.some((item) => item.index === index)) return null;
    if (node.firstChild === fold) await fold.unfold();
    const step = rows.node.querySelector(`[data-step="${index}"]`);
    await step.unfold();
    return step;
  }
  return { node, show, reveal };
}

/** The items, with each stretch of steps and thinking gathered as {members}. Keys hold while the run grows. */
function gathered(items) {
  const parts = [];
  const add = (member) => {
    if (parts.at(-1)?.members) parts.at(-1).members.push(member);
    else parts.push({ key: `from ${member.key}`, members: [member] });
  };
  items.forEach((item, at) => {
    if (item.type === "step") return add({ ...item, key: `step ${item.index}` });
    if (item.thinking) add({ type: "thinking", thinking: item.thinking, key: `thinking ${at}` });
    if (item.text || item.type === "compaction") parts.push({ ...item, key: `${item.type} ${at}` });
  });
  return parts;
}

export function transcript(runId, source) {
  let findings = [];
  const make = ({ members, key }) =>
    members
      ? stretch(runId, source, () => findings, `${runId} ${key}`)
      : slot((item) => spokenItem(item, `${runId} ${key}`));
  const parts = keyedList(el(".transcript"), ({ key }) => key, make);

  function show(items, newFindings) {
    findings = newFindings;
    parts.show(gathered(items));
  }

  async function reveal(index) {
    return (await Promise.all(parts.all().map((part) => part.reveal?.(index)))).find(Boolean);
  }
  return { node: parts.node, show, reveal };
}

/** The tab of a run's page. */
export function conversationTab(signal, source) {
  const turn = transcript(source.id, source);
  const message = el("div", el("p.loading", "Loading…"));
  const show = (run) =>
    retrying(message, async () => {
      const items = await source.items();
      turn.show(items, run.findings);
      message.replaceChildren(items.length ? "" : notice("No conversation", "The source sent no prompts or replies."));
    });
  return { node: el(".reading", turn.node, message), show };
}
