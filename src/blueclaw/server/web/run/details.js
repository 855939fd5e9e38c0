// The rest of a run's record: where it ran, its notes, its compactions and its spans.

import { el, inBatches, slot } from "../dom.js";
import { count, exactTime, joined, number, plain } from "../format.js";
import { disclosure, facts, longText } from "../parts.js";

function attributesOf(attributes) {
  return facts(
    Object.fromEntries(
      Object.entries(attributes).map(([name, value]) => [name, longText("span.prose", plain(value), 2000)]),
    ),
  );
}

function eventList(noun, events, describe) {
  const line = (event) => {
    const label = [el("span.quiet", exactTime(event.time ?? event.start_time)), describe(event)];
    return Object.keys(event.attributes ?? {}).length
      ? disclosure(label, () => attributesOf(event.attributes), `${noun} ${event.time ?? event.id} ${event.name}`)
      : el("p.event", label);
  };
  return events.length > 0 && el("section", el("h3", count(events.length, noun)), inBatches(el("div"), events, line));
}

function allDetails(run) {
  return [
    facts({
      Run: run.run_id,
      Session: run.session_id,
      "Made from": run.parent_run_id,
      Source: run.source,
      Kind: run.kind,
      Owner: run.owner,
      Project: run.project,
      Repository: run.repository,
      Branch: run.branch,
      Workspace: run.workspace,
      Started: exactTime(run.start_time),
      Ended: run.end_time && exactTime(run.end_time),
    }),
    Object.keys(run.attributes).length > 0 && el("section", el("h3", "Attributes"), attributesOf(run.attributes)),
    eventList("compaction", run.compactions, (event) =>
      joined(
        event.strategy,
        event.reason,
        `about ${number(event.tokens_before)} → ${number(event.tokens_after)} tokens`,
      ),
    ),
    eventList("note", run.notes, (note) => joined(note.name, note.message)),
    eventList("span", run.spans, (span) => span.name),
  ];
}

export function detailsTab() {
  const { node, show } = slot(allDetails, el(".details"));
  return { node, show: ({ rows, ...run }) => show(run) };
}
