"""Finds Codex's conversations. It keeps no registry, but each of its processes holds its rollouts open."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from blueclaw.glance import disk, processes
from blueclaw.record import clock
from blueclaw.sources.histories import codex_folder

SOURCE = "codex"
LONGEST_FIRST_LINE = 2_000_000


class Rollout(Struct, frozen=True):
    path: str
    session_id: str
    cwd: str | None


def todays_folder() -> str:
    return f"{codex_folder()}/sessions/{time.strftime('%Y/%m/%d')}"


def open_rollouts() -> dict[int, list[Rollout]]:
    """By the pid of each Codex that has a conversation."""
    top = os.path.realpath(codex_folder() / "sessions")
    pids = processes.named(SOURCE) if os.path.isdir(top) else []
    held = {pid: [path for path in processes.open_files(pid) if path.startswith(f"{top}/")] for pid in pids}
    found = {pid: rollouts for pid, paths in held.items() if (rollouts := list(_conversations(paths)))}
    taken = {path for paths in held.values() for path in paths}
    for pid in sorted((pid for pid in pids if not held[pid]), reverse=True):
        if rollout := _by_folder(pid, taken):
            found[pid] = [rollout]
            taken.add(rollout.path)
    return found


def rollouts_of(threads: list[str], known: list[str]) -> list[str]:
    """The files of subagents, whose names end with their ids."""
    endings = tuple(f"{thread}.jsonl" for thread in threads if not any(thread in path for path in known))
    paths = (codex_folder() / "sessions").rglob("rollout-*.jsonl") if endings else ()
    return [str(path) for path in paths if path.name.endswith(endings)]


def _by_folder(pid: int, taken: set[str]) -> Rollout | None:
    """For a Codex that opens its rollout only to write: the latest that was begun in its folder while it ran."""
    found, cwd = processes.find(pid), processes.working_folder(pid)
    if not found or not cwd:
        return None
    started = processes.start_time(found)
    days = {time.strftime("%Y/%m/%d", time.localtime(at / clock.SECOND)) for at in (started, clock.now())}
    folders = [os.path.realpath(codex_folder() / "sessions" / day) for day in days]
    paths = {f"{folder}/{name}" for folder in folders for name in disk.names_in(folder)} - taken
    written = sorted(((at, path) for path in paths if (at := disk.stamp(path)[1]) >= started), reverse=True)
    return next((rollout for rollout in _conversations(path for _, path in written) if rollout.cwd == cwd), None)


def _conversations(paths: Iterable[str]) -> Iterator[Rollout]:
    for path in paths:
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError), Path(path).open("rb") as file:
            meta = json.loads(file.readline(LONGEST_FIRST_LINE))["payload"]
            session_id, cwd = (str(meta[name]).encode(errors="replace").decode() for name in ("id", "cwd"))
            if not isinstance(meta.get("source"), dict):  # as it is for a subagent
                yield Rollout(path, session_id, cwd)
