"""The tables that are the record itself: runs, their events, and the messages that events name."""

import hashlib
import threading
from collections.abc import Iterable
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from blueclaw.record.clock import readable_id
from blueclaw.record.events import Context, Event, RunStarted
from blueclaw.record.messages import Message
from blueclaw.store.database import Database

STALE_SUMMARY, STALE_INDEX = 1, 2
COMPRESS_ABOVE = 600
DIGEST_BYTES = 16

_encode = msgspec.json.Encoder().encode
_decode_event = msgspec.json.Decoder(Event).decode
_decode_message = msgspec.json.Decoder(Message).decode
_zstd = threading.local()


def add_run(db: Database, key: str, events: list[Event], imported: bool) -> tuple[int, str]:
    """Gives a new run its id: the one it came with, or else its start and a hash of its key."""
    started = next((event for event in events if isinstance(event, RunStarted)), None)
    start = started.at if started else min(event.at for event in events)
    wanted = started.run_id if started else None
    for attempt in count():
        run_id = wanted or readable_id(start, hashlib.sha256(f"{attempt}:{key}".encode()).hexdigest()[:8])
        sql = "INSERT OR IGNORE INTO runs (key, run_id, imported, stale) VALUES (?, ?, ?, ?) RETURNING n"
        if run := db.value(sql, (key, run_id, imported, STALE_SUMMARY | STALE_INDEX)):
            break
        wanted = None
    return run, run_id


def write(db: Database, run: int, events: Iterable[Event]) -> int:
    """Returns how many of the events were new."""
    rows: list[tuple[Any, ...]] = []
    for event in events:
        if not isinstance(event, Context):
            rows.append((run, event.key, _packed(_encode(event)), None, None))
            continue
        digests = [_write_message(db, event.session_id, message) for message in event.added]
        body = _encode(replace(event, added=()))
        rows.append((run, event.key, body, event.session_id, b"".join(digests)))
    return db.many("INSERT OR IGNORE INTO events (run, key, body, session, digests) VALUES (?,?,?,?,?)", rows)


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
    event: Event = _decode_event(_unpacked(body))
    return event


def delete(db: Database, runs: list[int]) -> None:
    """Removes runs, and the messages that no other run of their sessions was sent."""
    sessions: set[str | None] = set()
    for run in runs:
        sessions.update(row[0] for row in db.rows("DELETE FROM events WHERE run = ? RETURNING session", (run,)))
        db.rows("DELETE FROM runs WHERE n = ?", (run,))
    for session in sessions - {None}:
        contexts = db.rows("SELECT digests FROM events WHERE session = ?", (session,))
        needed = {digest for (digests,) in contexts for digest in _split(digests)}
        held = db.rows("SELECT rowid, digest FROM messages WHERE session = ?", (session,))
        db.many("DELETE FROM messages WHERE rowid = ?", [(n,) for n, digest in held if digest not in needed])


def _write_message(db: Database, session: str, message: Message) -> bytes:
    body = _encode(message)
    digest = hashlib.sha256(body).digest()[:DIGEST_BYTES]
    if not db.value("SELECT 1 FROM messages WHERE session = ? AND digest = ?", (session, digest)):
        db.rows("INSERT INTO messages VALUES (?, ?, ?)", (session, digest, _packed(body)))
    return digest


def _read_message(db: Database, session: str, digest: bytes) -> Message:
    body = db.value("SELECT body FROM messages WHERE session = ? AND digest = ?", (session, digest))
    return _decode_message(_unpacked(body))


def _split(digests: bytes) -> list[bytes]:
    return [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]


def _packed(json: bytes) -> bytes:
    packed: bytes = _codec().compressor.compress(json) if len(json) > COMPRESS_ABOVE else json
    return packed


def _unpacked(body: bytes) -> bytes:
    json: bytes = body if body.startswith(b"{") else _codec().decompressor.decompress(body)
    return json


def _codec() -> threading.local:
    if not hasattr(_zstd, "compressor"):
        import zstandard

        _zstd.compressor, _zstd.decompressor = zstandard.ZstdCompressor(), zstandard.ZstdDecompressor()
    return _zstd
