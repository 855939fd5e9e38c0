"""Hands each span and log record to the translation that knows it."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from blueclaw.error_log import log_internal_error
from blueclaw.record.events import Batch, Event, Span
from blueclaw.sources.jsonl import BAD_DATA
from blueclaw.sources.otlp import claude, genai
from blueclaw.sources.otlp.decode import Signal, Signals
from blueclaw.sources.otlp.resources import Resources


def translate(signals: Signals) -> Batch:
    """Return the events of each run. A record that cannot be translated is counted in `signals.rejected`."""
    batch: Batch = {}
    resources = Resources()

    def add(key: str, events: Iterable[Event]) -> None:
        try:
            translated = list(events)
        except BAD_DATA as error:
            if not signals.rejected:
                log_internal_error("translating telemetry", error)
            signals.reject(error)
        else:
            batch.setdefault(key, []).extend(translated)

    for span in signals.spans:
        events = claude.span_events(span) if claude.is_claudes(span) else genai.span_events(span)
        add(genai.trace_key(span.trace_id), _with_resource(events, span, resources) if span.resource else events)
    logs_by_span: dict[tuple[str, str], list[Signal]] = {}
    for log in signals.logs:
        if claude.is_claudes(log):
            if key := claude.log_key(log):
                add(key, claude.log_events(log))
        elif log.trace_id.strip("0"):
            logs_by_span.setdefault((log.trace_id, log.span_id), []).append(log)
    for (trace_id, _), logs in logs_by_span.items():
        add(genai.trace_key(trace_id), genai.log_events(logs))
    return batch


def _with_resource(events: Iterable[Event], span: Signal, resources: Resources) -> Iterator[Event]:
    """The resource is kept on the spans at which a process or an agent begins."""
    for event in events:
        if type(event) is Span and event.name and (event.is_agent or event.parent is None or event.remote_parent):
            event = replace(event, attributes={**event.attributes, "resource": resources.to_keep(span.resource)})
        yield event
