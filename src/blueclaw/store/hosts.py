"""What other machines last said of their open conversations."""

import msgspec
from msgspec import Struct

from blueclaw.record.clock import DAY, now
from blueclaw.record.session import Session
from blueclaw.store.database import Database


class HostReport(Struct):
    """One machine's open conversations, and when it sent them."""

    host: str
    owner: str
    heard: int
    sessions: list[Session]


def keep(db: Database, host: str, owner: str, sessions: list[Session]) -> None:
    """Replace this machine's report, and drop those that are over a day old."""
    with db.transaction():
        db.rows("DELETE FROM hosts WHERE (host = ? AND owner = ?) OR heard < ?", (host, owner, now() - DAY))
        db.add("hosts", "host, owner, heard, sessions", [(host, owner, now(), msgspec.json.encode(sessions))])


def reports(db: Database) -> list[HostReport]:
    """The reports of the last day."""
    rows = db.rows("SELECT host, owner, heard, sessions FROM hosts WHERE heard >= ? ORDER BY 1, 2", (now() - DAY,))
    return [
        HostReport(host, owner, at, msgspec.json.decode(body, type=list[Session])) for host, owner, at, body in rows
    ]
