"""Reads a file in whichever known format it has: a transcript from where it was left, anything else whole."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from blueclaw.record.events import Batch, CallEnded, Event, RunStarted, StepStarted
from blueclaw.record.messages import nests_too_deep
from blueclaw.record.usage import Count
from blueclaw.sources import chat_logs, claude_code, codex, exported, pypi_traces
from blueclaw.sources.claude_code import ClaudeTranscript
from blueclaw.sources.codex import CodexRollout
from blueclaw.sources.common import ReadResult
from blueclaw.sources.otlp import decode, mapping

FORMATS = (
    "Claude Code transcripts, Codex rollouts, OTLP (JSON, JSON Lines or protobuf), OpenAI or Anthropic "
    "message lists, `trace export` JSON, and traces of the PyPI package blueclaw"
)
MAX_DOCUMENT_BYTES, MAX_LINE_BYTES, CHUNK_BYTES = 500_000_000, 50_000_000, 4_000_000
RUN_ID = re.compile(r"(?!last$)\w[\w.:-]{0,79}", re.ASCII)
HALF_A_CHARACTER = re.compile(rb"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\\\|(\\u[dD][89a-fA-F]..)")
BAD_DATA = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, msgspec.MsgspecError)
BOM = b"\xef\xbb\xbf"


class Unreadable(Exception):
    pass


class Cursor(Struct):
    reader: ClaudeTranscript | CodexRollout
    offset: int = 0
    before: str = ""  # a digest of the bytes just before the offset, which tells growth from a rewrite


def read_file(path: Path, stored_cursor: bytes | None) -> Iterator[tuple[ReadResult, Cursor | None]]:
    """A few megabytes at a time. A transcript's each come with the cursor to go on from."""
    try:
        with path.open("rb") as file:
            cursor = _resumed(file, stored_cursor)
            rows = [] if cursor else _first_rows(file)
            if any(map(claude_code.recognises, rows)):
                cursor = Cursor(ClaudeTranscript.of(path))
            elif any(map(codex.recognises, rows)):
                cursor = Cursor(CodexRollout())
            if cursor:
                yield from _transcript(file, cursor)
            else:
                yield from ((harvest, None) for harvest in _documents(file, path, len(rows)))
    except OSError as error:
        raise Unreadable(error.strerror) from None


def read_from_offset(path: Path, offset: int, reader: ClaudeTranscript | CodexRollout) -> Iterator[ReadResult]:
    """The end of a transcript, from the first line that begins at the offset or after it."""
    try:
        with path.open("rb") as file:
            if offset > 0:
                file.seek(offset - 1)
                next(_lines(file), None)
            yield from (harvest for harvest, _ in _transcript(file, Cursor(reader, file.tell())))
    except OSError as error:
        raise Unreadable(error.strerror) from None


def _resumed(file: IO[bytes], stored: bytes | None) -> Cursor | None:
    with suppress(msgspec.MsgspecError):  # another version's cursor: read it all again
        cursor = msgspec.msgpack.decode(stored, type=Cursor) if stored else None
        return cursor if cursor and cursor.before == _digest_before(file, cursor.offset) else None
    return None


def _digest_before(file: IO[bytes], offset: int) -> str:
    file.seek(max(0, offset - 2000))
    return hashlib.sha256(file.read(min(offset, 2000))).hexdigest()


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    """A line past the limit comes as one that cannot be parsed."""
    while line := file.readline(MAX_LINE_BYTES):
        if len(line) < MAX_LINE_BYTES:
            yield line
            continue
        while line and not line.endswith(b"\n"):
            line = file.readline(CHUNK_BYTES)
        yield b"too long\n"


def _first_rows(file: IO[bytes]) -> list[dict[str, Any]]:
    file.seek(0)
    rows = []
    for line in islice(_lines(file), 20):
        with suppress(ValueError, RecursionError):
            rows += [json.loads(line.decode("utf-8-sig", "replace"))] if line.removeprefix(BOM).startswith(b"{") else []
        if rows and (claude_code.recognises(rows[-1]) or codex.recognises(rows[-1]) or file.tell() > CHUNK_BYTES):
            break
    return rows


