"""Tools from MCP servers, over stdio, streamable HTTP or SSE."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import shlex
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from string import Template
from typing import IO, Any
from urllib.parse import urlsplit

import msgspec

from blueclaw.agent.models.sdk import import_heavy
from blueclaw.agent.tools.base import Scope, Tool, ToolError
from blueclaw.config.settings import Settings
from blueclaw.record.messages import Json, ToolSpec

CLOSE_SECONDS = 5
NOT_IN_NAMES = re.compile(r"[^\w-]", re.ASCII)
COMBINATORS = ("anyOf", "oneOf", "allOf")
NOT_AT_THE_TOP = (*COMBINATORS, "not", "enum")


class McpServers:
    """Connects to all of them at once, on an event loop of its own."""

    def __init__(self, entries: list[str], settings: Settings) -> None:
        self._settings, self._timeouts = settings, settings.config.timeouts
        self._sdk = import_heavy("mcp")
        for name in ("mcp", "client", "asyncio"):  # failures are reported by server name, not as tracebacks
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._ready: dict[str, Future[tuple[Any, list[Any]]]] = {entry: Future() for entry in entries}
        self._tasks = [asyncio.run_coroutine_threadsafe(self._serve(entry), self._loop) for entry in self._ready]

    def tools(self, taken: set[str]) -> tuple[list[Tool], dict[str, str]]:
        """Waits for every server. Returns their tools, and what went wrong with each of the others."""
        tools, problems, taken = [], {}, set(taken)
        for number, (entry, ready) in enumerate(self._ready.items(), 1):
            if error := ready.exception():
                problems[entry] = str(error)
                continue
            client, offered = ready.result()
            for remote in offered:
                name = NOT_IN_NAMES.sub("_", remote.name)[:64]
                while name in taken:
                    name = f"mcp{number}_{name}"[:64]
                taken.add(name)
                tools.append(self._tool(entry, client, remote, name))
        return tools, problems

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        for task, ready in zip(self._tasks, self._ready.values(), strict=True):
            if not ready.done():
                task.cancel()
            with suppress(Exception):
                task.result(CLOSE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _serve(self, entry: str) -> None:
        ready, seconds = self._ready[entry], self._timeouts.mcp_connect_s
        too_slow = self._loop.call_later(seconds, _fail, ready, f"no answer in {seconds:g} s")
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            problem = ""
            try:
                async with asyncio.timeout(seconds + 0.01) as limit:
                    for transport in self._transports(entry.removeprefix("mcp:"), log):
                        try:
                            return await self._hold(transport(), ready, limit)
                        except Exception as error:
                            problem = problem or _innermost(error)
                        if ready.done():
                            return None
            except Exception as error:
                problem = _innermost(error)
            too_slow.cancel()
            log.seek(0)
            said = log.read()[-2000:].strip().splitlines()
            return _fail(ready, f"{problem} ({said[-1]})" if said else problem)

    async def _hold(self, transport: Any, ready: Future[Any], limit: asyncio.Timeout) -> None:
        async with self._sdk.Client(transport) as client:
            page = await client.list_tools()
            offered = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                offered += page.tools
            if not ready.done():
                limit.reschedule(None)
                ready.set_result((client, offered))
                await self._closing.wait()

    def _transports(self, target: str, log: IO[str]) -> list[Any]:
        from mcp.client.sse import sse_client
        from mcp.client.stdio import StdioServerParameters, stdio_client

        if target.lower().startswith(("http://", "https://")):
            both = [lambda: target, lambda: sse_client(target, sse_read_timeout=86_400)]
            return both[::-1] if urlsplit(target).path.rstrip("/").endswith("/sse") else both
        words, variables = _command(target, {**self._settings.dotenv, **os.environ})
        server = StdioServerParameters(command=words[0], args=words[1:], env=variables, cwd=self._settings.project)
        return [lambda: stdio_client(server, errlog=log)]  # type: ignore[arg-type]

    def _tool(self, entry: str, client: Any, remote: Any, name: str) -> Tool:
        seconds = self._timeouts.mcp_call_s

        def call(arguments: Json, scope: Scope) -> str:
            pending = asyncio.run_coroutine_threadsafe(client.call_tool(remote.name, arguments), self._loop)
            try:
                result = scope.stop.call(pending.result, seconds)
            except TimeoutError:
                raise ToolError(f"{entry} gave no answer in {seconds:g} s.", "timeout") from None
            except Exception as error:
                scope.stop.check()
                raise ToolError(f"{entry} failed: {_innermost(error)}", "network") from None
            finally:
                pending.cancel()
            if result.is_error:
                raise ToolError("The tool reported an error.", "unknown", _text(result))
            return _text(result)

        read_only = bool(remote.annotations and remote.annotations.read_only_hint)
        return Tool(_spec(name, remote.description or name, remote.input_schema), call, read_only, remote=True)


def _spec(name: str, description: str, schema: Json) -> ToolSpec:
    """MCP allows schemas for which the models' APIs refuse the whole request. The server checks the arguments."""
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


def _command(text: str, known: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """A server gets no keys unless its entry begins with `NAME=value` or `NAME=$VARIABLE`."""
    words, variables = shlex.split(text), {}
    while len(words) > 1 and (assignment := re.fullmatch(r"(\w+)=(.*)", words[0])):
        variables[assignment[1]] = Template(assignment[2]).safe_substitute(known)
        del words[0]
    return [os.path.expanduser(word) for word in words], variables


def _fail(ready: Future[Any], problem: str) -> None:
    if not ready.done():
        ready.set_exception(ConnectionError(problem))


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__).splitlines()[0]


def _text(result: Any) -> str:
    parts = [
        getattr(getattr(item, "resource", item), "text", None) or str(getattr(item, "uri", f"[{item.type}]"))
        for item in result.content
        if getattr(item, "text", None) != ""
    ]
    if not parts and result.structured_content is not None:
        return msgspec.json.encode(result.structured_content).decode()
    return "\n".join(parts)
