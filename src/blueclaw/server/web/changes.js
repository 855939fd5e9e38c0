// What a run or a conversation changed, by file: `trace changes`.

import { diffBlock } from "./diff.js";
import { el, fill, keyedList, slot } from "./dom.js";
import { count, number } from "./format.js";
import { copyButton, disclosure, notice, retrying } from "./parts.js";
import { FILE_TONES } from "./step.js";

const OPEN_FILES = 30; // of more, each starts folded
const OPEN_LINES = 600;
const MOST_EDITS = 20;

function lineCounts({ added, removed }) {
  return (
    added !== null && el("span.lines", el("span.good", `+${number(added)}`), el("span.bad", `−${number(removed)}`))
  );
}

/** The name comes first, since many files share a long folder. */
function fileName(path) {
  const cut = path.lastIndexOf("/");
  return [el("b.clip", path.slice(cut + 1)), el("span.folder.clip.quiet", path.slice(0, Math.max(0, cut)))];
}

function fileBody(file, source) {
  const edits = file.edits.slice(0, MOST_EDITS).map(({ run_id: runId, step }) => {
    const label = source.turnNumber ? `Turn ${source.turnNumber(runId)}, step ${step}` : `Step ${step}`;
    return el("a.chip", source.stepLink(runId, step), label);
  });
  const rest = file.edits.length - MOST_EDITS;
  const withoutDiff = file.diff === null ? "The record does not hold this file's text." : "No line changed.";
  return [
    el(
      "p.evidence",
      edits,
      rest > 0 && el("span.quiet", `and ${number(rest)} more`),
      file.diff && copyButton(file.diff, "Copy the diff"),
    ),
    file.uncertain && el("p.warn", "It changed while a step ran, but another process may have written it."),
    file.diff ? diffBlock(file.diff, file.path) : el("p.quiet", withoutDiff),
  ];
}

function fileSection(file, source, startsOpen) {
  const summary = [fileName(file.path), el(`span.badge.${FILE_TONES[file.change]}`, file.change), lineCounts(file)];
  const node = disclosure(summary, () => fileBody(file, source), `file ${source.id} ${file.path}`, startsOpen);
  node.className = "file";
  return node;
}

export function changesTab(signal, source) {
  const heading = el(".toolbar");
  const list = keyedList(el("div"), ({ path }) => path, makeFile);
  let files = [];

  function makeFile({ added, removed }) {
    const startsOpen = files.length <= OPEN_FILES && added + removed <= OPEN_LINES;
    return slot((file) => fileSection(file, source, startsOpen));
  }

  function setAll(open) {
    for (const file of list.node.querySelectorAll(".file")) file.open = open;
  }

  async function load() {
    if (!heading.firstChild) fill(heading, el("p.loading", "Loading…"));
    // Files outside the project, such as the agent's own notes, come last.
    files = (await source.changes()).toSorted((a, b) => a.path.startsWith("/") - b.path.startsWith("/"));
    list.show(files);
    if (!files.length) return fill(heading, notice("No files changed", "The record holds no edit."));
    const sum = (key) => files.reduce((total, file) => total + file[key], 0);
    fill(
      heading,
      el("b", count(files.length, "file")),
      files.some((file) => file.added !== null) && lineCounts({ added: sum("added"), removed: sum("removed") }),
      el("button.link", { onclick: () => setAll(true) }, "Open all"),
      el("button.link", { onclick: () => setAll(false) }, "Fold all"),
    );
  }

  return { node: el(".changed-files", heading, list.node), show: () => retrying(heading, load) };
}
