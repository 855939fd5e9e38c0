"""Moves runs out of the store and into it, or removes them."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option, run_argument
from blueclaw.cli.output import leave, note, show, warn, write_result
from blueclaw.record import clock
from blueclaw.record.events import Batch
from blueclaw.record.messages import Json
from blueclaw.record.query import Filter
from blueclaw.views import text
from blueclaw.views.listing import list_lines
from blueclaw.views.shapes import run_shape, summary_shape

EVENTS_A_TRANSACTION = 5000


@click.command()
@run_argument
@click.option(
    "-f", "--format", "form", type=click.Choice(["json", "markdown"], False), help="JSON unless FILE ends in .md."
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write it here.")
@json_option
def export(reference: str, form: str | None, output: Path | None, as_json: bool) -> None:
    """Write a run out: JSON for `blueclaw import`, or Markdown to read.

    \b
    Example:
      blueclaw trace export last --format markdown -o run.md
    """
    from blueclaw.sources import exported
    from blueclaw.views.export import markdown

    store = open_store()
    run = store.run(reference)
    if not as_json and (form == "markdown" or (form is None and output and output.suffix.lower() == ".md")):
        content = markdown(run_shape(run))
    else:
        key, events = store.events(run.summary.run_id)
        content = (
            text.as_json(exported.document(key, events, run_shape(run), store.price_book(run.summary.project))) + "\n"
        )
    write_result(content, output)


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@json_option
def import_(paths: tuple[Path, ...], as_json: bool) -> None:
    """Bring runs in from files or folders.

    It reads `trace export` JSON, and the trace files of the PyPI package of the same name. Importing
    twice changes nothing. A damaged file is named and skipped.

    \b
    Example:
      blueclaw import ~/blueclaw/workspace/.blueclaw/traces
    """
    from blueclaw.config.settings import load_settings
    from blueclaw.sources import files

    store = open_store(load_settings())
    report: Json = {"files": 0, "runs": 0, "imported": 0, "skipped": []}
    waiting: Batch = {}

    def commit() -> None:
        report["runs"] += len(waiting)
        report["imported"] += len(store.append(waiting, summarize=True, imported=True))
        waiting.clear()

    events_waiting = 0
    for path in _files(paths):
        try:
            for key, events in files.read(path).items():
                waiting.setdefault(key, []).extend(events)
                events_waiting += len(events)
            report["files"] += 1
        except files.Unreadable as problem:
            report["skipped"].append({"path": str(path).encode(errors="replace").decode(), "problem": str(problem)})
            warn(f"Skipped {path}: {problem}.")
        if events_waiting > EVENTS_A_TRANSACTION:
            events_waiting = 0
            commit()
    commit()
    show(report, as_json, _import_lines)
    leave(0 if report["files"] else 1)


def _files(paths: tuple[Path, ...]) -> Iterator[Path]:
    for path in paths:
        found = (file for file in path.rglob("*") if file.suffix.lower() == ".json" and file.is_file())
        yield from sorted(found) if path.is_dir() else [path]


def _import_lines(report: Json) -> list[str]:
    known = report["runs"] - report["imported"]
    parts = [
        f"Imported {text.count(report['imported'], 'run')} from {text.count(report['files'], 'file')}",
        f"{known:,} already here" if known else None,
        f"{text.count(len(report['skipped']), 'file')} skipped" if report["skipped"] else None,
    ]
    return [text.joined(parts)]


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
@click.option("--dry-run", is_flag=True, help="List the runs, and delete nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option
def purge(days: float, source: str | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Delete old runs of blueclaw's own agent, for good.

    Imported runs may be the only copy, so they go only with --source. A run that is still going stays.

    \b
    Example:
      blueclaw trace purge --older-than 90 --dry-run
    """
    store = open_store()
    old = store.summaries(Filter(before=clock.now() - round(days * clock.DAY), source=source, own=source is None))
    old = [summary for summary in old if summary.status != "running"]
    what = f"{text.count(len(old), 'run')} older than {days:g} days"
    if old and not dry_run:
        if sys.stdin.isatty() and not yes and not click.confirm(f"Delete {what}, for good?", err=True):
            note("Nothing was deleted.")
            return
        store.delete([summary.run_id for summary in old])
    listing = [*list_lines([summary_shape(summary) for summary in old])] if dry_run and old and not as_json else []
    report = {"dry_run": dry_run, "count": len(old), "run_ids": [summary.run_id for summary in old]}
    show(report, as_json, lambda _: [*listing, f"{'Would delete' if dry_run else 'Deleted'} {what}."])
