"""One line of conversation in a Claude Code transcript: its calls, its steps, and how it stands."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record.events import (
    USER_MESSAGE,
    Alias,
    ApprovalAsked,
    ApprovalDecided,
    CallEnded,
    CallStarted,
    Noted,
    RunEnded,
    RunStarted,
    RunStatus,
    StepEnded,
    StepStarted,
    class_of_http_status,
)
from blueclaw.record.messages import Block, Text, Thinking
from blueclaw.record.usage import Usage
from blueclaw.sources.base import ReadResult
from blueclaw.sources.claude_code import tools
from blueclaw.sources.claude_code.keys import prompt_key, request_key, row_key
from blueclaw.sources.claude_code.rows import ApiMessage, Part, Row, Tokens, decode_row
from blueclaw.sources.claude_code.tools import TOOLS, OpenStep
from blueclaw.sources.steps import error_class_of, step_started

STOPS = ("end_turn", "stop_sequence", None)  # older versions give no stop reason
CUT_OFF = ("max_tokens", "refusal", "model_context_window_exceeded")
COUNTS = ("usage", "cache_write_1h_tokens", "web_searches", "variant")
EXTRA_CALLS = {"advisor_message": "advisor", "compaction": "summary"}  # iterations that a message's totals leave out
WEAKEST_RANK = 9


class Thread(Struct):
    """The main conversation, or one subagent's, within its present run."""

    key: str
    latest: int
    parent: str | None = None
    rank: int = 0
    rows: int = 0
    last_row: str = ""
    status: RunStatus = "running"
    answer: str = ""
    earlier_answer: str = ""  # stands if the model adds nothing to it, as after a task's notification
    error: str | None = None
    started: RunStarted | None = None
    prompt_id: str | None = None  # not yet known to be its own: a fork gives its own id to every copied row
    call: CallEnded | None = None
    call_characters: int = 0
    open_steps: dict[str, OpenStep] = {}
    early_results: dict[str, tuple[Part, bytes]] = {}  # with their rows: a quick tool's can be written before its call

    def take_reply(self, row: Row, message: ApiMessage, text: str, asked_at: int, result: ReadResult) -> None:
        """Read one of the rows that a reply is written in."""
        call_id = message.id or row.request_id or row.uuid
        if self.call is None or self.call.id != call_id:
            if self.call:
                result.add(self.key, self.call)
            effort = row.effort if isinstance(row.effort, str) else None
            result.add(self.key, CallStarted(at=asked_at, effort=effort, parent=self.parent, **self._named(call_id)))
            self.earlier_answer = self.answer or self.earlier_answer
            self.call, self.call_characters, self.answer = None, 0, ""
        uses = [part for part in message.parts if part.type == "tool_use"]
        self.call_characters += len(text) + sum(map(_characters_written, uses))
        self.call = self._grown_call(call_id, row, message, text)
        if message.usage and message.usage.iterations:
            self._add_extra_calls(self.call, message.usage.iterations, result)
        for use in uses:
            self.latest += 1
            step = step_started(
                self.latest,
                use.id,
                use.name,
                use.input,
                TOOLS,
                call=call_id,
                parent=self.parent,
                shared=True,
                rank=self.rank,
            )
            if step.kind == "command":
                step = replace(step, time_limit=tools.time_limit(step))
            self.open_steps[use.id] = OpenStep(step)
            result.add(self.key, step)
            if early := self.early_results.pop(use.id, None):
                self.take_result(decode_row(early[1]), early[0], result)
        self.answer = "" if uses else "\n\n".join(filter(None, (self.answer, text)))
        self.status, self.error = "running", None
        if not uses and message.stop_reason in CUT_OFF:
            self.status, self.error = "error", f"The reply was cut off ({message.stop_reason})."
        elif not uses and (message.stop_reason == "end_turn" or (self.answer and message.stop_reason in STOPS)):
            self.status = "success"

    def _grown_call(self, call_id: str, row: Row, message: ApiMessage, text: str) -> CallEnded:
        before, counts = self.call, message.usage.fields() if message.usage else {}
        if before and before.usage and (not counts or before.usage.total > counts["usage"].total):
            counts = {name: getattr(before, name) for name in COUNTS}
        reply: list[Block] = [Thinking(part.thinking) for part in message.parts if part.thinking]
        if text:
            reply.append(Text(text))
        usage: Usage | None = counts.get("usage")
        # Older versions keep the count from the start of the stream. No text has as many as ten characters a token.
        most_characters = (usage.output_tokens + 4) * (30 if message.stop_reason else 10) if usage else None
        return CallEnded(
            at=self.latest,
            part=row.uuid[-8:],
            model_id=message.model,
            provider="anthropic",
            alias=request_key(row.request_id, usage),
            reply=(*(before.reply if before else ()), *reply),
            stop_reason="interrupted" if row.is_aborted_mid_stream else message.stop_reason,
            usage_partial=most_characters is not None and self.call_characters > most_characters,
            **self._named(call_id),
            **counts,
        )

    def _add_extra_calls(self, call: CallEnded, iterations: list[Tokens], result: ReadResult) -> None:
        for number, tokens in enumerate(iterations):
            if purpose := EXTRA_CALLS.get(tokens.type or ""):
                extra: dict[str, Any] = {"at": call.at, **self._named(f"{call.id}:{number}")}
                ended = CallEnded(
                    model_id=tokens.model or call.model_id, provider="anthropic", **tokens.fields(), **extra
                )
                result.add(self.key, CallStarted(purpose=purpose, parent=self.parent, **extra), ended)

    def take_result(self, row: Row, part: Part, result: ReadResult) -> None:
        """Read a tool's result."""
        step = self.open_steps.pop(part.tool_use_id, None)
        report: dict[str, Any] = {"shared": True, "rank": self.rank}
        if step is None:  # this report stands only if the call never comes
            step = OpenStep(StepStarted(at=self.latest, id=part.tool_use_id, tool_name=""))
            report |= {"part": "early", "rank": self.rank + 2}
            self.early_results[part.tool_use_id] = (part, msgspec.json.encode(replace(row, message=None)))
        *others, ended = tools.outcome(self.latest, row, part, step, **report)
        assert isinstance(ended, StepEnded)
        result.add(self.key, *others, ended)
        if tools.was_refused_by_user(ended) and step.started.kind != "question":
            asked = ApprovalAsked(
                at=step.started.at, id=ended.id, step=ended.id, need="permission", subject=step.started.tool_name
            )
            decided = ApprovalDecided(at=ended.at, id=ended.id, granted=False, by="user")
            result.add(
                self.key,
                *(replace(event, part="transcript", rank=WEAKEST_RANK, shared=True) for event in (asked, decided)),
            )
        if words := tools.words_on_refusing(row, ended):
            result.add(self.key, Noted(at=ended.at, id=f"refusal:{ended.id}", name=USER_MESSAGE, message=words))
        self.status, self.answer, self.earlier_answer = "running", "", ""

    def mark_running(self, step_id: str, since: int | None, result: ReadResult) -> None:
        """Note that a tool has begun to run, and when, if the transcript says."""
        if step := self.open_steps.get(step_id):
            if not step.is_running:
                granted = ApprovalDecided(at=since or self.latest, id=step_id, granted=True, by="")
                result.add(self.key, replace(granted, part="transcript", rank=WEAKEST_RANK, shared=True))
            step.is_running = True
            if since and step.running_since is None:
                step.running_since = max(since, step.started.at)

    def settle_origin(self, row: Row, result: ReadResult) -> None:
        """Learn from the first reply whether this run is a fork's copy, and so whose session and prompt id it has."""
        if self.started and row.request_session_id not in (None, self.started.session_id):
            result.add(self.key, replace(self.started, part="!original", session_id=row.request_session_id))
        elif self.started and self.prompt_id:
            result.add(self.key, Alias(at=self.started.at, id=prompt_key(self.prompt_id)))
        self.started = None

    def take_failure(self, call_id: str, message: str, status: int | None, result: ReadResult) -> None:
        """Record a call that the API refused or that broke."""
        call: dict[str, Any] = {"at": self.latest, **self._named(call_id)}
        error_class = class_of_http_status(status) if status else error_class_of(message)
        failure = CallEnded(
            error=message or "API error", error_class=error_class, usage=Usage(), provider="anthropic", **call
        )
        result.add(self.key, CallStarted(parent=self.parent, **call), failure)

    def report(self, result: ReadResult, closing: bool) -> None:
        """Report the last call and how the run stands. `closing` says that a new prompt has come."""
        if self.call:
            result.add(self.key, self.call)
        if self.last_row and not closing:
            result.add(self.key, Alias(at=self.latest, id=row_key(self.last_row)))  # for a file that goes on from here
        if not self.rows and self.rank:
            return
        status, error = self.status, self.error
        if closing and status == "running":
            status, error = "interrupted", "A new prompt came before the run's end."
        # The part sorts a later report after an earlier one of the same moment. A subagent's end is not the run's.
        part = f"{self.rows:08}{status != 'running':d}{closing:d}{self.parent or ''}"
        rank = 2 if self.parent else 0
        answer = self.earlier_answer if status == "success" and not self.answer.strip() else self.answer
        ended = RunEnded(at=self.latest, part=part, rank=rank, status=status, answer=answer or None, error=error)
        result.add(self.key, ended)

    def _named(self, call_id: str) -> dict[str, Any]:
        """Return what identifies a call, which forks and subagents' files repeat under the same id."""
        return {"id": call_id, "shared": True, "rank": self.rank}


def _characters_written(use: Part) -> int:
    """Count the text of a tool call that is surely the model's. Claude Code itself puts the plan into a question."""
    if not isinstance(use.input, dict) or TOOLS.get(use.name) == "question":
        return 0
    return sum(len(value) for value in use.input.values() if isinstance(value, str))
