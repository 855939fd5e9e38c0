"""Reads a pi session. Its rows form a tree, and the record keeps every branch, in the order that they were written."""

import re
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from blueclaw.record import clock
from blueclaw.record.events import USER_MESSAGE, CallEnded, Compacted, StepStarted, StepStatus
from blueclaw.record.messages import Block, Json, Text, Thinking
from blueclaw.record.usage import Count, Price, Usage
from blueclaw.sources.base import ReadResult
from blueclaw.sources.common import as_text, is_from_guard, text_at
from blueclaw.sources.edits import hunks_of
from blueclaw.sources.pi.source import SOURCE
from blueclaw.sources.runs import RunWriter
from blueclaw.sources.steps import Tools, step_started

TOOLS: Tools = {
    **dict.fromkeys(("bash", "powershell"), "command"),
    **dict.fromkeys(("grep", "find", "ls"), "search"),
    **dict.fromkeys(("edit", "write"), "edit"),
    "read": "read",
    # From extensions:
    "ask_user_question": "question",
    "subagent": "subagent",
}
PASSED_OVER = ("model_change", "custom", "custom_message", "label", "context_edit")
STOP_REASONS = {"stop": "end_turn", "toolUse": "tool_use", "length": "max_tokens", "aborted": "interrupted"}
ENDING = r"(?:\n\n)?Command (?:exited with code (-?\d+)|(aborted)|(timed out) after .*)\Z"
STEERING_DELAY = 2 * clock.SECOND  # words typed while a tool runs are written as soon as it has ended


class Cost(Struct):
    """What pi takes a call to cost, by its own price list."""

    total: Price | None = None  # null for a model that it has no price for


class Tokens(Struct, rename="camel"):
    """A call's counts, which do not overlap."""

    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write_1h: Count = field(default=0, name="cacheWrite1h")
    cost: Cost | None = None

    def fields(self) -> dict[str, Any]:
        """Return the counts as fields of `CallEnded`. All zeros mean that the provider reported none."""
        usage = Usage(self.input, self.cache_read, self.cache_write, self.output)
        return {
            "usage": usage if usage.total else None,
            "cache_write_1h_tokens": min(self.cache_write_1h, self.cache_write),
            "reported_cost": (self.cost and self.cost.total) or None,
        }


class NestedCall(Struct, rename="camel"):
    """A call that a tool, such as a script in code mode, made to another. Its output is kept only if it failed."""

    id: str
    name: str
    status: str
    arguments: Any = None
    duration_ms: Price | None = None
    error: str | None = None


class NestedCalls(Struct):
    """A result's `nestedCalls`."""

    calls: list[NestedCall] = []


class Message(Struct, rename="camel"):
    """A row's `message`."""

    role: str
    content: str | list[Json] | None = None
    timestamp: int | None = None  # of a reply, when it was asked for
    provider: str | None = None
    model: str | None = None
    usage: Tokens | None = None
    stop_reason: str | None = None
    error_message: str | None = None
    thinking_level: str | None = None
    tool_call_id: str = ""
    is_error: bool = False
    details: Any = None
    duration_ms: Price | None = None
    nested_calls: NestedCalls | None = None
    command: str = ""


class Row(Struct, rename="camel"):
    """One line of a session."""

    type: str
    id: str = ""
    timestamp: datetime | None = None
    message: Message | None = None
    cwd: str | None = None
    parent_session: str | None = None
    thinking_level: str | None = None
    name: str | None = None
    summary: str | None = None
    tokens_before: Count | None = None
    kind: str | None = None
    provider: str | None = None
    model: str | None = None
    usage: Tokens | None = None


_decode_row = msgspec.json.Decoder(Row).decode


