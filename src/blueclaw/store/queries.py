"""Filters and sums over the summary tables."""

import time
from bisect import bisect_left
from operator import add
from typing import Any

import msgspec
from msgspec.structs import astuple

from blueclaw.errors import UsageError
from blueclaw.record.events import OWN_SOURCE, Acknowledged
from blueclaw.record.findings import MARKS, Audit
from blueclaw.record.query import ANY_FINDING, Aggregates, Filter, Group, Grouping, RunTotals, Spend, Tally
from blueclaw.record.run import Audited, Summary
from blueclaw.store.database import LONGEST_NAME, Database
from blueclaw.store.log import STALE_INDEX
from blueclaw.store.search import index_of
from blueclaw.store.summaries import SLOT, SPEND_COLUMNS

SLOTS_A_DAY, SLOTS_A_WEEK, SLOT_SECONDS = 96, 672, 900
SPEND_SUMS = ", ".join(f"coalesce(sum(spend.{column}), 0)" for column in SPEND_COLUMNS)
MODEL_ID = "substr(model, instr(model, '/') + 1)"

_decode_summary = msgspec.json.Decoder(Summary).decode
_decode_audit = msgspec.json.Decoder(tuple[Audit, dict[str, Acknowledged]]).decode


def conditions(db: Database, where: Filter) -> tuple[str, list[Any]]:
    """SQL over the table `facts`. A `+` keeps SQLite walking by time, and so stopping early."""
    if where.finding not in (None, ANY_FINDING, *MARKS):
        raise UsageError(
            "The contract depends on the folder, so only `blueclaw audit --finding contract` can list those."
        )
    folder, session = (where.project or "").rstrip("/"), (where.session or "")[:LONGEST_NAME]
    tallied = "EXISTS (SELECT 1 FROM tallies t WHERE t.run = facts.run AND facet = "
    candidates: list[tuple[Any, str, list[Any]]] = [
        (where.since, "start >= ?", [where.since]),
        (where.before, "start < ?", [where.before]),
        (where.source, "source = ?", [where.source]),
        (where.status, "status = ?", [where.status]),
        (where.kind, "kind = ?", [where.kind]),
        (where.begun_in, "project = ?", [where.begun_in]),
        (
            where.own or None,
            "source = ? AND EXISTS (SELECT 1 FROM runs r WHERE r.n = run AND imported = 0 AND machine = ?)",
            [OWN_SOURCE, db.machine],
        ),
        (where.owner, "+run IN (SELECT n FROM runs WHERE owner = ?)", [where.owner]),
        (where.session, "session BETWEEN ? AND ?", [session, f"{session}\U0010ffff"]),
        (where.project, "(project = ? OR project BETWEEN ? AND ?)", [folder, f"{folder}/", f"{folder}/\U0010ffff"])
        if "/" in (where.project or "")
        else (where.project, f"substr(project, length(project) - {len(folder)}) = ?", [f"/{folder}"]),
        (
            where.model,
            "EXISTS (SELECT 1 FROM spend s WHERE s.run = facts.run AND instr(lower(model), lower(?)) > 0)",
            [where.model],
        ),
        (where.tool, f"{tallied} 'tool' AND name = ?)", [(where.tool or "")[:LONGEST_NAME]]),
        (where.finding, f"{tallied} 'finding')", [])
        if where.finding == ANY_FINDING
        else (where.finding, f"{tallied} 'finding' AND name = ?)", [where.finding]),
    ]
    chosen = [(sql, values) for wanted, sql, values in candidates if wanted is not None]
    if where.text is not None:
        chosen.append(index_of(db).condition(where.text))
    return " AND ".join(sql for sql, _ in chosen) or "TRUE", [value for _, values in chosen for value in values]


def page(db: Database, where: Filter, limit: int | None, offset: int, columns: str = "run") -> tuple[str, list[Any]]:
    sql, values = conditions(db, where)
    newest = f"SELECT {columns} FROM facts WHERE {sql} ORDER BY start DESC, run DESC LIMIT ? OFFSET ?"
    return newest, [*values, 2**61 if limit is None else limit, offset]


