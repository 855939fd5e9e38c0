"""`blueclaw import`."""

import os
import sys
import time
from pathlib import Path
from typing import TypedDict

import click

from blueclaw.app.opening import after_import
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.config.settings import load_settings
from blueclaw.errors import UsageError
from blueclaw.ingest import jobs
from blueclaw.ingest.importer import Importer, Report
from blueclaw.record.redaction import encodable
from blueclaw.sources.registry import all_sources, load_problems
from blueclaw.store import cursors
from blueclaw.views import text
from blueclaw.views.output import leave, note, show, warn

POLL_SECONDS = 1


class SkippedShape(TypedDict):
    """A file that could not be read."""

    path: str
    problem: str


class ImportShape(TypedDict):
    """What `import --json` prints."""

    files: int
    unchanged_files: int
    imported: int
    damaged_lines: dict[str, int]
    unknown_rows: dict[str, int]
    skipped: list[SkippedShape]


@click.command("import")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("-f", "--follow", is_flag=True, help="Keep importing as the files grow.")
@click.option("--again", is_flag=True, help="Read transcripts from their start, and bring back purged runs.")
@click.option("--stop", is_flag=True, help="Stop keeping the histories current, and stop offering to.")
@click.option("--finish", is_flag=True, hidden=True, help="Do what a large import has left for later.")
@json_option
def import_(paths: tuple[Path, ...], follow: bool, again: bool, stop: bool, finish: bool, as_json: bool) -> None:
    """Bring in other agents' runs.

    With no path it reads the histories of Claude Code, Codex, Gemini CLI, OpenCode, pi and Copilot CLI, and from
    then on every command that reads the record catches up by itself.

    A path may also be an OTLP file, a chat log, `trace export` JSON or a trace of the PyPI package of the same
    name. Importing twice changes nothing, and the files are only read.

    \b
    Examples:
      blueclaw import
      blueclaw import spans.json logs/
    """
    if stop and (paths or follow or again):
        raise UsageError("--stop takes no path and no other option.")
    settings = load_settings()
    store = open_store(settings, forwarding=False)
    if finish:
        os.nice(10)
        store.refresh(index=True)
        return
    if stop:
        cursors.set_following(store.db, "off")
        note("Histories are no longer kept current. `blueclaw import` starts that again.")
        return
    for problem in load_problems():
        warn(problem)
    if not (paths or follow or any(root.exists() for root in _roots())):
        raise UsageError(f"There is no history in {', '.join(map(str, _roots()))}. Name a file or folder instead.")
    was_following = cursors.following(store.db) == "on"
    if not paths:
        cursors.set_following(store.db, "on")
    importer = Importer(store, again)
    first = report = _read(importer, paths)
    after_import(store, settings, report)
    _show(report, as_json)
    if not (paths or was_following or as_json):
        note("From now on, commands catch up by themselves. `blueclaw import --stop` ends that.", "dim")
    if follow:
        note("Following. Ctrl-C stops.", "dim")
    reported = dict(first.skipped)
    while follow:
        time.sleep(POLL_SECONDS)
        report = _read(importer, paths)
        after_import(store, settings, report)
        report.skipped = dict(report.skipped.items() - reported.items())
        reported |= report.skipped
        if report.changed or report.skipped:
            _show(report, as_json)
    leave(1 if paths and not first.files + first.unchanged else 0)


def _roots() -> list[Path]:
    return [root for source in all_sources() for root in source.roots()]


def _read(importer: Importer, paths: tuple[Path, ...]) -> Report:
    files, problems = (jobs.named_files(paths), {}) if paths else jobs.history_files()
    report = importer.read(files, _progress)
    _progress(1, 1)
    report.skipped |= problems
    return report


def _show(report: Report, as_json: bool) -> None:
    shape = _shape(report)
    for problem in _problems(shape):
        warn(problem)
    show(shape, as_json, _lines)


def _progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        bar = f"{text.bar(done / total, 30):<30} {done / 1e6:,.0f} of {total / 1e6:,.0f} MB" if done < total else ""
        click.echo(f"\r{bar:<60}\r", nl=False, err=True)


def _shape(report: Report) -> ImportShape:
    return {
        "files": report.files,
        "unchanged_files": report.unchanged,
        "imported": len(report.changed),
        "damaged_lines": {encodable(path): lines for path, lines in report.damaged.items()},
        "unknown_rows": dict(report.unknown),
        "skipped": [{"path": encodable(path), "problem": encodable(why)} for path, why in report.skipped.items()],
    }


def _problems(shape: ImportShape) -> list[str]:
    problems = [f"Skipped {skipped['path']}: {skipped['problem']}." for skipped in shape["skipped"]]
    problems += [
        f"Passed over {text.count(n, 'damaged line')} in {path}." for path, n in shape["damaged_lines"].items()
    ]
    return problems + [
        f"Passed over {text.count(n, 'row')} of the unknown type {kind!r}." for kind, n in shape["unknown_rows"].items()
    ]


def _lines(shape: ImportShape) -> list[str]:
    parts = [
        f"{text.count(shape['imported'], 'run')} new or grown, from {text.count(shape['files'], 'file')}",
        f"{text.count(shape['unchanged_files'], 'file')} unchanged" if shape["unchanged_files"] else None,
        f"{text.count(len(shape['skipped']), 'file')} skipped" if shape["skipped"] else None,
    ]
    return [text.joined(parts)]
