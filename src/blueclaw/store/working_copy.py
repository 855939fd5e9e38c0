"""Changes a copy of a SQLite store on another disk and writes it back, for when its own disk has no room at all."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from blueclaw.store.database import StoreError
from blueclaw.store.reserve import link_to_copy

LOCK_BYTES = (512, 2**30)  # the length and start of the range that SQLite locks while a process has the file open
ROOM_NEEDED = 4  # times the store's size: for the copy, its log, and compacting it
FOLDERS = ("/var/tmp", "/tmp", "/dev/shm")  # those that outlast a restart come first


@contextmanager
def on_another_disk(database: Path) -> Iterator[Path]:
    """Yield a folder with a copy of the database, which then replaces it. No connection to it may be open."""
    with _locked(database) as file:
        folder = Path(tempfile.mkdtemp(prefix="blueclaw-store-", dir=_folder_with_room(database)))
        copy = folder / database.name
        try:
            with copy.open("wb") as target:
                shutil.copyfileobj(file, target)
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{database}-wal", f"{copy}-wal")
            yield folder
            if copy.stat().st_size > _size(database) + shutil.disk_usage(database).free:
                raise StoreError(f"The disk that holds {database} is full. Purge more runs, or free some space.")
            with copy.open("rb") as finished:
                os.fsync(finished.fileno())
            link_to_copy(database).symlink_to(copy)
        except BaseException:
            shutil.rmtree(folder)
            raise
        _write_back(database, file)


def finish_writing_back(database: Path) -> None:
    """Finish what a killed process began, or wait for a live one to do so."""
    with _locked(database, wait=True) as file:
        if link_to_copy(database).exists():
            _write_back(database, file)


def _write_back(database: Path, file: BinaryIO) -> None:
    copy = link_to_copy(database).readlink()
    for suffix in ("-wal", "-shm"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
    file.seek(0)
    with copy.open("rb") as source:
        shutil.copyfileobj(source, file)
    file.truncate()
    os.fsync(file.fileno())
    link_to_copy(database).unlink()
    copy.unlink()
    with suppress(OSError):
        copy.parent.rmdir()


@contextmanager
def _locked(database: Path, wait: bool = False) -> Iterator[BinaryIO]:
    """Open the file, and keep every SQLite connection out of it."""
    try:
        with database.open("r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB, *LOCK_BYTES)
            yield file
    except BlockingIOError:
        raise StoreError(f"The disk that holds {database} is full. End other blueclaw commands first.") from None
    except OSError as error:
        raise StoreError(f"Cannot use the store {database}: {error}. Free some space on its disk.") from None


def _folder_with_room(database: Path) -> str:
    needed = ROOM_NEEDED * _size(database)
    for folder in filter(None, (os.environ.get("TMPDIR"), *FOLDERS)):
        if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > needed:
            return folder
    raise StoreError(
        f"The disk that holds {database} is full. Free some space, or set TMPDIR to a folder with "
        f"{needed / 1e6:,.0f} MB free."
    )


def _size(database: Path) -> int:
    return sum(path.stat().st_size for path in (database, Path(f"{database}-wal")) if path.exists())
