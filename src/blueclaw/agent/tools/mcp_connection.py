"""One connection to an MCP server, over stdio, streamable HTTP or SSE, which is renewed when it ends."""

from __future__ import annotations

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import IO, Any
from urllib.parse import urlsplit

import httpx2
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from blueclaw.config.agent import McpServer
from blueclaw.config.settings import Settings
from blueclaw.record.messages import Json

LARGEST_EVENT = 32_000_000
REFUSALS = (401, 403)
# Without these, a server behind a company's proxy can fetch nothing, not even its own package.
NETWORK_VARIABLE = re.compile(
    r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL|AWS)_CA_BUNDLE|NODE_(EXTRA_CA_CERTS|USE_SYSTEM_CA)|GIT_SSL_CAINFO|DENO_CERT"
    r"|PIP_CERT|UV_(NATIVE_TLS|SYSTEM_CERTS)|NPM_CONFIG_CAFILE|(HTTPS?|ALL|NO)_PROXY",
    re.I,
)
START_IT = "Start the server or correct its entry. If it is only slow, raise timeouts.mcp_connect_s."
GIVE_A_TOKEN = "Begin its entry with a valid token, as in: mcp:Authorization='Bearer $TOKEN' https://…"


class Unavailable(Exception):
    """A server cannot be used. `fix` says what to do about that."""

    def __init__(self, problem: str, fix: str = START_IT) -> None:
        super().__init__(problem)
        self.fix = fix


