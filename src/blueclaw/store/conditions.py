"""Turns a filter into SQL."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from blueclaw.errors import UsageError
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.findings import MARKS
from blueclaw.record.query import ANY_FINDING, Filter
from blueclaw.store.database import LONGEST_NAME, Database
from blueclaw.store.search import index_of

LAST_CHARACTER = "\U0010ffff"
LIKE_AN_ID = re.compile(r"(?=.*\d)[\w.:-]{8,100}", re.ASCII)


class Sql(NamedTuple):
    """A piece of a statement, with the values for its placeholders."""

    text: str
    values: list[Any]


def of_runs(db: Database, where: Filter) -> Sql:
    """The condition on the table `facts` that chooses the runs."""
    if where.finding not in (None, ANY_FINDING, *MARKS):
        raise UsageError(
            "The contract depends on the folder, so only `blueclaw audit --finding contract` can list those."
        )
    return all_of([*_by_column(where), *_by_place(db, where), *_by_content(db, where), *_by_origin(db, where)])


def in_period(where: Filter) -> str:
    """The condition on the table `spend` that chooses the calls within the filter's period."""
    bounds = [f"at {sign} {at:d}" for sign, at in ((">=", where.since), ("<", where.before)) if at is not None]
    return " AND ".join(bounds) or "TRUE"


def crosses_period(where: Filter) -> str:
    """The condition on `facts` that some of a run's calls may lie outside the period."""
    bounds = (("start <", where.since), ("active_until >=", where.before))
    return f"({' OR '.join(f'{test} {at:d}' for test, at in bounds if at is not None) or 'FALSE'})"


def of_model(db: Database, where: Filter) -> Sql | None:
    """The condition on `spend` that chooses the filter's model, if it names one."""
    parts = []
    if where.model is not None:
        parts.append(Sql(f"{db.position('lower(model)', 'lower(?)')} > 0", [where.model]))
    if where.model_id is not None:
        parts.append(Sql(f"{model_id(db)} = ?", [where.model_id]))
    return all_of(parts) if parts else None


def model_id(db: Database) -> str:
    """The expression for a model's id in `spend`, without its provider."""
    slash = db.position("model", "'/'")
    return f"substr(model, {slash} + 1)"


def all_of(parts: list[Sql]) -> Sql:
    """The condition that every one of these holds."""
    return Sql(" AND ".join(part.text for part in parts) or "TRUE", [value for part in parts for value in part.values])


def session_prefix(prefix: str) -> Sql:
    """The sessions whose id begins so, unless one has exactly this id."""
    prefix = prefix[:LONGEST_NAME]
    last = "coalesce((SELECT e.session FROM facts e WHERE e.session = ? LIMIT 1), ?)"
    return Sql(f"session BETWEEN ? AND {last}", [prefix, prefix, prefix + LAST_CHARACTER])


def _by_column(where: Filter) -> Iterator[Sql]:
    tests = {
        "active_until >=": where.since,
        "start <": where.before,
        "duration >=": where.shortest,
        "duration <": where.shorter_than,
        "source =": where.source,
        "status =": where.status,
        "kind =": where.kind,
        "owned_by =": where.owner,
        "session =": where.session,
        "branch =": where.branch,
        "folder =": where.begun_in,
        "project =": where.exact_project,
    }
    for test, value in tests.items():
        if value is not None:
            yield Sql(f"{test} ?", [value[:LONGEST_NAME] if isinstance(value, str) else value])
    if where.unacknowledged:
        yield Sql("unacknowledged > 0", [])


def _by_origin(db: Database, where: Filter) -> Iterator[Sql]:
    if key := where.conversation:
        names = [name[:LONGEST_NAME] for name in (key.session_id, key.source, key.owner)]
        yield Sql("session = ? AND source = ? AND owned_by = ?", names)
    if where.session_prefix is not None:
        yield session_prefix(where.session_prefix)
    if where.own:
        recorded_here = "SELECT 1 FROM runs r WHERE r.n = facts.run AND r.imported = 0 AND r.machine = ?"
        yield Sql(f"source = ? AND EXISTS ({recorded_here})", [OWN_SOURCE, db.machine])


def _by_place(db: Database, where: Filter) -> Iterator[Sql]:
    if where.project is not None:
        matches = _at_or_below if "/" in where.project else _ends_with
        of_project, of_folder = matches("project", where.project), matches("folder", where.project)
        yield Sql(f"({of_project.text} OR {of_folder.text})", of_project.values + of_folder.values)
    if where.file is not None:
        named = _at_or_below("name", where.file) if where.file.startswith("/") else _ends_with("name", where.file)
        yield _produced(db, "file", named)
    if where.commit is not None:
        # Either the hash that was typed or the one that git printed may be the shorter.
        shorter = [where.commit[:length] for length in range(4, len(where.commit))]
        values = [where.commit, where.commit + LAST_CHARACTER, shorter or [where.commit]]
        yield _produced(db, "commit", Sql("(name BETWEEN ? AND ? OR name IN ?)", values))


def _by_content(db: Database, where: Filter) -> Iterator[Sql]:
    calls = f"SELECT 1 FROM spend s WHERE s.run = facts.run AND {in_period(where)}"
    if model := of_model(db, where):
        yield Sql(f"EXISTS ({calls} AND {model.text})", model.values)
    if where.route is not None:
        column = {"primary": "primary_calls", "fallback": "fallback_calls", "error": "error_calls"}[where.route]
        yield Sql(f"EXISTS ({calls} AND {column} > 0)", [])
    tallied = "SELECT 1 FROM tallies t WHERE t.run = facts.run AND t.facet = ?"
    for facet, name in (("tool", where.tool), ("error_class", where.error_class), ("finding", where.finding)):
        if facet == "finding" and name == ANY_FINDING:
            yield Sql(f"EXISTS ({tallied})", [facet])
        elif name is not None:
            yield Sql(f"EXISTS ({tallied} AND t.name = ?)", [facet, name[:LONGEST_NAME]])
    if where.text is not None:
        words = Sql(*index_of(db).condition(where.text))
        by_id = with_id(db, where.text)
        yield Sql(f"({words.text} OR {by_id.text})", words.values + by_id.values) if by_id else words


def with_id(db: Database, text: str) -> Sql | None:
    """For a search that may be an id: the runs whose id holds it, or whose session's id begins with it."""
    if not LIKE_AN_ID.fullmatch(typed := text.strip()):
        return None
    of_run = f"facts.run IN (SELECT n FROM runs WHERE {db.position('run_id', '?')} > 0)"
    return Sql(f"({of_run} OR coalesce(session, '') BETWEEN ? AND ?)", [typed, typed, typed + LAST_CHARACTER])


def _produced(db: Database, kind: str, named: Sql) -> Sql:
    runs = f"SELECT p.run FROM products p WHERE p.kind = ? AND {named.text}"
    return Sql(f"{db.unindexed('facts.run')} IN ({runs})", [kind, *named.values])


def _at_or_below(column: str, path: str) -> Sql:
    path = path.rstrip("/")
    return Sql(f"({column} = ? OR {column} BETWEEN ? AND ?)", [path, f"{path}/", f"{path}/{LAST_CHARACTER}"])


def _ends_with(column: str, path: str) -> Sql:
    return Sql(f"substr('/' || {column}, length({column}) - {len(path) - 1}) = ?", [f"/{path}"])
