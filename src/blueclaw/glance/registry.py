"""Folders in which each running process keeps `<pid>.json`: Claude Code's, and that of blueclaw's chats."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct

from blueclaw.glance import processes
from blueclaw.glance.disk import glance_folder, names_in, replace_file
from blueclaw.glance.signals import Entry
from blueclaw.record import clock

CHATS = "chats"
MOST_BYTES = 1_000_000
Milliseconds = Annotated[float, Meta(ge=0, le=clock.LATEST // clock.MILLISECOND)]


class Notice(Struct, rename="camel", omit_defaults=True):
    session_id: Annotated[str, Meta(min_length=1, max_length=200)]
    cwd: str | None = None
    version: str | None = None
    proc_start: str | int | None = None
    pid_domain: str | None = None
    status: str | None = None
    waiting_for: str | None = None
    started_at: Milliseconds | None = None
    status_updated_at: Milliseconds | None = None
    prompted_at: Milliseconds | None = None

    def entry(self, written: int) -> Entry:
        started, changed = (int((at or 0) * clock.MILLISECOND) for at in (self.started_at, self.status_updated_at))
        return Entry(written, started, changed or written, self.status, self.waiting_for, bool(self.prompted_at))

    @property
    def birth(self) -> str | None:
        """Only on Linux is it in a form that can be compared."""
        return str(self.proc_start) if processes.LINUX and str(self.proc_start).isdecimal() else None


_decode = msgspec.json.Decoder(Notice).decode


def registry_files(folder: str | Path) -> dict[int, str]:
    """Keys lie in the same folder, and are never opened."""
    stems = (name.removesuffix(".json") for name in names_in(folder) if name.endswith(".json"))
    return {int(stem): f"{folder}/{stem}.json" for stem in stems if stem.isdecimal() and len(stem) < 10}


def read_notice(path: str) -> Notice | None:
    with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
        return _decode(file.read(MOST_BYTES))
    return None


class Presence:
    """Says that this process has a conversation open. The record cannot: it knows nothing between turns."""

    def __init__(self, home: Path) -> None:
        self._path = glance_folder(home, CHATS) / f"{os.getpid()}.json"
        self._session_id: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._path.unlink()

    def announce(self, session_id: str) -> None:
        if session_id == self._session_id:
            return
        self._session_id, found = session_id, processes.find(os.getpid())
        with suppress(OSError):
            cwd = os.getcwd().encode(errors="replace").decode()
            notice = Notice(session_id, cwd, proc_start=found.birth if found else None, started_at=clock.now() / 1000)
            replace_file(self._path, msgspec.json.encode(notice))
