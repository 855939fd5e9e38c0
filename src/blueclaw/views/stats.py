"""`trace stats`."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from blueclaw.analysis.statistics import median, percentile, ratio
from blueclaw.record.messages import Json
from blueclaw.record.query import Aggregates, Grouping, Spend, Tally
from blueclaw.views import text
from blueclaw.views.audit import style_of
from blueclaw.views.histogram import duration_histogram
from blueclaw.views.shapes import milliseconds
from blueclaw.views.show import usage_text

TOP_TOOLS, BAR_ROOM = 10, 14


def stats_shape(found: Aggregates, by: Grouping | None) -> Json:
    totals, spend = found.totals, found.spend
    money = _spend_shape(spend)
    tallies = {facet: sorted(rows, key=lambda row: (-row.count, row.name)) for facet, rows in found.tallies.items()}
    tools = [_tool_shape(tally, totals.steps) for tally in tallies.get("tool", [])]
    groups = [
        {"name": g.name, "runs": g.runs, "steps": g.steps, "cost_by_model": g.cost_by_model, **_spend_shape(g.spend)}
        for g in found.groups
    ]
    groups.sort(key=lambda g: g["name"] if by == "day" else (-(g["total_cost"] or 0), -g["total_tokens"]))
    return {
        "runs": totals.runs,
        "steps": totals.steps,
        **money,
        "unpriced_runs": totals.runs - totals.priced_runs,
        "mean_steps": ratio(totals.steps, totals.runs),
        "mean_tokens": ratio(money["total_tokens"], totals.runs),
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


def _spend_shape(spend: Spend) -> Json:
    return {
        "model_calls": spend.calls,
        "usage": asdict(spend.usage),
        "unsplit_tokens": spend.unsplit_tokens,
        "total_tokens": spend.usage.total + spend.unsplit_tokens,
        "total_cost": None if spend.unpriced_calls and not spend.cost else round(spend.cost, 8),
        "cost_is_partial": bool(spend.unpriced_calls),
        "routes": {"primary": spend.primary_calls, "fallback": spend.fallback_calls, "error": spend.error_calls},
        "cache_hit_rate": ratio(spend.cache_read_tokens, spend.usage.prompt),
    }


def _tool_shape(tally: Tally, steps: int) -> Json:
    return {
        "name": tally.name,
        "calls": tally.count,
        "share": ratio(tally.count, steps),
        "failed": tally.failed,
        "runs": tally.runs,
        "time_ms": milliseconds(tally.time),
    }


def stats_lines(stats: Json, scope: str) -> Iterator[str]:
    yield text.paint(
        text.fit(text.joined(["Trace stats", text.count(stats["runs"], "run"), scope]), text.width()), "bold"
    )
    if not stats["runs"]:
        return
    if stats["by"]:
        yield ""
        yield from _tools(stats["groups"], "") if stats["by"] == "tool" else _groups(stats)
        yield ""
        yield from text.wrapped(text.joined([f"Total: {text.number(stats['total_tokens'])} tokens", cost_text(stats)]))
        return
    unpriced = stats["unpriced_runs"] and f"{text.count(stats['unpriced_runs'], 'run')} not fully priced"
    unsplit = stats["unsplit_tokens"] and f"{stats['unsplit_tokens']:,} reported only as totals"
    figures: dict[str, list[Any]] = {
        "Steps": [f"{stats['steps']:,}", f"{stats['mean_steps']:.1f} a run"],
        "Tokens": [f"{stats['total_tokens']:,}", f"{text.number(stats['mean_tokens'])} a run"],
        "": [any(stats["usage"].values()) and usage_text(stats["usage"]), unsplit],
        "Cost": [cost_text(stats), f"{text.money(stats['mean_cost'])} a{' priced' * bool(unpriced)} run", unpriced],
        "Duration": [f"{name} {text.duration(stats[f'{name}_duration_ms'])}" for name in ("mean", "median", "p95")],
        "In tools": [
            f"{text.duration(stats['mean_tool_ms'])} a run",
            f"{text.percent(stats['tool_share'])} of wall time",
        ],
        "Routes": [f"{calls:,} {route}" for route, calls in stats["routes"].items() if any(stats["routes"].values())],
        "Cache": [f"hit rate {text.percent(stats['cache_hit_rate'])}", _saved(stats["saved_by_cache"])],
        "Masking": [
            stats["masked_tokens"]
            and f"about {stats['masked_tokens']:,} tokens not sent · {_saved(stats['saved_by_masking'])}"
        ],
    }
    yield ""
    for label, parts in figures.items():
        yield from text.labelled(label, text.joined(parts)) if any(parts) else ()
    if stats["tools"]:
        yield ""
        yield from _tools(stats["tools"][:TOP_TOOLS], "Top tools")
    if failed := stats["failed_steps"]:
        yield ""
        rate = f"{text.percent(failed / stats['steps'])} of steps"
        yield text.paint(
            text.joined([f"Failed steps: {failed:,} in {text.count(stats['runs_with_failed_steps'], 'run')}", rate]),
            "dim",
        )
        classes = stats["failures_by_class"].items()
        rows = [
            [name, f"{n:,}", text.percent(n / failed), (text.bar(n / failed, BAR_ROOM), "red")] for name, n in classes
        ]
        yield from text.table([], rows, "lrrl")
    if stats["findings"]:
        yield ""
        yield from _findings(stats)


def _findings(stats: Json) -> Iterator[str]:
    rows: list[list[text.Cell]] = [
        [(mark, style_of(mark)), f"{n['count']:,}", f"{n['runs']:,}", text.percent(n["runs"] / stats["runs"])]
        for mark, n in stats["findings"].items()
    ]
    return text.table(["Findings", "Count", "Runs", "Of all"], rows, "lrrr")


def cost_text(shape: Json) -> str:
    return text.money(None, shape["total_cost"] or 0) if shape["cost_is_partial"] else text.money(shape["total_cost"])


def _saved(dollars: float) -> str:
    return f"saved {text.money(dollars)}" if dollars >= 0 else f"cost {text.money(-dollars)} more than it saved"


def _tools(tools: list[Json], title: str) -> Iterator[str]:
    rows = [
        [
            tool["name"],
            f"{tool['calls']:,}",
            text.percent(tool["share"]),
            f"{tool['failed']:,}",
            text.duration(tool["time_ms"]),
            (text.bar(tool["calls"] / tools[0]["calls"], BAR_ROOM), "cyan"),
        ]
        for tool in tools
    ]
    return text.table([title or "Tool", "Calls", "Share", "Failed", "Time", ""], rows, "frrrrl")


def _groups(stats: Json) -> Iterator[str]:
    measure = "total_cost" if stats["total_cost"] else "total_tokens"
    largest = max(group[measure] or 0 for group in stats["groups"]) or 1
    rows = [
        [
            "…" + name[-33:] if len(name := group["name"] or "(unknown)") > 34 else name,
            f"{group['runs']:,}",
            text.brief(group["total_tokens"] or (None if group["cost_is_partial"] else 0)),
            cost_text(group),
            (text.bar((group[measure] or 0) / largest, BAR_ROOM), "cyan"),
        ]
        for group in stats["groups"]
    ]
    return text.table([stats["by"].title(), "Runs", "Tokens", "Cost", ""], rows, "frrrl")
