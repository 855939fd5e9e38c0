"""Watches an HTTP response's body as the program reads it, and hands on the same bytes."""

import base64
import re
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from blueclaw.sdk.replies import StreamedReply
from blueclaw.sdk.safety import harmless

if TYPE_CHECKING:
    from blueclaw.sdk.calls import ModelCall

END_OF_EVENT = re.compile(rb"\r?\n\r?\n")
# Bedrock streams in frames: the frame's length, its headers' length, a checksum, the headers, the payload, a checksum.
FRAME_PRELUDE, FRAME_CHECKSUM = 12, 4


class WatchedBody:
    """Ends `call` with what the body holds, once that has been read, has broken or is closed.

    With `hide_usage`, the program is not shown the chunk that has only usage, which it did not ask for.
    """

    def __init__(self, response: Any, call: "ModelCall", hide_usage: bool = False) -> None:
        self._call, self._hide_usage = call, hide_usage
        kind = response.headers.get("content-type", "")
        self._has_frames = "amazon.eventstream" in kind
        self._is_stream = "event-stream" in kind
        self._reply, self._unparsed, self._is_reading = StreamedReply(), bytearray(), False
        self._iter_bytes, self._aiter_bytes = response.iter_bytes, response.aiter_bytes
        self._close, self._aclose = response.close, response.aclose
        response.iter_bytes, response.aiter_bytes = self._read, self._read_async
        response.close, response.aclose = self._closed, self._closed_async
        call.await_stream(self.end)

    def end(self, error: BaseException | None = None) -> None:
        """End the call with as much as has come."""
        with harmless:
            if self._is_stream or self._has_frames:
                response = self._reply.response()
                is_whole = self._reply.is_whole or bool(response.get("stop_reason"))
                self._call.end(response, error or self._reply.error, is_whole)
            else:
                self._call.end(None if error else parsed_json(self._unparsed), error)

    def _read(self, *arguments: Any, **named: Any) -> Iterator[bytes]:
        try:
            self._is_reading = True
            for data in self._iter_bytes(*arguments, **named):
                shown = self._take(data)
                self._call.save_if_due()
                self._is_reading = False
                yield shown
                self._is_reading = True
        except BaseException as error:
            self.end(None if isinstance(error, GeneratorExit) else error)
            raise
        finally:
            rest = self._finish_reading()
            self._call.save_if_due()
        if rest:
            yield rest

    async def _read_async(self, *arguments: Any, **named: Any) -> AsyncIterator[bytes]:
        try:
            self._is_reading = True
            async for data in self._aiter_bytes(*arguments, **named):
                shown = self._take(data)
                await self._call.save_if_due_async()
                self._is_reading = False
                yield shown
                self._is_reading = True
        except BaseException as error:
            self.end(None if isinstance(error, GeneratorExit) else error)
            self._call.save_if_due()
            raise
        rest = self._finish_reading()
        await self._call.save_if_due_async()
        if rest:
            yield rest

    def _closed(self) -> None:
        self._close()
        if not self._is_reading:  # the reading closes it too, before it has raised or flushed
            self.end()
            self._call.save_if_due()

    async def _closed_async(self) -> None:
        await self._aclose()
        if not self._is_reading:
            self.end()
            await self._call.save_if_due_async()

    def _take(self, data: bytes) -> bytes:
        """Read the events that these bytes complete. Return what the program is to see."""
        searched = max(0, len(self._unparsed) - 3)
        self._unparsed += data
        if self._has_frames:
            self._add_frames()
        shown = []
        while self._is_stream and (found := END_OF_EVENT.search(self._unparsed, searched)):
            event, searched = bytes(self._unparsed[: found.end()]), 0
            del self._unparsed[: len(event)]
            if not self._add(event):
                shown.append(event)
        return b"".join(shown) if self._hide_usage and self._is_stream else data

    def _add_frames(self) -> None:
        with harmless:
            while FRAME_PRELUDE < (size := int.from_bytes(self._unparsed[:4])) <= len(self._unparsed):
                start = FRAME_PRELUDE + int.from_bytes(self._unparsed[4:8])
                payload = parsed_json(self._unparsed[start : size - FRAME_CHECKSUM]) or {}
                del self._unparsed[:size]
                if "bytes" in payload:
                    self._reply.add(parsed_json(base64.b64decode(payload["bytes"])) or {})
                else:
                    self._reply.add({"error": payload})
            if self._reply.is_whole or self._reply.error:
                self.end()

    def _add(self, event: bytes) -> bool:
        """Return whether the event holds only usage."""
        with harmless:
            data = b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
            parsed = parsed_json(data) or {}
            self._reply.add(parsed)
            if self._reply.is_whole or self._reply.error or data == b"[DONE]":
                self.end()
            return bool(parsed.get("usage")) and parsed.get("choices") == []
        return False

    def _finish_reading(self) -> bytes:
        """Return any bytes that were held back."""
        rest = bytes(self._unparsed) if self._is_stream else b""
        if rest:
            self._add(rest)
        self._is_reading = False
        self.end()
        return rest if self._hide_usage else b""


def parsed_json(data: bytes | bytearray) -> dict[str, Any] | None:
    """Return the JSON object in `data`, or None if it is anything else."""
    try:
        return msgspec.json.decode(data, type=dict)
    except (msgspec.MsgspecError, UnicodeError):
        return None
