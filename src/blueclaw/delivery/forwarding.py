"""Sends finished runs on to an OTLP endpoint."""

import gzip
from collections.abc import Iterator
from contextlib import suppress

import httpx2

from blueclaw.config.settings import Settings
from blueclaw.delivery.sender import Outgoing, Piece, Sender, posted
from blueclaw.errors import UsageError
from blueclaw.record.messages import Json
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Run
from blueclaw.sources.otlp.export import as_protobuf, spans_of
from blueclaw.store.outbox import Due
from blueclaw.store.store import Store, StoredRun

REQUEST_BYTES = 1_000_000
TIMEOUT_SECONDS = 20


class Forwarder(Sender):
    """Sends each span once. The outbox remembers the ids of those that have gone."""

    request_bytes = REQUEST_BYTES

    def __init__(self, settings: Settings, store: Store) -> None:
        config = settings.config.forward
        if not config.endpoint:
            raise UsageError("No endpoint is set. Add `forward: {endpoint: URL}` to blueclaw.yaml.")
        url = config.endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        super().__init__(settings, store, url, [url])
        headers = settings.expanded("forward.headers", config.headers)
        headers |= {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
        self._http, self._content = httpx2.Client(headers=headers, timeout=TIMEOUT_SECONDS), config.content

    def ready(self) -> list[Due]:
        return [due for due in super().ready() if not due.is_running]

    def outgoing(self, due: Due, stored: StoredRun, redactor: Redactor) -> Outgoing:
        run, sent = stored.run, set(due.sent.split())
        if _is_an_echo(self.store, run):
            return Outgoing(due, [])
        pieces = []
        unsent = [span for span in spans_of(redactor(run), self._content) if span["spanId"] not in sent]
        for spans in _in_requests(unsent):
            sent.update(span["spanId"] for span in spans)
            pieces.append(Piece(as_protobuf(spans), " ".join(sent)))
        return Outgoing(due, pieces)

    def post(self, address: str, bodies: list[bytes]) -> None:
        body = gzip.compress(b"".join(bodies), 1)  # protobuf messages, end to end, are one message
        if dropped := _dropped(posted(self._http, address, body, address)):
            self.report.warning = f"{address} dropped {dropped}"


def _dropped(answer: httpx2.Response) -> str | None:
    """A sink may answer 200 and still reject spans. OTLP forbids sending those again."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    with suppress(DecodeError):
        partly = ExportTraceServiceResponse.FromString(answer.content).partial_success
        if partly.rejected_spans:
            return f"{partly.rejected_spans} of the spans, saying {partly.error_message[:200]!r}."
    return None


def _in_requests(unsent: list[Json]) -> Iterator[list[Json]]:
    spans: list[Json] = []
    size = 0
    for span in unsent:
        spans.append(span)
        if (size := size + len(str(span))) > REQUEST_BYTES:
            yield spans
            spans, size = [], 0
    if spans:
        yield spans


def _is_an_echo(store: Store, run: Run) -> bool:
    """A run of this store that has come back to it, which would otherwise go round for ever."""
    for origin in filter(None, (span.attributes.get("blueclaw.run_id") for span in run.spans)):
        with suppress(UsageError):
            return bool(store.run(str(origin)))
    return False
