"""Where the SDK's events go: the local store, a team's database, or `blueclaw serve`."""

import gzip
import time
from functools import cached_property
from pathlib import Path
from threading import Lock, Thread
from typing import Protocol

import msgspec
from msgspec.structs import replace

from blueclaw.checks.judge import judge
from blueclaw.config.location import store_url, without_password
from blueclaw.config.paths import data_home
from blueclaw.errors import UsageError
from blueclaw.record.events import Batch, Process, RunEnded, RunStarted
from blueclaw.record.redaction import Redactor
from blueclaw.sdk.safety import harmless, report
from blueclaw.sdk.spool import Spool
from blueclaw.store import liveness, switches
from blueclaw.store.store import Store

ASK_AGAIN_SECONDS, ASK_SECONDS = 2.0, 0.5

Switched = dict[str, switches.Switch]


class Sink(Protocol):
    def write(self, batch: Batch) -> None:
        """Once this returns, the events outlive the process."""

    def send(self, timeout: float, at_once: bool = False) -> bool:
        """Says whether nothing is left to send."""

    def switched(self) -> Switched: ...


def open_sink(server_url: str | None, api_key: str | None) -> Sink:
    if server_url:
        return ServerSink(server_url, api_key)
    try:
        url = store_url(Path.cwd().resolve())
    except UsageError as error:
        report(f"{error} Until then, runs go to this machine's own store")
        url = None
    return DatabaseSink(url) if url else LocalSink()


def is_disabled(switched: Switched, model: str) -> bool:
    """A bare id stands for that model at any provider."""
    names = [model] if "/" in model else [f"{name.partition('/')[0]}/{model}" for name in switched]
    return any((switch := switches.governing(switched, name)) and switch.disabled for name in names)


class LocalSink:
    def __init__(self) -> None:
        self._store = Store(data_home(), judge=judge)

    def write(self, batch: Batch) -> None:
        _append(self._store, _stamped(batch, self._store.this_process()))

    def send(self, timeout: float, at_once: bool = False) -> bool:
        return True

    def switched(self) -> Switched:
        return switches.current(self._store)


class _Distant:
    """What is far away can be down or slow, and the program must wait for neither."""

    def __init__(self, url: str, redactor: Redactor) -> None:
        self._url, self._spool = url, Spool(without_password(url), redactor)
        self._switched: Switched = {}
        self._asking: Thread | None = None
        self._asked, self._starting = 0.0, Lock()

    def switched(self) -> Switched:
        def ask() -> None:
            with harmless:
                self._switched = self._ask_for_switches()

        with self._starting:
            if not self._asking or (time.monotonic() > self._asked + ASK_AGAIN_SECONDS and not self._asking.is_alive()):
                self._asked, self._asking = time.monotonic(), Thread(target=ask, name="blueclaw switches", daemon=True)
                self._asking.start()
        self._asking.join(max(0, self._asked + ASK_SECONDS - time.monotonic()))
        return self._switched

    def _ask_for_switches(self) -> Switched:
        raise NotImplementedError


class DatabaseSink(_Distant):
    def __init__(self, url: str) -> None:
        super().__init__(url, Redactor())

    def write(self, batch: Batch) -> None:
        self._spool.write(_stamped(batch, self._process))

    def send(self, timeout: float, at_once: bool = False) -> bool:
        return self._spool.drain(self._commit, timeout, at_once)

    def _commit(self, body: bytes) -> bool:
        _append(self._store, msgspec.json.decode(gzip.decompress(body), type=Batch))
        return True

    def _ask_for_switches(self) -> Switched:
        return switches.current(self._store)

    @cached_property
    def _store(self) -> Store:
        return Store(data_home(), url=self._url, judge=judge)

    @cached_property
    def _process(self) -> Process:
        self._life = liveness.LifeLock(data_home())
        return self._life.process


class ServerSink(_Distant):
    def __init__(self, url: str, api_key: str | None) -> None:
        import httpx2

        super().__init__(url, Redactor([api_key] if api_key and len(api_key) >= 8 else []))
        self._http = httpx2.Client(base_url=url, headers={"authorization": f"Bearer {api_key}"})

    def write(self, batch: Batch) -> None:
        self._spool.write(batch)

    def send(self, timeout: float, at_once: bool = False) -> bool:
        return self._spool.drain(lambda body: self._post(body, timeout), timeout, at_once)

    def _post(self, body: bytes, timeout: float) -> bool:
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        response = self._http.post("/v1/events", content=body, headers=headers, timeout=timeout)
        if response.status_code in (400, 413):
            report(f"the server refused some events, which are kept in {self._spool.folder}: {response.text[:200]}")
            return False
        return bool(response.raise_for_status())

    def _ask_for_switches(self) -> Switched:
        listed = self._http.get("/api/models", timeout=3).raise_for_status().json()
        return {
            e["model"]: switches.Switch(e["model"], e["state"] == "disabled", e["who"], 0, e["why"]) for e in listed
        }


def _stamped(batch: Batch, process: Process | None) -> Batch:
    return {
        key: [replace(event, process=process) if type(event) is RunStarted else event for event in events]
        for key, events in batch.items()
    }


def _append(store: Store, batch: Batch) -> None:
    for ended in (False, True):
        if part := {key: events for key, events in batch.items() if (type(events[-1]) is RunEnded) == ended}:
            store.append(part, summarize=ended, imported=True)
