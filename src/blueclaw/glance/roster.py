"""The conversations that are known, and what has been heard from each. Every surface shares one roster on disk."""

import os
import re
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from blueclaw.glance import codex, disk, processes
from blueclaw.glance.hook_story import KNOWN_EVENTS, essential
from blueclaw.glance.processes import Found, Place
from blueclaw.glance.registry import Notice, read_notice, registry_files
from blueclaw.glance.signals import Entry, HookEvent, ProcessStatus
from blueclaw.glance.spool import Reading
from blueclaw.glance.state import STATUSES
from blueclaw.record import clock
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.query import Filter
from blueclaw.sources.histories import claude_folders
from blueclaw.store.store import Store

CLAUDE = "claude-code"
CLOCK_SLACK = 2 * clock.SECOND
TAKING_OVER = ("clear", "resume", "fork")
IN_PROJECTS = re.compile(r"(.+)/projects/[^/]+/[^/]+")
MOST_ODDITIES, LATEST_RUNS = 20, 100


class Conversation(Struct, omit_defaults=True):
    """In one process: resumed in another, it is another of these."""

    agent: str
    session_id: str
    pid: int
    first_heard: int
    started: int = 0
    birth: str | None = None
    checkable: bool = True
    server: int | None = None  # runs its tools, in place of its own process
    orphan: bool = False  # it has no terminal, so it ends with its turn
    cwd: str | None = None
    transcript: str | None = None
    context_window: int | None = None
    hooks: list[HookEvent] = []
    registry: str | None = None  # the folder that its entry is in, or would be
    entry: Entry | None = None
    withdrawn: bool = False
    place: Place = field(default_factory=Place)
    seen_alive: bool = False
    gone_at: int | None = None
    dismissed: bool = False

    @property
    def entry_file(self) -> str:
        return f"{self.registry}/{self.pid}.json" if self.registry else ""

    def process(self, found: Found | None) -> ProcessStatus:
        """Takes note of the process when it first meets it."""
        if not self.checkable:
            return "unchecked"
        if found is None or self.birth not in (None, found.birth):
            return "gone"
        if self.birth is None and processes.start_time(found) > self.first_heard + CLOCK_SLACK:
            return "gone"  # this one began after the conversation did
        if not self.seen_alive:
            place = processes.place_of(self.pid)
            self.place = replace(place, variables=place.variables | self.place.variables)
            self.birth, self.seen_alive = found.birth, True
        return "suspended" if found.suspended else "alive"


