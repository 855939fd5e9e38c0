"""Writes the rows that let a query describe a run without reading its events."""

from collections import Counter, defaultdict
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from blueclaw.record.carry import carry_of
from blueclaw.record.clock import LATEST, SECOND
from blueclaw.record.facts import UNKNOWN_SOURCE
from blueclaw.record.findings import by_id
from blueclaw.record.products import changed_files, commits_made
from blueclaw.record.query import Spend
from blueclaw.record.run import ModelCall, Run
from blueclaw.record.timing import time_split
from blueclaw.store import log
from blueclaw.store.database import LONGEST_NAME, Database

SLOT = 900 * SECOND  # every time zone's day begins on a quarter of an hour
LONGEST_TITLE = 200
TABLES = ("summaries", "facts", "spend", "tallies", "products")
SPEND_COLUMNS = Spend.__struct_fields__


class FactRow(Struct, array_like=True):
    """The columns of `facts` that follow from the run alone."""

    start: int
    active_until: int  # the time of its last row in `spend`
    duration: int | None
    tool_time: int | None
    steps: int
    failed: int
    cost: float | None
    known_cost: float
    tokens: int | None
    status: str
    source: str
    kind: str
    project: str | None  # its repository, or else its folder
    folder: str | None
    branch: str | None
    session: str | None
    lock: str | None  # of its process, while it may be running
    heard: int | None  # when it was last heard of, while it may be running
    looks_back: bool  # its audit rests on earlier turns
    unacknowledged: int


class Rows(Struct, array_like=True):
    """Each lacks only what the store knows of the run, such as its number, so that any process can work them out."""

    summary: tuple[bytes, bytes, bytes, str | None, str]  # summary, audit, carry, title, goal
    is_audited: bool
    facts: FactRow
    spend: list[tuple[Any, ...]]
    tallies: list[tuple[Any, ...]]
    products: list[tuple[str, str]]


def rows_of(run: Run, gone: bool | None, looks_back: bool, is_audited: bool) -> Rows | None:
    """None for stray facts that do not yet amount to a run."""
    summary, process = run.summary, run.started.process
    if summary.source == UNKNOWN_SOURCE and not (run.calls or run.steps):
        return None
    # An end that is only presumed from silence can still be overruled by the writer's own machine.
    running = summary.status == "running" or (summary.status == "unfinished" and bool(process) and gone is None)
    spend = _spend(run)
    tool_time = time_split(run).tools if run.steps else 0
    findings = by_id(run.audit.findings) if summary.alarms else {}
    facts = FactRow(
        start=summary.start,
        active_until=max(at for _, at, _ in spend),
        duration=summary.duration,
        tool_time=None if summary.duration is None else tool_time,
        steps=summary.step_count,
        failed=summary.failed_steps,
        cost=summary.total_cost,
        known_cost=summary.known_cost,
        tokens=summary.total_tokens,
        status=summary.status,
        source=summary.source[:LONGEST_NAME],
        kind=summary.kind,
        project=_cut(summary.repository or summary.project),
        folder=_cut(summary.project),
        branch=_cut(summary.branch),
        session=_cut(summary.session_id),
        lock=process.lock if process and running else None,
        heard=run.last_seen if running else None,
        looks_back=looks_back,
        unacknowledged=sum(1 for id, finding in findings.items() if finding.is_alarm and id not in run.acks),
    )
    encode = msgspec.json.encode
    bodies = encode(replace(summary, run_id="")), encode((run.audit, run.acks)), encode(carry_of(run))
    products = [("file", path[-LONGEST_NAME:]) for path in changed_files(run)]
    return Rows(
        (*bodies, summary.title and summary.title[:LONGEST_TITLE], summary.goal.strip()[:LONGEST_TITLE]),
        is_audited,
        facts,
        [(model, at, *astuple(sums)) for model, at, sums in spend],
        _tallies(run),
        products + [("commit", commit) for commit in commits_made(run)],
    )


def write(db: Database, runs: dict[int, Rows]) -> None:
    """Add the rows of runs that have none."""
    log.mark_stale(db, [n for n, rows in runs.items() if not rows.is_audited], log.STALE_AUDIT)
    db.add("summaries", "run, summary, audit, carry, title, goal", [(n, *rows.summary) for n, rows in runs.items()])
    facts = [
        (n, owner or "", min(runs[n].facts.start, arrived), *astuple(runs[n].facts))
        for n, owner, arrived in db.rows("SELECT n, owner, arrived FROM runs WHERE n IN ?", ([*runs],))
    ]
    db.add("facts", f"run, owned_by, sort_time, {', '.join(FactRow.__struct_fields__)}", facts)
    spend = [(n, *row) for n, rows in runs.items() for row in rows.spend]
    db.add("spend", f"run, model, at, {', '.join(SPEND_COLUMNS)}", spend)
    tallies = [(n, *row) for n, rows in runs.items() for row in rows.tallies]
    db.add("tallies", "run, facet, name, count, failed, timed, time", tallies)
    db.add("products", "run, kind, name", [(n, *row) for n, rows in runs.items() for row in rows.products])


