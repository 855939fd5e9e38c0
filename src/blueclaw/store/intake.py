"""The write path in two halves: the work that any process can do, and the commit."""

from itertools import chain

from msgspec import Struct

from blueclaw.record import clock
from blueclaw.record.events import Alias, Batch, CallEnded, Event, RunEnded, RunStarted
from blueclaw.record.fold import fold
from blueclaw.record.prices import with_list_rates
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Run
from blueclaw.store import identity, log, prices, search, summaries
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database
from blueclaw.store.log import STALE_INDEX, STALE_SUMMARY

LONGEST_SILENCE = 2 * 3600 * clock.SECOND  # after this, a run whose process cannot be checked reads crashed


class Arrival(Struct, array_like=True):
    """One run's new events, priced, redacted and encoded."""

    key: str
    hashes: list[int]  # of its key, its aliases, then its shared ids
    rows: list[log.Row]
    claims: list[tuple[int, ...]]  # for each row, the hashes of its shared ids
    start: int
    wanted_id: str | None
    anchoring: bool
    # Worked out ahead, and used if these events turn out to be the whole run:
    summary: summaries.Rows | None = None
    document: str = ""


def prepare(batch: Batch, redactor: Redactor, known_prices: prices.ByFolder | None) -> list[Arrival]:
    """With prices, each run is summarised too, in case these events are all of it."""
    return [_arrival(key, events, redactor, known_prices) for key, events in batch.items() if events]


def _arrival(key: str, given: list[Event], redactor: Redactor, known_prices: prices.ByFolder | None) -> Arrival:
    unique: dict[str, Event] = {}
    for event in given:
        unique.setdefault(event.key, event)
    events = redactor.each([with_list_rates(e) if type(e) is CallEnded else e for e in unique.values()])
    started = next((event for event in events if type(event) is RunStarted and not event.rank), None)
    claims: dict[str, tuple[int, ...]] = {name: (key_hash(name),) for name in {e.id: 0 for e in events if e.shared}}
    for event in events:
        if type(event) is CallEnded and event.shared and event.alias and not event.alias.startswith("usage:"):
            claims[event.id] = (claims[event.id][0], key_hash(event.alias))
    aliases = sorted((event for event in events if type(event) is Alias), key=lambda alias: alias.rank)
    arrival = Arrival(
        key=key,
        hashes=[key_hash(key), *(key_hash(alias.id) for alias in aliases), *chain.from_iterable(claims.values())],
        rows=[log.row_of(event) for event in events],
        claims=[claims.get(event.id, ()) if event.shared else () for event in events],
        start=started.at if started else min(event.at for event in events),
        wanted_id=started.run_id if started else None,
        anchoring=started is not None,
    )
    is_ended = any(type(event) is RunEnded for event in events)
    if known_prices is not None and (is_ended or not (started and started.process)):
        arrival.summary = summaries.rows_of(folded("", events, known_prices, False))
        arrival.document = search.document(events)
    return arrival


def commit(db: Database, arrivals: list[Arrival], imported: bool) -> tuple[dict[str, str], set[int]]:
    """Returns the ids of the runs that changed, by key, and the runs whose summaries are now stale."""
    changed: dict[str, int] = {}
    whole: dict[int, Arrival] = {}
    grown: set[int] = set()
    for arrival in arrivals:
        found = identity.owners(db, arrival.hashes)
        run, pieces = identity.choose(found, arrival.hashes, arrival.anchoring)
        if run is None:
            run = identity.add_run(db, arrival.key, arrival.start, arrival.wanted_id, arrival.anchoring, imported)
        elif arrival.anchoring:
            db.rows("UPDATE runs SET anchored = 1 WHERE n = ? AND NOT anchored", (run,))
        for piece in pieces:
            identity.merge(db, piece, run)
            whole.pop(piece, None)
            changed = {key: run if n == piece else n for key, n in changed.items()}
            changed[arrival.key] = run
            grown.add(run)
        db.many("INSERT OR IGNORE INTO run_keys VALUES (?, ?)", [(h, run) for h in arrival.hashes if h not in found])
        # A call or step that another run already has is a copy, and goes there so that it counts once.
        homes: dict[int, list[log.Row]] = {}
        for row, claim in zip(arrival.rows, arrival.claims, strict=True):
            owner = next((found[h][0] for h in claim if h in found and found[h][1]), run) if found else run
            homes.setdefault(owner, []).append(row)
        for home, rows in homes.items():
            if log.write(db, home, rows):
                changed.setdefault(arrival.key, home)
                if arrival.summary and not found:
                    whole[home] = arrival
                else:
                    grown.add(home)
    whole = {run: arrival for run, arrival in whole.items() if run not in grown}
    if whole:
        summaries.write(db, {run: arrival.summary for run, arrival in whole.items() if arrival.summary})
        search.add(db, {run: arrival.document for run, arrival in whole.items()})
        newest = db.value("SELECT max(seq) FROM events")
        db.many("UPDATE runs SET indexed_seq = ? WHERE n = ?", [(newest, run) for run in whole])
    stale = STALE_SUMMARY | STALE_INDEX
    db.many(f"UPDATE runs SET stale = {stale} WHERE n = ? AND stale <> {stale}", [(run,) for run in grown])
    ids = {key: db.value("SELECT run_id FROM runs WHERE n = ?", (run,)) for key, run in changed.items()}
    return ids, grown


def folded(run_id: str, events: list[Event], known_prices: prices.ByFolder, gone: bool) -> Run:
    project = next((event.project for event in events if type(event) is RunStarted), None)
    book = prices.book(known_prices, project)
    run = fold(run_id, events, book, gone)
    if run.summary.status == "running" and not run.started.process and is_silent(run.last_seen):
        return fold(run_id, events, book, gone=True)
    return run


def is_silent(last_heard: int) -> bool:
    return clock.now() - last_heard > LONGEST_SILENCE
