"""Queues of runs that have grown since they were last sent somewhere: forwarded, pushed or alerted on."""

from msgspec import Struct

from blueclaw.store import log
from blueclaw.store.database import Database

PUSH = "push "  # begins the name of a push's queue


class Due(Struct):
    """A run that waits in an outbox."""

    n: int
    run_id: str
    position: int  # changes when there is more to send
    sent: str  # the sender's own note of what has gone already
    owner: str | None
    is_running: bool  # as far as its summary knows


class Outbox:
    """The queue for one destination."""

    def __init__(self, db: Database, endpoint: str) -> None:
        self._db, self._endpoint = db, endpoint

    def skip_the_past(self) -> None:
        """Have a new queue take only what arrives from now on."""
        with self._db.transaction():
            self._db.add("outboxes", "endpoint, seq", [(self._endpoint, log.position(self._db))])

    def start_again(self) -> None:
        """Forget what has been sent, so that every run waits again."""
        with self._db.transaction():
            for table in ("outbox", "outboxes"):
                self._db.rows(f"DELETE FROM {table} WHERE endpoint = ?", (self._endpoint,))

    def due(self) -> list[Due]:
        """Return the runs that wait, in order of arrival."""
        db, endpoint = self._db, self._endpoint
        if (position := db.value("SELECT seq FROM outboxes WHERE endpoint = ?", (endpoint,)) or 0) < log.position(db):
            with db.transaction():
                db.rows(
                    "INSERT INTO outbox SELECT ?, +run, max(seq), '' FROM events WHERE seq > ? GROUP BY +run"
                    " ON CONFLICT (endpoint, run) DO UPDATE SET waiting ="
                    " CASE WHEN outbox.waiting < excluded.waiting THEN excluded.waiting ELSE outbox.waiting + 1 END",
                    (endpoint, position),
                )
                db.rows("DELETE FROM outboxes WHERE endpoint = ?", (endpoint,))
                self.skip_the_past()
        rows = db.rows(
            "SELECT n, run_id, waiting, sent, owner, status FROM outbox JOIN runs ON n = run"
            " LEFT JOIN facts USING (run) WHERE endpoint = ? AND waiting > 0 ORDER BY n",
            (endpoint,),
        )
        return [
            Due(n, run_id, at, sent, owner, status in (None, "running")) for n, run_id, at, sent, owner, status in rows
        ]

    def note(self, runs: list[Due], done: bool) -> None:
        """Keeps each run's `sent`. One that is done leaves the queue, unless it has grown again."""
        with self._db.transaction():
            self._db.many(
                "UPDATE outbox SET sent = ?, waiting = CASE waiting WHEN ? THEN 0 ELSE waiting END"
                " WHERE endpoint = ? AND run = ?",
                [(due.sent, due.position if done else -1, self._endpoint, due.n) for due in runs],
            )


def restate(db: Database, runs: list[int]) -> None:
    """Queue these runs for every push again, since their cost or findings have changed with no new event."""
    endpoints = [name for name in db.column("SELECT endpoint FROM outboxes") if name.startswith(PUSH)]
    if endpoints:
        db.rows("UPDATE outbox SET waiting = waiting + 1 WHERE endpoint IN ? AND run IN ?", (endpoints, runs))
