"""Gives each conversation's activity, and remembers it for as long as the conversation's history does not change."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from blueclaw import __version__
from blueclaw.glance import disk
from blueclaw.glance.signals import Activity, excerpt
from blueclaw.glance.tracker import opened_tracker
from blueclaw.record.query import Filter
from blueclaw.record.redaction import Redactor
from blueclaw.record.rules import Rules
from blueclaw.sources.base import AgentSource, Unreadable
from blueclaw.sources.jsonl import JsonLinesSource
from blueclaw.sources.live import LiveConversation, names_in, stamp
from blueclaw.store import prices
from blueclaw.store.caches import EARLIER_RUNS
from blueclaw.store.store import Store

if TYPE_CHECKING:  # a look at which nothing has changed does without these
    from blueclaw.glance.rates import RateCache
    from blueclaw.glance.tail import Tail

BYTES_A_LOOK = 1_500_000
END_LENGTHS = (16_000, 250_000, 4_000_000)


class _CachedActivity(Struct):
    terms: bytes = b""  # a digest of the release, the reader and the prices, without which none of it holds
    version: bytes = b""  # a digest of the files' stamps and the audit's rules
    activity: Activity = field(default_factory=Activity)
    sizes: dict[str, int] = {}  # how much of each file has been read
    tail: bytes = b""


class Histories:
    """Serves one look. With a budget, a history that does not fit in it is left `counting`."""

    def __init__(self, store: Store, home: Path, budget: int | None = BYTES_A_LOOK) -> None:
        self._store, self._budget = store, budget
        self._folder = disk.glance_folder(home, disk.CONVERSATIONS)

    def of_source(self, source: AgentSource, live: LiveConversation) -> Activity:
        """Return the activity of another agent's conversation."""
        if not (stamps := stamps_of(source, live.path)):
            return Activity()
        file, terms = self._folder / disk.name_for(live.session_id), _digest(self._terms, source.version)
        known, version = disk.load(file, _CachedActivity), _digest(stamps, self.rules)
        if not known or known.terms != terms:
            known = _CachedActivity(terms)
        if known.version == version and not (known.activity.counting and self._budget is None):
            return known.activity
        sizes = {path: stamp(path).size for path in stamps}
        unread = sum(abs(size - known.sizes.get(path, 0)) for path, size in sizes.items())
        if self._budget is not None and isinstance(source, JsonLinesSource) and unread > self._budget:
            known.activity = self._read_end(source, live.session_id, next(iter(stamps)), known.activity)
        else:
            self._budget = self._budget and max(0, self._budget - unread)
            known.activity, known.tail = self._read(source, live.session_id, stamps, known.tail)
            known.sizes = sizes
        if isinstance(source, JsonLinesSource):  # a database changes with every conversation in it
            known.activity.heard = max(stamp(path).written for path in stamps)
        known.version = version
        disk.save(file, known)
        return known.activity

    def of_record(self, session_id: str) -> Activity:
        """Return the activity of one of blueclaw's own conversations, whose runs are in the user's store."""
        store = self._store
        if not (summaries := store.summaries(Filter(session=session_id, own=True))):
            return Activity()
        file, version = self._folder / disk.name_for(session_id), _digest(__version__, summaries)
        known = disk.load(file, _CachedActivity)
        if known and known.version == version:
            return known.activity
        from blueclaw.glance.activity import activity_of, add_alarms

        run, events = store.run_and_events(summaries[0].run_id, messages=False)
        activity = activity_of(run, events.values(), store.earlier(run), store.redactor, self._rates)
        add_alarms(activity, run, store.earlier(run), self.rules, store.redactor)
        activity.known_cost = round(sum(summary.known_cost for summary in summaries), 10)
        activity.cost = None if any(summary.total_cost is None for summary in summaries) else activity.known_cost
        activity.title = activity.title or next((summary.title for summary in summaries if summary.title), None)
        if run.summary.status != "running":
            disk.save(file, _CachedActivity(version=version, activity=activity))
        return activity

    def keep_only(self, session_ids: set[str]) -> None:
        """Delete what is kept of all other conversations, unless the guard follows them: it holds what was said."""
        for name in set(names_in(self._folder)) - set(map(disk.name_for, session_ids)):
            is_guarded = (self._folder.with_name(disk.GUARD) / f"{name}.monitor").exists()
            if not is_guarded and not name.startswith("."):  # which another process is writing
                disk.remove(self._folder / name)

    @cached_property
    def rules(self) -> Rules:
        """The user's rules for the audit."""
        return self._store.rules()

    def _read(self, source: AgentSource, session: str, stamps: dict[str, str], saved: bytes) -> tuple[Activity, bytes]:
        """Go on from a saved tail. Returns the activity and the new tail."""
        from blueclaw.glance.activity import UNDER_WAY, add_alarms
        from blueclaw.glance.runs import whole_runs
        from blueclaw.glance.tail import Tail

        tail = Tail(self._store, session, saved, self._rates.tiers)
        is_whole = tail.read(source, stamps)
        activity, (known_cost, is_known) = self._activity_of(tail, self._rates), tail.cost()
        activity.known_cost, activity.cost = known_cost, known_cost if is_known and is_whole else None
        # The tail is enough to find a loop. An answer may rest on anything before it.
        is_over = activity.status not in (None, *UNDER_WAY)
        runs = whole_runs(self._store.db, source, session, list(stamps)) if is_over else iter(tail.turns)
        if latest := next(runs, None):
            add_alarms(activity, latest, islice(runs, EARLIER_RUNS), self.rules, self._store.redactor)
        return activity, tail.saved()

    def _read_end(self, source: JsonLinesSource, session_id: str, path: str, before: Activity) -> Activity:
        """Work out the state alone, from as little of the file's end as tells it."""
        from blueclaw.glance.tail import Tail

        for length in END_LENGTHS:
            tail = Tail(self._store, session_id, b"", None)
            with suppress(Unreadable, RecursionError):
                tail.take(source.read_end(Path(path), stamp(path).size - length))
            tail.settle()
            activity = self._activity_of(tail, None)
            if activity.model_id or length >= stamp(path).size:  # it has met a reply
                break
        activity.counting, activity.cost, activity.known_cost = True, None, before.known_cost
        activity.goal, activity.title = activity.goal or before.goal, activity.title or before.title
        activity.context_window = activity.context_window or before.context_window
        return activity

    def _activity_of(self, tail: Tail, rates: RateCache | None) -> Activity:
        from blueclaw.glance.activity import activity_of

        if not tail.turns:
            return Activity()
        (run, *earlier), redactor = tail.turns, self._store.redactor
        activity = activity_of(run, tail.events_of(run), earlier, redactor, rates)
        activity.run_key, activity.title = run.summary.run_id, tail.title and excerpt(tail.title, redactor)
        return activity

    @cached_property
    def _terms(self) -> bytes:
        return _digest(__version__, prices.by_folder(self._store.db))

    @cached_property
    def _rates(self) -> RateCache:
        from blueclaw.glance.rates import RateCache

        return RateCache(self._folder.parent)


def forget_copies(home: Path) -> None:
    """Delete all that the glance keeps of what was said. Open conversations are read again at the next look."""
    with opened_tracker(home, Redactor()) as tracker:
        for tracked in tracker.conversations.values():
            tracked.live = replace(tracked.live, title=None)
            tracked.hooks = [replace(event, subject="") for event in tracked.hooks]
    disk.remove(disk.glance_folder(home, disk.CONVERSATIONS))


def stamps_of(source: AgentSource, path: str | None) -> dict[str, str]:
    """Return the stamp of a conversation's file and then of its subagents', or nothing if it has no file yet."""
    stamps = {}
    for file in source.files_of(path) if path and stamp(path).written else ():
        with suppress(OSError):
            stamps[file] = source.stamp(file)
    return stamps


def _digest(*parts: object) -> bytes:
    return sha256(ascii(parts).encode()).digest()