def delete(db: Database, runs: list[int]) -> None:
    """Remove all the rows of these runs."""
    for table in TABLES:
        db.rows(f"DELETE FROM {table} WHERE run IN ?", (runs,))


def outdate_later_audits(db: Database, runs: list[int]) -> None:
    """Mark the audits that looked back in the conversation, and so may have rested on these runs."""
    if runs:
        later = db.column(
            "SELECT f.run FROM (SELECT session, source, owned_by, min(sort_time) AS earliest FROM facts WHERE run IN ?"
            " GROUP BY 1, 2, 3) AS c JOIN facts f ON f.session = c.session AND f.source = c.source"
            " AND f.owned_by = c.owned_by AND f.sort_time > c.earliest AND f.looks_back = 1",
            (runs,),
        )
        log.mark_stale(db, later, log.STALE_AUDIT)


def qualified(provider: str | None, model_id: str | None) -> str:
    """A model's name in `spend`: its provider, a slash, and its id."""
    return f"{(provider or '').replace('/', '.')}/{model_id or ''}"[:LONGEST_NAME]


def _cut(name: str | None) -> str | None:
    return name[:LONGEST_NAME] if name else None


def _spend(run: Run) -> list[tuple[str, int, Spend]]:
    """Sums for each model and quarter of an hour, with the time at which the first of their calls ended."""
    summary = run.summary
    rows: dict[tuple[str, int], tuple[str, int, Spend]] = {}

    def sums_at(model: str, at: int) -> Spend:
        at = max(at, summary.start)
        if (model, at // SLOT) not in rows:
            rows[model, at // SLOT] = model, at, Spend()
        return rows[model, at // SLOT][2]

    for call in run.calls:
        _add_call(sums_at(qualified(call.provider, call.model_id), call.end or call.start), call, run)
    # What a source reports only as totals belongs to the run's own model and start.
    unsplit = (summary.total_tokens or 0) - sum(sums.usage.total for _, _, sums in rows.values())
    if unsplit or not rows:
        rest = summary.known_cost - sum(sums.cost for _, _, sums in rows.values())
        sums = sums_at(qualified(run.started.provider, summary.model_id), summary.start)
        sums.unsplit_tokens += unsplit
        sums.cost += rest
        if summary.total_cost is None:
            sums.unpriced_calls += 1
        if summary.total_tokens is None:
            sums.uncounted_calls += 1
    return [*rows.values()]


def _add_call(sums: Spend, call: ModelCall, run: Run) -> None:
    sums.calls += 1
    if call.usage:
        sums.input_tokens += call.usage.input_tokens
        sums.cache_read_tokens += call.usage.cache_read_tokens
        sums.cache_write_tokens += call.usage.cache_write_tokens
        sums.output_tokens += call.usage.output_tokens
    elif call.end is not None or run.summary.total_cost is None:  # one that is still under way has no bill yet
        sums.uncounted_calls += 1
    sums.cost += call.known_cost
    if call.cost is None and run.summary.total_cost is None:
        sums.unpriced_calls += 1
    if call.route == "primary":
        sums.primary_calls += 1
    elif call.route == "fallback":
        sums.fallback_calls += 1
    elif call.route == "error":
        sums.error_calls += 1
    sums.masked_tokens += call.masked_tokens
    sums.saved_by_cache += call.saved_by_cache
    sums.saved_by_masking += call.saved_by_masking


def _tallies(run: Run) -> list[tuple[Any, ...]]:
    """For each facet and name: the count and, for a tool, its failures, the calls that are timed, and their time."""
    tools: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    counts: Counter[tuple[str, str]] = Counter()
    for step in run.steps:
        sums = tools[step.tool_name[:LONGEST_NAME]]
        sums[0] += 1
        if step.status == "error":
            sums[1] += 1
            counts["error_class", step.error_class or "unknown"] += 1
        if step.tool_time is not None:
            sums[2] += 1
            sums[3] = min(sums[3] + step.tool_time, LATEST)
    for compaction in run.compactions:
        counts["compaction", compaction.strategy[:LONGEST_NAME]] += 1
    for mark, count in run.summary.alarms.items():
        counts["finding", mark[:LONGEST_NAME]] += count
    return [("tool", name, *sums) for name, sums in tools.items()] + [(*key, n, 0, 0, 0) for key, n in counts.items()]
