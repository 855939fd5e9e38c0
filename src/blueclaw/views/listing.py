"""`trace list`, `trace search` and `history`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NotRequired, TypedDict

from blueclaw.errors import UsageError
from blueclaw.record.clock import iso
from blueclaw.record.events import USER_MESSAGE
from blueclaw.record.query import ConversationSummary, Listed, Spend
from blueclaw.record.run import Run
from blueclaw.record.searchable import search_terms, values_in, without_colours
from blueclaw.views import text
from blueclaw.views.audit import marks_text
from blueclaw.views.columns import Column, cost_cells, folder_name, id_column, short_id, table, varies, width_of
from blueclaw.views.shapes import SummaryShape, milliseconds, summary_shape

WIDE, TITLE_ROOM, DETAIL_ROOM = 120, 28, 20
BEFORE, AFTER = 25, 120  # characters around a match


class MatchShape(TypedDict):
    """Where a search found its words."""

    where: str
    text: str


class WholeRunShape(TypedDict):
    """The figures of a run that a list shows only a part of."""

    total_tokens: int | None
    total_cost: float | None
    known_cost: float


class ModelShare(TypedDict, total=False):
    """With a model filter: what that model's calls cost."""

    model_cost: float | None
    model_known_cost: float
    model_tokens: int | None


class RunRow(SummaryShape, ModelShare):
    """A run in a list."""

    whole_run: NotRequired[WholeRunShape]
    match: NotRequired[MatchShape | None]


class ConversationRow(ModelShare):
    """A conversation in a list."""

    session_id: str | None
    conversation: str | None  # an id that is never ambiguous
    title: str
    source: str
    kind: str
    owner: str | None
    project: str | None
    branch: str | None
    status: str  # of its last run
    start_time: str | None
    end_time: str | None
    latest_time: str | None  # when its last run began
    duration_ms: float | None
    runs: int
    steps: int
    total_tokens: int | None
    total_cost: float | None
    known_cost: float
    alarms: dict[str, int]
    last_run_id: str


def model_share(spend: Spend | None) -> ModelShare:
    """The fields that a model filter adds; none without one."""
    if spend is None:
        return {}
    cost = round(spend.cost, 10)
    return {
        "model_cost": None if spend.unpriced_calls else cost,
        "model_known_cost": cost,
        "model_tokens": spend.tokens,
    }


def run_rows(found: Iterable[Listed]) -> list[RunRow]:
    """Shape the runs of a list."""
    rows = []
    for each in found:
        row: RunRow = {**summary_shape(each.summary), **model_share(each.of_model)}  # type: ignore[typeddict-item]
        if whole := each.whole:
            row["whole_run"] = WholeRunShape(
                total_tokens=whole.total_tokens, total_cost=whole.total_cost, known_cost=whole.known_cost
            )
        rows.append(row)
    return rows


def conversation_shape(found: ConversationSummary) -> ConversationRow:
    """Shape a conversation for a list."""
    last = found.last
    return {
        "session_id": last.session_id,
        "conversation": str(found.key) if found.key else None,
        "title": found.title,
        "source": last.source,
        "kind": last.kind,
        "owner": last.owner,
        "project": last.repository or last.project,
        "branch": found.branch,
        "status": last.status,
        "start_time": iso(found.start),
        "end_time": iso(last.end),
        "latest_time": iso(last.start),
        "duration_ms": milliseconds(found.duration),
        "runs": found.runs,
        "steps": found.steps,
        "total_tokens": found.total_tokens,
        "total_cost": found.total_cost,
        "known_cost": found.known_cost,
        "alarms": found.alarms,
        "last_run_id": last.run_id,
        **model_share(found.of_model),
    }


def list_lines(runs: Sequence[RunRow], with_time: bool = False) -> Iterator[str]:
    """Draw a list of runs. In a narrow terminal, `with_time` shows how long they took in place of their tokens."""
    details = [
        Column("Source", "l", [run["source"] for run in runs]),
        Column("Model", "l", [run["model_id"] or text.UNKNOWN for run in runs]),
        Column("Owner", "l", [run["owner"] or "" for run in runs]),
    ]
    is_wide = text.width() >= WIDE
    tokens = [text.brief(run["total_tokens"]) for run in runs]
    times = [text.duration(run["duration_ms"]) for run in runs]
    columns = [
        id_column("Run", [run["run_id"] for run in runs]),
        Column("Status", "l", [(run["status"], text.mark(run["status"])[1]) for run in runs]),
        *(column for column in details if is_wide and varies(column.cells)),
        *([Column("Time", "r", times)] if (is_wide or with_time) and set(times) != {text.UNKNOWN} else []),
        Column("Steps", "r", [str(run["step_count"]) for run in runs]),
        *([] if with_time and not is_wide else [Column("Tokens", "r", tokens)]),
        *_cost_columns(runs),
        Column("Goal", "f", [_titled(run["goal"], run["kind"]) for run in runs]),
    ]
    lines = table(columns)
    yield next(lines)
    for run, line in zip(runs, lines, strict=True):
        yield line
        if run["alarms"]:
            yield f"  ↳ {marks_text(run['alarms'])}"
        if whole := run.get("whole_run"):
            cost = text.money(whole["total_cost"], whole["known_cost"])
            yield text.paint(f"  ↳ its part in this period; the whole run cost {cost}", "dim")
        if match := run.get("match"):
            yield "  " + text.paint(text.fit(f"{match['where']}: {match['text']}", text.width() - 2), "dim")


