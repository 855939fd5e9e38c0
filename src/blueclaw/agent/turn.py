"""The state that the model calls and tool calls of one turn share."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable

from blueclaw.agent.playback import Playback
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.record.events import Noted
from blueclaw.record.messages import ToolCall
from blueclaw.record.writer import short_id
from blueclaw.store.recorder import Recorder


class StepAllowance:
    """Counts a run's steps against `limits.max_steps`, for the agent and its subagents together."""

    def __init__(self, most: int | None = None, go_on: Callable[[int], bool] | None = None) -> None:
        """At the limit, `go_on` is given the number of steps so far, and says whether to allow `most` more."""
        self.most, self.taken = most, 0
        self._increment, self._go_on = most or 0, go_on
        self._lock = threading.Lock()

    def take(self, wanted: int) -> int:
        """Count this many steps if the limit allows, and return how many it does."""
        with self._lock:
            while self.most is not None and self.taken + wanted > self.most:
                if self._increment and self._go_on and self._go_on(self.taken):
                    self.most += self._increment
                else:
                    wanted, self._go_on = self.most - self.taken, None
            self.taken += wanted
            return wanted


class Turn:
    """One prompt through to its stop. A subagent works on a copy, which shares the record, limits and stop."""

    def __init__(
        self,
        recorder: Recorder,
        session_id: str,
        stop: Stop,
        playback: Playback | None = None,
        steps: StepAllowance | None = None,
        max_cost: float | None = None,
    ) -> None:
        self.recorder, self.session_id, self.stop = recorder, session_id, stop
        self.playback = playback or Playback()
        self.steps, self.max_cost = steps or StepAllowance(), max_cost
        self.read_only = False
        self.originals: dict[str, str] = {}  # by step id, the outputs that redaction changes; never stored
        self.calls: dict[str, ToolCall] = {}  # the conversation's, by id, as the models asked for them
        self.parent: str | None = None  # in a subagent's copy, the step that started it

    def for_subagent(self, step_id: str, read_only: bool) -> Turn:
        """The copy for the subagent that this step starts."""
        nested = copy.copy(self)
        nested.parent, nested.playback = step_id, self.playback.subagent(step_id)
        nested.read_only = self.read_only or read_only
        return nested

    def note(self, name: str, message: str, **attributes: object) -> None:
        """Write a note to the record."""
        at = self.recorder.now()
        self.recorder.write(Noted(at=at, id=short_id(), name=name, message=message, attributes=attributes))

    def check_cost(self) -> None:
        """Raise `Stopped` if the run has spent more than it may."""
        if self.max_cost is not None and self.recorder.cost > self.max_cost:
            raise Stopped("limit", f"Stopped past the limit of ${self.max_cost:g} (limits.max_cost).")
