"""Sends a local store to a team's server. The store is the queue, so a push goes on from where it stopped."""

import gzip
import socket
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record import clock
from blueclaw.record.events import CallEnded, Event, Judged, RunEnded
from blueclaw.record.fold import ABANDONED
from blueclaw.record.push import MEDIA_TYPE, Push, PushedRun, bare, bare_audit
from blueclaw.record.session import Session
from blueclaw.sources.exported import portable
from blueclaw.store.outbox import PUSH, Due, Outbox
from blueclaw.store.store import Store

REQUEST_BYTES = 1_000_000
TIMEOUT_SECONDS = 90
FIRST_RESORT, LAST_RESORT = -1, 1000  # ranks that outweigh any real report, and that any outweighs


Load = list[tuple[Due, list[msgspec.Raw]]]  # runs, each with its encoded parcels


class Unreachable(BlueclawError):
    """Worth another try."""


class Refused(BlueclawError):
    """The server will never take this body."""


class Pushed(Struct):
    runs: int = 0
    refused: dict[str, str] = {}  # why, by run id


class _Sent(Struct, array_like=True):
    """What the server has of a run: how many events, and digests of what can change without one."""

    seq: int = 0
    prices: int = 0
    audit: int = 0


class Pusher:
    def __init__(self, store: Store, url: str, token: str, content: bool) -> None:
        self._store, self._url, self._content = store, url.rstrip("/"), content
        self._http = httpx2.Client(headers={"authorization": f"Bearer {token}"}, timeout=TIMEOUT_SECONDS)
        self._refused: dict[int, int] = {}  # the position at which each run was
        self.outbox = Outbox(store.db, f"{PUSH}{'content' if content else 'metadata'} {self._url}")

    def send_sessions(self, sessions: list[Session]) -> None:
        shown = sessions if self._content else [session.without_content() for session in sessions]
        self._post([], shown)

    def send_runs(self) -> Pushed:
        self._store.refresh()
        result = Pushed()
        sending: Future[None] | None = None
        with ThreadPoolExecutor(1) as sender:  # the next load is packed while the server works on this one
            for packed in self._loads():
                if sending:
                    sending.result()
                sending = sender.submit(self._deliver, packed, result)
        if sending:
            sending.result()
        return result

    def _loads(self) -> Iterator[Load]:
        packed: Load = []
        size = 0
        for due in self.outbox.due():
            if self._refused.get(due.n) != due.position:
                packed.append((due, [*self._parcels(due)]))
                if (size := size + sum(map(len, packed[-1][1]))) > REQUEST_BYTES:
                    yield packed
                    packed, size = [], 0
        if packed:
            yield packed

    def _deliver(self, packed: Load, result: Pushed) -> None:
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
        self.outbox.note([due for due, _ in packed], done=True)
        result.runs += sum(bool(each) for _, each in packed)

    def _parcels(self, due: Due) -> Iterator[msgspec.Raw]:
        """Moves `due.sent` on to what these hold."""
        before = msgspec.json.decode(due.sent or "[]", type=_Sent)
        try:
            run, numbered = self._store.run_and_events(due.run_id, messages=self._content)
        except UsageError:  # purged meanwhile
            return
        run_id = run.summary.run_id
        prices, audit = self._store.price_book(run.summary.project), bare_audit(run.audit)
        now = _Sent(max([before.seq, *numbered]), _digest(prices), _digest((audit, run.summary.status)))
        events = [portable(event, run_id, prices) for seq, event in numbered.items() if seq > before.seq]
        events = events if self._content else [*filter(None, map(bare, events))]
        at = clock.now()
        if before.seq and now.prices != before.prices:
            events += [
                CallEnded(at=call.end, id=call.id, part=f"priced {at}", rank=FIRST_RESORT, reported_cost=call.cost)
                for call in run.calls
                if call.end is not None and call.cost is not None
            ]
        if now.audit != before.audit:
            events.append(Judged(at=at, part=str(at), audit=audit))
            if run.summary.status == "crashed" and run.started.process:
                events.append(
                    RunEnded(at=run.last_seen, part="gone", rank=LAST_RESORT, status="crashed", error=ABANDONED)
                )
        due.sent = msgspec.json.encode(now).decode()
        if events:
            key, hashes = self._store.key_of(run_id), self._store.hashes_of(run_id)
            yield from _encoded(PushedRun(key, run_id, hashes, events, continues=bool(before.seq)))

    def _post(self, parcel_list: list[msgspec.Raw], sessions: list[Session] | None) -> None:
        body = msgspec.msgpack.encode(Push(socket.gethostname(), parcel_list, sessions))  # type: ignore[arg-type]
        headers = {"content-type": MEDIA_TYPE, "content-encoding": "gzip"}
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


def _digest(value: object) -> int:
    return zlib.crc32(msgspec.json.encode(value))


def _encoded(parcel: PushedRun) -> Iterator[msgspec.Raw]:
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
