"""Sends a local store to a team's server. The store is the queue, so a push goes on from where it stopped."""

import gzip
import socket
from collections.abc import Iterator

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record import parcels
from blueclaw.record.events import Event, Judged, RunEnded
from blueclaw.record.fold import ABANDONED
from blueclaw.record.parcels import Parcel, Push
from blueclaw.record.session import Session
from blueclaw.sources.exported import portable
from blueclaw.store.outbox import Due, Outbox
from blueclaw.store.store import Store

REQUEST_BYTES = 4_000_000
TIMEOUT_SECONDS = 90
LAST_RESORT = 1000  # a rank that any real report of the run's end outweighs


class Unreachable(BlueclawError):
    """Worth another try."""


class Refused(BlueclawError):
    """The server will never take this body."""


class Pushed(Struct):
    runs: int = 0
    refused: dict[str, str] = {}  # why, by run id


class Pusher:
    def __init__(self, store: Store, url: str, token: str, content: bool) -> None:
        self._store, self._url, self._content = store, url.rstrip("/"), content
        self._http = httpx2.Client(headers={"authorization": f"Bearer {token}"}, timeout=TIMEOUT_SECONDS)
        self._refused: dict[int, int] = {}  # the position at which each run was
        self.outbox = Outbox(store.db, f"push {'content' if content else 'metadata'} {self._url}")

    def send_sessions(self, sessions: list[Session]) -> None:
        shown = sessions if self._content else [session.without_content() for session in sessions]
        self._post([], shown)

    def send_runs(self) -> Pushed:
        self._store.refresh()
        result, size = Pushed(), 0
        packed: list[tuple[Due, list[msgspec.Raw]]] = []
        for due in self.outbox.due():
            # An unfinished run stays in the queue, since its crash would bring no event.
            is_idle = due.is_running and int(due.sent or 0) >= due.position
            if not is_idle and self._refused.get(due.n) != due.position:
                packed.append((due, [*self._parcels(due)]))
                if (size := size + sum(map(len, packed[-1][1]))) > REQUEST_BYTES:
                    self._deliver(packed, result)
                    packed, size = [], 0
        self._deliver(packed, result)
        return result

    def _deliver(self, packed: list[tuple[Due, list[msgspec.Raw]]], result: Pushed) -> None:
        try:
            for request in _requests([parcel for _, each in packed for parcel in each]):
                self._post(request, None)
        except Refused as refusal:  # one run must not hold up the rest
            if len(packed) == 1:
                ((due, _),) = packed
                result.refused[due.run_id], self._refused[due.n] = str(refusal), due.position
            for one in packed if len(packed) > 1 else ():
                self._deliver([one], result)
            return
        for done in (True, False):
            if these := [due for due, _ in packed if due.is_running != done]:
                self.outbox.note(these, done)
        result.runs += len(packed)

    def _parcels(self, due: Due) -> Iterator[msgspec.Raw]:
        """Moves `due.sent` on to what these hold."""
        key, hashes, numbered = self._store.events_after(due.n, int(due.sent or 0), self._content)
        try:
            run = self._store.run(due.run_id)
        except UsageError:  # purged meanwhile
            return
        prices = self._store.price_book(run.summary.project)
        events = [portable(event, due.run_id, prices) for event in numbered.values()]
        due.sent = str(max(due.position, *numbered, 0))
        if not self._content:
            events = [*filter(None, map(parcels.bare, events))]
            version = f"{due.sent:0>20}:{run.summary.status != 'running'}"
            events.append(Judged(at=run.last_seen, part=version, audit=parcels.bare_audit(run.audit)))
        if run.summary.status == "crashed" and run.started.process:
            events.append(RunEnded(at=run.last_seen, part="gone", rank=LAST_RESORT, status="crashed", error=ABANDONED))
        if events:
            yield from _encoded(Parcel(key, due.run_id, hashes, events))

    def _post(self, parcel_list: list[msgspec.Raw], sessions: list[Session] | None) -> None:
        body = msgspec.msgpack.encode(Push(socket.gethostname(), parcel_list, sessions))  # type: ignore[arg-type]
        headers = {"content-type": parcels.MEDIA_TYPE, "content-encoding": "gzip"}
        try:
            response = self._http.post(f"{self._url}/v1/push", content=gzip.compress(body, 1), headers=headers)
        except httpx2.HTTPError as error:
            raise Unreachable(f"{self._url} cannot be reached: {error}.") from None
        status = response.status_code
        problem = f"{self._url} answered {status}: {response.text[:200]}"
        if status in (408, 429) or status >= 500:
            raise Unreachable(problem)
        if status in (400, 413):
            raise Refused(problem)
        if status != 204:  # a proxy's sign-in page is no acknowledgement
            raise BlueclawError(f"{problem}\nIs it `blueclaw serve`, and has the token the role ingest?")


def _encoded(parcel: Parcel) -> Iterator[msgspec.Raw]:
    events: list[Event] = parcel.events
    data = msgspec.msgpack.encode(parcel)
    if len(data) <= REQUEST_BYTES or len(events) == 1:
        yield msgspec.Raw(data)
        return
    for half in (events[: len(events) // 2], events[len(events) // 2 :]):
        yield from _encoded(replace(parcel, events=half))


def _requests(encoded: list[msgspec.Raw]) -> Iterator[list[msgspec.Raw]]:
    request: list[msgspec.Raw] = []
    size = 0
    for parcel in encoded:
        if request and size + len(parcel) > 2 * REQUEST_BYTES:
            yield request
            request, size = [], 0
        request.append(parcel)
        size += len(parcel)
    if request:
        yield request
