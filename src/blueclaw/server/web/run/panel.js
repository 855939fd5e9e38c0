// One step or model call, whole.

import { el, fill } from "../dom.js";
import { duration, exactTime, joined, money, number, plain, words } from "../format.js";
import { badge, disclosure, facts, iconButton, problem, textBlock } from "../parts.js";
import { isSame, linkToRow } from "./selection.js";
import { TOKEN_KINDS } from "./usage.js";

const FILE_TONES = { created: "good", changed: "warn", deleted: "bad" };

const reference = (type, index, label) => index && el("a", linkToRow({ type, index }), `${label} ${index}`);

function approvalText({ need, subject, granted, by }) {
  return joined(
    `${need} ${subject}`,
    granted === null ? "not answered" : `${granted ? "granted" : "refused"} by ${by}`,
  );
}

function fileChanges({ files, files_partial: partial }) {
  const line = (file) =>
    el(
      "li",
      el(`span.badge.${FILE_TONES[file.change]}`, file.change),
      el("code", { title: file.sha256 && `sha256 ${file.sha256}` }, file.path),
    );
  return (
    (files.length > 0 || partial) &&
    el(
      "section.block",
      el("header", el("h3", "Files")),
      el("ul.files", files.map(line)),
      partial && el("p.quiet", "More may have changed than are listed."),
    )
  );
}

function stepBody(step, run) {
  const cited = run.findings.filter((finding) => !finding.evidence_run && finding.steps.includes(step.index));
  return [
    facts({
      Status: badge(step.status, joined(step.status, step.error_class && words(step.error_class))),
      Time: run.timed && joined(step.end_time && duration(step.duration_ms), exactTime(step.start_time)),
      "Exit code": step.exit_code,
      Sandbox: step.recorded ? "none: answered from a record" : step.sandbox,
      "Asked by": reference("model", step.model_call, "Model call"),
      "Subagent of": reference("step", step.parent_step, "Step"),
      Approvals: step.approvals.length > 0 && step.approvals.map((approval) => el("p", approvalText(approval))),
      "Evidence for":
        cited.length > 0 &&
        cited.map((finding) => el("p", finding.sentence ? el("q", finding.sentence) : finding.message)),
    }),
    Object.entries(step.input).map(([name, value]) => textBlock(`Input · ${name}`, plain(value))),
    step.error && textBlock("Error", step.error, "bad"),
    step.output
      ? textBlock("Output", step.output)
      : el("p.quiet", step.status === "running" ? "Still running." : "No output is recorded."),
    fileChanges(step),
  ];
}

function blockText(block) {
  if (block.type === "tool_spec") return `[tool ${block.name}] ${block.description}`;
  if (block.type === "tool_call") return `[call ${block.name}] ${plain(block.input ?? {})}`;
  return block.type === "text" ? block.text : `[${words(block.type)}] ${block.text}`;
}

function sentMessages(messages) {
  if (!messages) return el("p.quiet", "The record does not hold what the model was sent.");
  return messages.map((message) => {
    const text = message.blocks.map(blockText).join("\n\n");
    return disclosure([el("b", message.role), el("span.clip.quiet", text.slice(0, 200))], () =>
      textBlock(message.role, text),
    );
  });
}

function callBody(call, run, source) {
  return [
    facts({
      Purpose: call.purpose !== "agent" && call.purpose,
      Time: run.timed && joined(call.end_time && duration(call.duration_ms), exactTime(call.start_time)),
      Cost: call.recorded ? "played, not billed" : money(call.cost),
      ...Object.fromEntries(TOKEN_KINDS.map(({ key, label }) => [label, `${number(call.usage?.[key])} tokens`])),
      Provider: call.provider,
      Effort: call.effort,
      Route: joined(call.route, call.route_reason !== call.error && call.route_reason),
      "Stop reason": call.stop_reason,
      "Subagent of": reference("step", call.parent_step, "Step"),
    }),
    call.error && textBlock("Error", call.error, "bad"),
    call.thinking && textBlock("Thinking", call.thinking),
    call.text && textBlock("Reply", call.text),
    source.messages &&
      disclosure("What the model was sent", async () => sentMessages(await source.messages(call.index))),
  ];
}

export function sidePanel(source, onClose, onStep) {
  const title = el("h2.clip");
  const body = el(".panel-body", { tabindex: 0 });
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
  let showing;

  async function show(selection, run, canStep) {
    [node.hidden, arrows.hidden] = [!selection, !canStep];
    const row = run.rows.find((other) => isSame(other, selection));
    const key = JSON.stringify([selection, row?.status]);
    if (showing === (showing = key) || !selection) return;
    const isStep = selection.type === "step";
    fill(
      title,
      el("span.quiet", `${isStep ? "Step" : "Model call"} ${selection.index}`),
      " ",
      isStep ? row?.name : row?.model_id,
    );
    body.ariaBusy = true;
    const loading = isStep ? source.step(selection.index) : source.call(selection.index);
    const content = await loading.then((found) => (isStep ? stepBody : callBody)(found, run, source)).catch(problem);
    if (showing !== key) return;
    fill(body, content).scrollTo(0, 0);
    body.ariaBusy = false;
  }

  return { node, show };
}
