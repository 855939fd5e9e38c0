"""The commands that look across runs."""

import time
from typing import Any, get_args

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import filter_options, json_option, limit_option, optional_run_argument
from blueclaw.errors import UsageError
from blueclaw.record.clock import iso
from blueclaw.record.query import Filter, Grouping
from blueclaw.views import text
from blueclaw.views.listing import list_lines, match_shape
from blueclaw.views.output import note, show, show_json, show_lines
from blueclaw.views.shapes import summary_shape

POLL_SECONDS = 0.1


@click.command("list")
@limit_option(20)
@filter_options
@json_option
def list_(limit: int, as_json: bool, **filters: Any) -> None:
    """List runs, newest first.

    \b
    Example:
      blueclaw trace list --since 12h --status error
    """
    _list(Filter(**filters), limit, as_json)


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@limit_option(20)
@filter_options
@json_option
def search(words: tuple[str, ...], limit: int, as_json: bool, **filters: Any) -> None:
    """Find runs by goal, answer, tool input or output.

    Every word must occur, whole or as the start of a word. Double quotes make a phrase.

    \b
    Example:
      blueclaw trace search '"connection refused" postgres'
    """
    _list(Filter(text=" ".join(words), **filters), limit, as_json)


@click.command()
@limit_option(10)
@json_option
def history(limit: int, as_json: bool) -> None:
    """List what you have asked blueclaw to do, newest first.

    \b
    Example:
      blueclaw history -n 5
    """
    _list(Filter(own=True, kind="work"), limit, as_json)


def _list(where: Filter, limit: int, as_json: bool) -> None:
    store = open_store()
    found = store.summaries(where, limit + 1 if limit else None)
    runs = [summary_shape(summary) for summary in found[: limit or None]]
    for run in runs if where.text else ():
        run["match"] = match_shape(store.run(run["run_id"]), where.text or "")
    if runs or as_json:
        show(runs, as_json, list_lines)
    else:
        note("No runs match." if store.position() else "No runs are recorded yet. Try `blueclaw demo`.")
    if len(found) > len(runs):
        note(f"These are the newest {len(runs)}; -n 0 lists all.", "dim")


@click.command()
@filter_options
@click.option("--by", type=click.Choice(get_args(Grouping), case_sensitive=False), help="Break the figures down.")
@json_option
def stats(by: Grouping | None, as_json: bool, **filters: Any) -> None:
    """Sum up every matching run: cost, time, tools, failures.

    \b
    Example:
      blueclaw trace stats --since 7 --by day
    """
    from blueclaw.views.stats import stats_lines, stats_shape

    since = iso(filters["since"])
    scope = [f"{name} {value}" for name, value in filters.items() if value and name != "since"]
    scope += [f"since {text.local_time(since, '%Y-%m-%d %H:%M')}"] if since else []
    shape = stats_shape(open_store().aggregates(Filter(**filters), by), by)
    show(shape, as_json, lambda shape: stats_lines(shape, text.joined(scope)))


@click.command()
@optional_run_argument
@json_option
def tail(reference: str | None, as_json: bool) -> None:
    """Follow runs as they happen, or one run until it ends.

    With --json, each update is one line.

    \b
    Example:
      blueclaw trace tail
    """
    from blueclaw.views.tail import Seen, update_lines, updates

    store = open_store()
    position = store.position()
    only = store.run(reference).summary.run_id if reference else None
    seen: dict[str, Seen] = {}
    running = {only} if only else {summary.run_id for summary in store.summaries(Filter(status="running"))}
    changed = sorted(running)
    note("Following. Ctrl-C stops.", "dim")
    while True:
        for run_id in changed:
            try:
                run = store.run(run_id)
            except UsageError:  # purged meanwhile
                running.discard(run_id)
                continue
            for update in updates(run, seen.setdefault(run_id, set())):
                show_json(update, indent=0) if as_json else show_lines(update_lines(update))
            running = running | {run_id} if run.summary.status == "running" else running - {run_id}
        if only and not running:
            return
        time.sleep(POLL_SECONDS)
        position, grown = store.follow(position)
        changed = [run_id for run_id in dict.fromkeys([*grown, *store.abandoned(running)]) if only in (None, run_id)]
