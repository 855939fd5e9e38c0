"""Tables for lists and sums, which leave out the columns that say nothing."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from blueclaw.views import text

CostOrLeast = tuple[float | None, float]  # the cost, or None with what it is at least
LONGEST_PATH, LONGEST_ID = 34, 48
UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-([47])[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


class Column(NamedTuple):
    """A heading with its cells. `align` is a letter that `text.table` takes."""

    heading: str
    align: str
    cells: Sequence[text.Cell]


def varies(cells: Sequence[text.Cell]) -> bool:
    """Whether a column tells its rows apart."""
    return len(set(cells)) > 1


def width_of(columns: Sequence[Column]) -> int:
    """The room that these columns take, each with the gap after it."""
    width = 0
    for column in columns:
        texts = {cell if isinstance(cell, str) else cell[0] for cell in column.cells}
        width += max(map(text.cells, [column.heading, *texts])) + 2
    return width


def table(columns: Sequence[Column]) -> Iterator[str]:
    """The heading, then one line a row."""
    rows = zip(*(column.cells for column in columns), strict=True)
    return text.table([column.heading for column in columns], rows, "".join(column.align for column in columns))


def cost_cells(costs: Sequence[CostOrLeast]) -> list[str]:
    """Dollars, all with the same number of decimals: cents once any reaches a dollar, and otherwise four."""
    decimals = 2 if any(known >= 1 for _, known in costs) else 4

    def cell(cost: float | None, known: float) -> str:
        if cost is None and not known:
            return text.money(None)
        if cost is not None and 0 < cost < 10**-decimals / 2:
            return f"<${10**-decimals:.{decimals}f}"
        return f"≥${known:,.{decimals}f}" if cost is None else f"${cost:,.{decimals}f}"

    return [cell(*cost) for cost in costs]


def short_id(session_id: str) -> str:
    """An id that other commands take. A random UUID is known by its first group, one that holds a time by three."""
    if not (uuid := UUID.fullmatch(session_id)):
        return session_id
    return session_id[:8] if uuid[1] == "4" else session_id[:18]


def id_column(heading: str, ids: Sequence[str]) -> Column:
    """Make a column of ids that keeps its width in a narrow terminal, since they are there to be typed."""
    cells = [text.fit(id, LONGEST_ID) for id in ids]
    width = max(map(text.cells, [heading, *cells]))
    return Column(heading.ljust(width), "r", [cell + " " * (width - text.cells(cell)) for cell in cells])


def folder_name(path: str | None) -> str:
    """The last part of a project's path."""
    return (path or "").rstrip("/").rpartition("/")[2] or path or ""


def path_end(path: str) -> str:
    """Shorten a long path to its end."""
    return f"…{path[1 - LONGEST_PATH :]}" if len(path) > LONGEST_PATH else path
