"""Claude Code's logs and spans, under the keys and ids of its transcripts so that the three make one run."""

from collections.abc import Iterator
from typing import Any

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
    RunEnded,
    RunStarted,
    Span,
    StepStarted,
    class_of_http_status,
)
from blueclaw.record.messages import Json
from blueclaw.record.usage import Usage
from blueclaw.sources.claude_code.keys import prompt_key, request_key, row_key
from blueclaw.sources.claude_code.source import SOURCE
from blueclaw.sources.common import as_input, digest
from blueclaw.sources.otlp.attributes import count, number, text
from blueclaw.sources.otlp.decode import Signal
from blueclaw.sources.otlp.genai import kept_span, log_note, trace_key
from blueclaw.sources.steps import error_class_of, step_ended

PREFIX = "claude_code."
LOG_RANK, SPAN_RANK = 3, 4  # a transcript says more than either
MAIN_SOURCES = ("repl_main_thread", "sdk", "agent")
PURPOSES = {"compact": "summary", "generate_session_title": "title"}


def is_claudes(signal: Signal) -> bool:
    return (signal.name if signal.end is not None else str(signal.body or signal.name)[:20]).startswith(PREFIX)


def log_key(log: Signal) -> str | None:
    """None for what belongs to no prompt, such as start-up."""
    if prompt_id := text(log.attributes, "prompt.id"):
        return prompt_key(prompt_id)
    is_work = _event_name(log) in ("api_request", "api_error", "tool_result")  # older versions have no prompt id
    return f"claude:session:{text(log.attributes, 'session.id')}" if is_work else None


def log_events(log: Signal) -> Iterator[Event]:
    attributes, at, name = log.attributes, log.start, _event_name(log)
    began = max(0, at - count(attributes, "duration_ms") * MILLISECOND)
    step: dict[str, Any] = {"part": "log", "rank": LOG_RANK, "shared": True}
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
        given = as_input(attributes.get("tool_input") or attributes.get("tool_parameters"))
        yield StepStarted(
            at=began,
            id=step_id,
            tool_name=text(attributes, "tool_name") or "unknown",
            input=given,
            parent=_agent(attributes),
            **step,
        )
        failed = str(attributes.get("success")).lower() == "false"
        yield step_ended(
            at, step_id, "error" if failed else "success", None, text(attributes, "error", "error_type"), **step
        )
    elif name == "tool_decision":
        refused = attributes.get("decision") == "reject"
        if refused:
            yield StepStarted(
                at=at,
                id=step_id,
                tool_name=text(attributes, "tool_name") or "unknown",
                parent=_agent(attributes),
                **step,
            )
            yield step_ended(at, step_id, "denied", None, "Refused.", **step)
        if not _agent(attributes):
            by_person = refused and str(attributes.get("source")).startswith("user")
            yield _ended(at, LOG_RANK + (0 if by_person else 2), "interrupted" if by_person else "running")
    elif name == "compaction":
        sizes: dict[str, Any] = {
            "tokens_before": count(attributes, "pre_tokens"),
            "tokens_after": count(attributes, "post_tokens"),
        }
        yield Compacted(
            at=at,
            id=f"size:{sizes['tokens_after']}",
            rank=LOG_RANK,
            strategy="summarize",
            reason=text(attributes, "trigger"),
            **sizes,
        )
    elif not name.startswith("hook_") and name != "assistant_response":
        yield log_note(log)


def span_events(span: Signal) -> Iterator[Event]:
    attributes, start, end, name = span.attributes, span.start, span.end or span.start, span.name.removeprefix(PREFIX)
    step: dict[str, Any] = {"part": name, "rank": SPAN_RANK, "shared": True}
    step_id = text(attributes, "tool_use_id")
    yield kept_span(span)
    if agent := _agent(attributes) if name == "llm_request" else None:
        yield Span(at=start, id=agent, part="span", rank=SPAN_RANK, parent=span.parent_id)
    if name == "llm_request":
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
        yield StepStarted(
            at=start,
            id=step_id,
            tool_name=text(attributes, "tool_name") or "unknown",
            parent=_agent(attributes),
            **step,
        )
        yield Span(at=start, id=span.span_id, part="step", rank=-1, parent=step_id)
    elif name == "tool.execution" and step_id:
        yield step_ended(end, step_id, "error" if span.error else "success", None, span.error, **step)
    elif name == "tool.blocked_on_user" and step_id:
        granted = attributes.get("decision") != "reject"
        if str(attributes.get("source")).startswith("user"):
            yield ApprovalAsked(
                at=start, id=span.span_id, step=step_id, need="permission", subject=text(attributes, "tool_name") or ""
            )
            yield ApprovalDecided(at=end, id=span.span_id, granted=granted, by="user")
            yield from () if granted else [_ended(end, SPAN_RANK, "interrupted")]
        if not granted:
            yield step_ended(end, step_id, "denied", None, "Refused.", **step)


def _call(signal: Signal, start: int, end: int, rank: int) -> Iterator[Event]:
    attributes, request_id = signal.attributes, text(signal.attributes, "request_id")
    usage = Usage(
        *(count(attributes, f"{name}_tokens") for name in ("input", "cache_read", "cache_creation", "output"))
    )
    call_id = request_key(request_id, usage) or digest(end, attributes)
    call: dict[str, Any] = {"id": call_id, "part": str(rank), "rank": rank, "shared": bool(request_id)}
    asked_by, error = _asked_by(attributes), signal.error or text(attributes, "error")
    purpose = MAIN_PURPOSE if asked_by.startswith(MAIN_SOURCES) else PURPOSES.get(asked_by, asked_by)
    status = count(attributes, "status_code")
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
        cache_write_1h_tokens=min(count(attributes, "cache_creation_1h_tokens"), usage.cache_write_tokens),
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