class Roster(Struct):
    conversations: dict[str, Conversation] = {}
    last_hook: int = 0
    # For `doctor`, each with when it was last met:
    unfamiliar: dict[str, int] = {}
    versions: dict[str, int] = {}

    def take_hooks(self, reading: Reading) -> None:
        if reading.unreadable:
            self._note("hook input that could not be read", clock.now())
        heard: dict[int, Conversation] = {}
        for spooled in sorted(reading.events, key=lambda spooled: spooled.event.at):
            event = spooled.event
            talk = self._conversation(CLAUDE, spooled.session_id, spooled.pid, spooled.birth, event.at)
            talk.cwd, talk.context_window = talk.cwd or spooled.cwd, spooled.context_window or talk.context_window
            talk.transcript = spooled.transcript if spooled.transcript and not event.agent else talk.transcript
            if not talk.registry and (found := IN_PROJECTS.fullmatch(talk.transcript or "")):
                talk.registry = f"{found[1]}/sessions"
            talk.place = replace(talk.place, variables=talk.place.variables | spooled.variables)
            talk.hooks += [event] * (event not in talk.hooks)
            heard[id(talk)], self.last_hook = talk, max(self.last_hook, event.at)
            if event.name not in KNOWN_EVENTS:
                self._note(f"the hook event {event.name}", event.at)
            elif event.name == "SessionStart" and event.kind in TAKING_OVER:
                talk.started = event.at
                self._give_process_to(talk)
            elif event.name == "UserPromptSubmit":
                talk.withdrawn = False
        for talk in heard.values():
            talk.hooks = essential(talk.hooks)

    def take_registry(self, agent: str, folders: list[Path]) -> list[int]:
        """Returns the pids whose entries cannot be read."""
        listed, unreadable = set(), []
        # Someone with two accounts has two registries, and the environment names only one.
        others = {talk.registry for talk in self.conversations.values() if talk.agent == agent}
        for folder in dict.fromkeys([*folders, *(Path(other) for other in others if other)]):
            for pid, path in registry_files(folder).items():
                written, notice = disk.stamp(path)[1], read_notice(path)
                if notice:
                    listed.add(id(self._take_notice(agent, pid, notice, written, folder)))
                elif written:
                    unreadable.append(pid)
        for talk in self.conversations.values():
            if talk.agent == agent and talk.entry and id(talk) not in listed:
                if talk.pid in unreadable:  # most likely half written, so the last one stands for now
                    talk.entry = self._doubted(talk.entry, disk.stamp(talk.entry_file)[1])
                elif talk.gone_at is None:
                    talk.entry, talk.withdrawn = None, True
        known = {talk.pid for talk in self.conversations.values()}
        return [pid for pid in unreadable if pid not in known]

    def take_codex(self) -> None:
        now, listed = clock.now(), set()
        for pid, rollout in codex.open_rollouts():
            # The server keeps a conversation for a while after its terminal has closed, and finishes its turn.
            orphan = pid == rollout.server and rollout.originator == "codex-tui"
            is_news = now - rollout.written < CLOCK_SLACK or f"{rollout.session_id}:{pid}" in self.conversations
            if (is_news or not orphan) and (found := processes.find(pid)):
                talk = self._conversation(codex.SOURCE, rollout.session_id, pid, found.birth, now)
                talk.cwd, talk.transcript, talk.server, talk.orphan = rollout.cwd, rollout.path, rollout.server, orphan
                if not talk.seen_alive and rollout.written < (started := processes.start_time(found)) - CLOCK_SLACK:
                    talk.started = started  # resumed, and not yet prompted
                listed.add(id(talk))
        for talk in self.conversations.values():
            is_ours = talk.agent == codex.SOURCE and (talk.transcript or "").startswith(codex.sessions_folder())
            if is_ours and talk.process(processes.find(talk.pid)) != "gone":
                talk.withdrawn = id(talk) not in listed

    def take_record(self, store: Store, dead_since: int) -> None:
        """A chat says that it is there. `blueclaw run` does not, so it is known by its unfinished run."""
        running = store.summaries(Filter(own=True, kind="work", status="running"), LATEST_RUNS)
        crashed = store.summaries(Filter(own=True, kind="work", status="crashed", since=dead_since), LATEST_RUNS)
        known = {talk.session_id for talk in self.conversations.values()}
        alive = {talk.session_id for talk in self.conversations.values() if talk.gone_at is None}
        for summary in [*(s for s in running if s.session_id not in alive), *crashed]:
            if summary.session_id and (summary.status == "running" or summary.session_id not in known):
                import socket

                process = store.run(summary.run_id).started.process
                if process and process.host == socket.gethostname():
                    talk = self._conversation(OWN_SOURCE, summary.session_id, process.pid, None, summary.start)
                    # The record's own check, by a lock, also holds for a process in a container.
                    is_hidden = talk.process(processes.find(talk.pid)) == "gone" and not talk.seen_alive
                    talk.checkable &= not (is_hidden and summary.status == "running")

    def _take_notice(self, agent: str, pid: int, notice: Notice, written: int, folder: Path) -> Conversation:
        entry = notice.entry(written)
        talk = self._conversation(agent, notice.session_id, pid, notice.birth, written)
        talk.entry, talk.withdrawn, talk.cwd = entry, False, notice.cwd or talk.cwd
        talk.registry, talk.started = str(folder), max(talk.started, entry.started)
        talk.checkable = processes.is_our_namespace(notice.pid_domain or "")
        if agent == CLAUDE and not talk.gone_at and not (talk.transcript and os.path.exists(talk.transcript)):
            talk.transcript = _transcript(folder.parent / "projects", talk)
        if notice.version and notice.version not in self.versions:
            self.versions = _latest(self.versions | {notice.version[:40]: written})
        if notice.status and notice.status not in STATUSES:
            self._note(f"the registry status {notice.status[:40]}", written)
        return talk

    def _doubted(self, entry: Entry, written: int) -> Entry:
        if clock.now() - written < CLOCK_SLACK:
            return entry
        self._note("a registry entry that could not be read", written)
        return replace(entry, status="unreadable", changed=written)

    def _conversation(self, agent: str, session_id: str, pid: int, birth: str | None, at: int) -> Conversation:
        key = f"{session_id}:{pid}"
        talk = self.conversations.get(key)
        # A container gives a resumed conversation the same pid again.
        if talk is None or (birth and talk.birth and birth != talk.birth and at > talk.first_heard):
            talk = self.conversations[key] = Conversation(agent, session_id, pid, at, birth=birth)
        elif birth and talk.birth and birth != talk.birth:
            return Conversation(agent, session_id, pid, at)
        talk.birth = talk.birth or birth
        return talk

    def _give_process_to(self, talk: Conversation) -> None:
        for other in self.conversations.values():
            if (other.pid, other.birth) == (talk.pid, talk.birth):
                other.withdrawn = other is not talk

    def _note(self, oddity: str, at: int) -> None:
        self.unfamiliar = _latest(self.unfamiliar | {oddity: max(at, self.unfamiliar.get(oddity, 0))})


def claude_registries() -> list[Path]:
    return [folder / "sessions" for folder in claude_folders()]


def _transcript(projects: Path, talk: Conversation) -> str | None:
    """Where it is, or else where it is likely to appear."""
    if not re.fullmatch(r"[\w-]+", talk.session_id):
        return None
    likely = re.sub("[^a-zA-Z0-9]", "-", talk.cwd or "")
    paths = [f"{projects}/{folder}/{talk.session_id}.jsonl" for folder in (likely, *disk.names_in(projects))]
    return next(filter(os.path.exists, paths), talk.transcript or paths[0])


def _latest(met: dict[str, int]) -> dict[str, int]:
    return dict(sorted(met.items(), key=lambda item: item[1])[-MOST_ODDITIES:])
