"""`trace stats` in the terminal."""

from collections.abc import Iterator
from typing import cast

from blueclaw.record.query import Block
from blueclaw.views import text
from blueclaw.views.audit import style_of
from blueclaw.views.columns import Column, CostOrLeast, cost_cells, path_end, short_id, table, varies
from blueclaw.views.show import usage_text
from blueclaw.views.stats_shapes import BlockShape, GroupShape, SpendShape, StatsShape, ToolShape, block_shape
from blueclaw.views.stats_shapes import stats_shape as stats_shape

TOP_TOOLS, BAR_ROOM = 10, 14
LOWER_BOUND = "≥ and ? mark costs with a call whose tokens were not all reported, or whose model has no known price."


def stats_lines(stats: StatsShape, scope: str) -> Iterator[str]:
    """Draw the sums or, with `--by`, the breakdown. `scope` says what the filter was."""
    heading = text.joined(["Trace stats", text.count(stats["runs"], "run"), scope])
    yield text.paint(text.fit(heading, text.width()), "bold")
    if not stats["runs"]:
        return
    yield ""
    if stats["by"]:
        yield from _breakdown(stats)
    else:
        yield from _sums(stats)
    if stats["cost_is_partial"]:
        yield ""
        yield from text.wrapped(LOWER_BOUND, style="dim")


def _sums(stats: StatsShape) -> Iterator[str]:
    for label, parts in _figures(stats):
        if any(parts):
            yield from text.labelled(label, text.joined(parts))
    if stats["tools"]:
        yield ""
        yield from _tools(stats["tools"][:TOP_TOOLS], "Top tools")
    if stats["failed_steps"]:
        yield ""
        yield from _failures(stats)
    if stats["findings"]:
        yield ""
        yield from _findings(stats)


def cost_text(shape: SpendShape) -> str:
    """The cost, marked as a lower bound where some calls have no price."""
    return text.money(*_cost(shape))


def block_text(block: Block) -> str:
    """An open block in one line."""
    cost = text.money(None if block.is_partial else block.cost, block.cost)
    return _open_block(block_shape(block), cost)


