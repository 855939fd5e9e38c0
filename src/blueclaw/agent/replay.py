"""Runs the loop again on a record: exactly, against a live model, or up to a step and then onward."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from blueclaw.agent.models.base import Request
from blueclaw.agent.playback import Playback
from blueclaw.agent.routing import OVERFLOW
from blueclaw.agent.stop import Stopped
from blueclaw.agent.tools.base import Scope, Tool, ToolError
from blueclaw.config.agent import TOOL_NAMES
from blueclaw.errors import UsageError
from blueclaw.record.challenge import challenge_in
from blueclaw.record.events import MAIN_PURPOSE, CallEnded, Noted, RunEnded, StepEnded
from blueclaw.record.messages import Json, Message, ToolCall, ToolSpec, shared_prefix
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Difference, ModelCall, Run, Step
from blueclaw.record.usage import Usage

LOOP_PURPOSES = (MAIN_PURPOSE, "summary")
BUILT_IN = {"recall_output", *(name for names in TOOL_NAMES.values() for name in names)}


def opening(run: Run) -> list[Message]:
    """The conversation as the run began: system prompt, earlier turns, and its own prompt last."""
    first = next((context.id for context in run.contexts.values() if not context.side), None)
    messages = run.messages(first)
    if not messages:
        raise UsageError(
            f"Run {run.summary.run_id} (source: {run.summary.source}) cannot be run again: its record lacks the "
            "system prompt, tool schemas and messages that the model was sent. `trace replay` still steps through it."
        )
    return messages


def recorded_mcp_tools(specs: list[ToolSpec]) -> list[Tool]:
    """Their schemas, without their servers."""

    def offline(_: Json, __: Scope) -> str:
        raise ToolError("This MCP server is not connected during a replay.", "network")

    return [Tool(spec, offline, remote=True) for spec in specs if spec.name not in BUILT_IN]


def reply_of(call: ModelCall) -> CallEnded:
    """A recorded call, as the loop first received it."""
    return CallEnded(
        at=0,
        model_id=call.model_id,
        provider=call.provider,
        reply=call.reply,
        stop_reason=call.stop_reason,
        error=call.error,
        error_class=call.error_class,
        usage=None if call.context_tokens is None else Usage(call.context_tokens),
    )


def outcome_of(step: Step) -> StepEnded:
    return StepEnded(
        at=0,
        status="interrupted" if step.status == "running" else step.status,
        output=step.output,
        error=step.error,
        error_class=step.error_class,
        exit_code=step.exit_code,
        changes=step.changes,
        dropped_bytes=step.dropped_bytes,
    )


def loop_calls(run: Run) -> list[ModelCall]:
    """The calls that moved the loop on: of several attempts at one request, the last."""
    ended = run.summary.end
    calls = [c for c in run.calls if c.purpose in LOOP_PURPOSES and (ended is None or c.start <= ended)]
    return [
        call
        for call, after in zip(calls, [*calls[1:], None], strict=False)
        if not call.error or call.stop_reason == OVERFLOW or after is None or after.context != call.context
    ]


class Exact(Playback):
    """Answers everything from the record, and compares each request with the one that was sent."""

    def __init__(self, run: Run, redactor: Redactor) -> None:
        self.compared, self.steps = 0, 0
        self._difference: Difference | None = None
        self._calls = deque(loop_calls(run))
        self._run, self._redactor = run, redactor
        self._steps = {step.id: step for step in run.steps}
        self._recorded: tuple[str | None, list[Message]] = (None, [])
        self._fork: Json = dict(run.started.attributes.get("fork", {}))
        self._raw: list[Message] = []
        self._redacted: list[Message] = []

    def reply(self, request: Request) -> CallEnded:
        if not self._calls:
            raise Stopped("interrupted", "The record ends here.")
        call = self._calls.popleft()
        recorded, rebuilt = self._messages_of(call), self._after_redaction(request.messages)
        if recorded != rebuilt:
            at = shared_prefix(recorded, rebuilt)
            old, new = (next(iter(messages[at:]), None) for messages in (recorded, rebuilt))
            self._difference = Difference(call.index, at, old, new)
            raise Stopped("error", "A request differs from the record.")
        self.compared += 1
        if call.end is None:
            raise Stopped("interrupted", "The record ends here.")
        return reply_of(call)

    def outcome(self, call: ToolCall) -> StepEnded:
        if call.id not in self._steps:
            raise Stopped("interrupted", "The record ends here.")
        self.steps += 1
        return outcome_of(self._steps[call.id])

    def interjection(self) -> str | None:
        """A fork's added prompt is part of its record."""
        return self._fork.pop("prompt", None) if self.steps >= self._fork.get("at", 0) > 0 else None

    def challenge(self, audit: Callable[[], Noted | None]) -> Noted | None:
        """It rests on earlier turns and on the rules of its day, so it is an input, as memory is."""
        return challenge_in(self._run)

    def difference(self, ended: RunEnded) -> Difference | None:
        """The first request that was not the same, or that today's loop never made."""
        if self._difference or not self._calls:
            return self._difference
        return Difference(self._calls[0].index, never_made=ended.error or "the loop finished first.")

    def _messages_of(self, call: ModelCall) -> list[Message]:
        known, messages = self._recorded
        context = self._run.contexts.get(call.context or "")
        if context and known and context.base == known:
            messages = [*messages[: context.keep], *context.added]
        elif call.context != known:
            messages = self._run.messages(call.context) or []
        self._recorded = (call.context, messages)
        return messages

    def _after_redaction(self, messages: list[Message]) -> list[Message]:
        same = shared_prefix(self._raw, messages)
        self._raw, self._redacted = messages, [*self._redacted[:same], *map(self._redactor, messages[same:])]
        return self._redacted


