"""The data of `trace stats`."""

from typing import TypedDict, cast

from msgspec.structs import asdict

from blueclaw.analysis.statistics import median, percentile, ratio
from blueclaw.record import clock
from blueclaw.record.query import Aggregates, Block, Group, Grouping, Spend, Tally
from blueclaw.views.histogram import BucketShape, duration_histogram
from blueclaw.views.listing import ModelShare, model_share
from blueclaw.views.shapes import UsageShape, milliseconds

BY_TIME = ("day", "week", "month", "block")
SHORTEST_RATE = 10 * 60 * clock.SECOND  # the first minutes of a block are too few to give an hourly rate


class SpendShape(TypedDict):
    """Sums over model calls. They cover what is known, and are None where nothing is."""

    model_calls: int
    usage: UsageShape
    unsplit_tokens: int
    total_tokens: int | None
    total_cost: float | None
    cost_is_partial: bool
    routes: dict[str, int]
    cache_hit_rate: float | None


class BlockShape(TypedDict):
    """A five-hour block. Only the open one has a rate and time left."""

    source: str
    owner: str
    start_time: str | None
    end_time: str | None
    is_open: bool
    cost_per_hour: float | None
    time_left_ms: float | None


class GroupShape(SpendShape):
    """One row of a breakdown."""

    name: str | None
    runs: int
    steps: int | None
    cost_by_model: dict[str, float]
    filter: dict[str, str] | None
    title: str | None  # of a conversation
    block: BlockShape | None


class ToolShape(TypedDict):
    """The calls of one tool."""

    name: str
    calls: int
    share: float | None
    failed: int
    runs: int
    time_ms: float | None  # of the calls whose time is known
    untimed_calls: int
    carry_cost: float | None  # only with `--by tool`
    filter: dict[str, str]


class StatsShape(SpendShape, ModelShare):
    """All that `trace stats` prints."""

    runs: int
    steps: int
    unpriced_runs: int
    mean_steps: float | None
    mean_tokens: float | None
    mean_cost: float | None
    mean_duration_ms: float | None
    median_duration_ms: float | None
    p95_duration_ms: float | None
    durations: list[BucketShape]
    mean_tool_ms: float | None
    tool_share: float | None
    tools: list[ToolShape]
    failed_steps: int
    runs_with_failed_steps: int
    failures_by_class: dict[str, int]
    findings: dict[str, dict[str, int]]
    compactions: dict[str, int]
    saved_by_cache: float
    saved_by_masking: float
    masked_tokens: int
    by: Grouping | None
    groups: list[GroupShape] | list[ToolShape]


def stats_shape(found: Aggregates, by: Grouping | None) -> StatsShape:
    """Shape the sums. Each mean is over the runs for which its figure is known."""
    totals, spend = found.totals, found.spend
    tallies = {facet: sorted(rows, key=lambda row: (-row.count, row.name)) for facet, rows in found.tallies.items()}
    tools = [_tool_shape(tally, totals.steps) for tally in tallies.get("tool", [])]
    groups = [*map(_group_shape, found.groups)]
    if by not in BY_TIME:
        groups.sort(key=lambda group: (-(group["total_cost"] or 0), -(group["total_tokens"] or 0)))
    return {
        "runs": totals.runs,
        "steps": totals.steps,
        **_spend_shape(spend),
        **model_share(found.of_model),
        "unpriced_runs": totals.runs - totals.priced_runs,
        "mean_steps": ratio(totals.steps, totals.runs),
        "mean_tokens": ratio(totals.tokens_of_counted_runs, totals.counted_runs),
        "mean_cost": ratio(totals.cost_of_priced_runs, totals.priced_runs),
        "mean_duration_ms": milliseconds(ratio(totals.wall_time, totals.timed_runs)),
        "median_duration_ms": milliseconds(median(found.durations)),
        "p95_duration_ms": milliseconds(percentile(found.durations, 95)),
        "durations": duration_histogram(found.durations),
        "mean_tool_ms": milliseconds(ratio(totals.tool_time, totals.timed_runs)),
        "tool_share": ratio(totals.tool_time, totals.wall_time),
        "tools": tools,
        "failed_steps": totals.failed_steps,
        "runs_with_failed_steps": totals.runs_with_failures,
        "failures_by_class": {tally.name: tally.count for tally in tallies.get("error_class", [])},
        "findings": {tally.name: {"count": tally.count, "runs": tally.runs} for tally in tallies.get("finding", [])},
        "compactions": {tally.name: tally.count for tally in tallies.get("compaction", [])},
        "saved_by_cache": round(spend.saved_by_cache, 8),
        "saved_by_masking": round(spend.saved_by_masking, 8),
        "masked_tokens": spend.masked_tokens,
        "by": by,
        "groups": tools if by == "tool" else groups,
    }


def block_shape(block: Block) -> BlockShape:
    """Shape a block as it stands now. Its rate is its cost over the time since its first call."""
    now = clock.now()
    is_open, elapsed = block.start <= now < block.end, now - block.first_call
    has_rate = is_open and elapsed >= SHORTEST_RATE and block.cost > 0
    return {
        "source": block.source,
        "owner": block.owner,
        "start_time": clock.iso(block.start),
        "end_time": clock.iso(block.end),
        "is_open": is_open,
        "cost_per_hour": round(block.cost * clock.HOUR / elapsed, 8) if has_rate else None,
        "time_left_ms": milliseconds(block.end - now) if is_open else None,
    }


def _spend_shape(spend: Spend) -> SpendShape:
    return {
        "model_calls": spend.calls,
        "usage": cast(UsageShape, asdict(spend.usage)),
        "unsplit_tokens": spend.unsplit_tokens,
        "total_tokens": spend.tokens,
        "total_cost": None if spend.unpriced_calls and not spend.cost else round(spend.cost, 8),
        "cost_is_partial": bool(spend.unpriced_calls),
        "routes": {"primary": spend.primary_calls, "fallback": spend.fallback_calls, "error": spend.error_calls},
        "cache_hit_rate": ratio(spend.cache_read_tokens, spend.usage.prompt),
    }


def _group_shape(group: Group) -> GroupShape:
    return {
        "name": group.name,
        "runs": group.runs,
        "steps": group.steps,
        "cost_by_model": group.cost_by_model,
        "filter": group.filter,
        "title": group.title,
        "block": block_shape(group.block) if group.block else None,
        **_spend_shape(group.spend),
    }


def _tool_shape(tally: Tally, steps: int) -> ToolShape:
    return {
        "name": tally.name,
        "calls": tally.count,
        "share": ratio(tally.count, steps),
        "failed": tally.failed,
        "runs": tally.runs,
        "time_ms": milliseconds(tally.time) if tally.timed else None,
        "untimed_calls": tally.count - tally.timed,
        "carry_cost": None if tally.carry_cost is None else round(tally.carry_cost, 8),
        "filter": {"tool": tally.name},
    }
