"""Where another agent reports during one trial. Each trial has its own, so that those side by side stay apart."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from blueclaw.config.agent import ModelName
from blueclaw.record import clock
from blueclaw.record.events import Batch, Event, RunEnded, RunStarted
from blueclaw.record.fold import fold
from blueclaw.record.messages import Json
from blueclaw.record.run import Run, Summary
from blueclaw.sources.base import AgentSource, Unreadable
from blueclaw.store import switches
from blueclaw.store.store import Store
from blueclaw.suite.other_agent import OtherAgent

CountCost = Callable[[float], None]
COMMAND_SOURCE = "command"
OVERRULING: Json = {"part": "test", "rank": -1}


class Inbox:
    """Gathers the runs of one trial: from a preset's history, or from what a command sends."""

    def __init__(
        self, store: Store, agent: OtherAgent, model: ModelName | None, project: str, workspace: Path, spend: CountCost
    ) -> None:
        self.session = str(uuid.uuid4())
        self._store, self._agent, self._model, self._spend = store, agent, model, spend
        self._project, self._workspace = project, workspace
        self._prices = store.price_book(project)
        self._history = NewHistory(agent.preset) if agent.preset else None
        self._kept: set[str] = set()
        self._runs: list[Run] = []
        self._position, self._spent = 0, 0.0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="blueclaw-inbox-")))
            self._reports = stack.enter_context(Store(home, self._store.redactor))
            self.environment = dict(os.environ)
            if not self._history:
                self._copy_switches()
                url, token = stack.enter_context(self._agent.receive(self._reports))
                self.environment = self._agent.environment(url, token, home, self.session, self._model)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def arrived(self) -> list[Run]:
        """The present turn's runs so far, oldest first."""
        if self._history:
            for batch in self._history.batches(self._workspace):
                self._reports.append(batch, imported=True)
        self._copy_switches()
        if self._position != (position := self._reports.position()):
            run_ids = [summary.run_id for summary in reversed(self._reports.summaries()) if self._is_ours(summary)]
            self._runs = [fold(run_id, self._reports.events(run_id)[1], self._prices) for run_id in run_ids]
            cost = sum(run.summary.known_cost for run in self._runs)
            self._spend(cost - self._spent)
            self._position, self._spent = position, cost
        return [run for run in self._runs if run.summary.run_id not in self._kept]

    def _is_ours(self, summary: Summary) -> bool:
        """Say whether a run is this trial's. A history also holds the user's own, and those of other trials."""
        return not self._history or Path(summary.project or "/").is_relative_to(self._workspace)

    def keep_unreported(self, prompt: str, began: int, ending: RunEnded, attributes: Json) -> Run:
        """Stores what was seen from outside of a turn that the agent did not report."""
        started = RunStarted(at=began, source=COMMAND_SOURCE, session_id=self.session)
        events: list[Event] = [self._as_test(started, prompt, attributes), replace(ending, at=clock.now())]
        (run_id,) = self._store.append({f"{COMMAND_SOURCE}:{uuid.uuid4()}": events}, True, imported=True).values()
        return self._store.run(run_id)

    def keep(self, prompt: str, ending: RunEnded, attributes: Json) -> list[Run]:
        """Copies the turn's runs to the real store as tests, and closes those that the process left open."""
        arrived = self.arrived()
        self._kept.update(run.summary.run_id for run in arrived)
        kept = []
        # A program may trace other things too, such as its start-up.
        for run in [run for run in arrived if run.calls or run.steps or run.answer] or arrived:
            key, reported = self._reports.events(run.summary.run_id)
            # A later `import` must find a preset's run again. Any other agent might use an id twice.
            key = key if self._history else f"{key}:{self.session}"
            events = [*self._labels(run, prompt, ending, attributes), *reported]
            kept.append(self._store.append({key: events}, summarize=True, imported=True)[key])
        return [self._store.run(run_id) for run_id in kept]

    def _as_test(self, started: RunStarted, prompt: str, attributes: Json) -> RunStarted:
        return replace(
            started,
            kind="test",
            goal=prompt,
            project=self._project,
            session_id=started.session_id if self._history else self.session,
            workspace=str(self._workspace),
            attributes={**started.attributes, **attributes},
        )

    def _labels(self, run: Run, prompt: str, ending: RunEnded, attributes: Json) -> list[Event]:
        started = replace(self._as_test(run.started, prompt, attributes), **OVERRULING)
        if run.summary.end is not None:
            return [started]
        if ending.status == "success":
            ending = replace(ending, status="crashed", error="The agent exited before it reported the run's end.")
        return [started, replace(ending, at=max(clock.now(), run.last_seen), answer=None, **OVERRULING)]

    def _copy_switches(self) -> None:
        """Copy the kill switch to the trial's store, which is the one that the SDK asks."""
        copied = switches.current(self._reports)
        for model, switch in switches.current(self._store).items():
            if copied.get(model) != switch:
                switches.set_switch(self._reports, switch)


class NewHistory:
    """Reads what an agent's history has gained since this was made."""

    def __init__(self, source: AgentSource) -> None:
        self._source = source
        self._stamps = dict(self._present())
        self._cursors: dict[str, bytes] = {}

    def batches(self, workspace: Path) -> Iterator[Batch]:
        """The new events of the runs that may be in this workspace."""
        for path, stamp in self._present():
            if self._stamps.get(path) == stamp:
                continue
            self._stamps[path] = stamp
            try:
                for result in self._source.read(Path(path), self._cursors.get(path)):
                    self._cursors[path] = msgspec.msgpack.encode(result.cursor)
                    yield {
                        key: events for key, events in result.batch.items() if not _began_elsewhere(events, workspace)
                    }
            except Unreadable:  # its first line may be half written, and it is read again when it grows
                continue

    def _present(self) -> Iterator[tuple[str, str]]:
        for path in self._source.files():
            with suppress(OSError):
                yield path, self._source.stamp(path)


def _began_elsewhere(events: list[Event], workspace: Path) -> bool:
    folders = [Path(event.project) for event in events if isinstance(event, RunStarted) and event.project]
    return bool(folders) and not any(folder.is_relative_to(workspace) for folder in folders)
