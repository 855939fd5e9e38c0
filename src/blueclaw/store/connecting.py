"""Opens the database that a store is kept in. Only that one's driver is imported."""

from pathlib import Path

from blueclaw.errors import require_extra
from blueclaw.store.database import Database


def connect(home: Path | None, url: str | None, patience: float) -> Database:
    """Open PostgreSQL at `url`, or else SQLite in `home`, or else in memory."""
    if not (url and home):
        from blueclaw.store.sqlite import Sqlite

        return Sqlite(home)
    require_extra("postgres", "psycopg")
    from blueclaw.store.postgres import Postgres

    return Postgres(url, home, patience)
