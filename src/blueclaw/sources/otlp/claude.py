"""Claude Code's logs and spans, under the keys and ids of its transcripts so that the three make one run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from blueclaw.providers.responses import token_count
from blueclaw.record.clock import MILLISECOND
from blueclaw.record.events import (
    MAIN_PURPOSE,
    SUBAGENT,
    Alias,
    ApprovalAsked,
    ApprovalDecided,
    CallEnded,
    CallStarted,
    Compacted,
    Event,
    FileChange,
    RunEnded,
    RunStarted,
    Span,
    StepStarted,
    StepStatus,
    class_of_http_status,
)
from blueclaw.record.messages import Json
from blueclaw.record.usage import Usage
from blueclaw.sources.claude_code.keys import prompt_key, request_key, row_key
from blueclaw.sources.claude_code.source import SOURCE
from blueclaw.sources.claude_code.tools import TOOLS
from blueclaw.sources.common import as_input, digest, parsed
from blueclaw.sources.edits import changes_asked_for
from blueclaw.sources.jsonl import BAD_DATA
from blueclaw.sources.otlp.attributes import count, number, text
from blueclaw.sources.otlp.decode import Signal
from blueclaw.sources.otlp.genai import kept_span, log_note, trace_key
from blueclaw.sources.steps import error_class_of, step_ended, step_started

PREFIX = "claude_code."
LOG_RANK, SPAN_RANK = 3, 4  # a transcript says more than either
MAIN_SOURCES = ("repl_main_thread", "sdk", "agent")
PURPOSES = {"compact": "summary", "generate_session_title": "title"}
CUT_SHORT = re.compile(r"…\[\d+ chars\]")


def is_claudes(signal: Signal) -> bool:
    """Tell whether Claude Code sent this span or log record."""
    return (signal.name if signal.end is not None else str(signal.body or signal.name)[:20]).startswith(PREFIX)


def log_key(log: Signal) -> str | None:
    """Return the key of a log record's run. None for what belongs to no prompt, such as start-up."""
    if prompt_id := text(log.attributes, "prompt.id"):
        return prompt_key(prompt_id)
    is_work = _event_name(log) in ("api_request", "api_error", "tool_result")  # older versions have no prompt id
    return f"claude:session:{text(log.attributes, 'session.id')}" if is_work else None


def log_events(log: Signal) -> Iterator[Event]:
    """Translate one log record."""
    attributes, at, name = log.attributes, log.start, _event_name(log)
    began = max(0, at - count(attributes, "duration_ms") * MILLISECOND)
    step = _report("log", LOG_RANK)
    step_id = text(attributes, "tool_use_id") or digest(at, attributes)
    if log.trace_id.strip("0") and "prompt.id" in attributes:
        yield Alias(at=at, id=trace_key(log.trace_id))
    if name == "user_prompt":
        if uuid := text(attributes, "message.uuid"):
            yield Alias(at=at, id=row_key(uuid))
        if "command_name" not in attributes:
            yield _started(log, at, "prompt", _shown(attributes, "prompt"))
    elif name in ("api_request", "api_error"):
        yield from _call(log, began, at, LOG_RANK)
        if name == "api_error" and _is_main(attributes):
            yield _ended(at, LOG_RANK + 2, "error", error=text(attributes, "error"))
    elif name == "assistant_response" and _is_main(attributes):  # the end, unless a tool call follows
        yield _ended(at, LOG_RANK + 2, "success", answer=_shown(attributes, "response"))
    elif name == "tool_result":
        yield from _tool_result(log, began, step_id)
    elif name == "tool_decision":
        refused = attributes.get("decision") == "reject"
        if refused:
            yield _step_started(log, at, step_id, attributes.get("tool_input"), **step)
            yield step_ended(at, step_id, "denied", None, "Refused.", **step)
        if not _agent(attributes):
            by_person = refused and str(attributes.get("source")).startswith("user")
            yield _ended(at, LOG_RANK, "interrupted") if by_person else _ended(at, LOG_RANK + 2, "running")
    elif name == "compaction":
        before, after = count(attributes, "pre_tokens"), count(attributes, "post_tokens")
        yield Compacted(
            at=at,
            id=f"size:{after}",
            rank=LOG_RANK,
            strategy="summarize",
            reason=text(attributes, "trigger"),
            tokens_before=before,
            tokens_after=after,
        )
    elif not name.startswith("hook_") and name != "assistant_response":
        yield log_note(log)


