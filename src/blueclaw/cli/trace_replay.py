"""The commands that put a record back through a model or the loop."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from blueclaw.cli import debugger
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import allow_option, json_option, model_option, run_argument, workspace_option
from blueclaw.cli.trace_run import checked_step
from blueclaw.config.contract import contract_here
from blueclaw.errors import UsageError
from blueclaw.views import text
from blueclaw.views.output import leave, note, show, warn
from blueclaw.views.shapes import run_shape

if TYPE_CHECKING:
    from blueclaw.config.agent import ModelName

AFTER_THE_FACT = "Post-hoc explanation: written after the fact, not the agent's actual reasoning"
NAMED_FILES = 20


@click.command()
@run_argument
@model_option
@json_option
def explain(reference: str, model: ModelName | None, as_json: bool) -> None:
    """Have a model explain a run from its record.

    The call is recorded and costed as part of that run.

    \b
    Example:
      blueclaw trace explain last -m anthropic/claude-haiku-4-5
    """
    from blueclaw.agent.side_calls import SideCaller
    from blueclaw.agent.stop import stoppable
    from blueclaw.cli.turns import exit_for, report_progress, trusted_settings

    settings = trusted_settings()
    store = open_store(settings)
    run, model = store.run(reference), model or settings.config.model.name
    with stoppable() as stop, exit_for():
        said = SideCaller(settings, store, run, model, stop, report_progress).explain()
    report = {
        "run_id": run.summary.run_id,
        "model": str(model),
        "explanation": said,
        "post_hoc": True,
        "label": AFTER_THE_FACT,
    }
    show(report, as_json, lambda _: [*text.wrapped(said), "", *text.wrapped(AFTER_THE_FACT, style="dim")])


@click.command()
@run_argument
@click.option("--exact", is_flag=True, help="Run the loop on the record alone, and compare each request.")
@click.option("--stub-tools", is_flag=True, help="Ask a live model, and answer its calls from the record.")
@model_option
@json_option
def replay(reference: str, exact: bool, stub_tools: bool, model: ModelName | None, as_json: bool) -> None:
    """Step through a run, or run it again without its side effects.

    --exact and --stub-tools exit with 1 if the replay diverges.

    \b
    Examples:
      blueclaw trace replay last
      blueclaw trace replay last --exact
      blueclaw trace replay last --stub-tools -m openai/gpt-4.1-mini
    """
    if (exact and stub_tools) or (model and not stub_tools):
        raise UsageError("Choose one of --exact and --stub-tools; -m goes with --stub-tools.")
    if exact:
        _exact(reference, as_json)
    if stub_tools:
        _stubbed(reference, model, as_json)
    at_keyboard = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    run = open_store().run(reference, messages=at_keyboard)
    if at_keyboard and run.steps:
        debugger.step_through(run, run_shape(run))
    else:
        show(run_shape(run, contract_here()), as_json, debugger.all_steps)


def _exact(reference: str, as_json: bool) -> NoReturn:
    from blueclaw.app.replay import replay_exactly
    from blueclaw.config.settings import load_settings
    from blueclaw.views.diff import exact_replay_lines

    settings = load_settings()
    report = replay_exactly(settings, open_store(settings, forwarding=False).run(reference, messages=True))
    for remark in report["notes"]:
        note(f"Note: {remark}", "dim")
    show(report, as_json, exact_replay_lines)
    leave(0 if report["result"] == "MATCH" else 1)


def _stubbed(reference: str, model: ModelName | None, as_json: bool) -> NoReturn:
    from blueclaw.agent.stop import stoppable
    from blueclaw.app.replay import replay_with_stubs
    from blueclaw.cli.turns import exit_for, report_progress, trusted_settings
    from blueclaw.views.diff import stub_replay_lines

    settings = trusted_settings()
    store = open_store(settings)
    run = store.run(reference, messages=True)
    with stoppable() as stop, exit_for():
        report = replay_with_stubs(settings, store, run, stop, model=model, warn=warn, listener=report_progress)
    show(report, as_json, stub_replay_lines)
    leave(0 if report["result"] == "MATCH" else 1)


@click.command()
@run_argument
@click.option("--at", type=int, required=True, metavar="N", help="The last step to replay; 0 for none.")
@model_option
@click.option("--prompt", metavar="TEXT", help="Say this after step N. With --at 0, it replaces the goal.")
@click.option("--tool-output", type=click.File("rb"), metavar="FILE", help="Use this as the output of step N.")
@workspace_option
@allow_option
@json_option
def fork(
    reference: str,
    at: int,
    model: ModelName | None,
    prompt: str | None,
    tool_output: Any,
    workspace: Path | None,
    allow: tuple[str, ...],
    as_json: bool,
) -> None:
    """Replay a run up to a step, then go on live as a new run.

    It works in a scratch copy of the run's workspace, with the files as they were after that step. With -w, it
    works in a copy of that folder as it is.

    \b
    Example:
      blueclaw trace fork last --at 2 --prompt "Try the other approach"
    """
    from blueclaw.agent.stop import stoppable
    from blueclaw.app.fork import ForkPoint, assemble_fork, copy_workspace
    from blueclaw.cli.turns import finish, read_limited, report_progress, trusted_settings

    settings = trusted_settings()
    store = open_store(settings)
    run = store.run(reference, messages=True)
    point = ForkPoint(run, at, prompt, read_limited(tool_output, tool_output.name) if tool_output else None)
    checked_step(run, at, lowest=1 if tool_output else 0)
    copy = copy_workspace(settings, store, point, workspace)
    if copy.source is None:
        warn("The run's workspace is not here, so the fork has only the files that were kept. Name another with -w.")
    if copy.drifted:
        warn(f"{text.count(len(copy.drifted), 'file')} could not be brought back to step {at}:")
    for path, how in list(copy.drifted.items())[:NAMED_FILES]:
        note(f"  {path}: {how}")
    if len(copy.drifted) > NAMED_FILES:
        note("  … `blueclaw trace show last --json` names the rest.")
    note(f"Working in a copy: {copy.root}", "dim")
    options: dict[str, Any] = {"model": model, "allow": allow, "warn": warn, "listener": report_progress}
    with assemble_fork(settings, store, point, copy, **options) as again, stoppable() as stop:
        outcome = again.agent.turn(point.goal, stop)
    finish(again, outcome, as_json)
