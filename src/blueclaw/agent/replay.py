"""Runs the loop again on a record: exactly, against a live model, or up to a step and then onward."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.history import SKILL_TOOL
from blueclaw.agent.models.base import ModelRequest
from blueclaw.agent.playback import Playback
from blueclaw.agent.prompt import users_part
from blueclaw.agent.routing import OVERFLOW
from blueclaw.agent.stop import Stopped
from blueclaw.agent.tools.base import Scope, Tool, ToolError
from blueclaw.config.agent import TOOL_NAMES
from blueclaw.errors import UsageError
from blueclaw.record.challenge import challenge_in
from blueclaw.record.events import MAIN_PURPOSE, USER_MESSAGE, CallEnded, Noted, RunEnded, StepEnded
from blueclaw.record.messages import Json, Message, ToolCall, ToolSpec, shared_prefix
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Difference, ModelCall, Run, Step
from blueclaw.record.usage import Usage

LOOP_PURPOSES = (MAIN_PURPOSE, "summary")
BUILT_IN = {"recall_output", SKILL_TOOL, *(name for names in TOOL_NAMES.values() for name in names)}


def opening(run: Run) -> list[Message]:
    """Return the conversation as the run began: system prompt, earlier turns, and its own prompt last."""
    first = next((context.id for context in run.contexts.values() if not context.side), None)
    messages = run.messages(first)
    if not messages:
        raise UsageError(
            f"Run {run.summary.run_id} (source: {run.summary.source}) cannot be run again: its record lacks the "
            "system prompt, tool schemas and messages that the model was sent. `trace replay` still steps through it."
        )
    return messages


def recorded_mcp_tools(specs: list[ToolSpec]) -> list[Tool]:
    """Make tools that have the recorded schemas, and no servers behind them."""

    def offline(_: Json, __: Scope) -> str:
        raise ToolError("This MCP server is not connected during a replay.", "network")

    return [Tool(spec, offline, remote=True) for spec in specs if spec.name not in BUILT_IN]


def reply_of(call: ModelCall) -> CallEnded:
    """Return a recorded call as the loop first received it."""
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
    """Return a recorded step's outcome as the loop first received it."""
    return StepEnded(
        at=0,
        status="interrupted" if step.status == "running" else step.status,
        output=step.output,
        error=step.error,
        error_class=step.error_class,
        exit_code=step.exit_code,
        background_task=step.background_task,
        images=step.images,
        changes=step.changes,
        dropped_bytes=step.dropped_bytes,
    )


def loop_calls(run: Run, parent: str | None = None) -> list[ModelCall]:
    """List the calls that moved the loop on, or that of the subagent `parent`. Of several attempts, the last."""
    ended = run.summary.end
    calls = [call for call in run.calls if call.purpose in LOOP_PURPOSES and call.parent == parent]
    calls = [call for call in calls if ended is None or call.start <= ended]
    return [
        call
        for call, after in zip(calls, [*calls[1:], None], strict=False)
        if not call.error or call.stop_reason == OVERFLOW or after is None or after.context != call.context
    ]


def own_differences(recorded: Message, rebuilt: Message) -> list[str] | None:
    """Say how blueclaw's own prompt and tools differ between two system messages. None if the user's part differs."""
    old, new = ({spec.name: spec for spec in message.tools} for message in (recorded, rebuilt))
    differing = [name for name in old | new if old.get(name) != new.get(name)]
    # A group that the config has switched on or off is the user's change. `task` is on unless tools are listed.
    switched = any(
        old.keys().isdisjoint(names) != new.keys().isdisjoint(names) and not (group == "task" and "task" in new)
        for group, names in TOOL_NAMES.items()
    )
    if switched or not BUILT_IN.issuperset(differing) or users_part(recorded.text) != users_part(rebuilt.text):
        return None
    notes = ["blueclaw's own system prompt has changed since this run."] if recorded.text != rebuilt.text else []
    if differing:
        notes.append(f"blueclaw's built-in tools have changed since this run: {', '.join(differing)}.")
    return notes


class Interjections:
    """What the user said while a run went on, to be said again at the same places."""

    def __init__(self, run: Run) -> None:
        self._said = deque((note.at, note.message or "") for note in run.notes if note.name == USER_MESSAGE)
        fork = run.started.attributes.get("fork", {})
        if not self._said and fork.get("prompt") and 0 < fork.get("at", 0) <= len(run.steps):
            self._said.append((run.steps[fork["at"] - 1].end or 0, fork["prompt"]))  # 0.2 wrote no note

    def before(self, call: ModelCall | None) -> str | None:
        """Return the next thing that was said before this call began."""
        return self._said.popleft()[1] if self._said and call and self._said[0][0] <= call.start else None


class ReplayProgress(Struct):
    """What an exact replay has found so far, in the agent and its subagents."""

    requests: int = 0
    steps: int = 0
    difference: Difference | None = None
    notes: dict[str, None] = {}


