"""Recorded effects. Whatever a playback does not answer happens live."""

from __future__ import annotations

from collections.abc import Callable

from blueclaw.agent.models.base import ModelRequest
from blueclaw.record.events import CallEnded, Noted, StepEnded
from blueclaw.record.messages import ToolCall


class Playback:
    """Answers model calls and tool calls from a record or a script. This base class leaves everything live."""

    def reply(self, request: ModelRequest) -> CallEnded | None:
        """The reply to a request, or None to ask the model."""
        return None

    def outcome(self, call: ToolCall) -> StepEnded | None:
        """The outcome of a tool call, or None to run the tool."""
        return None

    def interjection(self) -> str | None:
        """Something for the user to say before the next model call. It is asked for until it is None."""
        return None

    def challenge(self, audit: Callable[[], Noted | None]) -> Noted | None:
        """Whether the answer goes back to the model. Recorded replies fit only what was decided at the time."""
        return audit()

    def subagent(self, step_id: str) -> Playback:
        """The playback for the subagent that this step starts. Several may be in use at once."""
        return Playback()
