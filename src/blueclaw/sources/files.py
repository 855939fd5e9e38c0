"""Reads a file that the user names, in whichever known format it has."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from blueclaw.record.clock import MILLISECOND
from blueclaw.record.events import Batch, CallEnded, Event, RunStarted, StepStarted
from blueclaw.record.messages import Json, nests_too_deep
from blueclaw.record.usage import Count
from blueclaw.sources import chat_logs, exported, pypi_traces
from blueclaw.sources.base import AgentSource, ReadResult, Unreadable
from blueclaw.sources.jsonl import BAD_DATA, CHUNK_BYTES, lines, opened, whole_file
from blueclaw.sources.otlp import decode, mapping
from blueclaw.sources.registry import all_sources

UNKNOWN_FORMAT = (
    "in no known format; the formats are the histories of coding agents, OTLP (JSON, JSON Lines or protobuf), "
    "OpenAI or Anthropic message lists, `trace export` JSON, and traces of the PyPI package blueclaw"
)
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
        documents, is_jsonl = _Documents(path, cursor), path.suffix.lower() == ".jsonl"
        rows = len(list(islice(_first_rows(file), 2)))
        if is_jsonl and not file.seek(0, os.SEEK_END):  # a transcript that has only just been made
            return
        file.seek(0)
        yield from documents.read_lines(file) if rows > 1 or (rows and is_jsonl) else documents.read_whole()


def _first_rows(file: IO[bytes]) -> Iterator[Json]:
    for line in islice(lines(file), FIRST_ROWS):
        with suppress(ValueError, RecursionError):
            if line.removeprefix(BOM).startswith(b"{"):
                yield json.loads(line.decode("utf-8-sig", "replace"))


class _ChatLogs(Struct):
    """The cursor of a file of chat logs."""

    state: bytes


class _Documents:
    """Translates the documents in one file."""

    def __init__(self, path: Path, cursor: bytes | None) -> None:
        self._path, self._at = path, path.stat().st_mtime_ns // 1000
        stored = msgspec.msgpack.decode(cursor, type=_ChatLogs).state if cursor else None
        self._chats = chat_logs.Reader(os.path.realpath(path), stored)

    def read_whole(self) -> Iterator[ReadResult]:
        data, result = whole_file(self._path), ReadResult()
        try:
            signals = decode.from_any_protobuf(data)
            is_known = self._add_signals(signals, result) if signals else self._add(json.loads(data), result)
        except BAD_DATA as error:
            if data.lstrip(BOM + b"\xff\xfe\0 \r\n\t")[:1] in (b"{", b"["):
                raise Unreadable(f"damaged: {error}") from None
            is_known = False
        if not is_known:
            raise Unreadable(UNKNOWN_FORMAT)
        yield self._with_cursor(result)

    def read_lines(self, file: IO[bytes]) -> Iterator[ReadResult]:
        result, size, is_known, messages = ReadResult(), 0, False, []
        for line in filter(bytes.strip, lines(file)):
            try:
                data = json.loads(line)
                if chat_logs.is_message(data):  # the whole file is then one log
                    messages.append(data)
                elif self._add(data, result):
                    is_known = True
                else:
                    result.unknown["unknown"] += 1
            except BAD_DATA:
                result.damaged += 1
            if is_known and (size := size + len(line)) > CHUNK_BYTES:
                yield self._with_cursor(result)
                result, size = ReadResult(), 0
        if not (is_known or messages):
            raise Unreadable(UNKNOWN_FORMAT)
        try:
            self._add(messages, result)
        except BAD_DATA as error:
            raise Unreadable(f"damaged: {error}") from None
        yield self._with_cursor(result)

    def _add(self, data: Any, result: ReadResult) -> bool:
        """Add a document's events, and tell whether its format is known."""
        listed = data if isinstance(data, list) and data else [data]  # a conversation is exported as a list of runs
        if all(map(exported.recognises, listed)):
            batches, result.restores = list(map(exported.translate, listed)), True
        elif pypi_traces.recognises(data):
            batches = [pypi_traces.translate(data)]
        elif chat_logs.recognises(data):
            batches = [self._chat(data)]
        elif decode.recognises(data):
            return self._add_signals(decode.from_json(data), result)
        elif isinstance(data, list) and data and all(map(chat_logs.recognises, data)):
            batches = [self._chat(log) for log in data]
        else:
            return False
        for key, events in (pair for batch in batches for pair in checked(batch).items()):
            result.add(key, *events)
        return True

    def _add_signals(self, signals: decode.Signals, result: ReadResult) -> bool:
        for key, events in checked(mapping.translate(signals)).items():
            result.add(key, *events)
        result.damaged += signals.rejected
        return True

    def _chat(self, log: Any) -> Batch:
        self._at += MILLISECOND  # keeps the logs in order, since they have no times
        return self._chats.translate(log, self._at - MILLISECOND)

    def _with_cursor(self, result: ReadResult) -> ReadResult:
        state = self._chats.state()
        result.cursor = _ChatLogs(state) if state else None
        return result


def checked(batch: Batch) -> Batch:
    """Return the batch, or raise if it holds anything that could not be read back from the store."""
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
