"""Lets a newer history reader replace what an older one made of the same transcript.

A report replaces the reports of the same fact that a lower version made, unless they have a better rank. Nothing else
is deleted, so telemetry, acknowledgements and a subagent whose file is gone all stay.
"""

from collections import defaultdict

from blueclaw.record import events
from blueclaw.record.events import Event, RunEnded, RunStarted
from blueclaw.store import log, search
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database

# Before readers had versions, a transcript gave these events with these ranks. They count as version 1.
FIRST_TYPES = (
    RunStarted,
    RunEnded,
    events.CallStarted,
    events.CallEnded,
    events.StepStarted,
    events.StepEnded,
    events.Compacted,
    events.Noted,
)
FIRST_RANKS = range(3)


def version_of(event: Event) -> int:
    """The version of the reader that made the event; 0 if none did."""
    if event.reader:
        return event.reader
    return 1 if isinstance(event, FIRST_TYPES) and event.rank in FIRST_RANKS else 0


def release_replaced(db: Database, readers: dict[int, int]) -> None:
    """Turn runs that an older reader wrongly made into pieces, which can join the run that names them.

    Takes the hash of each such run's key, with the version of the reader that names it.
    """
    if not readers:
        return
    sql = "SELECT hash, n, key FROM run_keys JOIN runs ON n = run WHERE hash IN ? AND anchored = 1 AND imported = 1"
    for hashed, run, key in db.rows(sql, ([*readers],)):
        stored = log.read(db, [run])[run] if key_hash(key) == hashed else {}
        ends = {seq: event for seq, event in stored.items() if isinstance(event, RunStarted | RunEnded)}
        older = [seq for seq, event in ends.items() if 0 < version_of(event) < readers[hashed]]
        if older:
            _delete(db, run, older)
            db.rows("UPDATE runs SET anchored = 0 WHERE n = ?", (run,))


def replace_older(
    db: Database, rows: list[tuple[int, log.Row]], readers: list[tuple[int, int]]
) -> list[tuple[int, log.Row]]:
    """Delete the stored reports that these rows replace. Return the rows, without those that a newer reader has.

    `readers` has each run with the version of a reader that is writing to it.
    """
    versions: dict[int, set[int]] = defaultdict(set)
    for run, reader in readers:
        versions[run].add(reader)
    sql = "SELECT n, oldest_reader, newest_reader FROM runs WHERE n IN ?"
    held = db.rows(sql, ([*versions],)) if versions else []
    mixed: dict[int, list[log.Row]] = {run: [] for run, *both in held if len({*both, *versions[run]}) > 1}
    if not mixed:
        return rows
    for run, row in rows:
        if run in mixed:
            mixed[run].append(row)
    others = [(run, row) for run, row in rows if run not in mixed]
    return others + [(run, row) for run, arriving in mixed.items() for row in _reconcile(db, run, arriving)]


def _reconcile(db: Database, run: int, rows: list[log.Row]) -> list[log.Row]:
    stored = log.read(db, [run])[run]
    arriving = [(row, event) for row in rows if (event := log.decode(row.body))]
    best: dict[tuple[type, str], dict[int, int]] = defaultdict(dict)  # for each fact, each version's best rank
    for event in [*stored.values(), *(event for _, event in arriving)]:
        ranks, version = best[type(event), event.id], version_of(event)
        ranks[version] = min(event.rank, ranks.get(version, event.rank))

    def is_replaced(event: Event) -> bool:
        own = version_of(event)
        return any(version > own > 0 and rank <= event.rank for version, rank in best[type(event), event.id].items())

    if replaced := [seq for seq, event in stored.items() if is_replaced(event)]:
        _delete(db, run, replaced)
    kept = [event for event in [*stored.values(), *(event for _, event in arriving)] if not is_replaced(event)]
    versions = {version_of(event) for event in kept} - {0} or {0}
    db.rows("UPDATE runs SET oldest_reader = ?, newest_reader = ? WHERE n = ?", (min(versions), max(versions), run))
    return [row for row, event in arriving if not is_replaced(event)]


def _delete(db: Database, run: int, numbers: list[int]) -> None:
    search.forget(db, [run])
    db.rows("DELETE FROM events WHERE seq IN ?", (numbers,))
    log.mark_stale(db, [run], log.STALE_SUMMARY)
