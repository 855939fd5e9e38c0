"""`blueclaw import`."""

import sys
import time
from pathlib import Path

import click

from blueclaw.cli.opening import forward_in_background, open_store
from blueclaw.cli.options import json_option
from blueclaw.config.settings import load_settings
from blueclaw.errors import UsageError
from blueclaw.ingest.importer import Importer, Report
from blueclaw.record.messages import Json
from blueclaw.sources.histories import ANY_FORMAT, TRANSCRIPTS, files_in, history_folders
from blueclaw.views import text
from blueclaw.views.output import leave, note, show, warn

POLL_SECONDS = 1


@click.command("import")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("-f", "--follow", is_flag=True, help="Keep importing as the files grow.")
@click.option("--again", is_flag=True, help="Read transcripts from their start, as after a purge.")
@json_option
def import_(paths: tuple[Path, ...], follow: bool, again: bool, as_json: bool) -> None:
    """Bring in other agents' runs. With no path: Claude Code's and Codex's histories.

    It also reads OTLP files, chat logs, `trace export` JSON and the traces of the PyPI package of the same
    name. Importing twice changes nothing, and the files are only read.

    \b
    Examples:
      blueclaw import --follow
      blueclaw import spans.json logs/
    """
    settings, roots = load_settings(), list(paths) or history_folders()
    if not (follow or any(root.exists() for root in roots)):
        raise UsageError(f"There is no history in {', '.join(map(str, roots))}. Name a file or folder instead.")
    importer = Importer(open_store(settings, forwarding=False), again)
    first = True
    while first or follow:
        time.sleep(0 if first else POLL_SECONDS)
        found = [file for root in roots for file in files_in(root, ANY_FORMAT if paths else TRANSCRIPTS)]
        report = importer.read(list(dict.fromkeys(found)), _progress)
        _progress(1, 1)
        if first or report.changed or report.skipped:
            shape = _shape(report)
            for problem in _problems(shape):
                warn(problem)
            show(shape, as_json, _lines)
        if report.changed and settings.config.forward.endpoint:
            forward_in_background()
        if first and follow:
            note("Following. Ctrl-C stops.", "dim")
        first = False
    leave(1 if paths and not report.files + report.unchanged else 0)


def _progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        bar = f"{text.bar(done / total, 30):<30} {done / 1e6:,.0f} of {total / 1e6:,.0f} MB" if done < total else ""
        click.echo(f"\r{bar:<60}\r", nl=False, err=True)


def _shape(report: Report) -> Json:
    def printable(path: str) -> str:
        return path.encode(errors="replace").decode()

    return {
        "files": report.files,
        "unchanged_files": report.unchanged,
        "imported": len(report.changed),
        "damaged_lines": {printable(path): lines for path, lines in report.damaged.items()},
        "unknown_rows": dict(report.unknown),
        "skipped": [{"path": printable(path), "problem": printable(why)} for path, why in report.skipped.items()],
    }


def _problems(shape: Json) -> list[str]:
    problems = [f"Skipped {skipped['path']}: {skipped['problem']}." for skipped in shape["skipped"]]
    problems += [
        f"Passed over {text.count(n, 'damaged line')} in {path}." for path, n in shape["damaged_lines"].items()
    ]
    return problems + [
        f"Passed over {text.count(n, 'row')} of the unknown type {kind!r}." for kind, n in shape["unknown_rows"].items()
    ]


def _lines(shape: Json) -> list[str]:
    parts = [
        f"{text.count(shape['imported'], 'run')} new or grown, from {text.count(shape['files'], 'file')}",
        f"{text.count(shape['unchanged_files'], 'file')} unchanged" if shape["unchanged_files"] else None,
        f"{text.count(len(shape['skipped']), 'file')} skipped" if shape["skipped"] else None,
    ]
    return [text.joined(parts)]
