"""`blueclaw memory`."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from blueclaw.background import in_background
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option, workspace_option
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings, load_settings
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record.clock import iso
from blueclaw.record.messages import Json
from blueclaw.store.store import Store
from blueclaw.views import text
from blueclaw.views.output import note, show

if TYPE_CHECKING:
    from blueclaw.agent.memory import Memory
    from blueclaw.agent.stop import Stop


@click.group()
def memory() -> None:
    """See and restore the workspace's CONTEXT.md.

    \b
    Example:
      blueclaw memory log
    """


def _memory(folder: Path | None) -> Memory:
    from blueclaw.agent.memory import Memory
    from blueclaw.agent.workspace import Workspace

    settings = load_settings()
    return Memory(open_store(settings), Workspace(settings.workspace(folder), settings.project, settings.home))


def _versions(folder: Path | None) -> list[Json]:
    shapes: list[Json] = []
    before: set[str] = set()
    for version in _memory(folder).versions():
        lines = set(version.text.splitlines())
        described = {
            "version": version.version,
            "time": iso(version.at),
            "author": version.author,
            "run_id": version.run_id,
        }
        shapes.append({**described, "added": len(lines - before), "removed": len(before - lines), "text": version.text})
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
    found = [shape for shape in _versions(workspace) if version in (None, shape["version"])]
    if version is not None and not found:
        raise UsageError(f"There is no version {version}. `blueclaw memory log` lists them.")
    if found or as_json:
        show(
            found[-1] if found else {"version": None, "text": ""},
            as_json,
            lambda shape: text.wrapped(str(shape["text"])),
        )
    else:
        note("Nothing is remembered yet.")


@memory.command()
@workspace_option
@json_option
def log(workspace: Path | None, as_json: bool) -> None:
    """List the versions, newest first, and who made each.

    \b
    Example:
      blueclaw memory log -w .
    """
    versions = _versions(workspace)[::-1]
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


def update_memory(settings: Settings, store: Store, run_id: str, stop: Stop, warn: Callable[[str], None]) -> None:
    """A failure here is on the record, and does not undo the run's success."""
    from blueclaw.agent.assemble import models_for
    from blueclaw.agent.memory import Memory
    from blueclaw.agent.rerun import model_of
    from blueclaw.agent.routing import Router
    from blueclaw.agent.stop import Stopped
    from blueclaw.agent.workspace import OutOfBounds, Workspace

    config = settings.config
    if not config.memory.update:
        return
    try:
        run = store.run(run_id)
        name = ModelName.parse(config.memory.model) if config.memory.model else model_of(run) or config.model.name
        router = Router(models_for(settings, name, lambda _: None), config.model.retry_s)
        workspace = Workspace(Path(run.started.workspace or ""), settings.project, settings.home)
        Memory(store, workspace).update(run_id, router, stop)
    except (Stopped, BlueclawError, OutOfBounds, OSError) as error:
        warn(f"The memory was not updated. {error}")


class BackgroundMemory:
    """A process of its own, so that neither the next prompt nor leaving the chat waits for an update."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None

    def update(self, run_id: str) -> None:
        if self._worker is None or self._worker.poll() is not None:
            self._worker = in_background("memory", "follow", stdin=subprocess.PIPE)
        assert self._worker.stdin
        with suppress(BrokenPipeError):
            self._worker.stdin.write(f"{run_id}\n".encode())
