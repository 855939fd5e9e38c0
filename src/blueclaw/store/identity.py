"""Decides which run a set of events belongs to.

Sources know one run by different keys, and its pieces can come in any order. A run is anchored once it
holds its own prompt. Pieces that share a key with it join it; two anchored runs never merge.
"""

import hashlib
import re
from itertools import count

from msgspec import Struct

from blueclaw.record.clock import readable_id
from blueclaw.record.findings import AUDIT_VERSION
from blueclaw.record.fold import FOLD_VERSION
from blueclaw.store import order, search, summaries
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database
from blueclaw.store.log import STALE_INDEX

USABLE_ID = re.compile(r"(?!last$)\w[\w.:-]{0,79}", re.ASCII)  # in a command, an address and a file's name
PURGED = 0  # stands in `run_keys` for the number of a run that was purged
UNSAVED = 2**62  # runs are numbered from here until the database numbers them


class Origin(Struct, frozen=True):
    """Who sent new runs, and whether they come from outside blueclaw's agent."""

    owner: str
    imported: bool


class Newcomer(Struct):
    """What it takes to make a run, should these events belong to none yet."""

    key: str
    start: int
    wanted_id: str | None
    reader: int

    def run_id(self, attempt: int) -> str:
        """The id that it came with, or else its start and a hash of its key."""
        if self.wanted_id and USABLE_ID.fullmatch(self.wanted_id) and not attempt:
            return self.wanted_id
        return readable_id(self.start, hashlib.sha256(f"{attempt}:{self.key}".encode()).hexdigest()[:8])


class Register:
    """Places a whole commit's events in memory, so that the database is asked once and told once."""

    def __init__(self, db: Database, hashes: list[int]) -> None:
        self._db = db
        sql = "SELECT hash, n, anchored, run_id FROM run_keys LEFT JOIN runs ON n = run WHERE hash IN ?"
        found = db.rows(sql, (hashes,))
        known = [row for row in found if row[1] is not None]
        self.purged: set[int] = {hashed for hashed, run, _, _ in found if run is None}
        self._newly_purged: list[int] = []
        self.ids: dict[int, str] = {run: run_id for _, run, _, run_id in known}
        self._runs: dict[int, int] = {hashed: run for hashed, run, _, _ in known}
        self._anchored = {run for _, run, anchored, _ in known if anchored}
        self._newly_anchored: list[int] = []
        self._new_hashes: list[int] = []
        self._newcomers: dict[int, Newcomer] = {}
        self._moved: dict[int, int] = {}

    def recall_purges(self, newcomers: list[Newcomer], revive: bool) -> None:
        """Add to `purged` the runs that an older release purged, which kept only their ids. `revive` undoes both."""
        if self._db.value("SELECT 1 FROM purged_ids LIMIT 1"):
            keys = {new.run_id(0): hashed for new in newcomers if (hashed := key_hash(new.key)) not in self._runs}
            found = self._db.column("DELETE FROM purged_ids WHERE run_id IN ? RETURNING run_id", ([*keys],))
            self.keep_out([keys[run_id] for run_id in found])
        if revive and self.purged:
            self._db.rows(f"DELETE FROM run_keys WHERE hash IN ? AND run = {PURGED}", ([*self.purged],))
            self.purged, self._newly_purged = set(), []

    def keep_out(self, hashes: list[int]) -> None:
        """Note that these hashes, where they name no other run, are those of a purged one."""
        unknown = [hashed for hashed in hashes if hashed not in self._runs and hashed not in self.purged]
        self.purged.update(unknown)
        self._newly_purged += unknown

    def place(self, hashes: list[int], anchoring: bool, newcomer: Newcomer) -> tuple[int, bool]:
        """The run for events with these hashes, of which the first is their own key, and whether it is new."""
        found = dict.fromkeys(self.settled(self._runs[hashed]) for hashed in hashes if hashed in self._runs)
        pieces = sorted(run for run in found if run not in self._anchored)
        anchors = [] if anchoring else [run for run in found if run in self._anchored]
        run = self.anchor_of(hashes[:1]) or next(iter(anchors + pieces), UNSAVED + len(self._newcomers))
        if run == UNSAVED + len(self._newcomers):
            self._newcomers[run] = newcomer
        if anchoring and run not in self._anchored:
            self._anchored.add(run)
            self._newly_anchored.append(run)
        self._moved.update((piece, run) for piece in pieces if piece != run)
        unknown = [hashed for hashed in hashes if hashed not in self._runs]
        self._new_hashes += unknown
        self._runs.update(dict.fromkeys(unknown, run))
        return run, not found

    def anchor_of(self, hashes: list[int] | tuple[int, ...]) -> int | None:
        """The first anchored run that one of these hashes names."""
        for hashed in hashes:
            if hashed in self._runs and (run := self.settled(self._runs[hashed])) in self._anchored:
                return run
        return None

    def settled(self, run: int) -> int:
        """Where a run has ended up, after merges and `save`."""
        while run in self._moved:
            run = self._moved[run]
        return run

    def save(self, origin: Origin) -> None:
        """Write the new runs, the merges and the keys."""
        pieces = [piece for piece in self._moved if piece < UNSAVED]
        if saved := [run for run in self._newly_anchored if run < UNSAVED]:
            self._db.rows("UPDATE runs SET anchored = 1 WHERE n IN ?", (saved,))
        self._add({run: new for run, new in self._newcomers.items() if run not in self._moved}, origin)
        for piece in pieces:
            _merge(self._db, piece, self.ids[piece], self.settled(piece))
        keys = [(hashed, self.settled(self._runs[hashed])) for hashed in self._new_hashes]
        self._db.add("run_keys", "hash, run", keys + [(hashed, PURGED) for hashed in self._newly_purged])

    def _add(self, newcomers: dict[int, Newcomer], origin: Origin) -> None:
        named: dict[str, int] = {}
        waiting = [*newcomers]
        for attempt in count():
            if not waiting:
                break
            wanted = {run: newcomers[run].run_id(attempt) for run in waiting}
            taken = set(self._db.column("SELECT run_id FROM runs WHERE run_id IN ?", ([*wanted.values()],)))
            waiting = [run for run, name in wanted.items() if name in taken or named.setdefault(name, run) != run]
        if not named:
            return
        rest = (origin.imported, origin.owner, self._db.machine, order.arrival_time(self._db))
        caches = (STALE_INDEX, FOLD_VERSION, AUDIT_VERSION)
        rows = [
            (new.key, name, run in self._anchored, new.reader, new.reader, *rest, *caches)
            for name, run in named.items()
            for new in [newcomers[run]]
        ]
        columns = "key, run_id, anchored, oldest_reader, newest_reader, imported, owner, machine, arrived"
        self._db.add("runs", f"{columns}, stale, fold_version, audit_version", rows)
        numbers = self._db.rows("SELECT n, run_id FROM runs ORDER BY n DESC LIMIT ?", (len(rows),))
        self._moved.update(zip(named.values(), (n for n, _ in reversed(numbers)), strict=True))
        self.ids.update(numbers)


