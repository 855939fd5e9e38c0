"""The write path in two halves: the work that any process can do, and the commit."""

from collections import Counter
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.providers.price_list import TiersOf, with_list_rates
from blueclaw.record import validation
from blueclaw.record.events import Alias, Batch, CallEnded, Event, RunEnded, RunStarted
from blueclaw.record.redaction import Redactor, encodable
from blueclaw.store import log, rereading, search, summaries
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database
from blueclaw.store.identity import Newcomer, Origin, Register
from blueclaw.store.log import STALE_INDEX, STALE_SUMMARY
from blueclaw.store.reading import Reading

SharedIds = dict[str, tuple[int, ...]]  # for each shared id, the hashes by which another run may have it


class Arrival(Struct, array_like=True):
    """One run's new events: checked, priced, redacted and encoded."""

    key: str
    hashes: list[int]  # of its key, its aliases, then its shared ids
    rows: list[log.Row]
    shared: list[tuple[int, ...]]  # for each row, the hashes of its shared ids
    start: int
    wanted_id: str | None
    anchoring: bool
    reader: int = 0  # the version of the history reader that made the events, if one did
    replaced: list[int] = []  # the hashes of the keys under which an older reader made runs of these events
    # Worked out ahead, and used if these events turn out to be the whole run:
    summary: summaries.Rows | None = None
    document: str | None = None


class Committed(Struct):
    """What a commit did."""

    changed: dict[str, str]  # the ids of the runs that changed, by key
    runs: list[int]
    documents: dict[int, search.Document]  # for the index, of those that came whole


def prepare(
    batch: Batch,
    redactor: Redactor,
    reading: Reading | None,
    tiers_of: TiersOf | None = None,
    reader: int = 0,
    index: bool = True,
) -> list[Arrival]:
    """Make a batch ready to commit. `reader` is the version of the history reader that made it.

    With `reading`, each run is summarised too, in case these events are all of it. Without `index`, its text
    is left for the next search to index.
    """
    arrivals = []
    for key, given in batch.items():
        try:
            events, rows = _encoded(given, redactor, tiers_of, reader)
        except Exception:  # an invalid value can make pricing and redaction fail in any way
            mended = [*chain.from_iterable(map(validation.mend, given))]
            events, rows = _encoded(mended, redactor, tiers_of, reader)
        if events:
            arrivals.append(_arrival(key, events, rows, reading, index))
    return arrivals


def hashes_of(key: str, events: list[Event], shared: SharedIds | None = None) -> list[int]:
    """The hashes of all that may tell which run these events belong to, in order of preference."""
    aliases = sorted((event for event in events if type(event) is Alias), key=lambda alias: alias.rank)
    of_ids = chain.from_iterable((shared or _shared_ids(events)).values())
    return [key_hash(key), *(key_hash(alias.id) for alias in aliases), *of_ids]


def _shared_ids(events: list[Event]) -> SharedIds:
    shared: SharedIds = {name: (key_hash(name),) for name in {e.id: 0 for e in events if e.shared}}
    for event in events:
        if type(event) is CallEnded and event.shared and event.alias and not event.alias.startswith("usage:"):
            shared[event.id] = (shared[event.id][0], key_hash(event.alias))
    return shared


def _encoded(
    given: list[Event], redactor: Redactor, tiers_of: TiersOf | None, reader: int
) -> tuple[list[Event], list[log.Row]]:
    """Each event is read back from its JSON, so nothing is stored that could not be read. Raises if one cannot."""
    unique: dict[str, Event] = {}
    for event in given:
        if validation.is_too_deep(event):
            raise ValueError("an event nests too deeply")
        priced = with_list_rates(event, tiers_of) if type(event) is CallEnded else event
        unique.setdefault(event.key, replace(priced, reader=reader) if reader else priced)
    bodies = [*map(validation.encode, redactor.each([*unique.values()]))]
    events = [*map(validation.decode, bodies)]
    return events, [*map(log.row_of, unique, events, bodies)]