def span_events(span: Signal) -> Iterator[Event]:
    """Translate one span."""
    attributes, start, end, name = span.attributes, span.start, span.end or span.start, span.name.removeprefix(PREFIX)
    step = _report(name, SPAN_RANK)
    step_id = text(attributes, "tool_use_id")
    yield kept_span(replace(span, events=[event for event in span.events if event[0] != "tool.output"]))
    if name == "llm_request":
        if agent := _agent(attributes):
            yield Span(at=start, id=agent, part="span", rank=SPAN_RANK, parent=span.parent_id)
        yield from _call(span, start, end, SPAN_RANK)
        if span.error and _is_main(attributes):
            yield _ended(end, SPAN_RANK, "error", error=span.error)
        elif attributes.get("stop_reason") == "end_turn" and _is_main(attributes):
            yield _ended(end, SPAN_RANK, "success")
    elif name == "interaction":
        yield _ended(end, SPAN_RANK + 2, "success")
        if (goal := _shown(attributes, "user_prompt")) and not goal.startswith("/"):  # a command may do no work
            yield _started(span, start, "interaction", goal)
    elif name == "tool" and step_id:
        yield from _tool_span(span, step_id)
    elif name == "tool.execution" and step_id:
        status: StepStatus = "error" if span.error else "success"
        yield step_ended(end, step_id, status, None, _failure(span), tool_time=end - start, **step)
    elif name == "tool.blocked_on_user" and step_id:
        granted = attributes.get("decision") != "reject"
        if str(attributes.get("source")).startswith("user"):
            asked: Json = {"id": step_id, "part": name, "rank": SPAN_RANK}
            subject = text(attributes, "tool_name") or ""
            yield ApprovalAsked(at=start, step=step_id, need="permission", subject=subject, **asked)
            yield ApprovalDecided(at=end, granted=granted, by="user", **asked)
            if not granted:
                yield _ended(end, SPAN_RANK, "interrupted")
        if not granted:
            yield step_ended(end, step_id, "denied", None, "Refused.", **step)


def _step_started(signal: Signal, at: int, id: str, given: Any, **report: Any) -> StepStarted:
    name = text(signal.attributes, "tool_name") or "unknown"
    return step_started(at, id, name, given, TOOLS, parent=_agent(signal.attributes), **report)


def _report(part: str, rank: int) -> Json:
    return {"part": part, "rank": rank, "shared": True}


def _tool_result(log: Signal, began: int, id: str) -> Iterator[Event]:
    """The log's duration is the tool's own, without any wait for permission."""
    attributes, at = log.attributes, log.start
    parameters = as_input(attributes.get("tool_parameters"))
    given = as_input(attributes.get("tool_input")) or parameters
    if "full_command" in parameters:  # long values are cut short in the input
        given = given | {"command": parameters["full_command"]}
    yield (started := _step_started(log, began, id, given, **_report("log", LOG_RANK)))
    status: StepStatus = "error" if str(attributes.get("success")).lower() == "false" else "success"
    tool_time = None if number(attributes, "duration_ms") is None else at - began
    yield step_ended(at, id, status, None, _failure(log), tool_time=tool_time, **_report("log", LOG_RANK))
    if started.kind == "edit" and status == "success" and (changes := changes_asked_for(given)):
        if CUT_SHORT.search(str(given)):
            changes = tuple(replace(change, diff=None) for change in changes)
        yield step_ended(at, id, status, None, changes=changes, **_report("log.changes", SPAN_RANK + 2))


def _tool_span(span: Signal, id: str) -> Iterator[Event]:
    """It begins before any wait for permission, so its start counts before the log's. Only a success has output."""
    attributes = span.attributes
    told = {"command": attributes.get("full_command"), "file_path": attributes.get("file_path")}
    yield _step_started(span, span.start, id, None, **_report("tool", LOG_RANK))
    yield Span(at=span.start, id=span.span_id, part="step", rank=-1, parent=id)
    if given := {name: value for name, value in told.items() if value}:
        yield _step_started(span, span.start, id, given, **_report("tool.input", SPAN_RANK))
    for details in (details for name, _, details in span.events if name == "tool.output"):
        is_edit = TOOLS.get(text(attributes, "tool_name") or "") == "edit"
        output, changes = (None, _changes(details)) if is_edit else (text(details, "output", "content") or "", ())
        report = _report("tool.output", SPAN_RANK + 1)
        yield step_ended(span.end or span.start, id, "success", output, changes=changes, **report)


