"""Takes runs in: OTLP over HTTP, the SDK's events, and other machines' pushes."""

import asyncio
import json
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from blueclaw.record.events import Acknowledged, Alias, Batch, Event, Judged, RunStarted
from blueclaw.record.push import MEDIA_TYPE, Push
from blueclaw.server.access import Access
from blueclaw.server.bodies import Bodies, inflated
from blueclaw.server.refusals import JSON, PROTOBUF, media_type_of
from blueclaw.sources.jsonl import BAD_DATA
from blueclaw.sources.otlp import decode, mapping
from blueclaw.store import hosts, identity, intake
from blueclaw.store.store import Store

MAX_RECORDS = 20_000

_decode_event = msgspec.json.Decoder(Event).decode


class Rejected(NamedTuple):
    """How many of a request's records could not be used, and the first reason."""

    records: int = 0
    why: str = ""


class Receiver:
    """The routes that take runs. One thread decodes and commits, so memory holds one decoded request at a time."""

    def __init__(self, store: Store, access: Access) -> None:
        self._store, self._access = store, access
        self._writer = ThreadPoolExecutor(1)
        self._bodies = Bodies()

    def routes(self) -> list[Route]:
        """Return a route for each kind of body."""
        kinds = ("traces", "logs", "metrics", "events", "push")
        return [Route(f"/v1/{kind}", self._receive, methods=["POST"]) for kind in kinds]

    async def _receive(self, request: Request) -> Response:
        token = await run_in_threadpool(self._access.require, request, "ingest")
        kind = request.url.path.rpartition("/")[2]
        media_type, encoding = media_type_of(request), request.headers.get("content-encoding", "identity").lower()
        accepted = [MEDIA_TYPE] if kind == "push" else [PROTOBUF, JSON]
        if media_type not in accepted or encoding not in ("identity", "gzip", "deflate"):
            raise HTTPException(415, f"Send {' or '.join(accepted)}, plain or with gzip.")
        async with self._bodies.of(request) as body:
            work = self._writer.submit(self._commit, kind, body, media_type, encoding != "identity", token.owner)
            rejected = await asyncio.wrap_future(work)
        return Response(status_code=204) if kind == "push" else _otlp_answer(kind, media_type, rejected)

    def _commit(self, kind: str, body: bytearray, media_type: str, compressed: bool, owner: str) -> Rejected:
        with _refusing_bad_data():
            data = inflated(body) if compressed else bytes(body)
            push = msgspec.msgpack.decode(data, type=Push) if kind == "push" else None
            batch, rejected = _events_in(kind, media_type, data)
        if push:
            self._take_push(push, owner)
        elif kind != "metrics":
            self._store.append(batch, imported=True, owner=owner)
        return rejected

    def _take_push(self, push: Push, owner: str) -> None:
        store, arrivals = self._store, []
        names = [[*intake.hashes_of(run.key, run.events), *run.hashes] for run in push.runs]
        keepers = identity.keepers(store.db, [hashed for hashes in names for hashed in hashes])
        for run, hashes in zip(push.runs, names, strict=True):
            found = {keepers[hashed] for hashed in hashes if hashed in keepers}
            # What the agent recorded straight into this store is sealed, and what was purged here stays purged.
            if None in found or (run.continues and not found):
                continue
            barred = (Judged, Acknowledged) if found - {owner} else ()  # only its owner speaks for a run
            events = [_without_process(event) for event in run.events if not isinstance(event, barred)]
            for arrival in intake.prepare({run.key: events}, store.redactor, None):
                arrivals.append(replace(arrival, hashes=[*arrival.hashes, *run.hashes], wanted_id=run.run_id))
        if arrivals:
            store.commit(arrivals, imported=True, owner=owner)
        if push.sessions is not None:
            hosts.keep(store.db, push.host, owner, store.redactor(push.sessions))


@contextmanager
def _refusing_bad_data() -> Iterator[None]:
    try:
        yield
    except decode.TooMany:
        raise HTTPException(413, f"A request may have {MAX_RECORDS:,} spans or log records.") from None
    except (*BAD_DATA, zlib.error) as error:
        raise HTTPException(400, f"The body is not valid: {str(error)[:200]}") from None


def _otlp_answer(kind: str, media_type: str, rejected: Rejected) -> Response:
    why = f"The rest were kept. The first fault: {rejected.why}".encode(errors="replace").decode()
    if media_type == JSON:
        counter = {"traces": "rejectedSpans", "logs": "rejectedLogRecords"}.get(kind, "rejectedEvents")
        partly = {counter: str(rejected.records), "errorMessage": why}
        return JSONResponse({"partialSuccess": partly} if rejected.records else {})
    answer = ExportTraceServiceResponse()  # the answer for logs has the same field numbers
    if rejected.records:
        answer.partial_success.rejected_spans, answer.partial_success.error_message = rejected.records, why
    return Response(answer.SerializeToString(), media_type=PROTOBUF)


def _events_in(kind: str, media_type: str, data: bytes) -> tuple[Batch, Rejected]:
    if kind not in ("traces", "logs"):
        return _sdk_events(data) if kind == "events" else ({}, Rejected())
    if media_type == JSON:
        signals = decode.from_json(json.loads(data or b"{}"), MAX_RECORDS)
    elif kind == "traces":
        signals = decode.from_trace_protobuf(data, MAX_RECORDS)
    else:
        signals = decode.from_log_protobuf(data, MAX_RECORDS)
    batch = mapping.translate(signals)
    return batch, Rejected(signals.rejected, signals.why_rejected)


def _sdk_events(data: bytes) -> tuple[Batch, Rejected]:
    """Return a request's events. A sender can add only to runs of the SDK, and cannot judge or acknowledge them."""
    batch: Batch = {}
    faults = []
    for key, encoded_events in msgspec.json.decode(data, type=dict[str, list[msgspec.Raw]]).items():
        if not key.startswith("sdk:"):
            raise ValueError("a run's key must begin with `sdk:`")
        for encoded in encoded_events:
            try:
                event = _decode_event(encoded)
                if event.shared or event.bare or isinstance(event, Alias | Judged | Acknowledged):
                    raise ValueError("the SDK sends no such event")
            except BAD_DATA as error:
                faults.append(str(error)[:200])
            else:
                batch.setdefault(key, []).append(_without_process(event))
    if faults and not batch:
        raise ValueError(faults[0])
    return batch, Rejected(len(faults), faults[0] if faults else "")


def _without_process(event: Event) -> Event:
    """Take the sender's process out of an event, since it cannot be checked from here."""
    return replace(event, process=None) if isinstance(event, RunStarted) else event