def summaries(db: Database, where: Filter, limit: int | None, offset: int) -> list[Summary]:
    return [_summary(*row) for row in _newest(db, "", where, limit, offset)]


def audits(db: Database, where: Filter) -> list[Audited]:
    return [Audited(_summary(*row), *_decode_audit(audit)) for *row, audit in _newest(db, ", audit", where, None, 0)]


def cached_audit(db: Database, n: int) -> Audit | None:
    """None while the run may have moved on."""
    sql = f"SELECT audit FROM runs JOIN facts ON run = n WHERE n = ? AND stale & {~STALE_INDEX} = 0 AND heard IS NULL"
    return _decode_audit(body)[0] if (body := db.value(sql, (n,))) else None


def count(db: Database, where: Filter) -> int:
    sql, values = conditions(db, where)
    return int(db.value(f"SELECT count(*) FROM facts WHERE {sql}", values))


def _newest(db: Database, more: str, where: Filter, limit: int | None, offset: int) -> list[Any]:
    newest, values = page(db, where, limit, offset, "run, start")
    sql = f"SELECT run_id, owner, summary{more} FROM ({newest}) AS newest JOIN runs ON n = run"
    return db.rows(f"{sql} ORDER BY start DESC, run DESC", values)


def _summary(run_id: str, owner: str | None, body: bytes) -> Summary:
    summary = _decode_summary(body)
    summary.run_id, summary.owner = run_id, owner
    return summary


def aggregates(db: Database, where: Filter, by: Grouping | None) -> Aggregates:
    sql, values = conditions(db, where)
    of_runs = f"+run IN (SELECT run FROM facts WHERE {sql})" if values else "TRUE"
    tally_rows = db.rows_meanwhile(
        f"SELECT facet, name, sum(count), sum(failed), total(time), count(*) FROM tallies WHERE {of_runs}"
        " GROUP BY 1, 2 ORDER BY 1, 2",
        values,
    )
    *totals, durations = db.rows(
        "SELECT count(*), sum(steps), sum(failed), count(nullif(failed, 0)), count(cost), sum(cost), count(duration),"
        f" total(duration), total(tool_time), group_concat(duration) FROM facts WHERE {sql}",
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
            f"SELECT {MODEL_ID}, count(DISTINCT run), {SPEND_SUMS} FROM spend WHERE {of_runs} GROUP BY 1 ORDER BY 1",
            values,
        )
        return [Group(name or None, runs, None, Spend(*sums)) for name, runs, *sums in rows]
    if by == "day":
        # A run counts on the day that it began, and each call's tokens on the day of that call.
        offset = _local_offset(db)
        key = f"(slot + {offset}) / {SLOTS_A_DAY}"
        runs_from = f"(SELECT start / {SLOT} AS slot, steps FROM facts WHERE {sql}) AS begun"
        spend_from = f"spend WHERE {of_runs}"
    else:
        runs = "facts JOIN runs ON n = run" if by == "owner" else "facts"
        key, runs_from, spend_from = f"{by}", f"{runs} WHERE {sql}", f"{runs} JOIN spend USING (run) WHERE {sql}"
    counts = db.rows_meanwhile(f"SELECT {key}, count(*), sum(steps) FROM {runs_from} GROUP BY 1", values)
    model = "model" if by == "day" else "NULL"
    spend = db.rows(f"SELECT {key}, {model}, {SPEND_SUMS} FROM {spend_from} GROUP BY 1{', 2' * (by == 'day')}", values)
    groups = {name: Group(name, runs, steps, Spend()) for name, runs, steps in counts()}
    for name, model, *sums in spend:
        group, part = groups.setdefault(name, Group(name, 0, 0, Spend())), Spend(*sums)
        group.spend = Spend(*map(add, astuple(group.spend), sums))
        if model is not None:
            model_id = model.partition("/")[2]
            group.cost_by_model[model_id] = group.cost_by_model.get(model_id, 0) + part.cost
    if by == "day":
        for day, group in groups.items():
            group.name = time.strftime("%Y-%m-%d", time.gmtime(day * SLOTS_A_DAY * SLOT_SECONDS))
    return sorted(groups.values(), key=lambda group: group.name or "")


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
