"""Lines up two sequences of steps, and two texts."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest

import msgspec
from rapidfuzz.distance import Indel

from blueclaw.record.messages import Json
from blueclaw.record.run import Step

Pair = tuple[Step | None, Step | None]
WINDOW = 10_000


def call_key(name: str, arguments: Json) -> tuple[str, bytes]:
    return name, msgspec.json.encode(arguments, order="sorted")


def align(a: list[Step], b: list[Step]) -> list[Pair]:
    """Pairs identical calls first and then, between those, calls of the same tool."""
    pairs: list[Pair] = []
    for same, x, y in _blocks(*([call_key(s.tool_name, s.input) for s in steps] for steps in (a, b))):
        if same:
            pairs += zip(a[x], b[y], strict=True)
            continue
        left, right = a[x], b[y]
        for alike, p, q in _blocks([s.tool_name for s in left], [s.tool_name for s in right]):
            pairs += (
                zip(left[p], right[q], strict=True)
                if alike
                else [*zip_longest(left[p], ()), *zip_longest((), right[q])]
            )
    return pairs


def changed_lines(a: str, b: str, most: int) -> list[str]:
    """Lines marked `-` and `+`. A long line is shown from near where it first differs."""
    old, new = a.split("\n"), b.split("\n")
    lines: list[str] = []
    for same, x, y in _blocks(old, new):
        if not same:
            removed, added = old[x], new[y]
            skip = _shared_start(removed[0], added[0]) - 20 if len(removed) == len(added) == 1 else 0
            lines += [
                f"{mark} {'…' + line[skip:] if skip > 20 else line}"[:500]
                for mark, side in (("-", removed), ("+", added))
                for line in side
            ]
    return lines if len(lines) <= most else [*lines[:most], f"… {len(lines) - most:,} more lines"]


def _shared_start(a: str, b: str) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _blocks(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Stretches that are the same in both, and the stretches between them."""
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
    """The work is quadratic, so long sequences go a window at a time."""
    i = j = 0
    while i < len(x) and j < len(y):
        found = [m for m in Indel.editops(x[i : i + WINDOW], y[j : j + WINDOW]).as_matching_blocks() if m.size]
        yield from ((i + match.a, j + match.b, match.size) for match in found)
        reached = (found[-1].a + found[-1].size, found[-1].b + found[-1].size) if found else (0, 0)
        ahead = reached if max(reached) > WINDOW // 2 else (WINDOW, WINDOW)
        i, j = i + ahead[0], j + ahead[1]
