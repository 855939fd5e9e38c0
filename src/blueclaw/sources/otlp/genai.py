"""Spans in the GenAI conventions or OpenInference. One trace is one run."""

from collections.abc import Iterator
from typing import Any, get_args

from msgspec.structs import replace

from blueclaw.providers.responses import STOP_REASONS
from blueclaw.record.events import (
    MAIN_PURPOSE,
    CallEnded,
    CallStarted,
    ErrorClass,
    Event,
    Noted,
    Route,
    Span,
    StepStarted,
    StepStatus,
    class_of_http_status,
)
from blueclaw.record.messages import Json, Text
from blueclaw.record.usage import Usage
from blueclaw.sources.common import as_input, as_text, digest, parsed
from blueclaw.sources.otlp.attributes import count, first, number, text
from blueclaw.sources.otlp.content import conversation, tool_exchange
from blueclaw.sources.otlp.decode import UNEXPLAINED, Signal
from blueclaw.sources.steps import error_class_of, step_ended

SOURCE = "otlp"
ROLES = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "embeddings", "LLM", "EMBEDDING"), "model"),
    **dict.fromkeys(("execute_tool", "retrieval", "TOOL", "RETRIEVER", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "AGENT", "agent", "workflow"), "agent"),
}
PROMPT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
CACHE_READ = (
    *(
        f"gen_ai.usage.{name}"
        for name in ("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens")
    ),
    "llm.token_count.prompt_details.cache_read",
)
CACHE_WRITE = (
    *(f"gen_ai.usage.cache_{verb}{gap}input_tokens" for verb in ("creation", "write") for gap in "._"),
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
)
CACHE_WRITE_1H = ("blueclaw.cache_write_1h_tokens", "anthropic.usage.cache_creation.ephemeral_1h_input_tokens")
SERVICE_TIER = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
TOOL_INPUT = (
    "gen_ai.tool.call.arguments",
    "input.value",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "gen_ai.retrieval.query.text",
)
TOOL_OUTPUT = (
    "gen_ai.tool.call.result",
    "output.value",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "gen_ai.retrieval.documents",
)


def trace_key(trace_id: str) -> str:
    return f"otlp:{trace_id}"


def span_events(span: Signal) -> Iterator[Event]:
    if span.error == UNEXPLAINED:
        span = replace(span, error=_explanation(span))
    attributes = span.attributes
    role = ROLES.get(text(attributes, "gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind") or "")
    role = role or ("model" if "llm.request.type" in attributes else None)
    prompt, reply = conversation(span, role == "model") if role != "tool" else (None, None)
    if role == "tool":
        yield from _step(span)
    elif role == "model" or first(attributes, *PROMPT, *OUTPUT) is not None:
        yield from _call(span, reply if role == "model" else None)
    for index, (name, at, details) in enumerate(span.events):
        if name == "blueclaw.escalation":
            reason = text(details, "reason", "message", "blueclaw.reason")
            yield Noted(
                at=at or span.start,
                id=f"{span.span_id}:{index}",
                name="escalation",
                message=reason or "",
                attributes=details,
            )
    yield kept_span(
        span,
        leaving_out=(*TOOL_INPUT[:2], *TOOL_OUTPUT[:2]) if role == "tool" else (),
        is_agent=role == "agent",
        source=SOURCE,
        session_id=_session(span),
        goal=prompt,
        answer=reply,
    )


def kept_span(span: Signal, leaving_out: tuple[str, ...] = (), **telling: Any) -> Span:
    """Holds all of a span that no other event does, whether or not anything maps it."""
    attributes = (
        {name: value for name, value in span.attributes.items() if name not in leaving_out}
        if leaving_out
        else span.attributes
    )
    if span.events:
        attributes = {
            **attributes,
            "events": [{"name": name, "attributes": details} for name, _, details in span.events],
        }
    return Span(
        at=span.start,
        end=span.end,
        id=span.span_id,
        parent=span.parent_id,
        remote_parent=span.remote_parent,
        name=span.name or "span",
        error=span.error,
        attributes=attributes,
        **telling,
    )


def log_events(logs: list[Signal]) -> Iterator[Event]:
    yield from map(log_note, logs)


