"""OTLP as JSON or protobuf, and flat lists of spans, in one plain form."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from msgspec import Struct

from blueclaw.record import clock
from blueclaw.record.messages import Json
from blueclaw.sources.jsonl import BAD_DATA

ENVELOPES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs", "resourceMetrics")
BASE64_ID = re.compile(r"[\w+/-]{11}=|[\w+/-]{22}==", re.ASCII)
STATUS_ERROR = 2
PARENT_IS_REMOTE = 0x200  # in a span's flags
UNEXPLAINED = "error"  # stands for the message of an error status that has none


class Signal(Struct, kw_only=True):
    """A span, or a log record: that has no end, and its `span_id` is the span that it was written in."""

    trace_id: str
    span_id: str
    name: str
    start: int
    end: int | None = None
    parent_id: str | None = None
    remote_parent: bool = False
    error: str | None = None
    attributes: Json = {}
    resource: Json = {}
    events: list[tuple[str, int, Json]] = []
    body: Any = None


class TooMany(Exception):
    """A request holds more records than its reader allows."""


class Signals(Struct):
    """The spans and log records of one request or file. A bad record is counted, and costs only itself."""

    most: int | None = None
    spans: list[Signal] = []
    logs: list[Signal] = []
    rejected: int = 0
    why_rejected: str = ""  # the first reason

    def add(self, read: Callable[[Any, Json], Signal], record: Any, resource: Json) -> None:
        """Add what `read` makes of one record, or count the record as rejected."""
        if self.most and len(self.spans) + len(self.logs) + self.rejected >= self.most:
            raise TooMany
        try:
            signal = read(record, resource)
            if signal.end is None:
                self.logs.append(signal)
            else:
                self.spans.append(_completed(signal))
        except BAD_DATA as error:
            self.reject(error)

    def reject(self, error: Exception) -> None:
        """Count one record that cannot be used."""
        self.rejected += 1
        self.why_rejected = self.why_rejected or str(error)[:200]


def _completed(span: Signal) -> Signal:
    if not (span.trace_id.strip("0") and span.span_id.strip("0")):
        raise ValueError("a span needs a trace id and a span id")
    span.start = span.start or span.end or clock.now()
    span.end = max(span.start, span.end or clock.now())
    if not (span.parent_id or "").strip("0"):
        span.parent_id = None
    return span


def recognises(data: Any) -> bool:
    """Tell whether parsed JSON is OTLP or a flat list of spans."""
    first = data[0] if isinstance(data, list) and data else data
    return isinstance(first, dict) and (any(name in first for name in ENVELOPES) or _is_flat_span(first))


def from_json(data: Any, most: int | None = None) -> Signals:
    """Read parsed JSON: an OTLP document, a flat span, or a list of either."""
    signals = Signals(most)
    for item in data if isinstance(data, list) else [data]:
        if _is_flat_span(item):
            signals.add(_flat_span, item, {})
        for group in _either(item, "resourceSpans") or item.get("batches") or ():
            _add_group(signals, group, "scopeSpans", "spans", _json_span)
        for group in _either(item, "resourceLogs") or ():
            _add_group(signals, group, "scopeLogs", "logRecords", _json_log)
    return signals


def _add_group(signals: Signals, group: Json, scopes: str, records: str, read: Callable[[Any, Json], Signal]) -> None:
    """Add the records of one resource. A group of the wrong shape counts as one rejected record."""
    try:
        resource = _attributes((group.get("resource") or {}).get("attributes"))
        for scope in _either(group, scopes) or group.get("instrumentationLibrarySpans") or ():
            for record in _either(scope, records) or ():
                signals.add(read, record, resource)
    except BAD_DATA as error:
        signals.reject(error)


def _json_log(log: Json, resource: Json) -> Signal:
    return Signal(
        trace_id=_id(_either(log, "traceId")),
        span_id=_id(_either(log, "spanId")),
        name=str(_either(log, "eventName") or ""),
        start=_time(_either(log, "timeUnixNano")) or _time(_either(log, "observedTimeUnixNano")),
        attributes=_attributes(log.get("attributes")),
        resource=resource,
        body=_value(log.get("body")),
    )


def _flat_span(span: Json, _: Json) -> Signal:
    resource = _attributes(span.get("resource"))
    return _json_span(span, _attributes(resource.get("attributes", resource)))


def _is_flat_span(item: Json) -> bool:
    return "name" in item and ("span_id" in item or "spanId" in item or ("context" in item and "start_time" in item))


def _either(data: Json, camel: str) -> Any:
    """Exports spell a field in camel case or in snake case."""
    return data[camel] if camel in data else data.get(_snake_case(camel))


@cache
def _snake_case(camel: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", camel)


def _json_span(span: Json, resource: Json) -> Signal:
    ids, status = span.get("context") or span, span.get("status") or {}
    failed = str(status.get("code") or status.get("status_code")) in (str(STATUS_ERROR), "STATUS_CODE_ERROR", "ERROR")
    return Signal(
        trace_id=_id(_either(ids, "traceId")),
        span_id=_id(_either(ids, "spanId")),
        parent_id=_id(_either(span, "parentSpanId") or span.get("parent_id")),
        remote_parent=isinstance(flags := span.get("flags"), int) and bool(flags & PARENT_IS_REMOTE),
        name=str(span.get("name") or ""),
        start=_time(_either(span, "startTimeUnixNano") or span.get("start_time")),
        end=_time(_either(span, "endTimeUnixNano") or span.get("end_time")),
        error=str(status.get("message") or status.get("description") or UNEXPLAINED) if failed else None,
        attributes=_attributes(span.get("attributes")),
        resource=resource,
        events=[
            (
                str(event.get("name") or event.get("event_name")),
                _event_time(_either(event, "timeUnixNano") or event.get("timestamp")),
                _attributes(event.get("attributes")),
            )
            for event in span.get("events") or span.get("span_events") or ()
        ],
    )


def _id(given: str | None) -> str:
    if given and BASE64_ID.fullmatch(given):
        return base64.urlsafe_b64decode(given.replace("+", "-").replace("/", "_")).hex()
    return (given or "").lower().removeprefix("0x")[:64]


def _time(given: Any) -> int:
    if isinstance(given, str) and not given.removeprefix("-").isdigit():
        return clock.checked(clock.from_datetime(datetime.fromisoformat(given)))
    nanoseconds = int(given or 0)
    if not 0 <= nanoseconds < 2**63:  # protobuf's times are unsigned, so -1 comes as a huge one
        raise ValueError("a time before 1970 or after 2262")
    return nanoseconds // 1000


def _event_time(given: Any) -> int:
    """An event's bad time is not worth its span."""
    with suppress(*BAD_DATA):
        return _time(given)
    return 0


