"""The table of what models were sent: each message once a session, by digest.

Every turn is sent the whole conversation so far. So that its list of digests stays short, each full group of them is
stored as a row of its own and named by one digest, and so are groups of groups.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec

from blueclaw.record.messages import Message, user
from blueclaw.record.validation import INVALID, mended_message
from blueclaw.store.codec import packed, unpacked
from blueclaw.store.database import Database, chunks

DIGEST_BYTES = 16
GROUP_SIZE = 32
GROUP_START, GROUP_END = b'{"group":"', b'"}'  # around its digests, in hexadecimal
DAMAGED = user("(This message is damaged in the store.)")

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Message).decode


def pack(messages: Iterable[Message]) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """The digests that name this list of messages, and the digest and body of each row that it needs."""
    return grouped([(_digest(body), packed(body)) for body in map(_encode, messages)])


def grouped(
    rows: Sequence[tuple[bytes, bytes]], after: bytes = b"", count: int = 0
) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """As `pack`, from the messages' rows. They follow the `count` stored messages that the digests `after` name."""
    level, earlier, rest = [digest for digest, _ in rows], _split(after), b""
    while level:
        count, ungrouped = divmod(count, GROUP_SIZE)  # so many of the last in `earlier` belong to this level
        cut = len(earlier) - ungrouped
        earlier, level = earlier[:cut], earlier[cut:] + level
        full = len(level) - len(level) % GROUP_SIZE
        rest = b"".join(level[full:]) + rest
        groups = [b"".join(level[start : start + GROUP_SIZE]) for start in range(0, full, GROUP_SIZE)]
        bodies = [GROUP_START + group.hex().encode() + GROUP_END for group in groups]
        level = [*map(_digest, bodies)]
        rows = [*rows, *zip(level, bodies, strict=True)]
    return b"".join(earlier) + rest, list(rows)


def holds(db: Database, session: str, digests: bytes) -> bool:
    """Whether the messages that these digests name are still stored."""
    wanted = {*_split(digests)}
    return wanted == {digest for digest, _ in _fetch(db, session, [*wanted])}


def write(db: Database, rows: Sequence[tuple[str | None, bytes, bytes]]) -> None:
    """Takes the session, digest and body of each row."""
    db.add("messages", "session, digest, body", rows)


class Reader:
    """Fetches the messages of several contexts at once, and decodes each only once."""

    def __init__(self, db: Database, contexts: list[tuple[str, bytes]]) -> None:
        """Takes the session and digests of each context."""
        self._bodies: dict[bytes, bytes] = {}
        self._decoded: dict[bytes, Message] = {}
        for session in {session for session, _ in contexts}:
            wanted = {digest for each, digests in contexts if each == session for digest in _split(digests or b"")}
            while wanted:
                found = dict(_fetch(db, session, [*wanted]))
                self._bodies.update(found)
                wanted = {digest for body in found.values() for digest in _members(body)} - self._bodies.keys()

    def messages(self, digests: bytes) -> tuple[Message, ...]:
        """The list that these digests name. A message that is missing or damaged becomes a line that says so."""
        return tuple(self._expanded(_split(digests)))

    def _expanded(self, digests: list[bytes]) -> Iterator[Message]:
        for digest in digests:
            body = self._bodies.get(digest, b"")
            if members := _members(body):
                yield from self._expanded(members)
                continue
            if digest not in self._decoded:
                self._decoded[digest] = _message(body)
            yield self._decoded[digest]


def drop_unused(db: Database, sessions: Iterable[str | None]) -> None:
    """Delete the messages of these sessions that no context names."""
    for session in {*sessions} - {None}:
        contexts = db.column("SELECT digests FROM events WHERE session = ?", (session,))
        sql = f"SELECT digest, body FROM messages WHERE session = ? AND substr(body, 1, {len(GROUP_START)}) = ?"
        groups = dict(db.rows(sql, (session, GROUP_START)))
        needed: set[bytes] = set()
        named = {digest for digests in contexts for digest in _split(digests or b"")}
        while named:
            needed |= named
            named = {member for digest in named & groups.keys() for member in _members(groups[digest])} - needed
        held = db.column("SELECT digest FROM messages WHERE session = ?", (session,))
        unused = [(session, digest) for digest in held if digest not in needed]
        db.many("DELETE FROM messages WHERE session = ? AND digest = ?", unused)


def _fetch(db: Database, session: str, digests: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    for some in chunks(digests):
        sql = f"SELECT digest, body FROM messages WHERE session = ? AND digest IN ({', '.join('?' for _ in some)})"
        yield from db.rows(sql, (session, *some))


def _message(body: bytes) -> Message:
    with suppress(*INVALID):
        return _decode(unpacked(body))
    with suppress(*INVALID):
        return mended_message(unpacked(body))
    return DAMAGED


def _members(body: bytes) -> list[bytes]:
    """The digests in a group's row. A message has none."""
    with suppress(ValueError, TypeError):
        if body.startswith(GROUP_START):
            return _split(bytes.fromhex(body[len(GROUP_START) : -len(GROUP_END)].decode()))
    return []


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:DIGEST_BYTES]


def _split(digests: bytes) -> list[bytes]:
    return [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]
