"""Plain terminal text. Everything from a record passes through `safe` before it is shown."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import Any

import msgspec

from blueclaw.record.searchable import without_colours as without_colours

# Control characters, and the marks that reorder text.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff]")
NARROW = re.compile("[ -~·─│…→↳✓✗⊘■░▲†◆●○↻≥█-▏]*")
MARKDOWN = re.compile(r"[`*|]|^\s*(#|>|[-+] |\d+[.)] )|\]\(|__|~~", re.M)
MOST_MARKDOWN = 100_000  # characters; a longer text takes seconds to draw
STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
STATUS_MARKS = {
    "success": ("✓", "green"),
    "running": ("…", "cyan"),
    "denied": ("⊘", "yellow"),
    "interrupted": ("■", "yellow"),
    "limit": ("■", "yellow"),
    "unfinished": ("○", "dim"),
    "skipped": ("○", "dim"),
    "unknown": ("?", "dim"),
}
UNKNOWN = "?"
Cell = str | tuple[str, str]  # text, or text and a style


def safe(text: str) -> str:
    """Write control characters as escapes, so that text cannot act on the terminal."""
    return UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def as_json(data: Any, indent: int = 2) -> str:
    """Encode data as JSON that is safe to print."""
    encoded = msgspec.json.encode(data)
    text = (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()
    return text if text.isascii() and "\x7f" not in text else UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def width() -> int:
    """Return the terminal's width in columns: at least 40, and 80 where there is no terminal."""
    if (columns := os.environ.get("COLUMNS", "")).isdecimal() and int(columns):
        return max(40, int(columns))
    try:
        return max(40, os.get_terminal_size(sys.stdout.fileno()).columns or 80)
    except (OSError, ValueError):
        return 80


def paint(text: str, style: str) -> str:
    """Colour text. click.echo takes the colour out again where the stream is no terminal."""
    return f"\x1b[{STYLES[style]}m{text}\x1b[0m" if style and text and has_colour() else text


@cache
def has_colour() -> bool:
    """Say whether the environment allows colour."""
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def cells(text: str) -> int:
    """Count the columns that text takes."""
    if text.isascii() or NARROW.fullmatch(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fit(text: str, room: int) -> str:
    """Make text one safe line of at most `room` columns, with each run of white space as one space."""
    return cut(" ".join(text[: max(room, 1) * 8].split()), room)


def cut(line: str, room: int) -> str:
    """Make a line safe and at most `room` columns long, keeping its spaces."""
    line = safe(line[: max(room, 1) * 8]).replace("\t", "→   ")
    if cells(line) <= room:
        return line
    if room <= 0:
        return ""
    line = line[: room - 1]
    while line and cells(line) >= room:
        line = line[:-1]
    return line + "…"


def wrapped(text: str, indent: str = "", style: str = "") -> Iterator[str]:
    """Yield all of the text, safe, folded to the terminal's width."""
    room = width() - cells(indent)
    for line in safe(text).rstrip("\n").expandtabs(4).split("\n"):
        start = 0
        while True:
            piece = line[start : start + room]
            while cells(piece) > room:
                piece = piece[:-1]
            last = start + len(piece) >= len(line)
            if not last and line[start + len(piece)] != " " and (space := piece.rfind(" ")) > room // 2:
                piece = piece[: space + 1]
            yield indent + paint(piece.rstrip(" "), style) if piece.strip(" ") else indent.rstrip()
            start += len(piece)
            if last:
                break
            if line[start] == " ":
                start += 1


def markdown_lines(text: str, indent: str = "") -> Iterator[str]:
    """Yield Markdown drawn for the terminal: headings, lists, tables and highlighted code."""
    if len(text) > MOST_MARKDOWN or not MARKDOWN.search(text):
        yield from wrapped(text, indent)
        return
    from blueclaw.views.markdown import drawn_lines

    for line in drawn_lines(text, width() - cells(indent)):
        yield indent + line if line else ""


def labelled(label: str, text: str, style: str = "") -> Iterator[str]:
    """Yield text folded beside a label of up to eight letters."""
    for number, line in enumerate(wrapped(text, " " * 9, style)):
        yield paint(f"{label:<9}", "dim") + line[9:] if number == 0 else line


def joined(parts: Iterable[str | None]) -> str:
    """Join the parts that are not empty."""
    return " · ".join(part for part in parts if part)


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]], align: str, indent: str = "") -> Iterator[str]:
    """Yield a table. `align` has a letter a column: l, r, or f for one that shrinks first in a narrow terminal."""
    limit = width() - len(indent)
    grid = [[(name, "dim") for name in header], *rows] if header else [*rows]
    if not grid:
        return
    columns = [[(cell, "") if isinstance(cell, str) else cell for cell in column] for column in zip(*grid, strict=True)]
    # A long table repeats most of its cells, so each is measured and drawn only once.
    fitted = [
        {text: text if way == "r" else fit(text, limit) for text, _ in {*column}}
        for column, way in zip(columns, align, strict=True)
    ]
    widths = [max(map(cells, texts.values())) for texts in fitted]
    for ways, least in (("f", 12), ("fl", 24), ("fl", 4)):
        while sum(widths) + 2 * (len(widths) - 1) > limit:
            size, widest = max(((widths[c], c) for c, way in enumerate(align) if way in ways), default=(0, 0))
            if size <= least:
                break
            widths[widest] -= 1
    drawn_columns = []
    for column, texts, way, size in zip(columns, fitted, align, widths, strict=True):
        drawn = {(text, style): _padded(texts[text], style, way, size) for text, style in {*column}}
        drawn_columns.append([drawn[cell] for cell in column])
    for parts in zip(*drawn_columns, strict=True):
        yield (indent + "  ".join(parts)).rstrip()


