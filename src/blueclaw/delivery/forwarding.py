"""Sends finished runs on to an OTLP endpoint. The store is the queue, so a sink that is down loses nothing."""

import gzip
from collections.abc import Iterator
from contextlib import suppress

import httpx2
from msgspec import Struct

from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.sources.otlp.export import as_protobuf, spans_of
from blueclaw.store.outbox import Outbox
from blueclaw.store.store import Store

REQUEST_CHARACTERS = 1_000_000
TIMEOUT_SECONDS = 20
REFUSES_THE_DATA = (400, 413, 422)


class Forwarded(Struct):
    sent: int = 0
    waiting: int = 0
    problem: str | None = None


def forward_runs(settings: Settings, store: Store) -> Forwarded:
    config = settings.config.forward
    if not config.endpoint:
        raise UsageError("No endpoint is set. Add `forward: {endpoint: URL}` to blueclaw.yaml.")
    url = config.endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    headers = settings.expanded("forward.headers", config.headers)
    headers |= {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
    outbox = Outbox(store.db, url)
    # Two at once would each send every run.
    with store.db.exclusive(url, wait=True), httpx2.Client(timeout=TIMEOUT_SECONDS) as client:
        store.refresh()
        waiting = [due for due in outbox.due() if not due.is_running]
        result = Forwarded(waiting=len(waiting))
        for due in waiting:
            run_id, sent = due.run_id, set(due.sent.split())
            try:
                for spans in _requests(store, store.run(run_id), config.content, sent):
                    answer = client.post(url, content=gzip.compress(as_protobuf(spans), 1), headers=headers)
                    if dropped := _dropped(answer.raise_for_status()):
                        result.problem = f"{url} dropped part of run {run_id}: {dropped}"
                    sent.update(span["spanId"] for span in spans)
                    due.sent = " ".join(sent)
                    outbox.note([due], done=False)
            except httpx2.HTTPStatusError as error:
                result.problem = f"{url} answered {error.response.status_code} for run {run_id}."
                if error.response.status_code in REFUSES_THE_DATA:
                    continue  # this run waits, and must not hold up the rest
                break
            except (httpx2.HTTPError, UnicodeError) as error:
                result.problem = f"{url} cannot be reached: {error}"
                break
            except UsageError:  # purged meanwhile
                pass
            outbox.note([due], done=True)
            result.sent, result.waiting = result.sent + 1, result.waiting - 1
    return result


def _dropped(answer: httpx2.Response) -> str | None:
    """A sink may answer 200 and still reject spans. OTLP forbids sending those again."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    with suppress(DecodeError):
        partly = ExportTraceServiceResponse.FromString(answer.content).partial_success
        if partly.rejected_spans:
            return f"{partly.rejected_spans} of its spans, saying {partly.error_message[:200]!r}."
    return None


def _requests(store: Store, run: Run, content: bool, sent: set[str]) -> Iterator[list[Json]]:
    if _is_an_echo(store, run):
        return
    spans: list[Json] = []
    size = 0
    for span in (span for span in spans_of(run, content) if span["spanId"] not in sent):
        spans.append(span)
        if (size := size + len(str(span))) > REQUEST_CHARACTERS:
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
