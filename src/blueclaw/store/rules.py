"""What each folder's config adds to the audit's tables. They add up, so every command sees the same findings."""

import os
from contextlib import suppress
from typing import Any

import msgspec

from blueclaw.record.rules import Rules
from blueclaw.store.database import Database, Unwritable
from blueclaw.store.log import STALE_AUDIT

NOTHING = b"{}"


def combined(db: Database) -> Rules:
    """The sum of every folder's rules."""
    total: dict[str, Any] = {}
    for body in db.column("SELECT body FROM rules ORDER BY rowid"):
        total = _added(total, msgspec.json.decode(body))
    return msgspec.convert(total, Rules)


def save(db: Database, folder: str, rules: Rules | None) -> None:
    """Makes these the folder's rules, and has every run audited again if that changes the sum.

    The rules of a folder that has been deleted go too.
    """
    body, place = msgspec.json.encode(rules) if rules else NOTHING, (db.machine, folder)
    saved = dict(db.rows("SELECT folder, body FROM rules WHERE machine = ?", (db.machine,)))
    outdated = [folder, *(other for other in saved if not os.path.isdir(other))]
    if body == saved.get(folder, NOTHING) and len(outdated) == 1:
        return
    with suppress(Unwritable), db.transaction():  # a store that is full or read-only can still be read
        before = combined(db)
        db.rows("DELETE FROM rules WHERE machine = ? AND folder IN ?", (db.machine, outdated))
        db.add("rules", "machine, folder, body", [] if body == NOTHING else [(*place, body)])
        if combined(db) != before:
            db.rows(f"UPDATE runs SET stale = stale | {STALE_AUDIT}")


def _added(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _added(old.get(name), value) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return new
