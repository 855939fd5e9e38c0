"""Breaks sums down: by a column, by model, by the calendar, or by five-hour block.

A run counts where it began, and each call's tokens and cost where that call ended.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from blueclaw.record import clock
from blueclaw.record.blocks import BLOCK, block_starts
from blueclaw.record.clock import DAY, HOUR, SECOND
from blueclaw.record.query import Block, Filter, Group, Grouping, Spend
from blueclaw.record.run import ConversationKey
from blueclaw.store import conditions, conversations
from blueclaw.store.database import Database
from blueclaw.store.queries import SPEND_SUMS, TOKENS

CALENDAR = ("day", "week", "month")
OPEN_BLOCK_LOOKS_BACK = 7 * DAY  # any pause of five hours since then settles where the blocks after it begin

Account = tuple[str, str]  # source and owner


class Selection:
    """The SQL that chooses a filter's runs and calls. Each piece takes the values of `runs`."""

    def __init__(self, db: Database, where: Filter) -> None:
        self.db, self.where = db, where
        self.runs = conditions.of_runs(db, where)  # on `facts`
        is_all = self.runs.text == "TRUE"
        self.of_runs = "TRUE" if is_all else f"{db.unindexed('run')} IN (SELECT run FROM facts WHERE {self.runs.text})"
        self.calls = f"{self.of_runs} AND {conditions.in_period(where)}"  # on `spend`
        self.joined = f"facts JOIN spend USING (run) WHERE {self.runs.text} AND {conditions.in_period(where)}"

    def rows(self, sql: str) -> list[Any]:
        """Ask a query that holds one of the pieces."""
        return self.db.rows(sql, self.runs.values)


def grouped(chosen: Selection, by: Grouping, zone: str | None) -> list[Group]:
    """The rows of a breakdown, by name. Their spend adds up to that of the whole selection."""
    if by == "model":
        found = _by_model(chosen)
    elif by in CALENDAR:
        found = _by_calendar(chosen, by, clock.time_zone(zone))
    elif by == "block":
        found = _by_block(chosen, clock.time_zone(zone))
    elif by == "session":
        found = _by_session(chosen)
    else:
        found = []
        for (name,), group in _by_columns(chosen, "owned_by" if by == "owner" else by).items():
            if name:
                group.name, group.filter = name, {"exact_project" if by == "project" else by: name}
            found.append(group)
    return sorted(found, key=lambda group: group.name or "")


def _by_model(chosen: Selection) -> list[Group]:
    name = conditions.model_id(chosen.db)
    rows = chosen.rows(f"SELECT {name}, count(DISTINCT run), {SPEND_SUMS} FROM spend WHERE {chosen.calls} GROUP BY 1")
    return [
        Group(name or None, runs, None, Spend(*sums), {"model_id": name} if name else None)
        for name, runs, *sums in rows
    ]


def _by_columns(chosen: Selection, *columns: str) -> dict[tuple[Any, ...], Group]:
    key, size = ", ".join(columns), len(columns)
    sql = f"SELECT {key}, count(*), sum(steps) FROM facts WHERE {chosen.runs.text} GROUP BY {key}"
    counts = chosen.db.rows_meanwhile(sql, chosen.runs.values)
    rows = chosen.rows(f"SELECT {key}, {SPEND_SUMS} FROM {chosen.joined} GROUP BY {key}")
    spend = {row[:size]: Spend(*row[size:]) for row in rows}
    return {row[:size]: Group(None, row[size], row[size + 1], spend.get(row[:size]) or Spend()) for row in counts()}


def _by_session(chosen: Selection) -> list[Group]:
    found = _by_columns(chosen, "session", "source", "owned_by")
    titles = conversations.titles(chosen.db, {session for session, _, _ in found if session})
    for (session, source, owner), group in found.items():
        if session:
            key = ConversationKey(source, owner, session)
            group.name, group.title, group.filter = session, titles.get(key), {"conversation": str(key)}
    return [*found.values()]


