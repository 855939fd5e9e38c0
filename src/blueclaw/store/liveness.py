"""Tells whether the process that writes a run still exists.

A writer holds a file lock, which the kernel drops however the process ends. Unlike a pid, that is
not fooled by reuse, a reboot, a container or a zombie. SQLite supplies the portable lock.
"""

import os
import re
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from blueclaw.record.events import Process
from blueclaw.store.database import make_private_folder

FOLDER = "live"
LOCK_NAME = re.compile(r"[0-9a-f]{32}")
SWEEP_AFTER_SECONDS = 3600
STARTING = threading.Lock()


class LifeLock:
    """A lock that this process holds until it ends."""

    def __init__(self, home: Path) -> None:
        import socket

        make_private_folder(home)
        folder = home.absolute() / FOLDER
        folder.mkdir(mode=0o700, exist_ok=True)
        for old in folder.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_mtime > SWEEP_AFTER_SECONDS and not is_held(home, old.name):
                    old.unlink()
        self.process = Process(socket.gethostname(), os.getpid(), os.urandom(16).hex())
        self._path = folder / self.process.lock
        self._connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        self._connection.executescript("PRAGMA journal_mode=MEMORY; BEGIN EXCLUSIVE")

    def release(self) -> None:
        """Give the lock up, and remove its file."""
        self._connection.close()
        self._path.unlink(missing_ok=True)


def is_held(home: Path, lock: str) -> bool:
    """Whether a living process holds the lock with this name."""
    if not LOCK_NAME.fullmatch(lock):
        return False
    try:
        with closing(
            sqlite3.connect(f"{(home.absolute() / FOLDER / lock).as_uri()}?mode=ro", uri=True, timeout=0)
        ) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False
