"""The audit log: who purged runs, changed tokens or threw the kill switch. Nothing in blueclaw edits it."""

import msgspec
from msgspec import Struct

from blueclaw.record.clock import now
from blueclaw.record.messages import Json
from blueclaw.store.database import Database


class LoggedAction(Struct):
    """Who did what, and when."""

    at: int
    who: str
    action: str
    subject: str
    detail: Json


def write(db: Database, who: str, action: str, subject: str, **detail: object) -> None:
    """Log an action. Call it in the transaction that does it."""
    db.add("journal", "at, who, action, subject, detail", [(now(), who, action, subject, msgspec.json.encode(detail))])


def entries(db: Database, limit: int | None) -> list[LoggedAction]:
    """Newest first."""
    rows = db.rows("SELECT at, who, action, subject, detail FROM journal ORDER BY n DESC LIMIT ?", (limit or 2**62,))
    return [
        LoggedAction(at, who, action, subject, msgspec.json.decode(more)) for at, who, action, subject, more in rows
    ]
