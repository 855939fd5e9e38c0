"""Finds blueclaw's own open conversations. A chat registers itself, since the record knows nothing between turns."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from blueclaw import processes
from blueclaw.glance import disk
from blueclaw.record import clock
from blueclaw.record.redaction import encodable
from blueclaw.sources.live import LiveConversation, Registration, names_in

CHATS = "chats"


class Presence:
    """Says that this process has a conversation open."""

    def __init__(self, home: Path) -> None:
        self._path = disk.glance_folder(home, CHATS) / f"{os.getpid()}.open"
        self._session_id: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._path.unlink()

    def announce(self, session_id: str) -> None:
        """Register the conversation, in place of any earlier one."""
        if session_id == self._session_id:
            return
        self._session_id, process, now = session_id, processes.find(os.getpid()), clock.now()
        with suppress(OSError):
            live = LiveConversation(
                session_id=session_id,
                pid=os.getpid(),
                cwd=encodable(os.getcwd()),
                started=now,
                birth=process.birth if process else None,
                registration=Registration(file=str(self._path.absolute()), written=now),
            )
            disk.save(self._path, live)


def open_chats(home: Path) -> Iterator[LiveConversation]:
    """Yield the conversations that are registered."""
    folder = disk.glance_folder(home, CHATS)
    for name in names_in(folder):
        if name.endswith(".open") and (live := disk.load(folder / name, LiveConversation)):
            yield live
