"""Sums over the summary tables, for `trace stats`."""

from contextlib import suppress
from itertools import groupby

import msgspec

from blueclaw.record.carry import Carry, cost_by_tool
from blueclaw.record.query import Aggregates, Filter, Grouping, RunTotals, Spend, Tally
from blueclaw.store import conditions, groups
from blueclaw.store.conversations import KEY_COLUMNS
from blueclaw.store.database import Database
from blueclaw.store.queries import SPEND_SUMS

_decode_carry = msgspec.json.Decoder(Carry).decode


def aggregates(db: Database, where: Filter, by: Grouping | None, zone: str | None, with_tallies: bool) -> Aggregates:
    """Sum up the matching runs, and break the sums down by `by`. Days are those of the time zone `zone`."""
    chosen = groups.Selection(db, where)
    sql, values = chosen.runs
    tally_rows = (
        db.rows_meanwhile(
            f"SELECT facet, name, sum(count), count(*), sum(failed), sum(timed), {db.large_sum('time')} FROM tallies"
            f" WHERE {chosen.of_runs} GROUP BY 1, 2 ORDER BY 1, 2",
            values,
        )
        if with_tallies
        else list
    )
    total_rows = db.rows_meanwhile(
        "SELECT count(*), sum(steps), sum(failed), count(nullif(failed, 0)), count(cost), sum(cost), count(tokens),"
        f" {db.large_sum('tokens')}, count(duration), {db.large_sum('duration')}, {db.large_sum('tool_time')},"
        f" {db.comma_separated('duration')} FROM facts WHERE {sql}",
        values,
    )
    rows = [] if by is None or by == "tool" else groups.grouped(chosen, by, zone)
    all_calls = f"SELECT {SPEND_SUMS} FROM spend WHERE {chosen.calls}"
    spend = Spend.sum([row.spend for row in rows]) if rows else Spend(*db.rows(all_calls, values)[0])
    of_model = None
    if model := conditions.of_model(db, where):
        of_model = Spend(*db.rows(f"{all_calls} AND {model.text}", values + model.values)[0])
    carry_costs = _carry_costs(db, chosen.runs) if by == "tool" else {}
    tallies: dict[str, list[Tally]] = {}
    for facet, *sums in tally_rows():
        tallies.setdefault(facet, []).append(Tally(*sums))
    for tally in tallies.get("tool", []):
        tally.carry_cost = carry_costs.get(tally.name) or None
    *totals, durations = total_rows()[0]
    return Aggregates(
        totals=RunTotals(*(total or 0 for total in totals)),
        spend=spend,
        durations=sorted(msgspec.json.decode(f"[{durations or ''}]")),
        tallies=tallies,
        groups=rows,
        of_model=of_model,
    )


def _carry_costs(db: Database, runs: conditions.Sql) -> dict[str, float]:
    rows = db.rows(
        f"SELECT {KEY_COLUMNS}, carry FROM facts JOIN summaries USING (run) WHERE {runs.text}"
        " ORDER BY session, source, owned_by, sort_time, start, run",
        runs.values,
    )
    return cost_by_tool([_carry(row[4]) for row in turns] for _, turns in groupby(rows, key=lambda row: row[:4]))


def _carry(body: bytes) -> Carry:
    with suppress(ValueError, TypeError, msgspec.MsgspecError):
        return _decode_carry(body)
    return Carry()