def _open_block(block: BlockShape, cost: str) -> str:
    rate = f"{text.money(block['cost_per_hour'])} an hour" if block["cost_per_hour"] else None
    hours, minutes = divmod(int(block["time_left_ms"] or 0) // 60_000, 60)
    left = f"{hours}h{minutes:02}m left" if hours else f"{minutes}m left"
    return text.joined([f"{block['source']} block: {cost} so far", rate, left])


def _cost(shape: SpendShape) -> CostOrLeast:
    return None if shape["cost_is_partial"] else shape["total_cost"], shape["total_cost"] or 0


def _model_cost(stats: StatsShape) -> str | None:
    if "model_cost" not in stats:
        return None
    return f"of which the model's calls {text.money(stats['model_cost'], stats['model_known_cost'])}"


def _figures(stats: StatsShape) -> Iterator[tuple[str, list[str | None]]]:
    """Each label with what follows it. A row that would mean nothing for these runs is left out."""
    yield "Steps", [f"{stats['steps']:,}", f"{stats['mean_steps']:.1f} a run"]
    mean_tokens = None if stats["mean_tokens"] is None else f"{text.number(stats['mean_tokens'])} a run"
    yield "Tokens", [text.number(stats["total_tokens"]), mean_tokens]
    unsplit = f"{stats['unsplit_tokens']:,} reported only as totals" if stats["unsplit_tokens"] else None
    yield "", [usage_text(stats["usage"]) if any(stats["usage"].values()) else None, unsplit]
    unpriced = f"{text.count(stats['unpriced_runs'], 'run')} not fully priced" if stats["unpriced_runs"] else None
    mean_cost = None
    if stats["unpriced_runs"] <= stats["runs"] / 2:  # otherwise the priced ones are mostly the smallest
        mean_cost = f"{text.money(stats['mean_cost'])} a {'priced run' if unpriced else 'run'}"
    yield "Cost", [cost_text(stats), _model_cost(stats), mean_cost, unpriced]
    if stats["mean_duration_ms"] is not None:
        times = {
            "mean": stats["mean_duration_ms"],
            "median": stats["median_duration_ms"],
            "p95": stats["p95_duration_ms"],
        }
        yield "Duration", [f"{name} {text.duration(time)}" for name, time in times.items()]
    if stats["steps"] and stats["tool_share"] is not None:
        share = f"{text.percent(stats['tool_share'])} of wall time"
        yield "In tools", [f"{text.duration(stats['mean_tool_ms'])} a run", share]
    routes = stats["routes"]
    if routes["primary"] or routes["fallback"]:
        yield "Routes", [f"{calls:,} {route}" for route, calls in routes.items()]
    elif routes["error"]:
        yield "Errors", [f"{routes['error']:,} of {text.count(stats['model_calls'], 'model call')} failed"]
    if stats["usage"]["cache_read_tokens"] or stats["usage"]["cache_write_tokens"]:
        yield "Cache", [f"hit rate {text.percent(stats['cache_hit_rate'])}", _saved(stats["saved_by_cache"])]
    if stats["masked_tokens"]:
        yield "Masking", [f"about {stats['masked_tokens']:,} tokens not sent", _saved(stats["saved_by_masking"])]


def _saved(dollars: float) -> str | None:
    if dollars < 0:
        return f"cost {text.money(-dollars)} more than it saved"
    return f"saved {text.money(dollars)}" if dollars else None


def _failures(stats: StatsShape) -> Iterator[str]:
    failed = stats["failed_steps"]
    heading = f"Failed steps: {failed:,} in {text.count(stats['runs_with_failed_steps'], 'run')}"
    yield text.paint(text.joined([heading, f"{text.percent(failed / stats['steps'])} of steps"]), "dim")
    rows: list[list[text.Cell]] = [
        [name, f"{n:,}", text.percent(n / failed), (text.bar(n / failed, BAR_ROOM), "red")]
        for name, n in stats["failures_by_class"].items()
    ]
    yield from text.table([], rows, "lrrl")


def _findings(stats: StatsShape) -> Iterator[str]:
    rows: list[list[text.Cell]] = [
        [(mark, style_of(mark)), f"{n['count']:,}", f"{n['runs']:,}", text.percent(n["runs"] / stats["runs"])]
        for mark, n in stats["findings"].items()
    ]
    return text.table(["Alarms", "Count", "Runs", "Of all"], rows, "lrrr")


def _breakdown(stats: StatsShape) -> Iterator[str]:
    if stats["by"] == "tool":
        yield from _tools(sorted(stats["tools"], key=lambda tool: -(tool["carry_cost"] or 0)), "Tool")
        groups = []
    else:
        # A period may hold nothing but the end of a run, or a call that failed.
        groups = [row for row in cast(list[GroupShape], stats["groups"]) if row["runs"] or row["total_tokens"] != 0]
        yield from _groups(stats, groups)
    yield ""
    total = f"Total: {text.number(stats['total_tokens'])} tokens"
    yield from text.wrapped(text.joined([total, cost_text(stats), _model_cost(stats)]))
    for group in groups:
        if group["block"] and group["block"]["is_open"]:
            yield from text.wrapped(f"Open {_open_block(group['block'], cost_text(group))}", style="bold")


def _tools(tools: list[ToolShape], heading: str) -> Iterator[str]:
    columns = [
        Column(heading, "f", [tool["name"] for tool in tools]),
        Column("Calls", "r", [f"{tool['calls']:,}" for tool in tools]),
        Column("Share", "r", [text.percent(tool["share"]) for tool in tools]),
    ]
    if any(tool["failed"] for tool in tools):
        columns.append(Column("Failed", "r", [f"{tool['failed']:,}" for tool in tools]))
    if any(tool["time_ms"] is not None for tool in tools):
        columns.append(Column("Time", "r", [_tool_time(tool) for tool in tools]))
    if any(tool["carry_cost"] for tool in tools):
        costs = [(tool["carry_cost"], tool["carry_cost"] or 0) for tool in tools]
        return table([*columns, Column("Output cost", "r", cost_cells(costs)), _bars([known for _, known in costs])])
    return table([*columns, _bars([tool["calls"] for tool in tools])])


def _tool_time(tool: ToolShape) -> str:
    time = text.duration(tool["time_ms"])
    return f"≥{time}" if tool["time_ms"] is not None and tool["untimed_calls"] else time


def _groups(stats: StatsShape, groups: list[GroupShape]) -> Iterator[str]:
    by = str(stats["by"])
    shortened = {"project": path_end, "session": short_id}.get(by, str)
    columns = [Column(by.title(), "l", [shortened(group["name"] or "(none)") for group in groups])]
    blocks = [group["block"] for group in groups if group["block"]]
    if varies([block["source"] for block in blocks]):
        columns.append(Column("Source", "l", [group["block"]["source"] if group["block"] else "" for group in groups]))
    if varies([block["owner"] for block in blocks]):
        columns.append(Column("Owner", "l", [group["block"]["owner"] if group["block"] else "" for group in groups]))
    columns += [
        Column("Runs", "r", [f"{group['runs']:,}" for group in groups]),
        Column("Tokens", "r", [text.brief(group["total_tokens"]) for group in groups]),
        Column("Cost", "r", cost_cells([*map(_cost, groups)])),
    ]
    if by == "session":
        return table([*columns, Column("Title", "f", [group["title"] or "" for group in groups])])
    sizes = [(group["total_cost"] if stats["total_cost"] else group["total_tokens"]) or 0 for group in groups]
    return table([*columns, _bars(sizes)])


def _bars(sizes: list[float]) -> Column:
    largest = max(sizes, default=0) or 1
    return Column("", "l", [(text.bar(size / largest, BAR_ROOM), "cyan") for size in sizes])
