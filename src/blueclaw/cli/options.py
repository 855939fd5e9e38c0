"""Options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from blueclaw.config.agent import ModelName

F = TypeVar("F", bound=Callable[..., Any])
NEEDS = ("domain", "network", "wipe", "unsandboxed", "all")
RUN_STATUSES = ("running", "success", "error", "interrupted", "limit", "unfinished", "crashed")
KINDS = ("work", "test", "replay", "demo")


def _together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def model_name(text: object) -> ModelName:
    """Read PROVIDER/ID."""
    from blueclaw.config.agent import ModelName

    return ModelName.parse(str(text))


def _grant(text: str) -> str:
    from blueclaw.config.values import check_domain

    if text.lower() in NEEDS:
        return text.lower()
    if not re.search(r"[.:]|^localhost$", text):
        raise ValueError(f"{text!r} is neither a domain nor one of {', '.join(NEEDS)}")
    return check_domain(text)


def _filter(name: str, *flags: str, metavar: str, help: str) -> Callable[[F], F]:
    """An option whose value is that of a field of Filter. A last flag without dashes names that field."""

    def parse(text: str) -> Any:
        from blueclaw.record.filters import parse_value

        return parse_value(name, text)

    return click.option(f"--{name}", *flags, type=parse, metavar=metavar, help=help)


def complete_run(context: click.Context, _: click.Parameter, typed: str) -> list[Any]:
    """Offer run ids for Tab."""
    from blueclaw.cli.completion import recent_runs

    return recent_runs(context, typed)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
model_option = click.option("-m", "--model", type=model_name, metavar="PROVIDER/ID", help="The model to use.")
workspace_option = click.option(
    "-w", "--workspace", type=click.Path(file_okay=False, path_type=Path), help="The folder to work in."
)
allow_option = click.option(
    "--allow",
    type=_grant,
    multiple=True,
    metavar="WHAT",
    help=f"Approve ahead: a domain's name, or {', '.join(NEEDS)}.",
)
run_argument = click.argument("reference", metavar="ID", shell_complete=complete_run)
optional_run_argument = click.argument("reference", metavar="[ID]", required=False, shell_complete=complete_run)
agent_options: Callable[[Any], Any] = _together(
    model_option,
    workspace_option,
    allow_option,
    click.option("-c", "--continue", "latest", is_flag=True, help="Go on with this folder's latest conversation."),
    click.option("--plan", is_flag=True, help="Keep the workspace read-only: investigate and plan."),
    click.option("--resume", metavar="ID", help="Go on with the conversation of this run or session."),
)
filter_options: Callable[[Any], Any] = _together(
    _filter("since", "-s", metavar="WHEN", help="Days (7), a span (12h), a date (2027-01-31), today or yesterday."),
    _filter("until", "before", metavar="WHEN", help="The same. A day is taken in whole."),
    _filter("model", "-m", metavar="TEXT", help="Runs that called a model with this in its name."),
    _filter("source", metavar="NAME", help="Runs from this source, such as blueclaw."),
    click.option("--status", type=click.Choice(RUN_STATUSES, case_sensitive=False), help="Runs that stand so."),
    click.option("--kind", type=click.Choice(KINDS, case_sensitive=False), help="Runs of this kind."),
    _filter("tool", metavar="NAME", help="Runs that called this tool."),
    _filter("session", "session_prefix", metavar="ID", help="Runs of this conversation; a prefix will do."),
    _filter("project", metavar="DIR", help="Runs in this repository or folder: its path or name."),
    _filter("branch", metavar="NAME", help="Runs begun on this git branch."),
    _filter("file", metavar="PATH", help="Runs that changed this file, or one in this folder."),
    _filter("commit", metavar="SHA", help="The run that made this commit."),
    _filter("owner", metavar="NAME", help="Runs of this owner."),
    _filter("finding", metavar="MARK", help="Runs with such an alarm, such as contradicted or loop, or with any."),
)


def limit_option(default: int) -> Callable[[F], F]:
    """The option -n."""
    number = click.IntRange(0, 10**9)
    return click.option(
        "-n", "--limit", type=number, default=default, show_default=True, metavar="N", help="How many; 0 for all."
    )
