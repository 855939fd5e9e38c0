"""What a server does besides answering. Of several on one database, one at a time does each job."""

import threading
import time
from collections.abc import Callable

from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError
from blueclaw.record.query import Filter
from blueclaw.store.store import Store

PAUSE_SECONDS, LONGEST_BACK_OFF, RETENTION_SECONDS = 1, 60, 3600
LONGEST_UNSUMMARISED_SECONDS = 30

Job = Callable[[], str | None]  # returns a problem, if there was one


def start_upkeep(settings: Settings, store: Store, warn: Callable[[str], None]) -> None:
    """Each job has a thread and a connection, so that a sink that hangs holds up nothing else."""
    config = settings.config
    jobs: list[tuple[Job, float]] = [(_Summariser(store.reader()), PAUSE_SECONDS)]
    if config.forward.endpoint:
        from blueclaw.delivery.forwarding import forward_runs

        forwarding = store.reader()
        jobs.append((lambda: forward_runs(settings, forwarding).problem, PAUSE_SECONDS))
    if config.alerts.webhook or config.alerts.owners:
        from blueclaw.delivery.alerts import Alerts

        jobs.append((Alerts(settings, store.reader()).post, PAUSE_SECONDS))
    if config.server.retention_days:
        retaining = store.reader()
        jobs.append((lambda: _retain(retaining, config.server.retention_days), RETENTION_SECONDS))
    for job, pause in jobs:
        threading.Thread(target=_repeat, args=(job, pause, warn), daemon=True).start()


def _repeat(job: Job, usual_pause: float, warn: Callable[[str], None]) -> None:
    failures, reported = 0, None
    while True:
        try:
            problem = job()
        except BlueclawError as error:
            problem = str(error)
        except Exception as error:  # such as a user's own check; a dead thread would fail in silence
            problem = f"{type(error).__name__}: {error}."
        if problem and problem != reported:
            warn(f"{problem} It will be tried again.")
        failures, reported = min(failures + 1, 6) if problem else 0, problem
        time.sleep(min(2**failures, LONGEST_BACK_OFF) if problem else usual_pause)


class _Summariser:
    """Works in a lull, so that a burst is taken at full speed, and also when the lull does not come."""

    def __init__(self, store: Store) -> None:
        self._store, self._position, self._last = store, -1, time.monotonic()

    def __call__(self) -> None:
        before, self._position = self._position, self._store.position()
        if before == self._position or time.monotonic() > self._last + LONGEST_UNSUMMARISED_SECONDS:
            with self._store.db.exclusive("summarise") as is_ours:
                if is_ours:
                    self._store.refresh(index=True)
            self._last = time.monotonic()


def _retain(store: Store, days: float) -> None:
    with store.db.exclusive("retention") as is_ours:
        if is_ours and (old := store.older_than(days, Filter())):
            store.delete([summary.run_id for summary in old], "server", "retention")
