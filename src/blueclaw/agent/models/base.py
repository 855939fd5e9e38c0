"""What the loop needs of a model, whoever serves it."""

from __future__ import annotations

import re
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.providers.responses import counted, get
from blueclaw.record.messages import Block, Json, Message, Text, Thinking, ToolCall, nests_too_deep
from blueclaw.record.usage import Usage

NOT_IN_NAMES = re.compile(r"[^\w-]", re.ASCII)  # of tools and calls, as the APIs allow them
LONGEST_NAME = 64


class ModelRequest(Struct, frozen=True):
    """What to send to a model."""

    messages: list[Message]
    purpose: str
    cache_points: tuple[int, ...] = ()  # the messages after which a prefix is worth caching
    masked_tokens: int = 0


class Endpoint(Struct, frozen=True):
    """Where a model is, and the settings to call it with."""

    provider: str
    model_id: str
    base_url: str | None
    api_key: str | None
    key_variable: str
    effort: str | None
    max_tokens: int | None
    timeout: float

    @property
    def name(self) -> str:
        """As in `provider/id`."""
        return f"{self.provider}/{self.model_id}"


class Draft:
    """A reply as it arrives, so that whatever came before a failure or an interrupt is still recorded."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.blocks: list[Block] = []
        self.usage: Usage | None = None
        self.cache_write_1h_tokens = self.web_searches = 0
        self.has_final_count = False  # the stream got as far as the count of the whole reply
        self.variant: dict[str, str] = {}
        self.served_model: str | None = None
        self.stop_reason: str | None = None
        self.sent = False
        self.response: Any = None
        self.characters = 0  # of text, reasoning and arguments so far
        self.progressed_at = time.monotonic()  # pings and empty chunks are no progress
        self._on_text = on_text
        self._text: list[str] = []
        self._abandoned = self._lacks_a_count = False

    @property
    def reply(self) -> tuple[Block, ...]:
        """The blocks so far, with the text that is still being written."""
        text = "".join(self._text)
        blocks = [*self.blocks, Text(text)] if text.strip() else self.blocks
        return tuple(replace(b, text=whole_characters(b.text)) if isinstance(b, Text | Thinking) else b for b in blocks)

    @property
    def usage_is_whole(self) -> bool:
        """Whether `usage` counts all that the call used."""
        return self.usage is not None and self.has_final_count and not self._lacks_a_count

    def received(self, chunk: str) -> str:
        """Count a piece of the reply as progress, and return it."""
        self.ensure_wanted()
        if chunk:
            self.characters, self.progressed_at = self.characters + len(chunk), time.monotonic()
        return chunk

    def add_text(self, chunk: str) -> None:
        """Add to the text that is being written, and show it."""
        if self.received(chunk):
            self._text.append(chunk)
            self._on_text(chunk)

    def end_text(self) -> None:
        """Make a block of the text so far."""
        self.blocks, self._text = list(self.reply), []

    def count(self, usage: Any) -> None:
        """Take an API's `usage` as the count so far. One that cannot be true leaves the count unknown."""
        fields = counted(usage)
        self.usage, self._lacks_a_count = fields["usage"], fields.get("usage_partial", False)
        self.cache_write_1h_tokens = fields.get("cache_write_1h_tokens", 0)
        self.web_searches = fields.get("web_searches", 0)

    def ensure_wanted(self) -> None:
        """Raise if the reply has been abandoned, so that the thread which reads it ends."""
        if self._abandoned:
            raise ConnectionAbortedError

    def abandon(self) -> None:
        """Hang up, so that the provider stops generating and billing."""
        self._abandoned = True
        with suppress(AttributeError, KeyError, OSError):
            if not self.response.is_closed:
                self.response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)


class Model(ABC):
    """One model behind one protocol."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.effort: str | None = None  # what is really sent: None for a model that has no such setting
        self.window: int | None = None  # in tokens, after `load`, where only the server knows it

    @abstractmethod
    def load(self) -> Any:
        """Import the SDK and return its client. Any thread may call this ahead of time."""

    @abstractmethod
    def complete(self, request: ModelRequest, draft: Draft) -> None:
        """Stream a reply into the draft. Its stop reason stays None if the stream ends early."""


def text_at(value: Any, *path: str) -> str:
    """The text at this path in a server's data. Anything else there, or nothing, counts as empty."""
    found = get(value, *path)
    return found if isinstance(found, str) else ""


def list_at(value: Any, *path: str) -> list[Any]:
    """The list at this path in a server's data. Anything else there, or nothing, counts as empty."""
    found = get(value, *path)
    return found if isinstance(found, list) else []


def tool_call(id: str, name: str, arguments: str, extra: Json | None = None) -> ToolCall:
    """A call as the model sent it, but with a name and id that every API takes back in the history."""
    id, name = whole_characters(id), NOT_IN_NAMES.sub("_", name)[:LONGEST_NAME] or "unnamed"
    arguments = whole_characters(arguments)
    try:
        parsed = msgspec.json.decode(arguments.strip() or "{}", type=dict)
    except (msgspec.MsgspecError, RecursionError):
        parsed = None
    if parsed is None or nests_too_deep(parsed):
        return ToolCall(id, name, malformed=arguments, extra=extra)
    return ToolCall(id, name, parsed, extra=extra)


def whole_characters(text: str) -> str:
    """Join surrogate pairs that a stream split, and replace halves that have no partner."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
