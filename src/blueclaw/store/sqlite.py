"""The default database: one SQLite file, whose failures say what to do about them."""

import os
import re
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from blueclaw.record.clock import now
from blueclaw.store import reserve
from blueclaw.store.codec import key_hash
from blueclaw.store.database import (
    BUSY_SECONDS,
    DAMAGE_ADVICE,
    Database,
    Portions,
    StoreError,
    Unwritable,
    Values,
    make_private_folder,
)
from blueclaw.store.migrations.sqlite import CACHES, DROP_CACHES, MIGRATIONS, STRIKE_OUT_CACHES
from blueclaw.store.people import this_user

ROWS_AN_INSERT = 50
FILE_NAME = "store.db"
ADVICE = {
    sqlite3.SQLITE_FULL: "The disk is full. All that was recorded before is intact. Free some space, or purge runs.",
    sqlite3.SQLITE_IOERR: "The disk may be full or failing. All that was recorded before is intact.",
    sqlite3.SQLITE_BUSY: f"Another process has held it for {BUSY_SECONDS} s. Try again when that is done.",
    sqlite3.SQLITE_READONLY: "It is read-only. Fix its permissions, or set BLUECLAW_HOME to another folder.",
    sqlite3.SQLITE_CANTOPEN: "Check the folder's permissions and free space, or set BLUECLAW_HOME.",
    sqlite3.SQLITE_CORRUPT: f"{DAMAGE_ADVICE} If not, restore a copy or use `sqlite3 FILE .recover`.",
    sqlite3.SQLITE_NOTADB: "It is not a database. Move it away, or set BLUECLAW_HOME to another folder.",
}
UNWRITABLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
PAGES_A_STEP = 32
LIST = re.compile(r"IN \?")


