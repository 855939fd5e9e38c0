"""Spans and logs in the GenAI conventions and their kin: OpenInference, OpenLLMetry, Vercel's. A trace is a run."""

from collections.abc import Iterator
from typing import Any, Literal, get_args

from msgspec.structs import replace

from blueclaw.providers.responses import STOP_REASONS
from blueclaw.record import clock
from blueclaw.record.events import (
    MAIN_PURPOSE,
    CallEnded,
    CallStarted,
    ErrorClass,
    Event,
    Noted,
    Route,
    Span,
    StepStatus,
    class_of_http_status,
)
from blueclaw.record.messages import Json, Text, Thinking, ToolCall
from blueclaw.record.usage import Usage
from blueclaw.sources.common import digest, parsed
from blueclaw.sources.messages import tool_ended, tool_started
from blueclaw.sources.otlp import content
from blueclaw.sources.otlp.attributes import count, number, text
from blueclaw.sources.otlp.content import NOTHING_SAID, Exchange
from blueclaw.sources.otlp.decode import UNEXPLAINED, Signal
from blueclaw.sources.otlp.tokens import counts_of, has_counts
from blueclaw.sources.steps import error_class_of

SOURCE = "otlp"
Role = Literal["model", "tool", "agent"]
KINDS = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "ai.operationId",
    "llm.request.type",
)
EMBEDDINGS = {"embeddings", "embedding", "EMBEDDING", "doEmbed"}
# Of a kind with dots, as Vercel's `ai.streamText.doStream`, the last word counts.
ROLES: dict[str, Role] = {
    **dict.fromkeys("chat completion text_completion generate_content LLM doGenerate doStream".split(), "model"),
    **dict.fromkeys(EMBEDDINGS, "model"),
    **dict.fromkeys("execute_tool retrieval TOOL RETRIEVER tool toolCall".split(), "tool"),
    **dict.fromkeys("invoke_agent invoke_workflow AGENT agent workflow generateText streamText".split(), "agent"),
}
MODELS = ("gen_ai.request.model", "llm.model_name", "embedding.model_name", "ai.model.id")
PROVIDERS = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system", "ai.model.provider")
STOPS = ("gen_ai.response.finish_reasons", "llm.finish_reason", "anthropic.message.stop_reason")
EFFORTS = (
    "blueclaw.effort",
    "gen_ai.request.reasoning.level",
    "gen_ai.request.reasoning_effort",
    "llm.request.reasoning_effort",
)
SESSIONS = (
    "gen_ai.conversation.id",
    "session.id",
    *(
        f"{prefix}.{name}"
        for prefix in ("traceloop.association.properties", "langsmith.metadata", "ai.telemetry.metadata")
        for name in ("session_id", "sessionId", "thread_id")
    ),
)
SERVICE_TIERS = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
ROUTES, OUTCOMES = get_args(Route), get_args(StepStatus)[1:]
LOG_RANK = 1  # a span says more than the log records within it
SHORTEST_RANDOM_ID = 12


def trace_key(trace_id: str) -> str:
    """Return the key of a trace's run."""
    return f"otlp:{trace_id}"


def span_events(span: Signal) -> Iterator[Event]:
    """Translate one span: a model call, a tool call, or anything around them."""
    if span.error == UNEXPLAINED:
        span = replace(span, error=_explanation(span))
    attributes, role = span.attributes, _role(span.attributes)
    said = NOTHING_SAID
    if role == "tool":
        yield from _step(span)
    else:
        said = content.exchange_of(attributes, span.events, role == "model")
    if role == "model":
        yield from _call(span, said)
        yield from _inferred_steps(span, said, whole_turn=span.parent_id is None or span.remote_parent)
    elif role != "tool" and has_counts(attributes):
        yield from _call(span, NOTHING_SAID)
    for index, (name, at, details) in enumerate(span.events):
        if name == "blueclaw.escalation":
            reason, id = text(details, "reason", "message", "blueclaw.reason") or "", f"{span.span_id}:{index}"
            yield Noted(at=at or span.start, id=id, name="escalation", message=reason, attributes=details)
    session = text(attributes, *SESSIONS) or text(span.resource, "session.id")
    yield kept_span(
        span,
        leaving_out=(*content.TOOL_INPUTS, *content.TOOL_OUTPUTS) if role == "tool" else (),
        is_agent=role == "agent",
        source=SOURCE,
        session_id=session and session[:200],
        goal=said.prompt,
        answer=said.answer,
    )


