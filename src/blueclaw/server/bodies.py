"""Reads and inflates the bodies of requests, within limits on their size and on the memory that they share."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_BODY_BYTES = 16_000_000
MAX_HELD_BYTES = 32_000_000  # in all the requests that are being read or wait their turn
MAX_WAITING = 64  # whole bodies
READ_SECONDS = 30
SLOW_SECONDS = 1  # a body that has taken longer than this gives way when memory is short


class _Upload:
    def __init__(self) -> None:
        self.body = bytearray()
        self.began = time.monotonic()
        self.deadline = asyncio.timeout(READ_SECONDS)
        self.gave_way = False


class Bodies:
    """The bodies in memory. A sender that stalls holds no place in the queue, and loses its memory to others."""

    def __init__(self) -> None:
        self._uploads: dict[_Upload, None] = {}  # still being read, oldest first
        self._held = self._waiting = 0

    @asynccontextmanager
    async def of(self, request: Request) -> AsyncIterator[bytearray]:
        """Read a request's body, and count it against the limits until the block ends."""
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _too_large()
        upload = _Upload()
        try:
            await self._read(request, upload)
            if self._waiting >= MAX_WAITING:
                raise _busy()
            self._waiting += 1
            try:
                yield upload.body
            finally:
                self._waiting -= 1
        finally:
            self._held -= len(upload.body)

    async def _read(self, request: Request, upload: _Upload) -> None:
        self._uploads[upload] = None
        try:
            async with upload.deadline:
                async for chunk in request.stream():
                    upload.body += chunk
                    self._held += len(chunk)
                    if len(upload.body) > MAX_BODY_BYTES:
                        raise _too_large()
                    if upload.gave_way or not self._has_room(upload):
                        raise _busy()
        except (TimeoutError, ClientDisconnect):
            raise _busy() if upload.gave_way else HTTPException(408, "The body did not arrive.") from None
        finally:
            del self._uploads[upload]

    def _has_room(self, needy: _Upload) -> bool:
        """Drop slow uploads, oldest first, until what is held fits the limit."""
        for upload in self._uploads:
            if self._held <= MAX_HELD_BYTES or upload is needy or time.monotonic() < upload.began + SLOW_SECONDS:
                break
            if upload.body and not upload.deadline.expired():
                self._held -= len(upload.body)
                upload.body, upload.gave_way = bytearray(), True
                upload.deadline.reschedule(0)
        return self._held <= MAX_HELD_BYTES


def inflated(body: bytearray) -> bytes:
    """Decompress gzip or deflate, up to the limit on a body's size."""
    data, rest = b"", bytes(body)
    while rest:  # gzip allows several members
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        data += inflater.decompress(rest, MAX_BODY_BYTES + 1 - len(data))
        if len(data) > MAX_BODY_BYTES:
            raise _too_large()
        if not inflater.eof or len(rest) - len(inflater.unused_data) < len(rest) // 1000:
            raise ValueError("the compressed data is cut short, or in too many pieces")
        rest = inflater.unused_data
    return data


def _too_large() -> HTTPException:
    return HTTPException(413, f"A body may have {MAX_BODY_BYTES:,} bytes, before and after decompression.")


def _busy() -> HTTPException:
    return HTTPException(429, "The server is busy.", {"Retry-After": "1"})