class Exact(Playback):
    """Answers everything from the record, and compares each request with the one that was sent."""

    def __init__(
        self, run: Run, redactor: Redactor, parent: str | None = None, comparison: ReplayProgress | None = None
    ) -> None:
        self.comparison = comparison or ReplayProgress()
        self._calls = deque(loop_calls(run, parent))
        self._run, self._redactor = run, redactor
        self._steps = {step.id: step for step in run.steps}
        self._interjections = None if parent else Interjections(run)
        self._recorded: tuple[str | None, list[Message]] = (None, [])
        # Today's rules may catch more than those of the recording did, so both sides go through them.
        self._redact_recorded, self._redact_rebuilt = _Redacting(redactor), _Redacting(redactor)

    def reply(self, request: ModelRequest) -> CallEnded:
        if not self._calls:
            raise Stopped("interrupted", "The record ends here.")
        call, found = self._calls.popleft(), self.comparison
        recorded, rebuilt = self._redact_recorded(self._messages_of(call)), self._redact_rebuilt(request.messages)
        if recorded and recorded[0] != rebuilt[0] and (notes := own_differences(recorded[0], rebuilt[0])) is not None:
            found.notes.update(dict.fromkeys(notes))
            rebuilt = [recorded[0], *rebuilt[1:]]
        if found.difference or recorded != rebuilt:
            at = shared_prefix(recorded, rebuilt)
            old, new = (next(iter(messages[at:]), None) for messages in (recorded, rebuilt))
            found.difference = found.difference or Difference(call.index, at, old, new)
            raise Stopped("error", "A request differs from the record.")
        found.requests += 1
        if call.end is None:
            raise Stopped("interrupted", "The record ends here.")
        return reply_of(call)

    def outcome(self, call: ToolCall) -> StepEnded | None:
        if call.id not in self._steps:
            raise Stopped("interrupted", "The record ends here.")
        self.comparison.steps += 1
        step = self._steps[call.id]
        is_replayed = step.kind == "subagent" and step.status == "success" and not step.recorded
        return None if is_replayed else outcome_of(step)

    def subagent(self, step_id: str) -> Playback:
        return Exact(self._run, self._redactor, step_id, self.comparison)

    def interjection(self) -> str | None:
        return self._interjections.before(next(iter(self._calls), None)) if self._interjections else None

    def challenge(self, audit: Callable[[], Noted | None]) -> Noted | None:
        """Return the recorded challenge. It rests on earlier turns and old rules, so it is not worked out again."""
        return challenge_in(self._run)

    def difference(self, ended: RunEnded) -> Difference | None:
        """Return the first request that was not the same, or that today's loop never made."""
        if self.comparison.difference or not self._calls:
            return self.comparison.difference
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


class _Redacting:
    """Redacts a growing list of messages, each only once."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._raw: list[Message] = []
        self._redacted: list[Message] = []

    def __call__(self, messages: list[Message]) -> list[Message]:
        same = shared_prefix(self._raw, messages)
        self._raw, self._redacted = messages, [*self._redacted[:same], *map(self._redactor, messages[same:])]
        return self._redacted


class StubTools(Playback):
    """Answers a live model's calls from the record, for as long as it holds an answer."""

    def __init__(self, run: Run, redactor: Redactor) -> None:
        self.asked: list[ToolCall] = []
        self.is_done = False  # it has seen enough to compare, though the model would go on
        self._unused, self._redactor = [step for step in run.steps if not step.parent], redactor
        self._cut_short = run.summary.status != "success"

    def reply(self, request: ModelRequest) -> None:
        if self._cut_short and self.asked and not self._unused:
            self.is_done = True
            raise Stopped("limit", "The recorded run stopped here.")

    def outcome(self, call: ToolCall) -> StepEnded:
        call = self._redactor(call)
        self.asked.append(call)
        same_tool = [step for step in self._unused if step.tool_name == call.name]
        step = next(
            (step for step in same_tool if self._redactor(step.input) == call.input), next(iter(same_tool), None)
        )
        if step is None:
            self.is_done = True
            raise Stopped("limit", f"The record holds no further result for {call.name}.")
        self._unused.remove(step)
        return replace(outcome_of(step), changes=())


class Fork(Playback):
    """Plays the record up to and including a step. All that follows is live."""

    def __init__(self, run: Run, at: int, prompt: str | None, tool_output: str | None) -> None:
        self._outcomes = {step.id: outcome_of(step) for step in run.steps[:at] if not step.parent}
        if tool_output is not None:
            self._outcomes[run.steps[at - 1].id] = StepEnded(at=0, status="success", output=tool_output)
        last = next((run.call_of(step) for step in reversed(run.steps[:at]) if not step.parent), None)
        self._interjections = Interjections(run)
        self._calls = deque(call for call in loop_calls(run) if last and call.index <= last.index)
        self._prompt = prompt if at else None
        self._challenge = challenge_in(run)

    def reply(self, request: ModelRequest) -> CallEnded | None:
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
            return self._interjections.before(next(iter(self._calls), None))
        prompt, self._prompt = self._prompt, None
        return prompt

    def challenge(self, audit: Callable[[], Noted | None]) -> Noted | None:
        return self._challenge if self._calls else audit()
