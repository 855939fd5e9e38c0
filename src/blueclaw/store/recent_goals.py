"""The lines by which a run's system prompt names the project's recent runs, and their removal when one is purged."""

from functools import partial

from msgspec.structs import replace

from blueclaw.record.events import OWN_SOURCE, Context, Event, RunStarted
from blueclaw.record.messages import Message, Text
from blueclaw.store import log
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database, chunks


def goal_line(goal: str) -> str:
    """Return such a line, up to the run's status."""
    return f"- {' '.join(goal[:400].split())[:100]} ("


def remove_from_later_prompts(db: Database, runs: list[int]) -> None:
    """Take the goals of runs that are being purged out of the prompts that other runs recorded."""
    purged = _starts(db, db.column("SELECT n FROM runs WHERE n IN ? AND imported = 0", (runs,)))
    if not purged:
        return
    lines = {goal_line(started.goal) for started in purged.values()}
    folders = [*{started.project or "" for started in purged.values()}]
    elsewhere = "SELECT 1 FROM facts WHERE run = n AND (source <> ? OR NOT folder IN ?)"
    later = f"SELECT n FROM runs WHERE n > ? AND imported = 0 AND NOT EXISTS ({elsewhere})"
    for run, started in _starts(db, db.column(later, (min(purged), OWN_SOURCE, folders))).items():
        named = [line for line in started.inputs.get("recent", "").split("\n") if _up_to_status(line) in lines]
        if named and run not in runs:
            log.rewrite(db, run, partial(_without, named))


def _starts(db: Database, runs: list[int]) -> dict[int, RunStarted]:
    """Return the first events of those runs that blueclaw's agent made."""
    key, found = key_hash(RunStarted(at=0, source="").key), {}
    for some in chunks(runs):
        for run, body in db.rows("SELECT run, body FROM events WHERE run IN ? AND key = ?", (some, key)):
            if isinstance(event := log.decode(body), RunStarted) and event.source == OWN_SOURCE:
                found[run] = event
    return found


def _up_to_status(line: str) -> str:
    return line[: line.rfind("(") + 1]


def _without(lines: list[str], event: Event) -> Event:
    def blanked(text: str) -> str:
        return "\n".join("- (purged)" if line in lines else line for line in text.split("\n"))

    def in_message(message: Message) -> Message:
        blocks = (Text(blanked(block.text)) if isinstance(block, Text) else block for block in message.blocks)
        return replace(message, blocks=tuple(blocks)) if message.role == "system" else message

    if isinstance(event, RunStarted) and "recent" in event.inputs:
        return replace(event, inputs={**event.inputs, "recent": blanked(event.inputs["recent"])})
    return replace(event, added=tuple(map(in_message, event.added))) if isinstance(event, Context) else event