class Connection:
    """The connection to one server. All its methods run on one event loop."""

    def __init__(self, server: McpServer, settings: Settings) -> None:
        self.name = server.name
        self._server, self._unset = server.expanded({**settings.dotenv, **os.environ})
        self._settings = settings
        self._ready: asyncio.Future[tuple[Any, list[Any]]] | None = None
        self._holders: dict[asyncio.Task[None], asyncio.Event] = {}  # each keeps one client open until its event
        self._status = 0  # of the latest HTTP response

    async def open(self) -> tuple[Any, list[Any]]:
        """The client and the server's tools. Connects unless it is connected. Raises `Unavailable`."""
        if self._ready is None:
            self._ready, done = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._holders[asyncio.create_task(self._hold(self._ready, done))] = done
        ready = self._ready
        try:
            return await asyncio.shield(ready)
        except Unavailable:
            self._drop(ready)
            raise

    async def call(self, name: str, arguments: Json) -> Any:
        """Call a tool. If the connection has ended, renew it, but never send again what the server may have run."""
        for is_last in (False, True):
            (client, _), ready = await self.open(), self._ready
            has_waited = asyncio.Event()
            asyncio.get_running_loop().call_soon(has_waited.set)
            try:
                return await client.call_tool(name, arguments)
            except MCPError as error:
                if self._status in REFUSALS:
                    raise self._refused() from None
                is_closed = isinstance(error, ConnectionClosedError)
                # Servers on older SDKs answer an unknown session with a 400 in place of a 404.
                is_expired = isinstance(error, SessionNotFoundError) or (self._status == 400 and not is_closed)
                if is_closed or is_expired:
                    self._drop(ready)
                if is_last or not (is_expired or (is_closed and not has_waited.is_set())):
                    raise

    async def close(self) -> None:
        """End the connection, and the server's process."""
        if self._ready and not self._ready.done():
            for holder in self._holders:
                holder.cancel()
        self._drop(self._ready)
        await asyncio.gather(*self._holders, return_exceptions=True)

    def _drop(self, ready: object) -> None:
        if ready is self._ready:
            self._ready = None
            for done in self._holders.values():
                done.set()

    async def _hold(self, ready: asyncio.Future[Any], done: asyncio.Event) -> None:
        """Connect, report through `ready`, and keep the client open. One task must both enter and leave it."""
        seconds = self._settings.config.timeouts.mcp_connect_s
        # Ending a process takes a while, and nobody need wait for that.
        asyncio.get_running_loop().call_later(seconds, _fail, ready, Unavailable(f"no answer in {seconds:g} s"))
        self._status = 0
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(seconds + 0.01) as limit:
                    await self._try_each_way(self._transports(log), ready, done, limit)
            except Exception as error:
                log.seek(0)
                said = log.read()[-2000:].strip().splitlines()
                problem = f"{describe(error)} ({said[-1]})" if said else describe(error)
                _fail(ready, error if isinstance(error, Unavailable) else Unavailable(problem))
            finally:
                _fail(ready, Unavailable("the conversation has ended"))
                self._drop(ready)

    async def _try_each_way(
        self,
        transports: list[Callable[[], Any]],
        ready: asyncio.Future[Any],
        done: asyncio.Event,
        limit: asyncio.Timeout,
    ) -> None:
        """The older handshake comes first, since the newer one's probe ends a server on SDK 1.9.0 or before."""
        errors = []
        for transport in transports:
            for mode in ("legacy", "auto"):
                try:
                    async with Client(transport(), mode=mode) as client:
                        offered = await _all_tools(client)
                        if not ready.done():
                            limit.reschedule(None)
                            ready.set_result((client, offered))
                            await done.wait()
                except Exception as error:
                    errors.append(_innermost(error))
                if ready.done():
                    return
                if self._status in REFUSALS:
                    raise self._refused()
                if not isinstance(errors[-1], MCPError) or isinstance(errors[-1], ConnectionClosedError):
                    break
        raise errors[0]

    def _transports(self, log: IO[str]) -> list[Callable[[], Any]]:
        server = self._server
        if url := server.url:
            if self._unset:
                raise Unavailable(f"{self._unset[0]} is not set", "Set it in the environment or in .env.")
            both = [lambda: self._streamable(url), lambda: self._sse(url)]
            return both[::-1] if urlsplit(url).path.rstrip("/").endswith("/sse") else both
        command, *arguments = map(os.path.expanduser, server.words)
        variables = {name: value for name, value in os.environ.items() if NETWORK_VARIABLE.fullmatch(name)}
        program = StdioServerParameters(
            command=command, args=arguments, env=variables | server.values, cwd=self._settings.project
        )
        return [lambda: stdio_client(program, errlog=log)]  # type: ignore[arg-type]

    @asynccontextmanager
    async def _streamable(self, url: str) -> AsyncIterator[Any]:
        async with (
            self._http_client() as http,
            streamable_http_client(url, http_client=http, max_sse_event_size=LARGEST_EVENT) as streams,
        ):
            yield streams

    def _sse(self, url: str) -> Any:
        return sse_client(url, httpx_client_factory=self._http_client, max_sse_event_size=LARGEST_EVENT)

    def _http_client(self, *_: object, **__: object) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST" or not self._status:
                self._status = response.status_code

        timeout = httpx2.Timeout(30, read=None)  # each call has its own limit
        return httpx2.AsyncClient(headers=self._server.values, timeout=timeout, event_hooks={"response": [note_status]})

    def _refused(self) -> Unavailable:
        what = "did not accept the token" if self._server.values else "wants a token"
        return Unavailable(f"it {what} (HTTP {self._status})", GIVE_A_TOKEN)


async def _all_tools(client: Any) -> list[Any]:
    """Every page of the server's tools. A cursor that comes a second time ends the list."""
    tools: dict[str, Any] = {}
    seen: set[str | None] = set()
    cursor = None
    while cursor not in seen:
        seen.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor or None
    return list(tools.values())


def describe(error: BaseException) -> str:
    """One line on what went wrong."""
    error = _innermost(error)
    return (str(error) or type(error).__name__).splitlines()[0]


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _fail(ready: asyncio.Future[Any], error: Exception) -> None:
    with suppress(asyncio.InvalidStateError):
        ready.set_exception(error)