def log_events(logs: list[Signal]) -> Iterator[Event]:
    """Translate log records that were written in one span. They may hold its conversation, and can come before it."""
    events: content.Events = []
    for log in logs:
        name, log.start = _log_name(log), log.start or clock.now()
        if name in (*content.MESSAGE_EVENTS, content.CHOICE, content.DETAILS):
            body = parsed(log.body)
            events.append((name, log.start, log.attributes | (body if isinstance(body, dict) else {})))
        # Each request repeats the messages before it.
        yield log_note(log, is_repeated=name in content.MESSAGE_EVENTS)
    if not events or not logs[0].span_id.strip("0"):
        return
    said, began, ended = content.exchange_of({}, events, is_model=True), events[0][1], events[-1][1]
    details = next((details for name, _, details in events if name == content.DETAILS), {})
    span = Signal(trace_id="", span_id=logs[0].span_id, name="", start=began, end=ended, attributes=details)
    # If a request's records come in several batches, the latest prompt is the one that it is about.
    rank, part = clock.LATEST - ended, f"log:{ended}"
    yield Span(at=began, id=span.span_id, part=part, rank=rank, goal=said.prompt, answer=said.answer)
    if _role(details) in (None, "model"):
        yield from _inferred_steps(span, said, whole_turn=True)
        if said.reply or said.stop_reason:
            yield from (replace(event, part="log", rank=LOG_RANK) for event in _call(span, said))


def kept_span(span: Signal, leaving_out: tuple[str, ...] = (), **about_the_run: Any) -> Span:
    """Return the event that holds all of a span that no other does, whether or not anything maps it."""
    attributes = span.attributes
    if leaving_out:
        attributes = {name: value for name, value in attributes.items() if name not in leaving_out}
    if span.events:
        events = [{"name": name, "attributes": details} for name, _, details in span.events]
        attributes = {**attributes, "events": events}
    return Span(
        at=span.start,
        end=span.end,
        id=span.span_id,
        parent=span.parent_id,
        remote_parent=span.remote_parent,
        name=span.name or "span",
        error=span.error,
        attributes=attributes,
        **about_the_run,
    )


def log_note(log: Signal, is_repeated: bool = False) -> Noted:
    """Keep a log record as it is. One that `is_repeated` is kept once in its run."""
    name = _log_name(log)
    attributes = {**log.attributes, "body": log.body} if log.body is not None else log.attributes
    id = digest(name, attributes) if is_repeated else digest(log.start, log.span_id, name, attributes)
    return Noted(at=log.start, id=id, name=name, attributes=attributes)


def _log_name(log: Signal) -> str:
    return log.name or text(log.attributes, "event.name") or "log"


def _kinds(attributes: Json) -> list[str]:
    return [str(attributes[name]).rpartition(".")[2] for name in KINDS if name in attributes]


def _role(attributes: Json) -> Role | None:
    role = next(filter(None, map(ROLES.get, _kinds(attributes))), None)
    # OpenInference takes a graph's node that is named `agent` for one, and the run would end with that node.
    if role == "agent" and "langgraph_node" in str(attributes.get("metadata")):
        return None
    return role or ("model" if "llm.request.type" in attributes else None)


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


