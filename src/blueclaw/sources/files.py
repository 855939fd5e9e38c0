"""Reads a file that the user names, in whichever known format it has."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import astuple

from blueclaw.record.events import Batch, CallEnded, Event, RunStarted, StepStarted
from blueclaw.record.messages import Json, nests_too_deep
from blueclaw.record.usage import Count
from blueclaw.sources import chat_logs, exported, pypi_traces
from blueclaw.sources.base import AgentSource, ReadResult
from blueclaw.sources.base import Unreadable as Unreadable
from blueclaw.sources.jsonl import BAD_DATA as BAD_DATA
from blueclaw.sources.jsonl import CHUNK_BYTES, Cursor, lines, opened
from blueclaw.sources.otlp import decode, mapping
from blueclaw.sources.registry import all_sources

FORMATS = (
    "the histories of coding agents, OTLP (JSON, JSON Lines or protobuf), OpenAI or Anthropic "
    "message lists, `trace export` JSON, and traces of the PyPI package blueclaw"
)
MAX_DOCUMENT_BYTES = 500_000_000
FIRST_ROWS = 20
RUN_ID = re.compile(r"(?!last$)\w[\w.:-]{0,79}", re.ASCII)
BOM = b"\xef\xbb\xbf"


def source_of(path: Path) -> AgentSource | None:
    """Return the agent whose history this file is, if any."""
    with opened(path) as file:
        for row in _first_rows(file):
            if found := next((source for source in all_sources() if source.recognises(path, row)), None):
                return found
    return next((source for source in all_sources() if source.recognises(path, {})), None)


def read_documents(path: Path, cursor: bytes | None = None) -> Iterator[ReadResult]:
    """Read the whole of a file that is no agent's history: telemetry, a chat log or an export."""
    with opened(path) as file:
        yield from _documents(file, path, len(list(islice(_first_rows(file), 2))))


def read_file(path: Path, stored_cursor: bytes | None) -> Iterator[tuple[ReadResult, Cursor | None]]:
    """Read a file of any format."""
    source = source_of(path)
    for result in source.read(path, stored_cursor) if source else read_documents(path):
        yield result, result.cursor if isinstance(result.cursor, Cursor) else None


def _first_rows(file: IO[bytes]) -> Iterator[Json]:
    for line in islice(lines(file), FIRST_ROWS):
        with suppress(ValueError, RecursionError):
            if line.removeprefix(BOM).startswith(b"{"):
                yield json.loads(line.decode("utf-8-sig", "replace"))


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
    result, size, known, messages = ReadResult(), 0, False, []
    for line in filter(bytes.strip, lines(file)):
        try:
            data = json.loads(line)
            batch = {} if chat_logs.is_message(data) else _translated(data, at, complete=True)
        except BAD_DATA:
            result.damaged += 1
            continue
        messages += [data] * chat_logs.is_message(data)
        known |= batch is not None
        result.unknown.update(["unknown"] * (batch is None))
        for key, events in (batch or {}).items():
            result.add(key, *events)
        at += 1000 * bool(batch)  # keeps the lines in order, where they have no times
        if known and (size := size + len(line)) > CHUNK_BYTES:
            yield result
            result, size = ReadResult(), 0
    if not known:
        raise Unreadable(f"in no known format; the formats are {FORMATS}")
    try:
        result.batch |= _translated(messages, at, complete=False) or {} if messages else {}
    except BAD_DATA as error:
        raise Unreadable(f"damaged: {error}") from None
    yield result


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
