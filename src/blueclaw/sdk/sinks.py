"""Where the SDK's events go: the local store, a team's database, or `blueclaw serve`."""

import gzip
import time
import zlib
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Lock, Thread

import msgspec
from msgspec.structs import replace

from blueclaw.checks.judge import judge
from blueclaw.config.location import store_url
from blueclaw.config.store_address import without_password
from blueclaw.delivery.back_off import BackOff
from blueclaw.errors import UsageError
from blueclaw.home import data_home
from blueclaw.record.events import Batch, RunEnded, RunStarted
from blueclaw.record.redaction import Redactor
from blueclaw.sdk.safety import harmless, report
from blueclaw.sdk.spool import Spool
from blueclaw.store import liveness, switches
from blueclaw.store.store import Store

ASK_AGAIN_SECONDS, ASK_SECONDS, TIMEOUT_SECONDS = 2.0, 0.5, 10
LOOK_FOR_LEFTOVERS_SECONDS = 10
LOCAL = "local"  # names the spool of this machine's store

Switched = dict[str, switches.Switch]


class Sink(ABC):
    """A destination behind a spool. It can be down or slow, and the program must wait long for neither."""

    is_waited_for = True  # at the end of a run, since the spool may not outlast this machine

    def __init__(self, destination: str, redactor: Redactor) -> None:
        self.spool, self.back_off = Spool(destination, redactor), BackOff()
        self._look_for_leftovers_at = 0.0
        self._switched: Switched = {}
        self._asking: Thread | None = None
        self._asked, self._starting = 0.0, Lock()

    def write(self, batch: Batch) -> None:
        """Spool events. Once this returns, they outlive the process."""
        self.spool.write(batch)

    def send(self) -> bool:
        """Deliver what is spooled, unless the destination has failed lately. Return whether all has gone."""
        if self.back_off.seconds_left:
            return False
        of_others = time.monotonic() >= self._look_for_leftovers_at
        try:
            self.spool.drain(self._deliver, of_others)
        except Exception as error:
            reason = str(error).partition("\n")[0] or type(error).__name__
            self.back_off.failed(f"the events were not taken, and stay spooled: {reason}")
            report(str(self.back_off.problem))
            return False
        if of_others:
            self._look_for_leftovers_at = time.monotonic() + LOOK_FOR_LEFTOVERS_SECONDS
        self.back_off.succeeded()
        return True

    def retry_now(self) -> None:
        """Have the next `send` try at once, with what other processes left too."""
        self.back_off.succeeded()
        self._look_for_leftovers_at = 0

    def before_fork(self) -> None:  # noqa: B027
        """Close whatever a child must not inherit."""

    def is_disabled(self, model: str) -> bool:
        """Ask the kill switch. A bare id stands for that model at any provider."""
        switched = self._recent_switches()
        names = [model] if "/" in model else [f"{name.partition('/')[0]}/{model}" for name in switched]
        return any((switch := switches.governing(switched, name)) and switch.disabled for name in names)

    def _recent_switches(self) -> Switched:
        def ask() -> None:
            with harmless:
                self._switched = self._ask_for_switches()

        with self._starting:
            if not self._asking or (time.monotonic() > self._asked + ASK_AGAIN_SECONDS and not self._asking.is_alive()):
                self._asked, self._asking = time.monotonic(), Thread(target=ask, name="blueclaw switches", daemon=True)
                self._asking.start()
        self._asking.join(max(0, self._asked + ASK_SECONDS - time.monotonic()))
        return self._switched

    @abstractmethod
    def _deliver(self, bodies: list[bytes]) -> list[bool]: ...

    @abstractmethod
    def _ask_for_switches(self) -> Switched: ...


def open_sink(server_url: str | None, api_key: str | None) -> Sink:
    """Choose the server, if there is one, or else the store of the present folder."""
    if server_url:
        return ServerSink(server_url, (api_key or "").strip())  # one that was read from a file ends in a newline
    try:
        url = store_url(Path.cwd().resolve())
    except UsageError as error:
        report(f"{error} Until then, runs go to this machine's own store")
        url = None
    return DatabaseSink(url) if url else LocalSink(None)


