"""Filters and sums over the summary tables."""

import time
from bisect import bisect_left
from typing import Any

import msgspec
from msgspec.structs import replace

from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.query import Aggregates, Filter, Group, Grouping, RunTotals, Spend, Tally
from blueclaw.record.run import Summary
from blueclaw.store.database import Database
from blueclaw.store.search import match_expression
from blueclaw.store.summaries import SLOT, SPEND_COLUMNS

SLOTS_A_DAY, SLOTS_A_WEEK, SLOT_SECONDS = 96, 672, 900
SPEND_SUMS = ", ".join(f"coalesce(sum(spend.{column}), 0)" for column in SPEND_COLUMNS)
MODEL_ID = "substr(model, instr(model, '/') + 1)"

_decode_summary = msgspec.json.Decoder(Summary).decode


def conditions(where: Filter) -> tuple[str, list[Any]]:
    """SQL over the table `facts`. A `+` keeps SQLite walking by time, and so stopping early."""
    folder = (where.project or "").rstrip("/")
    candidates: list[tuple[Any, str, list[Any]]] = [
        (where.since, "start >= ?", [where.since]),
        (where.before, "start < ?", [where.before]),
        (where.source, "source = ?", [where.source]),
        (where.status, "status = ?", [where.status]),
        (where.kind, "kind = ?", [where.kind]),
        (where.begun_in, "project = ?", [where.begun_in]),
        (where.own or None, "source = ? AND NOT (SELECT imported FROM runs WHERE n = run)", [OWN_SOURCE]),
        (where.session, "session BETWEEN ? AND ?", [where.session, f"{where.session}\U0010ffff"]),
        (
            where.project,
            "(project = ? OR project BETWEEN ? AND ?)" if "/" in (where.project or "") else "project GLOB ?",
            [folder, f"{folder}/", f"{folder}0"] if "/" in (where.project or "") else [f"*/{_literal(folder)}"],
        ),
        (
            where.model,
            "EXISTS (SELECT 1 FROM spend s WHERE s.run = facts.run AND instr(lower(model), lower(?)))",
            [where.model],
        ),
        (
            where.tool,
            "EXISTS (SELECT 1 FROM tallies t WHERE facet = 'tool' AND name = ? AND t.run = facts.run)",
            [where.tool],
        ),
    ]
    chosen = [(sql, values) for wanted, sql, values in candidates if wanted is not None]
    if where.text is not None:
        chosen.append(("+run IN (SELECT rowid FROM search WHERE search MATCH ?)", [match_expression(where.text)]))
    return " AND ".join(sql for sql, _ in chosen) or "TRUE", [value for _, values in chosen for value in values]


def summaries(db: Database, where: Filter, limit: int | None) -> list[Summary]:
    sql, values = conditions(where)
    newest = f"SELECT run, start FROM facts WHERE {sql} ORDER BY start DESC, run DESC LIMIT ?"
    rows = db.rows(
        f"SELECT run_id, summary FROM ({newest}) JOIN runs ON n = run ORDER BY start DESC, run DESC",
        [*values, -1 if limit is None else limit],
    )
    return [replace(_decode_summary(body), run_id=run_id) for run_id, body in rows]


def aggregates(db: Database, where: Filter, by: Grouping | None) -> Aggregates:
    sql, values = conditions(where)
    of_runs = f"+run IN (SELECT run FROM facts WHERE {sql})" if values else "TRUE"
    tally_rows = db.rows_meanwhile(
        f"SELECT facet, name, sum(count), sum(failed), sum(time), count(*) FROM tallies WHERE {of_runs} GROUP BY 1, 2",
        values,
    )
    *totals, durations = db.rows(
        "SELECT count(*), sum(steps), sum(failed), sum(failed > 0), count(cost), sum(cost), count(duration),"
        f" sum(duration), sum(tool_time), group_concat(duration) FROM facts WHERE {sql}",
        values,
    )[0]
    groups = [] if by in (None, "tool") else _groups(db, by, sql, of_runs, values)
    if groups:
        spend = Spend(*(sum(getattr(group.spend, column) for group in groups) for column in SPEND_COLUMNS))
    else:
        spend = Spend(*db.rows(f"SELECT {SPEND_SUMS} FROM spend WHERE {of_runs}", values)[0])
    tallies: dict[str, list[Tally]] = {}
    for facet, *tally in tally_rows():
        tallies.setdefault(facet, []).append(Tally(*tally))
    return Aggregates(
        totals=RunTotals(*(total or 0 for total in totals)),
        spend=spend,
        durations=sorted(msgspec.json.decode(f"[{durations or ''}]")),
        tallies=tallies,
        groups=groups,
    )


def _groups(db: Database, by: Grouping | None, sql: str, of_runs: str, values: list[Any]) -> list[Group]:
    if by == "model":
        rows = db.rows(
            f"SELECT {MODEL_ID}, count(DISTINCT run), {SPEND_SUMS} FROM spend WHERE {of_runs} GROUP BY 1", values
        )
        return [Group(name or None, runs, None, Spend(*sums)) for name, runs, *sums in rows]
    if by == "day":
        # A run counts on the day that it began, and each call's tokens on the day of that call.
        offset = _local_offset(db)
        key = f"(slot + {offset}) / {SLOTS_A_DAY}"
        runs_from = f"(SELECT start / {SLOT} AS slot, steps FROM facts WHERE {sql})"
        spend_from = f"spend WHERE {of_runs}"
    else:
        key, runs_from, spend_from = (f"{by}", f"facts WHERE {sql}", f"facts JOIN spend USING (run) WHERE {sql}")
    counts = db.rows_meanwhile(f"SELECT {key}, count(*), sum(steps) FROM {runs_from} GROUP BY 1", values)
    spend = db.rows(f"SELECT {key}, {SPEND_SUMS} FROM {spend_from} GROUP BY 1", values)
    groups = {name: Group(name, runs, steps, Spend()) for name, runs, steps in counts()}
    for name, *sums in spend:
        groups.setdefault(name, Group(name, 0, 0, Spend())).spend = Spend(*sums)
    if by == "day":
        for day, group in groups.items():
            group.name = time.strftime("%Y-%m-%d", time.gmtime(day * SLOTS_A_DAY * SLOT_SECONDS))
    return list(groups.values())


def _local_offset(db: Database) -> str:
    """SQL for the local time zone's offset at `slot`, in slots, through every change of the clocks."""
    now = int(time.time()) // SLOT_SECONDS
    first = min(now, db.value(f"SELECT coalesce(min(start) / {SLOT}, ?) FROM facts", (now,)))
    weeks = (range(slot, slot + SLOTS_A_WEEK + 1) for slot in range(first, now + 53 * SLOTS_A_WEEK, SLOTS_A_WEEK))
    changes = [_change_in(week) for week in weeks if _offset(week[0]) != _offset(week[-1])]
    cases = " ".join(f"WHEN slot >= {slot} THEN {_offset(slot)}" for slot in reversed(changes))
    return f"CASE {cases} ELSE {_offset(first)} END" if cases else str(_offset(first))


def _change_in(slots: range) -> int:
    return slots[bisect_left(slots, True, key=lambda slot: _offset(slot) != _offset(slots[0]))]


def _offset(slot: int) -> int:
    return time.localtime(slot * SLOT_SECONDS).tm_gmtoff // SLOT_SECONDS


def _literal(text: str) -> str:
    return "".join(f"[{character}]" if character in "*?[" else character for character in text)