class StubTools(Playback):
    """Answers a live model's calls from the record, for as long as it holds an answer."""

    def __init__(self, run: Run, redactor: Redactor) -> None:
        self.asked: list[ToolCall] = []
        self.is_done = False  # it has seen enough to compare, though the model would go on
        self._unused, self._redactor = list(run.steps), redactor
        self._cut_short = run.summary.status != "success"

    def reply(self, request: Request) -> None:
        if self._cut_short and self.asked and not self._unused:
            self.is_done = True
            raise Stopped("limit", "The recorded run stopped here.")

    def outcome(self, call: ToolCall) -> StepEnded:
        call = self._redactor(call)
        self.asked.append(call)
        same_tool = [step for step in self._unused if step.tool_name == call.name]
        step = next((step for step in same_tool if step.input == call.input), next(iter(same_tool), None))
        if step is None:
            self.is_done = True
            raise Stopped("limit", f"The record holds no further result for {call.name}.")
        self._unused.remove(step)
        return replace(outcome_of(step), changes=())


class Fork(Playback):
    """Plays the record up to and including a step. All that follows is live."""

    def __init__(self, run: Run, at: int, prompt: str | None, tool_output: str | None) -> None:
        self._outcomes = {step.id: outcome_of(step) for step in run.steps[:at]}
        if tool_output is not None:
            self._outcomes[run.steps[at - 1].id] = StepEnded(at=0, status="success", output=tool_output)
        last = run.call_of(run.steps[at - 1]) if at else None
        self._calls = deque(call for call in loop_calls(run) if last and call.index <= last.index)
        self._prompt = prompt if at else None
        self._challenge = challenge_in(run)

    def reply(self, request: Request) -> CallEnded | None:
        # Today's config may summarise where the original did not, or the other way round.
        while self._calls and request.purpose == MAIN_PURPOSE and self._calls[0].purpose != MAIN_PURPOSE:
            self._calls.popleft()
        if self._calls and self._calls[0].purpose == request.purpose:
            return reply_of(self._calls.popleft())
        return None

    def outcome(self, call: ToolCall) -> StepEnded | None:
        return self._outcomes.pop(call.id, None)

    def interjection(self) -> str | None:
        if self._outcomes:
            return None
        prompt, self._prompt = self._prompt, None
        return prompt

    def challenge(self, audit: Callable[[], Noted | None]) -> Noted | None:
        return self._challenge if self._calls else audit()
