"""Every version of each workspace's CONTEXT.md."""

from typing import Literal

from msgspec import Struct

from blueclaw.record.clock import now
from blueclaw.store.store import Store

Author = Literal["person", "agent", "restore"]


class Version(Struct, frozen=True):
    """The notes as someone left them."""

    version: int
    at: int
    author: Author
    run_id: str | None
    text: str


def versions(store: Store, workspace: str) -> list[Version]:
    """List a workspace's versions, oldest first."""
    sql = "SELECT version, at, author, run_id, text FROM memories WHERE machine = ? AND workspace = ? ORDER BY 1"
    return [Version(*row) for row in store.db.rows(sql, (store.db.machine, workspace))]


def keep(store: Store, workspace: str, text: str, author: Author, run_id: str | None = None) -> None:
    """Add a version, unless the text is that of the latest."""
    text = store.redactor(text)
    with store.db.transaction():
        sql = "SELECT version, text FROM memories WHERE machine = ? AND workspace = ? ORDER BY version DESC LIMIT 1"
        number, latest = next(iter(store.db.rows(sql, (store.db.machine, workspace))), (0, ""))
        if text != latest:
            row = (store.db.machine, workspace, number + 1, now(), author, run_id, text)
            store.db.add("memories", "machine, workspace, version, at, author, run_id, text", [row])
