"""Takes what purged runs said out of the runs that stay: out of later turns, forks and system prompts."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from blueclaw.record.events import USER_MESSAGE, CallEnded, Context, Event, Noted, RunStarted, StepStarted
from blueclaw.record.messages import Block, Image, Message, Text, Thinking, ToolCall, ToolResult
from blueclaw.store import log
from blueclaw.store.database import Database
from blueclaw.store.recent_goals import remove_from_later_prompts

IN_ITS_PLACE = "(purged)"


def remove_mentions(db: Database, run_ids: list[str]) -> None:
    """Call it before these runs are deleted."""
    runs = db.column("SELECT n FROM runs WHERE run_id IN ?", (run_ids,))
    _remove_from_later_turns(db, runs)
    remove_from_later_prompts(db, runs)


def _remove_from_later_turns(db: Database, runs: list[int]) -> None:
    """Each turn of blueclaw's agent keeps the conversation that it was sent, and so the turns before it."""
    for session, purged in _sessions_that_hold(db, runs).items():
        turns = db.column("SELECT DISTINCT run FROM events WHERE session = ?", (session,))
        if kept := sorted({*turns} - {*runs}):
            gone = _said_in(db, purged) - _said_in(db, kept)
            for run in kept:
                log.rewrite(db, run, partial(_without, gone))


def _sessions_that_hold(db: Database, runs: list[int]) -> dict[str, set[int]]:
    """For each session, those of these runs that it has as turns, or that a fork or replay copied into it."""
    held: dict[str, set[int]] = defaultdict(set)
    turns = "SELECT DISTINCT n, run_id, session FROM events JOIN runs ON n = run WHERE session IS NOT NULL"
    for run, _, session in db.rows(f"{turns} AND run IN ?", (runs,)):
        held[session].add(run)
    later = sorted(db.rows(f"{turns} AND {db.unindexed('run')} >= ?", (min(runs),))) if held else []
    session_of = {run_id: session for _, run_id, session in later}
    starts = log.starts(db, [run for run, _, _ in later])
    for run, _, session in later:
        if run in starts and (origin := session_of.get(starts[run].parent_run_id)) in held:
            held[session] |= held[origin]
    return held


def _said_in(db: Database, runs: Iterable[int]) -> set[str]:
    """What these turns added to their conversation: each text, image, and id of a tool call."""
    said: set[str] = set()
    for run in runs:
        events = log.read(db, [run], messages=True)[run].values()
        first = next((event for event in events if type(event) is Context and not event.side and event.added), None)
        prompt = first.added[-1].blocks if first else ()
        blocks: list[Block] = [block for block in prompt if not isinstance(block, ToolResult)]
        for event in events:
            if isinstance(event, RunStarted):
                said.add(event.goal)
            elif isinstance(event, CallEnded):
                blocks += event.reply
            elif isinstance(event, StepStarted):
                said.add(event.id)
            elif isinstance(event, Noted) and event.name == USER_MESSAGE:
                said.add(event.message or "")
        said.update(map(_identity, blocks))
    return said - {""}


def _identity(block: Block) -> str:
    if isinstance(block, ToolCall | ToolResult):
        return block.id
    if isinstance(block, Image):
        return block.data
    return block.text if isinstance(block, Text | Thinking) else ""


def _without(gone: set[str], event: Event) -> Event:
    if not isinstance(event, Context):
        return event
    return replace(event, added=tuple(_blanked(message, gone) for message in event.added))


def _blanked(message: Message, gone: set[str]) -> Message:
    """The message keeps its place and its pairs of calls and results, so that the conversation can go on."""
    blocks: list[Block] = []
    for block in message.blocks:
        if _identity(block) not in gone:
            blocks.append(block)
        elif isinstance(block, ToolCall):
            blocks.append(ToolCall(block.id, block.name))
        elif isinstance(block, ToolResult):
            blocks.append(ToolResult(block.id, IN_ITS_PLACE, block.is_error))
        elif not isinstance(block, Thinking):
            blocks.append(Text(IN_ITS_PLACE))
    if message.blocks and not blocks:
        blocks = [Text(IN_ITS_PLACE)]
    return replace(message, blocks=tuple(blocks))
