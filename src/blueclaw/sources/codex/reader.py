"""Codex's rollouts. A run's key is its turn's id, which copies in forks keep."""

import re
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from blueclaw.record import clock
from blueclaw.record.events import (
    SUBAGENT,
    Alias,
    CallEnded,
    CallStarted,
    Compacted,
    Event,
    RunEnded,
    RunStarted,
    RunStatus,
    Span,
    StepStarted,
    StepStatus,
)
from blueclaw.record.messages import Json, Text
from blueclaw.record.usage import Count, Usage
from blueclaw.sources.base import ReadResult
from blueclaw.sources.codex.source import ROW_TYPES, SOURCE
from blueclaw.sources.common import as_input, as_text, error_class_of, parsed, step_ended

EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,4})$", re.M)
FAILED = re.compile(r"Script failed|failed to parse|\w+ (verification )?failed|unsupported call|execution error")
REFUSED = re.compile(r"rejected by user|reject command|exec command rejected|patch rejected")
ABORTED = re.compile(r"^aborted( by user|$)", re.M)
UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")


class _Tokens(Struct, frozen=True):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0


class _Info(Struct):
    total_token_usage: _Tokens
    last_token_usage: _Tokens | None = None
    model_context_window: Count | None = None


class _Row(Struct):
    type: str
    timestamp: datetime | None = None
    payload: Json = {}


_decode_row = msgspec.json.Decoder(_Row).decode


