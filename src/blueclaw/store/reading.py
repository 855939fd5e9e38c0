"""Turns events into a run as the store presents it: priced, checked for silence, and audited."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from blueclaw.error_log import log_internal_error
from blueclaw.errors import BlueclawError
from blueclaw.record import clock
from blueclaw.record.events import Event, RunStarted
from blueclaw.record.findings import FAULT, Audit, Finding
from blueclaw.record.fold import fold
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run
from blueclaw.store import prices

LONGEST_SILENCE = 2 * 3600 * clock.SECOND  # after this, a run whose process cannot be checked reads unfinished

Judge = Callable[[Run, Iterable[Run], Rules], Audit]


class Reading(Struct):
    """All that a run's figures and findings depend on besides its events. Any process can use it."""

    prices: prices.ByFolder
    rules: Rules
    judge: Judge | None
    machine: str

    def folded(self, run_id: str, events: list[Event], gone: bool | None, machine: str) -> Run | None:
        """Fold with the run's prices; None if that fails. `gone` is None where its process cannot be checked."""
        project = next((event.project for event in events if type(event) is RunStarted), None)
        book = prices.book(self.prices, machine, project)
        try:
            run = fold(run_id, events, book, bool(gone))
            if gone is None and run.summary.status == "running" and is_silent(run.last_seen):
                return fold(run_id, events, book, silent=True)
        except Exception as error:  # a fault of ours on one odd run must cost only that run
            log_internal_error("folding a run", error)
            return None
        return run

    def audit(self, run: Run, earlier: Callable[[], Iterable[Run]] = tuple) -> bool:
        """Fills in the run's audit. Says whether that depends on the conversation's earlier runs."""
        looked_back = False

        def conversation() -> Iterator[Run]:
            nonlocal looked_back
            looked_back = run.summary.session_id is not None
            yield from earlier() if looked_back else ()

        if self.judge and not run.is_bare:
            try:
                run.set_audit(self.judge(run, conversation(), self.rules))
            except BlueclawError:
                raise
            except Exception as error:  # a fault of ours on one odd run must not take the record with it
                log_internal_error("auditing a run", error)
                run.set_audit(Audit([Finding(FAULT, "cannot_tell", f"The audit broke on this run: {error!r:.200}")]))
        return looked_back


def is_silent(last_heard: int) -> bool:
    """Whether a run that was last heard of then is no longer expected to go on."""
    return clock.now() - last_heard > LONGEST_SILENCE
