"""`blueclaw memory`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import click

from blueclaw.app.memory import memory_of, update_memory
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option, workspace_option
from blueclaw.config.settings import load_settings
from blueclaw.errors import UsageError
from blueclaw.record.clock import iso
from blueclaw.views import text
from blueclaw.views.output import note, show

if TYPE_CHECKING:
    from blueclaw.agent.memory import Memory


class VersionShape(TypedDict):
    """One version of the notes, and how many lines it added and removed."""

    version: int
    time: str
    author: str
    run_id: str | None
    added: int
    removed: int
    text: str


@click.group()
def memory() -> None:
    """See and restore the agent's notes on a workspace.

    \b
    Example:
      blueclaw memory log
    """


def _memory(folder: Path | None) -> Memory:
    settings = load_settings()
    return memory_of(settings, open_store(settings), settings.workspace(folder))


def _versions(notes: Memory) -> list[VersionShape]:
    shapes: list[VersionShape] = []
    before: set[str] = set()
    for version in notes.versions():
        lines = set(version.text.splitlines())
        shapes.append(
            VersionShape(
                version=version.version,
                time=iso(version.at) or "",
                author=version.author,
                run_id=version.run_id,
                added=len(lines - before),
                removed=len(before - lines),
                text=version.text,
            )
        )
        before = lines
    return shapes


@memory.command("show")
@click.argument("version", type=int, required=False)
@workspace_option
@json_option
def show_(version: int | None, workspace: Path | None, as_json: bool) -> None:
    """Print the memory as it is, or as it was in one version.

    \b
    Example:
      blueclaw memory show 3
    """
    notes = _memory(workspace)
    found = [shape for shape in _versions(notes) if version in (None, shape["version"])]
    if version is not None and not found:
        raise UsageError(f"There is no version {version}. `blueclaw memory log` lists them.")
    if found or as_json:
        show(
            found[-1] if found else {"version": None, "text": ""},
            as_json,
            lambda shape: text.wrapped(str(shape["text"])),
        )
        note(f"The notes are in {notes.path}", "dim")
    else:
        note(f"Nothing is remembered yet. The notes will be in {notes.path}")


@memory.command()
@workspace_option
@json_option
def log(workspace: Path | None, as_json: bool) -> None:
    """List the versions, newest first, and who made each.

    \b
    Example:
      blueclaw memory log -w .
    """
    versions = _versions(_memory(workspace))[::-1]
    rows = [
        [
            str(v["version"]),
            text.local_time(v["time"]),
            v["author"],
            f"+{v['added']} -{v['removed']}",
            v["run_id"] or "",
        ]
        for v in versions
    ]
    show(versions, as_json, lambda _: text.table(["Version", "Time", "By", "Lines", "Run"], rows, "rllll"))


@memory.command()
@click.argument("version", type=int)
@workspace_option
def restore(version: int, workspace: Path | None) -> None:
    """Bring a version back. The present text is kept as a version too.

    \b
    Example:
      blueclaw memory restore 3
    """
    _memory(workspace).restore(version)
    note(f"Restored version {version}.")


@memory.command(hidden=True)
def follow() -> None:
    """Update the memory from each run whose id arrives on standard input."""
    from blueclaw.agent.stop import Stop

    settings = load_settings()
    store = open_store(settings)
    for run_id in sys.stdin:
        update_memory(settings, store, run_id.strip(), Stop(), lambda _: None)
