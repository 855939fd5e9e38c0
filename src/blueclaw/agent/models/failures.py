"""Sorts what the SDKs raise into what the loop can do about it."""

import re
import time
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from blueclaw.record.events import ErrorClass, class_of_http_status
from blueclaw.record.responses import get

OVERFLOW = re.compile(
    r"prompt is too long|context[ _](length|window|size|limit)|too many (input )?tokens|request_too_large"
    r"|input is too long|exceeds the maximum number of tokens",
    re.I,
)
# An error that arrives inside a stream has a type but no status.
STATUS_OF_TYPE = {
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "insufficient_quota"), 429),
    **dict.fromkeys(("invalid_request_error", "invalid_prompt", "data_residency_mismatch"), 400),
    **dict.fromkeys(("bio_policy", "cyber_policy", "misalignment_policy_violation"), 400),
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "timeout_error": 504,
    **{str(status): status for status in range(400, 600)},  # gateways give the status as the code
}
OUT_OF_FUNDS = re.compile(r"insufficient_quota|(spend|usage)_limit_|billing_not_active|credit_balance")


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
    labels = [str(fields.get("code")), str(get(fields, "details", "error_code")), str(fields.get("type"))]
    status = getattr(error, "status_code", 200)
    in_stream = status == 200
    if in_stream:
        status = next((STATUS_OF_TYPE[label] for label in labels if label in STATUS_OF_TYPE), 500)
    text = f"Error in the stream: {message}" if in_stream else f"HTTP {status}: {message}"
    error_class = "rate_limit" if status == 529 or "overloaded_error" in labels else class_of_http_status(status)
    remedy: Any = "retry" if status in (408, 409, 429) or status >= 500 else "none"
    headers = get(error, "response", "headers") or {}
    told_not_to_retry = not in_stream and headers.get("x-should-retry") == "false"
    if status == 413 or (status != 429 and OVERFLOW.search(f"{message} {labels}")):
        remedy = "compact"
    elif status == 402 or any(map(OUT_OF_FUNDS.search, labels)) or (remedy == "retry" and told_not_to_retry):
        remedy = "other_model"
    return Failure(text, error_class, remedy, _retry_after(headers), refused=not in_stream)


def _retry_after(headers: Any) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
