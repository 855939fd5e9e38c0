"""The glance's small files, which several processes read and replace at once."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")
Stamp = tuple[int, int]  # a file's size, and the time of its last change
NO_FILE: Stamp = (0, 0)


def glance_folder(home: Path, name: str = "") -> Path:
    """Made if need be, and readable by its owner alone."""
    with suppress(OSError):
        for folder in (home, home / "glance", home / "glance" / name):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home / "glance" / name


def stamp(path: str | Path) -> Stamp:
    try:
        stat = os.stat(path)
    except (OSError, ValueError):
        return NO_FILE
    return stat.st_size, stat.st_mtime_ns // 1000


def names_in(folder: str | Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def replace_file(path: Path, data: bytes, mode: int = 0o600, durable: bool = False) -> None:
    """A reader meets the old content or the new, also after a full disk."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def load(path: Path, kind: type[T]) -> T | None:
    """What is missing, damaged or another version's is worked out again."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.MsgspecError):
        return None


def save(path: Path, value: object) -> bool:
    try:
        replace_file(path, msgspec.msgpack.encode(value))
    except OSError:
        return False
    return True


@contextmanager
def locked(path: Path, patience: float) -> Iterator[bool]:
    """Says whether the lock was had in time. SQLite's lock works on every system, and between threads."""
    try:
        connection = sqlite3.connect(path, timeout=patience, isolation_level=None)
    except sqlite3.Error:
        yield False
        return
    with closing(connection):
        with suppress(sqlite3.Error):
            connection.executescript("PRAGMA journal_mode=OFF; BEGIN IMMEDIATE")
        yield connection.in_transaction
