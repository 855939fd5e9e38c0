"""Deletes runs for good: from the tables, from the index, and from what later turns were sent."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from blueclaw.record.events import (
    OWN_SOURCE,
    USER_MESSAGE,
    CallEnded,
    Context,
    Event,
    Noted,
    RunStarted,
    Span,
    StepStarted,
)
from blueclaw.record.facts import UNKNOWN_SOURCE
from blueclaw.record.fold import fold
from blueclaw.record.messages import Block, Image, Message, Text, Thinking, ToolCall, ToolResult
from blueclaw.record.query import Filter
from blueclaw.record.run import Summary
from blueclaw.store import cursors, journal, log, search, summaries
from blueclaw.store.database import AT_ONCE, Database
from blueclaw.store.identity import PURGED

IN_ITS_PLACE = "(purged)"


def delete(db: Database, run_ids: list[str], who: str, why: str) -> None:
    """Delete these runs in one transaction, and say so in the audit log."""
    with db.transaction():
        rows = db.rows("SELECT n, run_id, imported FROM runs WHERE run_id IN ?", (run_ids,))
        if not rows:
            return
        runs, found = [n for n, _, _ in rows], [run_id for _, run_id, _ in rows]
        if any(imported for _, _, imported in rows):
            cursors.forget_content(db)
        _remove_from_later_turns(db, runs)
        summaries.outdate_later_audits(db, runs)
        summaries.delete(db, runs)
        search.index_of(db).remove(runs)
        log.delete(db, runs)
        # The hashes of its keys stay, and keep it out when its transcript is read again.
        db.rows(f"UPDATE run_keys SET run = {PURGED} WHERE run IN ?", (runs,))
        journal.write(db, who, why, "1 run" if len(found) == 1 else f"{len(found)} runs", run_ids=found)


def delete_in_little_room(db: Database, run_ids: list[str], who: str, why: str) -> None:
    """Delete the smallest runs first, and give back their space before going on to more and larger ones."""
    with db.transaction():
        search.forget_all(db)  # taking words out of the index would first make it larger
    db.give_back_space()
    sql = "SELECT run_id, sum(length(body)) FROM runs JOIN events ON run = n WHERE run_id IN ? GROUP BY 1 ORDER BY 2"
    waiting, size = [run_id for run_id, _ in db.rows(sql, (run_ids,))], 1
    while waiting:
        delete(db, waiting[:size], who, why)
        db.give_back_space()
        waiting, size = waiting[size:], min(size * 2, AT_ONCE)
    db.scrub()


def unlisted(db: Database, where: Filter) -> Iterator[Summary]:
    """What has no summary, but may hold content all the same: stray log lines, and runs that cannot be read.

    Of the filter, only what a purge takes is applied, to as much of each run as can be read.
    """
    sql = "SELECT n, run_id, owner, imported, machine, arrived FROM runs WHERE NOT EXISTS"
    for n, run_id, owner, imported, machine, arrived in db.rows(f"{sql} (SELECT 1 FROM facts WHERE run = n)"):
        events = [*log.read(db, [n])[n].values()]
        started = next((event for event in events if type(event) is RunStarted), None)
        is_own = not imported and machine == db.machine
        if not started:
            source = next((event.source for event in events if type(event) is Span and event.source), None)
            at = min((event.at for event in events), default=arrived)
            started = RunStarted(at=at, source=source or (OWN_SOURCE if is_own else UNKNOWN_SOURCE))
        summary = fold(run_id, [started], silent=True).summary
        summary.owner = owner
        if (
            (where.before is None or min(started.at, arrived) < where.before)
            and where.source in (None, started.source)
            and where.owner in (None, owner)
            and where.begun_in in (None, started.project)
            and (not where.own or (is_own and started.source == OWN_SOURCE))
        ):
            yield summary


def _remove_from_later_turns(db: Database, runs: list[int]) -> None:
    """Each turn of blueclaw's agent keeps the conversation that it was sent, and so the turns before it."""
    in_sessions = "SELECT DISTINCT session FROM events WHERE run IN ? AND session IS NOT NULL"
    for session in db.column(in_sessions, (runs,)):
        turns = db.column("SELECT DISTINCT run FROM events WHERE session = ?", (session,))
        if not (kept := sorted({*turns} - {*runs})):
            continue
        gone = _said_in(db, {*turns} & {*runs}) - _said_in(db, kept)
        for run in kept:
            log.rewrite(db, run, partial(_without, gone))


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
