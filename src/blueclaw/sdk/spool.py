"""Events that a server or a team's database has not taken yet. They stay on disk for this process or the next."""

import gzip
import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from blueclaw.config.paths import data_home
from blueclaw.record import clock
from blueclaw.record.events import Batch
from blueclaw.record.redaction import Redactor
from blueclaw.sdk.safety import report

BODY_BYTES = 8_000_000
MAX_SPOOL_BYTES = 1_000_000_000
RETRY_SECONDS = 2.0


class Spool:
    def __init__(self, destination: str, redactor: Redactor) -> None:
        self.folder = data_home() / "spool" / hashlib.sha256(destination.encode()).hexdigest()[:16]
        self._redactor = redactor
        self._unspooled: list[bytes] = []  # where there is no disk to write to
        self._spooled = 0
        self._sending = threading.Lock()
        self._retry_at = 0.0

    def write(self, batch: Batch) -> None:
        for body in _bodies({key: self._redactor.each(events) for key, events in batch.items()}):
            try:
                if self._spooled > MAX_SPOOL_BYTES:
                    return report(f"{self.folder} is full, so newer events are dropped")
                for folder in (data_home(), self.folder.parent, self.folder):
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft = self.folder / f"{clock.now()}-{os.urandom(4).hex()}.draft"
                self._spooled += draft.write_bytes(body)
                draft.rename(draft.with_suffix(".gz"))
            except OSError as error:
                report(f"the spool cannot be written ({error.strerror}), so events wait in memory")
                self._unspooled = [*self._unspooled[-1000:], body]
        return None

    def drain(self, deliver: Callable[[bytes], bool], timeout: float, at_once: bool) -> bool:
        """`deliver` takes gzipped JSON, and returns False if it never will. Says whether nothing is left."""
        if not (at_once or time.monotonic() >= self._retry_at) or not self._sending.acquire(timeout=timeout):
            return False
        try:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            while self._unspooled:
                deliver(self._unspooled[0])
                del self._unspooled[0]
            for path in sorted(self.folder.glob("*.gz")):
                with suppress(FileNotFoundError):  # another process has sent it
                    path.unlink() if deliver(path.read_bytes()) else path.rename(path.with_suffix(".refused"))
            self._retry_at, self._spooled = 0.0, 0
        except Exception as error:
            report(f"the events were not taken, and stay spooled: {str(error).splitlines()[:1]}")
        finally:
            self._sending.release()
        return not self._retry_at


def _bodies(batch: Batch) -> Iterator[bytes]:
    data, events = msgspec.json.encode(batch), [(key, event) for key in batch for event in batch[key]]
    if len(data) <= BODY_BYTES or len(events) == 1:
        yield gzip.compress(data, 1)
        return
    for half in (events[: len(events) // 2], events[len(events) // 2 :]):
        yield from _bodies({key: [event for other, event in half if other == key] for key in dict(half)})
