"""Every conversation's state, for all the surfaces."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar, get_args

import msgspec
from msgspec.structs import replace

from blueclaw.background import in_background
from blueclaw.config.glance import GlanceConfig
from blueclaw.glance import codex, disk, processes
from blueclaw.glance.processes import Place
from blueclaw.glance.pulse import Pulse
from blueclaw.glance.registry import CHATS, registry_files
from blueclaw.glance.roster import CLAUDE, Conversation, Roster, claude_registries
from blueclaw.glance.signals import Signals, Tail
from blueclaw.glance.spool import SPOOL, read_spool
from blueclaw.glance.state import Verdict, state_of
from blueclaw.glance.tails import TAILS, Tails
from blueclaw.record import clock
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.session import GONE, Session, State
from blueclaw.store.database import StoreError
from blueclaw.store.hosts import HostReport
from blueclaw.store.store import Store

T = TypeVar("T")
POLL_SECONDS = 0.33
# Between full looks, only what can change a state at once is checked.
SETTLING_SECONDS, WORKING_SECONDS, QUIET_SECONDS = 3, 30, 60
PATIENCE_SECONDS, RETRY_SECONDS = 1, 30
HOST_SILENCE, HOST_FORGOTTEN = 60 * clock.SECOND, clock.DAY
COUNTER_PAUSE = 3 * clock.SECOND
URGENCY = {state: rank for rank, state in enumerate(get_args(State))}


class Board:
    def __init__(self, store: Store, config: GlanceConfig, home: Path) -> None:
        self._store, self._config, self._home = store, config, home
        self._given_store, self._next_attempt = store, 0.0
        self.problem = ""  # why the store cannot be used. Other agents are shown all the same
        self._folder, self._spool = disk.glance_folder(home), disk.glance_folder(home, SPOOL)
        self._registries = {CLAUDE: claude_registries(), OWN_SOURCE: [self._folder / CHATS]}
        self._one_at_a_time = threading.RLock()
        self._sessions: list[Session] = []
        self._shown: dict[str, Conversation] = {}
        self._pulse = Pulse(str(self._spool))
        self._parents: set[int] = set()  # whose new children would show an approval
        self._next_look, self._last_pulse = 0.0, 0

    def sessions(self) -> list[Session]:
        """Those that need a person first, and of those the one that has waited longest."""
        local = self.local_sessions()
        with self._one_at_a_time:
            reports = self._despite_the_store(lambda: self._store.hosts())
        here = {session.session_id for session in local}
        pushed = [session for session in self._pushed(reports) if session.session_id not in here]
        return sorted([*local, *pushed], key=_urgency) if pushed else local

    def local_sessions(self) -> list[Session]:
        with self._one_at_a_time:
            self._despite_the_store(self._refresh)
            return list(self._sessions)

    def catch_up(self) -> None:
        """Reads all that a glance has no time for. What is small comes first."""
        with self._one_at_a_time, disk.locked(self._folder / "counter.lock", 3600):
            self._look()
            behind = [self._shown[session.key] for session in self._sessions if session.counting]
            for talk in sorted(behind, key=lambda talk: disk.stamp(talk.transcript or "")):
                self._tail(talk, Tails(self._store, self._home, budget=None))
            self._look(Tails(self._store, self._home, budget=None) if behind else None)

    def place_of(self, session: Session) -> Place:
        talk = self._shown.get(session.key)
        return talk.place if talk else Place()

    def transcript_of(self, session: Session) -> str | None:
        talk = self._shown.get(session.key)
        return talk.transcript if talk else None

    def dismiss(self, sessions: list[Session]) -> None:
        """Takes dead and ended conversations off the board."""
        chosen = {(session.session_id, session.pid) for session in sessions if session.state in GONE}
        with self._one_at_a_time, self.roster() as roster:
            for talk in roster.conversations.values():
                talk.dismissed |= (talk.session_id, talk.pid) in chosen
            self._next_look = 0

    @contextmanager
    def roster(self) -> Iterator[Roster]:
        """With the hooks' latest events. If another process will not let go of it, it is used but not saved."""
        path = self._folder / "roster"
        with disk.locked(self._folder / "roster.lock", PATIENCE_SECONDS) as held:
            reading = read_spool(self._spool, self._store.redactor)
            roster = disk.load(path, Roster) or Roster()
            before = msgspec.msgpack.encode(roster)
            roster.take_hooks(reading)
            yield roster
            if held and (msgspec.msgpack.encode(roster) == before or disk.save(path, roster)):
                reading.delete()

    def _despite_the_store(self, action: Callable[[], T]) -> T:
        """While the store is down, an empty one stands in for it."""
        if self.problem and time.monotonic() > self._next_attempt:
            self._store, self.problem, self._next_look = self._given_store, "", 0
        try:
            return action()
        except StoreError as error:
            self._store, self.problem = Store(None, self._store.redactor), str(error)
            self._next_attempt, self._next_look = time.monotonic() + RETRY_SECONDS, 0
            return action()

    def _refresh(self) -> None:
        if self._pulse.has_changed(self._store.position()) or time.monotonic() > self._next_look:
            self._look()
            if any(session.counting for session in self._sessions):
                self._start_counter()
        self._last_pulse = clock.now()

    def _look(self, tails: Tails | None = None) -> None:
        self._parents.clear()
        tails = tails or Tails(self._store, self._home)
        with self.roster() as roster:
            now, marker = clock.now(), self._folder / "looked"
            last_look = max(disk.stamp(marker)[1], self._last_pulse)
            unreadable = roster.take_registry(CLAUDE, self._registries[CLAUDE])
            roster.take_registry(OWN_SOURCE, self._registries[OWN_SOURCE])
            roster.take_codex()
            roster.take_record(self._store, now - self._kept_for("dead"))
            seen = [(talk, self._session(talk, tails, now, last_look)) for talk in roster.conversations.values()]
            seen = _without_predecessors(seen)
            self._shown = {session.key: talk for talk, session in seen if session}
            self._sessions = sorted([*(s for _, s in seen if s), *_unreadable(unreadable, now)], key=_urgency)
            self._forget(roster, now)
            tails.keep_only({talk.session_id for talk in self._shown.values()})
            with suppress(OSError):
                marker.touch()
        self._plan_next_look(now)

    def _session(self, talk: Conversation, tails: Tails, now: int, last_look: int) -> Session | None:
        was_alive = talk.seen_alive and talk.gone_at is None
        process = talk.process(processes.find(talk.pid))
        if process == "gone" and not was_alive:
            heard = [talk.first_heard, disk.stamp(talk.transcript or "")[1], *(event.at for event in talk.hooks)]
            talk.gone_at = talk.gone_at or max(heard)
        is_old = talk.gone_at and (talk.dismissed or now - talk.gone_at > self._longest_kept)
        if is_old and (process == "gone" or talk.withdrawn):
            return None
        tail = self._tail(talk, tails)
        if talk.agent == OWN_SOURCE and not talk.checkable and not talk.entry:
            process = "alive" if tail.status == "running" else "gone"
        unreadable = talk.agent == OWN_SOURCE and bool(self.problem)
        verdict = self._verdict(talk, Signals(process=process, tail=tail, unreadable=unreadable), now)
        if verdict.state in GONE:
            talk.gone_at = talk.gone_at or max(verdict.since, last_look if was_alive else talk.first_heard)
        else:
            talk.gone_at, talk.dismissed = None, False
        if talk.gone_at and (talk.dismissed or now - talk.gone_at > self._kept_for(verdict.state)):
            talk.dismissed = True
            return None
        return _session_of(talk, verdict, tail, now)

    def _verdict(self, talk: Conversation, signals: Signals, now: int) -> Verdict:
        withdrawn = talk.withdrawn or (talk.orphan and signals.tail.status != "running")
        signals = replace(signals, hooks=tuple(talk.hooks), entry=talk.entry, withdrawn=withdrawn, started=talk.started)
        stale_after = round(self._config.stale_after_s * clock.SECOND)
        verdict = state_of(signals, now, stale_after)
        if verdict.by_children and talk.checkable:
            parent = talk.server or talk.pid
            self._parents.update([parent] * (verdict.state == "blocked"))
            return state_of(replace(signals, children=processes.children_of(parent)), now, stale_after)
        return verdict

    def _tail(self, talk: Conversation, tails: Tails) -> Tail:
        if talk.agent == OWN_SOURCE:
            return tails.of_record(talk.session_id)
        return tails.of_transcript(talk.agent, talk.session_id, talk.transcript, talk.cwd)

    def _forget(self, roster: Roster, now: int) -> None:
        """What would be found again is remembered, so that it stays off the board."""
        shown = set(map(id, self._shown.values()))
        for key, talk in list(roster.conversations.items()):
            if talk.gone_at and id(talk) not in shown:
                talk.dismissed = True
                if talk.agent == OWN_SOURCE and talk.entry and not processes.find(talk.pid):
                    with suppress(OSError):
                        os.unlink(talk.entry_file)
                is_listed = talk.entry and os.path.exists(talk.entry_file)
                in_record = talk.agent == OWN_SOURCE and now - talk.gone_at <= self._longest_kept
                if is_listed or in_record:
                    talk.hooks = []
                else:
                    del roster.conversations[key]

    def _plan_next_look(self, now: int) -> None:
        settling = {s.key for s in self._sessions if now - s.since < SETTLING_SECONDS * clock.SECOND}
        working = {s.key for s in self._sessions if s.state == "working"}
        living = {key: talk for key, talk in self._shown.items() if not talk.gone_at}
        # A conversation at rest shows in the registry, if it is in one, before it writes anything.
        moving = settling | working | {key for key, talk in living.items() if not (talk.entry and talk.entry.status)}
        registries = {str(folder) for folders in self._registries.values() for folder in folders}
        registries |= {talk.registry for talk in living.values() if talk.registry}
        files = [
            *sorted(registries),
            *(path for folder in sorted(registries) for path in registry_files(folder).values()),
            *(talk.transcript for key, talk in living.items() if talk.transcript and key in moving),
            *(str(self._folder / name) for name in ("roster", TAILS)),
            *codex.touched_by_a_prompt(),
        ]
        self._pulse.watch(files, (talk.pid for talk in living.values()), self._parents)
        pause = SETTLING_SECONDS if settling else WORKING_SECONDS if working else QUIET_SECONDS
        self._next_look = time.monotonic() + min(pause, self._config.stale_after_s / 2)

    def _pushed(self, reports: list[HostReport]) -> Iterator[Session]:
        now = clock.now()
        for report in reports:
            silence = now - report.heard
            for session in report.sessions if silence < HOST_FORGOTTEN else ():
                if silence > HOST_SILENCE and session.state not in GONE:
                    session = replace(
                        session, state="stale", since=report.heard, reason="its host is silent", tool_since=None
                    )
                if session.state != "ended" or silence < self._kept_for("ended") + HOST_SILENCE:
                    yield replace(session, host=report.host)

    def _start_counter(self) -> None:
        """Another blueclaw, which may outlive this one, reads what is left."""
        lock, marker = self._folder / "counter.lock", self._folder / "counter.started"
        with disk.locked(lock, 0) as free:
            if not free or clock.now() - disk.stamp(marker)[1] < COUNTER_PAUSE:
                return
        with suppress(OSError):
            marker.touch()
            counter = in_background("sessions", "--wait", home=self._home)
            threading.Thread(target=counter.wait, daemon=True).start()

    def _kept_for(self, state: State) -> int:
        return round((self._config.keep_dead_s if state == "dead" else self._config.keep_ended_s) * clock.SECOND)

    @property
    def _longest_kept(self) -> int:
        return max(map(self._kept_for, GONE))