def _by_calendar(chosen: Selection, by: Grouping, zone: tzinfo | None) -> list[Group]:
    where, changes = chosen.where, _clock_changes(chosen.db, zone)
    # A run that began before the period counts on its first day.
    began = "start" if where.since is None else f"CASE WHEN start < {where.since:d} THEN {where.since:d} ELSE start END"
    runs = f"(SELECT {began} AS at, steps FROM facts WHERE {chosen.runs.text}) AS begun"
    day = f"(at + {_offset_sql(changes)} + {DAY}) / {DAY}"  # counted from the day before 1970, so never negative
    counts = chosen.db.rows_meanwhile(f"SELECT {day}, count(*), sum(steps) FROM {runs} GROUP BY 1", chosen.runs.values)
    spend = chosen.rows(f"SELECT {day}, model, {SPEND_SUMS} FROM spend WHERE {chosen.calls} GROUP BY 1, 2")
    found: dict[date, Group] = {}

    def group_of(number: int) -> Group:
        first, last = _days_around(clock.EPOCH.date() + timedelta(days=number - 1), by)
        if first not in found:
            name = first.isoformat()[:7] if by == "month" else first.isoformat()
            found[first] = Group(name, 0, 0, Spend(), _filter_of_days(first, last, where, zone))
        return found[first]

    for number, run_count, steps in counts():
        group = group_of(number)
        group.runs, group.steps = group.runs + run_count, group.steps + steps
    for number, model, *sums in spend:
        group, part, model_id = group_of(number), Spend(*sums), model.partition("/")[2]
        group.spend = Spend.sum([group.spend, part])
        group.cost_by_model[model_id] = group.cost_by_model.get(model_id, 0) + part.cost
    return [*found.values()]


def _days_around(day: date, by: Grouping) -> tuple[date, date]:
    """The first and last day of the day, the week from Monday, or the month."""
    if by == "week":
        monday = day - timedelta(days=day.weekday())
        return monday, monday + timedelta(days=6)
    if by == "month":
        first = day.replace(day=1)
        return first, (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)
    return day, day


def _filter_of_days(first: date, last: date, where: Filter, zone: tzinfo | None) -> dict[str, str]:
    """Leaves out a bound where the query's own is the narrower."""

    def midnight(day: date) -> int:
        return int(datetime.combine(day, time(), zone).timestamp()) * SECOND

    bounds = {}
    if where.since is None or where.since <= midnight(first):
        bounds["since"] = first.isoformat()
    if where.before is None or where.before >= midnight(last + timedelta(days=1)):
        bounds["until"] = last.isoformat()
    return bounds


