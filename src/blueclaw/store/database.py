"""What the store needs of a database. SQLite and PostgreSQL each supply it.

Statements are written once, in the SQL that both share, with `?` for a value and `IN ?` for a list.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from blueclaw import __version__
from blueclaw.errors import BlueclawError, require_extra

BUSY_SECONDS = 60
AT_ONCE = 200  # runs or messages, in one statement or transaction
LONGEST_NAME = 500  # characters of a name that a query can tell apart; PostgreSQL indexes no more

T = TypeVar("T")
Values = Sequence[Any]


class StoreError(BlueclawError):
    pass


class ConnectionLost(StoreError):
    """The transaction may or may not have been committed."""


class Database(ABC):
    """One connection, which threads can share."""

    name: str  # fit to print: no password
    is_shared = False  # with other machines
    patience = 20.0  # seconds to wait for a database that has gone away
    machine = ""  # tells this machine's runs, files and folders from those of the others

    @abstractmethod
    def rows(self, sql: str, values: Values = ()) -> list[Any]: ...

    @abstractmethod
    def many(self, sql: str, values: Sequence[Values]) -> None: ...

    @abstractmethod
    def add(self, table: str, columns: str, rows: Sequence[Values]) -> None:
        """Inserts the rows in order, passing over any whose key is there already."""

    @abstractmethod
    def transaction(self, write: bool = True) -> AbstractContextManager[None]:
        """Writers take turns, so sequence numbers become visible in order. A reader sees one moment."""

    @abstractmethod
    def exclusive(self, job: str, wait: bool = False) -> AbstractContextManager[bool]:
        """Says whether this process is now the only one that does `job`."""

    @abstractmethod
    def scrub(self) -> None:
        """Gives up the space of deleted rows."""

    @abstractmethod
    def damage(self) -> str | None: ...

    @abstractmethod
    def another(self) -> "Database":
        """A second connection."""

    @abstractmethod
    def close(self) -> None: ...

    def rows_meanwhile(self, sql: str, values: Values) -> Callable[[], list[Any]]:
        """May start a long query on another core. Call the result for its rows."""
        return lambda: self.rows(sql, values)

    def value(self, sql: str, values: Values = ()) -> Any:
        rows = self.rows(sql, values)
        return rows[0][0] if rows else None

    def column(self, sql: str, values: Values = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, values)]

    def refuse_newer(self, found: int, known: int) -> None:
        if found > known:
            raise StoreError(
                f"The store {self.name} was written by a newer blueclaw (format {found}; version "
                f"{__version__} reads up to {known}). It was left as it is. Upgrade blueclaw."
            )


def connect(home: Path | None, url: str | None) -> Database:
    if not (url and home):
        from blueclaw.store.sqlite import Sqlite

        return Sqlite(home)
    require_extra("postgres", "psycopg")
    from blueclaw.store.postgres import Postgres

    return Postgres(url, home)


def chunks(items: list[T]) -> Iterator[list[T]]:
    for start in range(0, len(items), AT_ONCE):
        yield items[start : start + AT_ONCE]


def make_private_folder(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(home.iterdir()):
        home.chmod(0o700)
