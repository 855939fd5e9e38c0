"""Gives each conversation's activity, and remembers it for as long as the conversation's history does not change."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from blueclaw import __version__
from blueclaw.glance import disk
from blueclaw.glance.signals import Activity
from blueclaw.record.query import Filter
from blueclaw.record.rules import Rules
from blueclaw.sources.base import AgentSource
from blueclaw.sources.jsonl import JsonLinesSource
from blueclaw.sources.live import LiveConversation, names_in, stamp
from blueclaw.store import prices
from blueclaw.store.database import StoreError
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from blueclaw.glance.private_store import PrivateStore
    from blueclaw.glance.rates import RateCache

FOLDER = "conversations"
BYTES_A_LOOK = 1_500_000
NEW_STORE = 60_000  # making one takes about as long as reading this many bytes
GLIMPSES = (16_000, 250_000, 4_000_000)


class _Remembered(Struct):
    version: bytes = b""  # a digest of all that the activity was worked out from
    activity: Activity = field(default_factory=Activity)
    sizes: dict[str, int] = {}  # how much of each file the private store has


class Histories:
    """Serves one look. With a budget, a history that does not fit in it is left `counting`."""

    def __init__(self, store: Store, home: Path, budget: int | None = BYTES_A_LOOK) -> None:
        self._store, self._budget = store, budget
        self._folder = disk.glance_folder(home, FOLDER)

    def of_source(self, source: AgentSource, live: LiveConversation) -> Activity:
        """Return the activity of another agent's conversation."""
        if not (stamps := stamps_of(source, live.path)):
            return Activity()
        file, version = self._file(source, live), _digest(stamps, self.rules)
        known = disk.load(file, _Remembered) or _Remembered()
        if known.version == version and not (known.activity.counting and self._budget is None):
            return known.activity
        sizes = {path: stamp(path).size for path in stamps}
        unread = sum(abs(size - known.sizes.get(path, 0)) for path, size in sizes.items())
        if not known.sizes:
            unread += NEW_STORE
        if self._budget is not None and isinstance(source, JsonLinesSource) and unread > self._budget:
            activity, sizes = self._glimpse(source, next(iter(stamps)), known.activity), known.sizes
        else:
            self._budget = self._budget and max(0, self._budget - unread)
            activity = self._read(source, live)
        if isinstance(source, JsonLinesSource):  # a database changes with every conversation in it
            activity.heard = max(stamp(path).written for path in stamps)
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
        disk.save(file, _Remembered(version, activity, sizes))
        return activity

    def of_record(self, session_id: str) -> Activity:
        """Return the activity of one of blueclaw's own conversations, whose runs are in the user's store."""
        store = self._store
        if not (summaries := store.summaries(Filter(session=session_id, own=True))):
            return Activity()
        file, version = self._folder / disk.name_for(session_id) / "activity", _digest(__version__, summaries)
        known = disk.load(file, _Remembered)
        if known and known.version == version:
            return known.activity
        from blueclaw.glance.activity import activity_of, add_totals, alarms_of, marks_of

        run, events = store.run_and_events(summaries[0].run_id, messages=False)
        activity = activity_of(run, events.values(), store.earlier(run), store.redactor, self._rates)
        activity.alarms = marks_of(alarms_of(run, store.earlier(run), self.rules))
        add_totals(activity, summaries)
        if run.summary.status != "running":
            with suppress(OSError):
                file.parent.mkdir(exist_ok=True)
            disk.save(file, _Remembered(version, activity))
        return activity

    @contextmanager
    def opened(self, source: AgentSource, live: LiveConversation) -> Iterator[tuple[PrivateStore, bool]]:
        """Yield a conversation's private store, up to date, and whether all of its files could be read."""
        from blueclaw.glance.private_store import PrivateStore

        folder = self._file(source, live).parent
        if not folder.exists():  # any other is from other prices or another reader
            disk.remove_folder(folder.parent)
        try:
            with closing(PrivateStore(folder, self._store)) as private:
                yield private, private.read(source, live.session_id, stamps_of(source, live.path), self._rates)
        except StoreError:
            disk.remove_folder(folder)
            raise

    def keep_only(self, session_ids: set[str]) -> None:
        """Delete what is kept of all other conversations, unless the guard follows them: it holds what was said."""
        for name in set(names_in(self._folder)) - set(map(disk.name_for, session_ids)):
            if not (self._folder.with_name(disk.GUARD) / f"{name}.monitor").exists():
                disk.remove_folder(self._folder / name)

    def forget_older(self, time: int) -> None:
        """Delete what is kept of conversations that have not changed since then."""
        for folder in map(self._folder.joinpath, names_in(self._folder)):
            if all(stamp(folder / name).written < time for name in ("", *names_in(folder))):
                disk.remove_folder(folder)

    @cached_property
    def rules(self) -> Rules:
        """The user's rules for the audit."""
        return self._store.rules()

    def _read(self, source: AgentSource, live: LiveConversation) -> Activity:
        from blueclaw.glance.activity import activity_of, add_totals, alarms_of, marks_of

        for _ in range(2):  # a damaged store is deleted, and made again
            with suppress(StoreError), self.opened(source, live) as (private, is_whole):
                store, activity = private.store, Activity()
                summaries = store.summaries()
                if latest := private.latest(summaries):
                    run = latest.run
                    activity = activity_of(run, latest.events, store.earlier(run), store.redactor, self._rates)
                    activity.alarms = marks_of(alarms_of(run, store.earlier(run), self.rules))
                # A fork does not pay for the runs that it copied.
                add_totals(activity, [each for each in summaries if each.session_id in (live.session_id, None)])
                if not is_whole:
                    activity.cost = None
                return activity
        if isinstance(source, JsonLinesSource) and live.path:  # as on a full disk
            return replace(self._glimpse(source, live.path, Activity()), counting=False)
        return Activity(cost=None)

    def _glimpse(self, source: JsonLinesSource, path: str, before: Activity) -> Activity:
        """Work out the state alone, from as little of the file's end as tells it."""
        from blueclaw.glance.activity import activity_of
        from blueclaw.glance.private_store import last_runs

        activity = Activity()
        for length in GLIMPSES:
            runs = last_runs(source, path, length)
            if latest := next(runs, None):
                earlier = (each.run for each in runs)
                activity = activity_of(latest.run, latest.events, earlier, self._store.redactor, None)
            if activity.model_id or length >= stamp(path).size:  # it has met a reply
                break
        activity.counting, activity.cost, activity.known_cost = True, None, before.known_cost
        activity.goal, activity.title = activity.goal or before.goal, activity.title or before.title
        activity.context_window = activity.context_window or before.context_window
        return activity

    def _file(self, source: AgentSource, live: LiveConversation) -> Path:
        return self._folder / f"{disk.name_for(live.session_id)}/{self._terms}-{source.version}/activity"

    @cached_property
    def _terms(self) -> str:
        """Stands for what a private store must be made anew for."""
        return _digest(__version__, prices.by_folder(self._store.db)).hex()[:12]

    @cached_property
    def _rates(self) -> RateCache:
        from blueclaw.glance.rates import RateCache

        return RateCache(self._folder.parent)


def forget_copies(home: Path) -> None:
    """Delete every private store. Those of open conversations are made again at the next look."""
    disk.remove_folder(home / "glance" / FOLDER)


def stamps_of(source: AgentSource, path: str | None) -> dict[str, str]:
    """Return the stamp of a conversation's file and then of its subagents', or nothing if it has no file yet."""
    stamps = {}
    for file in source.files_of(path) if path and stamp(path).written else ():
        with suppress(OSError):
            stamps[file] = source.stamp(file)
    return stamps


def _digest(*parts: object) -> bytes:
    return sha256(ascii(parts).encode()).digest()
