"""Lines up two sequences of steps, and two texts."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import zip_longest

import msgspec
from rapidfuzz.distance import Indel, Prefix

from blueclaw.record.messages import Json
from blueclaw.record.run import Step

Pair = tuple[Step | None, Step | None]
WINDOW = 10_000
LINE_CHARACTERS = 500
SHARED_CHARACTERS, LEAD_CHARACTERS = 40, 20  # a longer shared start is cut down to the lead


def call_key(name: str, arguments: Json) -> tuple[str, bytes]:
    """Return a value that is equal for calls of one tool with the same arguments."""
    return name, msgspec.json.encode(arguments, order="sorted")


def align(a: list[Step], b: list[Step]) -> list[Pair]:
    """Pair identical calls first. Between those, pair calls with the same command or files, and then the same tool."""
    return _paired(a, b, [lambda step: call_key(step.tool_name, step.input), _subject, lambda step: step.tool_name])


def _subject(step: Step) -> Hashable:
    return step.tool_name, step.command or tuple(step.paths)


def _paired(a: list[Step], b: list[Step], keys: list[Callable[[Step], Hashable]]) -> list[Pair]:
    """Pair the steps for which the first key is equal, and those between them by the other keys."""
    if not keys:
        return [*zip_longest(a, ()), *zip_longest((), b)]
    pairs: list[Pair] = []
    for same, x, y in _blocks([*map(keys[0], a)], [*map(keys[0], b)]):
        pairs += zip(a[x], b[y], strict=True) if same else _paired(a[x], b[y], keys[1:])
    return pairs


def changed_lines(a: str, b: str, most: int | None) -> list[str]:
    """Return the lines that differ, marked `-` and `+`: whole and all of them, if `most` is None.

    Otherwise the two sides share `most` lines, a last line counts the rest, and a long line begins near where it
    parts from the most similar line of the other side.
    """
    old, new = a.split("\n"), b.split("\n")
    hunks = [(old[x], new[y]) for same, x, y in _blocks(old, new) if not same]
    if most is None:
        return [f"{mark} {line}" for hunk in hunks for mark, side in zip("-+", hunk, strict=True) for line in side]
    all_removed, all_added = sum(len(removed) for removed, _ in hunks), sum(len(added) for _, added in hunks)
    room_to_remove = min(all_removed, max(most // 2, most - all_added))
    room_to_add = most - room_to_remove
    lines: list[str] = []
    for removed, added in hunks:
        removed, added = removed[:room_to_remove], added[:room_to_add]
        room_to_remove, room_to_add = room_to_remove - len(removed), room_to_add - len(added)
        lines += [f"- {_from_difference(line, added)}" for line in removed]
        lines += [f"+ {_from_difference(line, removed)}" for line in added]
    rest = all_removed + all_added - len(lines)
    return [*lines, f"… {rest:,} more {'line' if rest == 1 else 'lines'}"] if rest else lines


def _from_difference(line: str, others: list[str]) -> str:
    shared = max((Prefix.similarity(line, other) for other in others), default=0)
    if shared > SHARED_CHARACTERS:
        line = "…" + line[shared - LEAD_CHARACTERS :]
    return line if len(line) <= LINE_CHARACTERS else line[:LINE_CHARACTERS] + "…"


def _blocks(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Yield the stretches that are the same in both, and the stretches between them."""
    numbers: dict[Hashable, int] = {}
    x, y = ([numbers.setdefault(item, len(numbers)) for item in side] for side in (a, b))
    i = j = 0
    for start_x, start_y, size in _matches(x, y):
        if (i, j) != (start_x, start_y):
            yield False, slice(i, start_x), slice(j, start_y)
        i, j = start_x + size, start_y + size
        yield True, slice(start_x, i), slice(start_y, j)
    if (i, j) != (len(a), len(b)):
        yield False, slice(i, len(a)), slice(j, len(b))


def _matches(x: list[int], y: list[int]) -> Iterator[tuple[int, int, int]]:
    """Yield the start in each and the size of each match. The work is quadratic, so it goes a window at a time."""
    i = j = 0
    while i < len(x) and j < len(y):
        found = [m for m in Indel.editops(x[i : i + WINDOW], y[j : j + WINDOW]).as_matching_blocks() if m.size]
        yield from ((i + match.a, j + match.b, match.size) for match in found)
        reached = (found[-1].a + found[-1].size, found[-1].b + found[-1].size) if found else (0, 0)
        ahead = reached if max(reached) > WINDOW // 2 else (WINDOW, WINDOW)
        i, j = i + ahead[0], j + ahead[1]
