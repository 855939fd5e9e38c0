"""Sees which of the workspace's files a step creates, changes or deletes."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from blueclaw.record.events import FileChange

UNWATCHED = frozenset(
    {".git", "node_modules", ".venv", "venv", "__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
MAX_FILES = 200_000
MAX_CHANGES = 1_000
MAX_HASHED_BYTES = 8_000_000
NOTIFY_ABOVE = 300  # for fewer files than this, looking at them all is as quick

Stamp = tuple[int, int, int, int]
Listing = dict[str, Stamp | None]  # None marks a folder


class ChangeWatcher:
    """Compares listings of folders. On Linux the kernel says which folders to list again."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[str, Listing] = {"": {}}
        self._count = 0
        self._notifier: Any = None
        self._watches: dict[int, str] = {}
        self._may_notify = sys.platform == "linux"
        self._skipped = False

    def files(self, at_most: int) -> list[str] | None:
        """Every file's path, or None if there are more."""
        if not self._listings[""]:
            self.look(give_up_above=at_most)
        else:
            self.look()
        if self._count > at_most:
            return None
        return sorted(folder + name for folder, names in self._listings.items() for name in names if names[name])

    def look(self, give_up_above: int = MAX_FILES) -> list[tuple[str, Any]]:
        """What differs from the last look."""
        found: list[tuple[str, Any]] = []
        self._limit = give_up_above
        for folder in self._suspects():
            if folder in self._listings:
                found.extend(self._relist(folder))
        return found

    def changes(self) -> tuple[tuple[FileChange, ...], bool]:
        """What differs from the last look, and whether that may not be all."""
        found = sorted(self.look())
        changes = tuple(
            FileChange(_printable(path), change, None if change == "deleted" else digest(self._root / path))
            for path, change in found[:MAX_CHANGES]
        )
        return changes, len(found) > MAX_CHANGES or self._skipped

    def close(self) -> None:
        if self._notifier:
            self._notifier.close()
        self._notifier, self._may_notify = None, False

    def _suspects(self) -> list[str]:
        if self._notifier:
            events = []
            while batch := self._notifier.read(timeout=0):
                events += batch
            if all(event.wd != -1 for event in events) and not self._skipped:  # -1: the queue overflowed
                return sorted({self._watches[event.wd] for event in events if event.wd in self._watches})
        elif self._may_notify and self._count > NOTIFY_ABOVE:
            import inotify_simple

            try:
                self._notifier = inotify_simple.INotify()
            except OSError:
                self.close()
            for folder in list(self._listings):
                self._watch(folder)
        self._skipped = False
        return sorted(self._listings)

    def _watch(self, folder: str) -> None:
        if not self._notifier:
            return
        from inotify_simple import flags

        changes = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
        try:
            watch = self._notifier.add_watch(self._root / folder, changes | flags.MOVED_FROM | flags.MOVED_TO)
            self._watches[watch] = folder
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        except OSError:  # out of watches
            self.close()

    def _relist(self, top: str) -> Iterator[tuple[str, str]]:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            if self._count > self._limit and not self._listings[folder]:
                self._skipped = True
                continue
            self._watch(folder)
            old, new = self._listings[folder], self._list(folder)
            self._listings[folder] = new
            self._count += len(new) - len(old)
            if old == new:
                continue
            for name in old.keys() | new.keys():
                path, before, after = folder + name, old.get(name), new.get(name)
                was_folder, is_folder = name in old and not before, name in new and not after
                if was_folder and not is_folder:
                    yield from self._forget(f"{path}/")
                if is_folder and not was_folder:
                    self._listings[f"{path}/"] = {}
                    waiting.append(f"{path}/")
                if before != after:
                    yield path, "changed" if before and after else "created" if after else "deleted"

    def _forget(self, top: str) -> Iterator[tuple[str, str]]:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            for name, stamp in self._listings.pop(folder, {}).items():
                self._count -= 1
                if stamp:
                    yield folder + name, "deleted"
                else:
                    waiting.append(f"{folder}{name}/")

    def _list(self, folder: str) -> Listing:
        listing: Listing = {}
        with suppress(OSError), os.scandir(os.path.join(self._root, folder)) as entries:
            for entry in entries:
                with suppress(OSError):
                    if not entry.is_dir(follow_symlinks=False):
                        stat = entry.stat(follow_symlinks=False)
                        listing[entry.name] = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino)
                    elif entry.name not in UNWATCHED:
                        listing[entry.name] = None
        return listing


def digest(path: Path) -> str | None:
    """None for anything but a regular file of modest size."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_HASHED_BYTES:
            return hashlib.sha256(path.read_bytes()).hexdigest()
    return None


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
