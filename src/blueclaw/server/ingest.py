"""Takes runs in: OTLP over HTTP, the SDK's events, and other machines' pushes."""

import asyncio
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from blueclaw.record.events import Acknowledged, Alias, Batch, Event, Judged, RunStarted
from blueclaw.record.push import MEDIA_TYPE, Push
from blueclaw.server.access import Access
from blueclaw.server.refusals import JSON, PROTOBUF, media_type_of
from blueclaw.sources.files import BAD_DATA, RUN_ID, checked
from blueclaw.sources.otlp import decode, mapping
from blueclaw.store import hosts, identity, intake
from blueclaw.store.store import Store

MAX_BODY_BYTES = 16_000_000
MAX_HELD_BYTES = 32_000_000  # in all the requests that are being read or wait their turn
MAX_WAITING, MAX_RECORDS = 64, 20_000
READ_SECONDS = 30
RETRY_SOON = {"Retry-After": "1"}


class Receiver:
    """One thread decodes and commits, so memory holds one decoded request however many are sent."""

    def __init__(self, store: Store, access: Access) -> None:
        self._store, self._access = store, access
        self._writer = ThreadPoolExecutor(1)
        self._held = self._waiting = 0

    def routes(self) -> list[Route]:
        kinds = ("traces", "logs", "metrics", "events", "push")
        return [Route(f"/v1/{kind}", self._receive, methods=["POST"]) for kind in kinds]

    async def _receive(self, request: Request) -> Response:
        token = await run_in_threadpool(self._access.require, request, "ingest")
        kind = request.url.path.rpartition("/")[2]
        media_type, encoding = media_type_of(request), request.headers.get("content-encoding", "identity").lower()
        accepted = [MEDIA_TYPE] if kind == "push" else [PROTOBUF, JSON]
        if media_type not in accepted or encoding not in ("identity", "gzip", "deflate"):
            raise HTTPException(415, f"Send {' or '.join(accepted)}, plain or with gzip.")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _too_large()
        body = bytearray()
        self._waiting += 1
        try:
            await self._read(request, body)
            work = self._writer.submit(self._commit, kind, body, media_type, encoding != "identity", token.owner)
            rejected = await asyncio.wrap_future(work)
        finally:
            self._waiting, self._held = self._waiting - 1, self._held - len(body)
        if kind == "push":
            return Response(status_code=204)
        why = "A span needs a trace id and a span id."
        if media_type == JSON:
            return JSONResponse(
                {"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": why}} if rejected else {}
            )
        partly = {"rejected_spans": rejected, "error_message": why} if rejected else None
        return Response(ExportTraceServiceResponse(partial_success=partly).SerializeToString(), media_type=PROTOBUF)  # type: ignore[arg-type]

    async def _read(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._held += len(chunk)
                    if len(body) > MAX_BODY_BYTES:
                        raise _too_large()
                    if self._held > MAX_HELD_BYTES or self._waiting > MAX_WAITING:
                        raise HTTPException(429, "The server is busy.", RETRY_SOON)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The body did not arrive.") from None

    def _commit(self, kind: str, body: bytearray, media_type: str, compressed: bool, owner: str) -> int:
        """Returns the number of spans rejected."""
        try:
            data = _inflated(body) if compressed else bytes(body)
            if kind == "push":
                self._take_push(msgspec.msgpack.decode(data, type=Push), owner)
            elif kind == "events":
                self._store.append(_sdk_events(data), imported=True, owner=owner)
            elif kind != "metrics":
                signals = _signals(kind, media_type, data)
                self._store.append(mapping.translate(signals), imported=True, owner=owner)
                return signals.rejected
        except decode.TooMany:
            raise HTTPException(413, f"A request may have {MAX_RECORDS:,} spans or log records.") from None
        except (*BAD_DATA, zlib.error) as error:
            raise HTTPException(400, f"The body is not valid: {str(error)[:200]}") from None
        return 0

    def _take_push(self, push: Push, owner: str) -> None:
        store, arrivals = self._store, []
        for parcel in push.parcels:
            if not RUN_ID.fullmatch(parcel.run_id):
                raise ValueError(f"{parcel.run_id[:80]!r} cannot be a run id")
            checked({parcel.key: parcel.events})
        names = [[*intake.hashes_of(each.key, each.events), *each.hashes] for each in push.parcels]
        keepers = identity.keepers(store.db, [hashed for hashes in names for hashed in hashes])
        for parcel, hashes in zip(push.parcels, names, strict=True):
            found = {keepers[hashed] for hashed in hashes if hashed in keepers}
            # What the agent recorded straight into this store is sealed, and what was purged here stays purged.
            if None in found or (parcel.continues and not found):
                continue
            barred = (Judged, Acknowledged) if found - {owner} else ()  # only its owner speaks for a run
            events = [_without_process(event) for event in parcel.events if not isinstance(event, barred)]
            for arrival in intake.prepare({parcel.key: events}, store.redactor, None):
                arrivals.append(replace(arrival, hashes=[*arrival.hashes, *parcel.hashes], wanted_id=parcel.run_id))
        if arrivals:
            store.commit(arrivals, imported=True, owner=owner)
        if push.sessions is not None:
            hosts.keep(store.db, push.host, owner, store.redactor(push.sessions))


def _signals(kind: str, media_type: str, data: bytes) -> decode.Signals:
    if media_type == JSON:
        return decode.from_json(json.loads(data or b"{}"), MAX_RECORDS)
    return (decode.from_trace_protobuf if kind == "traces" else decode.from_log_protobuf)(data, MAX_RECORDS)


def _sdk_events(data: bytes) -> Batch:
    """A sender can add only to runs of the SDK."""
    batch = checked(msgspec.json.decode(data, type=Batch))
    if any(
        not key.startswith("sdk:") or any(event.shared or event.bare for event in events)
        for key, events in batch.items()
    ):
        raise ValueError("a run's key must begin with `sdk:`")
    return {
        key: [_without_process(event) for event in events if not isinstance(event, Alias | Judged | Acknowledged)]
        for key, events in batch.items()
    }


def _without_process(event: Event) -> Event:
    """A sender's process cannot be checked from here."""
    return replace(event, process=None) if isinstance(event, RunStarted) else event


def _inflated(body: bytearray) -> bytes:
    data, rest = b"", bytes(body)
    while rest:  # gzip allows several members
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        data += inflater.decompress(rest, MAX_BODY_BYTES + 1 - len(data))
        if len(data) > MAX_BODY_BYTES:
            raise _too_large()
        if not inflater.eof or len(rest) - len(inflater.unused_data) < len(rest) // 1000:
            raise ValueError("the compressed data is cut short, or in too many pieces")
        rest = inflater.unused_data
    return data


def _too_large() -> HTTPException:
    return HTTPException(413, f"A body may have {MAX_BODY_BYTES:,} bytes, before and after decompression.")