def _transcript(file: IO[bytes], cursor: Cursor) -> Iterator[tuple[ReadResult, Cursor]]:
    while True:
        harvest, reader, size = ReadResult(), cursor.reader, 0
        file.seek(cursor.offset)
        for line in _lines(file):
            if not _took(reader, line, harvest):
                harvest.damaged += 1
                if not line.endswith(b"\n"):  # still being written, so it is read again next time
                    file.seek(-len(line), 1)
                    size = 0
                    break
            if (size := size + len(line)) > CHUNK_BYTES:
                break
        reader.pause(harvest)
        cursor.offset = file.tell()
        cursor.before = _digest_before(file, cursor.offset)
        yield harvest, cursor
        if size <= CHUNK_BYTES:
            return


def _took(reader: ClaudeTranscript | CodexRollout, line: bytes, harvest: ReadResult) -> bool:
    try:
        reader.take(line, harvest)
    except (msgspec.DecodeError, UnicodeError):
        # Half a character is valid JSON, but not valid text.
        mended = HALF_A_CHARACTER.sub(lambda found: rb"\ufffd" if found[1] else found[0], line)
        mended = mended.decode("utf-8-sig", "replace").encode()
        return not mended.strip() or (mended != line and _took(reader, mended, harvest))
    except BAD_DATA:
        return False
    return True


def _documents(file: IO[bytes], path: Path, first_rows: int) -> Iterator[ReadResult]:
    stat = path.stat()
    at, is_lines = stat.st_mtime_ns // 1000, first_rows > 1 or (first_rows and path.suffix.lower() == ".jsonl")
    file.seek(0)
    if not stat.st_size and path.suffix == ".jsonl":  # a transcript that has only just been made
        return
    if is_lines:
        yield from _document_lines(file, at)
        return
    if stat.st_size > MAX_DOCUMENT_BYTES:
        raise Unreadable(f"larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    data = file.read()
    try:
        signals = decode.from_any_protobuf(data)
        batch = checked(mapping.translate(signals)) if signals else _translated(json.loads(data), at, complete=False)
    except BAD_DATA as error:
        if data.lstrip(BOM + b"\xff\xfe\0 \r\n\t")[:1] in (b"{", b"["):
            raise Unreadable(f"damaged: {error}") from None
        batch = None
    if batch is None:
        raise Unreadable(f"in no known format; the formats are {FORMATS}")
    yield ReadResult(batch)


def _document_lines(file: IO[bytes], at: int) -> Iterator[ReadResult]:
    harvest, size, known, messages = ReadResult(), 0, False, []
    for line in filter(bytes.strip, _lines(file)):
        try:
            data = json.loads(line)
            batch = {} if chat_logs.is_message(data) else _translated(data, at, complete=True)
        except BAD_DATA:
            harvest.damaged += 1
            continue
        messages += [data] * chat_logs.is_message(data)
        known |= batch is not None
        harvest.unknown.update(["unknown"] * (batch is None))
        for key, events in (batch or {}).items():
            harvest.add(key, *events)
        at += 1000 * bool(batch)  # keeps the lines in order, where they have no times
        if known and (size := size + len(line)) > CHUNK_BYTES:
            yield harvest
            harvest, size = ReadResult(), 0
    if not known:
        raise Unreadable(f"in no known format; the formats are {FORMATS}")
    try:
        harvest.batch |= _translated(messages, at, complete=False) or {} if messages else {}
    except BAD_DATA as error:
        raise Unreadable(f"damaged: {error}") from None
    yield harvest


def _translated(data: Any, at: int, complete: bool) -> Batch | None:
    if exported.recognises(data):
        return checked(exported.translate(data))
    if pypi_traces.recognises(data):
        return checked(pypi_traces.translate(data))
    if chat_logs.recognises(data):
        return checked(chat_logs.translate(data, at, complete))
    if decode.recognises(data):
        return checked(mapping.translate(decode.from_json(data)))
    if isinstance(data, list) and data and all(map(chat_logs.recognises, data)):
        logs = (chat_logs.translate(log, at + n * 1000, complete=True) for n, log in enumerate(data))
        return checked({key: events for log in logs for key, events in log.items()})
    return None


def checked(batch: Batch) -> Batch:
    """Nothing may enter the store that could not be read back from it."""
    for events in batch.values():
        msgspec.convert(msgspec.to_builtins(events), list[Event])
        for event in events:
            if isinstance(event, RunStarted) and event.run_id is not None and not RUN_ID.fullmatch(event.run_id):
                raise ValueError(f"{event.run_id[:80]!r} cannot be a run id")
            if isinstance(event, CallEnded) and event.usage:
                msgspec.convert(astuple(event.usage), list[Count])
            if isinstance(event, StepStarted) and nests_too_deep(event.input):
                raise ValueError("a tool's input nests too deeply")
    return batch
