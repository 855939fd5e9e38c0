"""The one loop that empties an outbox. The store is the queue, so neither an outage nor a crash loses anything."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import httpx2
from msgspec import Struct

from blueclaw.config.settings import Settings, load_settings
from blueclaw.delivery.back_off import BackOff
from blueclaw.errors import BlueclawError
from blueclaw.record.redaction import Redactor
from blueclaw.store.outbox import Due, Outbox
from blueclaw.store.store import Store, StoredRun

REFUSES_THE_BODY = (400, 413, 422)
RUNS_A_READ = 20


class Unreachable(BlueclawError):
    """The address has failed, and is worth another try later."""

    def __init__(self, message: str, retry_after: float = 0, status: int | None = None) -> None:
        super().__init__(message)
        self.retry_after, self.status = retry_after, status


class Refused(BlueclawError):
    """The address works, and will never take this body."""


class Piece(Struct):
    """Encoded data about one run, which fits in a request."""

    body: bytes
    sent: str  # what the outbox is to remember of the run once this has been taken


class Outgoing(Struct):
    """What there is to send of one run."""

    due: Due
    pieces: list[Piece]
    is_complete: bool = True  # if not, the run stays in the outbox


class Report(Struct):
    """What came of one pass over the outbox."""

    sent: int = 0  # runs
    waiting: int = 0
    refused: dict[str, str] = {}  # why, by run id
    unreachable: str | None = None
    warning: str | None = None  # something was taken, but not all was well

    @property
    def problem(self) -> str | None:
        """The most pressing thing that went wrong."""
        refusal = next((f"Run {run_id} was not taken. {why}" for run_id, why in self.refused.items()), None)
        return self.unreachable or refusal or self.warning


class Sender(ABC):
    """Sends the runs that have grown. A subclass says what to send of each, and how to post it."""

    needs_messages = False  # what models were sent
    request_bytes = 0  # small runs share a request, up to this size
    skips_refused = False  # if not, a refused run is set aside until it grows or the process starts again
    waits_its_turn = True  # while another process is sending from the same outbox

    def __init__(self, settings: Settings, store: Store, name: str, addresses: Iterable[str]) -> None:
        self.store, self.outbox = store, Outbox(store.db, name)
        self.back_offs = {address: BackOff() for address in addresses}
        self.report = Report()
        self._name, self._project, self._redactor = name, settings.project, store.redactor
        self._set_aside: dict[int, int] = {}  # each refused run's position

    def address_for(self, due: Due) -> str:
        """Return where this run goes."""
        return next(iter(self.back_offs))

    def ready(self) -> list[Due]:
        """Return the runs to deal with now."""
        self.store.refresh()  # which notices crashes and changed prices
        return self.outbox.due()

    @abstractmethod
    def outgoing(self, due: Due, stored: StoredRun, redactor: Redactor) -> Outgoing:
        """Encode what has not gone yet of this run."""

    @abstractmethod
    def post(self, address: str, bodies: list[bytes]) -> None:
        """Send these in one request, or raise `Unreachable` or `Refused`."""

    def send(self) -> Report:
        """Make one pass. An address that has failed lately is left alone, and what has not gone stays queued."""
        self.report = Report()
        if not all(back_off.seconds_left for back_off in self.back_offs.values()):
            with self.store.db.exclusive(self._name, wait=self.waits_its_turn) as is_ours:
                if is_ours:
                    self._send_all(self.ready())
        self.report.unreachable = next((each.problem for each in self.back_offs.values() if each.seconds_left), None)
        return self.report

    def current_redactor(self) -> Redactor:
        """Return a redactor for the .env of this moment, which may hold keys that were unknown when a run was kept."""
        known = {*self._redactor.known, *load_settings(self._project).redactor().known}
        if known != set(self._redactor.known):
            self._redactor = Redactor(known)
        return self._redactor

    def _send_all(self, waiting: list[Due]) -> None:
        self.report.waiting = len(waiting)
        sending: Future[None] | None = None
        with ThreadPoolExecutor(1) as thread:  # the next group is encoded while this one is on its way
            for group in self._groups(waiting):
                if sending:
                    sending.result()
                sending = thread.submit(self._deliver, group)
        if sending:
            sending.result()

    def _groups(self, waiting: list[Due]) -> Iterator[list[Outgoing]]:
        """Each is either one run, or several that fit in one request."""
        group: list[Outgoing] = []
        size = 0
        for run in self._outgoing(waiting):
            length = sum(len(piece.body) for piece in run.pieces)
            if group and size + length >= self.request_bytes:
                yield group
                group, size = [], 0
            group.append(run)
            size += length
        if group:
            yield group

    def _outgoing(self, waiting: list[Due]) -> Iterator[Outgoing]:
        redactor = None
        for start in range(0, len(waiting), RUNS_A_READ):
            some = [
                due
                for due in waiting[start : start + RUNS_A_READ]
                if self._set_aside.get(due.n) != due.position and not self.back_offs[self.address_for(due)].seconds_left
            ]
            stored = self.store.read_runs([due.n for due in some], self.needs_messages) if some else {}
            for due in some:
                if due.n in stored:
                    redactor = redactor or self.current_redactor()
                    yield self.outgoing(due, stored[due.n], redactor)
                else:  # it has been purged, or cannot be read until it is mended
                    self._set_aside[due.n] = due.position

    def _deliver(self, group: list[Outgoing]) -> None:
        address = self.address_for(group[0].due)
        if self.back_offs[address].seconds_left:
            return
        try:
            if len(group) > 1 and self._took_together(address, group):
                self._finish(group)
                return
            for run in group:
                if self._took_in_pieces(address, run):
                    self._finish([run])
        except Unreachable as problem:
            self.back_offs[address].failed(str(problem), problem.retry_after)

    def _took_together(self, address: str, group: list[Outgoing]) -> bool:
        if bodies := [piece.body for run in group for piece in run.pieces]:
            try:
                self.post(address, bodies)
            except Refused:  # one run must not hold up the rest
                return False
            self.back_offs[address].succeeded()
        return True

    def _took_in_pieces(self, address: str, run: Outgoing) -> bool:
        for piece in run.pieces:
            refusal = None
            try:
                self.post(address, [piece.body])
            except Refused as error:
                self.report.refused[run.due.run_id] = refusal = str(error)
            self.back_offs[address].succeeded()
            if refusal and not self.skips_refused:
                self._set_aside[run.due.n] = run.due.position
                return False
            run.due.sent = piece.sent
            self.outbox.note([run.due], done=False)
        return True

    def _finish(self, group: list[Outgoing]) -> None:
        for run in group:
            if run.pieces:
                run.due.sent = run.pieces[-1].sent
                self.report.sent += 1
        if done := [run.due for run in group if run.is_complete]:
            self.outbox.note(done, done=True)
            self.report.waiting -= len(done)


def posted(
    http: httpx2.Client, url: str, body: bytes, name: str, headers: dict[str, str] | None = None
) -> httpx2.Response:
    """POST a body, and raise unless the answer is a success. Messages call the other side `name`."""
    try:
        answer = http.post(url, content=body, headers=headers)
    except (httpx2.HTTPError, UnicodeError) as error:
        raise Unreachable(f"{name} cannot be reached: {error}.") from None
    if answer.is_success:
        return answer
    problem = f"{name} answered {answer.status_code}: {' '.join(answer.text[:200].split())}".removesuffix(": ")
    if answer.status_code in REFUSES_THE_BODY:
        raise Refused(problem)
    asked = answer.headers.get("retry-after", "")
    raise Unreachable(problem, int(asked[:5]) if asked.isdecimal() else 0, answer.status_code)
