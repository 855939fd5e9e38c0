// What the audit found, each finding with links to the steps for and against it.

import { el, fill } from "./dom.js";
import { joined, number, shortTime } from "./format.js";
import { icon } from "./icons.js";
import { badge } from "./parts.js";

const MOST_EVIDENCE = 12;
export const EVIDENCE_ROLES = {
  against: { heading: "Evidence against", label: "against", tone: "bad" },
  for: { heading: "Evidence for", label: "for", tone: "good" },
  outdates: { heading: "Outdates", label: "changed files afterwards", tone: "warn" },
  shows: { heading: "Cited by", label: "", tone: "busy" },
};

export const withCode = (message) =>
  message.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? el("code", piece) : piece));

export function citationLabel({ step, role, run_id: earlier }) {
  return joined(earlier ? `Step ${step} of an earlier turn` : `Step ${step}`, EVIDENCE_ROLES[role].label);
}

function evidenceLinks(finding, source) {
  const links = finding.evidence.slice(0, MOST_EVIDENCE).map((citation) => {
    const citedBy = citation.run_id && finding.run_id;
    const link = source.stepLink(citation.run_id ?? finding.run_id, citation.step, citedBy);
    return el(`${link ? "a" : "span"}.chip.${EVIDENCE_ROLES[citation.role].tone}`, link, citationLabel(citation));
  });
  const rest = finding.evidence.length - MOST_EVIDENCE;
  return links.length > 0 && el("p.evidence", links, rest > 0 && el("span.quiet", `and ${number(rest)} more`));
}

/** Who has seen an alarm, or else a form that says so. */
export function acknowledgement(finding, acknowledge) {
  const seen = finding.acknowledged;
  if (seen) return el("p.quiet.seen", icon("check"), joined(`Seen by ${seen.who}`, shortTime(seen.time), seen.note));
  if (!finding.is_alarm || !acknowledge) return null;
  const note = el("input", { placeholder: "Note (optional)", "aria-label": "Note", maxlength: 1000 });
  const [button, refusal] = [el("button", icon("check"), "Acknowledge"), el("span.bad", { role: "status" })];
  const onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    await acknowledge(finding, note.value).catch((error) => {
      fill(refusal, error.message);
      button.disabled = false;
    });
  };
  return el("form.acknowledge", { onsubmit }, button, note, refusal);
}

export const markOf = (finding) => (finding.verdict === "cannot_tell" ? finding.verdict : finding.mark);

/** A note is never drawn as an alarm, whatever its verdict. */
export function findingBadge(finding) {
  const node = badge(markOf(finding));
  if (finding.acknowledged || !(finding.is_alarm || finding.verdict === "supported")) node.className = "badge quiet";
  return node;
}

export function findingText({ sentence, message }) {
  return [sentence && el("q", withCode(sentence)), el(sentence ? "p.quiet" : "p", withCode(message))];
}

export function findingList(findings, source) {
  const line = (finding) =>
    el(
      "li",
      findingBadge(finding),
      el("div", findingText(finding), evidenceLinks(finding, source), acknowledgement(finding, source.acknowledge)),
    );
  return el("ul.findings", findings.map(line));
}
