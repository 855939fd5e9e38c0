"""The part of a source that all histories in JSON Lines share: reading on from a cursor, a line at a time."""

from __future__ import annotations

import os
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Protocol
from zlib import crc32

import msgspec
from msgspec import Struct

from blueclaw.sources.base import AgentSource, ReadResult, Unreadable

MAX_LINE_BYTES, CHUNK_BYTES = 50_000_000, 4_000_000
MAX_DOCUMENT_BYTES, MAX_DECOMPRESSED_BYTES = 500_000_000, 4_000_000_000
CHECKED_BYTES, HEAD_BYTES, BUFFER_BYTES = 2000, 64_000, 256_000
HALF_A_CHARACTER = rb"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\\\|(\\u[dD][89a-fA-F]..)"
BAD_DATA = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, msgspec.MsgspecError)


class LineReader(Protocol):
    """Translates one file's lines. It is a msgspec Struct, whose fields are kept in the cursor between reads."""

    def take(self, line: bytes, result: ReadResult) -> None:
        """Add one line's events. A line that raises one of BAD_DATA counts as damaged."""

    def pause(self, result: ReadResult) -> None:
        """Report how things stand, since no more lines may come."""


class Cursor(Struct):
    """How far a file has been read."""

    reader: Any
    offset: int = 0
    checksum: int = 0  # of the bytes just before the offset, which tells growth from a rewrite


class JsonLinesSource(AgentSource):
    """A source whose files only grow, by one JSON value a line."""

    @abstractmethod
    def new_reader(self, path: Path, midway: bool = False) -> LineReader:
        """Return a reader for a file's first line or, with `midway`, for any later line."""

    def read(self, path: Path, cursor: bytes | None) -> Iterator[ReadResult]:
        with opened(path) as file:
            yield from _results(file, _resumed(file, cursor, self.new_reader(path)))

    def checkout_of(self, path: str) -> str | None:
        with suppress(OSError, ValueError), open(path, "rb") as file:
            head = file.read(HEAD_BYTES)
            if re.search(rb'"(gitB|b)ranch": ?"(?!HEAD"|")', head) and (
                found := re.search(rb'"cwd": ?("[^"]+")', head)
            ):
                return msgspec.json.decode(found[1], type=str)
        return None

    def read_end(self, path: Path, offset: int) -> Iterator[ReadResult]:
        """Read from the first line that begins at `offset` or after it."""
        with opened(path) as file:
            if offset > 0:
                file.seek(offset - 1)
                next(lines(file), None)
            yield from _results(file, Cursor(self.new_reader(path, midway=offset > 0), file.tell()))


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading, decompressed if it is a `.zst`. The system's errors become Unreadable."""
    try:
        with path.open("rb", buffering=BUFFER_BYTES) as file:
            if path.suffix == ".zst":
                with _decompressed(file) as plain:
                    yield plain
            else:
                yield file
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


@contextmanager
def _decompressed(file: IO[bytes]) -> Iterator[IO[bytes]]:
    from tempfile import SpooledTemporaryFile

    import zstandard

    with SpooledTemporaryFile(MAX_LINE_BYTES) as plain:
        reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        try:
            while chunk := reader.read(CHUNK_BYTES):
                if plain.tell() > MAX_DECOMPRESSED_BYTES:
                    raise Unreadable(f"larger than the limit of {MAX_DECOMPRESSED_BYTES:,} bytes once decompressed")
                plain.write(chunk)
        except zstandard.ZstdError as error:
            raise Unreadable(f"damaged: {error}") from None
        plain.seek(0)
        yield plain


def lines(file: IO[bytes]) -> Iterator[bytes]:
    """Yield a file's lines. One past the limit comes as a short line that cannot be parsed."""
    while line := file.readline(MAX_LINE_BYTES):
        if len(line) < MAX_LINE_BYTES:
            yield line
            continue
        while line and not line.endswith(b"\n"):
            line = file.readline(CHUNK_BYTES)
        yield b"too long\n"


def _resumed(file: IO[bytes], stored: bytes | None, fresh: LineReader) -> Cursor:
    """Return the stored cursor if it still fits the file, or else one at the file's start."""
    with suppress(msgspec.MsgspecError):
        cursor = msgspec.msgpack.decode(stored or b"", type=Cursor)
        if cursor.checksum == _checksum_before(file, cursor.offset):
            return Cursor(msgspec.convert(cursor.reader, type(fresh)), cursor.offset)
    return Cursor(fresh)


def _checksum_before(file: IO[bytes], offset: int) -> int:
    file.seek(max(0, offset - CHECKED_BYTES))
    return crc32(file.read(min(offset, CHECKED_BYTES)))


def _results(file: IO[bytes], cursor: Cursor) -> Iterator[ReadResult]:
    while True:
        result, reader, size = ReadResult(cursor=cursor), cursor.reader, 0
        file.seek(cursor.offset)
        for line in lines(file):
            if not took(reader, line, result):
                result.damaged += 1
                if not line.endswith(b"\n"):  # still being written, so it is read again next time
                    file.seek(-len(line), os.SEEK_CUR)
                    break
            if (size := size + len(line)) > CHUNK_BYTES:
                break
        cursor.offset = file.tell()
        reader.pause(result)
        cursor.checksum = _checksum_before(file, cursor.offset)
        yield result
        if size <= CHUNK_BYTES:
            return


def took(reader: LineReader, line: bytes, result: ReadResult) -> bool:
    """Give a reader a line, and tell whether it could be read."""
    try:
        reader.take(line, result)
    except (msgspec.DecodeError, UnicodeError):
        better = mended(line)
        return not better.strip() or (better != line and took(reader, better, result))
    except BAD_DATA:
        return False
    return True


def mended(data: bytes) -> bytes:
    """Replace bytes that are not UTF-8, and half characters, which are valid JSON but not valid text."""
    whole = re.sub(HALF_A_CHARACTER, lambda found: rb"\ufffd" if found[1] else found[0], data)
    return whole.decode("utf-8-sig", "replace").encode()


def whole_file(path: Path) -> bytes:
    """Read a file that is one document."""
    with opened(path) as file:
        if file.seek(0, os.SEEK_END) > MAX_DOCUMENT_BYTES:
            raise Unreadable(f"larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes")
        file.seek(0)
        return file.read()
