"""Tools from MCP servers."""

from __future__ import annotations

import asyncio
import base64
import logging
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from blueclaw.agent.images import image_of
from blueclaw.agent.models.base import LONGEST_NAME, NOT_IN_NAMES
from blueclaw.agent.models.sdk import import_heavy
from blueclaw.agent.tools.base import Scope, Tool, ToolError
from blueclaw.config.agent import McpServer
from blueclaw.config.settings import Settings
from blueclaw.record.events import StepEnded
from blueclaw.record.messages import Image, Json, ToolSpec

if TYPE_CHECKING:
    from blueclaw.agent.tools.mcp_connection import Connection, Unavailable

T = TypeVar("T")
CLOSE_SECONDS = 5
COMBINATORS = ("anyOf", "oneOf", "allOf")
NOT_AT_THE_TOP = (*COMBINATORS, "not", "enum")


class McpServers:
    """Connects to all the servers at once, on an event loop of its own."""

    def __init__(self, entries: list[str], settings: Settings) -> None:
        self._seconds = settings.config.timeouts.mcp_call_s
        self._mcp = import_heavy("blueclaw.agent.tools.mcp_connection")
        for name in ("mcp", "client", "asyncio"):  # failures are reported by server name, not as tracebacks
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._connections: dict[str, Connection] = {
            entry: self._mcp.Connection(McpServer.parse(entry), settings) for entry in entries
        }
        self._opening = {entry: self._start(connection.open()) for entry, connection in self._connections.items()}

    def tools(self, taken: set[str]) -> tuple[list[Tool], dict[str, Unavailable]]:
        """Wait for every server. Returns their tools, named apart from `taken`, and the problem of each other entry."""
        tools, problems, taken = [], {}, set(taken)
        for number, (entry, opening) in enumerate(self._opening.items(), 1):
            try:
                _, offered = opening.result()
            except self._mcp.Unavailable as problem:
                problems[entry] = problem
                continue
            for remote in offered:
                name = NOT_IN_NAMES.sub("_", remote.name)[:LONGEST_NAME]
                while name in taken:
                    name = f"mcp{number}_{name}"[:LONGEST_NAME]
                taken.add(name)
                tools.append(self._tool(self._connections[entry], remote, name))
        return tools, problems

    def close(self) -> None:
        """End every connection, and the processes of the servers."""
        for closing in [self._start(connection.close()) for connection in self._connections.values()]:
            with suppress(Exception):
                closing.result(CLOSE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _tool(self, connection: Connection, remote: Any, name: str) -> Tool:
        def call(arguments: Json, scope: Scope) -> StepEnded:
            pending = self._start(connection.call(remote.name, arguments))
            try:
                result = scope.stop.call(pending.result, self._seconds)
            except TimeoutError:
                raise ToolError(f"{connection.name} gave no answer in {self._seconds:g} s.", "timeout") from None
            except Exception as error:
                scope.stop.check()
                raise ToolError(f"{connection.name} failed: {self._mcp.describe(error)}", "network") from None
            finally:
                pending.cancel()
            text, images = _content(result)
            if result.is_error:
                raise ToolError("The tool reported an error.", "unknown", text)
            return StepEnded(at=0, status="success", output=text, images=images)

        read_only = bool(remote.annotations and remote.annotations.read_only_hint)
        return Tool(_spec(name, remote.description or name, remote.input_schema), call, read_only, remote=True)


def _spec(name: str, description: str, schema: Json) -> ToolSpec:
    """A tool in a form that the models' APIs take: they refuse some schemas that MCP allows."""
    rules = {key: schema[key] for key in NOT_AT_THE_TOP if key in schema}
    properties: Json = {}
    for part in (*(branch for key in COMBINATORS for branch in rules.get(key) or ()), schema):
        for key, value in (part.get("properties") or {}).items() if isinstance(part, dict) else ():
            differs = part is not schema and properties.get(key, value) != value
            properties[key] = {"anyOf": [properties[key], value]} if differs else value
    if rules:
        description += f"\n\nThe arguments must also match: {msgspec.json.encode(rules).decode()}"
    plain = {key: value for key, value in schema.items() if key not in rules}
    return ToolSpec(name, description, {**plain, "type": "object", "properties": properties})


def _content(result: Any) -> tuple[str, tuple[Image, ...]]:
    """A result's text, with its structured content unless the text repeats that, and its images."""
    texts, images = [], []
    for item in result.content:
        part = getattr(item, "resource", item)
        if (text := getattr(part, "text", None)) is not None:
            texts.append(text)
            continue
        try:
            image = image_of(base64.b64decode(getattr(part, "data", None) or getattr(part, "blob", "")))
        except (ToolError, ValueError) as error:
            texts.append(f"[{item.type} left out: {error}]")
            continue
        texts.append(str(getattr(part, "uri", f"[{item.type}]")))
        if image:
            images.append(image)
    structured = result.structured_content
    if structured is not None and not _repeats(texts, structured):
        texts.append(msgspec.json.encode(structured).decode())
    return "\n".join(filter(None, texts)), tuple(images)


def _repeats(texts: list[str], structured: Any) -> bool:
    """Whether the texts hold the same data. Python's SDK wraps a plain value or a list as `result`."""
    values = []
    for text in texts:
        try:
            values.append(msgspec.json.decode(text))
        except (ValueError, RecursionError):
            values.append(text)
    forms = [*values, *texts, values, texts]
    return bool(texts) and any(structured in (form, {"result": form}) for form in forms)
