"""OTLP over HTTP, the SDK's events, and the kill switch."""

import asyncio
import hmac
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from blueclaw.record.clock import iso
from blueclaw.record.events import Alias, Batch, RunStarted
from blueclaw.sources.files import BAD_DATA, checked
from blueclaw.sources.otlp import decode, mapping
from blueclaw.store import switches
from blueclaw.store.database import StoreError
from blueclaw.store.store import Store

MAX_BODY_BYTES = 16_000_000
MAX_HELD_BYTES = 32_000_000  # in all the requests that are being read or wait their turn
MAX_WAITING, MAX_RECORDS = 64, 20_000
READ_SECONDS = 30
PROTOBUF, JSON = "application/x-protobuf", "application/json"
RETRY_SOON = {"Retry-After": "1"}


class Receiver:
    """One thread decodes and commits, so memory holds one decoded request however many are sent."""

    def __init__(self, store: Store, token: str) -> None:
        self._store, self._authorization = store, f"bearer {token}".encode()
        self._writer = ThreadPoolExecutor(1)
        self._held = self._waiting = 0

    def app(self) -> Starlette:
        routes = [
            Route("/health", lambda _: JSONResponse({"status": "ok"})),
            Route("/api/models", self._models),
            *(
                Route(f"/v1/{kind}", self._receive, methods=["POST"])
                for kind in ("traces", "logs", "metrics", "events")
            ),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})

    def _authorize(self, request: Request) -> None:
        given = request.headers.get("authorization", "")
        # Claude Code sends OTEL_EXPORTER_OTLP_HEADERS without the decoding that OpenTelemetry specifies.
        scheme, _, token = (given if " " in given else unquote(given)).partition(" ")
        if not hmac.compare_digest(f"{scheme.lower()} {token.strip()}".encode(), self._authorization):
            raise HTTPException(401, "Send the header `Authorization: Bearer <token>`.", {"WWW-Authenticate": "Bearer"})

    def _models(self, request: Request) -> Response:
        self._authorize(request)
        changes = switches.current(self._store).values()
        return JSONResponse(
            [
                {
                    "model": s.model,
                    "state": "disabled" if s.disabled else "enabled",
                    "who": s.who,
                    "when": iso(s.at),
                    "why": s.why,
                }
                for s in changes
            ]
        )

    async def _receive(self, request: Request) -> Response:
        self._authorize(request)
        media_type, encoding = _media_type(request), request.headers.get("content-encoding", "identity").lower()
        if media_type not in (PROTOBUF, JSON) or encoding not in ("identity", "gzip", "deflate"):
            raise HTTPException(415, f"Send {PROTOBUF} or {JSON}, plain or with gzip.")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _too_large()
        body = bytearray()
        self._waiting += 1
        try:
            await self._read(request, body)
            kind = request.url.path.rpartition("/")[2]
            work = self._writer.submit(self._commit, kind, body, media_type, encoding != "identity")
            rejected = await asyncio.wrap_future(work)
        finally:
            self._waiting, self._held = self._waiting - 1, self._held - len(body)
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

    def _commit(self, kind: str, body: bytearray, media_type: str, compressed: bool) -> int:
        """Returns the number of spans rejected."""
        try:
            data = _inflated(body) if compressed else bytes(body)
            if kind == "metrics":
                return 0
            signals = decode.Signals() if kind == "events" else _signals(kind, media_type, data)
            self._store.append(_sdk_events(data) if kind == "events" else mapping.translate(signals), imported=True)
        except decode.TooMany:
            raise HTTPException(413, f"A request may have {MAX_RECORDS:,} spans or log records.") from None
        except (*BAD_DATA, zlib.error) as error:
            raise HTTPException(400, f"The body is not valid: {str(error)[:200]}") from None
        except StoreError as error:
            raise HTTPException(503, str(error), {"Retry-After": "10"}) from None
        return signals.rejected


def _signals(kind: str, media_type: str, data: bytes) -> decode.Signals:
    if media_type == JSON:
        return decode.from_json(json.loads(data or b"{}"), MAX_RECORDS)
    return (decode.from_trace_protobuf if kind == "traces" else decode.from_log_protobuf)(data, MAX_RECORDS)


def _sdk_events(data: bytes) -> Batch:
    """A sender can add only to runs of the SDK, and its process cannot be checked from here."""
    batch = checked(msgspec.json.decode(data, type=Batch))
    if any(not key.startswith("sdk:") or any(event.shared for event in events) for key, events in batch.items()):
        raise ValueError("a run's key must begin with `sdk:`")
    return {
        key: [replace(e, process=None) if isinstance(e, RunStarted) else e for e in events if not isinstance(e, Alias)]
        for key, events in batch.items()
    }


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


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _refusal(request: Request, error: Exception) -> Response:
    """OTLP asks for a google.rpc.Status, in the request's own encoding."""
    assert isinstance(error, HTTPException)
    message = error.detail.encode(errors="replace").decode()
    if _media_type(request) != PROTOBUF:
        return JSONResponse({"message": message}, error.status_code, error.headers)
    # Like Status, this message has its text in field 2.
    status = ExportTracePartialSuccess(error_message=message).SerializeToString()
    return Response(status, error.status_code, error.headers, PROTOBUF)
