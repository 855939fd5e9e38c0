"""Deletes runs for good."""

from collections.abc import Iterator
from functools import partial

from blueclaw.record.events import OWN_SOURCE, RunStarted, Span
from blueclaw.record.facts import UNKNOWN_SOURCE
from blueclaw.record.fold import fold
from blueclaw.record.query import Filter
from blueclaw.record.run import Summary
from blueclaw.store import cursors, journal, later_runs, log, search, summaries
from blueclaw.store.database import AT_ONCE, Database, Unwritable, chunks
from blueclaw.store.identity import PURGED


def purge(db: Database, run_ids: list[str], who: str, why: str) -> None:
    """Remove these runs from the tables, the index and what later runs were sent. It works on a full disk too."""
    try:
        later_runs.remove_mentions(db, run_ids)
        for chunk in chunks(run_ids):
            _delete(db, chunk, who, why)
        db.scrub()
    except Unwritable:
        if not db.purge_on_a_full_disk(partial(_delete_in_portions, run_ids, who, why)):
            raise


def _delete(db: Database, run_ids: list[str], who: str, why: str) -> None:
    """Delete these runs in one transaction, and say so in the audit log."""
    with db.transaction():
        rows = db.rows("SELECT n, run_id, imported FROM runs WHERE run_id IN ?", (run_ids,))
        if not rows:
            return
        runs, found = [n for n, _, _ in rows], [run_id for _, run_id, _ in rows]
        if any(imported for _, _, imported in rows):
            cursors.forget_content(db)
        summaries.outdate_later_audits(db, runs)
        summaries.delete(db, runs)
        search.index_of(db).remove(runs)
        log.delete(db, runs)
        # The hashes of its keys stay, and keep it out when its transcript is read again.
        db.rows(f"UPDATE run_keys SET run = {PURGED} WHERE run IN ?", (runs,))
        journal.write(db, who, why, "1 run" if len(found) == 1 else f"{len(found)} runs", run_ids=found)


def _delete_in_portions(run_ids: list[str], who: str, why: str, db: Database) -> Iterator[None]:
    """Delete the smallest runs first, and yield so that their space can be given back before more and larger ones."""
    with db.transaction():
        search.forget_all(db)  # taking words out of the index would first make it larger
    yield
    later_runs.remove_mentions(db, run_ids)
    sql = "SELECT run_id, sum(length(body)) FROM runs JOIN events ON run = n WHERE run_id IN ? GROUP BY 1 ORDER BY 2"
    waiting, size = [run_id for run_id, _ in db.rows(sql, (run_ids,))], 1
    while waiting:
        _delete(db, waiting[:size], who, why)
        yield
        waiting, size = waiting[size:], min(size * 2, AT_ONCE)


def unlisted(db: Database, where: Filter) -> Iterator[Summary]:
    """What has no summary, but may hold content all the same: stray log lines, and runs that cannot be read.

    Of the filter, only what a purge takes is applied, to as much of each run as can be read.
    """
    sql = "SELECT n, run_id, owner, imported, machine, arrived FROM runs WHERE NOT EXISTS"
    for n, run_id, owner, imported, machine, arrived in db.rows(f"{sql} (SELECT 1 FROM facts WHERE run = n)"):
        events = [*log.read(db, [n])[n].values()]
        started = next((event for event in events if type(event) is RunStarted), None)
        is_own = not imported and machine == db.machine
        if not started:
            source = next((event.source for event in events if type(event) is Span and event.source), None)
            at = min((event.at for event in events), default=arrived)
            started = RunStarted(at=at, source=source or (OWN_SOURCE if is_own else UNKNOWN_SOURCE))
        summary = fold(run_id, [started], silent=True).summary
        summary.owner = owner
        if (
            (where.before is None or min(started.at, arrived) < where.before)
            and where.source in (None, started.source)
            and where.owner in (None, owner)
            and where.begun_in in (None, started.project)
            and (not where.own or (is_own and started.source == OWN_SOURCE))
        ):
            yield summary
