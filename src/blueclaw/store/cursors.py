"""How far each file has been read, and how far each endpoint has been sent."""

from blueclaw.store.database import Database


def stamps(db: Database) -> dict[str, str]:
    return dict(db.rows("SELECT name, stamp FROM cursors"))


def state(db: Database, name: str) -> bytes | None:
    found: bytes | None = db.value("SELECT state FROM cursors WHERE name = ?", (name,))
    return found


def save(db: Database, name: str, stamp: str, state: bytes) -> None:
    db.rows("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)", (name, stamp, state))


def forget_content(db: Database) -> None:
    """A transcript's cursor holds its last reply. Without one, a file that grows is read from its start."""
    db.rows("UPDATE cursors SET state = x'' WHERE name NOT LIKE 'forward:%'")


def to_forward(db: Database, endpoint: str) -> list[tuple[str, int, set[str]]]:
    """The finished runs that have grown since they were last sent, each with how far, and the spans already sent."""
    with db.transaction():
        position = int(state(db, f"forward:{endpoint}") or 0)
        db.rows(
            "INSERT INTO forwarded SELECT ?, run, max(seq), '' FROM events WHERE seq > ? GROUP BY +run"
            " ON CONFLICT DO UPDATE SET waiting = excluded.waiting",
            (endpoint, position),
        )
        save(db, f"forward:{endpoint}", "", b"%d" % (db.value("SELECT max(seq) FROM events") or position))
    rows = db.rows(
        "SELECT run_id, waiting, spans FROM forwarded JOIN facts USING (run) JOIN runs ON n = run"
        " WHERE endpoint = ? AND waiting AND status <> 'running' ORDER BY start",
        (endpoint,),
    )
    return [(run_id, position, set(spans.split())) for run_id, position, spans in rows]


def forwarded(db: Database, endpoint: str, run_id: str, spans: set[str], whole_up_to: int | None) -> None:
    db.rows(
        "UPDATE forwarded SET spans = ?, waiting = CASE waiting WHEN ? THEN 0 ELSE waiting END"
        " WHERE endpoint = ? AND run = (SELECT n FROM runs WHERE run_id = ?)",
        (" ".join(spans), whole_up_to, endpoint, run_id),
    )
