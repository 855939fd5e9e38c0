"""Writes one run's events as they happen."""

from __future__ import annotations

import os
from collections.abc import Callable

from msgspec.structs import replace

from blueclaw.record.events import CallEnded, Context, Event, RunEnded, RunStarted
from blueclaw.record.messages import Message, shared_prefix
from blueclaw.record.prices import with_list_rates
from blueclaw.record.run import Run
from blueclaw.record.writer import EventWriter, short_id
from blueclaw.store.store import Store

Listener = Callable[[Event], None]


class Recorder(EventWriter):
    """Each event is committed by the time that the method which writes it returns."""

    def __init__(self, store: Store, key: str, run_id: str, project: str | None, listener: Listener | None):
        super().__init__(self._commit)
        self.store, self.key, self.run_id = store, key, run_id
        self.cost = 0.0
        self._prices = store.price_book(project)
        self._listener = listener
        self._sent: list[Message] = []
        self._context_id: str | None = None

    @classmethod
    def start(cls, store: Store, started: RunStarted, listener: Listener | None = None) -> Recorder:
        key = f"{started.source}:{os.urandom(12).hex()}"
        started = replace(started, process=store.this_process())
        store.append({key: [started]})
        return cls(store, key, store.id_of(key) or "", started.project, listener)

    @classmethod
    def reopen(cls, store: Store, run: Run, listener: Listener | None = None) -> Recorder:
        """For side calls that serve a run after it has ended."""
        run_id = run.summary.run_id
        recorder = cls(store, store.key_of(run_id), run_id, run.summary.project, listener)
        recorder.latest = run.last_seen
        return recorder

    def _commit(self, event: Event) -> None:
        if isinstance(event, CallEnded):
            event = with_list_rates(event)
            self.cost += self._prices.cost(event) or 0.0
        self.store.append({self.key: [event]}, summarize=isinstance(event, RunEnded))
        if self._listener:
            self._listener(event)

    def context(self, session_id: str, messages: list[Message], side: bool = False) -> str:
        """Records a list of messages as its difference from the last one, and returns its id."""
        keep = 0 if side else shared_prefix(self._sent, messages)
        if self._context_id and not side and keep == len(messages) == len(self._sent):
            return self._context_id
        context = Context(
            at=self.now(),
            id=short_id(),
            session_id=session_id,
            base=self._context_id if keep else None,
            keep=keep,
            added=tuple(messages[keep:]),
            side=side,
        )
        self.write(context)
        if not side:
            self._sent, self._context_id = list(messages), context.id
        return context.id
