"""Sorts what the SDKs raise into what the loop can do about it."""

import re
import time
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from blueclaw.record.events import ErrorClass, class_of_http_status

OVERFLOW = re.compile(
    r"prompt is too long|context[ _](length|window|size|limit)|too many (input )?tokens|request_too_large"
    r"|input is too long|exceeds the maximum number of tokens",
    re.I,
)
# An error that arrives inside a stream has a type but no status.
STATUS_OF_TYPE = {"rate_limit_error": 429, "rate_limit_exceeded": 429, "invalid_request_error": 400}


class Failure(Struct, frozen=True):
    message: str
    error_class: ErrorClass
    remedy: Literal["retry", "retry_briefly", "other_model", "compact", "none"]
    retry_after: float | None = None
    refused: bool = False  # the provider did no work, so it bills nothing


class StreamError(Exception):
    """An error event in a stream that the SDK passes on as an ordinary event."""

    def __init__(self, code: str | None, message: str) -> None:
        super().__init__(message)
        self.status_code, self.body = 200, {"code": code, "message": message}


CUT_SHORT = Failure("The stream ended before the reply did.", "network", "retry")


def classify(error: Exception) -> Failure:
    kinds = {kind.__name__ for cause in (error, error.__cause__) for kind in type(cause).__mro__}
    if kinds & {"ConnectError", "ConnectTimeout"}:
        url = getattr(getattr(error, "request", None), "url", None)
        place = f" to {url.netloc.decode()}" if url else ""
        return Failure(f"Cannot connect{place}: {error.__cause__ or error}", "network", "retry_briefly", refused=True)
    if any("Timeout" in kind for kind in kinds):
        return Failure("The request timed out.", "timeout", "retry")
    if getattr(error, "status_code", None) or getattr(error, "body", None):
        return _from_response(error)
    if kinds & {"APIConnectionError", "TransportError", "JSONDecodeError", "DecodingError", "ConnectionError"}:
        return Failure(f"The connection broke: {error.__cause__ or error}", "network", "retry")
    return Failure(f"{type(error).__name__}: {error}", "unknown", "none")


def _from_response(error: Any) -> Failure:
    body = getattr(error, "body", None)
    detail = body.get("error", body) if isinstance(body, dict) else body
    fields = detail if isinstance(detail, dict) else {"message": detail}
    message = str(fields.get("message") or error)[:1000]
    labels = [str(fields.get("code")), str(fields.get("type"))]
    status = getattr(error, "status_code", 200)
    in_stream = status == 200
    if in_stream:
        status = next((STATUS_OF_TYPE[label] for label in labels if label in STATUS_OF_TYPE), 500)
    text = f"Error in the stream: {message}" if in_stream else f"HTTP {status}: {message}"
    error_class = "rate_limit" if status == 529 or "overloaded_error" in labels else class_of_http_status(status)
    remedy: Any = "retry" if status in (408, 409, 429) or status >= 500 else "none"
    if status == 413 or (status != 429 and OVERFLOW.search(f"{message} {labels}")):
        remedy = "compact"
    elif "insufficient_quota" in labels:
        remedy = "other_model"
    return Failure(text, error_class, remedy, _retry_after(error), refused=not in_stream)


def _retry_after(error: Any) -> float | None:
    from email.utils import parsedate_to_datetime

    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