def take_spooled(store: Store) -> None:
    """Put into this machine's own store what programs have spooled for it."""
    Spool(LOCAL, store.redactor).drain(partial(_append, store), of_others=True)


def _append(store: Store, bodies: list[bytes]) -> list[bool]:
    batch: Batch = {}
    were_read = []
    for body in bodies:
        try:
            for key, events in msgspec.json.decode(gzip.decompress(body), type=Batch).items():
                batch.setdefault(key, []).extend(events)
            were_read.append(True)
        except (msgspec.MsgspecError, OSError, EOFError, zlib.error) as error:
            report(f"some events cannot be read, and are kept in the spool as *.refused: {error}")
            were_read.append(False)
    for ended in (False, True):
        if part := {key: events for key, events in batch.items() if (type(events[-1]) is RunEnded) == ended}:
            store.append(part, summarize=ended, imported=True)
    return were_read


class DatabaseSink(Sink):
    """Writes straight to a store."""

    def __init__(self, url: str | None) -> None:
        super().__init__(without_password(url) if url else LOCAL, Redactor())
        self._url, self._home, self._opening = url, data_home(), Lock()
        self._store: Store | None = None
        self._life: liveness.LifeLock | None = None

    def write(self, batch: Batch) -> None:
        with suppress(OSError):  # the spool reports a folder that cannot be written
            self._life = self._life or liveness.LifeLock(self._home)
        process = self._life.process if self._life else None
        self.spool.write(
            {
                key: [replace(event, process=process) if type(event) is RunStarted else event for event in events]
                for key, events in batch.items()
            }
        )

    def _deliver(self, bodies: list[bytes]) -> list[bool]:
        return _append(self._opened(), bodies)

    def _ask_for_switches(self) -> Switched:
        return switches.current(self._opened())

    def _opened(self) -> Store:
        with self._opening:
            if self._store is None:  # it does not wait for a database that is away, since the spool holds the events
                self._store = Store(self._home, url=self._url, judge=judge, patience=0)
            return self._store


class LocalSink(DatabaseSink):
    """Writes to this machine's SQLite store, whose readers take in whatever a killed process has left spooled."""

    is_waited_for = False

    def before_fork(self) -> None:
        """SQLite's locks do not survive a fork, yet a child would believe that it held them."""
        with self._opening:
            if self._store:
                self._store.close()
            self._store = None

    def _recent_switches(self) -> Switched:
        with harmless:
            self._switched = self._ask_for_switches()
        return self._switched


class ServerSink(Sink):
    """Posts to `blueclaw serve`."""

    def __init__(self, url: str, api_key: str) -> None:
        import httpx2

        super().__init__(without_password(url), Redactor([api_key] if len(api_key) >= 8 else []))
        headers = {"authorization": f"Bearer {api_key}"} if api_key else {}
        self._http = httpx2.Client(base_url=url, headers=headers, timeout=TIMEOUT_SECONDS)

    def _deliver(self, bodies: list[bytes]) -> list[bool]:
        return [*map(self._post, bodies)]

    def _post(self, body: bytes) -> bool:
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        answer = self._http.post("/v1/events", content=body, headers=headers)
        if answer.status_code in (401, 403):
            raise UsageError("the server wants its token, or one that may ingest, as api_key or $BLUECLAW_API_KEY")
        if answer.status_code in (400, 413) or "partialSuccess" in answer.raise_for_status().json():
            report(f"the server refused some events, which are kept in {self.spool.folder}: {answer.text[:200]}")
            return False
        return True

    def _ask_for_switches(self) -> Switched:
        listed = self._http.get("/api/models", timeout=3).raise_for_status().json()
        return {
            e["model"]: switches.Switch(e["model"], e["state"] == "disabled", e["who"], 0, e["why"]) for e in listed
        }
