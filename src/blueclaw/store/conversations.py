"""Groups runs into conversations."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from blueclaw.record.query import ConversationSummary, Filter, Listed, Sort, Spend
from blueclaw.record.run import ConversationKey
from blueclaw.store import conditions, queries
from blueclaw.store.database import Database

# A run with no session is a conversation of its own.
KEY_COLUMNS = "session, source, owned_by, CASE WHEN session IS NULL THEN run END"

StoredKey = tuple[str | None, str, str, int | None]


def count(db: Database, where: Filter) -> int:
    """How many conversations have a matching run."""
    sql, values = conditions.of_runs(db, where)
    return int(db.value(f"SELECT count(*) FROM (SELECT DISTINCT {KEY_COLUMNS} FROM facts WHERE {sql}) AS c", values))


def page(
    db: Database, where: Filter, limit: int | None = None, offset: int = 0, sort: Sort = "time"
) -> dict[StoredKey, list[int]]:
    """The conversations in order, each with the numbers of its matching runs, oldest first."""
    sql, values = conditions.of_runs(db, where)
    latest = "max(sort_time) DESC, max(run) DESC"
    order = latest if sort == "time" else f"sum({queries.measure(where, sort)}) DESC NULLS LAST, {latest}"
    keys = db.rows(
        f"SELECT {KEY_COLUMNS} FROM facts WHERE {sql} GROUP BY 1, 2, 3, 4 ORDER BY {order} LIMIT ? OFFSET ?",
        [*values, queries.NO_LIMIT if limit is None else limit, offset],
    )
    found: dict[StoredKey, list[int]] = {key: [key[3]] if key[3] else [] for key in keys}
    if sessions := [*{key[0] for key in keys} - {None}]:
        turns = f"SELECT {KEY_COLUMNS}, run FROM facts WHERE session IN ? AND {sql} ORDER BY sort_time, start, run"
        for row in db.rows(turns, [sessions, *values]):
            if row[:4] in found:
                found[row[:4]].append(row[4])
    return found


def summaries(
    db: Database, where: Filter, found: dict[StoredKey, list[int]], refold: queries.Refold
) -> list[ConversationSummary]:
    """Sum up each conversation of a page."""
    listed = queries.listed(db, where, [n for runs in found.values() for n in runs], refold)
    names = titles(db, {key[0] for key in found if key[0]})
    return [
        _summed(turns, names.get(ConversationKey(source, owner, session or "")))
        for (session, source, owner, _), runs in found.items()
        if (turns := [listed[n] for n in runs if n in listed])
    ]


def titles(db: Database, sessions: Iterable[str]) -> dict[ConversationKey, str]:
    """The title of each conversation with one of these ids: the latest that its source gave, or its first prompt."""
    rows = db.rows(
        "SELECT source, owned_by, session, title, goal FROM facts JOIN summaries USING (run) WHERE session IN ?"
        " ORDER BY sort_time, start, run",
        ([*sessions],),
    )
    found: dict[ConversationKey, str] = defaultdict(str)
    for source, owner, session, title, goal in rows:
        key = ConversationKey(source, owner, session)
        # A command such as /clear says little of what the conversation is about.
        is_better = not found[key] or (found[key].startswith("/") and " " not in found[key] and bool(goal))
        if title or is_better:
            found[key] = title or goal
    return found


def _summed(turns: list[Listed], title: str | None) -> ConversationSummary:
    runs = [turn.summary for turn in turns]
    last, known_cost = runs[-1], round(sum(run.known_cost for run in runs), 10)
    tokens = [run.total_tokens for run in runs if run.total_tokens is not None]
    durations = [run.duration for run in runs if run.duration is not None]
    shares = [turn.of_model for turn in turns if turn.of_model]
    alarms: Counter[str] = Counter()
    for run in runs:
        alarms.update(run.alarms)
    return ConversationSummary(
        key=last.conversation,
        title=title or last.title or last.goal[:200],
        last=last,
        branch=next((run.branch for run in reversed(runs) if run.branch), None),
        start=runs[0].start,
        runs=len(runs),
        steps=sum(run.step_count for run in runs),
        duration=sum(durations) if durations else None,
        total_tokens=sum(tokens) if tokens else None,
        total_cost=known_cost if all(run.total_cost is not None for run in runs) else None,
        known_cost=known_cost,
        of_model=Spend.sum(shares) if shares else None,
        alarms=dict(alarms),
    )
