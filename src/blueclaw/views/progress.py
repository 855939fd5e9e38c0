"""What a person is told while the agent works, and after its turn."""

from blueclaw.record.challenge import CHALLENGE
from blueclaw.record.events import Compacted, Event, Noted, StepStarted
from blueclaw.record.run import Run, Step
from blueclaw.views import text

NOTE_STYLES = {"retry": "yellow", "fallback": "yellow", "not_attached": "yellow", "attached": "dim"}


def remark(event: Event) -> tuple[str, str] | None:
    """The text and style of what an event means to someone watching, unless it is a step or routine."""
    if isinstance(event, Noted) and event.name in NOTE_STYLES:
        return event.message or "", NOTE_STYLES[event.name]
    if isinstance(event, Noted) and event.name == CHALLENGE:
        return f"The record contradicts the answer, so it goes back to the model: {event.message}", "yellow"
    if isinstance(event, Compacted) and event.strategy != "mask":
        sizes = f"about {event.tokens_before:,} → {event.tokens_after:,} tokens"
        return f"Context compacted ({event.reason}): {sizes}.", "dim"
    return None


def step_gist(step: StepStarted | Step) -> str:
    """What a step sets out to do: its command, its subagent's task, the file that it edits, or else its arguments."""
    if step.command:
        return f"{step.command} &" if step.input.get("background") else step.command
    if step.kind == "subagent":
        return text.plain(step.input.get("prompt"))
    return ", ".join(step.paths) if step.kind == "edit" else text.gist(step.input)


def footer(run: Run) -> str:
    """A turn's steps, tokens, cost, time and id."""
    from blueclaw.views.shapes import summary_shape  # here, so that the first request does not wait for them
    from blueclaw.views.show import totals

    return text.joined([totals(summary_shape(run.summary)), run.summary.run_id])
