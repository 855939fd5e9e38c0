"""A file that holds a little of the disk back, because SQLite needs room even to delete."""

import os
from contextlib import suppress
from pathlib import Path

LEAST_BYTES, MOST_BYTES = 2**19, 2**23


def keep(database: Path) -> None:
    """Grow the reserve to a quarter of the database, as long as the disk has plenty of room."""
    with suppress(OSError):
        path = _path(database)
        wanted = min(MOST_BYTES, LEAST_BYTES * (1 + database.stat().st_size // 4 // LEAST_BYTES))
        missing = wanted - (path.stat().st_size if path.exists() else 0)
        if missing > 0 and (disk := os.statvfs(database)).f_bavail * disk.f_frsize > 2 * missing:
            with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, wanted)
                else:
                    file.write(bytes(missing))


def release(database: Path) -> bool:
    """Give the reserve back to the disk. False if the database is read-only, so that room is of no use."""
    if not (os.access(database, os.W_OK) and os.access(database.parent, os.W_OK)):
        return False
    _path(database).unlink(missing_ok=True)
    return True


def _path(database: Path) -> Path:
    return database.with_name("reserve")