def _call(span: Signal, said: Exchange) -> Iterator[Event]:
    attributes = span.attributes
    route: Any = text(attributes, "blueclaw.route")
    yield CallStarted(
        at=span.start,
        id=span.span_id,
        parent=span.parent_id,
        purpose=text(attributes, "blueclaw.purpose") or MAIN_PURPOSE,
        effort=text(attributes, *EFFORTS),
        route=route if route in ROUTES else None,
        route_reason=text(attributes, "blueclaw.route_reason"),
    )
    stop = (text(attributes, *STOPS, "ai.response.finishReason") or str(said.stop_reason or "")).lower()
    tier, provider = text(attributes, *SERVICE_TIERS), text(attributes, *PROVIDERS)
    served = text(attributes, "gen_ai.response.model", "ai.response.model")
    reply = tuple(block for block in said.reply.blocks if isinstance(block, Text | Thinking)) if said.reply else ()
    counts = counts_of(attributes, is_embedding=not EMBEDDINGS.isdisjoint(_kinds(attributes)))
    if span.error and not (counts or reply):  # a request that is refused is not billed
        counts = {"usage": Usage()}
    yield CallEnded(
        at=span.end or span.start,
        id=span.span_id,
        model_id=text(attributes, *MODELS) or served,
        served_model=served,
        provider=provider.partition(".")[0] if provider and "ai.operationId" in attributes else provider,
        reply=reply,
        stop_reason=STOP_REASONS.get(stop, stop) or None,
        error=span.error,
        error_class=_error_class(span) if span.error else None,
        variant={"service_tier": tier} if tier else {},
        reported_cost=number(attributes, "blueclaw.cost"),
        **counts,
    )


def _step(span: Signal) -> Iterator[Event]:
    attributes = span.attributes
    given, output, has_failed = content.tool_exchange(attributes, span.events)
    name = text(attributes, *TOOL_NAMES) or span.name.removeprefix("execute_tool ")
    started = tool_started(span.start, span.span_id, name, given, parent=span.parent_id)
    stated = text(attributes, "blueclaw.status", "gen_ai.tool.status")
    error = span.error or text(attributes, "error.type")
    more: Json = {"error": error, "status": stated if stated in OUTCOMES else None}
    if type(code := attributes.get("process.exit.code")) is int and abs(code) < 2**32:
        more["exit_code"] = code
    yield started
    yield tool_ended(span.end or span.start, started, output, has_failed or bool(error), **more)


def _inferred_steps(span: Signal, said: Exchange, whole_turn: bool) -> Iterator[Event]:
    """Read steps out of a call's messages, for senders that give tools no spans. The fold drops them for others.

    A step lasts from the reply that asks for it to the request that has its result. The turn's earlier steps are
    read too where the call may be all that its trace has.
    """
    if not (said.turn or said.reply):
        return
    common: Json = {"parent": span.parent_id, "inferred": True}
    for before_end, call in enumerate(reversed(said.reply.calls) if said.reply else ()):  # keeps their order
        at = max(span.start, (span.end or 0) - before_end)
        yield tool_started(at, _step_id(call), call.name, call.input, call=span.span_id, **common)
    asked: dict[str, ToolCall] = {}
    last_reply = max((n for n, message in enumerate(said.turn) if message.role == "assistant"), default=0)
    at = span.start
    for n, message in enumerate(said.turn):
        asked |= {call.id: call for call in message.calls}
        report: Json = {"part": "result", "rank": 1} if n >= last_reply else {"part": "history", "rank": 2}
        for result in message.results if whole_turn or n >= last_reply else ():
            call, at = asked.get(result.id, ToolCall(result.id, "unknown")), min(at + 1, span.end or at)
            started = tool_started(at, _step_id(call), call.name, call.input, **common, **report)
            if result.id in asked:
                yield started
            yield tool_ended(at, started, result.text, result.is_error, **report)


def _step_id(call: ToolCall) -> str:
    """Some servers give every call an id such as `call_0`, or none."""
    is_unique = len(call.id) >= SHORTEST_RANDOM_ID and call.id != call.name
    return digest(call.id) if is_unique else digest(call.id, call.name, call.input)
