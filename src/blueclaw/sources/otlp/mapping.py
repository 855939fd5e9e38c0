"""Hands each span and log record to the translation that knows it."""

from blueclaw.record.events import Batch
from blueclaw.sources.otlp import claude, genai
from blueclaw.sources.otlp.decode import Signals


def translate(signals: Signals) -> Batch:
    batch: Batch = {}
    for span in signals.spans:
        events = claude.span_events(span) if claude.is_claudes(span) else genai.span_events(span)
        batch.setdefault(genai.trace_key(span.trace_id), []).extend(events)
    for log in signals.logs:
        if not claude.is_claudes(log):
            if log.trace_id.strip("0"):
                batch.setdefault(genai.trace_key(log.trace_id), []).append(genai.log_note(log))
        elif key := claude.log_key(log):
            batch.setdefault(key, []).extend(claude.log_events(log))
    return batch
