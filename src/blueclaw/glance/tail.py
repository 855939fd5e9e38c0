"""Keeps just enough of a conversation to go on from: its cursors, its latest events, and each earlier call's cost.

So a look costs as much as the history has gained, however long the conversation or its last turn is.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.glance.activity import RECENT_STEPS, RUNS_WITHOUT_A_REPLY
from blueclaw.glance.runs import RunEvents, RunSorter, is_turn
from blueclaw.providers.price_list import TiersOf, with_list_rates
from blueclaw.record import validation
from blueclaw.record.events import (
    Alias,
    Batch,
    CallEnded,
    Compacted,
    Event,
    RunEnded,
    RunStarted,
    Span,
    StepEnded,
    StepStarted,
)
from blueclaw.record.facts import in_order
from blueclaw.record.run import ModelCall, Run
from blueclaw.sources.base import AgentSource, ReadResult, Unreadable
from blueclaw.store.codec import key_hash
from blueclaw.store.store import Store

EVENTS_AT_ONCE = 20_000


class CallCosts(Struct):
    """What each call cost, by a hash of its id, so that one which is read again counts once."""

    costs: dict[int, float] = {}
    unknown: set[int] = set()  # they cost more than is known
    copied: set[int] = set()  # a fork does not pay for these

    def add(self, id: int, call: ModelCall, is_copy: bool) -> None:
        """Take a report of a call. Of several, the dearest is the latest."""
        if is_copy:
            self.copied.add(id)
        elif id not in self.copied and call.known_cost >= self.costs.get(id, 0):
            self.costs[id] = call.known_cost
            if call.cost is None:
                self.unknown.add(id)
            else:
                self.unknown.discard(id)


class _SavedTail(Struct):
    cursors: dict[bytes, tuple[str, bytes]] = {}  # each file's stamp and cursor
    events: Batch = {}
    bill: CallCosts = msgspec.field(default_factory=CallCosts)  # of the calls that are no longer among the events
    title: str | None = None


class Tail:
    """The end of one conversation."""

    def __init__(self, store: Store, session_id: str, saved: bytes, tiers: TiersOf | None) -> None:
        """`store` gives the user's prices and redactor. Without `tiers`, nothing gets a list price."""
        try:
            self._saved = msgspec.msgpack.decode(saved, type=_SavedTail)
        except msgspec.MsgspecError:
            self._saved = _SavedTail()
        self._store, self._session_id, self._tiers = store, session_id, tiers
        self._reading = store.caches.reading()
        self._redacted = {id(event): event for event in chain.from_iterable(self._saved.events.values())}
        self._groups, self._unsettled = RunSorter(store.db), 0
        self._groups.add(self._saved.events)
        self._kept_calls: list[tuple[int, ModelCall, bool]] = []
        self.turns: list[Run] = []  # the latest few, newest first, whose ids are their keys

    def read(self, source: AgentSource, stamps: dict[str, str]) -> bool:
        """Take in what these files have gained, and say whether all of them could be read."""
        is_whole = True
        for path, mark in stamps.items():
            name = path.encode(errors="backslashreplace")
            known, cursor = self._saved.cursors.get(name, ("", b""))
            try:
                if known != mark:
                    reached = self.take(source.read_conversation(Path(path), self._session_id, cursor or None))
                    cursor = msgspec.msgpack.encode(self._store.redactor(reached)) if reached else b""
                    self._saved.cursors[name] = mark, cursor
            except (Unreadable, RecursionError):
                is_whole = False
        self.settle()
        return is_whole

    def take(self, results: Iterable[ReadResult]) -> Struct | None:
        """Add a reader's events, and return its last cursor."""
        cursor = None
        for result in results:
            if self._unsettled > EVENTS_AT_ONCE:
                self.settle()
                self._groups, self._unsettled = RunSorter(self._store.db), 0
                self._groups.add(self._saved.events)
            self._groups.add({key: list(map(self._prepared, events)) for key, events in result.batch.items()})
            self._unsettled += sum(map(len, result.batch.values()))
            cursor = result.cursor
        return cursor

    def settle(self) -> None:
        """Fold the runs, keep the events that can still bear on the state, and bill the other calls."""
        saved, title = self._saved, None
        saved.events, self.turns, self._kept_calls = {}, [], []
        for group in self._groups.newest_first():
            is_recent = len(self.turns) < RUNS_WITHOUT_A_REPLY
            events = group.events if is_recent else [e for e in group.events if type(e) not in (StepStarted, StepEnded)]
            if not (events and (run := self._reading.folded(group.key, events, None, self._reading.machine))):
                continue
            title, kept = title or run.summary.title, []
            if is_recent and is_turn(run):
                kept = _still_needed(group, run, 0 if self.turns else RECENT_STEPS)
                self.turns.append(run)
            elif not self.turns:  # its parent may yet be found
                kept = _still_needed(group, run, RECENT_STEPS)
            if kept:
                saved.events[group.key] = kept
            kept_ids = {event.id for event in kept}
            for id, call in _billed(run, events):
                is_copy = run.summary.session_id not in (self._session_id, None)
                if call.id in kept_ids:
                    self._kept_calls.append((id, call, is_copy))
                else:
                    saved.bill.add(id, call, is_copy)
        saved.title = title or saved.title

    def events_of(self, run: Run) -> list[Event]:
        """Return the events that are kept of one of `turns`."""
        return self._saved.events[run.summary.run_id]

    @property
    def title(self) -> str | None:
        """The conversation's latest title."""
        return self._saved.title

    def cost(self) -> tuple[float, bool]:
        """Return the conversation's known cost, and whether that is all of it."""
        earlier = self._saved.bill
        bill = CallCosts(dict(earlier.costs), set(earlier.unknown), set(earlier.copied))
        for each in self._kept_calls:
            bill.add(*each)
        return round(sum(bill.costs.values()), 10), not bill.unknown

    def saved(self) -> bytes:
        """Return it, redacted, for a later look to go on from."""
        redactor, events = self._store.redactor, {}
        for key, kept in self._saved.events.items():
            new = [validation.valid(event) for event in kept if id(event) not in self._redacted]
            events[key] = [*(event for event in kept if id(event) in self._redacted), *redactor.each(new)]
        return msgspec.msgpack.encode(replace(self._saved, events=events, title=redactor(self.title)))

    def _prepared(self, event: Event) -> Event:
        if type(event) is CallEnded:
            event = replace(event, reply=())
            return with_list_rates(event, self._tiers) if self._tiers else event
        return replace(event, images=()) if type(event) is StepEnded and event.images else event


