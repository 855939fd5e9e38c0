"""A team's database: PostgreSQL, in a schema of its own, over a connection that mends itself."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg import errors, pq
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from blueclaw.errors import UsageError
from blueclaw.store.codec import key_hash
from blueclaw.store.database import (
    BUSY_SECONDS,
    DAMAGE_ADVICE,
    ConnectionLost,
    Database,
    StoreError,
    Unwritable,
    Values,
)
from blueclaw.store.migrations.postgres import CACHES, DROP_CACHES, MIGRATIONS
from blueclaw.store.people import kept_random

T = TypeVar("T")
QUIET_SECONDS = 1  # after a failure to connect, in which callers are refused at once
WRITERS_TURN = key_hash("blueclaw: write")
DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000, "application_name": "blueclaw"}
SESSION = (
    f"SET search_path = blueclaw; SET lock_timeout = '{BUSY_SECONDS}s'; SET jit = off;"
    # A laptop that falls asleep in its turn to write must not hold up the team.
    "SET idle_in_transaction_session_timeout = '30s';"
    # An acknowledged run must be on disk.
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
PLACEHOLDER = re.compile(r"(IN )?\?")
UNWRITABLE = (errors.DiskFull, errors.ReadOnlySqlTransaction, errors.InsufficientPrivilege)
DAMAGED = (errors.UndefinedTable, errors.UndefinedColumn, errors.DataCorrupted, errors.IndexCorrupted)


class _WholeNumber(Loader):
    """A sum of integers arrives as a decimal."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))