def _clock_changes(db: Database, zone: tzinfo | None) -> list[tuple[int, int]]:
    """Each time from which the zone has another offset, with that offset, from the first run until next year."""

    def offset(second: int) -> int:
        moment = clock.to_datetime(second * SECOND).astimezone(zone)
        return (moment.utcoffset() or timedelta()) // clock.MICROSECOND

    now, week = clock.now() // SECOND, 7 * DAY // SECOND
    first = min(now, (db.value("SELECT min(sort_time) FROM facts") or clock.now()) // SECOND)
    changes = [(0, offset(first))]
    for second in range(first, now + 53 * week, week):
        if offset(second + week) != changes[-1][1]:
            seconds = range(second, second + week + 1)
            change = seconds[bisect_left(seconds, True, key=lambda each: offset(each) != changes[-1][1])]
            changes.append((change * SECOND, offset(change)))
    return changes


def _offset_sql(changes: list[tuple[int, int]]) -> str:
    cases = " ".join(f"WHEN at >= {at} THEN {offset}" for at, offset in reversed(changes[1:]))
    return f"CASE {cases} ELSE {changes[0][1]} END" if cases else f"({changes[0][1]})"


def _by_block(chosen: Selection, zone: tzinfo | None) -> list[Group]:
    """Where the blocks begin depends on all of a person's use of an agent, whatever the filter."""
    starts = _block_starts(chosen.db, 0)
    found: dict[tuple[Account, int] | None, Group] = {}
    first_calls: dict[tuple[Account, int] | None, int] = {}

    def key_of(account: Account, at: int | None) -> tuple[Account, int] | None:
        """None for what lies in no block: runs that called no model."""
        index = bisect_right(starts[account], at) - 1 if at is not None else -1
        key = (account, starts[account][index]) if at and index >= 0 and at < starts[account][index] + BLOCK else None
        if key not in found:
            found[key] = Group(None, 0, 0, Spend())
        return key

    first = f"SELECT min(at) FROM spend s WHERE s.run = facts.run AND {conditions.in_period(chosen.where)}"
    runs = f"(SELECT source, owned_by, steps, ({first}) AS at FROM facts WHERE {chosen.runs.text}) AS begun"
    by_hour = f"SELECT source, owned_by, at / {HOUR}, min(at)"
    sql = f"{by_hour}, count(*), sum(steps) FROM {runs} GROUP BY 1, 2, 3"
    counts = chosen.db.rows_meanwhile(sql, chosen.runs.values)
    for source, owner, _, at, *sums in chosen.rows(f"{by_hour}, {SPEND_SUMS} FROM {chosen.joined} GROUP BY 1, 2, 3"):
        key = key_of((source, owner), at)
        found[key].spend = Spend.sum([found[key].spend, Spend(*sums)])
        first_calls[key] = min(at, first_calls.get(key, at))
    for source, owner, _, at, run_count, steps in counts():
        group = found[key_of((source, owner), at)]
        group.runs, group.steps = group.runs + run_count, group.steps + steps
    for key, group in found.items():
        if key:
            (source, owner), start = key
            group.block = _block(source, owner, start, first_calls.get(key, start), group.spend)
            group.name = f"{clock.to_datetime(start).astimezone(zone):%Y-%m-%d %H:%M}"
            since = max(start, chosen.where.since or 0)
            before = min(start + BLOCK, chosen.where.before or clock.LATEST)
            times = {"since": str(clock.iso(since)), "before": str(clock.iso(before))}
            group.filter = {"source": source, "owner": owner, **times}
    return [*found.values()]


def _block_starts(db: Database, since: int) -> dict[Account, list[int]]:
    rows = db.rows(
        f"SELECT DISTINCT source, owned_by, at / {HOUR} FROM facts JOIN spend USING (run)"
        f" WHERE active_until >= ? AND at >= ? AND ({TOKENS} > 0 OR uncounted_calls > 0)",
        (since, since),
    )
    hours: dict[Account, list[int]] = defaultdict(list)
    for source, owner, hour in rows:
        hours[source, owner].append(hour * HOUR)
    return defaultdict(list, {account: block_starts(times) for account, times in hours.items()})


def _block(source: str, owner: str, start: int, first_call: int, spend: Spend) -> Block:
    return Block(source, owner, start, start + BLOCK, first_call, spend.cost, spend.tokens, bool(spend.unpriced_calls))


def open_blocks(db: Database, owner: str) -> list[Block]:
    """This person's blocks that the present moment lies in, one for each source."""
    now, found = clock.now(), []
    for account, starts in sorted(_block_starts(db, now - OPEN_BLOCK_LOOKS_BACK).items()):
        start = next((start for start in starts if start <= now < start + BLOCK), None)
        if start is not None and account[1] == owner:
            chosen = Selection(db, Filter(since=start, before=start + BLOCK, source=account[0], owner=owner))
            ((first_call, *sums),) = chosen.rows(f"SELECT min(at), {SPEND_SUMS} FROM {chosen.joined}")
            found.append(_block(*account, start, first_call or start, Spend(*sums)))
    return found
