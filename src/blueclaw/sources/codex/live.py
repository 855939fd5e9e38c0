"""Finds Codex's open conversations. It keeps no registry, but a rollout is held open for as long as it is in use.

Newer versions leave that to a server which all their terminals share, and nothing says which terminal has which
conversation. Folders and times tell.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from msgspec.structs import replace

from blueclaw import processes
from blueclaw.record import clock
from blueclaw.sources.codex.source import home_folder
from blueclaw.sources.live import Client, LiveConversation, Saved, client_of, names_in, opened, pair, stamp

LONGEST_FIRST_LINE = 2_000_000
JUST_NOW = 2 * clock.SECOND


def live(known: Sequence[str]) -> Iterator[LiveConversation]:
    """Yield each open rollout, with its terminal's process or else its server's."""
    top = os.path.realpath(home_folder() / "sessions")
    clients, served, held = [], [], set()
    for process in processes.running("codex") if os.path.isdir(top) else ():
        paths = {path for path in processes.open_files(process.pid) if path.startswith(f"{top}/")}
        held |= paths
        if "app-server" in processes.arguments(process.pid):
            served += [replace(saved, server=process.pid) for saved in _conversations(paths)]
        elif paths:
            yield from (opened(saved, process.pid) for saved in _conversations(paths))
        elif not any(word.endswith(("/codex", "/codex.js")) for word in processes.arguments(process.pid)[1:2]):
            clients.append(client_of(process))  # and not the script that launches it
    paired = pair(clients, served)
    rest = [client for client in clients if client.pid not in paired]
    paired |= pair(rest, _lately_written(rest, held))
    yield from (opened(saved, pid) for pid, saved in paired.items())
    for saved in served:
        # The server keeps a conversation for a while after its terminal has closed, and finishes its turn.
        lost_terminal = _heading(saved.path)[1] == "codex-tui"
        is_current = saved.path in known or clock.now() - saved.written < JUST_NOW
        if saved.server and saved not in paired.values() and (is_current or not lost_terminal):
            yield replace(opened(saved, saved.server), ends_with_turn=lost_terminal)


def live_paths() -> list[str]:
    """Return the files that a prompt touches, also that of a conversation which is not known yet."""
    return [_folder_of(clock.now()), str(home_folder() / "history.jsonl")]


def _lately_written(clients: list[Client], held: set[str]) -> list[Saved]:
    """Find rollouts by their time, for where a process's open files cannot be listed."""
    if not clients:
        return []
    earliest = min(client.started for client in clients)
    folders = {os.path.realpath(_folder_of(at)) for at in (clock.now(), *(client.started for client in clients))}
    paths = {f"{folder}/{name}" for folder in folders for name in names_in(folder)} - held
    found = _conversations(path for path in paths if stamp(path).written >= earliest)
    return [saved for saved in found if _heading(saved.path)[1] != "codex_exec"]


def _folder_of(at: int) -> str:
    return f"{home_folder()}/sessions/{time.strftime('%Y/%m/%d', time.localtime(at / clock.SECOND))}"


def _conversations(paths: Iterable[str]) -> Iterator[Saved]:
    for path in paths:
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            if saved := _heading(path)[0]:
                yield replace(saved, written=stamp(path).written)


@lru_cache(maxsize=256)
def _heading(path: str) -> tuple[Saved | None, str]:
    """Return a rollout's conversation, which is None for a subagent's, and the front end that made it."""
    with open(path, "rb") as file:
        row = json.loads(file.readline(LONGEST_FIRST_LINE))
    meta = dict(row["payload"])
    session_id, cwd = (str(meta[name]).encode(errors="replace").decode() for name in ("id", "cwd"))
    made = clock.from_datetime(datetime.fromisoformat(meta.get("timestamp") or row["timestamp"]))
    is_subagent = isinstance(meta.get("source"), dict) and "subagent" in meta["source"]
    return None if is_subagent else Saved(session_id, path, cwd, made, 0), str(meta.get("originator"))
