"""Decides which files need reading."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from blueclaw.sources.base import AgentSource, Unreadable, files_under, stamp_of
from blueclaw.sources.registry import all_sources
from blueclaw.store import cursors
from blueclaw.store.database import Database

DOCUMENT_ENDINGS = (".jsonl", ".json", ".ndjson", ".pb", ".binpb")
Files = dict[str, AgentSource | None]  # by path, with its agent where that is known


class Job(Struct):
    """A file to read."""

    path: str
    name: str  # of its cursor
    source: AgentSource | None  # None for telemetry, a chat log or an export
    stamp: str
    size: int
    cursor: bytes | None = None


class Plan(Struct):
    """What an import has to do."""

    files: Files
    jobs: list[Job] = []
    unchanged: int = 0
    skipped: dict[str, str] = {}  # each with the reason
    again: bool = False


def reader_of(source: AgentSource | None) -> str:
    """Return the name under which a source's cursors are kept."""
    return f"{source.name}@{source.version}" if source else cursors.DOCUMENTS


def named_files(paths: Iterable[Path]) -> Files:
    """Return the files at and under the paths that a user names, with the subagents of any conversation among them."""
    found: Files = {}
    endings = (*DOCUMENT_ENDINGS, *(ending for source in all_sources() for ending in source.endings))
    for path in map(os.path.abspath, paths):
        if os.path.isdir(path):
            found |= dict.fromkeys(files_under(path, endings))
        else:
            found[path] = None
            found |= {file: None for source in all_sources() for file in source.files_of(path)}
    return found


def history_files() -> tuple[Files, dict[str, str]]:
    """Return the files of every agent's history, and the reason for each history that cannot be listed."""
    files: Files = {}
    problems = {}
    for source in all_sources():
        try:
            files |= dict.fromkeys(source.files(), source)
        except Exception as error:  # it may be another package's code
            problems[f"the history of {source.title}"] = repr(error)
    return files, problems


def outdated_files(stamps: dict[str, str]) -> Files:
    """Return the files that still exist and that only an earlier version of their reader has read."""
    sources = {source.name: source for source in all_sources()}
    present = tuple(f"{reader_of(source)}:" for source in (None, *sources.values()))
    files: Files = {}
    for reader, path in (cursors.split(name) for name in stamps if not name.startswith(present)):
        name, _, version = reader.rpartition("@")
        source = sources.get(name)
        is_older = not reader or (source and int(version) < source.version)
        if is_older and not (source and _cursor_name(source, path) in stamps) and os.path.exists(path):
            files[path] = source
    return dict(sorted(files.items(), key=lambda item: item[0]))


def plan(db: Database, files: Files, stamps: dict[str, str], again: bool = False) -> Plan:
    """Find those of the files that have changed since `stamps`, or with `again` take them all from their start."""
    made = Plan(files, again=again)
    for path, source in files.items():
        try:
            source = files[path] = source or _source_of(path, stamps)
            stamp = source.stamp(path) if source else stamp_of(path)
            name = _cursor_name(source, path)
            if not again and stamps.get(name) == stamp:
                made.unchanged += 1
                continue
            # A chat log's state tells a grown log from a new one, so it is kept even then.
            cursor = cursors.state(db, name) if name in stamps and not (again and source) else None
            made.jobs.append(Job(path, name, source, stamp, os.path.getsize(path), cursor))
        except FileNotFoundError:  # its owner has just cleaned it up
            continue
        except (OSError, Unreadable) as error:
            made.skipped[path] = getattr(error, "strerror", None) or str(error)
    return made


def _cursor_name(source: AgentSource | None, path: str) -> str:
    # A chat log is known by its file, under whatever name.
    return cursors.name_of(reader_of(source), path if source else os.path.realpath(path))


def _source_of(path: str, stamps: dict[str, str]) -> AgentSource | None:
    stamp = stamp_of(path)
    for source in (*all_sources(), None):
        if stamps.get(_cursor_name(source, path)) == stamp:
            return source
    from blueclaw.sources.files import source_of

    return source_of(Path(path))