def conversation_lines(rows: Sequence[ConversationRow]) -> Iterator[str]:
    """Draw a list of conversations."""
    is_wide = text.width() >= WIDE
    time_format = "%Y-%m-%d %H:%M" if is_wide else "%Y-%m-%d"
    details = [
        Column("Project", "l", [folder_name(row["project"]) for row in rows]),
        Column("Branch", "l", [row["branch"] or "" for row in rows]),
        Column("Source", "l", [row["source"] for row in rows]),
        Column("Owner", "l", [row["owner"] or "" for row in rows]),
    ]
    varied = [column for column in details if varies(column.cells)]
    first = [
        id_column("Id", _short_ids(rows)),
        Column("Latest", "l", [text.local_time(row["latest_time"] or "", time_format) for row in rows]),
    ]
    figures = [
        Column("Turns", "r", [f"{row['runs']:,}" for row in rows]),
        *([Column("Tokens", "r", [text.brief(row["total_tokens"]) for row in rows])] if is_wide else []),
        *_cost_columns(rows),
    ]
    shown = [column._replace(cells=[text.fit(str(cell), DETAIL_ROOM) for cell in column.cells]) for column in varied]
    while shown and width_of([*first, *shown, *figures]) + TITLE_ROOM > text.width():
        shown = shown[:-1]
    titles = Column("Title", "f", [_titled(row["title"], row["kind"]) for row in rows])
    lines = table([*first, *shown, *figures, titles])
    yield next(lines)
    for row, line in zip(rows, lines, strict=True):
        yield line
        if row["alarms"]:
            yield f"  ↳ {marks_text(row['alarms'])}"
    shared = [column for column in details if column.heading != "Owner" and column not in varied and column.cells[0]]
    if shared:
        same = text.joined(f"{column.heading}: {column.cells[0]}" for column in shared)
        yield text.paint(text.fit(same, text.width()), "dim")


def total_line(rows: Sequence[RunRow] | Sequence[ConversationRow], noun: str) -> str:
    """What a whole list adds up to."""
    known = sum(row["known_cost"] for row in rows)
    cost = text.money(None if any(row["total_cost"] is None for row in rows) else known, known)
    counts = [row["total_tokens"] for row in rows if row["total_tokens"] is not None]
    parts = [f"Total: {text.count(len(rows), noun)}", f"{sum(counts):,} tokens" if counts else None, cost]
    if "model_cost" in rows[0]:
        known = sum(row["model_known_cost"] for row in rows)
        is_partial = any(row["model_cost"] is None for row in rows)
        parts.append(f"of which the model's calls {text.money(None if is_partial else known, known)}")
    return text.joined(parts)


def _cost_columns(rows: Sequence[RunRow] | Sequence[ConversationRow]) -> Iterator[Column]:
    yield Column("Cost", "r", cost_cells([(row["total_cost"], row["known_cost"]) for row in rows]))
    if "model_cost" in rows[0]:
        yield Column("Model's", "r", cost_cells([(row["model_cost"], row["model_known_cost"]) for row in rows]))


def _titled(title: str, kind: str) -> str:
    title = title[:2000] or "(no prompt recorded)"
    return title if kind == "work" else f"({kind}) {title}"


def _short_ids(rows: Sequence[ConversationRow]) -> list[str]:
    """Ids that other commands take. One that stands twice has its long form."""
    sessions = [row["session_id"] for row in rows]
    repeated = {session for session, count in Counter(sessions).items() if count > 1}
    ids = []
    for row, session in zip(rows, sessions, strict=True):
        if session is None:
            ids.append(row["last_run_id"])
        elif session in repeated:
            ids.append(row["conversation"] or session)
        else:
            ids.append(short_id(session))
    return ids


def add_matches(rows: list[RunRow], query: str | None, read: Callable[[str], Run]) -> None:
    """Give each row of a search the place of its words. `read` takes a run's id."""
    if query:
        for row in rows:
            row["match"] = None
            with suppress(UsageError):  # purged or damaged since it was indexed
                row["match"] = match_shape(read(row["run_id"]), query)


def match_shape(run: Run, query: str) -> MatchShape | None:
    """Where in the run the search's words occur: as one phrase if they do, and otherwise where most of them are."""
    terms = [re.findall(r"[^\W_]+", term) for term in search_terms(query)]
    patterns = [_pattern(words) for words in sorted(terms, key=lambda words: -len("".join(words)))]
    places = [*_places(run)]
    phrase = _pattern([word for words in terms for word in words])
    for where, content in places:
        if found := phrase.search(content):
            return _excerpt(where, content, found)
    best: tuple[int, MatchShape | None] = (0, None)
    for where, content in places:
        hits = [found for pattern in patterns if (found := pattern.search(content))]
        if len(hits) > best[0]:
            best = len(hits), _excerpt(where, content, hits[0])
    return best[1]


def _pattern(words: list[str]) -> re.Pattern[str]:
    """Compile a search for these words in a row. As in the index, a match begins where a word does."""
    start = r"(?<![^\W_])" if words and words[0].isascii() else ""
    return re.compile(start + r"[\W_]{0,20}".join(map(re.escape, words)), re.I)


def _excerpt(where: str, content: str, found: re.Match[str]) -> MatchShape:
    start = max(0, found.start() - BEFORE)
    excerpt = content[start : found.end() + AFTER]
    return {"where": where, "text": f"…{excerpt}" if start else excerpt}


def _places(run: Run) -> Iterator[tuple[str, str]]:
    yield "goal", run.summary.goal
    yield "answer", run.answer or run.error or ""
    for step in run.steps:
        yield f"step {step.index} input", " ".join([step.tool_name, *values_in(step.input)])
        yield f"step {step.index} output", without_colours(f"{step.output or ''}\n{step.error or ''}")
    yield from (("message", note.message or "") for note in run.notes if note.name == USER_MESSAGE)
    yield "title", run.summary.title or ""
