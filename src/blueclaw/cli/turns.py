"""What the commands that run the agent have in common."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from blueclaw.agent.assemble import Assembly, Options
from blueclaw.agent.history import session_history
from blueclaw.agent.loop import Outcome
from blueclaw.agent.rerun import model_of
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.cli.opening import open_store
from blueclaw.cli.setup import ask_for_trust, warn_untrusted
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings, load_settings
from blueclaw.errors import UsageError
from blueclaw.record.challenge import CHALLENGE
from blueclaw.record.events import Compacted, Event, Noted, RunStatus, StepEnded, StepStarted
from blueclaw.record.query import Filter
from blueclaw.record.run import Run
from blueclaw.store.store import Store
from blueclaw.views import text
from blueclaw.views.output import leave, note, show_json
from blueclaw.views.receipt import receipt
from blueclaw.views.shapes import run_shape, summary_shape
from blueclaw.views.show import totals

RECENT_RUNS = 500
MAX_INPUT_BYTES = 4_000_000
STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def trusted_settings(may_ask: bool = False) -> Settings:
    settings = load_settings()
    if settings.pending and may_ask and ask_for_trust(settings.home, settings.project, settings.sensitive):
        return load_settings()
    warn_untrusted(settings.pending)
    return settings


def open_conversation(
    settings: Settings,
    model: ModelName | None,
    workspace: Path | None,
    latest: bool,
    resume: str | None,
    **options: Any,
) -> Assembly:
    """A new conversation, or an old one with its model and workspace."""
    store = open_store(settings)
    earlier = _earlier_run(store, settings, resume) if resume or latest else None
    _apply_retention(store, settings, earlier)
    workspace = workspace or (store.own_workspace(earlier) if earlier else None)
    model = model or (earlier and model_of(earlier)) or settings.config.model.name
    assembly = Assembly(settings, store, Options(model=model, workspace=settings.workspace(workspace), **options))
    click.get_current_context().with_resource(assembly)
    if earlier and earlier.summary.session_id:
        assembly.agent.session_id = earlier.summary.session_id
        assembly.agent.history = session_history(store, earlier.summary.session_id)
    return assembly


def _earlier_run(store: Store, settings: Settings, reference: str | None) -> Run:
    if reference is None:
        found = store.summaries(Filter(own=True, kind="work", begun_in=str(settings.project)), RECENT_RUNS)
        forks = {run.session_id for run in found if run.parent_run_id}  # they work in scratch copies
        found = [run for run in found if run.session_id not in forks]
        if not found:
            raise UsageError("No conversation has begun in this folder. `blueclaw history` lists the others.")
    else:
        found = [run for run in store.summaries(Filter(session=reference), 1) if run.session_id == reference]
    run = store.run(found[0].run_id if found else reference or "")
    if run.summary.source != "blueclaw" or not run.summary.session_id:
        raise UsageError(f"Run {run.summary.run_id} is from {run.summary.source}, and has no conversation to resume.")
    return store.run(store.summaries(Filter(session=run.summary.session_id), 1)[0].run_id)


def _apply_retention(store: Store, settings: Settings, resumed: Run | None) -> None:
    if days := settings.config.workspace.trace_retention_days:
        old = store.older_than(days, Filter(own=True, begun_in=str(settings.project)))
        kept_session = resumed.summary.session_id if resumed else None
        if run_ids := [run.run_id for run in old if run.session_id != kept_session]:
            store.delete(run_ids, why="retention")
            note(f"Deleted {text.count(len(run_ids), 'run')} older than {days} days (trace_retention_days).", "dim")


@contextmanager
def stoppable(stop: Stop | None = None) -> Iterator[Stop]:
    """While this lasts, a signal asks the turn to stop, so that the record is closed properly."""
    stop = stop or Stop()
    wanted = [
        number for number in STOPPING_SIGNALS if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]

    def on_signal(number: int, _: object) -> None:
        stop.request(reason="Interrupted." if number == signal.SIGINT else f"Ended by {signal.Signals(number).name}.")

    before = {number: signal.signal(number, on_signal) for number in wanted}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def exit_for() -> Iterator[None]:
    """For a side call that is a command's whole work."""
    try:
        yield
    except Stopped as stopped:
        note(stopped.reason, "red")
        leave(exit_status(stopped.status))


def exit_status(status: RunStatus) -> int:
    return {"success": 0, "interrupted": 130}.get(status, 1)


def read_limited(file: IO[bytes], name: str) -> str:
    data = file.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_INPUT_BYTES:,} bytes.")
    return data.decode("utf-8-sig", "backslashreplace")


def remark(event: Event) -> tuple[str, str] | None:
    """What a person watching should be told, besides the steps."""
    if isinstance(event, Noted) and event.name in ("retry", "fallback"):
        return event.message or "", "yellow"
    if isinstance(event, Noted) and event.name == CHALLENGE:
        return f"The record contradicts the answer, so the model gets its ledger: {event.message}", "yellow"
    if isinstance(event, Compacted) and event.strategy != "mask":
        return (
            f"Context compacted ({event.reason}): about {event.tokens_before:,} → {event.tokens_after:,} tokens.",
            "dim",
        )
    return None


def report_progress(event: Event) -> None:
    if said := remark(event):
        note(*said)
    elif isinstance(event, StepStarted):
        note(text.fit(f"→ {event.tool_name} {text.gist(event.input)}", text.width()), "dim")
    elif isinstance(event, StepEnded) and event.recorded:
        note("  answered from the record, not run", "dim")
    elif isinstance(event, StepEnded) and event.error:
        note(f"  {text.mark(event.status)[0]} {event.error[:300]}", text.mark(event.status)[1])


def footer(run: Run) -> str:
    return text.joined([totals(summary_shape(run.summary)), run.summary.run_id])


def print_answer(outcome: Outcome) -> None:
    if outcome.ended.answer:
        click.echo(text.safe(outcome.ended.answer).rstrip("\n"))
        sys.stdout.flush()


def finish(assembly: Assembly, outcome: Outcome, as_json: bool, answered: bool = False) -> None:
    run = assembly.store.run(outcome.run_id)
    if as_json:
        show_json(run_shape(run, assembly.settings.config.contract))
    elif not answered:
        print_answer(outcome)
    if run.error:
        note(run.error, text.mark(run.summary.status)[1])
    note(*receipt(run, text.width()))
    note(footer(run), "dim")
    leave(exit_status(run.summary.status))
