"""Follows the files in a folder as they come, change and go, whoever writes them."""

import os
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

UNWATCHED = frozenset(
    {".git", "node_modules", ".venv", "venv", "__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
NOTIFY_ABOVE = 300  # for fewer entries than this, listing them all is as quick
SETTLED_NS = 2 * 10**9  # a time more recent than this may stay the same through another change


class FileStamp(NamedTuple):
    """What shows that a file has changed, without reading it. A folder has only its mode."""

    mode: int
    size: int = 0
    inode: int = 0
    modified: int = 0
    touched: int = 0


def stamp_of(path: Path | str) -> FileStamp | None:
    """Return a path's stamp, or None if nothing is there."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return FileStamp(status.st_mode)
    return FileStamp(status.st_mode, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


SOME_FOLDER = FileStamp(stat.S_IFDIR)


def walk(root: str, top: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each entry below `top`, with its path from `root`. Links and the unwatched folders are not entered."""
    waiting = [f"{top}/" if top else ""]
    while waiting:
        folder = waiting.pop()
        with suppress(OSError), os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                if entry.name not in UNWATCHED:
                    yield folder + entry.name, entry
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(f"{folder}{entry.name}/")


class FolderWatcher:
    """Keeps a listing of a folder's tree. On Linux the kernel says which entries to look at again."""

    def __init__(self, root: str, wanted: Callable[[str], bool] | None = None) -> None:
        """With `wanted`, only files with such names are followed, and only as they come and go."""
        self.files: dict[str, FileStamp] = {}  # by path from the root
        self._root, self._wanted = root, wanted
        self._listings: dict[str, dict[str, FileStamp]] = {"": {}}
        self._polled: dict[str, int | None] = {"": None}  # folders that the kernel does not watch, with their times
        self._watches: dict[int, str] = {}
        self._notifier: Any = None
        self._may_notify, self._entries_seen = sys.platform == "linux", 0

    def look(self) -> dict[str, FileStamp | None]:
        """Return the paths that differ from the last look, each with its stamp of then."""
        earlier: dict[str, FileStamp | None] = {}
        waiting = self._suspects()
        self._entries_seen = 0
        while waiting:
            folder, names = waiting.pop()
            if folder not in self._listings:
                continue
            listing = self._listings[folder]
            found = self._list(folder) if names is None else self._stamps(folder, names)
            for name in listing.keys() | found.keys() if names is None else names:
                old, new = listing.get(name), found.get(name)
                was_folder, is_folder = bool(old and stat.S_ISDIR(old.mode)), bool(new and stat.S_ISDIR(new.mode))
                # A folder that the kernel names may be another one of the same name.
                if old == new and not (is_folder and names is not None):
                    continue
                if was_folder:
                    self._forget(f"{folder}{name}/", earlier)
                if is_folder:
                    self._listings[f"{folder}{name}/"] = {}
                    waiting.append((f"{folder}{name}/", None))
                self._note(folder, name, new, earlier)
            if self._may_notify and self._entries_seen > NOTIFY_ABOVE:
                self._start_notifier()
                waiting += [(polled, None) for polled in self._polled]
        return {path: stamp for path, stamp in earlier.items() if stamp != self.files.get(path)}

    def close(self) -> None:
        """Give the kernel's watches back."""
        if self._notifier:
            self._notifier.close()
        self._notifier, self._may_notify = None, False
        self._polled = dict.fromkeys(self._listings)

    def _note(self, folder: str, name: str, stamp: FileStamp | None, earlier: dict[str, FileStamp | None]) -> None:
        path = folder + name
        earlier.setdefault(path, self.files.pop(path, None))
        if stamp is None:
            del self._listings[folder][name]
        else:
            self._listings[folder][name] = stamp
            if stamp is not SOME_FOLDER:
                self.files[path] = stamp

    def _forget(self, top: str, earlier: dict[str, FileStamp | None]) -> None:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            self._polled.pop(folder, None)
            for name, stamp in self._listings.pop(folder, {}).items():
                earlier.setdefault(folder + name, self.files.pop(folder + name, None))
                if stat.S_ISDIR(stamp.mode):
                    waiting.append(f"{folder}{name}/")

    def _suspects(self) -> list[tuple[str, Collection[str] | None]]:
        """List the folders to look at again, each with the names in question, or None for all."""
        named: dict[str, set[str]] = defaultdict(set)
        while self._notifier and (events := self._notifier.read(timeout=0)):
            for event in events:
                if event.wd == -1:  # the queue overflowed
                    self._polled = dict.fromkeys(self._listings)
                elif event.name and event.wd in self._watches:
                    named[self._watches[event.wd]].add(event.name)
        changed = [folder for folder, at in self._polled.items() if at is None or at != self._settled_time(folder)]
        return [*named.items(), *((folder, None) for folder in changed)]

    def _settled_time(self, folder: str) -> int | None:
        with suppress(OSError):
            at = os.stat(f"{self._root}/{folder}").st_ctime_ns
            return at if time.time_ns() - at > SETTLED_NS else None
        return None

    def _start_notifier(self) -> None:
        import inotify_simple

        flags = inotify_simple.flags
        self._may_notify = False
        self._events = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        if not self._wanted:
            self._events |= flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
        with suppress(OSError):
            self._notifier = inotify_simple.INotify()

    def _watch(self, folder: str) -> None:
        if self._notifier:
            with suppress(OSError):  # out of watches, perhaps
                self._watches[self._notifier.add_watch(f"{self._root}/{folder}", self._events)] = folder
                self._polled.pop(folder, None)
                return
        # A folder's time shows that files came or went, but not that one was edited.
        self._polled[folder] = self._settled_time(folder) if self._wanted else None

    def _list(self, folder: str) -> dict[str, FileStamp]:
        self._watch(folder)
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(f"{self._root}/{folder}") as listed:
            entries = list(listed)
        self._entries_seen += len(entries)
        if not self._wanted:
            return self._stamps(folder, [entry.name for entry in entries])
        found = self._stamps(folder, [entry.name for entry in entries if self._wanted(entry.name)])
        folders = (entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
        return found | {name: SOME_FOLDER for name in folders if name not in UNWATCHED}

    def _stamps(self, folder: str, names: Collection[str]) -> dict[str, FileStamp]:
        found = {}
        for name in names:
            if (stamp := stamp_of(f"{self._root}/{folder}{name}")) is None:
                continue
            if not stat.S_ISDIR(stamp.mode):
                if not self._wanted or self._wanted(name):
                    found[name] = stamp
            elif name not in UNWATCHED:
                found[name] = SOME_FOLDER if self._wanted else stamp
        return found