class PiSession(Struct):
    """The state of reading one session."""

    run: RunWriter = field(default_factory=lambda: RunWriter(SOURCE))
    forked_from: str | None = None
    made: int = 0  # a fork's rows from before this are copies
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    last_result: int = 0

    def take(self, line: bytes, result: ReadResult) -> None:
        """Add one row's events."""
        row = _decode_row(line)
        written = clock.from_datetime(row.timestamp) if row.timestamp else 0
        if row.type == "session":
            self.run.report(result)
            self.run, self.made = RunWriter(SOURCE, row.id, row.cwd), written
            self.forked_from = (row.parent_session or "").removesuffix(".jsonl").rpartition("_")[2] or None
            return
        self.run.advance(written)
        id = f"{row.id}:{written}"  # an id is short, and a fork's copy keeps both
        if row.type == "message" and row.message:
            self._message(id, row.message, self.forked_from if written < self.made else None, result)
        elif row.type in ("compaction", "branch_summary", "usage"):
            self._side_call(id, row, result)
        elif row.type == "thinking_level_change":
            self.effort = row.thinking_level
        elif row.type == "session_info":
            self.run.retitle(row.name, result)
        elif row.type not in PASSED_OVER:
            result.unknown[row.type[:40]] += 1

    def pause(self, result: ReadResult) -> None:
        """Report how the run stands."""
        self.run.report(result)

    def _message(self, id: str, message: Message, copied_from: str | None, result: ReadResult) -> None:
        run = self.run
        if message.role == "assistant":
            self._reply(id, message, result)
        elif message.role == "toolResult":
            self._result(id, message, result)
        elif message.role == "bashExecution":
            run.note(id, USER_MESSAGE, f"! {message.command}", result)
        elif message.role == "user":
            text = _as_typed(as_text(message.content))
            if run.key and is_from_guard(text):
                run.note(id, "hook", text, result)
            elif run.key and run.status == "running" and run.latest - self.last_result < STEERING_DELAY:
                run.note(id, USER_MESSAGE, text, result)
            else:
                run.begin(f"pi:{id}", text, result, copied_from)

    def _reply(self, id: str, message: Message, result: ReadResult) -> None:
        run, parts = self.run, message.content if isinstance(message.content, list) else []
        self.provider, self.model = message.provider, message.model
        counts = message.usage.fields() if message.usage else {}
        about: dict[str, Any] = {"model_id": message.model, "provider": message.provider, "shared": True}
        if (message.error_message or "").endswith("operation was aborted"):  # some providers' word for Escape
            message.stop_reason = "aborted"
        if message.stop_reason == "error":
            error = message.error_message or "API error"
            status = re.match(r"\D{0,30}\b([45]\d\d)\b", error)
            run.fail(
                id,
                error,
                int(status[1]) if status else None,
                result,
                **about,
                **(counts if counts.get("usage") else {}),
            )
            return
        text = "\n\n".join(part["text"] for part in parts if part.get("type") == "text" and part.get("text"))
        reply: list[Block] = [Thinking(thought) for part in parts if (thought := text_at(part, "thinking"))]
        stop_reason = STOP_REASONS.get(message.stop_reason or "", message.stop_reason)
        ended = CallEnded(
            at=run.latest,
            id=id,
            reply=(*reply, Text(text)) if text else tuple(reply),
            stop_reason=stop_reason,
            **about,
            **counts,
        )
        began = (message.timestamp or 0) * clock.MILLISECOND or run.latest
        run.call(ended, began, result, effort=message.thinking_level or self.effort)
        calls = [part for part in parts if part.get("type") == "toolCall"]
        if stop_reason == "interrupted":
            run.stand("interrupted", error="Interrupted.")
        elif calls:
            for call in calls:
                at, name = run.advance(None), str(call["name"])
                run.start_step(step_started(at, str(call["id"]), name, call.get("arguments"), TOOLS, call=id), result)
            run.stand("running")
        elif stop_reason == "max_tokens":
            run.stand("error", text, "The reply was cut off (max_tokens).")
        else:
            run.stand("success", text)

    def _result(self, id: str, message: Message, result: ReadResult) -> None:
        run = self.run
        for nested in message.nested_calls.calls if message.nested_calls else ():
            self._nested_call(nested, run.open_steps.get(message.tool_call_id), result)
        self._end_step(message, result)
        if message.usage and (counts := message.usage.fields())["usage"]:  # the tool has called a model itself
            ended = CallEnded(at=run.latest, id=id, shared=True, **counts)
            run.call(ended, run.latest, result, parent=message.tool_call_id)
        run.stand("running")
        self.last_result = run.latest

    def _nested_call(self, nested: NestedCall, caller: StepStarted | None, result: ReadResult) -> None:
        """Make it a step of its own, since a script succeeds whatever its commands do."""
        run, call = self.run, caller.call if caller else None
        run.start_step(
            step_started(run.advance(None), nested.id, nested.name, nested.arguments, TOOLS, call=call), result
        )
        if nested.status == "unfinished":
            run.end_step(nested.id, "interrupted", None, result)
            return
        outcome = Message(
            "toolResult",
            nested.error,
            tool_call_id=nested.id,
            is_error=nested.status != "ok",
            duration_ms=nested.duration_ms,
        )
        self._end_step(outcome, result)

    def _end_step(self, message: Message, result: ReadResult) -> None:
        run, output = self.run, as_text(message.content)
        step = run.open_steps.get(message.tool_call_id)
        status: StepStatus = "error" if message.is_error else "success"
        more: dict[str, Any] = {"diff": hunks_of(text_at(message.details, "patch"))}
        if message.duration_ms is not None:
            more["tool_time"] = round(message.duration_ms * clock.MILLISECOND)
        if message.is_error and output.startswith(("Skipped due to queued", "Operation aborted")):
            status = "skipped" if output.startswith("Skipped") else "interrupted"
        elif step and step.kind == "command":
            more["output_file"] = text_at(message.details, "fullOutputPath")
            if not message.is_error:
                more["exit_code"] = 0
            elif ending := re.compile(ENDING).search(output, max(0, len(output) - 300)):
                output, more["error"] = output[: ending.start()], ending[0].strip()
                more["exit_code"] = int(ending[1]) if ending[1] else None
                status = "interrupted" if ending[2] else "error"
            output = "" if output == "(no output)" else output
        run.end_step(message.tool_call_id, status, None if message.content is None else output, result, **more)

    def _side_call(self, id: str, row: Row, result: ReadResult) -> None:
        run = self.run
        if row.type == "compaction":
            about: dict[str, Any] = {"tokens_before": row.tokens_before, "summary": row.summary}
            run.add(result, Compacted(at=run.latest, id=id, strategy="summarize", **about))
        if row.usage:
            about = {"model_id": row.model or self.model, "provider": row.provider or self.provider}
            ended = CallEnded(at=run.latest, id=id, shared=True, **about, **row.usage.fields())
            run.call(ended, run.latest, result, purpose=row.kind or "summary")


def _as_typed(prompt: str) -> str:
    """Put a skill's command back in place of its whole text."""
    skill = re.match(r'(?s)<skill name="([^"]+)".*?\n</skill>\s*', prompt)
    return f"/skill:{skill[1]} {prompt[skill.end() :]}".rstrip() if skill else prompt
