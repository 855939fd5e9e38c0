"""Keeps up with a growing transcript through the importer's own readers, holding on to little but the sums."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Struct, field

from blueclaw.glance import disk
from blueclaw.glance.codex import rollouts_of
from blueclaw.glance.disk import Stamp
from blueclaw.glance.rates import RateCache
from blueclaw.glance.signals import PERMISSION, QUESTIONS, Tail, Tool, excerpt, subject_of
from blueclaw.record import clock
from blueclaw.record.events import (
    SUBAGENT,
    CallEnded,
    CallStarted,
    Compacted,
    Event,
    RunEnded,
    RunStarted,
    Span,
    StepEnded,
    StepStarted,
)
from blueclaw.record.prices import PriceBook
from blueclaw.record.redaction import Redactor
from blueclaw.sources import codex, files
from blueclaw.sources.claude_code import ClaudeTranscript
from blueclaw.sources.codex import CodexRollout
from blueclaw.sources.common import ReadResult

SUBAGENTS_RANK = 2  # of a report that a subagent has ended
RECENT_STEPS = 80
FLAT_VERSIONS = ("1.", "2.0.")
PEEKS = (16_000, 250_000, 4_000_000)
ESCALATION = b"require_escalated"  # how a Codex call asks to leave its sandbox


class Ledger(Struct):
    terms: int = 0  # a checksum of the prices that it was drawn up with
    stamps: dict[str, Stamp] = {}
    cursors: dict[str, bytes] = {}
    costs: dict[str, float | None] = {}  # by call, so that a copy counts once
    copies: set[str] = set()  # runs that a fork has taken over from another conversation
    spawned: list[str] = []  # Codex's subagents
    subagents: list[str] = []  # the files that `new_subagents` has found
    is_flat: bool = False  # before version 2.1, subagents' files lie beside those of all the conversations
    searched: int = 0  # when those were last looked through
    run: str | None = None
    recent: list[int] = []  # checksums of the run's latest tool calls
    last_call: int = 0
    measured: int = 0  # when a compaction last gave the context's size
    provider: str | None = None
    tail: Tail = field(default_factory=Tail)

    @property
    def repeats_itself(self) -> bool:
        """Without this there can be no loop, so a turn that is under way needs no audit."""
        return any(self.recent.count(call) > 2 for call in self.recent[-RECENT_STEPS // 8 :])

    def new_subagents(self, main: str, session_id: str) -> list[str]:
        """Their files, where the conversation's own path does not tell them."""
        found = rollouts_of(self.spawned, list(self.stamps))
        if self.is_flat:
            since, self.searched = self.searched - clock.SECOND, clock.now()
            for path in Path(main).parent.glob("agent-*.jsonl"):
                with suppress(OSError):
                    if disk.stamp(path)[1] >= since and session_id.encode() in _beginning(path):
                        found.append(str(path))
        return [path for path in found if path not in self.stamps]


def harvests_of_end(agent: str, path: Path, offset: int) -> Iterator[ReadResult]:
    reader = (CodexRollout.midway() if offset > 0 else CodexRollout()) if agent == codex.SOURCE else None
    with suppress(files.Unreadable, OSError):
        yield from files.read_from_offset(path, offset, reader or ClaudeTranscript.of(path))


def peek(agent: str, path: Path, size: int, redactor: Redactor) -> Tail:
    """The state alone, from as little of the transcript's end as tells it."""
    for length in PEEKS:
        keeper = Bookkeeper(Ledger(), None, redactor)
        for harvest in harvests_of_end(agent, path, size - length):
            keeper.take(harvest, is_main=True)
        if keeper.ledger.tail.model_id or length >= size:  # it has met a reply
            break
    return keeper.settled()


