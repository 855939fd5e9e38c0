"""What the loop needs of a model, whoever serves it."""

from __future__ import annotations

import atexit
import gc
import importlib
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from blueclaw.record.messages import Block, Json, Message, Text, ToolCall, nests_too_deep
from blueclaw.record.usage import Usage

CONNECT_SECONDS = 10


class Request(Struct, frozen=True):
    messages: list[Message]
    purpose: str
    cache_points: tuple[int, ...] = ()  # the messages after which a prefix is worth caching
    masked_tokens: int = 0


class Endpoint(Struct, frozen=True):
    provider: str
    model_id: str
    base_url: str | None
    api_key: str | None
    key_variable: str
    effort: str | None
    max_tokens: int | None
    timeout: float


class Draft:
    """A reply as it arrives, so that whatever came before a failure or an interrupt is still recorded."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.blocks: list[Block] = []
        self.usage: Usage | None = None
        self.cache_write_1h_tokens = self.web_searches = 0
        self.variant: dict[str, str] = {}
        self.served_model: str | None = None
        self.stop_reason: str | None = None
        self.sent = False
        self.response: Any = None
        self._on_text = on_text
        self._text: list[str] = []
        self._abandoned = False

    def add_text(self, chunk: str) -> None:
        self.ensure_wanted()
        self._text.append(chunk)
        self._on_text(chunk)

    def end_text(self) -> None:
        self.blocks, self._text = list(self.reply), []

    @property
    def reply(self) -> tuple[Block, ...]:
        text = whole_characters("".join(self._text))
        return (*self.blocks, Text(text)) if text.strip() else tuple(self.blocks)

    def ensure_wanted(self) -> None:
        if self._abandoned:
            raise ConnectionAbortedError

    def abandon(self) -> None:
        """Hangs up, so that the provider stops generating and billing."""
        self._abandoned = True
        with suppress(AttributeError, KeyError, OSError):
            if not self.response.is_closed:
                self.response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)


class Model(Protocol):
    endpoint: Endpoint
    effort: str | None  # what is really sent: None for a model that has no such setting

    def load(self) -> None:
        """Imports the SDK. Any thread may call this ahead of time."""

    def complete(self, request: Request, draft: Draft) -> None:
        """Streams a reply into the draft. Its stop reason stays None if the stream ends early."""


def tool_call(id: str, name: str, arguments: str, extra: Json | None = None) -> ToolCall:
    arguments = whole_characters(arguments)
    try:
        parsed = msgspec.json.decode(arguments.strip() or "{}", type=dict)
    except (msgspec.MsgspecError, RecursionError):
        parsed = None
    if parsed is None or nests_too_deep(parsed):
        return ToolCall(id, name, malformed=arguments, extra=extra)
    return ToolCall(id, name, parsed, extra=extra)


def whole_characters(text: str) -> str:
    """Joins surrogate pairs that a stream split, and replaces halves that have no partner."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


_importing = threading.Lock()
_imported: dict[str, Any] = {}


def import_heavy(name: str) -> Any:
    """The SDKs make so many long-lived objects that collecting garbage meanwhile costs a third more."""
    if name not in _imported:
        with _importing:
            gc.disable()
            try:
                _imported[name] = importlib.import_module(name)
            finally:
                gc.freeze()
                gc.enable()
    return _imported[name]


_clients: dict[tuple[object, ...], Any] = {}
atexit.register(_clients.clear)  # any later, their finalisers print tracebacks


def sdk_client(module: str, class_name: str, endpoint: Endpoint) -> Any:
    """One client, and so one pool of connections, for each address and key. Retries are the loop's job."""
    sdk = import_heavy(module)
    key = (module, endpoint.base_url, endpoint.api_key, endpoint.timeout)
    with _importing:
        if key not in _clients:
            _clients[key] = getattr(sdk, class_name)(
                api_key=endpoint.api_key,
                base_url=endpoint.base_url,
                max_retries=0,
                timeout=sdk.Timeout(endpoint.timeout, connect=min(CONNECT_SECONDS, endpoint.timeout)),
            )
    return _clients[key]


def post_streaming(client: Any, path: str, body: Json, stream_type: Any, draft: Draft, **options: object) -> Any:
    """The SDKs' `create` copies and encodes the whole history in Python, which would be most of a long run's time."""
    content = msgspec.json.encode(body | {"stream": True})
    draft.ensure_wanted()
    draft.sent = True
    stream = client.post(path, cast_to=object, content=content, options=options, stream=True, stream_cls=stream_type)
    draft.response = stream.response
    return stream
