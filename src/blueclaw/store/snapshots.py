"""The contents of the files that the agent changed, for undo and fork.

They are byte-exact, and so not redacted. That is why they are in a SQLite file of their own in the data folder, which
is never exported, pushed or shared, whichever database holds the record. Each content is kept once, under git's id.
"""

from __future__ import annotations

import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from blueclaw.record.clock import now
from blueclaw.store.database import StoreError

FOLDER, FILE = "snapshots", "files.db"
MAX_BYTES = 2_000_000_000
FORMAT = 1
NOT_KEPT = "not kept:"
SCHEMA = """
CREATE TABLE IF NOT EXISTS contents (id TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS actions (
    id TEXT NOT NULL UNIQUE, run TEXT NOT NULL, store TEXT NOT NULL, session TEXT, workspace BLOB NOT NULL,
    project BLOB, end_mark TEXT, notice TEXT, start_commit TEXT, start_files TEXT);
CREATE INDEX IF NOT EXISTS actions_by_session ON actions (session);
CREATE TABLE IF NOT EXISTS changes (
    action TEXT NOT NULL, step TEXT NOT NULL, path BLOB NOT NULL, at INTEGER NOT NULL,
    old_mode INTEGER NOT NULL, old_content TEXT, new_mode INTEGER, new_content TEXT,
    uncertain INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS changes_by_action ON changes (action);
CREATE TABLE IF NOT EXISTS start_files (list TEXT NOT NULL, path BLOB NOT NULL, mode INTEGER NOT NULL, content TEXT);
CREATE INDEX IF NOT EXISTS start_files_by_list ON start_files (list);
CREATE TABLE IF NOT EXISTS commits (action TEXT NOT NULL, step TEXT NOT NULL, id TEXT NOT NULL);
"""
HAS_CHANGES = "EXISTS (SELECT 1 FROM changes WHERE action = actions.id)"


class Version(NamedTuple):
    """A path at one moment: its mode with its type, or 0 if it is absent, and the id of a file's content."""

    mode: int
    content: str | None = None

    @property
    def is_kept(self) -> bool:
        """Whether it can be restored. A file that was too large to read has an id that is made of its stamp."""
        return not (self.content or "").startswith(NOT_KEPT)


ABSENT = Version(0)


class Change(NamedTuple):
    """What one step did to one path. `new` is None if blueclaw ended before the step did."""

    step: str
    path: str
    at: int
    old: Version
    new: Version | None
    uncertain: bool  # another process may have made it


class Action(NamedTuple):
    """A run, or an undo of the run `run`."""

    id: str
    run: str
    session: str | None
    workspace: Path
    project: Path | None  # None for a fork, which works in a copy
    end_mark: str | None


class Start(NamedTuple):
    """The files as a run began: a commit of the user's repository, and the paths that differed from it."""

    commit: str | None
    files: dict[str, Version]


def content_id(data: bytes) -> str:
    """Return the id that git gives this content."""
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