def _attributes(given: Any) -> Json:
    if not isinstance(given, list):
        return dict(given) if isinstance(given, dict) else {}
    return {str(each.get("key")): _value(each.get("value")) for each in given if isinstance(each, dict)}


def _value(given: Any) -> Any:
    for kind, value in given.items() if isinstance(given, dict) else ():
        match kind[:3], value:
            case "int", str():
                with suppress(ValueError):
                    return int(value)
            case "arr", dict():
                return [_value(item) for item in value.get("values") or ()]
            case "kvl", dict():
                return _attributes(value.get("values"))
        return value
    return None


def from_any_protobuf(data: bytes) -> Signals | None:
    """Read a file of spans, logs or metrics, which begin alike and do not say which they are. None if it is none."""
    from google.protobuf.message import DecodeError

    if not data.startswith(b"\n"):
        return None
    from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

    with suppress(DecodeError):
        groups = ExportMetricsServiceRequest.FromString(data).resource_metrics
        if any(
            metric.name and metric.WhichOneof("data") for g in groups for s in g.scope_metrics for metric in s.metrics
        ):
            return Signals()
    for read in (from_trace_protobuf, from_log_protobuf):
        with suppress(ValueError):
            if (signals := read(data)).spans or any(log.start for log in signals.logs):
                return signals
    return None


def from_trace_protobuf(data: bytes, most: int | None = None) -> Signals:
    """Read an ExportTraceServiceRequest."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    signals = Signals(most)
    for group in _parse(ExportTraceServiceRequest, data).resource_spans:
        resource = _proto_attributes(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            signals.add(_proto_span, span, resource)
    return signals


def from_log_protobuf(data: bytes, most: int | None = None) -> Signals:
    """Read an ExportLogsServiceRequest."""
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    signals = Signals(most)
    for group in _parse(ExportLogsServiceRequest, data).resource_logs:
        resource = _proto_attributes(group.resource.attributes)
        for log in (log for scope in group.scope_logs for log in scope.log_records):
            signals.add(_proto_log, log, resource)
    return signals


def _proto_span(span: Any, resource: Json) -> Signal:
    return Signal(
        trace_id=span.trace_id.hex()[:64],
        span_id=span.span_id.hex()[:64],
        parent_id=span.parent_span_id.hex()[:64],
        remote_parent=bool(span.flags & PARENT_IS_REMOTE),
        name=span.name,
        start=_time(span.start_time_unix_nano),
        end=_time(span.end_time_unix_nano),
        error=span.status.message or UNEXPLAINED if span.status.code == STATUS_ERROR else None,
        attributes=_proto_attributes(span.attributes),
        resource=resource,
        events=[(e.name, _event_time(e.time_unix_nano), _proto_attributes(e.attributes)) for e in span.events],
    )


def _proto_log(log: Any, resource: Json) -> Signal:
    return Signal(
        trace_id=log.trace_id.hex()[:64],
        span_id=log.span_id.hex()[:64],
        name=log.event_name,
        start=_time(log.time_unix_nano or log.observed_time_unix_nano),
        attributes=_proto_attributes(log.attributes),
        resource=resource,
        body=_proto_value(log.body),
    )


def _parse(message: Any, data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return message.FromString(data)
    except DecodeError as error:
        raise ValueError(str(error)) from None


def _proto_attributes(attributes: Any) -> Json:
    return {attribute.key: _proto_value(attribute.value) for attribute in attributes}


def _proto_value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_proto_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _proto_attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind)
