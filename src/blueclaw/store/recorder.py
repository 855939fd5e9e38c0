"""Writes one run's events as they happen."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from blueclaw.providers.price_list import with_list_rates
from blueclaw.record.events import MAIN_PURPOSE, CallEnded, CallStarted, Context, Event, RunEnded, RunStarted
from blueclaw.record.messages import Message, as_recorded, shared_prefix
from blueclaw.record.run import Run
from blueclaw.record.usage import Usage
from blueclaw.record.writer import EventWriter, short_id
from blueclaw.store import intake
from blueclaw.store import messages as message_table
from blueclaw.store.database import ConnectionLost
from blueclaw.store.identity import Origin
from blueclaw.store.people import this_user
from blueclaw.store.store import Store

Listener = Callable[[Event], None]


class StoredHistory:
    """The messages that a conversation's latest run began with, and the digests that name them in the store.

    Each run's record holds the whole conversation so far. This spares it redacting and storing that again.
    """

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._digests = b""

    def write(self, store: Store, key: str, context: Context, messages: list[Message]) -> None:
        """Commit a context that follows from no other, with these messages."""
        if messages[: len(self._messages)] == self._messages:
            with suppress(ConnectionLost):
                if self._extend(store, key, context, messages):
                    return
        self._messages, self._digests = [], b""
        self._extend(store, key, context, messages)

    def _extend(self, store: Store, key: str, context: Context, messages: list[Message]) -> bool:
        """Returns False, and stores nothing, if a purge has taken any of the earlier messages."""
        count = len(self._messages)
        added = tuple(map(as_recorded, messages[count:]))
        arrivals = intake.prepare({key: [replace(context, added=added)]}, store.redactor, None)
        row = arrivals[0].rows[0]
        digests, row.messages = message_table.grouped(row.messages[: len(added)], self._digests, count)
        row.digests = digests
        if not count:
            store.commit(arrivals, imported=False)
        else:
            with store.db.transaction():
                if not message_table.holds(store.db, row.session or "", self._digests):
                    return False
                intake.commit(store.db, arrivals, Origin(this_user(), False))
        self._messages, self._digests = list(messages), digests
        return True


class Recorder(EventWriter):
    """Writes one run. Each event is committed by the time that the method which writes it returns."""

    def __init__(self, store: Store, key: str, run_id: str, project: str | None, listener: Listener | None):
        super().__init__(self._commit)
        self.store, self.key, self.run_id = store, key, run_id
        self.cost = 0.0  # for the cost limit, so it includes estimates
        self._counting = threading.Lock()
        self._prices = store.price_book(project)
        self._listener = listener
        # The last context's id and messages, by the step that started its agent and by whether it is a side call's:
        self._latest: dict[tuple[str | None, bool], tuple[str, list[Message]]] = {}

    @classmethod
    def start(cls, store: Store, started: RunStarted, listener: Listener | None = None) -> Recorder:
        """Begin a new run."""
        key = f"{started.source}:{os.urandom(12).hex()}"
        started = replace(started, process=store.this_process())
        store.append({key: [started]})
        recorder = cls(store, key, store.id_of(key) or "", started.project, listener)
        if listener:
            listener(replace(started, run_id=recorder.run_id))
        return recorder

    @classmethod
    def reopen(cls, store: Store, run: Run, listener: Listener | None = None) -> Recorder:
        """Add to a run that has ended, as a side call does."""
        run_id = run.summary.run_id
        recorder = cls(store, store.key_of(run_id), run_id, run.summary.project, listener)
        recorder.latest = run.last_seen
        return recorder

    def _commit(self, event: Event, *before: Event) -> None:
        if isinstance(event, CallEnded):
            event = with_list_rates(event)
            with self._counting:
                self.cost += self._prices.cost(event) or 0.0
        self.store.append({self.key: [*before, event]}, summarize=isinstance(event, RunEnded))
        if self._listener:
            self._listener(event)

    def count_estimate(self, call: CallEnded, usage: Usage) -> None:
        """Count a written call at this estimate, in place of its incomplete usage. The record stays as it is."""
        counted = self._prices.cost(with_list_rates(call)) or 0.0
        estimated = self._prices.cost(with_list_rates(replace(call, usage=usage))) or 0.0
        with self._counting:
            self.cost += max(0.0, estimated - counted)

    def first_context(self, session_id: str, messages: list[Message], stored: StoredHistory) -> None:
        """Record the messages that the run begins with."""
        context = Context(at=self.now(), id=short_id(), session_id=session_id)
        stored.write(self.store, self.key, context, messages)
        self._latest[None, False] = (context.id, list(messages))

    def context(self, session_id: str, messages: list[Message]) -> None:
        """Record the conversation as it is now."""
        for context in self._new_context(session_id, messages, False, None)[1]:
            self._commit(context)

    def start_call(self, session_id: str, messages: list[Message], started: CallStarted) -> CallStarted:
        """Record the start of a model call together with its messages. Returns the event as it was written."""
        is_side_call = started.purpose != MAIN_PURPOSE
        context_id, contexts = self._new_context(session_id, messages, is_side_call, started.parent)
        started = replace(started, at=self.now(), id=short_id(), context=context_id)
        self._commit(started, *contexts)
        return started

    def _new_context(
        self, session_id: str, messages: list[Message], is_side_call: bool, parent: str | None
    ) -> tuple[str, list[Context]]:
        """The id of these messages, and the event to write unless they are the same agent's last ones.

        The event holds only their difference from those. `parent` is the step that started a subagent.
        """
        base, before = self._latest.get((parent, is_side_call), (None, []))
        keep = shared_prefix(before, messages)
        if base and keep == len(messages) == len(before):
            return base, []
        if is_side_call:  # it follows from no other
            keep = 0
        context = Context(
            at=self.now(),
            id=short_id(),
            session_id=session_id,
            base=base if keep else None,
            keep=keep,
            added=tuple(map(as_recorded, messages[keep:])),
            side=is_side_call or parent is not None,
        )
        self._latest[parent, is_side_call] = (context.id, list(messages))
        return context.id, [context]
