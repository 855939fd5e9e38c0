"""Writes the rows that let a query describe a run without reading its events."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from blueclaw.record.clock import LATEST, SECOND
from blueclaw.record.facts import UNKNOWN_SOURCE
from blueclaw.record.query import Spend
from blueclaw.record.run import Run
from blueclaw.record.timing import time_split
from blueclaw.store import log
from blueclaw.store.database import LONGEST_NAME, Database

SLOT = 900 * SECOND  # every time zone's day begins on a quarter of an hour
SPEND_COLUMNS = Spend.__struct_fields__
FACT_COLUMNS = "start, duration, tool_time, steps, failed, cost, status, source, kind, project, session, lock, heard"


class Rows(Struct, array_like=True):
    """Each lacks only the run's number, so that any process can work them out."""

    summary: bytes
    audit: bytes
    is_audited: bool
    facts: tuple[Any, ...]
    spend: list[tuple[Any, ...]]
    tallies: list[tuple[Any, ...]]


def rows_of(run: Run, gone: bool | None, looks_back: bool, is_audited: bool) -> Rows | None:
    """None for stray facts that do not yet amount to a run."""
    summary, process = run.summary, run.started.process
    # An end that is only presumed from silence can still be overruled by the writer's own machine.
    running = summary.status == "running" or (summary.status == "unfinished" and bool(process) and gone is None)
    if summary.source == UNKNOWN_SOURCE and not (run.calls or run.steps):
        return None
    session = summary.session_id and summary.session_id[:LONGEST_NAME]
    facts = (
        summary.start,
        summary.duration,
        None if summary.duration is None else time_split(run).tools if run.steps else 0,
        summary.step_count,
        summary.failed_steps,
        summary.total_cost,
        summary.status,
        summary.source,
        summary.kind,
        summary.project,
        session,
        process.lock if process and running else None,
        run.last_seen if running else None,
        looks_back,
    )
    spend = [(*key, *astuple(sums)) for key, sums in _spend(run).items()]
    tallies = [(*key, *sums) for key, sums in _tallies(run).items()]
    encoded = msgspec.json.encode(replace(summary, run_id="")), msgspec.json.encode((run.audit, run.acks))
    return Rows(*encoded, is_audited, facts, spend, tallies)


def write(db: Database, runs: dict[int, Rows]) -> None:
    log.mark_stale(db, [n for n, rows in runs.items() if not rows.is_audited], log.STALE_AUDIT)
    db.many("UPDATE runs SET summary = ?, audit = ? WHERE n = ?", [(r.summary, r.audit, n) for n, r in runs.items()])
    db.add("facts", f"run, {FACT_COLUMNS}, looks_back", [(n, *rows.facts) for n, rows in runs.items()])
    spend = [(n, *row) for n, rows in runs.items() for row in rows.spend]
    db.add("spend", f"run, model, slot, {', '.join(SPEND_COLUMNS)}", spend)
    tallies = [(n, *row) for n, rows in runs.items() for row in rows.tallies]
    db.add("tallies", "run, facet, name, count, failed, time", tallies)


def delete(db: Database, runs: list[int]) -> None:
    for table in ("facts", "spend", "tallies"):
        db.rows(f"DELETE FROM {table} WHERE run IN ?", (runs,))


def outdate_later_audits(db: Database, runs: list[int]) -> None:
    """Those that looked back in the conversation, and so may have rested on these runs."""
    first = "SELECT session, min(start) AS start FROM facts WHERE run IN ? GROUP BY session"
    later = "facts ON facts.session = earliest.session AND facts.start > earliest.start AND looks_back = 1"
    if runs:
        log.mark_stale(db, db.column(f"SELECT run FROM ({first}) AS earliest JOIN {later}", (runs,)), log.STALE_AUDIT)


def qualified(provider: str | None, model_id: str | None) -> str:
    return f"{(provider or '').replace('/', '.')}/{model_id or ''}"[:LONGEST_NAME]


def _spend(run: Run) -> dict[tuple[str, int], Spend]:
    spend: dict[tuple[str, int], Spend] = defaultdict(Spend)
    summary = run.summary
    for call in run.calls:
        sums = spend[qualified(call.provider, call.model_id), (call.end or call.start) // SLOT]
        sums.calls += 1
        if call.usage:
            sums.input_tokens += call.usage.input_tokens
            sums.cache_read_tokens += call.usage.cache_read_tokens
            sums.cache_write_tokens += call.usage.cache_write_tokens
            sums.output_tokens += call.usage.output_tokens
        sums.cost += call.known_cost
        sums.unpriced_calls += call.cost is None and summary.total_cost is None
        sums.primary_calls += call.route == "primary"
        sums.fallback_calls += call.route == "fallback"
        sums.error_calls += call.route == "error"
        sums.masked_tokens += call.masked_tokens
        sums.saved_by_cache += call.saved_by_cache
        sums.saved_by_masking += call.saved_by_masking
    # What a source reports only as totals belongs to the run's own model and start.
    unsplit = (summary.total_tokens or 0) - sum(sums.usage.total for sums in spend.values())
    if unsplit or not spend:
        rest = summary.known_cost - sum(sums.cost for sums in spend.values())
        sums = spend[qualified(run.started.provider, summary.model_id), summary.start // SLOT]
        sums.unsplit_tokens += unsplit
        sums.cost += rest
        sums.unpriced_calls += summary.total_cost is None
    return spend


def _tallies(run: Run) -> dict[tuple[str, str], list[int]]:
    """Count, failures and time, by facet and name."""
    tallies: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0, 0])
    for step in run.steps:
        sums = tallies["tool", step.tool_name[:LONGEST_NAME]]
        sums[0] += 1
        sums[2] = min(sums[2] + (step.duration or 0), LATEST)
        if step.status == "error":
            sums[1] += 1
            tallies["error_class", step.error_class or "unknown"][0] += 1
    for compaction in run.compactions:
        tallies["compaction", compaction.strategy[:LONGEST_NAME]][0] += 1
    for mark, count in run.summary.alarms.items():
        tallies["finding", mark[:LONGEST_NAME]][0] += count
    return tallies
