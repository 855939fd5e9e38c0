"""Finds Codex's conversations. It keeps no registry, but a rollout is held open for as long as it is in use.

Newer versions leave that to a server which all their terminals share, and nothing says which terminal has which
conversation. Folders and times tell.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.glance import disk, processes
from blueclaw.record import clock
from blueclaw.sources.histories import codex_folder

SOURCE = "codex"
LONGEST_FIRST_LINE = 2_000_000
START_UP = 20 * clock.SECOND  # a terminal makes its first conversation within this


class Rollout(Struct, frozen=True):
    path: str
    session_id: str
    cwd: str
    made: int
    originator: str
    written: int = 0
    server: int | None = None  # the process that runs its tools, if that is not its terminal's


class Client(Struct, frozen=True):
    pid: int
    started: int
    cwd: str


def sessions_folder() -> str:
    return os.path.realpath(codex_folder() / "sessions")


def touched_by_a_prompt() -> list[str]:
    """Also by that of a conversation which is not known yet."""
    return [_folder_of(clock.now()), str(codex_folder() / "history.jsonl")]


def open_rollouts() -> list[tuple[int, Rollout]]:
    """Each with the pid of its terminal's process, or else its server's."""
    top = sessions_folder()
    found: list[tuple[int, Rollout]] = []
    clients, served, held = [], [], set()
    for pid in processes.named(SOURCE) if os.path.isdir(top) else ():
        paths = {path for path in processes.open_files(pid) if path.startswith(f"{top}/")}
        held |= paths
        if "app-server" in processes.arguments(pid):
            served += [replace(rollout, server=pid) for rollout in _conversations(paths)]
        elif paths:
            found += [(pid, rollout) for rollout in _conversations(paths)]
        elif process := processes.find(pid):
            clients.append(Client(pid, processes.start_time(process), processes.working_folder(pid)))
    paired = pair(clients, served)
    rest = [client for client in clients if client.pid not in paired]
    paired |= pair(rest, _lately_written(rest, held))
    alone = [rollout for rollout in served if rollout not in paired.values()]
    return [*found, *paired.items(), *((rollout.server, rollout) for rollout in alone if rollout.server)]


def pair(clients: list[Client], rollouts: list[Rollout]) -> dict[int, Rollout]:
    """The conversation that each terminal has now, by pid."""
    paired: dict[int, Rollout] = {}
    delays = [(abs(r.made - c.started), c, r) for c in clients for r in rollouts if r.made > c.started - clock.SECOND]
    for delay, client, rollout in sorted(delays, key=lambda each: (each[1].cwd != each[2].cwd, each[0])):
        is_its_first = delay < START_UP and (client.cwd == rollout.cwd or rollout.server)
        if is_its_first and client.pid not in paired and rollout not in paired.values():
            paired[client.pid] = rollout
    # The others were resumed, or have taken an earlier one's place, as after /new.
    for rollout in sorted(set(rollouts) - set(paired.values()), key=attrgetter("written")):
        there = [c.pid for c in clients if c.cwd == rollout.cwd and c.started < rollout.written]
        free = [pid for pid in there if pid not in paired]
        taken_up = rollout.written if len(there) == 1 else rollout.made
        left = [pid for pid in there if pid in paired and paired[pid].written < taken_up]
        if free or left:
            paired[max(free) if free else max(left, key=lambda pid: paired[pid].written)] = rollout
    return paired


def rollouts_of(threads: list[str], known: list[str]) -> list[str]:
    """The files of subagents, whose names end with their ids."""
    endings = tuple(f"{thread}.jsonl" for thread in threads if not any(thread in path for path in known))
    paths = (codex_folder() / "sessions").rglob("rollout-*.jsonl") if endings else ()
    return [str(path) for path in paths if path.name.endswith(endings)]


def _lately_written(clients: list[Client], held: set[str]) -> list[Rollout]:
    """For where a process's open files cannot be listed."""
    if not clients:
        return []
    earliest = min(client.started for client in clients)
    folders = {os.path.realpath(_folder_of(at)) for at in (clock.now(), *(client.started for client in clients))}
    paths = {f"{folder}/{name}" for folder in folders for name in disk.names_in(folder)} - held
    rollouts = _conversations(path for path in paths if disk.stamp(path)[1] >= earliest)
    return [rollout for rollout in rollouts if rollout.originator != "codex_exec"]


def _folder_of(at: int) -> str:
    return f"{codex_folder()}/sessions/{time.strftime('%Y/%m/%d', time.localtime(at / clock.SECOND))}"


def _conversations(paths: Iterable[str]) -> Iterator[Rollout]:
    for path in paths:
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            if rollout := _heading(path):
                yield replace(rollout, written=disk.stamp(path)[1])


@lru_cache(maxsize=256)
def _heading(path: str) -> Rollout | None:
    """None for a subagent's."""
    with open(path, "rb") as file:
        row = json.loads(file.readline(LONGEST_FIRST_LINE))
    meta = dict(row["payload"])
    session_id, cwd = (str(meta[name]).encode(errors="replace").decode() for name in ("id", "cwd"))
    made = clock.from_datetime(datetime.fromisoformat(meta.get("timestamp") or row["timestamp"]))
    is_subagent = isinstance(meta.get("source"), dict) and "subagent" in meta["source"]
    return None if is_subagent else Rollout(path, session_id, cwd, made, str(meta.get("originator")))
