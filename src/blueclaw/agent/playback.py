"""Recorded effects. Whatever a playback does not answer happens live."""

from blueclaw.agent.models.base import Request
from blueclaw.record.events import CallEnded, StepEnded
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
