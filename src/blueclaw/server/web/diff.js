// A unified diff as numbered, highlighted lines, with the changed part of a line marked.

import { codePieces, languageOfFile, pieceNode } from "./code.js";
import { el, inBatches } from "./dom.js";

const LINE_KINDS = { "+": "added", "-": "removed", " ": "kept" };
const LONGEST_LINE = 5000;

/** The part of `text` that differs from `other`, as [from, to], or null where they share too little. */
export function differingRange(text, other) {
  const shortest = Math.min(text.length, other.length);
  let [start, end] = [0, 0];
  while (start < shortest && text[start] === other[start]) start++;
  while (end < shortest - start && text.at(-1 - end) === other.at(-1 - end)) end++;
  const shared = text.slice(0, start).trim().length + end;
  return shared > shortest / 4 ? [start, text.length - end] : null;
}

/** Nodes for pieces of text, with those within `range` marked. */
export function withRangeMarked(pieces, range) {
  if (!range) return pieces.map(pieceNode);
  let offset = 0;
  return pieces.map(({ text, style }) => {
    const [from, to] = range.map((edge) => Math.max(0, edge - offset));
    offset += text.length;
    const part = (start, end) => pieceNode({ text: text.slice(start, end), style });
    return [part(0, from), text.slice(from, to) && el("span.differs", part(from, to)), part(to)];
  });
}

/** The hunks, each a list of lines {kind, text, before, after}. A hunk's first line is its heading. */
function hunksOf(diff) {
  const hunks = [];
  let [before, after] = [NaN, NaN];
  const body = diff.replace(/^--- .*\n\+\+\+ .*\n/, "").replace(/\n$/, "");
  for (const line of body.split("\n")) {
    if (line.startsWith("@@")) {
      [before, after] = [/-(\d+)/, /\+(\d+)/].map((pattern) => Number(pattern.exec(line)?.[1]));
      hunks.push([{ kind: "hunk", text: line }]);
      continue;
    }
    if (!hunks.length) hunks.push([]);
    const kind = LINE_KINDS[line[0] ?? " "];
    if (!kind) hunks.at(-1).push({ kind: "hunk", text: line });
    else {
      const text = line.length > LONGEST_LINE ? `${line.slice(1, LONGEST_LINE)}…` : line.slice(1).replace(/\r$/, "");
      hunks.at(-1).push({ kind, text, before: kind !== "added" && before++, after: kind !== "removed" && after++ });
    }
  }
  return hunks;
}

/** Gives each line its `pieces`. Each side of a hunk is highlighted whole, for strings and comments of many lines. */
function highlightHunk(lines, language) {
  for (const kind of ["removed", "added"]) {
    const side = lines.filter((line) => line.kind === kind || line.kind === "kept");
    for (const line of side) line.pieces = [];
    let at = 0;
    for (const { text, style } of codePieces(side.map((line) => line.text).join("\n"), language)) {
      text.split("\n").forEach((part, number) => side[number ? ++at : at]?.pieces.push({ text: part, style }));
    }
  }
}

/** Gives each line of a replacement, which has as many lines as it removes, the `range` that differs. */
function pairLines(lines) {
  const signs = lines.map(({ kind }) => kind[0]).join("");
  for (const found of signs.matchAll(/(r+)(a*)/g)) {
    const size = found[1].length;
    for (let at = found.index; size === found[2].length && at < found.index + size; at++) {
      const [old, changed] = [lines[at], lines[at + size]];
      [old.range, changed.range] = [differingRange(old.text, changed.text), differingRange(changed.text, old.text)];
    }
  }
}

export function diffBlock(diff, path) {
  const lines = hunksOf(diff).flatMap((hunk) => hunk.map((line) => Object.assign(line, { hunk })));
  const draw = (line) => {
    if (line.kind === "hunk") return el(".diff-line.hunk", el("code", line.text));
    if (!line.pieces) {
      highlightHunk(line.hunk, languageOfFile(path));
      pairLines(line.hunk);
    }
    const numbers = [line.before, line.after].map((number) => el("span", { "data-line": number || null }));
    return el(`.diff-line.${line.kind}`, numbers, el("code", withRangeMarked(line.pieces, line.range)));
  };
  return inBatches(el(".diff"), lines, draw, 300);
}
