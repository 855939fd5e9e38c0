"""How far each of this machine's files has been read."""

from blueclaw.store.database import Database


def stamps(db: Database) -> dict[str, str]:
    return dict(db.rows("SELECT name, stamp FROM cursors WHERE machine = ?", (db.machine,)))


def state(db: Database, name: str) -> bytes | None:
    found: bytes | None = db.value("SELECT state FROM cursors WHERE machine = ? AND name = ?", (db.machine, name))
    return found


def save(db: Database, reached: dict[str, tuple[str, bytes]]) -> None:
    """Takes a stamp and a state for each file."""
    db.rows("DELETE FROM cursors WHERE machine = ? AND name IN ?", (db.machine, [*reached]))
    db.add("cursors", "machine, name, stamp, state", [(db.machine, name, *rest) for name, rest in reached.items()])


def forget_content(db: Database) -> None:
    """A transcript's cursor holds its last reply. Without one, a file that grows is read from its start."""
    db.rows("UPDATE cursors SET state = ? WHERE length(state) > 0", (b"",))
