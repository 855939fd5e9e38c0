"""The write path in two halves: the work that any process can do, and the commit."""

from collections import Counter
from itertools import chain

from msgspec import Struct

from blueclaw.record.events import Alias, Batch, CallEnded, Event, RunEnded, RunStarted
from blueclaw.record.prices import TiersOf, with_list_rates
from blueclaw.record.redaction import Redactor, encodable
from blueclaw.store import log, search, summaries
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database
from blueclaw.store.identity import Newcomer, Origin, Register
from blueclaw.store.log import STALE_INDEX, STALE_SUMMARY
from blueclaw.store.reading import Reading

Claims = dict[str, tuple[int, ...]]  # for each shared id, the hashes by which another run may have it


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


class Committed(Struct):
    changed: dict[str, str]  # the ids of the runs that changed, by key
    runs: list[int]
    documents: dict[int, search.Document]  # for the index, of those that came whole


def prepare(
    batch: Batch, redactor: Redactor, reading: Reading | None, tiers_of: TiersOf | None = None
) -> list[Arrival]:
    """With `reading`, each run is summarised too, in case these events are all of it."""
    return [_arrival(key, events, redactor, reading, tiers_of) for key, events in batch.items() if events]


def hashes_of(key: str, events: list[Event], claims: Claims | None = None) -> list[int]:
    aliases = sorted((event for event in events if type(event) is Alias), key=lambda alias: alias.rank)
    shared = chain.from_iterable((claims or _claims(events)).values())
    return [key_hash(key), *(key_hash(alias.id) for alias in aliases), *shared]


def _claims(events: list[Event]) -> Claims:
    claims: Claims = {name: (key_hash(name),) for name in {e.id: 0 for e in events if e.shared}}
    for event in events:
        if type(event) is CallEnded and event.shared and event.alias and not event.alias.startswith("usage:"):
            claims[event.id] = (claims[event.id][0], key_hash(event.alias))
    return claims


def _arrival(
    key: str, given: list[Event], redactor: Redactor, reading: Reading | None, tiers_of: TiersOf | None
) -> Arrival:
    unique: dict[str, Event] = {}
    for event in given:
        unique.setdefault(event.key, event)
    events = redactor.each([with_list_rates(e, tiers_of) if type(e) is CallEnded else e for e in unique.values()])
    started = next((event for event in events if type(event) is RunStarted and not event.rank), None)
    claims = _claims(events)
    arrival = Arrival(
        key=encodable(key),
        hashes=hashes_of(key, events, claims),
        rows=[log.row_of(event) for event in events],
        claims=[claims.get(event.id, ()) if event.shared else () for event in events],
        start=started.at if started else min(event.at for event in events),
        wanted_id=started.run_id if started else None,
        anchoring=started is not None,
    )
    is_ended = any(type(event) is RunEnded for event in events)
    if reading and len(events) > 1 and (is_ended or not (started and started.process)):
        run = reading.folded("", events, None, reading.machine)
        looks_back = reading.audit(run)
        arrival.summary = summaries.rows_of(run, None, looks_back, is_audited=bool(reading.judge) and not looks_back)
        arrival.document = search.document(events)
    return arrival


def commit(db: Database, arrivals: list[Arrival], origin: Origin) -> Committed:
    register = Register(db, [hashed for arrival in arrivals for hashed in arrival.hashes])
    rows: list[tuple[int, log.Row]] = []
    homes: list[list[int]] = []
    whole: dict[int, Arrival] = {}
    for arrival in arrivals:
        newcomer = Newcomer(arrival.key, arrival.start, arrival.wanted_id)
        run, is_new = register.place(arrival.hashes, arrival.anchoring, newcomer)
        # A call or step that another run already has is a copy, and goes there so that it counts once.
        owners = [run if is_new else register.anchor_of(claim) or run for claim in arrival.claims]
        rows += zip(owners, arrival.rows, strict=True)
        homes.append([*dict.fromkeys([run, *owners])])
        if is_new and arrival.summary:
            whole[run] = arrival
    before = log.position(db)
    register.save(origin)
    settled = {run: register.settled(run) for runs in homes for run in runs}
    log.write(db, [(settled[run], row) for run, row in rows])
    grown = log.grown_since(db, before)
    changed: dict[str, str] = {}
    for arrival, runs in zip(arrivals, homes, strict=True):
        if run := next((settled[run] for run in runs if settled[run] in grown), 0):
            changed.setdefault(arrival.key, register.ids[run])
    visits = Counter(settled[run] for runs in homes for run in runs)
    whole = {settled[run]: arrival for run, arrival in whole.items() if visits[settled[run]] == 1}
    if whole:
        summaries.write(db, {run: arrival.summary for run, arrival in whole.items() if arrival.summary})
        summaries.outdate_later_audits(db, [*whole])
    log.mark_stale(db, [run for run in grown if run not in whole], STALE_SUMMARY | STALE_INDEX)
    return Committed(changed, [*grown], {run: search.Document(whole[run].document, grown[run]) for run in whole})
