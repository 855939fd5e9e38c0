"""Writes runs out of the store, or removes them."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click
from click.core import ParameterSource

from blueclaw.app.turns import readable_runs
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option, run_argument
from blueclaw.config.settings import load_settings
from blueclaw.errors import UsageError
from blueclaw.home import data_home
from blueclaw.record.events import Event
from blueclaw.record.query import Filter, Listed
from blueclaw.record.run import ConversationKey, Run, Summary
from blueclaw.store.people import this_user
from blueclaw.store.store import LAST, Store
from blueclaw.views import text
from blueclaw.views.listing import list_lines, run_rows
from blueclaw.views.output import note, show, warn, write_result
from blueclaw.views.shapes import run_shape

FORMAT_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html"}


@click.command()
@run_argument
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["json", "markdown", "html", "otlp"], False),
    help="JSON unless FILE ends in .md or .html.",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write it here.")
@click.option("--content", "with_content", is_flag=True, help="In OTLP, include prompts, replies and tool content.")
@json_option
def export(reference: str, form: str | None, output: Path | None, with_content: bool, as_json: bool) -> None:
    """Write a run or a conversation out: JSON for `blueclaw import`, Markdown to read, a page for a bug report, or
    OTLP spans. It is redacted again, with the keys that .env holds now.

    \b
    Examples:
      blueclaw trace export last --format markdown -o run.md
      blueclaw trace export last -o run.html
    """
    if form != "otlp" and as_json:
        form = "json"
    form = form or FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "json")
    store, settings = open_store(), load_settings()
    if settings.env_problem:
        raise UsageError(f"{settings.env_problem} An export needs it, to take its keys out.")
    found, contract, redactor = store.find(reference), settings.config.contract, settings.redactor()
    events: dict[str, list[Event]] = {}
    with_requests = form == "json" or (form != "otlp" and not isinstance(found, ConversationKey))

    def read(run_id: str) -> Run:
        run, events[run_id] = store.for_export(run_id, redactor, messages=with_requests)
        return run

    runs = readable_runs(store.turns(found), read, warn) if isinstance(found, ConversationKey) else [read(found)]
    if form == "otlp":
        from blueclaw.sources.otlp import export as otlp

        content = text.as_json(otlp.document([span for run in runs for span in otlp.spans_of(run, with_content)]))
    elif form == "html":
        from blueclaw.server.standalone import html_export

        content = html_export(runs, contract)
    elif form == "markdown":
        from blueclaw.views.export import markdown_export

        content = markdown_export(runs, contract)
    else:
        from blueclaw.sources import exported

        documents = []
        for run in runs:
            key, prices = redactor.text(store.key_of(run.summary.run_id)), store.price_book(run.summary.project)
            documents.append(exported.document(key, events[run.summary.run_id], run_shape(run, contract), prices))
        content = text.as_json(documents if isinstance(found, ConversationKey) else documents[0])
    write_result(content if content.endswith("\n") else f"{content}\n", output)


@click.command()
@click.argument("references", metavar="[ID]...", nargs=-1)
@click.option(
    "-d",
    "--older-than",
    "days",
    type=click.FloatRange(0, 10**5),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Take runs begun before that.",
)
@click.option("--source", metavar="NAME", help="Take this source's runs, imported ones included.")
@click.option("--owner", metavar="NAME", help="Take this owner's runs, imported ones included.")
@click.option("--unreadable", is_flag=True, help="Take the runs that are damaged, of any age.")
@click.option("--dry-run", is_flag=True, help="List the runs, and delete nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option
def purge(
    references: tuple[str, ...],
    days: float,
    source: str | None,
    owner: str | None,
    unreadable: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete old runs of blueclaw's own agent, or the runs and conversations that you name, for good.

    Imported runs may be the only copy, so they go by age only with --source or --owner. In a team's store, --source
    takes only your own runs unless --owner names someone else. A run that is still going stays.

    \b
    Example:
      blueclaw trace purge --older-than 90 --dry-run
    """
    from blueclaw.glance.histories import forget_copies

    # Turns that are not imported yet would appear after the purge. But `last` must be the run that the user saw last.
    store, summaries = open_store(current=LAST not in references), list[Summary]()
    store.warn = lambda _: None  # it would say that unreadable runs are left out, but a purge takes them too
    if references or unreadable:
        if source or owner or click.get_current_context().get_parameter_source("days") != ParameterSource.DEFAULT:
            raise UsageError("Choose runs either by id and --unreadable, or by --older-than, --source and --owner.")
        run_ids = _named(store, references, unreadable)
        what = text.count(len(run_ids), "run")
    else:
        if source and not owner and store.db.is_shared:
            owner = this_user()
        summaries = store.older_than(
            days, Filter(source=source or None, owner=owner or None, own=not (source or owner))
        )
        run_ids = [summary.run_id for summary in summaries]
        what = f"{text.count(len(run_ids), 'run')} older than {days:g} days"
    if run_ids and not dry_run:
        if sys.stdin.isatty() and not yes and not click.confirm(f"Delete {what}, for good?", err=True):
            note("Nothing was deleted.")
            return
        store.delete(run_ids)
        forget_copies(data_home())

    def lines(_: object) -> Iterator[str]:
        if dry_run:
            yield from list_lines(run_rows(map(Listed, summaries))) if summaries else run_ids
        yield f"{'Would delete' if dry_run else 'Deleted'} {what}."

    show({"dry_run": dry_run, "count": len(run_ids), "run_ids": run_ids}, as_json, lines)


def _named(store: Store, references: tuple[str, ...], unreadable: bool) -> list[str]:
    run_ids = store.unreadable(verify=True) if unreadable else []
    for found in map(store.find, references):
        run_ids += [turn.run_id for turn in store.turns(found)] if isinstance(found, ConversationKey) else [found]
    if running := {summary.run_id for summary in store.summaries(Filter(status="running"))} & {*run_ids}:
        note(f"Still going, so kept: {', '.join(sorted(running))}")
    return [run_id for run_id in dict.fromkeys(run_ids) if run_id not in running]
