"""`blueclaw hooks`."""

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, get_args

import click
import msgspec

from blueclaw.cli.options import json_option
from blueclaw.config.paths import data_home
from blueclaw.errors import BlueclawError
from blueclaw.sources.hooks import Moment
from blueclaw.views import text
from blueclaw.views.output import leave, note, show, warn

if TYPE_CHECKING:
    from blueclaw.glance.hook_settings import HookStatus, Installation

project_option = click.option("--project", is_flag=True, help="Use this folder's settings, not your own.")
agent_option = click.option(
    "--agent", "agents", metavar="NAME", multiple=True, help="Only this agent, such as codex. May be repeated."
)


@click.group()
def hooks() -> None:
    """Have agents tell blueclaw what they are doing, and let the guard stop them."""


@hooks.command()
@click.option("--guard/--no-guard", default=None, help="Also step in: for a false claim, a loop, a cost or a model.")
@project_option
@agent_option
def install(guard: bool | None, project: bool, agents: tuple[str, ...]) -> None:
    """Add the hooks to Claude Code's settings, and with --guard to those of every agent here.

    A guard that is already there stays, unless you pass --no-guard.

    \b
    Examples:
      blueclaw hooks install
      blueclaw hooks install --guard
    """
    from blueclaw.glance.settings_file import backup_of

    def add(each: "Installation") -> None:
        guarded = each.status().guard if guard is None else guard
        changed, what = each.install(guarded), "The hooks and the guard" if guarded else "The hooks"
        if not (guarded or each.hooks.watch_script):
            if changed:
                note(f"Took the guard out of {each.path}.")
            elif agents:
                note(f"{each.title} needs no hooks to be watched. Pass --guard to guard it.")
        elif not changed:
            note(f"{what} are already in {each.path}.")
        else:
            note(f"Added {what.lower()} to {each.path}. Conversations that are open may need a restart to use them.")
            if backup_of(each.path).exists():
                note(f"The file as it was is in {backup_of(each.path)}.", "dim")
            if each.hooks.after_install:
                note(each.hooks.after_install, "yellow")

    _for_each(add, project, agents)


@hooks.command()
@project_option
@agent_option
def uninstall(project: bool, agents: tuple[str, ...]) -> None:
    """Take the hooks and the guard out again.

    \b
    Example:
      blueclaw hooks uninstall
    """
    from blueclaw.glance.histories import forget_copies

    def remove(each: "Installation") -> None:
        if each.uninstall():
            note(f"Took the hooks out of {each.path}.")
        elif agents or each.hooks.watch_script:
            note(f"The hooks are not in {each.path}.")

    _for_each(remove, project, agents)
    forget_copies(data_home())  # which no monitor will clear away now


@hooks.command()
@project_option
@agent_option
@json_option
def status(project: bool, agents: tuple[str, ...], as_json: bool) -> None:
    """Say whether the hooks are in place. Exits 1 if they are there but cannot work.

    \b
    Example:
      blueclaw hooks status
    """
    from blueclaw.glance.hook_settings import installations, renew_scripts

    renew_scripts(data_home())
    found = [each.status() for each in installations(data_home(), project, agents)]
    shape = msgspec.to_builtins(found[0]) | {"agents": msgspec.to_builtins(found)}
    show(shape, as_json, lambda _: _lines(found))
    leave(1 if any(each.problem for each in found) else 0)


@hooks.command(hidden=True)
def collect() -> None:
    """Empty the spool. The watching hook runs this when nobody else does."""
    from blueclaw.glance.collecting import collect
    from blueclaw.record.redaction import Redactor

    collect(data_home(), Redactor())


@hooks.command(hidden=True)
@click.argument("agent")
@click.argument("moment", type=click.Choice(get_args(Moment)))
def ask(agent: str, moment: Moment) -> None:
    """Read a hook's event, and print the guard's reply if it steps in."""
    from blueclaw.app.guard import answer_hook

    click.echo(answer_hook(agent, moment, sys.stdin.buffer.read()), nl=False)
    leave(0)


@hooks.command(hidden=True)
@click.argument("agent")
def monitor(agent: str) -> None:
    """Follow one conversation for the guard, until there is a reason to step in or its turn is over."""
    from blueclaw.app.guard import run_monitor

    run_monitor(agent, sys.stdin.buffer.read())


def _for_each(action: Callable[["Installation"], None], project: bool, agents: tuple[str, ...]) -> None:
    """Act for each agent. One whose file cannot be changed does not keep the others from it."""
    from blueclaw.glance.hook_settings import installations

    errors = []
    for each in installations(data_home(), project, agents):
        try:
            action(each)
        except (BlueclawError, OSError) as error:
            errors.append(error)
    for earlier in errors[:-1]:
        warn(str(earlier))
    if errors:
        raise errors[-1]


def _lines(found: list["HookStatus"]) -> Iterator[str]:
    for each in found:
        if not each.installed:
            yield text.safe(f"{each.agent}: Not installed in {each.file}.")
            continue
        events, guard = text.count(len(each.events), "event"), "with" if each.guard else "without"
        yield text.safe(f"{each.agent}: Installed in {each.file}, for {events}, {guard} the guard.")
        if each.problem:
            yield text.paint(text.safe(f"But {each.problem}. {each.fix}"), "yellow")
    if not any(each.installed for each in found):
        yield "Run `blueclaw hooks install`, with --guard for the guard."
