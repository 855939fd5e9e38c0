"""What one step does to files: it keeps each as it was before the write, and compares when the step ends."""

import hashlib
import re
import sqlite3
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from blueclaw.agent.snapshots.files import STEP_BYTES, VersionReader
from blueclaw.agent.watching import FileStamp, walk
from blueclaw.agent.workspace import Workspace, is_env_file
from blueclaw.diffs import hunks_between
from blueclaw.errors import Warn
from blueclaw.record.events import FileChange
from blueclaw.record.messages import Json
from blueclaw.record.searchable import values_in
from blueclaw.store.snapshots import ABSENT, Snapshots, Version

MAX_CHANGES = 1_000
MAX_COMPARED_BYTES = 8_000_000
MAX_DIFF_CHARACTERS, STEP_DIFF_CHARACTERS = 500_000, 2_000_000


class Written(NamedTuple):
    """A path as it was before the step first wrote it."""

    number: int  # of its row in the snapshots
    version: Version
    stamp: FileStamp | None
    uncertain: bool = False


class Compared(NamedTuple):
    """The changes for a step's record, and whether there may be more."""

    changes: tuple[FileChange, ...]
    partial: bool


class StepChanges:
    """The paths that one step writes, from the workspace's root."""

    def __init__(
        self, workspace: Workspace, snapshots: Snapshots, run: str, step: str, redact: Callable[[str], str], warn: Warn
    ) -> None:
        self._workspace, self._snapshots, self._run, self._step, self._redact = workspace, snapshots, run, step, redact
        self._written: dict[str, Written] = {}
        self._moved: set[str] = set()
        self._warn = warn
        self._scan: int | None = None
        self._partial = False
        self._reader: VersionReader | None = None
        self._lock = threading.RLock()

    def before_write(self, path: str | None, is_moved: bool = False) -> None:
        """Keep a path that is about to change. One that is renamed, or renamed onto, takes all below it along."""
        with self._lock, self._despite_failure():
            if path is None:
                self._partial = True
            elif path and (is_moved or path not in self._written):
                self._files()
                with self._snapshots.transaction():
                    self._keep(path)
                    if is_moved:
                        for below in self._below(path):
                            self._keep(below)
                        self._moved.add(path)

    def begin_scan(self) -> None:
        """Store a marker by which an undo can still find this step's changes if blueclaw is killed."""
        self._scan = self._snapshots.begin_change(self._run, self._step, "", ABSENT)

    def after_write(self, path: str, old: Version, stamp: FileStamp | None, uncertain: bool) -> None:
        """Note a change that was seen only afterwards."""
        with self._lock, self._despite_failure():
            if path not in self._written:
                number = self._snapshots.begin_change(self._run, self._step, path, old, uncertain=uncertain)
                self._written[path] = Written(number, old, stamp, uncertain)
                if is_env_file(path.rpartition("/")[2]) and old == ABSENT and not uncertain:
                    self._workspace.end_own_write(self._workspace.root / path)

    def wrote(self, path: str) -> bool:
        """Say whether the step wrote a path, or tried to."""
        with self._lock:
            return path in self._written or self._is_in_moved(path)

    def compare(self) -> Compared:
        """Keep what is now at each written path, and return the changes since the last call."""
        with self._despite_failure():
            return self._compare()
        return Compared((), True)

    @contextmanager
    def _despite_failure(self) -> Iterator[None]:
        """Turn a failure to keep files into a warning. On a full disk, this step may be the one that frees space."""
        try:
            yield
        except sqlite3.Error as error:
            if not self._partial:
                self._warn(f"Some changes of a step could not be kept for undo: {error}.")
            self._partial = True

    def _compare(self) -> Compared:
        with self._lock:
            if self._scan is not None:
                self._snapshots.end_change(self._scan, None)
                self._scan = None
            if not self._written:
                return Compared((), self._partial)
            reader, folders = self._files(), dict[str, bool]()
            changed: list[tuple[str, Written, Version]] = []
            with self._snapshots.transaction():
                for below in [below for path in self._moved for below in self._below(path)]:
                    self._keep(below)
                for path, old in sorted(self._written.items()):
                    stamp = reader.stamp(path, folders)
                    new = reader.version(path, stamp)
                    if _is_same_file(old.stamp, stamp) and not new.is_kept:
                        new = Version(new.mode, old.version.content)
                    self._snapshots.end_change(old.number, None if new == old.version else new)
                    rewritten = not _is_same_file(old.stamp, stamp)
                    if (new != old.version or rewritten) and (old.version.content or new.content):
                        changed.append((path, old, new))
                    if is_env_file(path.rpartition("/")[2]) and not old.uncertain:
                        self._workspace.end_own_write(self._workspace.root / path)
            self._written, self._moved = {}, set()
        changes, room = [], STEP_DIFF_CHARACTERS
        for path, old, new in changed[:MAX_CHANGES]:
            changes.append(self._file_change(path, old, new, min(room, MAX_DIFF_CHARACTERS)))
            room -= len(changes[-1].diff or "")
        return Compared(tuple(changes), self._partial or len(changed) > MAX_CHANGES)

    def _files(self) -> VersionReader:
        if self._reader is None:
            budget = min(STEP_BYTES, self._snapshots.room(keeping=self._run))
            self._reader = VersionReader(self._workspace.root, self._snapshots, budget)
        return self._reader

    def _keep(self, path: str) -> None:
        if path in self._written:
            return
        if is_env_file(path.rpartition("/")[2]) and not self._workspace.begin_own_write(self._workspace.root / path):
            return
        # All that was in a renamed folder is noted already, so anything else in it has come since.
        stamp = None if self._is_in_moved(path) else self._files().stamp(path)
        version = self._files().version(path, stamp)
        self._written[path] = Written(
            self._snapshots.begin_change(self._run, self._step, path, version), version, stamp
        )

    def _below(self, path: str) -> list[str]:
        stamp = self._files().stamp(path, {})
        is_folder = stamp and stat.S_ISDIR(stamp.mode)
        return [below for below, _ in walk(str(self._workspace.root), path)] if is_folder else []

    def _is_in_moved(self, path: str) -> bool:
        while self._moved and (path := path.rpartition("/")[0]):
            if path in self._moved:
                return True
        return False

    def _file_change(self, path: str, old: Written, new: Version, room: int) -> FileChange:
        before = self._content(old.version) if room > 0 else None
        after = self._content(new)
        digest = hashlib.sha256(after).hexdigest() if after is not None and stat.S_ISREG(new.mode) else None
        diff = None
        if before is not None and after is not None and not is_env_file(path.rpartition("/")[2]):
            diff = self._diff(before, after, room)
        return FileChange(
            path.encode(errors="surrogateescape").decode(errors="backslashreplace"),
            "created" if not old.version.content else "changed" if new.content else "deleted",
            digest,
            diff,
            uncertain=old.uncertain,
        )

    def _content(self, version: Version) -> bytes | None:
        return self._snapshots.read(version.content, MAX_COMPARED_BYTES) if version.content else b""

    def _diff(self, before: bytes, after: bytes, room: int) -> str | None:
        if b"\0" in before[:8000] + after[:8000] or abs(len(before) - len(after)) > room:
            return None
        # Each side is redacted whole: a hunk may hold the middle of a secret, without what shows it to be one.
        diff = hunks_between(*(self._redact(data.decode(errors="backslashreplace")) for data in (before, after)))
        return diff if len(diff) <= room else None


def names_file(given: Json, path: str) -> bool:
    """Say whether a step's input holds the last part of a path as a whole name."""
    name, text = path.rpartition("/")[2], "\n".join(values_in(given))
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text))


def _is_same_file(old: FileStamp | None, new: FileStamp | None) -> bool:
    """Say whether nothing but its mode can have changed."""
    return bool(old and new and (old.size, old.inode, old.modified) == (new.size, new.inode, new.modified))
