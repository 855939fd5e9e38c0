"""How far each of this machine's files has been read, and whether its histories are kept current.

Each version of a reader has cursors of its own, so a newer one begins again and an older one cannot set it back.
"""

import os
from typing import Literal

from blueclaw.store.database import Database

FOLLOWING = "following"  # names the row that holds the user's choice
DOCUMENTS = "documents"  # stands for the reader of files that are no agent's history
Following = Literal["on", "off", "unasked"]


def name_of(reader: str, path: str) -> str:
    """Return the name of a reader's cursor in a file."""
    return f"{reader}:{path if path.isascii() else os.fsencode(path).decode(errors='backslashreplace')}"


def stamps(db: Database) -> dict[str, str]:
    """Return each cursor's stamp, by name."""
    return dict(db.rows("SELECT name, stamp FROM cursors WHERE machine = ? AND name <> ?", (db.machine, FOLLOWING)))


def split(name: str) -> tuple[str, str]:
    """Return a cursor's reader and path. The reader is empty if it was read before readers had versions."""
    reader, _, path = name.partition(":")
    return ("", name) if name.startswith("/") else (reader, path)


def state(db: Database, name: str) -> bytes | None:
    """Return what a reader needs to go on from its cursor."""
    found: bytes | None = db.value("SELECT state FROM cursors WHERE machine = ? AND name = ?", (db.machine, name))
    return found or None


def save(db: Database, reached: dict[str, tuple[str, bytes]]) -> None:
    """Store a stamp and a state under each name, within the caller's transaction."""
    names = [*reached, *(path for _, path in map(split, reached) if path)]
    db.rows("DELETE FROM cursors WHERE machine = ? AND name IN ?", (db.machine, names))
    db.add("cursors", "machine, name, stamp, state", [(db.machine, name, *rest) for name, rest in reached.items()])


def forget_content(db: Database) -> None:
    """Drop the states that may hold a last reply. A file that then grows is read from its start."""
    sql = "UPDATE cursors SET state = ? WHERE length(state) > 0 AND substr(name, 1, ?) <> ?"
    db.rows(sql, (b"", len(DOCUMENTS) + 1, f"{DOCUMENTS}:"))


def following(db: Database) -> Following:
    """Return whether the user has asked for this machine's histories to be kept current in this store."""
    chosen = db.value("SELECT stamp FROM cursors WHERE machine = ? AND name = ?", (db.machine, FOLLOWING))
    return "unasked" if chosen is None else "on" if chosen == "on" else "off"


def set_following(db: Database, choice: Following) -> None:
    """Store that choice."""
    if following(db) != choice:
        with db.transaction():
            save(db, {FOLLOWING: (choice, b"")})