def _session_of(talk: Conversation, verdict: Verdict, tail: Tail, now: int) -> Session:
    tool = verdict.tool
    # The audit's marks are about the turn that the transcript shows, which may not be the one that the state is about.
    same_turn = (tail.status == "running") == (verdict.state not in ("responded", "failed", *GONE))
    return Session(
        session_id=talk.session_id,
        agent=talk.agent,
        state=verdict.state,
        since=min(talk.gone_at or verdict.since or talk.first_heard, now),
        reason=verdict.reason,
        tool=tool.name if tool else None,
        tool_since=tool.start if tool and tool.name and verdict.state in ("working", "stale") else None,
        subject=tool.subject if tool else verdict.subject,
        goal=tail.goal,
        alarms=tail.alarms if same_turn and verdict.state != "idle" else {},
        cwd=talk.cwd or tail.cwd,
        pid=talk.pid,
        tty=talk.place.tty,
        model_id=tail.model_id,
        cost=tail.cost if tail.heard or verdict.state in ("idle", "ended") else None,
        known_cost=tail.known_cost,
        counting=tail.counting,
        context_tokens=tail.context_tokens,
        context_window=talk.context_window or tail.context_window,
    )


def _without_predecessors(seen: list[tuple[Conversation, Session | None]]) -> list[tuple[Conversation, Session | None]]:
    """A conversation that was resumed is shown once, as it is now."""
    latest = {talk.session_id: talk for talk, _ in sorted(seen, key=lambda p: (not p[0].gone_at, p[0].first_heard))}
    return [(talk, session if not talk.gone_at or latest[talk.session_id] is talk else None) for talk, session in seen]


def _unreadable(pids: list[int], now: int) -> Iterator[Session]:
    for pid in pids:
        if found := processes.find(pid):
            since, reason = min(now, processes.start_time(found)), "its registry entry cannot be read"
            yield Session(session_id=f"pid-{pid}", agent=CLAUDE, state="unknown", since=since, reason=reason, pid=pid)


def _urgency(session: Session) -> tuple[int, int, str]:
    return URGENCY[session.state], session.since, session.key