def log_note(log: Signal) -> Noted:
    name = log.name or text(log.attributes, "event.name") or "log"
    attributes = {**log.attributes, "body": log.body} if log.body is not None else log.attributes
    return Noted(at=log.start, id=digest(log.start, log.span_id, name, attributes), name=name, attributes=attributes)


def usage_of(attributes: Json) -> Usage | None:
    if first(attributes, *PROMPT, *OUTPUT) is None:
        return None
    prompt, read, written = count(attributes, *PROMPT), count(attributes, *CACHE_READ), count(attributes, *CACHE_WRITE)
    if read + written > prompt:  # this sender leaves the cache out, against the convention
        prompt += read + written
    return Usage.from_inclusive(prompt, read, written, count(attributes, *OUTPUT))


def _explanation(span: Signal) -> str:
    """What else a failed span says, where its status has no message."""
    raised = next((details for name, _, details in reversed(span.events) if name == "exception"), {})
    answered = f"HTTP {status}" if (status := _refusal(span)) else None
    kind = text(span.attributes, "error.type")
    return text(raised, "exception.message", "exception.type") or answered or kind or UNEXPLAINED


def _refusal(span: Signal) -> int | None:
    status = count(span.attributes, "http.response.status_code")
    return status if status >= 400 else None


def _error_class(span: Signal) -> ErrorClass:
    if status := _refusal(span):
        return class_of_http_status(status)
    return error_class_of(f"{span.attributes.get('error.type', '')} {span.error}")


def _call(span: Signal, reply: str | None) -> Iterator[Event]:
    attributes = span.attributes
    route: Any = text(attributes, "blueclaw.route")
    yield CallStarted(
        at=span.start,
        id=span.span_id,
        parent=span.parent_id,
        purpose=text(attributes, "blueclaw.purpose") or MAIN_PURPOSE,
        effort=text(attributes, "blueclaw.effort", "gen_ai.request.reasoning.level", "llm.request.reasoning_effort"),
        route=route if route in get_args(Route) else None,
        route_reason=text(attributes, "blueclaw.route_reason"),
    )
    stop = text(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason", "anthropic.message.stop_reason")
    stop = stop and stop.lower()  # Google's are in capitals
    tier = text(attributes, *SERVICE_TIER)
    served = text(attributes, "gen_ai.response.model")
    yield CallEnded(
        at=span.end or span.start,
        id=span.span_id,
        model_id=text(attributes, "gen_ai.request.model", "llm.model_name", "embedding.model_name") or served,
        served_model=served,
        provider=text(attributes, "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
        reply=(Text(reply),) if reply else (),
        stop_reason=STOP_REASONS.get(stop or "", stop),
        error=span.error,
        error_class=_error_class(span) if span.error else None,
        usage=usage_of(attributes) or (Usage() if span.error else None),
        cache_write_1h_tokens=min(count(attributes, *CACHE_WRITE_1H), count(attributes, *CACHE_WRITE)),
        variant={"service_tier": tier} if tier and tier != "default" else {},
        reported_cost=number(attributes, "blueclaw.cost"),
    )


def _step(span: Signal) -> Iterator[Event]:
    attributes = span.attributes
    given, result = first(attributes, *TOOL_INPUT), first(attributes, *TOOL_OUTPUT)
    if given is None or result is None:
        told_given, told_result = tool_exchange(span)
        given, result = told_given if given is None else given, told_result if result is None else result
    tool = text(attributes, "gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ")
    yield StepStarted(at=span.start, id=span.span_id, tool_name=tool, input=as_input(given), parent=span.parent_id)
    stated: Any = text(attributes, "blueclaw.status", "gen_ai.tool.status")
    error = span.error or text(attributes, "error.type")
    status: Any = stated if stated in get_args(StepStatus)[1:] else "error" if error else "success"
    yield step_ended(span.end or span.start, span.span_id, status, None if result is None else _output(result), error)


def _output(result: Any) -> str:
    """Strands wraps a tool's text in a list of one block. Any other JSON is the tool's own, and stays."""
    match parsed(result):
        case [{"text": str(words), **rest}] if not rest:
            return words
    return as_text(result)


def _session(span: Signal) -> str | None:
    session = text(span.attributes, "gen_ai.conversation.id", "session.id") or text(span.resource, "session.id")
    return session and session[:200]
