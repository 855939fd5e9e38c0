"""Where the SDK's events go: the local store, or a spool on the way to `blueclaw serve`."""

import gzip
import hashlib
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

import msgspec
from msgspec.structs import replace

from blueclaw.config.paths import data_home
from blueclaw.record import clock
from blueclaw.record.events import Batch, RunEnded, RunStarted
from blueclaw.record.redaction import Redactor
from blueclaw.sdk.safety import harmless, report
from blueclaw.store import switches
from blueclaw.store.store import Store

REQUEST_BYTES = 8_000_000
MAX_SPOOL_BYTES = 1_000_000_000
RETRY_SECONDS = ASK_AGAIN_SECONDS = 2.0


class Sink(Protocol):
    def write(self, batch: Batch) -> None:
        """Once this returns, the events outlive the process."""

    def send(self, timeout: float, at_once: bool = False) -> bool:
        """Says whether nothing is left to send."""

    def is_disabled(self, model: str) -> bool: ...


class LocalSink:
    def __init__(self) -> None:
        self._store = Store(data_home())

    def write(self, batch: Batch) -> None:
        process = self._store.this_process()
        stamped = {
            key: [replace(e, process=process) if type(e) is RunStarted else e for e in events]
            for key, events in batch.items()
        }
        for ended in (False, True):
            part = {key: events for key, events in stamped.items() if (type(events[-1]) is RunEnded) == ended}
            self._store.append(part, summarize=ended, imported=True)

    def send(self, timeout: float, at_once: bool = False) -> bool:
        return True

    def is_disabled(self, model: str) -> bool:
        return _is_disabled(switches.current(self._store), model)


class RemoteSink:
    """What the server has not acknowledged stays on disk, for this process or the next to send."""

    def __init__(self, url: str, api_key: str | None) -> None:
        import httpx2

        self._http = httpx2.Client(base_url=url, headers={"authorization": f"Bearer {api_key}"})
        self._redactor = Redactor([api_key] if api_key and len(api_key) >= 8 else [])
        self._spool = data_home() / "spool" / hashlib.sha256(url.encode()).hexdigest()[:16]
        self._unspooled: list[bytes] = []  # where there is no disk to write to
        self._spooled = 0
        self._sending = threading.Lock()
        self._retry_at = self._ask_at = 0.0
        self._switched: dict[str, switches.Switch] = {}

    def write(self, batch: Batch) -> None:
        for body in _bodies({key: self._redactor.each(events) for key, events in batch.items()}):
            try:
                if self._spooled > MAX_SPOOL_BYTES:
                    return report(f"{self._spool} is full, so newer events are dropped")
                for folder in (data_home(), self._spool.parent, self._spool):
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft = self._spool / f"{clock.now()}-{os.urandom(4).hex()}.draft"
                self._spooled += draft.write_bytes(body)
                draft.rename(draft.with_suffix(".gz"))
            except OSError as error:
                report(f"the spool cannot be written ({error.strerror}), so events wait in memory")
                self._unspooled = [*self._unspooled[-1000:], body]
        return None

    def send(self, timeout: float, at_once: bool = False) -> bool:
        if not (at_once or time.monotonic() >= self._retry_at) or not self._sending.acquire(timeout=timeout):
            return False
        try:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            while self._unspooled:
                self._post(self._unspooled[0], timeout)
                del self._unspooled[0]
            for path in sorted(self._spool.glob("*.gz")):
                with suppress(FileNotFoundError):  # another process has sent it
                    path.unlink() if self._post(path.read_bytes(), timeout) else path.rename(
                        path.with_suffix(".refused")
                    )
            self._retry_at, self._spooled = 0.0, 0
        except Exception as error:
            report(f"{self._http.base_url} did not take the events, which stay spooled: {str(error).splitlines()[:1]}")
        finally:
            self._sending.release()
        return not self._retry_at

    def is_disabled(self, model: str) -> bool:
        if time.monotonic() >= self._ask_at:
            with harmless:
                self._ask_at = time.monotonic() + ASK_AGAIN_SECONDS
                listed = self._http.get("/api/models", timeout=0.5).raise_for_status().json()
                latest_last = enumerate(sorted(listed, key=lambda entry: entry["when"]))
                self._switched = {
                    e["model"]: switches.Switch(e["model"], e["state"] == "disabled", "", n, None)
                    for n, e in latest_last
                }
        return _is_disabled(self._switched, model)

    def _post(self, body: bytes, timeout: float) -> bool:
        """False if the server will never take it."""
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        response = self._http.post("/v1/events", content=body, headers=headers, timeout=timeout)
        if response.status_code in (400, 413):
            report(f"the server refused some events, which are kept in {self._spool}: {response.text[:200]}")
            return False
        return bool(response.raise_for_status())


def _bodies(batch: Batch) -> Iterator[bytes]:
    data, events = msgspec.json.encode(batch), [(key, event) for key in batch for event in batch[key]]
    if len(data) <= REQUEST_BYTES or len(events) == 1:
        yield gzip.compress(data, 1)
        return
    for half in (events[: len(events) // 2], events[len(events) // 2 :]):
        yield from _bodies({key: [event for other, event in half if other == key] for key in dict(half)})


def _is_disabled(switched: dict[str, switches.Switch], model: str) -> bool:
    """A bare id stands for that model at any provider."""
    names = [model] if "/" in model else [f"{name.partition('/')[0]}/{model}" for name in switched]
    return any((switch := switches.governing(switched, name)) and switch.disabled for name in names)
