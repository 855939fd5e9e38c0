"""How the server says no: a status, and a message in the request's own encoding."""

from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTracePartialSuccess
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from blueclaw.errors import UsageError
from blueclaw.record.redaction import encodable
from blueclaw.store.database import StoreError

PROTOBUF, JSON = "application/x-protobuf", "application/json"


def media_type_of(request: Request) -> str:
    """Return a request's content type, without its parameters."""
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def refusal(request: Request, error: Exception) -> Response:
    """Answer a request that has raised. A fault of the store is worth a retry, and bad input is not."""
    if not isinstance(error, HTTPException):
        is_ours = isinstance(error, StoreError)
        error = HTTPException(503, str(error), {"Retry-After": "2"}) if is_ours else HTTPException(400, str(error))
    message = encodable(error.detail)
    if media_type_of(request) != PROTOBUF:
        return JSONResponse({"message": message}, error.status_code, error.headers)
    # OTLP asks for a google.rpc.Status. Like that, this message has its text in field 2.
    status = ExportTracePartialSuccess(error_message=message).SerializeToString()
    return Response(status, error.status_code, error.headers, PROTOBUF)


REFUSALS: dict[Any, Any] = dict.fromkeys((HTTPException, StoreError, UsageError), refusal)
