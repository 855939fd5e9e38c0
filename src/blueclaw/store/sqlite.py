"""The default database: one SQLite file, whose failures say what to do about them."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from blueclaw.store.codec import key_hash
from blueclaw.store.database import BUSY_SECONDS, Database, StoreError, Values, make_private_folder
from blueclaw.store.migrations.sqlite import MIGRATIONS
from blueclaw.store.people import this_user

FILE_NAME = "store.db"
ADVICE = {
    sqlite3.SQLITE_FULL: "The disk is full. All that was recorded before is intact; free some space.",
    sqlite3.SQLITE_IOERR: "The disk may be full or failing. All that was recorded before is intact.",
    sqlite3.SQLITE_BUSY: f"Another process has held it for {BUSY_SECONDS} s. Try again when that is done.",
    sqlite3.SQLITE_READONLY: "It is read-only. Fix its permissions, or set BLUECLAW_HOME to another folder.",
    sqlite3.SQLITE_CANTOPEN: "Check the folder's permissions and free space, or set BLUECLAW_HOME.",
    sqlite3.SQLITE_CORRUPT: "It is damaged. Restore a copy, or salvage it with `sqlite3 FILE .recover`.",
    sqlite3.SQLITE_NOTADB: "It is not a database. Move it away, or set BLUECLAW_HOME to another folder.",
}


class Sqlite(Database):
    def __init__(self, home: Path | None) -> None:
        """With no home, the database lives in memory."""
        self._home, self._path = home, home / FILE_NAME if home else None
        self.name = str(self._path)
        self._lock = threading.RLock()
        with self._guarded():
            if self._path:
                _create_private(self._path)
            self._connection = sqlite3.connect(
                self._path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            if self._version() < len(MIGRATIONS):
                self._migrate()
            self._connection.executescript(
                "PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON; PRAGMA temp_store=MEMORY;"
                "PRAGMA cache_size=-32000; PRAGMA journal_size_limit=16000000"
            )

    def rows(self, sql: str, values: Values = ()) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(*_with_lists(sql, values)).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._explained(error) from error

    def rows_meanwhile(self, sql: str, values: Values) -> Callable[[], list[Any]]:
        found: list[list[Any]] = []

        def ask(path: Path) -> None:
            with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as other:
                found.append(other.execute(*_with_lists(sql, values)).fetchall())

        if self._path is None:
            return super().rows_meanwhile(sql, values)
        thread = threading.Thread(target=ask, args=(self._path,), daemon=True)
        thread.start()

        def result() -> list[Any]:
            thread.join()
            return found[0] if found else self.rows(sql, values)  # which explains the failure

        return result

    def many(self, sql: str, values: Sequence[Values]) -> None:
        if values:
            with self._guarded():
                self._connection.executemany(sql, values)

    def add(self, table: str, columns: str, rows: Sequence[Values]) -> None:
        self.many(f"INSERT OR IGNORE INTO {table} ({columns}) VALUES (?{',?' * columns.count(',')})", rows)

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

    @contextmanager
    def exclusive(self, job: str, wait: bool = False) -> Iterator[bool]:
        import fcntl

        with open(self._home / f"{key_hash(job) % 2**32:08x}.lock" if self._home else os.devnull, "w") as lock:
            is_ours = False
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                is_ours = True
            yield is_ours

    def scrub(self) -> None:
        with self._guarded():
            self._connection.executescript(
                "INSERT INTO search (search) VALUES ('optimize'); PRAGMA incremental_vacuum;"
                "PRAGMA wal_checkpoint(TRUNCATE)"
            )

    def damage(self) -> str | None:
        verdict: str = self.value("PRAGMA quick_check(1)")
        return None if verdict == "ok" else verdict

    def another(self) -> Database:
        return Sqlite(self._home)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _version(self) -> int:
        version: int = self._connection.execute("PRAGMA user_version").fetchone()[0]
        self.refuse_newer(version, len(MIGRATIONS))
        return version

    def _migrate(self) -> None:
        self._enter_wal_mode()
        self._connection.create_function("this_user", 0, this_user, deterministic=True)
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
        return StoreError(f"Cannot use the store {self.name}: {error}. {advice}".strip())


def _with_lists(sql: str, values: Values) -> tuple[str, Values]:
    if "IN ?" not in sql:
        return sql, values
    encoded = [msgspec.json.encode(value).decode() if type(value) is list else value for value in values]
    return sql.replace("IN ?", "IN (SELECT value FROM json_each(?))"), encoded


def _create_private(path: Path) -> None:
    if path.exists():
        return  # closing any descriptor of an open database would drop this process's locks on it
    try:
        make_private_folder(path.parent)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        pass
    except OSError as error:
        advice = ADVICE[sqlite3.SQLITE_CANTOPEN]
        raise StoreError(f"Cannot create the store {path}: {error.strerror}. {advice}") from error
