"""Writes runs out of the store, or removes them."""

import sys
from pathlib import Path

import click

from blueclaw.cli.opening import open_store, redactor_for
from blueclaw.cli.options import json_option, run_argument
from blueclaw.config.contract import contract_here
from blueclaw.record.query import Filter
from blueclaw.store.people import this_user
from blueclaw.views import text
from blueclaw.views.listing import list_lines
from blueclaw.views.output import note, show, write_result
from blueclaw.views.shapes import run_shape, summary_shape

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
    """Write a run out: JSON for `blueclaw import`, Markdown to read, a page for a bug report, or OTLP spans.

    \b
    Examples:
      blueclaw trace export last --format markdown -o run.md
      blueclaw trace export last -o run.html
    """
    from blueclaw.sources import exported
    from blueclaw.sources.otlp import export as otlp
    from blueclaw.views.export import markdown

    if form != "otlp" and as_json:
        form = "json"
    form = form or FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "")
    store = open_store()
    run = store.run(reference, messages=form == "html")
    if form == "otlp":
        content = text.as_json(otlp.document(otlp.spans_of(run, with_content))) + "\n"
    elif form == "html":
        from blueclaw.config.settings import load_settings
        from blueclaw.server.standalone import standalone_html

        settings = load_settings()
        content = standalone_html(run, settings.config.contract, redactor_for(settings))
    elif form == "markdown":
        content = markdown(run_shape(run, contract_here()))
    else:
        key, events = store.events(run.summary.run_id)
        view, prices = run_shape(run, contract_here()), store.price_book(run.summary.project)
        content = text.as_json(exported.document(key, events, view, prices)) + "\n"
    write_result(content, output)


@click.command()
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
@click.option("--dry-run", is_flag=True, help="List the runs, and delete nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option
def purge(days: float, source: str | None, owner: str | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Delete old runs of blueclaw's own agent, for good.

    Imported runs may be the only copy, so they go only with --source or --owner. In a team's store, --source
    takes only your own runs unless --owner names someone else. A run that is still going stays.

    \b
    Example:
      blueclaw trace purge --older-than 90 --dry-run
    """
    store = open_store()
    source, owner = source or None, owner or (this_user() if source and store.db.is_shared else None)
    old = store.older_than(days, Filter(source=source, owner=owner, own=not (source or owner)))
    what = f"{text.count(len(old), 'run')} older than {days:g} days"
    if old and not dry_run:
        if sys.stdin.isatty() and not yes and not click.confirm(f"Delete {what}, for good?", err=True):
            note("Nothing was deleted.")
            return
        store.delete([summary.run_id for summary in old])
    listing = [*list_lines([summary_shape(summary) for summary in old])] if dry_run and old and not as_json else []
    report = {"dry_run": dry_run, "count": len(old), "run_ids": [summary.run_id for summary in old]}
    show(report, as_json, lambda _: [*listing, f"{'Would delete' if dry_run else 'Deleted'} {what}."])
