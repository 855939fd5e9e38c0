"""Tells cheaply whether anything that a state depends on may have changed."""

import os
from collections.abc import Iterable
from contextlib import suppress

from blueclaw import processes
from blueclaw.sources.live import names_in, stamp


class ChangeDetector:
    """Polls a folder of hook events, and some files and processes."""

    def __init__(self, spool: str) -> None:
        self._spool = spool
        self._files: list[str] = []
        self._parents: list[int] = []
        self._pids: dict[int, int | None] = {}  # on Linux, each with its status file kept open
        self._last: object = None

    def __del__(self) -> None:
        self.watch((), (), ())

    def watch(self, files: Iterable[str], pids: Iterable[int], parents: Iterable[int]) -> None:
        """Set the files and processes to poll, and detect new children of `parents`."""
        self._files, self._parents, before = list(files), sorted(parents), self._pids
        self._pids = {pid: before.pop(pid) if pid in before else _open_status(pid) for pid in sorted(set(pids))}
        for file in before.values():
            if file is not None:
                os.close(file)

    def has_changed(self, *more: object) -> bool:
        """Tell whether any of them, or of `more`, differs from the last call."""
        now = (
            names_in(self._spool),
            [stamp(path) for path in self._files],
            [processes.find(pid) if file is None else _is_running(file) for pid, file in self._pids.items()],
            [processes.descendants(pid) for pid in self._parents],
            more,
        )
        changed, self._last = now != self._last, now
        return changed


def _open_status(pid: int) -> int | None:
    with suppress(OSError):
        return os.open(f"/proc/{pid}/stat", os.O_RDONLY) if processes.USE_PROC else None
    return None


def _is_running(file: int) -> bool | None:
    try:
        line = os.pread(file, 64, 0)
    except OSError:
        return None
    state = line[line.rfind(b")") + 2]
    return None if state in b"ZX" else state not in b"Tt"
