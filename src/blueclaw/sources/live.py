"""How a source says which of its conversations are open, and helpers to find that out.

A source only names the conversation, its process and its file. The glance reads the rest from the conversation's runs.
"""

import os
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from blueclaw import processes
from blueclaw.record.clock import SECOND

PERMISSION, QUESTION, INPUT = "needs permission", "asks a question", "needs input"
START_UP = 20 * SECOND  # a program that makes a conversation on starting does so within this


class Registration(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A file that an agent keeps while a conversation is open, and removes when it leaves in good order."""

    file: str
    written: int
    status: Literal["working", "waiting", "idle"] | None = None  # the agent's own word, which overrules its history
    status_since: int = 0
    reason: str = ""  # for the status, such as PERMISSION
    prompted: bool = False  # there has been a prompt since the process took the conversation up
    unfamiliar: str = ""  # what could not be understood of it, in words for `doctor`


class LiveConversation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A conversation that a process has open."""

    session_id: str  # as in its runs. Empty where a registration is there but cannot be read
    pid: int  # of the process in the user's terminal
    path: str | None = None  # its history, as `AgentSource.read_conversation` takes it; it may not exist yet
    cwd: str | None = None
    title: str | None = None  # only needed where the runs do not have it
    started: int = 0  # when this process took it up. Turns from before then do not give it a state
    birth: str | None = None  # tells the process from a later one with its pid; see `processes.Process`
    checkable: bool = True  # false where the pid is another container's
    registration: Registration | None = None
    server: int | None = None  # the process that runs its tools, where that is another
    ends_with_turn: bool = False  # it has lost its terminal
    version: str | None = None  # of the agent


class Saved(Struct, frozen=True):
    """A conversation in an agent's history, which a process may have open."""

    session_id: str
    path: str
    cwd: str
    made: int
    written: int
    server: int | None = None  # a process that is known to hold it on behalf of a terminal


class Client(Struct, frozen=True):
    """An agent's process in a terminal."""

    pid: int
    started: int
    cwd: str


class Stamp(NamedTuple):
    """A file's size and the time of its last change."""

    size: int = 0
    written: int = 0


def stamp(path: str | os.PathLike[str]) -> Stamp:
    """Return a file's stamp, which is all zeros if there is no such file."""
    try:
        stat = os.stat(path)
    except (OSError, ValueError):
        return Stamp()
    return Stamp(stat.st_size, stat.st_mtime_ns // 1000)


def names_in(folder: str | os.PathLike[str]) -> list[str]:
    """List a folder, which may be missing."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def by_folder(program: str, saved_for: Callable[[Client], Iterable[Saved]]) -> list[LiveConversation]:
    """Find the open conversations of an agent that leaves no mark of which process has which.

    `saved_for` gives the conversations of a process's folder that were written since it started.
    """
    found = processes.running(program)
    # Many programs are a launcher and its child.
    inner = {child for process in found for child in processes.descendants(process.pid)}
    clients = [client_of(process) for process in found if process.pid not in inner]
    paired = pair(clients, list({saved for client in clients for saved in saved_for(client)}))
    return [opened(saved, pid) for pid, saved in paired.items()]


def client_of(process: processes.Process) -> Client:
    """Describe a process for `pair`."""
    return Client(process.pid, process.started, processes.working_folder(process.pid))


def opened(saved: Saved, pid: int) -> LiveConversation:
    """Describe a saved conversation as open in a process."""
    live = LiveConversation(session_id=saved.session_id, pid=pid, path=saved.path, cwd=saved.cwd, server=saved.server)
    if process := processes.find(pid):
        is_resumed = saved.written < process.started - 2 * SECOND
        return replace(live, birth=process.birth, started=process.started if is_resumed else 0)
    return live


def pair(clients: list[Client], conversations: list[Saved]) -> dict[int, Saved]:
    """Work out from folders and times which conversation each process has now, by pid."""
    paired: dict[int, Saved] = {}
    later = [(client, saved) for client in clients for saved in conversations if saved.made > client.started - SECOND]
    later.sort(key=lambda both: (both[0].cwd != both[1].cwd, abs(both[1].made - both[0].started)))
    for client, saved in later:
        is_its_first = saved.made - client.started < START_UP and (client.cwd == saved.cwd or saved.server)
        if is_its_first and client.pid not in paired and saved not in paired.values():
            paired[client.pid] = saved
    # The others were resumed, or have taken an earlier one's place, as after /new.
    for saved in sorted(set(conversations) - set(paired.values()), key=attrgetter("written")):
        there = [client.pid for client in clients if client.cwd == saved.cwd and client.started < saved.written]
        taken_up = saved.written if len(there) == 1 else saved.made
        if free := [pid for pid in there if pid not in paired]:
            paired[max(free)] = saved
        elif left := [pid for pid in there if paired[pid].written < taken_up]:
            paired[max(left, key=lambda pid: paired[pid].written)] = saved
    return paired