class CodexRollout(Struct):
    latest: int = 0
    thread: str | None = None  # this file's own
    forked_at: int | None = None
    is_subagent: bool = False
    session: str | None = None  # that of the rows being read, which a fork copies from another
    project: str | None = None
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    counted: _Tokens | None = None
    turns: int = 0
    turn: str | None = None
    is_open: bool = False
    has_id: bool = False
    rank: int = 0
    began: int = 0
    asked_at: int = 0
    goal: str | None = None
    said: list[str] = []
    answer: str | None = None
    error: str | None = None
    context_window: int | None = None

    @classmethod
    def midway(cls) -> "CodexRollout":
        """For reading that begins in the middle of a turn."""
        return cls(turn="unseen", is_open=True, has_id=True)

    def take(self, line: bytes, harvest: ReadResult) -> None:
        row = _decode_row(line)
        self.latest = max(self.latest + 1, clock.checked(clock.from_datetime(row.timestamp)) if row.timestamp else 0)
        payload, kind = row.payload, row.payload.get("type")
        if row.type == "session_meta":
            self._meta(payload, harvest)
        elif row.type == "turn_context":
            self.model, self.effort = _text(payload, "model") or self.model, _text(payload, "effort")
        elif row.type == "compacted":
            self._add(harvest, Compacted(at=self.latest, id=f"{self.turns}", strategy="summarize", rank=self.rank))
        elif row.type == "response_item":
            self._item(str(kind), payload, harvest)
        elif row.type == "event_msg":
            self._event(str(kind), payload, harvest)
        elif row.type not in ROW_TYPES:
            harvest.unknown[row.type[:40]] += 1

    def pause(self, harvest: ReadResult) -> None:
        if self.is_open and not self.has_id:  # older versions do not mark a turn's end
            self._report_end("success" if self.answer else "running", harvest)

    def _meta(self, meta: Json, harvest: ReadResult) -> None:
        thread = _text(meta, "id")
        if self.thread is None or (thread != self.session and meta.get("forked_from_id")) or self.forked_at is None:
            self._close(harvest)
            self.thread, self.counted = thread, self.counted if thread == self.thread else None
            self.forked_at = _uuid_time(thread) if meta.get("forked_from_id") else None
            self.is_subagent = isinstance(meta.get("source"), dict) and "thread_spawn" in str(meta["source"])
        self.session, self.project, self.provider = thread, _text(meta, "cwd"), _text(meta, "model_provider")

    def _event(self, kind: str, event: Json, harvest: ReadResult) -> None:
        item = event.get("item") or {}
        if kind == "task_started" and event.get("turn_id"):
            self._begin(str(event["turn_id"]), harvest)
        elif kind == "user_message" or (kind == "item_completed" and item.get("type") == "UserMessage"):
            self._prompt(as_text(event.get("message") or item.get("content")), harvest)
        elif kind == "token_count" and event.get("info"):
            self._count(msgspec.convert(event["info"], _Info), harvest)
        elif kind in ("error", "stream_error"):
            message, call_id = _text(event, "message") or "API error", f"error:{self.turn}:{self.latest}"
            self.error = message if kind == "error" else self.error
            failure = CallEnded(
                at=self.latest, id=call_id, error=message, error_class=error_class_of(message), usage=Usage()
            )
            self._add(harvest, *[failure] * (not self.rank))
        elif kind == "task_complete":
            self.answer = _text(event, "last_agent_message") or self.answer
            self.error = as_text(event.get("error")) or (None if self.answer else self.error)
            self._close(harvest, "error" if self.error else "success")
        elif kind == "turn_aborted":
            self.error = "Interrupted."
            self._close(harvest, "interrupted")

    def _begin(self, turn: str | None, harvest: ReadResult) -> None:
        self._close(harvest)
        self.turns, self.has_id, made = self.turns + 1, turn is not None, _uuid_time(turn)
        copied = bool(made and self.forked_at and made < self.forked_at)
        self.session = self.session if copied else self.thread
        self.turn, self.rank, self.is_open = turn or f"{self.thread}:{self.turns}", int(copied), True
        # The id holds the turn's true start, even in a copy.
        self.began, self.asked_at = min(made or self.latest, self.latest), self.latest
        self.goal, self.said, self.answer, self.error = None, [], None, None
        self._report_start("(no prompt)", 2, harvest)

    def _prompt(self, text: str, harvest: ReadResult) -> None:
        if not (self.is_open and self.has_id):
            self._begin(None, harvest)
        if self.goal is None:
            self.goal = text[:1]
            self._report_start(text, 0, harvest)

    def _report_start(self, goal: str, rank: int, harvest: ReadResult) -> None:
        rank += self.rank + self._is_nested
        started = RunStarted(
            at=self.began,
            part=f"{rank}:{self.turn}",
            rank=rank,
            source=SOURCE,
            goal=goal,
            session_id=self.session,
            project=self.project,
        )
        self._add(harvest, started)

    def _close(self, harvest: ReadResult, status: RunStatus | None = None) -> None:
        if self.is_open and (status or not self.has_id):
            self._report_end(status or ("success" if self.answer else "interrupted"), harvest)
        self.is_open = False

    def _report_end(self, status: RunStatus, harvest: ReadResult) -> None:
        rank = self.rank + self._is_nested
        ended = RunEnded(
            at=self.latest,
            part=f"{rank}:{self.latest}:{status}",
            rank=rank,
            status=status,
            answer=self.answer,
            error=self.error,
        )
        self._add(harvest, ended)

    def _item(self, kind: str, item: Json, harvest: ReadResult) -> None:
        step = str(item.get("call_id") or item.get("id") or f"{self.turn}:{self.latest}")
        common: dict[str, Any] = {"part": str(self.rank or ""), "rank": self.rank}
        if kind == "message" and item.get("role") == "assistant":
            self.answer = as_text(item.get("content"))
            self.said.append(self.answer)
        elif kind.endswith("_call"):
            given = as_input(item.get("arguments") or item.get("input") or item.get("action"))
            name = _text(item, "name") or kind.removesuffix("_call")
            self._add(
                harvest,
                StepStarted(at=self.latest, id=step, tool_name=name, input=given, parent=self._parent, **common),
            )
            self.answer = None
            if kind == "web_search_call":  # the provider runs it, so no output follows
                self._add(
                    harvest,
                    step_ended(
                        self.latest, step, "error" if item.get("status") == "failed" else "success", None, **common
                    ),
                )
        elif kind.endswith("_output"):
            output, status, exit_code = _outcome(item.get("output"))
            self._add(
                harvest,
                step_ended(
                    self.latest,
                    step,
                    status,
                    output,
                    exit_code=exit_code,
                    error=f"Exit status {exit_code}." if exit_code else None,
                    **common,
                ),
            )
            if isinstance(spawned := parsed(output[:500]), dict) and (agent := _text(spawned, "agent_id")):
                self._add(
                    harvest,
                    Span(at=self.latest, id=SUBAGENT + agent, parent=step),
                    Alias(at=self.latest, id=f"codex:thread:{agent}"),
                )

    def _count(self, info: _Info, harvest: ReadResult) -> None:
        """The counters are running totals, which are repeated, inherited by forks, and now and then reset."""
        total, before = info.total_token_usage, self.counted
        self.context_window = info.model_context_window or self.context_window
        if total == before:
            return
        self.counted = total
        grown = [now - then for now, then in zip(astuple(total), astuple(before or _Tokens()), strict=True)]
        counts = grown if before and min(grown) >= 0 else astuple(info.last_token_usage or total)
        if not any(counts):
            return
        call: dict[str, Any] = {
            "id": f"{self.turn}:{total.input_tokens}:{total.output_tokens}",
            "part": str(self.rank or ""),
            "rank": self.rank,
        }
        reply, usage = tuple(map(Text, self.said)), Usage.from_inclusive(*counts)
        self._add(
            harvest,
            CallStarted(at=self.asked_at, effort=self.effort, parent=self._parent, **call),
            CallEnded(at=self.latest, model_id=self.model, provider=self.provider, usage=usage, reply=reply, **call),
        )
        self.said, self.asked_at = [], self.latest

    @property
    def _is_nested(self) -> bool:
        return self.is_subagent and not self.rank

    @property
    def _parent(self) -> str | None:
        return f"{SUBAGENT}{self.thread}" if self._is_nested else None

    def _add(self, harvest: ReadResult, *events: Event) -> None:
        if events and self.turn is None:
            self._begin(None, harvest)
        harvest.add(f"codex:thread:{self.thread}" if self._is_nested else f"codex:turn:{self.turn}", *events)


def _outcome(given: Any) -> tuple[str, StepStatus, int | None]:
    wrapped = parsed(given)
    if isinstance(wrapped, dict) and isinstance(wrapped.get("metadata"), dict):
        output, code = as_text(wrapped.get("output")), wrapped["metadata"].get("exit_code")
    else:
        output = as_text(given)
        code = found[1] if (found := EXIT_CODE.search(output[:400].partition("\nOutput:")[0])) else None
    if code is not None:
        return output, "error" if int(code) else "success", int(code)
    head = output[:400]
    if REFUSED.search(head):
        return output, "denied", None
    return output, "interrupted" if ABORTED.search(head) else "error" if FAILED.match(head) else "success", None


def _text(data: Json, name: str) -> str | None:
    value = data.get(name)
    return value if isinstance(value, str) else None


def _uuid_time(uuid: str | None) -> int | None:
    found = UUID7.match(uuid or "")
    return int(found[1] + found[2], 16) * clock.MILLISECOND if found else None
