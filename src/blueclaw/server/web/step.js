// One step, whole: its facts, what it changed, its input and its output.

import { colouredOutput, highlightedCode } from "./code.js";
import { diffBlock } from "./diff.js";
import { el } from "./dom.js";
import { EVIDENCE_ROLES, findingText } from "./findings.js";
import { duration, exactTime, joined, plain, words } from "./format.js";
import { badge, disclosure, facts, textBlock } from "./parts.js";
import { currentRoute } from "./route.js";

export const FILE_TONES = { created: "good", changed: "warn", deleted: "bad" };

export function picture({ media_type: type, data }) {
  if (!/^image\/(png|jpeg|gif|webp)$/.test(type)) return el("p.quiet", `[image ${type}]`);
  return el("img.picture", { src: `data:${type};base64,${data}`, alt: "A picture that the model was shown" });
}

function approvalText({ need, subject, granted, by }, step) {
  const unanswered = step.status === "running" ? "waiting for an answer" : "not answered";
  return joined(`${need} ${subject}`, granted === null ? unanswered : `${granted ? "granted" : "refused"} by ${by}`);
}

/** The findings of the later turn whose link was followed here. That turn may have been purged since. */
export async function laterFindings(source) {
  const citedBy = currentRoute().params.cited_by;
  return citedBy && source.findings ? source.findings(citedBy).catch(() => []) : [];
}

/** The findings that cite a step, under a heading for each role that it has in them. */
function citingFindings(runId, step, findings) {
  const cites = (finding, role) =>
    finding.evidence.some(
      (cited) => (cited.run_id ?? finding.run_id) === runId && cited.step === step.index && cited.role === role,
    );
  // The message tells apart the claims of one sentence, which the same step may be for and against.
  const said = (finding) => el("div", finding.run_id !== runId && "In a later turn: ", findingText(finding));
  return Object.fromEntries(
    Object.entries(EVIDENCE_ROLES).map(([role, { heading }]) => {
      const citing = findings.filter((finding) => cites(finding, role));
      return [heading, citing.length > 0 && citing.map(said)];
    }),
  );
}

/** `more` holds further facts, by their labels. */
export function stepFacts(runId, step, findings, more) {
  return facts({
    Status: badge(step.status, joined(step.status, step.error_class && words(step.error_class))),
    Time: step.duration_ms !== null && joined(duration(step.duration_ms), exactTime(step.start_time)),
    Waited: step.waiting_ms > 0 && `${duration(step.waiting_ms)} for a person`,
    "Exit code": step.exit_code,
    Sandbox: step.recorded ? "none: answered from a record" : step.sandbox,
    ...more,
    Approvals: step.approvals.length > 0 && step.approvals.map((approval) => el("p", approvalText(approval, step))),
    ...citingFindings(runId, step, findings),
  });
}

function changedFile(file) {
  const name = el("code", { title: file.sha256 && `sha256 ${file.sha256}` }, file.path);
  const heading = el("p.file-name", el(`span.badge.${FILE_TONES[file.change]}`, file.change), name);
  return el("li", heading, file.diff && diffBlock(file.diff, file.path));
}

function inputBlock([name, value]) {
  const language = typeof value !== "string" ? "json" : name === "command" && "bash";
  return textBlock(`Input · ${name}`, plain(value), { draw: highlightedCode(language) });
}

/** A short argument, such as a time limit, takes one line. The first is never short, since it is the main one. */
function inputParts(input) {
  const isShort = ([name, value], at) => at > 0 && name !== "command" && /^.{1,80}$/.test(plain(value));
  const { true: short = [], false: long = [] } = Object.groupBy(Object.entries(input), isShort);
  const lines = Object.fromEntries(short.map(([name, value]) => [name, el("code", plain(value))]));
  return [long.map(inputBlock), short.length > 0 && facts(lines)];
}

export function stepContent(step) {
  const inputAndOutput = () => [
    inputParts(step.input),
    step.error && textBlock("Error", step.error, { tone: "bad", draw: colouredOutput }),
    step.output && step.output !== step.error && textBlock("Output", step.output, { draw: colouredOutput }),
    step.images.map(picture),
    !step.output && el("p.quiet", step.status === "running" ? "No output yet." : "No output is recorded."),
  ];
  const files = [
    step.files.length > 0 && el("ul.files", step.files.map(changedFile)),
    step.files_partial && el("p.quiet", "More files may have changed than are listed."),
  ];
  // The diff says all that an edit's input does, unless a search has found something there.
  const isPlainEdit = step.kind === "edit" && step.status === "success" && step.files.some((file) => file.diff);
  if (!isPlainEdit || currentRoute().params.q) return [inputAndOutput(), files];
  return [files, disclosure("Input and output", () => el(".step-content", inputAndOutput()))];
}
