// Alarms: each with the steps that are its evidence, to go through and acknowledge.

import { getFiltered } from "./api.js";
import { foldedStep } from "./conversation/transcript.js";
import { el, fill, keyedList, onKeys, slot } from "./dom.js";
import { acknowledgement, citationLabel, EVIDENCE_ROLES, findingBadge, findingText } from "./findings.js";
import { count, folderName, joined, shortTime } from "./format.js";
import { notice } from "./parts.js";
import { reportView } from "./report.js";
import { conversationHref, runHref, setParams } from "./route.js";
import { storedSource } from "./stored-run.js";

const ALARMS_AT_A_TIME = 50;
const MOST_CITED = 6;

function alarmHeader({ run, conversation, ...alarm }) {
  return [
    findingBadge(alarm),
    el("a.clip", { href: runHref(run.run_id) }, run.goal.slice(0, 200) || run.run_id),
    el("span.quiet.where", joined(folderName(run.repository ?? run.project), shortTime(run.start_time))),
    conversation && el("a.where", { href: conversationHref(conversation, { turn: run.run_id }) }, "Conversation"),
  ];
}

function citedStep(alarm, citation, source) {
  const runId = citation.run_id ?? alarm.run_id;
  const key = `alarm ${alarm.run_id} ${alarm.id} ${runId} ${citation.step}`;
  const step = foldedStep(runId, citation.step, source, () => [], key);
  fill(step.summary, el(`span.name.${EVIDENCE_ROLES[citation.role].tone}`, citationLabel(citation)));
  return step.node;
}

function alarmCard(source) {
  const header = slot(alarmHeader, el("header"));
  const evidence = slot((alarm) => [
    findingText(alarm),
    el(
      ".stretch",
      alarm.evidence.slice(0, MOST_CITED).map((citation) => citedStep(alarm, citation, source)),
    ),
  ]);
  const seen = slot((alarm) => acknowledgement(alarm, source.acknowledge));
  const node = el("article.card.alarm", { tabindex: -1 }, header.node, evidence.node, seen.node);
  function show({ run, conversation, acknowledged, fails, ...alarm }) {
    header.show({ run, conversation, acknowledged, ...alarm });
    evidence.show(alarm);
    seen.show({ acknowledged, ...alarm });
  }
  return { node, show };
}

export async function alarmsView(params, signal) {
  const source = { ...storedSource(signal), timelineLink: (runId, step) => ({ href: runHref(runId, { step }) }) };
  const keyOf = (alarm) => `${alarm.run_id} ${alarm.id}`;
  const cards = keyedList(el(".alarms"), keyOf, () => alarmCard(source));
  const total = el("span.total", { role: "status" });
  const box = el("input", { type: "checkbox", onchange: () => setParams({ all: box.checked ? 1 : null }) });
  let limit = ALARMS_AT_A_TIME;
  const showMore = () => {
    limit += ALARMS_AT_A_TIME;
    view.reload();
  };
  const more = el("button.more-alarms", { onclick: showMore }, "Show more");
  const keys = el("p.quiet.keys", "j and k move between alarms, o opens the evidence, and a acknowledges.");

  const focused = () => document.activeElement.closest(".alarm");
  function move(by) {
    const nodes = [...cards.node.children];
    const next = nodes[focused() ? nodes.indexOf(focused()) + by : 0];
    next?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "nearest" });
  }
  function acknowledgeFocused() {
    focused()?.querySelector("form")?.requestSubmit();
    move(1);
  }
  function toggleEvidence() {
    for (const step of focused()?.querySelectorAll(".said-step") ?? []) step.open = !step.open;
  }
  onKeys({ j: () => move(1), k: () => move(-1), a: acknowledgeFocused, o: toggleEvidence }, signal);

  const view = await reportView(
    {
      title: "Alarms",
      heading: [total, el("label.check", box, "Include acknowledged")],
      content: el("div", keys, cards.node, more),
      load: (filters, { all }) => getFiltered("alarms", { ...filters, unacknowledged: all ? null : 1, limit }, signal),
      show: ({ count: length, alarms }, filters, { all }) => {
        box.checked = Boolean(all);
        fill(total, count(length, all ? "alarm" : "open alarm"));
        cards.show(alarms);
        more.hidden = alarms.length >= length;
        const meaning = "An alarm is raised when the record contradicts what an agent said, or shows it misbehaving.";
        return !length && notice(all ? "No alarms" : "No open alarms", meaning);
      },
    },
    params,
    signal,
  );
  return view;
}
