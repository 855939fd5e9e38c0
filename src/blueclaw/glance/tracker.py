"""The conversations that are known, and what has been heard from each. Every command shares one list on disk."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from blueclaw import processes
from blueclaw.glance import disk
from blueclaw.glance.hook_state import essential
from blueclaw.glance.observations import ToolTime, keep
from blueclaw.glance.signals import Activity, ProcessStatus, Signals
from blueclaw.glance.spool import SPOOL, Spooled, read_spool
from blueclaw.processes import Terminal
from blueclaw.record import clock
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.query import Filter
from blueclaw.record.redaction import Redactor
from blueclaw.sources.hooks import HookEvent
from blueclaw.sources.live import LiveConversation, stamp
from blueclaw.sources.registry import all_sources
from blueclaw.store.store import Store

FILE = "tracked"
LEFT_BY_EARLIER_RELEASES = ("roster.lock", "roster", "tails", "counter.lock", "counter.started")
CLOCK_SLACK = 2 * clock.SECOND
PATIENCE_SECONDS = 1
MOST_ODDITIES, LATEST_RUNS = 20, 100


class Tracked(Struct, omit_defaults=True):
    """A conversation in one process. Resumed in another, it is another of these."""

    agent: str
    live: LiveConversation
    first_heard: int
    hooks: list[HookEvent] = []
    context_window: int | None = None
    terminal: Terminal = field(default_factory=Terminal)
    was_listed: bool = False  # by its source
    withdrawn: bool = False
    seen_alive: bool = False
    gone_at: int | None = None
    death_noted: bool = False
    dismissed: bool = False
    visited: int = 0

    def update(self, new: LiveConversation) -> None:
        """Take a newer description, and keep what that does not tell."""
        old = self.live
        kept = {name: getattr(new, name) or getattr(old, name) for name in ("path", "cwd", "birth")}
        self.live = replace(new, started=max(new.started, old.started), **kept)

    def process(self) -> ProcessStatus:
        """Check the process, and take note of its terminal on first meeting it."""
        live = self.live
        if not live.checkable:
            return "unchecked"
        found = processes.find(live.pid)
        if found is None or live.birth not in (None, found.birth):
            return "gone"
        if live.birth is None and found.started > self.first_heard + CLOCK_SLACK:
            return "gone"  # this one began after the conversation did
        if not self.seen_alive:
            terminal = processes.terminal_of(live.pid)
            self.terminal = replace(terminal, variables=terminal.variables | self.terminal.variables)
            self.live, self.seen_alive = replace(live, birth=found.birth), True
        return "suspended" if found.suspended else "alive"

    def signals(self, process: ProcessStatus, activity: Activity) -> Signals:
        """Gather what is known, for `state_of`."""
        return Signals(
            process=process,
            activity=activity,
            hooks=tuple(self.hooks),
            registration=self.live.registration,
            withdrawn=self.withdrawn or (self.live.ends_with_turn and activity.status != "running"),
            started=self.live.started,
        )

    @property
    def last_heard(self) -> int:
        """The time of the latest sign of it."""
        return max(self.first_heard, stamp(self.live.path or "").written, *(event.at for event in self.hooks))


class Tracker(Struct):
    """Every tracked conversation, by its session id and pid."""

    conversations: dict[str, Tracked] = {}
    # For `doctor`, each with when it was last met:
    unfamiliar: dict[str, int] = {}
    versions: dict[str, int] = {}  # as `AGENT VERSION`

    def take_sources(self) -> list[tuple[str, int]]:
        """Ask every source for its open conversations. Returns the agents and pids of those that cannot be read."""
        unreadable = []
        for source in all_sources():
            known = [each.live.path for each in self.conversations.values() if each.agent == source.name]
            found = list(source.live([path for path in known if path]))
            unreadable += [(source.name, pid) for pid in self.take_listed(source.name, found, source.roots())]
        return unreadable

    def take_listed(self, agent: str, found: Iterable[LiveConversation], roots: list[Path]) -> list[int]:
        """Take one agent's open conversations, and mark those that it no longer lists.

        Returns the pids of new ones that cannot be read.
        """
        listed, unreadable = set(), {}
        for live in found:
            registration = live.registration
            written = registration.written if registration else clock.now()
            if not live.session_id:
                unreadable[live.pid] = registration
                continue
            tracked = self._tracked(agent, live, written)
            tracked.update(live)
            tracked.was_listed, tracked.withdrawn = True, False
            listed.add(id(tracked))
            if live.version and (version := f"{agent} {live.version[:40]}") not in self.versions:
                self.versions = _latest(self.versions | {version: written})
            if registration and registration.unfamiliar:
                self.note(registration.unfamiliar, written)
        ours = [each for each in self.conversations.values() if each.agent == agent and each.was_listed]
        for tracked in ours:
            live = tracked.live
            if id(tracked) in listed or tracked.gone_at:
                continue
            if live.registration and (damaged := unreadable.get(live.pid)):
                if clock.now() - damaged.written > CLOCK_SLACK:  # until then, it is most likely half written
                    tracked.live = replace(live, registration=damaged)
                    self.note(damaged.unfamiliar, damaged.written)
            elif live.registration:
                tracked.live, tracked.withdrawn = replace(live, registration=None), True
            elif _lies_in(live.path, roots) and tracked.process() != "gone":  # and not in another account's
                tracked.withdrawn = True
        known = {tracked.live.pid for tracked in self.conversations.values()}
        return [pid for pid in unreadable if pid not in known]

    def take_hooks(self, calls: list[Spooled]) -> None:
        """Add hook events to their conversations."""
        heard: dict[int, Tracked] = {}
        for spooled in calls:
            call, event = spooled.call, spooled.call.event
            named = LiveConversation(session_id=call.session_id, pid=spooled.pid, birth=spooled.birth)
            tracked = self._tracked(spooled.agent, named, event.at)
            live, terminal = tracked.live, tracked.terminal
            started = event.at if event.kind == "took_over" else live.started
            tracked.update(replace(live, cwd=live.cwd or call.cwd, path=call.path, started=started, birth=named.birth))
            tracked.context_window = call.context_window or tracked.context_window
            tracked.terminal = replace(terminal, variables=terminal.variables | spooled.variables)
            if event not in tracked.hooks:
                tracked.hooks.append(event)
            heard[id(tracked)] = tracked
            if event.kind == "unfamiliar":
                self.note(f"the hook event {call.name}", event.at)
            elif event.kind == "took_over":
                self._give_process_to(tracked)
            elif event.kind == "prompt":
                tracked.withdrawn = False
        for tracked in heard.values():
            tracked.hooks = essential(tracked.hooks)

    def take_record(self, store: Store, dead_since: int) -> None:
        """Find `blueclaw run`, which does not register itself, by its unfinished run."""
        running = store.summaries(Filter(own=True, kind="work", status="running"), LATEST_RUNS)
        crashed = store.summaries(Filter(own=True, kind="work", status="crashed", since=dead_since), LATEST_RUNS)
        known = {tracked.live.session_id for tracked in self.conversations.values()}
        alive = {tracked.live.session_id for tracked in self.conversations.values() if tracked.gone_at is None}
        new = [*(s for s in running if s.session_id not in alive), *(s for s in crashed if s.session_id not in known)]
        for summary in new:
            import socket

            process = store.run(summary.run_id).started.process
            if summary.session_id and process and process.host == socket.gethostname():
                live = LiveConversation(session_id=summary.session_id, pid=process.pid)
                tracked = self._tracked(OWN_SOURCE, live, summary.start)
                # The record's own check, by a lock, also holds for a process in a container.
                if summary.status == "running" and tracked.process() == "gone" and not tracked.seen_alive:
                    tracked.live = replace(tracked.live, checkable=False)

    def note(self, oddity: str, at: int) -> None:
        """Remember something that could not be understood."""
        self.unfamiliar = _latest(self.unfamiliar | {oddity: max(at, self.unfamiliar.get(oddity, 0))})

    def _tracked(self, agent: str, live: LiveConversation, at: int) -> Tracked:
        key, fresh = f"{live.session_id}:{live.pid}", Tracked(agent, live, at)
        tracked = self.conversations.setdefault(key, fresh)
        if not (live.birth and tracked.live.birth) or live.birth == tracked.live.birth:
            return tracked
        if at > tracked.first_heard:  # a container gives a resumed conversation the same pid again
            self.conversations[key] = fresh
        return fresh

    def _give_process_to(self, tracked: Tracked) -> None:
        for other in self.conversations.values():
            if (other.live.pid, other.live.birth) == (tracked.live.pid, tracked.live.birth):
                other.withdrawn = other is not tracked


@contextmanager
def opened_tracker(home: Path, redactor: Redactor) -> Iterator[Tracker]:
    """Yield the list with the hooks' latest events, and save it. If another process holds it, it is not saved."""
    folder = disk.glance_folder(home)
    with disk.locked(folder / f"{FILE}.lock", PATIENCE_SECONDS) as held:
        spool = read_spool(disk.glance_folder(home, SPOOL), redactor)
        tracker = disk.load(folder / FILE, Tracker)
        before = msgspec.msgpack.encode(tracker)
        if tracker is None:
            tracker = Tracker()
            _upgrade(home)
        if spool.unreadable:
            tracker.note("hook input that could not be read", clock.now())
        tracker.take_hooks(spool.calls)
        if held:
            calls = [spooled.call for spooled in spool.calls]
            keep(home, [ToolTime(c.event.tool_id, c.tool_time, c.event.at) for c in calls if c.tool_time is not None])
        yield tracker
        if held and (msgspec.msgpack.encode(tracker) == before or disk.save(folder / FILE, tracker)):
            spool.delete()


def _upgrade(home: Path) -> None:
    """Clear away what an earlier release kept, and bring the hooks that it installed up to date."""
    from blueclaw.glance.hook_settings import renew_scripts

    disk.remove(*(disk.glance_folder(home) / name for name in LEFT_BY_EARLIER_RELEASES))
    renew_scripts(home)


def _lies_in(path: str | None, roots: list[Path]) -> bool:
    return bool(path) and any(Path(os.path.realpath(path or "")).is_relative_to(root.resolve()) for root in roots)


def _latest(met: dict[str, int]) -> dict[str, int]:
    return dict(sorted(met.items(), key=lambda item: item[1])[-MOST_ODDITIES:])
