"""Posts each alarm to a webhook, in a body that Slack, Discord and a program can all read."""

import hashlib
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from html import escape
from typing import Any

import httpx2
import msgspec

from blueclaw.config.settings import Settings
from blueclaw.config.values import check_url
from blueclaw.delivery.sender import Outgoing, Piece, Sender, posted
from blueclaw.errors import UsageError
from blueclaw.record import clock
from blueclaw.record.messages import Json
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Run
from blueclaw.store.outbox import Due
from blueclaw.store.store import Store, StoredRun

SETTLE_SECONDS = 2  # a run's last pieces can come in any order, and a missing one looks like a fault
TIMEOUT_SECONDS = 10
WHILE_RUNNING = ("loop", "retry")
EVERYONE = NOWHERE = ""
LONGEST_LINE = 950  # Discord takes 2,000 characters, and escaping can double them
DISCORD_MARKUP = re.compile(r"[\\*_~`|<>\[\]#]")

FindingsOf = Callable[[Run], Iterable[Mapping[str, Any]]]  # a run's findings, as `audit --json` has them


class Alerts(Sender):
    """Posts each alarm once. The outbox remembers the ids of those that have gone."""

    skips_refused = True
    waits_its_turn = False

    def __init__(self, settings: Settings, store: Store, findings_of: FindingsOf) -> None:
        config = settings.config.alerts
        urls = settings.expanded("alerts", config.owners | ({EVERYONE: config.webhook} if config.webhook else {}))
        try:
            self._urls = {owner: check_url(url) for owner, url in urls.items()}
        except ValueError:  # the address is a secret
            raise UsageError("A variable under `alerts` does not hold an http:// or https:// address.") from None
        super().__init__(settings, store, "alerts", [NOWHERE, *self._urls.values()])
        headers = settings.expanded("alerts.headers", config.headers) | {"content-type": "application/json"}
        self._http = httpx2.Client(headers=headers, timeout=TIMEOUT_SECONDS)
        self._findings_of = findings_of
        self._arrived: dict[int, tuple[int, float]] = {}  # each waiting run's position, and since when it is there
        self._clear: dict[int, int] = {}  # the position at which each unfinished run had nothing to post
        self.outbox.skip_the_past()

    def address_for(self, due: Due) -> str:
        return self._urls.get(due.owner or EVERYONE) or self._urls.get(EVERYONE, NOWHERE)

    def ready(self) -> list[Due]:
        """Take an ended run once it has settled, and a running one whenever it has grown."""
        waiting, before, self._arrived = self.outbox.due(), self._arrived, {}
        for due in waiting:
            has_grown = due.n not in before or before[due.n][0] != due.position
            self._arrived[due.n] = (due.position, time.monotonic()) if has_grown else before[due.n]
        self._clear = {n: position for n, position in self._clear.items() if n in self._arrived}
        running = [due for due in waiting if due.is_running and self._clear.get(due.n) != due.position]
        return running + [due for due in waiting if not due.is_running and self._has_settled(due)]

    def outgoing(self, due: Due, stored: StoredRun, redactor: Redactor) -> Outgoing:
        if self.address_for(due) == NOWHERE:
            return Outgoing(due, [])
        run = stored.run
        if any(alarm["id"] not in due.sent.split("\n") for alarm in self._alarms(run)):
            with suppress(UsageError):  # purged meanwhile
                run, _ = self.store.for_export(due.run_id, redactor, messages=False)
        is_running = run.summary.status == "running"
        is_over = self._has_settled(due) and not is_running
        pieces, sent = [], due.sent
        for alarm in self._alarms(run):
            if alarm["id"] not in sent.split("\n") and (is_over or alarm["check"] in WHILE_RUNNING):
                sent += f"{alarm['id']}\n"
                pieces.append(Piece(msgspec.json.encode(_body(run, redactor(dict(alarm)))), sent))
        if is_running and not pieces:  # it stays in the outbox, since a crash brings no event
            self._clear[due.n] = due.position
        return Outgoing(due, pieces, is_complete=is_over)

    def post(self, address: str, bodies: list[bytes]) -> None:
        (body,) = bodies
        alarm = msgspec.json.decode(body)
        key = hashlib.sha256(f"{alarm['run_id']} {alarm['id']}".encode()).hexdigest()[:32]
        posted(self._http, address, body, f"The webhook at {httpx2.URL(address).host}", {"idempotency-key": key})

    def _has_settled(self, due: Due) -> bool:
        return time.monotonic() >= self._arrived[due.n][1] + SETTLE_SECONDS

    def _alarms(self, run: Run) -> list[Mapping[str, Any]]:
        if run.summary.kind != "work" or (run.was_pushed and run.last_seen < clock.now() - clock.DAY):
            return []
        return [finding for finding in self._findings_of(run) if finding["is_alarm"] and not finding["acknowledged"]]


def _body(run: Run, alarm: Json) -> Json:
    """Slack shows `text` and Discord `content`. Each would read a run's words as markup, such as `@everyone`."""
    summary = run.summary
    line = f"blueclaw: {alarm['mark']} in {summary.source} run {summary.run_id}: {alarm['message']}"[:LONGEST_LINE]
    return alarm | {
        "session_id": summary.session_id,
        "project": summary.project,
        "text": escape(line, quote=False),
        "content": DISCORD_MARKUP.sub(r"\\\g<0>", line),
        "allowed_mentions": {"parse": []},
    }
