"""What only the glance knows of a run: that its process died, and how long its tools ran by their hooks.

These wait in a file until the user has imported the run, and are then added to it.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from blueclaw.atomic import replace_file
from blueclaw.glance import disk
from blueclaw.record import clock
from blueclaw.record.events import PROCESS_GONE, Batch, Noted, StepEnded
from blueclaw.record.query import Filter
from blueclaw.sources.live import stamp
from blueclaw.store import cursors, identity
from blueclaw.store.codec import key_hash
from blueclaw.store.store import Store

FILE = "observations"
MOST_BYTES = 2_000_000  # about 30,000 tool calls; past that the older half is dropped
KEPT_FOR = 30 * clock.DAY
BELOW_THE_HISTORY = 9  # a rank: what the history itself says of a step comes first


class ToolTime(Struct, tag="time", array_like=True):
    """How long a step's tool ran."""

    step: str
    microseconds: int
    at: int


class Death(Struct, tag="death", array_like=True):
    """A process that took a conversation up at `started` was found dead at `at`."""

    agent: str
    session_id: str
    started: int
    at: int


def keep(home: Path, observations: Sequence[ToolTime | Death]) -> None:
    """Add to the file. The caller holds the tracker's lock."""
    path = disk.glance_folder(home) / FILE
    if observations:
        with suppress(OSError):
            if stamp(path).size > MOST_BYTES:
                replace_file(path, path.read_bytes()[-MOST_BYTES // 2 :].partition(b"\n")[2])
            with path.open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(observations))


def add_to_runs(store: Store, home: Path) -> None:
    """Move each observation whose run is in the store into that run. The caller holds the tracker's lock."""
    path, decode = disk.glance_folder(home) / FILE, msgspec.json.Decoder(ToolTime | Death).decode
    waiting: list[ToolTime | Death] = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(msgspec.MsgspecError):
            waiting.append(decode(line))
    stored = identity.keepers(store.db, [key_hash(each.step) for each in waiting if isinstance(each, ToolTime)])
    # A store that follows the histories soon has every run that it will ever have.
    oldest = clock.now() - (clock.DAY if cursors.following(store.db) == "on" else KEPT_FOR)
    batch: Batch = {}
    left: list[ToolTime | Death] = []
    for each in waiting:
        if isinstance(each, Death):
            is_done = _add_death(store, each, batch)
        else:
            is_done = key_hash(each.step) in stored and _add_time(store, each, batch)
        if not is_done and each.at > oldest:
            left.append(each)
    if len(left) < len(waiting):
        store.append(batch, imported=True)
        replace_file(path, msgspec.json.Encoder().encode_lines(left))


def _add_time(store: Store, timed: ToolTime, batch: Batch) -> bool:
    run_id = store.id_of(timed.step)
    if not (run_id and (end := store.step_outcome(run_id, timed.step))):
        return False
    report = StepEnded(
        at=end.at, id=end.id, part="hook", rank=BELOW_THE_HISTORY, status=end.status, tool_time=timed.microseconds
    )
    batch.setdefault(store.key_of(run_id), []).append(report)
    return True


def _add_death(store: Store, death: Death, batch: Batch) -> bool:
    found = store.summaries(Filter(source=death.agent, session=death.session_id, before=death.at + 1), 1)
    if not found or found[0].start < death.started:
        return False
    if found[0].status in ("running", "unfinished"):
        at = store.run(found[0].run_id).last_seen
        note = Noted(at=at, id=f"{PROCESS_GONE}:{at}", name=PROCESS_GONE)
        batch.setdefault(store.key_of(found[0].run_id), []).append(note)
    return True