def _arrival(key: str, events: list[Event], rows: list[log.Row], reading: Reading | None, index: bool) -> Arrival:
    started = next((event for event in events if type(event) is RunStarted and not event.rank), None)
    shared = _shared_ids(events)
    arrival = Arrival(
        key=encodable(key),
        hashes=hashes_of(key, events, shared),
        rows=rows,
        shared=[shared.get(event.id, ()) if event.shared else () for event in events],
        start=started.at if started else min(event.at for event in events),
        wanted_id=started.run_id if started else None,
        anchoring=started is not None,
        reader=max(event.reader for event in events),
        replaced=[key_hash(event.id) for event in events if type(event) is Alias and event.replaces],
    )
    is_ended = any(type(event) is RunEnded for event in events)
    may_be_whole = len(events) > 1 and (is_ended or not (started and started.process))
    if reading and may_be_whole and (run := reading.folded("", events, None, reading.machine)):
        looks_back = reading.audit(run)
        is_audited = bool(reading.judge) and not looks_back
        arrival.summary = summaries.rows_of(run, None, looks_back, is_audited)
        arrival.document = search.document(events) if index else None
    return arrival


def commit(db: Database, arrivals: list[Arrival], origin: Origin, revive: bool = False) -> Committed:
    """Store each arrival's rows under the runs that they belong to. What was purged stays out, unless `revive`."""
    rereading.release_replaced(db, {hashed: each.reader for each in arrivals for hashed in each.replaced})
    newcomers = [Newcomer(each.key, each.start, each.wanted_id, each.reader) for each in arrivals]
    register = Register(db, [hashed for arrival in arrivals for hashed in arrival.hashes])
    register.recall_purges(newcomers, revive)
    rows: list[tuple[int, log.Row]] = []
    homes: list[tuple[Arrival, list[int]]] = []
    whole: dict[int, Arrival] = {}
    for arrival, newcomer in zip(arrivals, newcomers, strict=True):
        kept = _without_purged(arrival, register) if register.purged else arrival
        if kept is None:
            continue
        run, is_new = register.place(kept.hashes, kept.anchoring, newcomer)
        # A call or step that another run already has is a copy, and goes there so that it counts once.
        owners = [run if is_new else register.anchor_of(hashes) or run for hashes in kept.shared]
        rows += zip(owners, kept.rows, strict=True)
        homes.append((kept, [*dict.fromkeys([run, *owners])]))
        if is_new and kept.summary:
            whole[run] = kept
    before = log.position(db)
    register.save(origin)
    settled = {run: register.settled(run) for _, runs in homes for run in runs}
    readers = [(settled[run], each.reader) for each, runs in homes for run in runs if each.reader or each.anchoring]
    log.write(db, rereading.replace_older(db, [(settled[run], row) for run, row in rows], readers))
    grown = log.grown_since(db, before)
    changed: dict[str, str] = {}
    for arrival, runs in homes:
        if run := next((settled[run] for run in runs if settled[run] in grown), 0):
            changed.setdefault(arrival.key, register.ids[run])
    visits = Counter(settled[run] for _, runs in homes for run in runs)
    whole = {settled[run]: arrival for run, arrival in whole.items() if visits[settled[run]] == 1}
    if whole:
        summaries.write(db, {run: arrival.summary for run, arrival in whole.items() if arrival.summary})
        summaries.outdate_later_audits(db, [*whole])
    log.mark_stale(db, [run for run in grown if run not in whole], STALE_SUMMARY | STALE_INDEX)
    texts = {run: arrival.document for run, arrival in whole.items() if arrival.document is not None}
    return Committed(changed, [*grown], {run: search.Document(text, grown[run]) for run, text in texts.items()})


def _without_purged(arrival: Arrival, register: Register) -> Arrival | None:
    """None if the arrival is a purged run, a piece of one or a copy of one. Otherwise, without copies of its rows."""
    purged = register.purged
    if purged.isdisjoint(arrival.hashes):
        return arrival
    is_kept = [purged.isdisjoint(hashes) for hashes in arrival.shared]
    if arrival.hashes[0] in purged:
        is_purged = True
    elif arrival.anchoring:
        copies = [not kept for kept, hashes in zip(is_kept, arrival.shared, strict=True) if hashes]
        is_purged = bool(copies) and all(copies) and not register.anchor_of(arrival.hashes[:1])
    else:
        is_purged = not register.anchor_of(arrival.hashes)
    if is_purged or not any(is_kept):
        register.keep_out(arrival.hashes)
        return None
    return replace(
        arrival,
        hashes=[hashed for hashed in arrival.hashes if hashed not in purged],
        rows=[row for row, kept in zip(arrival.rows, is_kept, strict=True) if kept],
        shared=[hashes for hashes, kept in zip(arrival.shared, is_kept, strict=True) if kept],
        summary=None,
    )