class Sqlite(Database):
    """A connection to the file. One that cannot be opened for writing is read into memory, and refuses writes."""

    def __init__(self, home: Path | None) -> None:
        """With no home, the database lives in memory."""
        self._home, self._path = home, home / FILE_NAME if home else None
        self.name = str(self._path)
        self._lock = threading.RLock()
        self._refusal: Unwritable | None = None
        self._covered_pages = 0  # the size up to which the reserve is known to let the database grow
        self._copy: tuple[tuple[int, int], Sqlite] | None = None  # with the state of the file that it was made from
        if self._path:
            _create_private(self._path)
            if reserve.link_to_copy(self._path).exists():
                from blueclaw.store.working_copy import finish_writing_back

                finish_writing_back(self._path)
        self._open_or_copy()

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

        if self._path is None or self._refusal:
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
        # Each statement has a cost of its own, and lets another thread have the interpreter.
        insert, row = f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ", f"({'?, ' * columns.count(',')}?)"
        starts = range(0, len(rows) - ROWS_AN_INSERT + 1, ROWS_AN_INSERT)
        batches = [[*chain.from_iterable(rows[start : start + ROWS_AN_INSERT])] for start in starts]
        self.many(insert + ", ".join([row] * ROWS_AN_INSERT), batches)
        self.many(insert + row, rows[len(batches) * ROWS_AN_INSERT :])

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        with self._guarded():
            if self._connection.in_transaction:
                yield
                return
            if write and self._refusal:
                raise self._refusal
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                if write:
                    self._cover_growth()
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
            self._connection.execute("INSERT INTO search (search) VALUES ('optimize')")
            self._connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def damage(self) -> str | None:
        report: str = self.value("PRAGMA quick_check(1)")
        return None if report == "ok" else report

    def replace_caches(self, then: str) -> None:
        try:
            self._replace_caches(DROP_CACHES, then)
        except StoreError as error:
            if isinstance(error, Unwritable):
                raise
            # A table with damaged pages cannot be dropped. It is struck from the schema, and VACUUM leaves it behind.
            self._replace_caches(STRIKE_OUT_CACHES, then)
            self.rows("VACUUM")

    def position(self, text: str, part: str) -> str:
        return f"instr({text}, {part})"

    def large_sum(self, column: str) -> str:
        return f"total({column})"

    def comma_separated(self, column: str) -> str:
        return f"group_concat({column})"

    def unindexed(self, column: str) -> str:
        return f"+{column}"

    def copy_in_memory(self) -> Database:
        with self._guarded():
            state = self.value("PRAGMA data_version"), self._connection.total_changes
            if not self._copy or self._copy[0] != state:
                self._copy = state, Sqlite(None)
                self._connection.backup(self._copy[1]._connection)
            return self._copy[1]

    def purge_on_a_full_disk(self, portions: Portions) -> bool:
        if not (self._path and reserve.release(self._path)):
            return False
        with self._lock:
            try:
                self._purge_in_the_reserve(self._path, portions)
            except Unwritable:
                self._purge_on_another_disk(self._path, portions)
        return True

    def another(self) -> Database:
        return Sqlite(self._home)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
        if self._path:
            reserve.trim(self._path)

    def _purge_in_the_reserve(self, path: Path, portions: Portions) -> None:
        """Give each portion's space back to the disk, a few pages at a time, before the next portion needs it."""
        self._covered_pages = sys.maxsize  # the reserve is for this purge to use
        if self._refusal:
            self._connection.close()
            self._open(path)
            self._refusal = None
        # Overwriting each freed page would take as much room again. Those pages are cut off the file instead.
        self.rows("PRAGMA secure_delete=FAST")
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        for _ in portions(self):
            with self._guarded():
                for _ in range(self.value("PRAGMA freelist_count") // PAGES_A_STEP + 1):
                    self._connection.executescript(
                        f"PRAGMA wal_checkpoint(TRUNCATE); PRAGMA incremental_vacuum({PAGES_A_STEP})"
                    )
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.scrub()

    def _purge_on_another_disk(self, path: Path, portions: Portions) -> None:
        from blueclaw.store.working_copy import on_another_disk

        self._connection.close()
        try:
            with on_another_disk(path) as folder, closing(Sqlite(folder)) as copy:
                list(portions(copy))
                copy.rows("VACUUM")
                reserve.release(folder / FILE_NAME)
        finally:
            self._open_or_copy()

    def _cover_growth(self) -> None:
        """Refuse a transaction whose pages would fit in the log, but not afterwards in the database."""
        if self._path and (pages := self.value("PRAGMA page_count")) > self._covered_pages:
            if not reserve.cover(self._path, pages * self.value("PRAGMA page_size")):
                raise Unwritable(f"Cannot use the store {self.name}. {ADVICE[sqlite3.SQLITE_FULL]}")
            self._covered_pages = pages

    def _open_or_copy(self) -> None:
        self._refusal, self._covered_pages, self._copy = None, 0, None
        try:
            self._open(self._path or ":memory:")
        except Unwritable as refusal:
            self._open_copy(refusal)

    def _open(self, path: Path | str) -> None:
        with self._guarded():
            self._connection = _connect(path)
            try:
                self._set_up()
            except BaseException:
                self._connection.close()
                raise

    def _set_up(self) -> None:
        if self._version() < len(MIGRATIONS):
            self._migrate()
        self._connection.executescript(
            "PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON; PRAGMA temp_store=MEMORY;"
            "PRAGMA cache_size=-32000; PRAGMA journal_size_limit=16000000"
        )

    def _open_copy(self, refusal: Unwritable) -> None:
        """Read the file into memory without writing beside it, as even a reader of a write-ahead log otherwise does."""
        if not self._path:
            raise refusal
        has_log = Path(f"{self._path}-wal").exists()
        for way in ("mode=ro", "mode=ro&vfs=unix-none" if has_log else "immutable=1"):
            uri = f"{self._path.absolute().as_uri()}?{way}"
            with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as file:
                if "vfs" in way:
                    file.execute("PRAGMA locking_mode=EXCLUSIVE")  # keeps the log's index in memory
                self._connection, self._covered_pages = _connect(":memory:"), sys.maxsize
                file.backup(self._connection)
                with self._guarded():
                    self._set_up()
                self._refusal = refusal
                return
        raise refusal

    def _replace_caches(self, removal: Sequence[str], then: str) -> None:
        with self.transaction():
            for statement in (*removal, *CACHES, then):
                self._connection.execute(statement)

    def _version(self) -> int:
        version: int = self._connection.execute("PRAGMA user_version").fetchone()[0]
        self.refuse_newer(version, len(MIGRATIONS))
        return version

    def _migrate(self) -> None:
        self._enter_wal_mode()
        self._connection.create_function("this_user", 0, this_user, deterministic=True)
        self._connection.create_function("this_moment", 0, now, deterministic=True)
        with self.transaction():
            for statements in MIGRATIONS[self._version() :]:  # another process may have got here first
                for statement in statements:
                    self._connection.execute(statement)
            self._connection.execute(f"PRAGMA user_version={len(MIGRATIONS)}")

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
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        advice = ADVICE.get(code, DAMAGE_ADVICE if code == sqlite3.SQLITE_ERROR else "")  # such as a missing table
        kind = Unwritable if code in UNWRITABLE else StoreError
        return kind(f"Cannot use the store {self.name}: {error}. {advice}".strip())


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)


def _with_lists(sql: str, values: Values) -> tuple[str, Values]:
    """A list is bound as one JSON array."""
    if "IN ?" not in sql:
        return sql, values
    encoded = [msgspec.json.encode(value).decode() if type(value) is list else value for value in values]
    return LIST.sub("IN (SELECT value FROM json_each(?))", sql), encoded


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
