"""Answers an editor's requests on standard input and output."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

from blueclaw import __version__
from blueclaw.acp.session import INTERNAL_ERROR, EditorSession
from blueclaw.acp.translate import mcp_entries
from blueclaw.agent.stop import STOPPING_SIGNALS
from blueclaw.errors import BlueclawError

CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
    session_capabilities=schema.SessionCapabilities(close=schema.SessionCloseCapabilities()),
)
AFTER_THE_RESPONSE_SECONDS = 0.05  # an editor drops updates for a session that it has not been told of


class Server:
    """The protocol's agent side."""

    def __init__(self, options: dict[str, Any]) -> None:
        """`options` are given to each `Conversation`."""
        self._options, self._own_variables = options, set(os.environ)
        self._sessions: dict[str, EditorSession] = {}
        self._opening = asyncio.Lock()
        self._folders: set[str] = set()  # of every session so far

    def on_connect(self, conn: acp.Client) -> None:
        """Take the connection to the editor."""
        self._editor = conn

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        """Say what the agent can do."""
        about = schema.Implementation(name="blueclaw", version=__version__)
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=CAPABILITIES, agent_info=about, auth_methods=[]
        )

    async def new_session(self, cwd: str, mcp_servers: Any = None, **_: Any) -> schema.NewSessionResponse:
        """Begin a conversation in a folder."""
        session = await self._open(cwd, mcp_servers, None)
        return schema.NewSessionResponse(session_id=session.id, modes=session.modes)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Any = None, **_: Any
    ) -> schema.LoadSessionResponse:
        """Go on with a recorded conversation, and show it so far."""
        await self.close_session(session_id)
        session = await self._open(cwd, mcp_servers, session_id)
        await asyncio.to_thread(session.show_earlier_turns)
        return schema.LoadSessionResponse(modes=session.modes)

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        """Switch between work and plan."""
        self._session(session_id).set_mode(mode_id)
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        """Run a turn."""
        with _as_request_errors():
            return schema.PromptResponse(stop_reason=await self._session(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        """Stop a session's turn."""
        if session_id in self._sessions:
            self._sessions[session_id].cancel()

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        """End a session, if it is open."""
        if session := self._sessions.pop(session_id, None):
            await session.close()
        return schema.CloseSessionResponse()

    async def close(self) -> None:
        """Stop every turn, so that its record is closed, and end every session."""
        await asyncio.gather(*map(self.close_session, list(self._sessions)))

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise acp.RequestError.session_not_found(session_id)
        return self._sessions[session_id]

    async def _open(self, cwd: str, mcp_servers: Any, resume: str | None) -> EditorSession:
        if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
            raise acp.RequestError.invalid_params({"cwd": "must be the absolute path of a folder"})
        options = self._options | {"resume": resume, "more_servers": mcp_entries(mcp_servers or [])}
        loop = asyncio.get_running_loop()
        async with self._opening:
            for name in set(os.environ) - self._own_variables:  # one project's .env must not hold in another
                del os.environ[name]
            self._folders.add(cwd)
            os.chdir(cwd)
            # A background process takes its settings from this one's folder and variables, which must be its own.
            for other in self._sessions.values():
                other.follows_up = len(self._folders) == 1
            with _as_request_errors():
                session = await asyncio.to_thread(EditorSession, self._editor, loop, Path(cwd), options)
            session.follows_up = len(self._folders) == 1
            self._sessions[session.id] = session
        loop.call_later(AFTER_THE_RESPONSE_SECONDS, loop.run_in_executor, None, session.list_commands)
        return session


@contextmanager
def _as_request_errors() -> Iterator[None]:
    """Put the reason for a failure where editors show it."""
    try:
        yield
    except BlueclawError as error:
        raise acp.RequestError(INTERNAL_ERROR, str(error)) from None


async def serve(options: dict[str, Any]) -> None:
    """Serve one editor, until it closes standard input or a signal comes."""
    server = Server(options)
    serving = asyncio.create_task(acp.run_agent(cast(acp.Agent, server)))
    for number in STOPPING_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with suppress(asyncio.CancelledError, ConnectionError):
            await serving
    finally:
        await server.close()
