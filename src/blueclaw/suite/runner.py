"""Runs the cases of a spec side by side, for as long as more runs could matter."""

from __future__ import annotations

import shutil
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.assemble import Options
from blueclaw.agent.routing import Throttle
from blueclaw.agent.stop import Stop
from blueclaw.checks.unmet import Unmet
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings
from blueclaw.record.events import CallEnded, Event
from blueclaw.store.store import Store
from blueclaw.suite.other_agent import OtherAgent
from blueclaw.suite.recording import Recordings, Replay
from blueclaw.suite.spec import Case, Spec
from blueclaw.suite.trial import Trial, keep_result, run_trial, with_files
from blueclaw.suite.verdicts import Verdict, settled

ERRORS_IN_A_ROW = 3  # after these, the rest would only wait on the same outage


class Plan(Struct, kw_only=True):
    model: ModelName
    folder: Path  # for the workspaces
    agent: OtherAgent | None = None
    jobs: int = 8
    budget: float | None = None
    allow: tuple[str, ...] = ()
    keep: bool = False
    record: bool = False
    replay: bool = False


class CaseResult(Struct):
    number: int
    case: Case
    planned: int
    trials: list[Trial] = []
    passes: int = 0
    counted: int = 0
    error: str | None = None

    @property
    def verdict(self) -> Verdict:
        decided = settled(self.passes, self.counted, self.planned, self.case.threshold)
        return decided or ("error" if self.error else "unfinished")

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        self.passes += trial.passed
        self.counted += trial.counts
        self.error = self.error or trial.error


class Runner:
    def __init__(
        self, settings: Settings, store: Store, spec: Spec, plan: Plan, report: Callable[[CaseResult, Trial], None]
    ):
        self.stop, self.spent = Stop(), 0.0
        self.recordings = Recordings(spec.path, spec.cases, store.redactor.text)
        self._settings, self._store, self._spec, self._plan, self._report = settings, store, spec, plan, report
        self._prices = store.price_book(str(settings.project))
        self._throttle, self._lock = Throttle(), threading.Lock()
        self._width = plan.jobs
        self._errors = 0
        self._outage: str | None = None

    def run(self, numbers: list[int]) -> list[CaseResult]:
        cases = self._spec.cases
        results = [CaseResult(n, cases[n], 1 if self._plan.replay else cases[n].runs) for n in numbers]
        waiting = deque((result, run) for result in results for run in range(result.planned))
        running: dict[Future[Trial], tuple[CaseResult, int, bool]] = {}
        with ThreadPoolExecutor(self._plan.jobs) as pool:
            while True:
                while waiting and len(running) < self._width and not (self.stop.cause or self._outage):
                    result, run = waiting.popleft()
                    if result.verdict == "unfinished":
                        running[pool.submit(self._trial, result, run)] = (result, run, self._width > 1)
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    (result, run, in_company), trial = running.pop(future), future.result()
                    if trial.error_class == "rate_limit" and in_company:  # it may get through with fewer beside it
                        waiting.appendleft((result, run))
                    else:
                        self._take(result, trial)
        for result in results:
            if result.verdict == "unfinished" and self._outage:
                result.error = f"Not run, after: {self._outage}"
            self._save_recording(result)
        return results

    def _take(self, result: CaseResult, trial: Trial) -> None:
        result.add(trial)
        self._errors = self._errors + 1 if trial.error else 0
        if trial.error_class in ("auth", "not_found") or self._errors >= ERRORS_IN_A_ROW:
            self._outage = self._outage or trial.error
        with self._lock:
            self._width = min(self._plan.jobs, self._width + trial.counts)
        self._report(result, trial)

    def _on_event(self, event: Event) -> None:
        if not isinstance(event, CallEnded):
            return
        if event.error_class == "rate_limit":
            self._slow_down()
        self._spend(self._prices.cost(event) or 0)

    def _slow_down(self) -> None:
        with self._lock:
            self._width = max(1, self._width // 2)

    def _spend(self, dollars: float) -> None:
        with self._lock:
            self.spent += dollars
        if self._plan.budget is not None and self.spent > self._plan.budget:
            self.stop.request("limit", f"The budget of ${self._plan.budget:g} is spent.")

    def _trial(self, result: CaseResult, run: int) -> Trial:
        plan, case = self._plan, result.case
        workspace = plan.folder / f"case-{result.number:03}" / f"run-{run:03}"
        shutil.rmtree(workspace, ignore_errors=True)
        options = Options(
            model=plan.model,
            workspace=workspace,
            kind="test",
            allow=plan.allow,
            listener=self._on_event,
            throttle=self._throttle,
            attributes={"spec": str(self._spec.path), "case": case.title},
        )
        recording = self.recordings.load(result.number) if plan.replay else None
        if isinstance(recording, Unmet):
            trial = Trial(failures=[recording])
        elif plan.agent:
            from blueclaw.suite.other_trial import run_other_trial

            attempt = partial(
                run_other_trial, self._settings, self._store, plan.agent, case, options, self.stop, self._spend
            )
            trial = with_files(case, workspace, attempt)
            if trial.error_class == "rate_limit":
                self._slow_down()
        else:
            if recording:
                replay = Replay(recording, workspace)
                options = replace(options, playback=replay, live_model=False, mcp_tools=replay.mcp_tools)
            attempt = partial(run_trial, self._settings, self._store, case, options, self.stop, plan.record)
            trial = with_files(case, workspace, attempt)
        if plan.keep:
            keep_result(workspace, self._store.redactor(trial.shape(case)))
        else:
            shutil.rmtree(workspace, ignore_errors=True)
        return trial

    def _save_recording(self, result: CaseResult) -> None:
        """Of several runs, one that agrees with the verdict, so that a replay says the same."""
        recorded = [trial for trial in result.trials if trial.recording and trial.counts]
        typical = min(recorded, key=lambda trial: trial.passed == (result.verdict == "fail"), default=None)
        if typical and typical.recording and result.verdict not in ("error", "unfinished"):
            self.recordings.save(result.number, typical.recording)
