"""Finds Claude Code's open conversations in its registry, where each process keeps `<pid>.json`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from blueclaw import processes
from blueclaw.record.clock import LATEST, MILLISECOND
from blueclaw.sources.claude_code.source import config_folders
from blueclaw.sources.live import INPUT, PERMISSION, LiveConversation, Registration, names_in, stamp

MOST_BYTES = 1_000_000
STATUSES: dict[str | None, Literal["working", "waiting", "idle"]] = {
    "busy": "working",
    "waiting": "waiting",
    "idle": "idle",
    "shell": "idle",
}
WAITING_FOR = {"permission prompt": PERMISSION, "input needed": INPUT, "dialog open": "a dialog is open"}
Milliseconds = Annotated[float, Meta(ge=0, le=LATEST // MILLISECOND)]


class _Listing(Struct, rename="camel"):
    session_id: Annotated[str, Meta(min_length=1, max_length=200)]
    cwd: str | None = None
    name: object = None
    version: str | None = None
    proc_start: str | int | None = None
    pid_domain: str | None = None
    status: str | None = None
    waiting_for: str | None = None
    started_at: Milliseconds | None = None
    status_updated_at: Milliseconds | None = None
    prompted_at: Milliseconds | None = None


def live(known: Sequence[str]) -> Iterator[LiveConversation]:
    """Yield the conversations in every registry that the environment or a known transcript points to."""
    # Someone with two accounts has two registries, and the environment names only one.
    others = (found[1] for path in known if (found := re.fullmatch(r"(.+)/projects/[^/]+/[^/]+", path)))
    transcripts = {os.path.basename(path): path for path in known}
    for folder in dict.fromkeys([*map(str, config_folders()), *others]):
        for name in names_in(f"{folder}/sessions"):
            if found := re.fullmatch(r"(\d{1,9})\.json", name):  # keys lie here too, and are never opened
                yield from _conversation(folder, int(found[1]), transcripts)


def live_paths() -> list[str]:
    """Return the registries, and the files in them."""
    registries = [f"{folder}/sessions" for folder in config_folders()]
    return [*registries, *(f"{each}/{name}" for each in registries for name in names_in(each) if name.endswith("json"))]


def _conversation(folder: str, pid: int, transcripts: dict[str, str]) -> Iterator[LiveConversation]:
    file = f"{folder}/sessions/{pid}.json"
    written, listing = stamp(file).written, _read(file)
    if listing:
        birth, domain = str(listing.proc_start), listing.pid_domain or ""
        yield LiveConversation(
            session_id=listing.session_id,
            pid=pid,
            path=_transcript(f"{folder}/projects", listing, transcripts),
            cwd=listing.cwd,
            title=listing.name if isinstance(listing.name, str) else None,
            started=int((listing.started_at or 0) * MILLISECOND),
            birth=birth if processes.USE_PROC and birth.isdecimal() else None,  # elsewhere it has another form
            # A container that shares Claude Code's folder has pids of its own.
            checkable="pid:[" not in domain or domain.endswith(processes.pid_namespace() or "another system's"),
            registration=_registration(file, written, listing),
            version=listing.version,
        )
    elif written:
        unreadable = Registration(file=file, written=written, unfamiliar="a registry entry that could not be read")
        yield LiveConversation(session_id="", pid=pid, registration=unreadable)


def _read(file: str) -> _Listing | None:
    with suppress(OSError, ValueError, RecursionError), open(file, "rb") as opened:
        return msgspec.json.decode(opened.read(MOST_BYTES), type=_Listing)
    return None


def _registration(file: str, written: int, listing: _Listing) -> Registration:
    status, reason = listing.status, ""
    if status == "waiting":
        reason = WAITING_FOR.get(listing.waiting_for or "", "waits for you")
    elif status == "shell":
        reason = "a command runs in the background"
    return Registration(
        file=file,
        written=written,
        status=STATUSES.get(status),
        status_since=int((listing.status_updated_at or 0) * MILLISECOND) or written,
        reason=reason,
        prompted=bool(listing.prompted_at),
        unfamiliar=f"the registry status {status[:40]}" if status and status not in STATUSES else "",
    )


def _transcript(projects: str, listing: _Listing, known: dict[str, str]) -> str | None:
    """Return where the transcript is, or else where it is likely to appear."""
    if not re.fullmatch(r"[\w-]+", listing.session_id):
        return None
    name = f"{listing.session_id}.jsonl"
    likely = known.get(name) or f"{projects}/{re.sub('[^a-zA-Z0-9]', '-', listing.cwd or '')}/{name}"
    if os.path.exists(likely):
        return likely
    return next(filter(os.path.exists, (f"{projects}/{folder}/{name}" for folder in names_in(projects))), likely)
