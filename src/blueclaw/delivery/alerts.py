"""Posts each finding that calls for attention to a webhook. The store remembers which have gone."""

import hashlib
import time
from html import escape

import httpx2

from blueclaw.config.settings import Settings
from blueclaw.config.values import check_url
from blueclaw.delivery.forwarding import REFUSES_THE_DATA
from blueclaw.errors import UsageError
from blueclaw.record import clock
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.store.outbox import Due, Outbox
from blueclaw.store.store import Store
from blueclaw.views.shapes import findings_of

SETTLE_SECONDS = 2  # a run's last pieces can come in any order, and a missing one looks like a fault
TIMEOUT_SECONDS, LONGEST_BACK_OFF = 10, 60
WHILE_RUNNING = ("loop", "retry")
EVERYONE = ""


class Alerts:
    def __init__(self, settings: Settings, store: Store) -> None:
        config = settings.config.alerts
        urls = settings.expanded("alerts", config.owners | ({EVERYONE: config.webhook} if config.webhook else {}))
        try:
            self._urls = {owner: check_url(url) for owner, url in urls.items()}
        except ValueError:  # the address is a secret
            raise UsageError("A variable under `alerts` does not hold an http:// or https:// address.") from None
        self._http = httpx2.Client(headers=settings.expanded("alerts.headers", config.headers), timeout=TIMEOUT_SECONDS)
        self._store, self._contract = store, settings.config.contract
        self._outbox = Outbox(store.db, "alerts")
        self._outbox.skip_the_past()
        self._arrived: dict[int, tuple[int, float]] = {}  # each waiting run's position, and since when
        self._clear: dict[int, int] = {}  # the position up to which each unfinished run has been dealt with
        self._down: dict[str, tuple[int, float]] = {}  # for an address or a run, its failures and when to try again
        self._problem: str | None = None

    def post(self) -> str | None:
        """Returns a new problem, if there is one. What has not gone stays in the queue."""
        self._problem = None
        with self._store.db.exclusive("alerts") as is_ours:
            waiting, now = self._outbox.due() if is_ours else [], time.monotonic()
            self._arrived = {due.n: self._arrived.get(due.n, (0, now)) for due in waiting}
            self._clear = {n: position for n, position in self._clear.items() if n in self._arrived}
            done = []
            for due in waiting:
                if self._arrived[due.n][0] != due.position:
                    self._arrived[due.n] = due.position, now
                if self._alert_on(due, is_settled=now >= self._arrived[due.n][1] + SETTLE_SECONDS):
                    done.append(due)
            if done:
                self._outbox.note(done, done=True)
        return self._problem

    def _alert_on(self, due: Due, is_settled: bool) -> bool:
        """Says whether all that there is to say of this run has been delivered."""
        url = self._urls.get(due.owner or EVERYONE) or self._urls.get(EVERYONE)
        if url is None:
            return True
        is_waiting = any(time.monotonic() < self._down.get(what, (0, 0))[1] for what in (url, due.run_id))
        if is_waiting or (self._clear.get(due.n) == due.position if due.is_running else not is_settled):
            return False
        try:
            run = self._store.run(due.run_id)
        except UsageError:  # purged meanwhile
            return True
        is_over = is_settled and run.summary.status != "running"
        for finding in self._alarms(run):
            if finding["id"] not in due.sent.split("\n") and (is_over or finding["check"] in WHILE_RUNNING):
                if not self._delivered(url, run, finding):
                    return False
                due.sent += f"{finding['id']}\n"
                self._outbox.note([due], done=False)
        if run.summary.status == "running":  # it stays in the queue, since a crash brings no event
            self._clear[due.n] = due.position
        return is_over

    def _alarms(self, run: Run) -> list[Json]:
        if run.summary.kind != "work" or (run.was_pushed and run.last_seen < clock.now() - clock.DAY):
            return []
        shapes = findings_of(run, self._contract)
        return [shape for shape in shapes if shape["is_alarm"] and not shape["acknowledged"]]

    def _delivered(self, url: str, run: Run, finding: Json) -> bool:
        summary = run.summary
        key = hashlib.sha256(f"{summary.run_id} {finding['id']}".encode()).hexdigest()[:32]
        # Chat services show `text`, and would read `<!channel>` in it as markup.
        line = escape(
            f"blueclaw: {finding['mark']} in {summary.source} run {summary.run_id}: {finding['message']}", False
        )
        body = finding | {"session_id": summary.session_id, "project": summary.project, "text": line}
        try:
            self._http.post(url, json=body, headers={"idempotency-key": key}).raise_for_status()
        except (httpx2.HTTPError, UnicodeError) as error:
            status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else None
            at_fault = summary.run_id if status in REFUSES_THE_DATA else url  # one run must not hold up the rest
            failures = self._down.get(at_fault, (0, 0))[0]
            self._down[at_fault] = min(failures + 1, 10), time.monotonic() + min(2**failures, LONGEST_BACK_OFF)
            if not failures:
                self._problem = (
                    f"The webhook at {httpx2.URL(url).host} {f'answered {status}' if status else 'is down'}."
                )
            return False
        self._down.pop(url, None)
        self._down.pop(summary.run_id, None)
        return True
