"""Reads the runs of a conversation."""

from collections.abc import Callable

from blueclaw.errors import Warn
from blueclaw.record.run import Run, Summary
from blueclaw.store.database import UnreadableRun


def readable_runs(turns: list[Summary], read: Callable[[str], Run], warn: Warn) -> list[Run]:
    """Read each turn by its id. A damaged one is named and left out, unless there is nothing else."""
    runs = []
    for turn in turns:
        try:
            runs.append(read(turn.run_id))
        except UnreadableRun as error:
            if turn is turns[-1] and not runs:
                raise
            warn(str(error))
    return runs
