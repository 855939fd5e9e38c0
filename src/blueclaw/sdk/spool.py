"""Events that their store or server has not taken yet. They stay on disk for this process or the next."""

import gzip
import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from blueclaw.home import data_home
from blueclaw.record import clock
from blueclaw.record.events import Batch
from blueclaw.record.redaction import Redactor
from blueclaw.sdk.safety import report

BODY_BYTES = 8_000_000
MAX_SPOOL_BYTES = 1_000_000_000
MOST_BODIES_IN_MEMORY = 1000
FILES_AT_ONCE, BYTES_AT_ONCE = 200, 1_000_000

# Takes bodies of gzipped JSON. Returns False for each that it will never take, and raises if it cannot now.
Deliver = Callable[[list[bytes]], list[bool]]


class Spool:
    """A folder for one destination, which processes share. Each file is a redacted batch of events."""

    def __init__(self, destination: str, redactor: Redactor) -> None:
        self.folder = data_home() / "spool" / hashlib.sha256(destination.encode()).hexdigest()[:16]
        self._redactor = redactor
        self._own: deque[Path] = deque()
        self._in_memory: deque[bytes] = deque(maxlen=MOST_BODIES_IN_MEMORY)  # where there is no disk to write to
        self._size = 0

    @property
    def is_safe(self) -> bool:
        """Whether all that waits would outlive the process."""
        return not self._in_memory

    def write(self, batch: Batch) -> None:
        """Add a batch."""
        for body in _bodies({key: self._redactor.each(events) for key, events in batch.items()}):
            if self._size > MAX_SPOOL_BYTES:
                report(f"{self.folder} is full, so newer events are dropped")
                return
            try:
                if not self.folder.is_dir():
                    for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
                        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft = self.folder / f"{clock.now()}-{os.urandom(4).hex()}.draft"
                self._size += draft.write_bytes(body)
                self._own.append(draft.rename(draft.with_suffix(".gz")))
            except OSError as error:
                report(f"the spool cannot be written ({error.strerror}), so events wait in memory")
                self._in_memory.append(body)

    def drain(self, deliver: Deliver, of_others: bool) -> None:
        """Deliver this process's batches, oldest first. With `of_others`, those that other processes left too."""
        while self._in_memory:
            deliver([self._in_memory[0]])
            self._in_memory.popleft()
        _deliver_files(self._own, deliver)
        self._size = 0
        if of_others:
            _deliver_files(deque(sorted(self.folder.glob("*.gz"))), deliver)


def _deliver_files(paths: deque[Path], deliver: Deliver) -> None:
    """Deliver the files that are in the queue now, several at a time. Each leaves it once it has been dealt with."""
    left = len(paths)
    while left:
        bodies: dict[Path, bytes] = {}
        count = size = 0
        while count < min(left, FILES_AT_ONCE) and size < BYTES_AT_ONCE:
            with suppress(FileNotFoundError):  # another process has sent it
                bodies[paths[count]] = body = paths[count].read_bytes()
                size += len(body)
            count += 1
        for path, is_taken in zip(bodies, deliver([*bodies.values()]), strict=True):
            with suppress(FileNotFoundError):
                if is_taken:
                    path.unlink()
                else:
                    path.rename(path.with_suffix(".refused"))
        for _ in range(count):
            paths.popleft()
        left -= count


def _bodies(batch: Batch) -> Iterator[bytes]:
    data, events = msgspec.json.encode(batch), [(key, event) for key in batch for event in batch[key]]
    if len(data) <= BODY_BYTES or len(events) == 1:
        yield gzip.compress(data, 1)
        return
    for half in (events[: len(events) // 2], events[len(events) // 2 :]):
        yield from _bodies({key: [event for other, event in half if other == key] for key in dict(half)})