class Bookkeeper:
    def __init__(
        self,
        ledger: Ledger,
        session_id: str | None,
        redactor: Redactor,
        rates: RateCache | None = None,
        book_of: Callable[[str | None], PriceBook] = lambda _: PriceBook(),
    ) -> None:
        self.ledger, self._session_id, self._redactor = ledger, session_id, redactor
        self._rates, self._book_of = rates, cache(book_of)
        self._projects: dict[str, str | None] = {}
        self._was_last_word = False
        # Most of these are soon replaced, so they are made fit to keep only at the end.
        self._open: dict[str, StepStarted] = {}
        self._goal: str | None = None
        self._said: str | None = None

    def read(self, path: str, stamp: Stamp, is_main: bool) -> None:
        ledger, cursor = self.ledger, None
        with suppress(files.Unreadable, RecursionError):
            for harvest, cursor in files.read_file(Path(path), ledger.cursors.get(path)):  # noqa: B007
                self.take(harvest, is_main)
        ledger.stamps[path] = stamp
        ledger.costs[path] = None if cursor is None and stamp[0] else 0.0  # what cannot be read has an unknown cost
        if cursor is None:
            return
        ledger.cursors[path] = msgspec.msgpack.encode(self._redactor(cursor))
        if is_main and isinstance(cursor.reader, CodexRollout):
            ledger.tail.context_window = cursor.reader.context_window
        elif is_main and isinstance(cursor.reader, ClaudeTranscript) and "" in cursor.reader.threads:
            ledger.tail.approved = cursor.reader.threads[""].running_tools

    def take(self, harvest: ReadResult, is_main: bool) -> None:
        for key, events in harvest.batch.items():
            for event in events:
                if is_main and isinstance(event, RunStarted):
                    self._begin(key, event)
            inner = {e.id for e in events if isinstance(e, CallStarted | StepStarted) and e.parent}
            for event in events:
                self._take(key, event, is_main and event.id not in inner)

    def settled(self) -> Tail:
        ledger, tail, redactor = self.ledger, self.ledger.tail, self._redactor
        tail.tools |= {id: self._tool(step) for id, step in self._open.items()}
        tail.goal = tail.goal if self._goal is None else excerpt(self._goal, redactor)
        tail.said = tail.said if self._said is None else excerpt(self._said, redactor)
        del tail.finished[:-RECENT_STEPS], ledger.recent[:-RECENT_STEPS]
        tail.known_cost = round(sum(filter(None, ledger.costs.values())), 10)
        tail.cost = None if None in ledger.costs.values() else tail.known_cost
        if self._rates and tail.model_id and not tail.context_window:
            tail.context_window = self._rates.context_window(ledger.provider, tail.model_id)
        return tail

    def _begin(self, key: str, started: RunStarted) -> None:
        ledger, tail = self.ledger, self.ledger.tail
        if self._session_id and started.session_id not in (None, self._session_id):
            ledger.copies.add(key)
        ledger.is_flat |= str(started.attributes.get("version")).startswith(FLAT_VERSIONS)
        if key != ledger.run:
            ledger.run, ledger.recent, ledger.last_call, self._goal, self._said = key, [], 0, "", ""
            tail.status, tail.began, tail.progressed, tail.compacted = "running", started.at, started.at, 0
            tail.cwd, tail.retrying = started.project or tail.cwd, False
            self._close("")
        self._projects[key], self._goal = started.project, started.goal or self._goal

    def _take(self, key: str, event: Event, is_main: bool) -> None:
        ledger, tail = self.ledger, self.ledger.tail
        if isinstance(event, CallEnded):
            self._call(key, event, is_main)
        elif isinstance(event, StepStarted):
            self._open[event.id] = event
            given = event.input.get("command") or event.input.get("cmd") or event.input
            ledger.recent.append(crc32(msgspec.json.encode([event.tool_name, given], order="sorted")))
        elif isinstance(event, StepEnded):
            self._open.pop(event.id, None)
            tail.tools.pop(event.id, None)
            tail.finished.append(event.id)
        elif isinstance(event, Span) and key.startswith("codex:"):
            ledger.spawned.append(event.id.removeprefix(SUBAGENT))
        elif isinstance(event, Compacted) and is_main:
            tail.context_tokens, ledger.measured = event.tokens_after, event.at
            tail.compacted = event.at if event.reason == "manual" else 0
        elif isinstance(event, RunEnded) and is_main and event.rank < SUBAGENTS_RANK:
            tail.status, tail.progressed, self._said = event.status, event.at, event.error or event.answer or ""
            tail.sure |= event.status == "interrupted" or key.startswith("codex:")
            if event.status != "running":
                self._close("")
        elif isinstance(event, RunEnded) and (agent := event.part.partition(SUBAGENT)[2]):
            is_over = event.status == "interrupted" or (event.status != "running" and self._was_last_word)
            tail.finished = [name for name in tail.finished if name != agent] + [agent] * is_over
            if is_over:
                self._close(agent)
        if is_main and isinstance(event, CallEnded | StepStarted | StepEnded):
            tail.status, tail.progressed = tail.status or "running", max(tail.progressed, event.at)

    def _call(self, key: str, call: CallEnded, is_main: bool) -> None:
        ledger, tail = self.ledger, self.ledger.tail
        if self._rates:
            book = self._book_of(self._projects.get(key, tail.cwd))
            cost = 0.0 if key in ledger.copies else book.cost(self._rates.priced(call))
            # Of several reports of one call, the fullest counts. A subagent's file may repeat its parent's calls.
            earlier = ledger.costs.get(call.id)
            ledger.costs[call.id] = cost if earlier is None else earlier and max(earlier, cost or 0.0)
        self._was_last_word = call.stop_reason == "end_turn" or bool(call.error)
        if is_main and call.at >= ledger.last_call:  # a reply is reported again after the errors that follow it
            ledger.last_call = call.at
            tail.sure, tail.retrying = self._was_last_word, bool(call.error)
        if is_main and call.usage and call.usage.prompt and call.at >= ledger.measured:
            tail.context_window = tail.context_window if call.model_id == tail.model_id else None
            tail.context_tokens, tail.model_id, ledger.provider = call.usage.prompt, call.model_id, call.provider

    def _tool(self, step: StepStarted) -> Tool:
        escalates = ESCALATION in msgspec.msgpack.encode(step.input) and not step.shared
        asks = QUESTIONS.get(step.tool_name, PERMISSION if escalates else "")
        return Tool(step.id, step.tool_name, subject_of(step.input, self._redactor), step.at, _agent_of(step), asks)

    def _close(self, agent: str) -> None:
        tail = self.ledger.tail
        tail.tools = {id: tool for id, tool in tail.tools.items() if tool.agent != agent}
        self._open = {id: step for id, step in self._open.items() if _agent_of(step) != agent}


def _beginning(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(5000).partition(b'"message"')[0]


def _agent_of(step: StepStarted) -> str:
    return (step.parent or "").removeprefix(SUBAGENT)
