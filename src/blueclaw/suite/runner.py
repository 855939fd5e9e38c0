"""Runs cases side by side, for as long as more runs could matter."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.assemble import Options
from blueclaw.agent.routing import Throttle
from blueclaw.agent.sandbox.temp import remove_tree
from blueclaw.agent.side_calls import SideCaller
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.analysis.suite_results import CaseStatus
from blueclaw.checks.assertions import Evidence, check
from blueclaw.checks.unmet import Unmet
from blueclaw.config.agent import ModelName
from blueclaw.errors import BlueclawError
from blueclaw.record.events import CallEnded, Event
from blueclaw.store.store import Store
from blueclaw.suite import afterwards, rubric
from blueclaw.suite.fixtures import Fixtures
from blueclaw.suite.own_trial import run_own_trial
from blueclaw.suite.project import copy_project_files
from blueclaw.suite.replaying import Replay
from blueclaw.suite.spec import Case
from blueclaw.suite.suite import Suite
from blueclaw.suite.trial import Trial
from blueclaw.suite.verdicts import settled
from blueclaw.suite.writing import write_inside

NEEDS_DOWNLOADS = "It cannot be judged without what a command downloaded when it was recorded. Add --allow network."
ERRORS_IN_A_ROW = 3  # after these, the rest would only wait on the same outage


class SuiteOptions(Struct, kw_only=True):
    """How to run, as the command line asks."""

    folder: Path  # for the workspaces
    jobs: int = 8
    budget: float | None = None
    keep: bool = False
    record: bool = False
    replay: bool = False
    compares: bool = False  # models, or with a baseline: no case then stops early, since that would bias its rate


class CaseResult(Struct):
    """One case on one model, with its trials so far."""

    suite: Suite
    number: int
    model: ModelName | None
    planned: int
    folder: Path
    trials: list[Trial] = []
    passes: int = 0
    counted: int = 0
    error: str | None = None

    @property
    def case(self) -> Case:
        return self.suite.spec.cases[self.number]

    @property
    def verdict(self) -> CaseStatus:
        decided = settled(self.passes, self.counted, self.planned, self.case.threshold)
        return decided or ("error" if self.error else "unfinished")

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        if trial.counts:
            self.counted += 1
        if trial.passed:
            self.passes += 1
        self.error = self.error or trial.error


class Runner:
    """Runs the trials of several specs in one pool, under one budget."""

    def __init__(
        self, store: Store, project: str, options: SuiteOptions, report: Callable[[CaseResult, Trial], None]
    ) -> None:
        self.stop, self.spent = Stop(), 0.0
        self._store, self._options, self._report = store, options, report
        self._prices = store.price_book(project)
        self._fixtures = Fixtures(options.folder, self.stop)
        self._throttle, self._lock = Throttle(), threading.Lock()
        self._width = options.jobs
        self._errors: dict[ModelName | None, int] = {}  # in a row
        self._outages: dict[ModelName | None, str] = {}

    def run(self, suites: list[Suite]) -> list[CaseResult]:
        """Returns a result for each chosen case on each model, in the specs' order."""
        results = self._planned(suites)
        waiting = deque((result, run) for result in results for run in range(result.planned))
        running: dict[Future[Trial], tuple[CaseResult, int, bool]] = {}
        with ThreadPoolExecutor(self._options.jobs) as pool:
            while True:
                while waiting and len(running) < self._width and not self.stop.cause:
                    result, run = waiting.popleft()
                    is_open = result.verdict == "unfinished" or (self._options.compares and not result.error)
                    if is_open and result.model not in self._outages:
                        running[pool.submit(self._trial, result, run)] = (result, run, self._width > 1)
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    (result, run, was_parallel), trial = running.pop(future), future.result()
                    if trial.error_class == "rate_limit" and was_parallel:  # it may get through with fewer beside it
                        waiting.appendleft((result, run))
                    else:
                        self._take(result, trial)
        for result in results:
            if result.verdict == "unfinished" and result.model in self._outages:
                result.error = f"Not run, after: {self._outages[result.model]}"
            _save_recording(result)
        return results

    def _planned(self, suites: list[Suite]) -> list[CaseResult]:
        results = []
        for spec_number, suite in enumerate(suites):
            for number in suite.numbers:
                for model_number, model in enumerate(suite.models):
                    spec_folder = f"spec-{spec_number:03}" if len(suites) > 1 else ""
                    model_folder = f"model-{model_number:03}" if len(suite.models) > 1 else ""
                    folder = self._options.folder / spec_folder / model_folder / f"case-{number:03}"
                    planned = 1 if self._options.replay else suite.spec.cases[number].runs
                    results.append(CaseResult(suite, number, model, planned, folder))
        return results

    def _take(self, result: CaseResult, trial: Trial) -> None:
        result.add(trial)
        errors = self._errors[result.model] = self._errors.get(result.model, 0) + 1 if trial.error else 0
        is_outage = trial.error_class in ("auth", "not_found") or errors >= ERRORS_IN_A_ROW
        if trial.error and is_outage and not self._options.replay:
            self._outages.setdefault(result.model, trial.error)
        with self._lock:
            if trial.counts and self._width < self._options.jobs:
                self._width += 1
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
        if self._options.budget is not None and self.spent > self._options.budget:
            self.stop.request("limit", f"The budget of ${self._options.budget:g} is spent.")

    def _trial(self, result: CaseResult, run: int) -> Trial:
        workspace = result.folder / f"run-{run:03}"
        try:
            trial = self._attempt(result, workspace)
        except Stopped:
            trial = Trial(stopped=True)
        except (BlueclawError, OSError) as error:
            trial = Trial(error=str(error))
        if self._options.keep:
            report = msgspec.json.encode(self._store.redactor(trial.report(result.case)))
            write_inside(workspace, ".blueclaw/result.json", msgspec.json.format(report) + b"\n")
        else:
            remove_tree(workspace)
        return trial

    def _attempt(self, result: CaseResult, workspace: Path, has_network: bool = False) -> Trial:
        """Lays out the files, has the agent work on them, and judges what it did. `has_network` is for a replay."""
        remove_tree(workspace)
        suite, case = result.suite, result.case
        options = Options(
            model=result.model or suite.settings.config.model.name,
            workspace=workspace,
            kind="test",
            allow=suite.allow,
            listener=self._on_event,
            throttle=self._throttle,
            attributes={"spec": suite.spec.name, "case": case.title},
        )
        replay = None
        if self._options.replay:
            recording = suite.recordings.load(result.number, str(options.model))
            if isinstance(recording, Unmet):
                return Trial(failures=[recording])
            replay = Replay(recording, workspace, has_network)
            options = replace(options, playback=replay, live_model=False, mcp_tools=replay.mcp_tools)
        self._fixtures.lay_out(suite, result.number, workspace)
        if suite.agent:
            from blueclaw.suite.other_trial import run_other_trial

            if preset := suite.agent.preset:
                copy_project_files(suite.settings, case, preset.project_files, workspace)
            before = afterwards.fingerprints(case, workspace)
            trial = run_other_trial(suite, self._store, case, result.model, options, self.stop, self._spend)
            if trial.error_class == "rate_limit":
                self._slow_down()
        else:
            before = afterwards.fingerprints(case, workspace)
            trial = run_own_trial(suite, self._store, case, options, self.stop, self._options.record)
        evidence, trial.evidence = trial.evidence, None
        if evidence and trial.counts:
            try:
                self._judge(result, trial, evidence, workspace, before, replay)
            except Stopped:
                trial.stopped = True
            except (BlueclawError, OSError) as error:
                trial.error = str(error)
        if replay and replay.may_lack_downloads(trial.failures):
            if suite.allows("network"):
                return self._attempt(result, workspace, has_network=True)
            trial.error = NEEDS_DOWNLOADS
        return trial

    def _judge(
        self,
        result: CaseResult,
        trial: Trial,
        evidence: Evidence,
        workspace: Path,
        before: afterwards.Fingerprints,
        replay: Replay | None,
    ) -> None:
        suite, case, runs = result.suite, result.case, evidence.runs
        trial.failures += check(case, replace(evidence, files=afterwards.named_files(case, workspace)))
        trial.failures += afterwards.changed_files(before, afterwards.fingerprints(case, workspace), runs)
        afterwards.remove_bytecode(before, workspace)
        trial.failures += afterwards.verify(suite, result.number, self._store, runs[-1], workspace, self.stop)
        if not case.rubric:
            return
        judge = suite.judge_of(case)
        if replay and replay.recording.judgement:
            judgement = replay.recording.judgement
            trial.failures += replay.doubts_about_judgement(str(judge) if case.judge else None, evidence.steps)
        else:
            judgement = self._ask_judge(result, trial, judge)
        if trial.recording:
            trial.recording.judgement = suite.redactor(judgement)
        trial.failures += rubric.unmet_criteria(judgement, runs)

    def _ask_judge(self, result: CaseResult, trial: Trial, judge: ModelName) -> rubric.Judgement:
        def listen(event: Event) -> None:
            self._on_event(event)
            if isinstance(event, CallEnded) and trial.judge_cost is not None:
                cost = self._prices.cost(event)
                trial.judge_cost = None if cost is None else trial.judge_cost + cost

        runs = [self._store.run(run_id) for run_id in trial.run_ids]  # as stored, so that no secret is sent on
        caller = SideCaller(result.suite.settings, self._store, runs[-1], judge, self.stop, listen)
        return rubric.judged(caller, judge, runs, result.case.rubric, self._store.redactor)


def _save_recording(result: CaseResult) -> None:
    """Of several runs, saves one that agrees with the verdict, so that a replay says the same."""
    recorded = [trial for trial in result.trials if trial.recording and trial.counts]
    typical = min(recorded, key=lambda trial: trial.passed == (result.verdict == "fail"), default=None)
    if typical and typical.recording and result.verdict not in ("error", "unfinished"):
        result.suite.recordings.save(result.number, typical.recording, len(result.suite.models) > 1)
