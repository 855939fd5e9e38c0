"""Takes note of hook events and deaths without reading any history, for when nobody is looking at the glance."""

from pathlib import Path

from blueclaw.glance import observations
from blueclaw.glance.observations import Death
from blueclaw.glance.signals import Activity
from blueclaw.glance.state import state_of
from blueclaw.glance.tracker import Tracker, opened_tracker
from blueclaw.record import clock
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.redaction import Redactor
from blueclaw.store.store import Store

FORGOTTEN_AFTER = 30 * clock.DAY


def collect(home: Path, redactor: Redactor) -> None:
    """Empty the hooks' spool, so that it need not drop events."""
    with opened_tracker(home, redactor) as tracker:
        _survey(tracker, home)


def add_observations(store: Store, home: Path) -> None:
    """Add deaths and tools' times to the runs that have been imported. It makes no run of its own."""
    with opened_tracker(home, store.redactor) as tracker:
        _survey(tracker, home)
        observations.add_to_runs(store, home)


def note_deaths(tracker: Tracker, home: Path) -> None:
    """Keep an observation of each process that has been killed, unless its conversation has been resumed."""
    now, all_tracked = clock.now(), tracker.conversations.values()
    gone = [each for each in all_tracked if each.agent != OWN_SOURCE and not each.death_noted]
    gone = [each for each in gone if each.process() == "gone"]
    for tracked in gone:
        live, tracked.death_noted = tracked.live, True
        # Only a run that has no end is affected, so the question is whether the process died if there is one.
        is_dead = state_of(tracked.signals("gone", Activity(status="running")), now, now).state == "dead"
        others = (each for each in all_tracked if each.live.session_id == live.session_id and each is not tracked)
        if is_dead and not any(other.first_heard > tracked.first_heard for other in others):
            observations.keep(home, [Death(tracked.agent, live.session_id, live.started, now)])


def _survey(tracker: Tracker, home: Path) -> None:
    tracker.take_sources()
    note_deaths(tracker, home)
    for key, tracked in list(tracker.conversations.items()):
        is_over = tracked.withdrawn or any(event.kind == "closed" for event in tracked.hooks)
        kept_for = clock.DAY if is_over else FORGOTTEN_AFTER
        if tracked.death_noted and not tracked.live.registration and clock.now() - tracked.last_heard > kept_for:
            del tracker.conversations[key]
