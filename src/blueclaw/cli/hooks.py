"""`blueclaw hooks`."""

from collections.abc import Iterator

import click

from blueclaw.cli.options import json_option
from blueclaw.config.paths import data_home
from blueclaw.glance import hook_settings
from blueclaw.glance.hook_settings import Status, backup_of, settings_file
from blueclaw.views import text
from blueclaw.views.output import leave, note, show

project_option = click.option("--project", is_flag=True, help="Use this folder's .claude/settings.local.json.")


@click.group()
def hooks() -> None:
    """Have Claude Code tell blueclaw what it is doing."""


@hooks.command()
@project_option
def install(project: bool) -> None:
    """Add the hooks to Claude Code's settings.

    \b
    Example:
      blueclaw hooks install
    """
    path = settings_file(project)
    if not hook_settings.install(path, data_home()):
        note(f"The hooks are already in {path}.")
        return
    note(f"Added the hooks to {path}. Conversations that are open may need a restart to use them.")
    if backup_of(path).exists():
        note(f"The file as it was is in {backup_of(path)}.", "dim")


@hooks.command()
@project_option
def uninstall(project: bool) -> None:
    """Take the hooks out again.

    \b
    Example:
      blueclaw hooks uninstall
    """
    path = settings_file(project)
    note(f"Took the hooks out of {path}." if hook_settings.uninstall(path) else f"The hooks are not in {path}.")


@hooks.command()
@project_option
@json_option
def status(project: bool, as_json: bool) -> None:
    """Say whether the hooks are in place. Exits 1 if they are there but cannot work.

    \b
    Example:
      blueclaw hooks status
    """
    found = hook_settings.status(settings_file(project), data_home())
    shape = {
        "installed": bool(found.events),
        "file": found.file,
        "events": found.events,
        "missing": found.missing,
        "problem": found.problem,
    }
    show(shape, as_json, lambda _: _lines(found, project))
    leave(int(bool(found.problem)))


def _lines(found: Status, project: bool) -> Iterator[str]:
    if not found.events:
        yield text.safe(f"Not installed in {found.file}. {fix_for(found, project)}")
        return
    yield text.safe(f"Installed in {found.file}, for {text.count(len(found.events), 'event')}.")
    if found.problem:
        yield text.paint(text.safe(f"But {found.problem}. {fix_for(found, project)}"), "yellow")


def fix_for(found: Status, project: bool) -> str:
    remedy = f"blueclaw hooks install{' --project' * project}"
    return "Remove that setting." if "disableAllHooks" in (found.problem or "") else f"Run `{remedy}`."