def _padded(text: str, style: str, way: str, size: int) -> str:
    if cells(text) > size:
        text = fit(text, size)
    gap, shown = " " * (size - cells(text)), text.rstrip()
    painted = paint(shown, style) + text[len(shown) :]
    return gap + painted if way == "r" else painted + gap


def mark(status: str) -> tuple[str, str]:
    """Return the sign and the style of a run's or a step's status."""
    return STATUS_MARKS.get(status, ("✗", "red"))


def bar(share: float, room: int) -> str:
    """Draw a bar that takes this share of `room` columns."""
    eighths = max(1, round(share * room * 8)) if share > 0 else 0
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()


def money(cost: float | None, at_least: float = 0) -> str:
    """Write dollars. Where `cost` is unknown, write the lower bound `at_least`."""
    if cost is None:
        return f"≥{money(at_least)}" if at_least else f"${UNKNOWN}"
    if abs(cost) >= 10 or not cost:
        return f"${cost:,.2f}"
    return "<$0.0001" if 0 < cost < 5e-5 else f"${cost:.4f}"


def duration(milliseconds: float | None) -> str:
    """Write a length of time, such as 250ms, 4.1s, 2m05s or 1h30m."""
    if milliseconds is None:
        return UNKNOWN
    if milliseconds < 999.5:
        return f"{milliseconds:.0f}ms"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    if not minutes:
        return f"{milliseconds / 1000:.1f}s"
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def number(value: float | None) -> str:
    """Write a whole number with commas."""
    return UNKNOWN if value is None else f"{value:,.0f}"


def brief(value: float | None) -> str:
    """Write a number in thousands, millions or billions, such as 71.4k or 1.8B."""
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value and value >= max(size, 10_000):
            return f"{value / size:.1f}{unit}"
    return number(value)


def percent(share: float | None) -> str:
    """Write a share as a percentage."""
    if share is None:
        return UNKNOWN
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def count(amount: int, noun: str) -> str:
    """Write an amount with its noun, such as `1 run` or `2 runs`."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def local_time(iso: str, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Write an ISO 8601 time in this machine's zone."""
    return datetime.fromisoformat(iso).astimezone().strftime(pattern)


def plain(value: Any) -> str:
    """Return a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def arguments(given: dict[str, Any]) -> str:
    """Write a call's arguments with their names."""
    return ", ".join(f"{name}: {plain(value)[:1000]}" for name, value in given.items())


def gist(given: dict[str, Any]) -> str:
    """Write a call's arguments briefly: a single one goes without its name."""
    return plain(next(iter(given.values()))) if len(given) == 1 else arguments(given)