class Postgres(Database):
    """A connection that waits for a server which is restarting, and is made again when it is lost."""

    is_shared = True

    def __init__(self, url: str, home: Path, patience: float) -> None:
        self._url, self._home, self.patience = url, home, patience
        try:
            self._options: dict[str, Any] = DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "utf8"}
        except psycopg.Error:  # its message quotes the address, and so the password
            raise UsageError("The store's address is not of the form postgresql://user@host:port/database.") from None
        host, port, database = (self._options.get(part, "") for part in ("host", "port", "dbname"))
        self.name = f"postgresql://{host}{port and f':{port}'}/{database}"
        self.machine = kept_random(home / "machine")
        self._lock = threading.RLock()
        self._in_transaction = False
        self._refusal = 0.0, ""
        self._types: dict[str, dict[str, str]] = {}
        self._connection = self._connect()
        self._migrate()

    def rows(self, sql: str, values: Values = ()) -> list[Any]:
        def ask() -> list[Any]:
            # A plan made for one filter or list can be very slow for the next, so none is kept.
            cursor = self._connection.execute(_with_placeholders(sql), _adapted(values), prepare=False)
            return cursor.fetchall() if cursor.description else []

        return self._attempt(ask)

    def many(self, sql: str, values: Sequence[Values]) -> None:
        if values:
            self._attempt(lambda: self._connection.cursor().executemany(_with_placeholders(sql), map(_adapted, values)))

    def add(self, table: str, columns: str, rows: Sequence[Values]) -> None:
        if not rows:
            return
        if table not in self._types:
            sql = "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = ?::regclass"
            self._types[table] = dict(self.rows(sql, (table,)))
        types = [self._types[table][column] for column in columns.split(", ")]
        arrays = [
            [None if value is None else float(value) for value in column]
            if kind == "double precision"
            else [*map(_plain, column)]
            for kind, column in zip(types, zip(*rows, strict=True), strict=True)
        ]
        lists = ", ".join(f"%b::{kind}[]" for kind in types)
        sql = f"INSERT INTO {table} ({columns}) SELECT * FROM unnest({lists}) ON CONFLICT DO NOTHING"
        self._attempt(lambda: self._connection.execute(sql, arrays))

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        writing = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({WRITERS_TURN})"
        with self._lock:
            if self._in_transaction:
                yield
                return
            try:
                self._script(writing if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                self._in_transaction = True
                yield
                self._script("COMMIT")
            finally:
                self._in_transaction = False
                with suppress(psycopg.Error):
                    self._connection.rollback()

    @contextmanager
    def exclusive(self, job: str, wait: bool = False) -> Iterator[bool]:
        key = (key_hash(f"blueclaw: {job}"),)
        while not (is_ours := self.value("SELECT pg_try_advisory_lock(?)", key)) and wait:
            time.sleep(0.1)
        try:
            yield is_ours
        finally:
            if is_ours and not self._connection.closed:
                self.rows("SELECT pg_advisory_unlock(?)", key)

    def scrub(self) -> None:
        self._script("DELETE FROM search WHERE NOT EXISTS (SELECT 1 FROM runs WHERE n = run)")
        self._script("VACUUM (SKIP_LOCKED) events, messages, runs, summaries, search")

    def damage(self) -> str | None:
        return None  # the server checks its own pages as it reads them

    def replace_caches(self, then: str) -> None:
        with self.transaction():
            self._script(";".join([DROP_CACHES, *CACHES, then]))

    def position(self, text: str, part: str) -> str:
        return f"strpos({text}, {part})"

    def large_sum(self, column: str) -> str:
        return f"sum({column})"

    def comma_separated(self, column: str) -> str:
        return f"string_agg({column}::text, ',')"

    def another(self) -> Database:
        return Postgres(self._url, self._home, self.patience)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _script(self, sql: str) -> None:
        self._attempt(lambda: self._connection.execute(sql, prepare=False))

    def _attempt(self, work: Callable[[], T], again: bool = True) -> T:
        """Outside a transaction there is only what is safe to repeat on a new connection."""
        with self._lock:
            try:
                return work()
            except psycopg.Error as error:
                if isinstance(error, UNWRITABLE):
                    raise Unwritable(self._explained(error)) from error
                if isinstance(error, DAMAGED):
                    raise StoreError(f"{self._explained(error)}. {DAMAGE_ADVICE}") from error
                if not self._connection.broken:
                    raise StoreError(self._explained(error)) from error
                if self._in_transaction or not again:
                    raise ConnectionLost(self._explained(error)) from error
            if time.monotonic() < self._refusal[0]:
                raise StoreError(self._refusal[1])
            self._connection = self._connect()
            return self._attempt(work, again=False)

    def _connect(self) -> psycopg.Connection[Any]:
        deadline, was_up = time.monotonic() + self.patience, False
        while True:
            try:
                connection = psycopg.connect(autocommit=True, **self._options)
                connection.execute(SESSION)
                connection.adapters.register_loader("numeric", _WholeNumber)
                return connection
            except psycopg.Error as error:
                # A server that is up and refuses twice means it: the password is wrong, or the database missing.
                if was_up or time.monotonic() >= deadline:
                    self._refusal = time.monotonic() + QUIET_SECONDS, self._explained(error)
                    raise StoreError(self._refusal[1]) from error
                was_up = pq.PGconn.ping(make_conninfo(**self._options).encode()) in (pq.Ping.OK, pq.Ping.NO_ATTEMPT)
                if not was_up:
                    time.sleep(0.2)

    def _version(self) -> int:
        exists = self.value("SELECT 1 FROM pg_tables WHERE schemaname = 'blueclaw' AND tablename = 'format'")
        version: int = self.value("SELECT max(version) FROM format") if exists else 0
        self.refuse_newer(version, len(MIGRATIONS))
        return version

    def _migrate(self) -> None:
        for number, statements in [*enumerate(MIGRATIONS, 1)][self._version() :]:
            with self.transaction():
                if (encoding := self.value("SHOW server_encoding")) != "UTF8":
                    raise StoreError(f"The store {self.name} is in {encoding}. Create it with `ENCODING 'UTF8'`.")
                if not self.value("SELECT 1 FROM pg_namespace WHERE nspname = 'blueclaw'"):
                    self._script("CREATE SCHEMA blueclaw")
                if self._version() < number:  # another process may have got here first
                    self._script(";".join([*statements, f"INSERT INTO format VALUES ({number})"]))

    def _explained(self, error: psycopg.Error) -> str:
        return f"Cannot use the store {self.name}: {' '.join(str(error).split())}"


@lru_cache(256)
def _with_placeholders(sql: str) -> str:
    """The statement with psycopg's placeholders. A list is bound as one array."""
    return PLACEHOLDER.sub(lambda found: "= ANY(%s)" if found[1] else "%s", sql)


def _adapted(values: Values) -> list[Any]:
    return [[*map(_plain, value)] if type(value) is list else _plain(value) for value in values]


def _plain(value: Any) -> Any:
    """Flags are numbers, as in SQLite. Text cannot hold a NUL; what is shown comes from the events, which can."""
    return value.replace("\0", "\u2400") if type(value) is str else int(value) if type(value) is bool else value
