"""How each conversation's transcript or record stands, remembered for as long as it does not change."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING
from zlib import crc32

import msgspec
from msgspec import Struct

from blueclaw import __version__
from blueclaw.glance import disk
from blueclaw.glance.disk import Stamp
from blueclaw.glance.signals import Tail
from blueclaw.record.query import Filter
from blueclaw.record.rules import Rules
from blueclaw.sources.histories import TRANSCRIPTS, files_in
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from blueclaw.glance.ledger import Ledger
    from blueclaw.glance.rates import RateCache

TAILS = "tails"
BYTES_A_LOOK = 1_500_000


class TooMuch(Exception):
    pass


class Cached(Struct):
    version: bytes  # of all that the tail was worked out from
    tail: Tail
    subagents: list[str] = []  # files that cannot be told from the conversation's own path
    audited: bytes = b""  # the turn, as it stood when its alarms were found


class Tails:
    """For one look at the board. With a budget, what does not fit in it is left `counting`."""

    def __init__(self, store: Store, home: Path, budget: int | None = BYTES_A_LOOK) -> None:
        self._store, self._budget = store, budget
        self._folder = disk.glance_folder(home, TAILS)
        self._book_of = cache(store.price_book)

    def of_transcript(self, agent: str, session_id: str, path: str | None, cwd: str | None) -> Tail:
        main = disk.stamp(path) if path else disk.NO_FILE
        if not path or main == disk.NO_FILE:
            return Tail()
        file = self._file(session_id)
        cached = disk.load(file, Cached) or Cached(b"", Tail())
        stamps = {path: main} | {other: disk.stamp(other) for other in (*_subagent_files(path), *cached.subagents)}
        terms = crc32(msgspec.msgpack.encode([__version__, self._book_of(cwd)]))
        version = _digest(stamps, terms, self._rules)
        if cached.version != version or (cached.tail.counting and self._budget is None):
            cached = self._read(agent, session_id, stamps, terms, cached)
            cached.version, cached.tail.heard = version, max(written for _, written in stamps.values())
            disk.save(file, cached)
        return cached.tail

    def of_record(self, session_id: str) -> Tail:
        summaries = [s for s in self._store.summaries(Filter(session=session_id)) if s.session_id == session_id]
        if not summaries:
            return Tail()
        file, version = self._file(session_id), _digest(__version__, summaries)
        cached = disk.load(file, Cached)
        if cached and cached.version == version and summaries[0].status != "running":
            return cached.tail
        from blueclaw.glance.own import tail_of_record

        tail = tail_of_record(self._store, summaries, self._rates)
        if summaries[0].status != "running":
            disk.save(file, Cached(version, tail))
        return tail

    def keep_only(self, session_ids: set[str]) -> None:
        """They hold a little of what was said, so they go when their conversation does."""
        kept = {self._file(session_id).name for session_id in session_ids}
        for name in disk.names_in(self._folder):
            if name.lstrip(".").partition(".")[0] not in kept:
                with suppress(OSError):
                    (self._folder / name).unlink()

    def _read(self, agent: str, session_id: str, stamps: dict[str, Stamp], terms: int, before: Cached) -> Cached:
        from blueclaw.glance.ledger import Ledger, peek
        from blueclaw.glance.marks import audited

        file = self._file(session_id).with_suffix(".ledger")
        ledger, main = disk.load(file, Ledger), next(iter(stamps))
        ledger = ledger if ledger and ledger.terms == terms and main in ledger.stamps else Ledger(terms)
        try:
            self._spend(sum(abs(size - ledger.stamps.get(path, disk.NO_FILE)[0]) for path, (size, _) in stamps.items()))
        except TooMuch:
            tail = peek(agent, Path(main), stamps[main][0], self._store.redactor)
            tail.counting, tail.cost, tail.known_cost = True, None, ledger.tail.known_cost
            tail.goal, tail.context_window = tail.goal or ledger.tail.goal, ledger.tail.context_window
            return Cached(b"", tail, before.subagents)
        tail = self._bring_up_to_date(ledger, session_id, stamps)
        disk.save(file, ledger)
        running = tail.status == "running"
        turn = _digest(tail.began, tail.progressed, tail.status, list(stamps.values())[1:], self._rules)
        try:
            if turn == before.audited:
                tail.alarms = before.tail.alarms
            elif tail.status and (ledger.repeats_itself or not running):
                tail.alarms = audited(agent, stamps, running, self._rules, self._spend)
        except TooMuch:
            same_turn = (before.tail.began, before.tail.status) == (tail.began, tail.status)
            tail.counting, tail.alarms, turn = True, before.tail.alarms if same_turn else {}, b""
        return Cached(b"", tail, ledger.subagents, turn)

    def _bring_up_to_date(self, ledger: Ledger, session_id: str, stamps: dict[str, Stamp]) -> Tail:
        from blueclaw.glance.ledger import Bookkeeper

        keeper = Bookkeeper(ledger, session_id, self._store.redactor, self._rates, self._book_of)
        for number, (path, stamp) in enumerate(stamps.items()):
            if ledger.stamps.get(path) != stamp:
                keeper.read(path, stamp, is_main=not number)
        while new := ledger.new_subagents(next(iter(stamps)), session_id):
            ledger.subagents += new
            for path in new:
                keeper.read(path, stamps.setdefault(path, disk.stamp(path)), is_main=False)
        return keeper.settled()

    def _spend(self, size: int) -> None:
        if self._budget is not None:
            if size > self._budget:
                raise TooMuch
            self._budget -= size

    def _file(self, session_id: str) -> Path:
        return self._folder / sha256(session_id.encode()).hexdigest()[:24]

    @cached_property
    def _rules(self) -> Rules:
        return self._store.rules()

    @cached_property
    def _rates(self) -> RateCache:
        from blueclaw.glance.rates import RateCache

        return RateCache(self._folder.parent)


def _subagent_files(path: str) -> list[str]:
    folder = f"{path.removesuffix('.jsonl')}/subagents"
    return list(files_in(Path(folder), TRANSCRIPTS)) if os.path.isdir(folder) else []


def _digest(*parts: object) -> bytes:
    return sha256(msgspec.msgpack.encode(parts)).digest()
