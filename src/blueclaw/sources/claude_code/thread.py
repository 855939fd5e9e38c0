"""One line of conversation in a Claude Code transcript: its calls, its steps, and how it stands."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record.events import (
    SUBAGENT,
    Alias,
    CallEnded,
    CallStarted,
    RunEnded,
    RunStarted,
    RunStatus,
    Span,
    StepStarted,
    StepStatus,
    class_of_http_status,
)
from blueclaw.record.messages import Text, Thinking
from blueclaw.record.usage import Usage
from blueclaw.sources.base import ReadResult
from blueclaw.sources.claude_code.rows import Part, Row, Said
from blueclaw.sources.common import as_input, as_text, digest, error_class_of, step_ended

INTERRUPT = "[Request interrupted by user"
REFUSED = re.compile(
    r"The user doesn't want to (proceed|take)|Permission to use .* denied|Claude requested permissions"
)
EXIT_CODE = re.compile(r"Exit code (\d{1,3})\b")
AGENT_ID = re.compile(rb'"agentId": ?"([\w-]{1,80})"')
STOPS = ("end_turn", "stop_sequence", None)  # older versions give no stop reason


def prompt_key(prompt_id: str) -> str:
    return f"claude:prompt:{prompt_id}"


def row_key(uuid: str) -> str:
    return f"claude:row:{uuid}"


def request_key(request_id: str | None, usage: Usage | None) -> str | None:
    """How telemetry knows a call. Behind a gateway that gives no request id, only its counts tell it."""
    return request_id or (f"usage:{digest(usage)}" if usage and usage.total else None)


def agent_key(agent_id: str) -> str:
    return f"claude:agent:{agent_id}"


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
    error: str | None = None
    started: RunStarted | None = None
    prompt_id: str | None = None  # not yet known to be its own: a fork gives its own id to every copied row
    call: CallEnded | None = None
    running_tools: list[str] = []

    def take_reply(self, row: Row, said: Said, text: str, asked_at: int, harvest: ReadResult) -> None:
        at = self.latest
        call_id, previous = said.id or row.request_id or row.uuid, self.call
        if previous is None or previous.id != call_id:
            effort = row.effort if isinstance(row.effort, str) else None
            start = CallStarted(at=asked_at, id=call_id, shared=True, rank=self.rank, effort=effort, parent=self.parent)
            harvest.add(self.key, *[previous] if previous else (), start)
            previous, self.answer = None, ""
        counted = said.usage.fields() if said.usage else {}
        if previous and previous.usage and (not said.usage or previous.usage.total > counted["usage"].total):
            counted = {
                name: getattr(previous, name) for name in ("usage", "cache_write_1h_tokens", "web_searches", "variant")
            }
        thoughts = [Thinking(part.thinking) for part in said.parts if part.thinking]
        self.call = CallEnded(
            at=at,
            id=call_id,
            part=row.uuid[:8],
            shared=True,
            rank=self.rank,
            model_id=said.model,
            provider="anthropic",
            alias=request_key(row.request_id, counted.get("usage")),
            reply=(*(previous.reply if previous else ()), *thoughts, *[Text(text)] * bool(text)),
            stop_reason="interrupted" if row.is_aborted_mid_stream else said.stop_reason,
            **counted,
        )
        calls = [part for part in said.parts if part.type == "tool_use"]
        for part in calls:
            self.latest += 1
            harvest.add(
                self.key,
                StepStarted(
                    at=self.latest,
                    id=part.id,
                    shared=True,
                    rank=self.rank,
                    tool_name=part.name,
                    input=as_input(part.input),
                    call=call_id,
                    parent=self.parent,
                ),
            )
        self.answer = "" if calls else "\n\n".join(filter(None, (self.answer, text)))
        self.status, self.error = "success" if self.answer and said.stop_reason in STOPS else "running", None
        if said.stop_reason == "end_turn" and not calls:
            self.status = "success"
        elif said.stop_reason in ("max_tokens", "refusal", "model_context_window_exceeded") and not calls:
            self.status, self.error = "error", f"The reply was cut off ({said.stop_reason})."

    def take_result(self, row: Row, result: Part, harvest: ReadResult) -> None:
        at = self.latest
        output, step = as_text(result.content), result.tool_use_id
        status: StepStatus = "error" if result.is_error else "success"
        if result.is_error and (row.tool_denial_kind or REFUSED.match(output)):
            status = "interrupted" if step in self.running_tools else "denied"
        elif output.startswith(INTERRUPT):
            status = "interrupted"
        exited = EXIT_CODE.match(output) if result.is_error else None
        ended = step_ended(
            at, step, status, output, exit_code=int(exited[1]) if exited else None, shared=True, rank=self.rank
        )
        harvest.add(self.key, ended)
        self.running_tools = [other for other in self.running_tools if other != step]
        self.status, self.answer = "running", ""
        if row.tool_use_result and (agent := AGENT_ID.search(row.tool_use_result)):
            name = agent[1].decode()
            harvest.add(self.key, Span(at=at, id=SUBAGENT + name, parent=step), Alias(at=at, id=agent_key(name)))

    def settle_origin(self, row: Row, harvest: ReadResult) -> None:
        """The first reply shows whether this run is a fork's copy, and so whose session and prompt id it has."""
        if self.started and row.request_session_id not in (None, self.started.session_id):
            harvest.add(self.key, replace(self.started, part="!original", session_id=row.request_session_id))
        elif self.started and self.prompt_id:
            harvest.add(self.key, Alias(at=self.started.at, id=prompt_key(self.prompt_id)))
        self.started = None

    def take_failure(self, call_id: str, message: str, status: int | None, harvest: ReadResult) -> None:
        call: dict[str, Any] = {"at": self.latest, "id": call_id, "shared": True, "rank": self.rank}
        error_class = class_of_http_status(status) if status else error_class_of(message)
        failure = CallEnded(
            error=message or "API error", error_class=error_class, usage=Usage(), provider="anthropic", **call
        )
        harvest.add(self.key, CallStarted(parent=self.parent, **call), failure)

    def report(self, harvest: ReadResult, closing: bool) -> None:
        if self.call:
            harvest.add(self.key, self.call)
        if self.last_row and not closing:
            harvest.add(self.key, Alias(at=self.latest, id=row_key(self.last_row)))  # for a file that goes on from here
        if not self.rows and self.rank:
            return
        status, error = self.status, self.error
        if closing and status == "running":
            status, error = "interrupted", "A new prompt came before the run's end."
        # The part sorts a later report after an earlier one of the same moment. A subagent's end is not the run's.
        part = f"{self.rows:08}{status != 'running':d}{closing:d}{self.parent or ''}"
        rank = 2 if self.parent else 0
        harvest.add(
            self.key,
            RunEnded(at=self.latest, part=part, rank=rank, status=status, answer=self.answer or None, error=error),
        )
