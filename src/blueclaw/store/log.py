"""The tables that are the record itself: runs, their events, and the messages that events name."""

import hashlib

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record.events import Context, Event
from blueclaw.record.messages import Message
from blueclaw.store.codec import key_hash, packed, unpacked
from blueclaw.store.database import LONGEST_NAME, Database, chunks

STALE_SUMMARY, STALE_INDEX, STALE_AUDIT = 1, 2, 4
DIGEST_BYTES = 16

Numbered = dict[int, Event]  # by sequence number

_encode = msgspec.json.Encoder().encode
_decode_event = msgspec.json.Decoder(Event).decode
_decode_message = msgspec.json.Decoder(Message).decode


class Row(Struct, array_like=True):
    key: int
    body: bytes
    session: str | None = None
    messages: list[tuple[bytes, bytes]] = []  # digest and body


def row_of(event: Event) -> Row:
    if not isinstance(event, Context):
        return Row(key_hash(event.key), packed(_encode(event)))
    messages = [(hashlib.sha256(body).digest()[:DIGEST_BYTES], packed(body)) for body in map(_encode, event.added)]
    return Row(key_hash(event.key), _encode(replace(event, added=())), event.session_id[:LONGEST_NAME], messages)


def position(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(seq), 0) FROM events"))


def grown_since(db: Database, seq: int) -> dict[int, int]:
    """The runs that have later events, each with its latest."""
    return dict(db.rows("SELECT +run, max(seq) FROM events WHERE seq > ? GROUP BY +run", (seq,)))


def mark_stale(db: Database, runs: list[int], what: int) -> None:
    if runs:
        db.rows(f"UPDATE runs SET stale = stale | {what} WHERE n IN ? AND stale & {what} <> {what}", (runs,))


def write(db: Database, rows: list[tuple[int, Row]]) -> None:
    """Takes each row with its run."""
    db.add("messages", "session, digest, body", [(row.session, *each) for _, row in rows for each in row.messages])
    events = [
        (run, row.key, row.body, row.session, None if row.session is None else b"".join(d for d, _ in row.messages))
        for run, row in rows
    ]
    db.add("events", "run, key, body, session, digests", events)


def read(db: Database, runs: list[int], messages: bool = False) -> dict[int, Numbered]:
    """The events of each run. Contexts are left out unless `messages` is set."""
    only = "" if messages else "AND session IS NULL"
    sql = f"SELECT seq, run, body, session, digests FROM events WHERE run IN ? {only}"
    rows = sorted(db.rows(sql, (runs,))) if runs else []
    held: dict[bytes, bytes] = {}
    for session in {row[3] for row in rows} - {None} if messages else ():
        wanted = [*{digest for row in rows if row[3] == session for digest in _split(row[4])}]
        for some in chunks(wanted):
            sql = f"SELECT digest, body FROM messages WHERE session = ? AND digest IN (?{',?' * (len(some) - 1)})"
            held.update(db.rows(sql, (session, *some)))
    events: dict[int, Numbered] = {run: {} for run in runs}
    for seq, run, body, _, digests in rows:
        event = decode(body)
        if type(event) is Context:
            event = replace(event, added=tuple(_decode_message(unpacked(held[d])) for d in _split(digests)))
        events[run][seq] = event
    return events


def decode(body: bytes) -> Event:
    event: Event = _decode_event(unpacked(body))
    return event


def delete(db: Database, runs: list[int]) -> None:
    """Removes runs, and the messages that no other run of their sessions was sent."""
    sessions = set(db.column("DELETE FROM events WHERE run IN ? RETURNING session", (runs,)))
    db.rows("DELETE FROM runs WHERE n IN ?", (runs,))
    for table in ("run_keys", "outbox"):
        db.rows(f"DELETE FROM {table} WHERE run IN ?", (runs,))
    for session in sessions - {None}:
        contexts = db.column("SELECT digests FROM events WHERE session = ?", (session,))
        needed = {digest for digests in contexts for digest in _split(digests)}
        held = db.column("SELECT digest FROM messages WHERE session = ?", (session,))
        db.many(
            "DELETE FROM messages WHERE session = ? AND digest = ?", [(session, d) for d in held if d not in needed]
        )


def _split(digests: bytes) -> list[bytes]:
    return [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]
