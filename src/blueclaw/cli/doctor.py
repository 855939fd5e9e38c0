"""`blueclaw doctor`."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click

from blueclaw.app.diagnose.diagnosis import Diagnosis
from blueclaw.app.diagnose.report import diagnose
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.config.paths import CONFIG_FILE
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError
from blueclaw.views import text
from blueclaw.views.output import leave, show

SANDBOX_FIX = (
    "Install bubblewrap (apt install bubblewrap, or dnf install bubblewrap). It needs unprivileged user "
    "namespaces, which some containers forbid."
)


@click.command()
@click.option("--rebuild", is_flag=True, help="First replace the store's caches, damaged or not, from its events.")
@json_option
def doctor(rebuild: bool, as_json: bool) -> None:
    """Check the config, keys, sandbox, MCP servers, store and hooks.

    \b
    Example:
      blueclaw doctor
    """
    if rebuild:
        open_store(current=False).rebuild()
    diagnoses = [*diagnose(_sandbox)]
    show(diagnoses, as_json, _lines)
    failed = {diagnosis.check for diagnosis in diagnoses if not diagnosis.ok}
    if failed:
        leave(UsageError.exit_status if "config" in failed else 1)


def _sandbox(settings: Settings) -> Iterator[Diagnosis]:
    from blueclaw.agent.sandbox.sandbox import Sandbox
    from blueclaw.agent.stop import Stop
    from blueclaw.agent.workspace import Workspace

    with tempfile.TemporaryDirectory() as spare:
        try:
            root = settings.workspace()
            workspace = Workspace(root if root.exists() else Path(spare).resolve(), settings.project, settings.home)
        except UsageError as error:
            yield Diagnosis("workspace", False, str(error), f"Change workspace.path in {CONFIG_FILE}.")
            return
        with closing(Sandbox(workspace, settings.config.sandbox)) as sandbox:
            finished, launcher = sandbox.run("echo ready", 10, Stop()), sandbox.launcher
    if launcher.complete and finished.output == "ready\n":
        yield Diagnosis("sandbox", True, f"{launcher.name} runs commands")
        return
    reasons = (
        "; ".join(f"{name}: {why}" for name, why in sandbox.problems.items())
        or f"sandbox.kind is {settings.config.sandbox.kind}"
    )
    fix = SANDBOX_FIX if sys.platform == "linux" and sandbox.problems else f"Remove sandbox.kind from {CONFIG_FILE}."
    yield Diagnosis("sandbox", False, f"No full sandbox works here, so every command needs approval ({reasons}).", fix)


def _lines(diagnoses: list[Diagnosis]) -> Iterator[str]:
    for diagnosis in diagnoses:
        sign = text.paint(*text.mark("success" if diagnosis.ok else "error"))
        for number, line in enumerate(text.wrapped(diagnosis.detail, " " * 12)):
            yield f"{sign} {diagnosis.check:<10}{line[12:]}" if number == 0 else line
        if diagnosis.fix:
            yield from text.wrapped(f"Fix: {diagnosis.fix}", " " * 12, "yellow")
