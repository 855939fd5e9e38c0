"""Reads a workspace's files into the snapshots, and writes versions back, byte for byte and never through a link."""

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from blueclaw.agent.watching import FileStamp, stamp_of
from blueclaw.atomic import replace_file
from blueclaw.store.snapshots import ABSENT, NOT_KEPT, Snapshots, Version, content_id

MAX_FILE_BYTES = 100_000_000
LARGE_BYTES = 1_000_000
STEP_BYTES = 500_000_000


class VersionReader:
    """Takes versions of files, and keeps their contents for as long as a budget lasts."""

    def __init__(self, root: Path, snapshots: Snapshots, budget: int = STEP_BYTES) -> None:
        self._root, self._snapshots = root, snapshots
        self._budget, self._left = budget, budget

    def stamp(self, path: str, folders: dict[str, bool] | None = None) -> FileStamp | None:
        """Return a path's stamp. Given `folders`, a cache, a path that lies behind a link counts as absent."""
        if folders is not None and not _is_real_folder(self._root, os.path.dirname(path), folders):
            return None
        return stamp_of(f"{self._root}/{path}")

    def version(self, path: str, stamp: FileStamp | None, keep: bool = True) -> Version:
        """Return the version of a path that has this stamp."""
        if stamp is None:
            return ABSENT
        if not (stat.S_ISREG(stamp.mode) or stat.S_ISLNK(stamp.mode)):
            return Version(stamp.mode)
        # Large files get only half of the budget, so that build output cannot crowd out source.
        room = self._left - self._budget // 2 if stamp.size > LARGE_BYTES else self._left
        data = self._data(path, stamp) if stamp.size <= min(room, MAX_FILE_BYTES) else None
        if data is None:
            return not_kept(stamp)
        version = Version(stamp.mode, content_id(data))
        if keep:
            self._left -= len(data)
            self._snapshots.keep(version.content or "", data)
        return version

    def _data(self, path: str, stamp: FileStamp) -> bytes | None:
        with suppress(OSError):
            if stat.S_ISLNK(stamp.mode):
                return os.fsencode(os.readlink(f"{self._root}/{path}"))
            with open(os.open(f"{self._root}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                if os.fstat(file.fileno()).st_ino == stamp.inode:
                    return file.read()
        return None


def not_kept(stamp: FileStamp) -> Version:
    """Return a version by which a file can be recognised, but not restored."""
    return Version(stamp.mode, f"{NOT_KEPT}{stamp.size}:{stamp.inode}:{stamp.modified}")


def write_versions(root: Path, wanted: Mapping[str, Version], read: Callable[[str], bytes | None]) -> dict[str, str]:
    """Make each path the wanted version, with `read` for the contents. Returns why, for those where that failed."""
    failures: dict[str, str] = {}
    paths = sorted(wanted, key=lambda path: path.count("/"))
    modes = _open_folders(root, paths)

    def attempt(path: str, action: Callable[[Path, Version], None]) -> None:
        try:
            if path not in failures:
                action(root / path, wanted[path])
        except OSError as error:
            failures[path] = (error.strerror or str(error)).lower()

    def clear(target: Path, version: Version) -> None:
        if os.path.realpath(target.parent) != str(target.parent) or not os.path.lexists(target):
            return
        if stat.S_ISDIR(target.lstat().st_mode):
            if not stat.S_ISDIR(version.mode):
                _remove_folder(target)
        elif not version.content:
            target.unlink()

    def make(target: Path, version: Version) -> None:
        if os.path.realpath(target.parent) != str(target.parent):
            raise OSError("its folder is now a link")
        target.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISDIR(version.mode):
            target.mkdir(exist_ok=True)
            modes[target] = version.mode
        elif (data := read(version.content) if version.content else None) is None:
            raise OSError("its content was not kept")
        else:
            replace_file(target, data, version.mode)

    for path in reversed(paths):
        attempt(path, clear)
    for path in paths:
        if wanted[path] != ABSENT:
            attempt(path, make)
    for folder in sorted(modes, reverse=True):
        with suppress(OSError):
            if os.path.realpath(folder) == str(folder) and folder.is_dir():
                folder.chmod(stat.S_IMODE(modes[folder]))
    return failures


def _remove_folder(folder: Path) -> None:
    """Remove a folder that is empty but for Python's cache of the files that were in it."""
    cache = folder / "__pycache__"
    if os.listdir(folder) == [cache.name] and not cache.is_symlink():
        for compiled in cache.glob("*.pyc"):
            compiled.unlink()
        cache.rmdir()
    folder.rmdir()


def _open_folders(root: Path, paths: list[str]) -> dict[Path, int]:
    """Make the read-only folders that hold these paths writable, and return the modes that they had."""
    modes = {}
    for folder in sorted({root / os.path.dirname(path) for path in paths}):
        with suppress(OSError):
            mode = folder.lstat().st_mode
            if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU and os.path.realpath(folder) == str(folder):
                folder.chmod(mode | stat.S_IRWXU)
                modes[folder] = mode
    return modes


def _is_real_folder(root: Path, folder: str, known: dict[str, bool]) -> bool:
    if folder not in known:
        known[folder] = os.path.realpath(root / folder) == str(root / folder)
    return known[folder]
