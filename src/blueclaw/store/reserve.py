"""A file that holds some of the disk back, because SQLite needs room even to delete.

New pages go first to the write-ahead log, and take room again when they move into the database. Until they have moved,
the log cannot be used again. So the reserve always covers them, and has a little more for the purge itself.
"""

import os
from contextlib import suppress
from pathlib import Path

STEP_BYTES = 2**16
LEAST_SPARE_BYTES, MOST_SPARE_BYTES = 2**18, 2**22


def cover(database: Path, size: int) -> bool:
    """Hold room for the database to grow to this size. False if the disk has not that much."""
    try:
        held, disk = database.stat().st_size, os.statvfs(database)
        has_room = disk.f_bavail * disk.f_frsize > 2 * _spare(held)
        wanted = _in_steps(size - held) + (_spare(held) if has_room else 0)
        with open(_path(database), "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if (missing := wanted - file.tell()) > 0 and hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, wanted)
            elif missing > 0:
                file.write(bytes(missing))
    except OSError:
        return False
    return True


def trim(database: Path) -> None:
    """Give back all but the spare part, if no pages are waiting in a log."""
    with suppress(OSError):
        spare = _spare(database.stat().st_size)
        if _path(database).stat().st_size > spare and not Path(f"{database}-wal").exists():
            os.truncate(_path(database), spare)


def release(database: Path) -> bool:
    """Give the reserve back to the disk. False if the database is read-only, so that room is of no use."""
    if not (os.access(database, os.W_OK) and os.access(database.parent, os.W_OK)):
        return False
    _path(database).unlink(missing_ok=True)
    return True


def link_to_copy(database: Path) -> Path:
    """The link that names a working copy while that is written back. A link takes no room on the disk."""
    return database.with_name(f"{database.name}.next")


def _spare(size: int) -> int:
    return min(max(LEAST_SPARE_BYTES, _in_steps(size // 8)), MOST_SPARE_BYTES)


def _in_steps(size: int) -> int:
    return -(-max(size, 0) // STEP_BYTES) * STEP_BYTES


def _path(database: Path) -> Path:
    return database.with_name("reserve")
