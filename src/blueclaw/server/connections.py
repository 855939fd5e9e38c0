"""Keeps connections that send nothing from using up the server's file descriptors."""

from __future__ import annotations

import asyncio
import resource
from contextlib import suppress
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

IDLE_SECONDS = 10
MOST_CONNECTIONS = 4096


def connection_limit() -> int:
    """Return how many connections this process can hold, after raising its limit of open files where it may."""
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MOST_CONNECTIONS
    if ceiling != resource.RLIM_INFINITY:
        wanted = min(wanted, ceiling)
    if 0 <= allowed < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
        wanted = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return wanted // 2  # the rest are for the store, and for connections that have only just been accepted


def limited_protocol(limit: int) -> type[asyncio.Protocol]:
    """Make an HTTP protocol that closes idle connections, and makes room for a new one when `limit` are open."""
    connections: dict[Limited, None] = {}  # the one that has been silent longest comes first

    class Limited(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._idle_timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)
            connections[self] = None
            if len(connections) > limit:
                unfinished = (each for each in connections if each.conn.their_state in (h11.IDLE, h11.SEND_BODY))
                quietest = next(unfinished)  # at worst, this one
                del connections[quietest]
                quietest.transport.abort()

        def data_received(self, data: bytes) -> None:
            if self in connections:
                connections[self] = connections.pop(self)
            super().data_received(data)

        def connection_lost(self, exc: Exception | None) -> None:
            connections.pop(self, None)
            self._idle_timer.cancel()
            super().connection_lost(exc)

        def _close_if_idle(self) -> None:
            """Close a connection with no request under way. Uvicorn's own timer starts only after a first answer."""
            if self.timeout_keep_alive_task is None and (self.cycle is None or self.cycle.response_complete):
                self.transport.close()
            else:
                self._idle_timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    return Limited