class Snapshots:
    """One connection, which threads can share. With no home, what it keeps is gone when it closes."""

    def __init__(self, home: Path | None, store: str = "") -> None:
        self._store, self._lock = store, threading.RLock()
        self.folder = home / FOLDER if home else None
        if self.folder:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        name = self.folder / FILE if self.folder else ""
        self._db = sqlite3.connect(name, timeout=60, isolation_level=None, check_same_thread=False)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        """Close the connection."""
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep contents and the rows that name them together, since a purge deletes any content without a row."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def keep(self, content: str, data: bytes) -> None:
        """Store a content under its id."""
        import zstandard

        if not self.has(content):
            self._rows("INSERT OR IGNORE INTO contents VALUES (?, ?)", content, zstandard.compress(data, 1))

    def has(self, content: str) -> bool:
        """Say whether a content is kept."""
        return bool(self._rows("SELECT 1 FROM contents WHERE id = ?", content))

    def read(self, content: str, at_most: int = MAX_BYTES) -> bytes | None:
        """Return a content, or None if it was not kept, is larger or is damaged."""
        import zstandard

        try:
            for (packed,) in self._rows(
                "SELECT data FROM contents WHERE id = ? AND length(data) <= ?", content, at_most
            ):
                if zstandard.frame_content_size(packed) > at_most:
                    return None
                data = zstandard.decompress(packed)
                return data if content_id(data) == content else None
        except zstandard.ZstdError:
            pass
        return None

    def add_action(self, action: Action) -> None:
        """Note that a run or an undo begins."""
        columns = "id, run, session, workspace, project, end_mark, store"
        values = [os.fsencode(value) if isinstance(value, Path) else value for value in action]
        self._rows(f"INSERT OR IGNORE INTO actions ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", *values, self._store)

    def action(self, id: str) -> Action | None:
        """Return the run or undo with this id."""
        return self._newest_action("id = ?", id)

    def latest_in_session(self, session: str) -> Action | None:
        """Return a conversation's newest run or undo that changed something."""
        return self._newest_action(f"session = ? AND {HAS_CHANGES}", session)

    def latest_in(self, project: Path, workspace: Path) -> Action | None:
        """Return the newest run or undo that changed something, and began in this project or worked in this folder."""
        where = f"(project = ? OR workspace = ?) AND {HAS_CHANGES}"
        return self._newest_action(where, os.fsencode(project), os.fsencode(workspace))

    def begin_change(
        self, action: str, step: str, path: str, old: Version, at: int | None = None, uncertain: bool = False
    ) -> int:
        """Note what a path was before a step writes it, and return the number to end the change with."""
        with self._lock:
            sql = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, ?)"
            return self._db.execute(sql, (action, step, os.fsencode(path), at or now(), *old, uncertain)).lastrowid or 0

    def end_change(self, number: int, new: Version | None) -> None:
        """Note what the step left at that path, or with None that it changed nothing."""
        if new is None:
            self._rows("DELETE FROM changes WHERE rowid = ?", number)
        else:
            self._rows("UPDATE changes SET new_mode = ?, new_content = ? WHERE rowid = ?", *new, number)

    def changes(self, action: str) -> list[Change]:
        """List the changes of a run or an undo, oldest first."""
        sql = "SELECT step, path, at, uncertain, old_mode, old_content, new_mode, new_content FROM changes"
        return [
            Change(
                step,
                os.fsdecode(path),
                at,
                Version(*row[:2]),
                None if row[2] is None else Version(*row[2:]),
                bool(uncertain),
            )
            for step, path, at, uncertain, *row in self._rows(
                f"{sql} WHERE action = ? AND length(path) ORDER BY rowid", action
            )
        ]

    def unfinished_scan(self, run: str) -> tuple[int, str, int] | None:
        """Return the number, step and time of a change with an empty path, which stands for changes not yet seen."""
        sql = "SELECT rowid, step, at FROM changes WHERE action = ? AND NOT length(path)"
        return next(iter(self._rows(sql, run)), None)

    def set_start(self, run: str, start: Start) -> None:
        """Keep the files as a run began. Runs that began alike share one list."""
        rows = [(os.fsencode(path), *version) for path, version in sorted(start.files.items())]
        name = content_id(repr(rows).encode())
        with self.transaction():
            if not self._rows("SELECT 1 FROM start_files WHERE list = ? LIMIT 1", name):
                self._db.executemany("INSERT INTO start_files VALUES (?, ?, ?, ?)", ((name, *row) for row in rows))
            self._rows("UPDATE actions SET start_commit = ?, start_files = ? WHERE id = ?", start.commit, name, run)

    def start(self, run: str) -> Start | None:
        """Return the files as a run began, if they were kept."""
        sql = "SELECT start_commit, start_files FROM actions WHERE id = ? AND start_files IS NOT NULL"
        for commit, name in self._rows(sql, run):
            rows = self._rows("SELECT path, mode, content FROM start_files WHERE list = ?", name)
            return Start(commit, {os.fsdecode(path): Version(*version) for path, *version in rows})
        return None

    def add_commit(self, run: str, step: str, commit: str) -> None:
        """Note the commit that was checked out after a step."""
        self._rows("INSERT INTO commits VALUES (?, ?, ?)", run, step, commit)

    def commits(self, run: str) -> Mapping[str, str]:
        """Return those commits, by step."""
        return dict(self._rows("SELECT step, id FROM commits WHERE action = ? ORDER BY rowid", run))

    def set_notice(self, undo: str, notice: str) -> None:
        """Leave word of an undo for the conversation's model."""
        self._rows("UPDATE actions SET notice = ? WHERE id = ?", notice, undo)

    def take_notices(self, session: str) -> list[str]:
        """Return the word that was left for a conversation, once."""
        waiting = "session = ? AND notice IS NOT NULL"
        found = self._rows(f"SELECT id, notice FROM actions WHERE {waiting} ORDER BY rowid", session)
        for undo, _ in found:
            self._rows("UPDATE actions SET notice = NULL WHERE id = ?", undo)
        return [notice for _, notice in found]

    def runs(self) -> list[str]:
        """List this store's runs that have anything here."""
        return [run for (run,) in self._rows("SELECT id FROM actions WHERE id = run AND store = ?", self._store)]

    def room(self, keeping: str) -> int:
        """Return the bytes that may still be added, having dropped the oldest runs but `keeping` if few are left."""
        while (room := MAX_BYTES - self._size()) < MAX_BYTES // 4:
            older = [
                run
                for (run,) in self._rows("SELECT id FROM actions WHERE id = run AND id <> ? ORDER BY rowid", keeping)
            ]
            self.forget(older[: len(older) // 4 + 1])
            if not older:
                return max(0, MAX_BYTES - self._size())
        return room

    def forget(self, runs: Iterable[str]) -> None:
        """Delete all that was kept for these runs and their undos, and overwrite it on the disk."""
        with self.transaction():
            sql = "DELETE FROM actions WHERE run = ? RETURNING id, end_mark"
            gone = [row for run in runs for row in self._rows(sql, run)]
            for table in ("changes", "commits"):
                self._db.executemany(f"DELETE FROM {table} WHERE action = ?", ((id,) for id, _ in gone))
            self._rows("DELETE FROM start_files WHERE list NOT IN (SELECT coalesce(start_files, '') FROM actions)")
            self._rows(
                "DELETE FROM contents WHERE id IN (SELECT id FROM contents EXCEPT SELECT old_content FROM changes"
                " EXCEPT SELECT new_content FROM changes EXCEPT SELECT content FROM start_files)"
            )
            marks = {mark for _, mark in gone} - {mark for (mark,) in self._rows("SELECT end_mark FROM actions")}
        for mark in marks:
            if self.folder and mark:
                (self.folder / mark).unlink(missing_ok=True)
        with self._lock:
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def _prepare(self) -> None:
        found = self._rows("PRAGMA user_version")[0][0]
        if found > FORMAT:
            raise StoreError(f"The files kept in {self.folder} are from a newer blueclaw. Upgrade blueclaw.")
        self._db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
        if not found:
            self._db.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                f"BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"
            )

    def _size(self) -> int:
        return int(self._rows("PRAGMA page_count")[0][0] * self._rows("PRAGMA page_size")[0][0])

    def _newest_action(self, where: str, *values: object) -> Action | None:
        sql = "SELECT id, run, session, workspace, project, end_mark FROM actions WHERE store = ?"
        for id, run, session, workspace, project, mark in self._rows(
            f"{sql} AND {where} ORDER BY rowid DESC LIMIT 1", self._store, *values
        ):
            folder = Path(os.fsdecode(project)) if project else None
            return Action(id, run, session, Path(os.fsdecode(workspace)), folder, mark)
        return None

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()


def forget(home: Path | None, store: str, runs: list[str]) -> None:
    """Delete the files that were kept for purged runs."""
    if not (home and runs and (home / FOLDER / FILE).exists()):
        return
    try:
        with closing(Snapshots(home, store)) as snapshots:
            snapshots.forget(runs)
    except sqlite3.Error as error:
        raise StoreError(
            f"The runs are purged, but not the files kept for their undo: {error}. Delete {home / FOLDER}."
        ) from None
