"""The glance's small files, which several processes read and replace at once."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec

from blueclaw.atomic import replace_file

T = TypeVar("T")
GUARD, CONVERSATIONS = "guard", "conversations"  # two of the glance's folders


def glance_folder(home: Path, name: str = "") -> Path:
    """Return a folder of the glance, made if need be, and readable by its owner alone."""
    with suppress(OSError):
        for folder in (home, home / "glance", home / "glance" / name):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home / "glance" / name


def name_for(session_id: str) -> str:
    """Return a file name for a conversation, whatever its id holds."""
    return sha256(session_id.encode()).hexdigest()[:24]


def remove(*paths: Path) -> None:
    """Delete files and whole folders, as far as that can be done."""
    import shutil  # seldom needed, and slow to load

    for path in paths:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()


def load(path: Path, kind: type[T]) -> T | None:
    """Read a saved value, or None if it is missing, damaged or another version's."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.MsgspecError):
        return None


def save(path: Path, value: object) -> bool:
    """Write a value, and say whether that worked."""
    try:
        replace_file(path, msgspec.msgpack.encode(value))
    except OSError:
        return False
    return True


@contextmanager
def locked(path: Path, patience: float) -> Iterator[bool]:
    """Take a lock, and yield whether it was had in time. SQLite's works on every system, and between threads."""
    try:
        connection = sqlite3.connect(path, timeout=patience, isolation_level=None)
    except sqlite3.Error:
        yield False
        return
    with closing(connection):
        with suppress(sqlite3.Error):
            connection.executescript("PRAGMA journal_mode=OFF; BEGIN IMMEDIATE")
        yield connection.in_transaction
