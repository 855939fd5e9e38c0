"""Opens another program's SQLite database without writing to it or beside it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from blueclaw.sources.base import Unreadable, stamp_of


@contextmanager
def opened_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a database for reading one moment of it. SQLite's errors become Unreadable."""
    # With no log, nothing has it open, and a reader that took it for changeable would leave a log behind.
    mode = "mode=ro" if os.path.exists(f"{path.resolve()}-wal") or not _uses_log(path) else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, isolation_level=None)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise Unreadable(str(error)) from None


def database_stamp(path: str) -> str:
    """Return a stamp that also changes with the write-ahead log, where new rows are at first."""
    with suppress(FileNotFoundError):
        return f"{stamp_of(path)}:{stamp_of(f'{os.path.realpath(path)}-wal')}"
    return stamp_of(path)


def is_database(path: Path, tables: tuple[str, ...]) -> bool:
    """Tell whether a file is a database with these tables."""
    if not _header(path).startswith(b"SQLite format 3\0"):
        return False
    with opened_database(path) as database:
        return {name for (name,) in database.execute("SELECT name FROM sqlite_master")}.issuperset(tables)


def _uses_log(path: Path) -> bool:
    return _header(path)[18:19] == b"\2"


def _header(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(20)
    return b""
