"""A run as spans in the GenAI conventions. Ids derive from the run's, so sending it again changes nothing."""

import base64
import hashlib
from typing import Any

import msgspec

from blueclaw import __version__
from blueclaw.record.messages import Json, text_of
from blueclaw.record.run import ModelCall, Run, Step
from blueclaw.record.timing import run_end

INTERNAL, CLIENT = 1, 3
OK, ERROR = 1, 2
FINISH_REASONS = {"tool_use": "tool_call", "max_tokens": "length", "refusal": "content_filter"}


def spans_of(run: Run, content: bool) -> list[Json]:
    """Return a run's spans. Without `content`, they hold no prompt, reply, argument, output or error text."""
    summary, steps = run.summary, {step.id for step in run.steps}

    def span(
        own: str, parent: str | None, name: str, start: int, end: int | None, error: str | None, attributes: Json
    ) -> Json:
        attributes = {"gen_ai.conversation.id": summary.session_id, **attributes}
        return {
            "traceId": _id(summary.run_id, "", 16),
            "spanId": _id(summary.run_id, own, 8),
            **(
                {"parentSpanId": _id(summary.run_id, f"step:{parent}" if parent in steps else "run", 8)}
                if own != "run"
                else {}
            ),
            "name": name,
            "kind": CLIENT if own.startswith("call:") else INTERNAL,
            "startTimeUnixNano": str(start * 1000),
            "endTimeUnixNano": str(max(start, run_end(run) if end is None else end) * 1000),
            "attributes": _attributes(attributes),
            "status": {"code": ERROR, "message": error} if error else {"code": OK},
        }

    failed = summary.status not in ("success", "running")
    about = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": summary.source,
        "blueclaw.run_id": summary.run_id,
        "blueclaw.status": summary.status,
        "blueclaw.kind": summary.kind,
        "error.type": summary.status if failed else None,
    }
    if content:
        about |= {
            "gen_ai.input.messages": _messages("user", summary.goal),
            "gen_ai.output.messages": _messages(
                "assistant", run.answer or "", finish_reason="error" if failed else "stop"
            ),
        }
    failure = (content and run.error) or summary.status if failed else None
    root = span("run", None, f"invoke_agent {summary.source}", summary.start, summary.end, failure, about)
    root["events"] = [
        {
            "name": "blueclaw.escalation",
            "timeUnixNano": str(note.at * 1000),
            "attributes": _attributes({"reason": note.message} if content else {}),
        }
        for note in run.notes
        if note.name == "escalation"
    ]
    calls = [
        span(
            f"call:{call.id}",
            call.parent,
            f"chat {call.model_id or ''}".strip(),
            call.start,
            call.end,
            _error(call, content),
            _call(call, content),
        )
        for call in run.calls
    ]
    tools = [
        span(
            f"step:{step.id}",
            step.parent,
            f"execute_tool {step.tool_name}",
            step.start,
            step.end,
            _error(step, content),
            _step(step, content),
        )
        for step in run.steps
    ]
    return [root, *calls, *tools]


def document(spans: list[Json]) -> Json:
    """Put spans in an OTLP JSON document."""
    resource = {"attributes": _attributes({"service.name": "blueclaw"})}
    return {
        "resourceSpans": [
            {
                "resource": resource,
                "scopeSpans": [{"scope": {"name": "blueclaw", "version": __version__}, "spans": spans}],
            }
        ]
    }


def as_protobuf(spans: list[Json]) -> bytes:
    """Encode spans as an ExportTraceServiceRequest."""
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def with_base64_ids(span: Json) -> Json:
        return {
            key: base64.urlsafe_b64encode(bytes.fromhex(value)).decode() if key.endswith("Id") else value
            for key, value in span.items()
        }

    return ParseDict(document([*map(with_base64_ids, spans)]), ExportTraceServiceRequest()).SerializeToString()


def _call(call: ModelCall, content: bool) -> Json:
    finish = "error" if call.error else FINISH_REASONS.get(call.stop_reason or "", "stop")
    attributes: Json = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": call.provider,
        "gen_ai.request.model": call.model_id,
        "gen_ai.response.finish_reasons": [call.stop_reason] if call.stop_reason else None,
        "error.type": call.error_class,
        "blueclaw.purpose": call.purpose,
        "blueclaw.route": call.route,
        "blueclaw.route_reason": call.route_reason if content or not call.error else call.error_class,
        "blueclaw.effort": call.effort,
        "blueclaw.cost": call.cost,
        "gen_ai.output.messages": _messages("assistant", text_of(call.reply), finish_reason=finish)
        if content
        else None,
    }
    if usage := call.usage:
        attributes["gen_ai.usage.input_tokens"], attributes["gen_ai.usage.output_tokens"] = (
            usage.prompt,
            usage.output_tokens,
        )
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read_tokens
        attributes["gen_ai.usage.cache_creation.input_tokens"] = usage.cache_write_tokens
    return attributes


def _step(step: Step, content: bool) -> Json:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": step.tool_name,
        "gen_ai.tool.call.id": step.id,
        "gen_ai.tool.call.arguments": msgspec.json.encode(step.input).decode() if content else None,
        "gen_ai.tool.call.result": step.output if content else None,
        "error.type": step.error_class,
        "blueclaw.status": step.status,
        "process.exit.code": step.exit_code,
    }


def _error(work: ModelCall | Step, content: bool) -> str | None:
    return work.error and (work.error if content else work.error_class or "error")


def _messages(role: str, words: str, **more: str) -> str:
    return msgspec.json.encode([{"role": role, "parts": [{"type": "text", "content": words}], **more}]).decode()


def _id(run_id: str, part: str, size: int) -> str:
    return hashlib.sha256(f"{run_id}:{part}".encode()).hexdigest()[: size * 2]


def _attributes(attributes: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items() if value is not None]


def _value(value: Any) -> Json:
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(_value, value)]}}
    return (
        {"intValue": str(value)}
        if isinstance(value, int)
        else {"doubleValue" if isinstance(value, float) else "stringValue": value}
    )