def _merge(db: Database, piece: int, piece_id: str, target: int) -> None:
    """The piece's id goes on naming the run that it has joined."""
    search.index_of(db).remove([piece])
    summaries.delete(db, [piece])
    columns = "key, body, session, digests"
    both = "FROM runs r WHERE r.n IN (?, ?)"
    readers = f"oldest_reader = (SELECT min(oldest_reader) {both}), newest_reader = (SELECT max(newest_reader) {both})"
    db.rows(f"UPDATE runs SET {readers} WHERE n = ?", (piece, target, piece, target, target))
    db.rows(
        f"INSERT INTO events (run, {columns}) SELECT ?, {columns} FROM events WHERE run = ? ORDER BY seq"
        " ON CONFLICT DO NOTHING",
        (target, piece),
    )
    for table, column in (("events", "run"), ("outbox", "run"), ("runs", "n")):
        db.rows(f"DELETE FROM {table} WHERE {column} = ?", (piece,))
    db.rows("UPDATE run_keys SET run = ? WHERE run = ?", (target, piece))
    db.rows("DELETE FROM run_keys WHERE hash = ?", (key_hash(f"id:{piece_id}"),))
    db.add("run_keys", "hash, run", [(key_hash(f"id:{piece_id}"), target)])


def merged_into(db: Database, run_id: str) -> list[tuple[int, str]]:
    """The number and id of the run that the piece with this id has joined, if there is one."""
    return db.rows("SELECT n, run_id FROM run_keys JOIN runs ON n = run WHERE hash = ?", (key_hash(f"id:{run_id}"),))


def keepers(db: Database, hashes: list[int]) -> dict[int, str | None]:
    """For each hash that names a run, its owner; or None if blueclaw's agent recorded it straight into this store."""
    sql = "SELECT hash, CASE imported WHEN 1 THEN owner END FROM run_keys JOIN runs ON n = run WHERE hash IN ?"
    return dict(db.rows(sql, (hashes,)))
