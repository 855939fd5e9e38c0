"""Lists runs from the summary tables."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from blueclaw.record.events import Acknowledged
from blueclaw.record.findings import AUDIT_VERSION, Audit
from blueclaw.record.query import Filter, Listed, Sort, Spend
from blueclaw.record.run import Audited, Run, Summary
from blueclaw.record.searchable import search_terms
from blueclaw.record.validation import INVALID
from blueclaw.store import conditions
from blueclaw.store.conditions import Sql
from blueclaw.store.database import Database
from blueclaw.store.log import STALE_INDEX
from blueclaw.store.search import index_of
from blueclaw.store.summaries import SPEND_COLUMNS

NEWEST_FIRST = "sort_time DESC, start DESC, run DESC"
SHORTEST_PHRASE = 3  # words; two are more often keywords than a message that was pasted
NO_LIMIT = 2**61
SPEND_SUMS = ", ".join(f"coalesce(sum(spend.{column}), 0)" for column in SPEND_COLUMNS)
TOKENS = "input_tokens + cache_read_tokens + cache_write_tokens + output_tokens + unsplit_tokens"

Refold = Callable[[int], Run | None]  # for a run whose stored summary is damaged, or a newer release's

_decode_summary = msgspec.json.Decoder(Summary).decode
_decode_audit = msgspec.json.Decoder(tuple[Audit, dict[str, Acknowledged]]).decode


def measure(where: Filter, sort: Sort) -> str:
    """The expression on `facts` that a list is sorted by. Cost and tokens are those within the filter's period."""
    if sort not in ("cost", "tokens"):
        return {"time": "sort_time", "duration": "duration", "steps": "steps"}[sort]
    whole, of_call = ("known_cost", "s.cost") if sort == "cost" else ("tokens", TOKENS)
    part = f"SELECT sum({of_call}) FROM spend s WHERE s.run = facts.run AND {conditions.in_period(where)}"
    return f"CASE WHEN {conditions.crosses_period(where)} THEN ({part}) ELSE {whole} END"


def page(db: Database, where: Filter, limit: int | None, offset: int, sort: Sort = "time") -> list[int]:
    """The numbers of the matching runs, in order."""
    if sort == "time" and where.text is not None and (best := _best_matches(db, where.text)):
        wanted = None if limit is None else limit + offset
        others = conditions.of_runs(db, replace(where, text=None))
        found = _ordered(db, conditions.all_of([others, best]), NEWEST_FIRST, wanted, 0)
        if wanted is None or len(found) < wanted:
            found += _ordered(db, conditions.of_runs(db, where), NEWEST_FIRST, wanted, 0)
        return [*dict.fromkeys(found)][offset:wanted]
    order = NEWEST_FIRST if sort == "time" else f"{measure(where, sort)} DESC NULLS LAST, {NEWEST_FIRST}"
    return _ordered(db, conditions.of_runs(db, where), order, limit, offset)


def _ordered(db: Database, chosen: Sql, order: str, limit: int | None, offset: int) -> list[int]:
    sql = f"SELECT run FROM facts WHERE {chosen.text} ORDER BY {order} LIMIT ? OFFSET ?"
    return db.column(sql, [*chosen.values, NO_LIMIT if limit is None else limit, offset])


def _best_matches(db: Database, text: str) -> Sql | None:
    """What a search lists first: the runs that it names by id, or those that hold its words as one phrase."""
    if by_id := conditions.with_id(db, text):
        return by_id
    terms = search_terms(text)
    return Sql(*index_of(db).condition(f'"{" ".join(terms)}"')) if len(terms) >= SHORTEST_PHRASE else None


def count(db: Database, where: Filter) -> int:
    """How many runs match."""
    sql, values = conditions.of_runs(db, where)
    return int(db.value(f"SELECT count(*) FROM facts WHERE {sql}", values))


