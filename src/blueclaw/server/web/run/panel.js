// One step or model call, whole.

import { el, fill } from "../dom.js";
import { duration, exactTime, joined, money, number, plain, words } from "../format.js";
import { markdown } from "../markdown.js";
import { markMatches, scrollToMatch } from "../matches.js";
import { disclosure, facts, iconButton, retrying, runBadge, textBlock } from "../parts.js";
import { currentRoute } from "../route.js";
import { laterFindings, picture, stepContent, stepFacts } from "../step.js";
import { isSame, linkToRow } from "./selection.js";
import { TOKEN_KINDS } from "./usage.js";

const reference = (type, index, label) => index && el("a", linkToRow({ type, index }), `${label} ${index}`);

function stepBody(step, run, later) {
  const related = {
    ...(run.waiting_for?.step === step.index && { Status: runBadge(run) }),
    "Asked by": reference("model", step.model_call, "Model call"),
    "Subagent of": reference("step", step.parent_step, "Step"),
  };
  return [stepFacts(run.run_id, step, [...later, ...run.findings], related), stepContent(step)];
}

function blockText(block) {
  if (block.type === "tool_spec") return `[tool ${block.name}] ${block.description}`;
  if (block.type === "tool_call") return `[call ${block.name}] ${plain(block.input ?? {})}`;
  if (block.type === "image") return `[image ${block.media_type}]`;
  return block.type === "text" ? block.text : `[${words(block.type)}] ${block.text}`;
}

const picturesIn = ({ blocks }) => blocks.flatMap((block) => (block.type === "image" ? block : (block.images ?? [])));
const drawnBlock = (title, text) => el("section.block", el("header", el("h3", title)), markdown(text));

function sentMessages(messages) {
  if (!messages) return el("p.quiet", "The record does not hold what the model was sent.");
  return messages.map((message) => {
    const text = message.blocks.map(blockText).join("\n\n");
    return disclosure([el("b", message.role), el("span.clip.quiet", text.slice(0, 200))], () => [
      textBlock(message.role, text),
      picturesIn(message).map(picture),
    ]);
  });
}

function callBody(call, run, source) {
  return [
    facts({
      Purpose: call.purpose !== "agent" && call.purpose,
      Time: run.timed && joined(call.end_time && duration(call.duration_ms), exactTime(call.start_time)),
      Cost: call.recorded ? "played, not billed" : money(call.cost, call.known_cost),
      ...Object.fromEntries(TOKEN_KINDS.map(({ key, label }) => [label, `${number(call.usage?.[key])} tokens`])),
      Provider: call.provider,
      Effort: call.effort,
      Route: joined(call.route, call.route_reason !== call.error && call.route_reason),
      "Stop reason": call.stop_reason,
      "Subagent of": reference("step", call.parent_step, "Step"),
    }),
    call.error && textBlock("Error", call.error, { tone: "bad" }),
    call.thinking && drawnBlock("Thinking", call.thinking),
    call.text && drawnBlock("Reply", call.text),
    source.messages &&
      disclosure("What the model was sent", async () => sentMessages(await source.messages(call.index))),
  ];
}

export function sidePanel(source, onClose, onStep) {
  const title = el("h2.clip");
  const body = el(".panel-body.step-content", { tabindex: 0 });
  const arrows = el(
    "span.arrows",
    iconButton("up", "Previous (k)", () => onStep(-1)),
    iconButton("down", "Next (j)", () => onStep(1)),
  );
  const node = el(
    "aside.panel",
    { hidden: true, "aria-label": "Step or model call" },
    el("header", title, arrows, iconButton("cross", "Close (Esc)", onClose)),
    body,
  );
  let [chosen, showing] = [null, null];

  function show(selection, run, canStep) {
    [node.hidden, arrows.hidden] = [!selection, !canStep];
    const row = run.rows.find((other) => isSame(other, selection));
    // An approval or a finding changes what the panel says, and not the step's status.
    const state = JSON.stringify([selection, row, run.waiting_for, run.findings.map(({ id }) => id)]);
    const isAnother = !isSame(selection, chosen);
    chosen = selection;
    if (state === showing) return;
    showing = state;
    if (!selection) return;
    const isStep = selection.type === "step";
    const label = el("span.quiet", `${isStep ? "Step" : "Model call"} ${selection.index}`);
    fill(title, label, " ", isStep ? row?.name : row?.model_id);
    retrying(body, async () => {
      if (showing !== state) return;
      body.ariaBusy = isAnother;
      const loading = isStep ? source.step(run.run_id, selection.index) : source.call(selection.index);
      const found = await loading.finally(() => (body.ariaBusy = false));
      const later = await laterFindings(source);
      if (showing !== state) return;
      fill(body, isStep ? stepBody(found, run, later) : callBody(found, run, source));
      const [first] = markMatches(body, currentRoute().params.q);
      if (!isAnother) return;
      body.scrollTo(0, 0);
      scrollToMatch(first);
    });
  }

  return { node, show };
}
