"""Every conversation's state, for `sessions`, `watch`, the tray, the page and `push`."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, get_args

from msgspec.structs import replace

from blueclaw import processes
from blueclaw.background import in_background
from blueclaw.config.glance import GlanceConfig
from blueclaw.glance import disk, tracker
from blueclaw.glance.collecting import note_deaths
from blueclaw.glance.histories import Histories
from blueclaw.glance.polling import ChangeDetector
from blueclaw.glance.presence import CHATS, open_chats
from blueclaw.glance.signals import Activity, Signals, excerpt
from blueclaw.glance.spool import SPOOL
from blueclaw.glance.state import Assessment, state_of
from blueclaw.glance.tracker import Tracked, Tracker, opened_tracker
from blueclaw.record import clock
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.session import GONE, Session, State
from blueclaw.sources.live import QUESTION, stamp
from blueclaw.sources.registry import all_sources, source_named
from blueclaw.store.database import StoreError
from blueclaw.store.hosts import HostReport
from blueclaw.store.store import Store

T = TypeVar("T")
POLL_SECONDS = 0.33
# Between full looks, only what can change a state at once is checked.
SETTLING_SECONDS, QUIET_SECONDS = 3, 15
RETRY_SECONDS = 30
HOST_SILENCE, HOST_FORGOTTEN = 60 * clock.SECOND, clock.DAY
READER_PAUSE = 3 * clock.SECOND
URGENCY = {state: rank for rank, state in enumerate(get_args(State))}


class Glance:
    """Lists the conversations. Asking again is cheap while nothing changes, and threads may share one."""

    def __init__(self, store: Store, config: GlanceConfig, home: Path) -> None:
        self._store, self._config, self._home = store, config, home
        self._given_store, self._next_attempt = store, 0.0
        self.problem = ""  # why the store cannot be used. Other agents are shown all the same
        self._folder = disk.glance_folder(home)
        self._one_at_a_time = threading.RLock()
        self._sessions: list[Session] = []
        self._shown: dict[str, Tracked] = {}
        self._detector = ChangeDetector(str(disk.glance_folder(home, SPOOL)))
        self._parents: set[int] = set()  # whose new children would show an approval
        self._next_look, self._last_poll = 0.0, 0

    def sessions(self) -> list[Session]:
        """Return those of every host: first those that need a person, and of those the one that has waited longest."""
        local = self.local_sessions()
        with self._one_at_a_time:
            reports = self._despite_the_store(lambda: self._store.hosts())
        here = {session.session_id for session in local}
        pushed = [session for session in self._pushed(reports) if session.session_id not in here]
        return sorted([*local, *pushed], key=_urgency) if pushed else local

    def local_sessions(self) -> list[Session]:
        """Return those of this machine, in the same order."""
        with self._one_at_a_time:
            self._despite_the_store(self._refresh)
            return list(self._sessions)

    def catch_up(self) -> None:
        """Read all that a glance has no time for, the smallest history first."""
        with self._one_at_a_time, disk.locked(self._folder / "reader.lock", 3600):
            self._look(Histories(self._store, self._home))
            behind = [self._shown[session.key] for session in self._sessions if session.counting]
            for tracked in sorted(behind, key=lambda tracked: stamp(tracked.live.path or "").size):
                self._activity(tracked, Histories(self._store, self._home, budget=None))
            self._look(Histories(self._store, self._home, budget=None))
            (self._folder / "reader.started").touch()  # which `watch` polls

    def tracked(self, session: Session) -> Tracked | None:
        """Return what else is known of a conversation on this machine, such as its terminal and its file."""
        return self._shown.get(session.key)

    def dismiss(self, keys: Iterable[str]) -> bool:
        """Take those of these conversations that are dead or ended off the list, and say whether there were any."""
        chosen = set(keys) & {session.key for session in self.local_sessions() if session.state in GONE}
        for tracked in self._editing(chosen):
            tracked.dismissed = True
        return bool(chosen)

    def mark_seen(self, session: Session) -> None:
        """Remember that the user has gone to this conversation."""
        for tracked in self._editing({session.key}):
            tracked.visited = clock.now()

    def _editing(self, keys: set[str]) -> Iterator[Tracked]:
        with self._one_at_a_time, opened_tracker(self._home, self._store.redactor) as known:
            chosen = [self._shown[key].live for key in keys if key in self._shown]
            yield from filter(None, (known.conversations.get(f"{live.session_id}:{live.pid}") for live in chosen))
            self._next_look = 0

    def _despite_the_store(self, action: Callable[[], T]) -> T:
        """Run an action. While the store is down, an empty one stands in for it."""
        if self.problem and time.monotonic() > self._next_attempt:
            self._store, self.problem, self._next_look = self._given_store, "", 0
        try:
            return action()
        except StoreError as error:
            self._store, self.problem = Store(None, self._store.redactor), str(error)
            self._next_attempt, self._next_look = time.monotonic() + RETRY_SECONDS, 0
            return action()

    def _refresh(self) -> None:
        if self._detector.has_changed(self._store.position()) or time.monotonic() > self._next_look:
            self._look(Histories(self._store, self._home))
            if any(session.counting for session in self._sessions):
                self._start_reader()
        self._last_poll = clock.now()

    def _look(self, histories: Histories) -> None:
        self._parents.clear()
        with opened_tracker(self._home, self._store.redactor) as known:
            now, marker = clock.now(), self._folder / "looked"
            last_look = max(stamp(marker).written, self._last_poll)
            unreadable = known.take_sources()
            known.take_listed(OWN_SOURCE, open_chats(self._home), [])
            known.take_record(self._store, now - self._kept_for("dead"))
            note_deaths(known, self._home)
            found = [(each, self._session(each, histories, now, last_look)) for each in known.conversations.values()]
            shown = list(_without_predecessors(found))
            self._shown = {session.key: tracked for tracked, session in shown}
            self._sessions = sorted([*(session for _, session in shown), *_unreadable(unreadable, now)], key=_urgency)
            self._forget(known, now)
            histories.keep_only({session.session_id for session in self._sessions})
            with suppress(OSError):
                marker.touch()
        self._plan_next_look(now)

    def _session(self, tracked: Tracked, histories: Histories, now: int, last_look: int) -> Session | None:
        was_alive, process = tracked.seen_alive and tracked.gone_at is None, tracked.process()
        if process == "gone" and not was_alive:
            tracked.gone_at = tracked.gone_at or tracked.last_heard
        is_old = tracked.gone_at and (tracked.dismissed or now - tracked.gone_at > self._longest_kept)
        if is_old and (process == "gone" or tracked.withdrawn):
            return None
        activity, is_own = self._activity(tracked, histories), tracked.agent == OWN_SOURCE
        if is_own and process == "unchecked":
            process = "alive" if activity.status == "running" else "gone"
        signals = replace(tracked.signals(process, activity), unreadable=is_own and bool(self.problem))
        found = self._assess(tracked, signals, now)
        if found.state in GONE:
            tracked.gone_at = tracked.gone_at or max(found.since, last_look if was_alive else tracked.first_heard)
        else:
            tracked.gone_at, tracked.dismissed = None, False
        if tracked.gone_at and (tracked.dismissed or now - tracked.gone_at > self._kept_for(found.state)):
            tracked.dismissed = True
            return None
        if not activity.title and tracked.live.title:
            tracked.live = replace(tracked.live, title=excerpt(tracked.live.title, self._store.redactor))
        return _session_of(tracked, found, activity, now)

    def _assess(self, tracked: Tracked, signals: Signals, now: int) -> Assessment:
        stale_after = round(self._config.stale_after_s * clock.SECOND)
        found = state_of(signals, now, stale_after)
        if not (found.by_children and tracked.live.checkable):
            return found
        parent = tracked.live.server or tracked.live.pid
        if found.state == "blocked":
            self._parents.add(parent)
        return state_of(replace(signals, children=processes.children_of(parent)), now, stale_after)

    def _activity(self, tracked: Tracked, histories: Histories) -> Activity:
        if source := source_named(tracked.agent):
            return histories.of_source(source, tracked.live)
        return histories.of_record(tracked.live.session_id)

    def _forget(self, known: Tracker, now: int) -> None:
        """Drop what is no longer shown. What would be found again is remembered, so that it stays off the list."""
        shown = set(map(id, self._shown.values()))
        for key, tracked in list(known.conversations.items()):
            if not tracked.gone_at or id(tracked) in shown:
                continue
            registration, is_own = tracked.live.registration, tracked.agent == OWN_SOURCE
            if is_own and registration and not processes.find(tracked.live.pid):
                with suppress(OSError):
                    os.unlink(registration.file)
            is_registered = registration and os.path.exists(registration.file)
            if is_registered or (is_own and now - tracked.gone_at <= self._longest_kept):
                tracked.dismissed, tracked.hooks = True, []
            else:
                del known.conversations[key]

    def _plan_next_look(self, now: int) -> None:
        settling = {s.key for s in self._sessions if now - s.since < SETTLING_SECONDS * clock.SECOND}
        moving = settling | {session.key for session in self._sessions if session.state == "working"}
        living = {key: tracked.live for key, tracked in self._shown.items() if not tracked.gone_at}
        files = [str(self._folder / name) for name in (tracker.FILE, CHATS, "reader.started")]
        files += [path for source in all_sources() for path in source.live_paths()]
        for key, live in living.items():
            if live.registration:
                files += [live.registration.file, os.path.dirname(live.registration.file)]
            # A conversation at rest shows in its status, if it has one, before it writes anything.
            if live.path and (key in moving or not (live.registration and live.registration.status)):
                files.append(live.path)
        self._detector.watch(sorted(set(files)), (live.pid for live in living.values()), self._parents)
        pause = SETTLING_SECONDS if settling or any(session.counting for session in self._sessions) else QUIET_SECONDS
        self._next_look = time.monotonic() + min(pause, self._config.stale_after_s / 2)

    def _pushed(self, reports: list[HostReport]) -> Iterator[Session]:
        now = clock.now()
        for report in reports:
            silence = now - report.heard
            for session in report.sessions if silence < HOST_FORGOTTEN else ():
                if silence > HOST_SILENCE and session.state not in GONE:
                    silent = replace(session, state="stale", since=report.heard, reason="its host is silent")
                    session = replace(silent, tool_since=None, asks=False)
                if session.state != "ended" or silence < self._kept_for("ended") + HOST_SILENCE:
                    yield replace(session, host=report.host)

    def _start_reader(self) -> None:
        """Start another blueclaw, which may outlive this one, to read what is left."""
        marker = self._folder / "reader.started"
        with disk.locked(self._folder / "reader.lock", 0) as free:
            if not free or clock.now() - stamp(marker).written < READER_PAUSE:
                return
        with suppress(OSError):
            marker.touch()
            reader = in_background("sessions", "--wait", home=self._home)
            threading.Thread(target=reader.wait, daemon=True).start()

    def _kept_for(self, state: State) -> int:
        return round((self._config.keep_dead_s if state == "dead" else self._config.keep_ended_s) * clock.SECOND)

    @property
    def _longest_kept(self) -> int:
        return max(map(self._kept_for, GONE))


def _session_of(tracked: Tracked, found: Assessment, activity: Activity, now: int) -> Session:
    live, tool = tracked.live, found.tool
    since = min(tracked.gone_at or found.since or tracked.first_heard, now)
    # The runs may not show the turn yet that the state is about, and their alarms and question are then another's.
    is_over = found.state in ("responded", "failed", *GONE)
    same_turn = is_over != (activity.status in ("running", "unfinished")) and found.state != "idle"
    asks = same_turn and found.state == "responded" and not found.interrupted and bool(activity.question)
    is_unused = found.state in ("idle", "ended") and not (live.registration and live.registration.prompted)
    subject = activity.question if asks else found.subject
    return Session(
        session_id=live.session_id,
        agent=tracked.agent,
        state=found.state,
        since=since,
        reason=QUESTION if asks else found.reason,
        tool=tool.name if tool else None,
        tool_since=tool.start if tool and tool.name and found.state in ("working", "stale") else None,
        subject=tool.subject if tool else subject,
        goal=activity.goal,
        alarms=activity.alarms if same_turn else {},
        title=activity.title or live.title,
        asks=asks,
        interrupted=found.interrupted,
        seen=tracked.visited >= since,
        branch=activity.branch,
        cwd=live.cwd or activity.cwd,
        pid=live.pid,
        tty=tracked.terminal.tty,
        model_id=activity.model_id,
        cost=activity.cost if activity.status else 0.0 if is_unused else None,
        known_cost=activity.known_cost,
        counting=activity.counting,
        context_tokens=activity.context_tokens,
        context_window=tracked.context_window or activity.context_window,
    )


def _without_predecessors(found: list[tuple[Tracked, Session | None]]) -> Iterator[tuple[Tracked, Session]]:
    """Show a conversation that was resumed once, as it is now."""
    ordered = sorted((tracked for tracked, _ in found), key=lambda tracked: (not tracked.gone_at, tracked.first_heard))
    latest = {tracked.live.session_id: tracked for tracked in ordered}
    for tracked, session in found:
        if session and (not tracked.gone_at or latest[session.session_id] is tracked):
            yield tracked, session


def _unreadable(agents_and_pids: list[tuple[str, int]], now: int) -> Iterator[Session]:
    for agent, pid in agents_and_pids:
        if process := processes.find(pid):
            since, reason = min(now, process.started), "its registry entry cannot be read"
            yield Session(session_id=f"pid-{pid}", agent=agent, state="unknown", since=since, reason=reason, pid=pid)


def _urgency(session: Session) -> tuple[int, bool, int, str]:
    return URGENCY[session.state], session.indicator not in ("asking", "doubted"), session.since, session.key