def summaries(db: Database, runs: list[int], refold: Refold) -> dict[int, Summary]:
    """By number, in the order given. One that has been purged meanwhile is left out."""
    found = {}
    for n, run_id, owner, body in _stored(db, "summary", runs):
        try:
            summary = found[n] = _decode_summary(body)
            summary.run_id, summary.owner = run_id, owner
        except INVALID:
            if run := refold(n):
                found[n] = run.summary
    return {n: found[n] for n in runs if n in found}


def audits(db: Database, runs: list[int], refold: Refold) -> list[Audited]:
    """The runs' summaries with their findings, in the order given."""
    bodies = {n: body for n, _, _, body in _stored(db, "audit", runs)}
    found = []
    for n, summary in summaries(db, runs, refold).items():
        if decoded := _audit_in(bodies.get(n)):
            found.append(Audited(summary, *decoded))
        elif run := refold(n):
            found.append(Audited(run.summary, run.audit, run.acks))
    return found


def cached_audits(db: Database, runs: list[int]) -> dict[int, Audit]:
    """Leaves out the runs that may have moved on since their audit."""
    sql = (
        "SELECT n, audit FROM runs JOIN facts ON facts.run = n JOIN summaries ON summaries.run = n"
        f" WHERE n IN ? AND stale & {~STALE_INDEX} = 0 AND audit_version >= {AUDIT_VERSION} AND heard IS NULL"
    )
    return {n: decoded[0] for n, body in db.rows(sql, (runs,)) if (decoded := _audit_in(body))}


def _stored(db: Database, column: str, runs: list[int]) -> list[tuple[int, str, str | None, bytes]]:
    return db.rows(f"SELECT n, run_id, owner, {column} FROM runs JOIN summaries ON run = n WHERE n IN ?", (runs,))


def _audit_in(body: bytes | None) -> tuple[Audit, dict[str, Acknowledged]] | None:
    try:
        return _decode_audit(body or b"")
    except INVALID:
        return None


def listed(db: Database, where: Filter, runs: list[int], refold: Refold) -> dict[int, Listed]:
    """The runs as a list shows them: with the part that lies in the filter's period, and its model's share."""
    period, model = conditions.in_period(where), conditions.of_model(db, where)
    crossing = db.column(f"SELECT run FROM facts WHERE run IN ? AND {conditions.crosses_period(where)}", (runs,))
    parts = _spend_by_run(db, crossing, Sql(period, []))
    shares = _spend_by_run(db, runs, conditions.all_of([Sql(period, []), model])) if model else {}
    return {
        n: Listed(_within(summary, parts[n]), summary, shares.get(n))
        if n in parts
        else Listed(summary, None, shares.get(n))
        for n, summary in summaries(db, runs, refold).items()
    }


def _spend_by_run(db: Database, runs: list[int], calls: Sql) -> dict[int, Spend]:
    sql = f"SELECT run, {SPEND_SUMS} FROM spend WHERE run IN ? AND {calls.text} GROUP BY run"
    sums = {n: Spend(*sums) for n, *sums in db.rows(sql, [runs, *calls.values])} if runs else {}
    return {n: sums.get(n, Spend()) for n in runs}


def _within(summary: Summary, part: Spend) -> Summary:
    cost = round(part.cost, 10)
    return replace(
        summary,
        call_count=part.calls,
        usage=None if part.tokens is None or part.unsplit_tokens else part.usage,
        total_tokens=part.tokens,
        total_cost=None if part.unpriced_calls else cost,
        known_cost=cost,
    )


def values(db: Database) -> dict[str, list[str]]:
    """For each filter that takes a name, the names that occur."""
    queries = {
        "model": f"SELECT DISTINCT {conditions.model_id(db)} FROM spend",
        "tool": "SELECT DISTINCT name FROM tallies WHERE facet = 'tool'",
        **{name: f"SELECT DISTINCT {name} FROM facts" for name in ("source", "project", "branch")},
        "owner": "SELECT DISTINCT owned_by FROM facts",
    }
    return {name: sorted(filter(None, db.column(sql))) for name, sql in queries.items()}
