"""The commands that put a record back through a model or the loop."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from blueclaw.cli import debugger
from blueclaw.cli.opening import open_store, redactor_for
from blueclaw.cli.options import allow_option, json_option, model_option, run_argument, workspace_option
from blueclaw.cli.trace_run import checked_step
from blueclaw.config.contract import contract_here
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.store.store import Store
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
    from blueclaw.agent.explain import explanation
    from blueclaw.cli.turns import exit_for, stoppable, trusted_settings

    settings = trusted_settings()
    store = open_store(settings)
    run, model = store.run(reference), model or settings.config.model.name
    with stoppable() as stop, exit_for():
        said = explanation(settings, store, run, model, stop, warn)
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
    if exact or stub_tools:
        from blueclaw.views.diff import exact_replay_lines, stub_replay_lines

        report = _exact(reference) if exact else _stubbed(reference, model)
        show(report, as_json, exact_replay_lines if exact else stub_replay_lines)
        leave(0 if report["result"] == "MATCH" else 1)
    at_keyboard = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    run = open_store().run(reference, messages=at_keyboard)
    if at_keyboard and run.steps:
        debugger.step_through(run, run_shape(run))
    else:
        show(run_shape(run, contract_here()), as_json, debugger.all_steps)


def _exact(reference: str) -> Json:
    from blueclaw.agent.replay import Exact
    from blueclaw.agent.rerun import rerun
    from blueclaw.agent.stop import Stop
    from blueclaw.config.settings import load_settings
    from blueclaw.views.diff import exact_replay_shape

    settings = load_settings()
    run = open_store(settings, forwarding=False).run(reference, messages=True)
    with Store(None, redactor_for(settings)) as nowhere, tempfile.TemporaryDirectory() as empty:
        playback = Exact(run, nowhere.redactor)
        with rerun(settings, nowhere, run, playback, Path(empty), live_model=False, live_tools=False) as again:
            ended = again.agent.turn(run.summary.goal, Stop()).ended
    return exact_replay_shape(run, playback.compared, playback.steps, playback.difference(ended))


def _stubbed(reference: str, model: ModelName | None) -> Json:
    from blueclaw.agent.replay import StubTools
    from blueclaw.agent.rerun import rerun
    from blueclaw.cli.turns import exit_status, report_progress, stoppable, trusted_settings
    from blueclaw.views.diff import stub_replay_shape

    settings = trusted_settings()
    store = open_store(settings)
    run = store.run(reference, messages=True)
    playback = StubTools(run, store.redactor)
    extra: dict[str, Any] = {"model": model, "live_tools": False, "warn": warn, "listener": report_progress}
    with (
        tempfile.TemporaryDirectory() as empty,
        rerun(settings, store, run, playback, Path(empty), **extra) as again,
        stoppable() as stop,
    ):
        outcome = again.agent.turn(run.summary.goal, stop)
    if outcome.ended.status == "interrupted":
        leave(exit_status(outcome.ended.status))
    if outcome.ended.status != "success" and not playback.is_done:
        raise BlueclawError(f"The replay {outcome.run_id} did not finish. {outcome.ended.error}")
    return stub_replay_shape(run, store.run(outcome.run_id), playback.asked)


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

    It works in a scratch copy of the run's workspace, or of the one given with -w.

    \b
    Example:
      blueclaw trace fork last --at 2 --prompt "Try the other approach"
    """
    from blueclaw.agent.replay import Fork, opening
    from blueclaw.agent.rerun import rerun
    from blueclaw.agent.scratch import scratch_copy
    from blueclaw.agent.workspace import Workspace
    from blueclaw.cli.turns import finish, read_limited, report_progress, stoppable, trusted_settings

    settings = trusted_settings()
    store = open_store(settings)
    run = store.run(reference, messages=True)
    opening(run)
    checked_step(run, at, lowest=1 if tool_output else 0)
    playback = Fork(run, at, prompt, read_limited(tool_output, tool_output.name) if tool_output else None)
    own = store.own_workspace(run)
    source = own if own and own.is_dir() else None
    source = settings.workspace(workspace) if workspace else source
    drifted = _report_drift(run, at, source)
    scratch = scratch_copy(Workspace(source, settings.project, settings.home) if source else None)
    note(f"Working in a copy: {scratch}", "dim")
    attributes = {"fork": {"at": at, "prompt": prompt, "drifted_files": drifted}}
    extra: dict[str, Any] = {"model": model, "allow": allow, "warn": warn, "listener": report_progress}
    with rerun(settings, store, run, playback, scratch, kind="work", attributes=attributes, **extra) as again:
        if (most := again.agent.limits.max_steps) is not None:
            again.agent.limits = replace(again.agent.limits, max_steps=most + at)
        with stoppable() as stop:
            outcome = again.agent.turn(prompt if prompt and not at else run.summary.goal, stop)
    finish(again, outcome, as_json)


def _report_drift(run: Run, at: int, source: Path | None) -> dict[str, str]:
    from blueclaw.agent.scratch import drift

    if source is None or not source.is_dir():
        warn("The run's workspace is not here, so the fork starts in an empty one. Name another with -w.")
        return {}
    drifted = drift(run, at, source)
    if drifted:
        warn(f"{text.count(len(drifted), 'file')} no longer as at step {at}:")
    for path, how in list(drifted.items())[:NAMED_FILES]:
        note(f"  {path}: {how}")
    if len(drifted) > NAMED_FILES:
        note("  … `blueclaw trace show last --json` names the rest.")
    return drifted
