"""A SQLite connection that threads can share, whose failures say what to do about them."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from blueclaw import __version__
from blueclaw.errors import BlueclawError
from blueclaw.store.migrations import MIGRATIONS

BUSY_SECONDS = 60
ADVICE = {
    sqlite3.SQLITE_FULL: "The disk is full. All that was recorded before is intact; free some space.",
    sqlite3.SQLITE_IOERR: "The disk may be full or failing. All that was recorded before is intact.",
    sqlite3.SQLITE_BUSY: f"Another process has held it for {BUSY_SECONDS} s. Try again when that is done.",
    sqlite3.SQLITE_READONLY: "It is read-only. Fix its permissions, or set BLUECLAW_HOME to another folder.",
    sqlite3.SQLITE_CANTOPEN: "Check the folder's permissions and free space, or set BLUECLAW_HOME.",
    sqlite3.SQLITE_CORRUPT: "It is damaged. Restore a copy, or salvage it with `sqlite3 FILE .recover`.",
    sqlite3.SQLITE_NOTADB: "It is not a database. Move it away, or set BLUECLAW_HOME to another folder.",
}


class StoreError(BlueclawError):
    pass


class Database:
    def __init__(self, path: Path | None) -> None:
        """With no path, the database lives in memory."""
        self.path = path
        self._lock = threading.RLock()
        with self._guarded():
            if path:
                _create_private(path)
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            if self._version() < len(MIGRATIONS):
                self._migrate()
            self._connection.executescript(
                "PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON; PRAGMA temp_store=MEMORY;"
                "PRAGMA cache_size=-32000; PRAGMA journal_size_limit=16000000"
            )

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(sql, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._explained(error) from error

    def rows_meanwhile(self, sql: str, values: Sequence[Any]) -> Callable[[], list[Any]]:
        """Starts a long query on another core. Call the result for its rows."""
        found: list[list[Any]] = []

        def ask(path: Path) -> None:
            with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as other:
                found.append(other.execute(sql, values).fetchall())

        if self.path is None:
            return lambda: self.rows(sql, values)
        thread = threading.Thread(target=ask, args=(self.path,), daemon=True)
        thread.start()

        def result() -> list[Any]:
            thread.join()
            return found[0] if found else self.rows(sql, values)  # which explains the failure

        return result

    def value(self, sql: str, values: Sequence[Any] = ()) -> Any:
        rows = self.rows(sql, values)
        return rows[0][0] if rows else None

    def insert(self, sql: str, values: Sequence[Any]) -> int:
        """Returns the new row's number, or 0 if it was ignored."""
        with self._guarded():
            cursor = self._connection.execute(sql, values)
            return (cursor.rowcount and cursor.lastrowid) or 0

    def many(self, sql: str, values: Iterable[Sequence[Any]]) -> int:
        """Returns the number of rows changed."""
        with self._lock:
            try:
                return self._connection.executemany(sql, values).rowcount
            except sqlite3.DatabaseError as error:
                raise self._explained(error) from error

    def script(self, sql: str) -> None:
        with self._guarded():
            self._connection.executescript(sql)

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        with self._guarded():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._connection.commit()
            finally:
                self._connection.rollback()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _version(self) -> int:
        version: int = self._connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise StoreError(
                f"The store {self.path} was written by a newer blueclaw (format {version}; version "
                f"{__version__} reads up to {len(MIGRATIONS)}). It was left as it is. Upgrade blueclaw."
            )
        return version

    def _migrate(self) -> None:
        self._enter_wal_mode()
        for number, statements in enumerate(MIGRATIONS, 1):
            with self.transaction():
                if self._version() < number:  # another process may have got here first
                    for statement in statements:
                        self._connection.execute(statement)
                    self._connection.execute(f"PRAGMA user_version={number}")

    def _enter_wal_mode(self) -> None:
        # This switch ignores the busy timeout when several processes make it at once.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; PRAGMA journal_mode=WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.DatabaseError as error:
                raise self._explained(error) from error

    def _explained(self, error: sqlite3.DatabaseError) -> StoreError:
        advice = ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
        return StoreError(f"Cannot use the store {self.path}: {error}. {advice}".strip())


def _create_private(path: Path) -> None:
    if path.exists():
        return  # closing any descriptor of an open database would drop this process's locks on it
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(path.parent.iterdir()):
            path.parent.chmod(0o700)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        pass
    except OSError as error:
        advice = ADVICE[sqlite3.SQLITE_CANTOPEN]
        raise StoreError(f"Cannot create the store {path}: {error.strerror}. {advice}") from error
