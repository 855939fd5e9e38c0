"""Updates the agent's notes on a workspace after a run, at once or in a process of its own."""

from __future__ import annotations

import subprocess
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.background import in_background
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError, Warn
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from blueclaw.agent.memory import Memory
    from blueclaw.agent.stop import Stop


def memory_of(settings: Settings, store: Store, root: Path) -> Memory:
    """Return the notes on the workspace at `root`."""
    from blueclaw.agent.memory import Memory
    from blueclaw.agent.workarea import open_workspace

    return Memory(store, open_workspace(settings, root), settings.config.memory.in_repository)


def update_memory(settings: Settings, store: Store, run_id: str, stop: Stop, warn: Warn) -> None:
    """Ask a model what a run teaches, and note that. A failure is recorded, and leaves the run a success."""
    from blueclaw.agent.rerun import model_of
    from blueclaw.agent.side_calls import SideCaller
    from blueclaw.agent.stop import Stopped
    from blueclaw.agent.workspace import OutOfBounds

    config = settings.config
    if not config.memory.update:
        return
    try:
        run = store.run(run_id)
        name = ModelName.parse(config.memory.model) if config.memory.model else model_of(run) or config.model.name
        memory = memory_of(settings, store, Path(run.started.workspace or ""))
        add, forget = SideCaller(settings, store, run, name, stop).note_changes(memory.for_prompt())
        memory.apply(add, forget, run_id)
    except (Stopped, BlueclawError, OutOfBounds, OSError) as error:
        warn(f"The memory was not updated. {error}")


class BackgroundMemory:
    """Updates the notes in another process, so that neither the next prompt nor leaving the chat waits."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None

    def update(self, run_id: str) -> None:
        """Hand a finished run to that process."""
        if self._worker is None or self._worker.poll() is not None:
            self._worker = in_background("memory", "follow", stdin=subprocess.PIPE)
        assert self._worker.stdin
        with suppress(BrokenPipeError):
            self._worker.stdin.write(f"{run_id}\n".encode())
