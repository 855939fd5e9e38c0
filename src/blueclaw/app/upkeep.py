"""The jobs that run beside a server. Of several servers on one database, one at a time does each."""

import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from blueclaw.app.spooled import take_spooled_runs
from blueclaw.config.settings import Settings
from blueclaw.delivery.back_off import BackOff
from blueclaw.error_log import log_internal_error
from blueclaw.errors import BlueclawError, Warn
from blueclaw.glance.collecting import add_observations
from blueclaw.home import data_home
from blueclaw.ingest.current import catch_up
from blueclaw.record.query import Filter
from blueclaw.store import cursors
from blueclaw.store.store import Store

PAUSE_SECONDS, HISTORY_SECONDS, RETENTION_SECONDS = 1, 2, 3600
LONGEST_UNSUMMARISED_SECONDS, LONGEST_BURST_SECONDS = 30, 120
EVENTS_IN_A_BURST = 10_000  # in one pause
REPEAT_WARNING_SECONDS = 600

PeriodicJob = Callable[[], str | None]  # returns a problem, if there was one


def start_upkeep(settings: Settings, store: Store, warn: Warn) -> None:
    """Start summarising, and the forwarding, alerts and retention that the config asks for.

    Each job has a thread and a connection, so that a sink that hangs holds up nothing else.
    """
    config = settings.config
    jobs: list[tuple[PeriodicJob, float]] = [(_Summariser(store.reader()), PAUSE_SECONDS)]
    if config.forward.endpoint:
        from blueclaw.delivery.forwarding import Forwarder

        forwarder = Forwarder(settings, store.reader())
        jobs.append((lambda: forwarder.send().problem, PAUSE_SECONDS))
    if config.alerts.webhook or config.alerts.owners:
        from blueclaw.delivery.alerts import Alerts
        from blueclaw.views.shapes import findings_of

        # Few libraries send every signal, so by default each run would post the same gaps.
        contract = replace(config.contract, signals=config.contract.signals or [])
        alerts = Alerts(settings, store.reader(), lambda run: findings_of(run, contract))
        jobs.append((lambda: alerts.send().problem, PAUSE_SECONDS))
    if config.server.retention_days:
        retaining = store.reader()
        jobs.append((lambda: _retain(retaining, config.server.retention_days), RETENTION_SECONDS))
    for job, pause in jobs:
        _start(job, pause, warn)


def follow_histories(store: Store, warn: Warn) -> None:
    """Keep taking in the SDK's spool, and what other agents' histories gain once the user has run a bare `import`."""
    importing = store.reader()

    def import_more() -> str | None:
        take_spooled_runs(importing)
        report = catch_up(importing)
        if cursors.following(importing.db) == "on":  # an agent that is killed writes nothing
            add_observations(importing, data_home())
        return next((f"Skipped {path}: {why}." for path, why in report.skipped.items()), None) if report else None

    _start(import_more, HISTORY_SECONDS, warn)


def _start(job: PeriodicJob, pause: float, warn: Warn) -> None:
    threading.Thread(target=_repeat, args=(job, pause, warn), daemon=True).start()


def _repeat(job: PeriodicJob, pause: float, warn: Warn) -> None:
    back_off, warned, warned_at = BackOff(), None, 0.0
    while True:
        try:
            problem = job()
            back_off.succeeded()
        except Exception as error:  # such as a user's own check; a dead thread would fail in silence
            problem = str(error) if isinstance(error, BlueclawError) else f"{type(error).__name__}: {error}."
            if not isinstance(error, BlueclawError) and problem != back_off.problem:
                log_internal_error("doing a server's upkeep", error)
            back_off.failed(problem)
        if problem and (problem != warned or time.monotonic() > warned_at + REPEAT_WARNING_SECONDS):
            warn(problem)
            warned, warned_at = problem, time.monotonic()
        time.sleep(back_off.seconds_left or pause)


class _Summariser:
    """Brings summaries up to date when nothing is arriving, or else now and then. A burst is let through first."""

    def __init__(self, store: Store) -> None:
        self._store, self._position, self._last = store, -1, time.monotonic()

    def __call__(self) -> None:
        before, self._position = self._position, self._store.position()
        is_burst = self._position - before > EVENTS_IN_A_BURST
        longest = LONGEST_BURST_SECONDS if is_burst else LONGEST_UNSUMMARISED_SECONDS
        if before == self._position or time.monotonic() > self._last + longest:
            with self._store.db.exclusive("summarise") as is_ours:
                if is_ours:
                    self._store.refresh(index=True)
            self._last = time.monotonic()


def _retain(store: Store, days: float) -> None:
    with store.db.exclusive("retention") as is_ours:
        if is_ours and (old := store.older_than(days, Filter())):
            store.delete([summary.run_id for summary in old], "server", "retention")
