"""What the commands that run the agent have in common."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import click

from blueclaw.agent.assemble import Assembly
from blueclaw.agent.loop import TurnResult
from blueclaw.agent.stop import Stopped
from blueclaw.app.conversation import Conversation
from blueclaw.cli.opening import open_store
from blueclaw.cli.setup import ask_for_trust, warn_untrusted
from blueclaw.config.settings import Settings, load_settings
from blueclaw.errors import UsageError
from blueclaw.record.events import Event, RunStatus, StepEnded, StepStarted
from blueclaw.views import text
from blueclaw.views.output import leave, note, show_json
from blueclaw.views.progress import footer, remark, step_gist

MAX_INPUT_BYTES = 4_000_000


def trusted_settings(may_ask: bool = False) -> Settings:
    """Load the settings. Those that need consent are asked about if `may_ask`, and otherwise left out."""
    settings = load_settings()
    if settings.pending and may_ask and ask_for_trust(settings.home, settings.project, settings.sensitive):
        return load_settings()
    warn_untrusted(settings.pending)
    return settings


def open_conversation(settings: Settings, **options: Any) -> Conversation:
    """Open a conversation, which closes when the command ends."""
    conversation = Conversation(settings, open_store(settings), note=lambda message: note(message, "dim"), **options)
    return click.get_current_context().with_resource(conversation)


@contextmanager
def exit_for() -> Iterator[None]:
    """End the command with the right status if a side call, which is its whole work, is stopped."""
    try:
        yield
    except Stopped as stopped:
        note(stopped.reason, "red")
        leave(exit_status(stopped.status))


def exit_status(status: RunStatus) -> int:
    """The exit status for a run that ended so."""
    return {"success": 0, "interrupted": 130}.get(status, 1)


def read_limited(file: IO[bytes], name: str) -> str:
    """Read text to its end. Raises UsageError if it is too long."""
    data = file.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_INPUT_BYTES:,} bytes.")
    return data.decode("utf-8-sig", "backslashreplace")


def report_progress(event: Event) -> None:
    """Print a line on stderr for a step, and for anything else that a person should know."""
    if said := remark(event):
        note(*said)
    elif isinstance(event, StepStarted):
        indent = "  " if event.parent else ""
        note(indent + text.fit(f"→ {event.tool_name} {step_gist(event)}", text.width() - len(indent)), "dim")
    elif isinstance(event, StepEnded) and event.recorded:
        note("  answered from the record, not run", "dim")
    elif isinstance(event, StepEnded) and event.error:
        note(f"  {text.mark(event.status)[0]} {event.error[:300]}", text.mark(event.status)[1])


def print_answer(outcome: TurnResult) -> None:
    """Print the answer, if there is one, on stdout."""
    if outcome.ended.answer:
        click.echo(text.safe(outcome.ended.answer).rstrip("\n"))
        sys.stdout.flush()


def finish(assembly: Assembly, outcome: TurnResult, as_json: bool, answered: bool = False) -> None:
    """Print the answer or the record, then the receipt, and end the command with the run's status."""
    from blueclaw.views.receipt import receipt
    from blueclaw.views.shapes import run_shape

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
