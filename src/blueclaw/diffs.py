"""The hunks of unified diffs: makes them from two texts, counts their lines, and combines successive ones."""

import re
from collections.abc import Iterator, Sequence

CONTEXT_LINES = 3
MAX_LINES = 60_000  # in the part of a file that differs; past this, all of that part is shown as replaced
HUNK_HEADER = re.compile(r"@@ -(\d{1,6})(?:,(\d+))? \+(\d{1,6})(?:,(\d+))? @@")
NO_NEWLINE = "\\ No newline at end of file\n"

Line = str | int  # a line with its ending, or a number that stands for a line whose text is not known


def split_lines(text: str) -> list[str]:
    """Split at line feeds alone, as git does, and keep the endings."""
    *ended, last = text.split("\n")
    lines = [f"{line}\n" for line in ended]
    return [*lines, last] if last else lines


def hunks_between(old: str, new: str) -> str:
    """Return the hunks that turn one text into the other."""
    return "".join(_hunks(split_lines(old), split_lines(new)))


def added_and_removed(hunks: str) -> tuple[int, int]:
    """Count the lines that hunks add and remove."""
    return f"\n{hunks}".count("\n+"), f"\n{hunks}".count("\n-")


def combined(successive: Sequence[str]) -> str:
    """Return one file's diffs as a single one. If they do not fit together, they are given one after another."""
    if len(successive) > 1:
        file = _PartlyKnownFile()
        if all(map(file.apply, successive)):
            return "".join(_hunks(file.text_of(file.first), file.text_of(file.latest)))
    return "".join(hunks if hunks.endswith("\n") else f"{hunks}\n" for hunks in successive if hunks)


class _PartlyKnownFile:
    """A file of which only the lines that its diffs quote are known. Each line has a number of its own."""

    def __init__(self) -> None:
        self.first: list[int] = []
        self.latest: list[int] = []
        self._texts: list[str | None] = []

    def text_of(self, lines: list[int]) -> list[Line]:
        return [self._texts[line] or line for line in lines]

    def apply(self, hunks: str) -> bool:
        """Apply a diff, and say whether it agreed with what is known."""
        position = None
        for line in split_lines(hunks.replace(f"\n{NO_NEWLINE}", "\0\n")):
            sign, text = line[0], line[1:].removesuffix("\0\n")
            if header := HUNK_HEADER.match(line):
                # The hunks before this one are applied already, so its place is the one in the new file.
                position = int(header[3]) if header[4] == "0" else int(header[3]) - 1
            elif position is None or position < 0 or sign not in "+- ":
                return False
            elif sign == "+":
                self._extend_to(position)
                self.latest.insert(position, self._new_line(text))
                position += 1
            else:
                self._extend_to(position + 1)
                if self._texts[self.latest[position]] not in (None, text):
                    return False
                self._texts[self.latest[position]] = text
                if sign == "-":
                    del self.latest[position]
                else:
                    position += 1
        return True

    def _extend_to(self, length: int) -> None:
        unknown = [self._new_line(None) for _ in range(length - len(self.latest))]
        self.first += unknown
        self.latest += unknown

    def _new_line(self, text: str | None) -> int:
        self._texts.append(text)
        return len(self._texts) - 1


def _hunks(old: Sequence[Line], new: Sequence[Line]) -> Iterator[str]:
    groups: list[list[tuple[int, int, int, int]]] = []
    for edit in _edits(old, new):
        between = old[groups[-1][-1][1] : edit[0]] if groups else ()
        if groups and len(between) <= 2 * CONTEXT_LINES and _known(between) == len(between):
            groups[-1].append(edit)
        else:
            groups.append([edit])
    for group in groups:
        (old_start, _, new_start, _), (_, old_end, _, new_end) = group[0], group[-1]
        before = _known(old[max(0, old_start - CONTEXT_LINES) : old_start][::-1])
        after = _known(old[old_end : old_end + CONTEXT_LINES])
        yield f"@@ -{_span(old_start - before, old_end + after)} +{_span(new_start - before, new_end + after)} @@\n"
        position = old_start - before
        for start, end, added_start, added_end in group:
            yield from _signed(" ", old[position:start])
            yield from _signed("-", old[start:end])
            yield from _signed("+", new[added_start:added_end])
            position = end
        yield from _signed(" ", old[position : old_end + after])


def _edits(old: Sequence[Line], new: Sequence[Line]) -> Iterator[tuple[int, int, int, int]]:
    """Yield each stretch that differs: its start and end in the old lines, then in the new."""
    start, old_end, new_end = 0, len(old), len(new)
    while start < min(old_end, new_end) and old[start] == new[start]:
        start += 1
    while start < min(old_end, new_end) and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    if start == old_end == new_end:
        return
    if old_end + new_end - 2 * start > MAX_LINES or set(old[start:old_end]).isdisjoint(new[start:new_end]):
        yield start, old_end, start, new_end
        return
    from rapidfuzz.distance import Indel

    numbers: dict[Line, int] = {}
    sides = [
        [numbers.setdefault(line, len(numbers)) for line in side] for side in (old[start:old_end], new[start:new_end])
    ]
    old_at = new_at = start
    for block in Indel.opcodes(*sides).as_matching_blocks():
        if (old_at, new_at) != (start + block.a, start + block.b):
            yield old_at, start + block.a, new_at, start + block.b
        old_at, new_at = start + block.a + block.size, start + block.b + block.size


def _known(lines: Sequence[Line]) -> int:
    """Count the leading lines whose text is known."""
    return next((count for count, line in enumerate(lines) if isinstance(line, int)), len(lines))


def _span(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1 if end > start else start},{end - start}"


def _signed(sign: str, lines: Sequence[Line]) -> Iterator[str]:
    for line in map(str, lines):
        yield f"{sign}{line}" if line.endswith("\n") else f"{sign}{line}\n{NO_NEWLINE}"
