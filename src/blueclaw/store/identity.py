"""Decides which run a set of events belongs to.

Sources know one run by different keys, and its pieces can come in any order. A run is anchored once it
holds its own prompt. Pieces that share a key with it join it; two anchored runs never merge.
"""

import hashlib
from itertools import count

from blueclaw.record.clock import readable_id
from blueclaw.store import log, search, summaries
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database


def owners(db: Database, hashes: list[int]) -> dict[int, tuple[int, bool]]:
    """For each known hash, its run and whether that is anchored."""
    sql = "SELECT hash, n, anchored FROM json_each(?) CROSS JOIN run_keys ON hash = value JOIN runs ON n = run"
    return {hashed: (run, bool(anchored)) for hashed, run, anchored in db.rows(sql, (str(hashes),))}


def choose(found: dict[int, tuple[int, bool]], hashes: list[int], anchoring: bool) -> tuple[int | None, list[int]]:
    """The run to add to, if there is one, and the pieces to merge into it. The first hash is the events' own key."""
    runs = dict(found[hashed] for hashed in hashes if hashed in found)
    own, own_is_anchored = found.get(hashes[0], (None, False))
    pieces = sorted(run for run, anchored in runs.items() if not anchored)
    anchors = [] if anchoring else [run for run, anchored in runs.items() if anchored]
    target = own if own_is_anchored else next(iter(anchors + pieces), None)
    return target, [run for run in pieces if run != target]


def add_run(db: Database, key: str, start: int, wanted_id: str | None, anchored: bool, imported: bool) -> int:
    """Gives a new run its id: the one it came with, or else its start and a hash of its key. Returns its number."""
    sql = "INSERT OR IGNORE INTO runs (key, run_id, anchored, imported, stale) VALUES (?, ?, ?, ?, 0)"
    for attempt in count():
        digest = hashlib.sha256(f"{attempt}:{key}".encode()).hexdigest()
        run_id = wanted_id if wanted_id and not attempt else readable_id(start, digest[:8])
        if run := db.insert(sql, (key, run_id, anchored, imported)):
            break
    return run


def merge(db: Database, piece: int, target: int) -> None:
    """The piece's id goes on naming the run that it has joined."""
    ((run_id, indexed_seq),) = db.rows("SELECT run_id, indexed_seq FROM runs WHERE n = ?", (piece,))
    search.remove(db, piece, indexed_seq, log.read(db, piece))
    summaries.delete(db, piece)
    columns = "key, body, session, digests"
    db.rows(
        f"INSERT OR IGNORE INTO events (run, {columns}) SELECT ?, {columns} FROM events WHERE run = ?", (target, piece)
    )
    db.rows("DELETE FROM events WHERE run = ?", (piece,))
    db.rows("DELETE FROM runs WHERE n = ?", (piece,))
    db.rows("UPDATE run_keys SET run = ? WHERE run = ?", (target, piece))
    db.rows("INSERT OR REPLACE INTO run_keys VALUES (?, ?)", (key_hash(f"id:{run_id}"), target))


def merged_into(db: Database, run_id: str) -> list[tuple[int, str]]:
    return db.rows("SELECT n, run_id FROM run_keys JOIN runs ON n = run WHERE hash = ?", (key_hash(f"id:{run_id}"),))
