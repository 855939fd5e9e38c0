"""Sends a local store to a team's server."""

import gzip
import socket
import time
import zlib
from collections.abc import Callable, Iterator
from functools import cache

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.config.settings import Settings
from blueclaw.delivery.sender import Outgoing, Piece, Report, Sender, Unreachable, posted
from blueclaw.errors import BlueclawError
from blueclaw.record import clock
from blueclaw.record.events import CallEnded, Judged, RunEnded
from blueclaw.record.fold import ABANDONED
from blueclaw.record.push import MEDIA_TYPE, Push, PushedRun, bare, bare_audit
from blueclaw.record.redaction import Redactor
from blueclaw.record.session import Session
from blueclaw.sources.exported import portable
from blueclaw.store.outbox import PUSH, Due
from blueclaw.store.store import Store, StoredRun

REQUEST_BYTES = 1_000_000
TIMEOUT_SECONDS, HEARTBEAT_SECONDS = 90, 15
BEST_RANK, WORST_RANK = -1, 1000  # the first outweighs any real report, and any outweighs the second
WRONG_PLACE = "Is it `blueclaw serve`, and has the token the role ingest?"

_encode = msgspec.msgpack.encode


class _Sent(Struct, array_like=True):
    """What the server has of a run: how many events, and digests of what can change without one."""

    seq: int = 0
    prices: int = 0
    audit: int = 0


class Pusher(Sender):
    """Sends each run's events and findings, with their content or without, and later changes to them."""

    request_bytes = REQUEST_BYTES

    def __init__(self, settings: Settings, store: Store, url: str, token: str, content: bool) -> None:
        self._url, self._content = url.rstrip("/"), content
        super().__init__(settings, store, f"{PUSH}{'content' if content else 'metadata'} {self._url}", [self._url])
        headers = {"authorization": f"Bearer {token}", "content-type": MEDIA_TYPE, "content-encoding": "gzip"}
        self._http = httpx2.Client(headers=headers, timeout=TIMEOUT_SECONDS)
        self._told: list[Session] | None = None
        self._told_at, self.needs_messages = 0.0, content
        self._price_book = cache(store.price_book)
        if not content:  # it compresses far better, and the server commits a large request faster
            self.request_bytes *= 4

    def ready(self) -> list[Due]:
        waiting = super().ready()
        self._price_book.cache_clear()
        return waiting

    def push(self, sessions: Callable[[], list[Session]], warn: Callable[[str], None], tries: int | None) -> Report:
        """Send the state of the conversations, then all runs that wait. With no `tries`, outlast any outage."""
        total, back_off, failures = Report(), self.back_offs[self._url], 0
        while True:
            time.sleep(back_off.seconds_left)
            try:
                self._send_sessions(sessions())
            except Unreachable as problem:
                back_off.failed(str(problem), problem.retry_after)
            report = self.send()
            total.sent, total.refused = total.sent + report.sent, total.refused | report.refused
            if not back_off.seconds_left:
                return total
            failures += 1
            if failures == tries:
                raise Unreachable(f"{back_off.problem}\nWhat it has taken stays; push again to send the rest.")
            if failures == 1:
                warn(f"{back_off.problem} Trying again.")

    def _send_sessions(self, sessions: list[Session]) -> None:
        if sessions != self._told or time.monotonic() > self._told_at + HEARTBEAT_SECONDS:
            shown = sessions if self._content else [session.without_content() for session in sessions]
            self._post(Push(socket.gethostname(), sessions=self.current_redactor()(shown)))
            self._told, self._told_at = sessions, time.monotonic()

    def outgoing(self, due: Due, stored: StoredRun, redactor: Redactor) -> Outgoing:
        before = msgspec.json.decode(due.sent or "[]", type=_Sent)
        run, numbered, run_id = stored.run, stored.events, due.run_id
        prices, audit = self._price_book(run.summary.project), bare_audit(run.audit)
        now = _Sent(max([before.seq, *numbered]), _digest(prices), _digest((audit, run.summary.status)))
        events = [portable(event, run_id, prices) for seq, event in numbered.items() if seq > before.seq]
        events = events if self._content else [*filter(None, map(bare, events))]
        at = clock.now()
        if before.seq and now.prices != before.prices:
            events += [
                CallEnded(at=call.end, id=call.id, part=f"priced {at}", rank=BEST_RANK, reported_cost=call.cost)
                for call in run.calls
                if call.end is not None and call.cost is not None
            ]
        if now.audit != before.audit:
            events.append(Judged(at=at, part=str(at), audit=audit))
            if run.summary.status == "crashed" and run.started.process:
                events.append(
                    RunEnded(at=run.last_seen, part="gone", rank=WORST_RANK, status="crashed", error=ABANDONED)
                )
        if not events:
            return Outgoing(due, [])
        pushed = PushedRun(stored.key, run_id, stored.hashes, redactor.each(events), continues=bool(before.seq))
        *first, last = _encoded(pushed)
        pieces = [Piece(body, due.sent) for body in first]
        return Outgoing(due, [*pieces, Piece(last, msgspec.json.encode(now).decode())])

    def post(self, address: str, bodies: list[bytes]) -> None:
        self._post(Push(socket.gethostname(), [*map(msgspec.Raw, bodies)]))  # type: ignore[list-item]

    def _post(self, push: Push) -> None:
        try:
            answer = posted(self._http, f"{self._url}/v1/push", gzip.compress(_encode(push), 1), self._url)
        except Unreachable as problem:
            if problem.status in (None, 408, 429, *range(500, 600)):
                raise
            raise BlueclawError(f"{problem}\n{WRONG_PLACE}") from None
        if answer.status_code != 204:  # a proxy's sign-in page is no acknowledgement
            raise BlueclawError(f"{self._url} answered {answer.status_code}.\n{WRONG_PLACE}")


def _digest(value: object) -> int:
    return zlib.crc32(msgspec.json.encode(value))


def _encoded(run: PushedRun) -> Iterator[bytes]:
    """Halve a run until each part fits in a request."""
    data, middle = _encode(run), len(run.events) // 2
    if len(data) <= REQUEST_BYTES or not middle:
        yield data
    else:
        yield from _encoded(replace(run, events=run.events[:middle]))
        yield from _encoded(replace(run, events=run.events[middle:]))
