"""Where another agent reports during one trial. Each trial has its own, so that those side by side stay apart."""

import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from blueclaw.errors import BlueclawError
from blueclaw.record import clock
from blueclaw.record.events import Event, RunEnded
from blueclaw.record.fold import fold
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.sources import files
from blueclaw.store import switches
from blueclaw.store.store import Store
from blueclaw.suite.other_agent import OtherAgent

Spend = Callable[[float], None]
OVERRULING: Json = {"part": "test", "rank": -1}


class Inbox:
    def __init__(self, store: Store, agent: OtherAgent, project: str, spend: Spend) -> None:
        self.session = str(uuid.uuid4())
        self._store, self._agent, self._project, self._spend = store, agent, project, spend
        self._prices = store.price_book(project)
        self._cursors: dict[str, bytes] = {}
        self._kept: set[str] = set()
        self._runs: list[Run] = []
        self._position, self._spent = 0, 0.0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="blueclaw-inbox-")))
            self._reports = stack.enter_context(Store(home, self._store.redactor))
            self._copy_switches()
            url, token = stack.enter_context(self._agent.receive(self._reports))
            self.environment = self._agent.environment(url, token, home, self.session)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def arrived(self) -> list[Run]:
        """The present turn's runs so far, oldest first."""
        self._read_transcripts()
        self._copy_switches()
        if self._position != (position := self._reports.position()):
            run_ids = [summary.run_id for summary in reversed(self._reports.summaries())]
            self._runs = [fold(run_id, self._reports.events(run_id)[1], self._prices) for run_id in run_ids]
            cost = sum(run.summary.known_cost for run in self._runs)
            self._spend(cost - self._spent)
            self._position, self._spent = position, cost
        return [run for run in self._runs if run.summary.run_id not in self._kept]

    def keep(self, prompt: str, ending: RunEnded, workspace: Path, attributes: Json) -> list[Run]:
        """Copies the turn's runs to the real store as tests, and closes those that the process left open."""
        arrived = self.arrived()
        self._kept.update(run.summary.run_id for run in arrived)
        kept = []
        # A program may trace other things too, such as its start-up.
        for run in [run for run in arrived if run.calls or run.steps or run.answer] or arrived:
            key, reported = self._reports.events(run.summary.run_id)
            # A later `import` must find Claude Code's run again. Any other agent might use an id twice.
            key = key if self._agent.is_claude_code else f"{key}:{self.session}"
            events = [*self._labels(run, prompt, ending, workspace, attributes), *reported]
            kept.append(self._store.append({key: events}, summarize=True, imported=True)[key])
        return [self._store.run(run_id) for run_id in kept]

    def _labels(self, run: Run, prompt: str, ending: RunEnded, workspace: Path, attributes: Json) -> list[Event]:
        started = replace(
            run.started,
            kind="test",
            goal=prompt,
            project=self._project,
            session_id=self.session,
            workspace=str(workspace),
            attributes={**run.started.attributes, **attributes},
            **OVERRULING,
        )
        if run.summary.end is not None:
            return [started]
        if ending.status == "success":
            ending = replace(ending, status="crashed", error="The agent exited before it reported the run's end.")
        return [started, replace(ending, at=max(clock.now(), run.last_seen), **OVERRULING)]

    def _copy_switches(self) -> None:
        """The SDK asks the store that it reports to whether a model is disabled."""
        copied = switches.current(self._reports)
        for model, switch in switches.current(self._store).items():
            if copied.get(model) != switch:
                switches.set_switch(self._reports, switch)

    def _read_transcripts(self) -> None:
        for path in self._agent.transcripts(self.session):
            try:
                for harvest, cursor in files.read_file(Path(path), self._cursors.get(path)):
                    self._reports.append(harvest.batch, imported=True)
                    self._cursors[path] = msgspec.msgpack.encode(cursor)
            except files.Unreadable as error:
                if path in self._cursors:  # until then, its first line may be half written
                    raise BlueclawError(f"Cannot read {path}: {error}.") from None
