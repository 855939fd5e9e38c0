"""What the store needs of a database. SQLite and PostgreSQL each supply it.

Statements are written once, in the SQL that both share, with `?` for a value and `IN ?` for a list. Where the two
differ, a method of the database gives the expression.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from blueclaw import __version__
from blueclaw.errors import BlueclawError, UsageError

BUSY_SECONDS = 60
PATIENCE = 20.0  # seconds to wait for a database that is away
AT_ONCE = 200  # runs or messages, in one statement or transaction
LONGEST_NAME = 500  # characters of a name that a query can tell apart; PostgreSQL indexes no more

DAMAGE_ADVICE = "If only its caches are damaged, `blueclaw doctor --rebuild` mends it."

T = TypeVar("T")
Values = Sequence[Any]
Portions = Callable[["Database"], Iterator[None]]  # deletes from a database, and yields after each portion


class StoreError(BlueclawError):
    """The database has failed. The message says what to do."""


class Unwritable(StoreError):
    """The database is full or read-only."""


class UnreadableRun(UsageError):
    """One of a run's events is damaged."""

    exit_status = 1

    def __init__(self, run_id: str) -> None:
        super().__init__(
            f"The run {run_id} is damaged in the store, and cannot be read. `blueclaw trace purge {run_id}` deletes it."
        )


class ConnectionLost(StoreError):
    """The transaction may or may not have been committed."""


class Database(ABC):
    """One connection, which threads can share."""

    name: str  # fit to print: no password
    is_shared = False  # with other machines
    patience = PATIENCE
    machine = ""  # tells this machine's runs, files and folders from those of the others

    @abstractmethod
    def rows(self, sql: str, values: Values = ()) -> list[Any]:
        """Run one statement, and return its rows."""

    @abstractmethod
    def many(self, sql: str, values: Sequence[Values]) -> None:
        """Run one statement for each list of values."""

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
    def damage(self) -> str | None:
        """What is wrong with the database's pages, if anything is."""

    @abstractmethod
    def replace_caches(self, then: str) -> None:
        """Put empty cache tables in place of the old ones, whatever state those are in, and run `then` with that."""

    @abstractmethod
    def position(self, text: str, part: str) -> str:
        """The expression for where one text begins in another, from 1; 0 where it does not."""

    @abstractmethod
    def large_sum(self, column: str) -> str:
        """The expression for a sum that may not fit in 64 bits."""

    @abstractmethod
    def comma_separated(self, column: str) -> str:
        """The expression for all the numbers in a column, as one text."""

    @abstractmethod
    def another(self) -> "Database":
        """A second connection."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection."""

    def unindexed(self, column: str) -> str:
        """The column, where a planner that chose its index would do badly."""
        return column

    def copy_in_memory(self) -> "Database | None":
        """A copy that can be written to when this cannot, or None where the database is too large for that."""
        return None

    def purge_on_a_full_disk(self, portions: Portions) -> bool:
        """Find room for these deletions, and make them. False where lack of room is not what stops a write."""
        return False

    def rows_meanwhile(self, sql: str, values: Values) -> Callable[[], list[Any]]:
        """May start a long query on another core. Call the result for its rows."""
        return lambda: self.rows(sql, values)

    def value(self, sql: str, values: Values = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, values)
        return rows[0][0] if rows else None

    def column(self, sql: str, values: Values = ()) -> list[Any]:
        """The first column of every row."""
        return [row[0] for row in self.rows(sql, values)]

    def refuse_newer(self, found: int, known: int) -> None:
        """Raise StoreError if the format that was found is later than any that is known."""
        if found > known:
            raise StoreError(
                f"The store {self.name} was written by a newer blueclaw (format {found}; version "
                f"{__version__} reads up to {known}). It was left as it is. Upgrade blueclaw."
            )


def chunks(items: list[T]) -> Iterator[list[T]]:
    """The items, as many at a time as one statement should take."""
    for start in range(0, len(items), AT_ONCE):
        yield items[start : start + AT_ONCE]


def make_private_folder(home: Path) -> None:
    """Create the data folder for its owner alone. One that is in use keeps its permissions."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(home.iterdir()):
        home.chmod(0o700)
