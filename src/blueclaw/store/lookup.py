"""Finds the run or conversation that a person means by an id, or by the beginning of one."""

from blueclaw.errors import UsageError
from blueclaw.record.query import Filter
from blueclaw.record.run import ConversationKey
from blueclaw.store import conditions, identity
from blueclaw.store.database import Database

EXAMPLES, SHORT_ID = 5, 8


def run(db: Database, typed: str) -> tuple[int, str] | None:
    """The run's number and id. Raises UsageError if several runs begin so."""
    rows = db.rows(
        "SELECT n, run_id FROM runs WHERE run_id BETWEEN ? AND ? ORDER BY run_id LIMIT ?",
        (typed, typed + conditions.LAST_CHARACTER, EXAMPLES + 1),
    )
    rows = rows or identity.merged_into(db, typed)
    if not rows or not typed:
        return None
    if len(rows) > 1 and rows[0][1] != typed:
        raise UsageError(f"Several runs begin with {typed!r}: {_some([run_id for _, run_id in rows])}")
    return rows[0][0], rows[0][1]


def conversation(db: Database, typed: str, whole_id: bool = False) -> ConversationKey | None:
    """Takes a session's id, a part of it unless `whole_id`, or the long form. Raises UsageError if several fit."""
    candidates = [Filter(session=typed) if whole_id else Filter(session_prefix=typed)] if typed else []
    if key := ConversationKey.parse(typed):
        candidates.insert(0, Filter(conversation=key))
    tests = [conditions.of_runs(db, where) for where in candidates]
    if len(typed) == SHORT_ID and not whole_id:  # as `sessions` prints an id that begins with the time
        tests.append(conditions.Sql(f"substr(session, length(session) - {SHORT_ID - 1}) = ?", [typed]))
    for sql, values in tests:
        distinct = f"SELECT DISTINCT source, owned_by, session FROM facts WHERE {sql} ORDER BY 3, 1, 2 LIMIT ?"
        keys = [ConversationKey(*row) for row in db.rows(distinct, [*values, EXAMPLES + 1])]
        if len(keys) > 1:
            raise UsageError(f"Several conversations fit {typed!r}. Give one of: {_some([*map(str, keys)])}")
        if keys:
            return keys[0]
    return None


def _some(names: list[str]) -> str:
    return ", ".join(names[:EXAMPLES]) + (", …" if len(names) > EXAMPLES else "")
