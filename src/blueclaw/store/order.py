"""Keeps runs in the order in which they happened, whatever the clocks said.

A run sorts by its start, or by the time at which it arrived if that is earlier: nothing begins after it is stored.
"""

from blueclaw.record import clock
from blueclaw.store import log
from blueclaw.store.database import Database

MARGIN = 60 * clock.SECOND  # a new run began a little before it arrives


def arrival_time(db: Database) -> int:
    """The time for runs that arrive now. If the clock has been set back, first move earlier arrivals before it."""
    now = clock.now()
    latest = db.value("SELECT arrived FROM runs WHERE machine = ? ORDER BY n DESC LIMIT 1", (db.machine,))
    if latest is not None and latest > now:
        ahead = db.column(
            "SELECT n FROM runs LEFT JOIN facts ON run = n WHERE machine = ? AND arrived > ?"
            " ORDER BY coalesce(sort_time, arrived), start, n",
            (db.machine, now - MARGIN),
        )
        db.many("UPDATE runs SET arrived = ? WHERE n = ?", [*enumerate(ahead, now - MARGIN - len(ahead))])
        log.mark_stale(db, ahead, log.STALE_SUMMARY)
    return now
