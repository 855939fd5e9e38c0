"""Recorded effects. Whatever a playback does not answer happens live."""

from collections.abc import Callable

from blueclaw.agent.models.base import Request
from blueclaw.record.events import CallEnded, Noted, StepEnded
from blueclaw.record.messages import ToolCall


class Playback:
    """This one holds nothing, so everything is live."""

    def reply(self, request: Request) -> CallEnded | None:
        return None

    def outcome(self, call: ToolCall) -> StepEnded | None:
        return None

    def interjection(self) -> str | None:
        """Something for the user to say before the next model call."""
        return None

    def challenge(self, audit: Callable[[], Noted | None]) -> Noted | None:
        """Whether the answer goes back to the model. Recorded replies fit only what was decided at the time."""
        return audit()
