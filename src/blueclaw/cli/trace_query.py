"""The commands that look across runs."""

import time
from collections.abc import Sequence
from typing import Any, get_args

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import filter_options, json_option, limit_option, optional_run_argument
from blueclaw.errors import UsageError
from blueclaw.record.clock import iso
from blueclaw.record.query import Filter, Grouping, Sort
from blueclaw.store.store import Store
from blueclaw.views import listing, text
from blueclaw.views.output import note, show, show_json, show_lines

POLL_SECONDS = 0.1
MOST_SUGGESTED = 8

sort_option = click.option(
    "--sort",
    type=click.Choice(get_args(Sort), case_sensitive=False),
    default="time",
    help="Put the largest first, in place of the newest.",
)
by_session_option = click.option(
    "--by", type=click.Choice(["session"], case_sensitive=False), help="List conversations in place of their turns."
)


@click.command("list")
@by_session_option
@sort_option
@limit_option(20)
@filter_options
@json_option
def list_(by: str | None, sort: Sort, limit: int, as_json: bool, **filters: Any) -> None:
    """List runs or conversations, newest first.

    \b
    Examples:
      blueclaw trace list --since 12h --status error
      blueclaw trace list --by session --sort cost
    """
    (_list_conversations if by else _list_runs)(open_store(), Filter(**filters), sort, limit, as_json)


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@by_session_option
@sort_option
@limit_option(20)
@filter_options
@json_option
def search(words: tuple[str, ...], by: str | None, sort: Sort, limit: int, as_json: bool, **filters: Any) -> None:
    """Find runs by goal, answer, tool input or output, or by id.

    Every word must occur, whole or as the start of a word. Of three words or more, the runs that hold them as one
    phrase come first. Double quotes insist on a phrase.

    \b
    Example:
      blueclaw trace search no such file or directory
    """
    where = Filter(text=" ".join(words), **filters)
    (_list_conversations if by else _list_runs)(open_store(), where, sort, limit, as_json)


@click.command()
@click.option("-a", "--all", "everywhere", is_flag=True, help="From every project, not only this one.")
@sort_option
@limit_option(10)
@json_option
def history(everywhere: bool, sort: Sort, limit: int, as_json: bool) -> None:
    """List what you have asked blueclaw to do, newest first: in this project, or else anywhere.

    \b
    Example:
      blueclaw history -n 5
    """
    store, anywhere = open_store(current=False), Filter(own=True, kind="work")
    where = anywhere if everywhere else store.preferring_here(anywhere)
    _list_runs(store, where, sort, limit, as_json)
    if where != anywhere and (elsewhere := store.count(anywhere) - store.count(where)):
        note(f"--all adds {text.count(elsewhere, 'run')} from other projects.", "dim")


def _list_runs(store: Store, where: Filter, sort: Sort, limit: int, as_json: bool) -> None:
    found = store.listed(where, limit + 1 if limit else None, sort=sort)
    rows = listing.run_rows(found[: limit or None])
    listing.add_matches(rows, where.text, store.run)
    if rows or as_json:
        show(rows, as_json, lambda rows: listing.list_lines(rows, with_time=sort == "duration"))
    _end_list(store, where, rows, "run", len(found) > len(rows), as_json)


def _list_conversations(store: Store, where: Filter, sort: Sort, limit: int, as_json: bool) -> None:
    found = store.conversations(where, limit + 1 if limit else None, sort=sort)
    rows = [*map(listing.conversation_shape, found[: limit or None])]
    if rows or as_json:
        show(rows, as_json, listing.conversation_lines)
    _end_list(store, where, rows, "conversation", len(found) > len(rows), as_json)


def _end_list(
    store: Store,
    where: Filter,
    rows: Sequence[listing.RunRow] | Sequence[listing.ConversationRow],
    noun: str,
    has_more: bool,
    as_json: bool,
) -> None:
    if has_more:
        note(f"These are the first {len(rows)}; -n 0 lists all.", "dim")
    elif as_json:
        return
    elif not rows:
        note(why_no_runs(store, where))
    elif len(rows) > 1 and (where.since or where.before or where.model):
        show_lines(text.wrapped(listing.total_line(rows, noun), style="dim"))


def why_no_runs(store: Store, where: Filter) -> str:
    """Say that no run matches, and name a filter whose value occurs nowhere."""
    if not store.position():
        return "No runs are recorded yet. `blueclaw demo` makes one."
    if where.own:
        return "blueclaw's own agent has no runs yet. `blueclaw trace list` has those of other agents."
    for name in ("source", "tool", "branch", "owner"):
        typed = getattr(where, name)
        if typed and typed not in (values := store.values()[name]):
            near = [value for value in values if typed.lower() in value.lower()] or values
            advice = f" Try {', '.join(near[:MOST_SUGGESTED])}." if near else ""
            return f"No runs match: none has the {name} {typed!r}.{advice}"
    return "No runs match."


@click.command()
@filter_options
@click.option("--by", type=click.Choice(get_args(Grouping), case_sensitive=False), help="Break the figures down.")
@json_option
def stats(by: Grouping | None, as_json: bool, **filters: Any) -> None:
    """Sum up every matching run: cost, time, tools, failures.

    A block is a subscription's five-hour window.

    \b
    Examples:
      blueclaw trace stats --since 7 --by day
      blueclaw trace stats --since today --by block
    """
    from blueclaw.views.stats import stats_lines, stats_shape

    store, where = open_store(), Filter(**filters)
    shape = stats_shape(store.aggregates(where, by, with_tallies=as_json or by in (None, "tool")), by)
    show(shape, as_json, lambda shape: stats_lines(shape, _scope(filters)))
    if not (shape["runs"] or as_json):
        note(why_no_runs(store, where))


def _scope(filters: dict[str, Any]) -> str:
    """The filters in words."""
    parts = []
    for name, value in filters.items():
        if value is not None and name in ("since", "before"):
            parts.append(f"{name} {text.local_time(iso(max(0, value)) or '', '%Y-%m-%d %H:%M')}")
        elif value:
            parts.append(f"{name.removesuffix('_prefix')} {value}")
    return text.joined(parts)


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
            except UsageError:  # purged meanwhile, or unreadable
                running.discard(run_id)
                continue
            for update in updates(run, seen.setdefault(run_id, set())):
                if as_json:
                    show_json(update, indent=0)
                else:
                    show_lines(update_lines(update))
            running = running | {run_id} if run.summary.status == "running" else running - {run_id}
        if only and not running:
            return
        time.sleep(POLL_SECONDS)
        position, grown = store.follow(position)
        changed = [run_id for run_id in dict.fromkeys([*grown, *store.abandoned(running)]) if only in (None, run_id)]