def _changes(details: Json) -> tuple[FileChange, ...]:
    heading = "@@ -{oldStart},{oldLines} +{newStart},{newLines} @@"
    with suppress(*BAD_DATA):
        hunks = parsed(details["diff"])
        diff = "".join(f"{line}\n" for hunk in hunks for line in (heading.format_map(hunk), *hunk["lines"]))
        return (FileChange(str(details["file_path"]), "changed", diff=diff),)
    return changes_asked_for(details)  # a file that was written whole, or a diff that was cut short


def _failure(signal: Signal) -> str | None:
    kind, message = text(signal.attributes, "error_type", "error_class"), text(signal.attributes, "error")
    if kind == "ShellError" and message not in (None, kind):  # which is what classifies it
        return f"{kind}: {message}"
    return message or signal.error or kind


def _usage(attributes: Json, has_failed: bool) -> Usage | None:
    """Only a request that failed can have used no tokens."""
    names = ("input_tokens", "cache_read_tokens", "cache_creation_tokens", "output_tokens")
    try:
        usage = Usage(*(token_count(attributes.get(name)) for name in names))
    except ValueError:
        return None
    return usage if usage.total or has_failed else None


def _call(signal: Signal, start: int, end: int, rank: int) -> Iterator[Event]:
    attributes, request_id = signal.attributes, text(signal.attributes, "request_id")
    asked_by, error = _asked_by(attributes), signal.error or text(attributes, "error")
    usage = _usage(attributes, has_failed=bool(error))
    call_id = request_key(request_id, usage) or digest(end, attributes)
    call: dict[str, Any] = {"id": call_id, "part": str(rank), "rank": rank, "shared": bool(request_id)}
    purpose = MAIN_PURPOSE if asked_by.startswith(MAIN_SOURCES) else PURPOSES.get(asked_by, asked_by)
    status, written = count(attributes, "status_code"), usage.cache_write_tokens if usage else 0
    yield _started(signal, start, call_id, None)
    yield CallStarted(at=start, purpose=purpose, effort=text(attributes, "effort"), parent=_agent(attributes), **call)
    yield CallEnded(
        at=end,
        model_id=text(attributes, "model"),
        provider="anthropic",
        stop_reason=text(attributes, "stop_reason"),
        error=error,
        error_class=None if not error else class_of_http_status(status) if status else error_class_of(error),
        usage=usage,
        cache_write_1h_tokens=min(count(attributes, "cache_creation_1h_tokens"), written),
        variant={"speed": "fast"} if attributes.get("speed") == "fast" else {},
        reported_cost=number(attributes, "cost_usd"),
        **call,
    )


def _started(signal: Signal, at: int, part: str, goal: str | None) -> RunStarted:
    session = text(signal.attributes, "session.id")
    return RunStarted(at=at, part=f"otlp:{part}", rank=SPAN_RANK, source=SOURCE, goal=goal or "", session_id=session)


def _ended(at: int, rank: int, status: Any, **more: Any) -> RunEnded:
    return RunEnded(at=at, part=f"otlp:{at}:{status}", rank=rank, status=status, **more)


def _event_name(log: Signal) -> str:
    return (text(log.attributes, "event.name") or str(log.body or log.name)).removeprefix(PREFIX)


def _asked_by(attributes: Json) -> str:
    return text(attributes, "query_source", "query_source_safe") or MAIN_SOURCES[0]


def _is_main(attributes: Json) -> bool:
    return _asked_by(attributes).startswith(MAIN_SOURCES[:2]) and not _agent(attributes)


def _agent(attributes: Json) -> str | None:
    return SUBAGENT + agent if (agent := text(attributes, "agent_id")) else None


def _shown(attributes: Json, name: str) -> str | None:
    return None if (value := text(attributes, name)) == "<REDACTED>" else value
