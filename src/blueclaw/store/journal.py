"""The audit log: who purged runs, changed tokens or threw the kill switch. Nothing in blueclaw edits it."""

import msgspec
from msgspec import Struct

from blueclaw.record.clock import now
from blueclaw.record.messages import Json
from blueclaw.store.database import Database


class Entry(Struct):
    at: int
    who: str
    action: str
    subject: str
    detail: Json


def write(db: Database, who: str, action: str, subject: str, **detail: object) -> None:
    """Call it in the transaction that does the deed."""
    db.add("journal", "at, who, action, subject, detail", [(now(), who, action, subject, msgspec.json.encode(detail))])


def entries(db: Database, limit: int | None) -> list[Entry]:
    """Newest first."""
    rows = db.rows("SELECT at, who, action, subject, detail FROM journal ORDER BY n DESC LIMIT ?", (limit or 2**62,))
    return [Entry(at, who, action, subject, msgspec.json.decode(detail)) for at, who, action, subject, detail in rows]