def _billed(run: Run, events: list[Event]) -> Iterator[tuple[int, ModelCall]]:
    """Yield the calls that count towards a run's cost, each with a hash that no other call has."""
    shared = {event.id for event in events if event.shared}
    for call in run.calls:
        if call.end is not None or run.summary.status != "running":
            yield key_hash(call.id if call.id in shared else f"{run.summary.run_id}:{call.id}"), call


def _still_needed(group: RunEvents, run: Run, steps: int) -> list[Event]:
    """Return the events about the run as a whole, about its last few steps, and about what is open or came last."""
    last_calls = {(call.parent, call.is_turn, bool(call.context_tokens)): call.id for call in run.calls}
    last_steps = {step.parent: step.id for step in run.steps}
    needed = {
        *last_calls.values(),
        *last_steps.values(),
        *(step.id for step in run.steps if step.end is None or step.kind == "subagent"),
        *(step.id for step in run.steps if step.index > len(run.steps) - steps),
        *(call.id for call in run.calls if call.end is None or call.index > len(run.calls) - steps),
    }
    needed |= {approval.id for approval in run.approvals if approval.step in needed}
    endings = sorted((event for event in group.events if type(event) is RunEnded), key=in_order)
    kept: dict[str, Event] = {event.key: event for event in {ended.rank: ended for ended in endings}.values()}
    for event in group.events:
        if isinstance(event, RunStarted | Span | Compacted | Alias) or event.id in needed:
            kept.setdefault(event.key, event)
    return list(kept.values())
