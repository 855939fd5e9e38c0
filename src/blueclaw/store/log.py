"""The tables that are the record itself: runs, their events, and the messages that events name."""

import hashlib

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record.events import Context, Event
from blueclaw.record.messages import Message
from blueclaw.store.codec import key_hash, packed, unpacked
from blueclaw.store.database import Database

STALE_SUMMARY, STALE_INDEX = 1, 2
DIGEST_BYTES = 16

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
    bodies = map(_encode, event.added)
    messages = [(hashlib.sha256(body).digest()[:DIGEST_BYTES], body) for body in bodies]
    return Row(key_hash(event.key), _encode(replace(event, added=())), event.session_id, messages)


def write(db: Database, run: int, rows: list[Row]) -> int:
    """Returns how many of the events were new."""
    values = []
    for row in rows:
        for digest, body in row.messages:
            if not db.value("SELECT 1 FROM messages WHERE session = ? AND digest = ?", (row.session, digest)):
                db.rows("INSERT INTO messages VALUES (?, ?, ?)", (row.session, digest, packed(body)))
        digests = None if row.session is None else b"".join(digest for digest, _ in row.messages)
        values.append((run, row.key, row.body, row.session, digests))
    return db.many("INSERT OR IGNORE INTO events (run, key, body, session, digests) VALUES (?,?,?,?,?)", values)


def read(db: Database, run: int, messages: bool = False) -> dict[int, Event]:
    """A run's events by sequence number. Contexts are left out unless `messages` is set."""
    only = "" if messages else "AND session IS NULL"
    rows = db.rows(f"SELECT seq, body, digests FROM events WHERE run = ? {only}", (run,))
    events = {}
    for seq, body, digests in sorted(rows):
        event = decode(body)
        if isinstance(event, Context):
            event = replace(event, added=tuple(_read_message(db, event.session_id, d) for d in _split(digests)))
        events[seq] = event
    return events


def decode(body: bytes) -> Event:
    event: Event = _decode_event(unpacked(body))
    return event


def delete(db: Database, runs: list[int]) -> None:
    """Removes runs, and the messages that no other run of their sessions was sent."""
    sessions: set[str | None] = set()
    for run in runs:
        sessions.update(row[0] for row in db.rows("DELETE FROM events WHERE run = ? RETURNING session", (run,)))
        db.rows("DELETE FROM runs WHERE n = ?", (run,))
    for table in ("run_keys", "forwarded"):
        db.rows(f"DELETE FROM {table} WHERE run IN (SELECT value FROM json_each(?))", (str(runs),))
    for session in sessions - {None}:
        contexts = db.rows("SELECT digests FROM events WHERE session = ?", (session,))
        needed = {digest for (digests,) in contexts for digest in _split(digests)}
        held = db.rows("SELECT rowid, digest FROM messages WHERE session = ?", (session,))
        db.many("DELETE FROM messages WHERE rowid = ?", [(n,) for n, digest in held if digest not in needed])


def _read_message(db: Database, session: str, digest: bytes) -> Message:
    body = db.value("SELECT body FROM messages WHERE session = ? AND digest = ?", (session, digest))
    return _decode_message(unpacked(body))


def _split(digests: bytes) -> list[bytes]:
    return [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]
