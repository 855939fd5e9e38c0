"""The tables that are the record itself: runs and their events."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record import validation
from blueclaw.record.events import Context, Event, RunStarted
from blueclaw.store import messages as message_table
from blueclaw.store.codec import key_hash, packed, unpacked
from blueclaw.store.database import LONGEST_NAME, Database

# The bits of `runs.stale`, each of which says that one cache is out of date for the run:
STALE_SUMMARY, STALE_INDEX, STALE_AUDIT = 1, 2, 4

Numbered = dict[int, Event]  # by sequence number


class Row(Struct, array_like=True, gc=False):
    """An event as it is stored. A context's messages are kept apart, and named by their digests."""

    key: int
    body: bytes
    session: str | None = None
    digests: bytes | None = None
    messages: Sequence[tuple[bytes, bytes]] = ()  # digest and body


def row_of(key: str, event: Event, json: bytes) -> Row:
    """Takes the event with its key and its JSON."""
    if not isinstance(event, Context):
        return Row(key_hash(key), packed(json))
    body = validation.encode(replace(event, added=()))
    return Row(key_hash(key), body, event.session_id[:LONGEST_NAME], *message_table.pack(event.added))


def position(db: Database) -> int:
    """The sequence number of the latest event."""
    return int(db.value("SELECT coalesce(max(seq), 0) FROM events"))


def grown_since(db: Database, seq: int) -> dict[int, int]:
    """The runs that have later events, each with its latest."""
    run = db.unindexed("run")
    return dict(db.rows(f"SELECT {run}, max(seq) FROM events WHERE seq > ? GROUP BY {run}", (seq,)))


def mark_stale(db: Database, runs: list[int], what: int) -> None:
    """Set these bits of `runs.stale`."""
    if runs:
        db.rows(f"UPDATE runs SET stale = stale | {what} WHERE n IN ? AND stale & {what} <> {what}", (runs,))


def write(db: Database, rows: list[tuple[int, Row]]) -> None:
    """Store each row under its run. A key that the run has already changes nothing."""
    message_table.write(db, [(row.session, *each) for _, row in rows for each in row.messages])
    events = [(run, row.key, row.body, row.session, row.digests) for run, row in rows]
    db.add("events", "run, key, body, session, digests", events)


def read(db: Database, runs: list[int], messages: bool = False, damaged: set[int] | None = None) -> dict[int, Numbered]:
    """The events of each run. Contexts are left out unless `messages` is set.

    An event that cannot be read is left out too, and its run is added to `damaged`.
    """
    only = "" if messages else "AND session IS NULL"
    sql = f"SELECT seq, run, body, session, digests FROM events WHERE run IN ? {only}"
    rows = sorted(db.rows(sql, (runs,))) if runs else []
    held = message_table.Reader(db, [(row[3], row[4]) for row in rows if row[3] is not None] if messages else [])
    events: dict[int, Numbered] = {run: {} for run in runs}
    for seq, run, body, _, digests in rows:
        event = decode(body)
        if type(event) is Context:
            event = replace(event, added=held.messages(digests or b""))
        if event is not None:
            events[run][seq] = event
        elif damaged is not None:
            damaged.add(run)
    return events


def starts(db: Database, runs: list[int]) -> dict[int, RunStarted]:
    """The event with which each run began, without reading the rest of it."""
    key = key_hash(RunStarted(at=0, source="").key)
    rows = db.rows("SELECT run, body FROM events WHERE run IN ? AND key = ?", (runs, key))
    return {run: event for run, body in rows if isinstance(event := decode(body), RunStarted)}


def check(db: Database, runs: list[int], damaged: set[int]) -> None:
    """Add to `damaged` those of these runs that have an event which cannot be read."""
    rows = db.rows("SELECT run, body FROM events WHERE run IN ?", (runs,))
    damaged.update(run for run, body in rows if decode(body) is None)


def decode(body: bytes) -> Event | None:
    """The event in a stored body, mended if an older release stored it unchecked. None if it is damaged."""
    try:
        return validation.decode_mending(unpacked(body))
    except validation.INVALID:
        return None


def rewrite(db: Database, run: int, change: Callable[[Event], Event]) -> None:
    """Store in place those of a run's events that `change` alters, and drop the messages that nothing needs any more.

    This is only for taking purged text out of other runs. `change` must leave alone the text that a search covers.
    """
    sessions = set()
    with db.transaction():
        for seq, event in read(db, [run], messages=True)[run].items():
            if (changed := change(event)) != event:
                row = row_of(changed.key, changed, validation.encode(changed))
                message_table.write(db, [(row.session, *each) for each in row.messages])
                db.rows("UPDATE events SET body = ?, digests = ? WHERE seq = ?", (row.body, row.digests, seq))
                sessions.add(row.session)
        message_table.drop_unused(db, sessions)


def delete(db: Database, runs: list[int]) -> None:
    """Remove runs, and the messages that no other run of their sessions was sent."""
    sessions = set(db.column("DELETE FROM events WHERE run IN ? RETURNING session", (runs,)))
    db.rows("DELETE FROM runs WHERE n IN ?", (runs,))
    db.rows("DELETE FROM outbox WHERE run IN ?", (runs,))
    message_table.drop_unused(db, sessions)
