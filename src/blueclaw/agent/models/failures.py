"""Sorts what the SDKs raise into what the loop can do about it."""

import json
import re
import time
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from blueclaw.providers.responses import get
from blueclaw.record.events import ErrorClass, class_of_http_status

OVERFLOW = re.compile(
    r"prompt is too long|context[ _](length|window|size|limit)|too many (input )?tokens|request_too_large"
    r"|input is too long|exceeds the maximum number of tokens",
    re.I,
)
# The codes with which OpenAI and Azure refuse a request for what it says:
POLICY_CODES = ("invalid_prompt", "content_filter", "bio_policy", "cyber_policy", "misalignment_policy_violation")
# An error that arrives inside a stream has a type but no status.
STATUS_OF_TYPE = {
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "insufficient_quota"), 429),
    **dict.fromkeys(("invalid_request_error", "data_residency_mismatch", *POLICY_CODES), 400),
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "timeout_error": 504,
    **{str(status): status for status in range(400, 600)},  # gateways give the status as the code
}
OUT_OF_FUNDS = re.compile(
    r"insufficient_quota|(spend|usage)_limit_|billing_not_active|credit[_ ]balance|specified (\w+ )?API usage limits"
)


class Failure(Struct, frozen=True):
    """Why a model call failed, and what might help."""

    message: str
    error_class: ErrorClass
    remedy: Literal["retry", "retry_briefly", "other_model", "compact", "drop_turn", "none"]
    retry_after: float | None = None
    is_unbilled: bool = False  # the provider did no work
    is_internal: bool = False  # no failure that a server or the network is known to cause


class StreamError(Exception):
    """An error event in a stream that the SDK passes on as an ordinary event."""

    def __init__(self, body: object) -> None:
        """`body` is the error object, or just its message."""
        super().__init__(body)
        self.status_code, self.body = 200, body


class NotAStream(Exception):
    """A server answered with something else than events, such as a login page. It would do so again."""


class PromptTooLong(Exception):
    """A request was not sent, since it would not fit the model's window."""


BROKEN_CONNECTION = {"APIConnectionError", "RequestError", "JSONDecodeError", "DecodeError", "ConnectionError"}
CUT_SHORT = Failure("The stream ended before the reply did.", "network", "retry")


def classify(error: Exception) -> Failure:
    """Describe what a model call raised."""
    if isinstance(error, PromptTooLong):
        return Failure(str(error), "schema", "compact", is_unbilled=True)
    if isinstance(error, NotAStream):
        return Failure(str(error), "network", "other_model")
    kinds = {kind.__name__ for cause in (error, error.__cause__) for kind in type(cause).__mro__}
    if kinds & {"ConnectError", "ConnectTimeout"}:
        url = getattr(getattr(error, "request", None), "url", None)
        place = f" to {url.netloc.decode()}" if url else ""
        return Failure(
            f"Cannot connect{place}: {error.__cause__ or error}", "network", "retry_briefly", is_unbilled=True
        )
    if any("Timeout" in kind for kind in kinds):
        return Failure("The request timed out.", "timeout", "retry")
    if getattr(error, "status_code", None) or getattr(error, "body", None):
        return _from_response(error)
    if kinds & BROKEN_CONNECTION:
        return Failure(f"The connection broke: {error.__cause__ or error}", "network", "retry")
    return Failure(f"{type(error).__name__}: {error}", "unknown", "none", is_internal=True)


def _from_response(error: Any) -> Failure:
    body = getattr(error, "body", None)
    if isinstance(body, list) and body:  # Google's form
        body = body[0]
    detail = body.get("error", body) if isinstance(body, dict) else body
    fields = detail if isinstance(detail, dict) else {"message": detail}
    message = str(fields.get("message") or error)[:1000]
    if inner := _message_in(get(fields, "metadata", "raw")):  # OpenRouter's own message is "Provider returned error"
        message = f"{message.rstrip('.')} ({get(fields, 'metadata', 'provider_name') or 'upstream'}): {inner[:1000]}"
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
    if any(label in POLICY_CODES for label in labels):
        remedy = "drop_turn"
    elif status == 413 or (status != 429 and OVERFLOW.search(f"{message} {labels}")):
        remedy = "compact"
    elif status == 402 or OUT_OF_FUNDS.search(f"{message} {labels}") or (remedy == "retry" and told_not_to_retry):
        remedy = "other_model"
    return Failure(text, error_class, remedy, _retry_after(headers), is_unbilled=not in_stream)


def _message_in(error: Any) -> str:
    """The message of an error that a gateway passes on: text, an object, or an object as JSON text."""
    if isinstance(error, str):
        with suppress(ValueError, RecursionError):
            return _message_in(json.loads(error)) or error
        return error
    if isinstance(error, list) and error:
        return _message_in(error[0])
    if isinstance(error, dict):
        return next(filter(None, (_message_in(error.get(key)) for key in ("message", "error", "detail"))), "")
    return ""


def _retry_after(headers: Any) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
