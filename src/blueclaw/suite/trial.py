"""One run of one case, in a workspace of its own."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.assemble import Assembly, Options
from blueclaw.agent.loop import Outcome
from blueclaw.agent.routing import OVERFLOW
from blueclaw.agent.sandbox.sandbox import Sandbox
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.agent.workspace import Workspace
from blueclaw.checks.assertions import Evidence, check
from blueclaw.checks.unmet import Unmet
from blueclaw.config.agent import Limits
from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError
from blueclaw.record.challenge import challenge_in
from blueclaw.record.events import CallEnded, ErrorClass, Event, Noted
from blueclaw.record.messages import Block, Json, ToolCall
from blueclaw.record.redaction import PLACEHOLDER
from blueclaw.record.run import Run
from blueclaw.store.recorder import Listener, Recorder
from blueclaw.store.store import Store
from blueclaw.suite.recording import Recording, Replay, recording_of
from blueclaw.suite.spec import Case

MAX_CHECKED_BYTES = 50_000_000


class Trial(Struct, kw_only=True):
    failures: list[Unmet] = []
    error: str | None = None  # it could not be judged, so it counts neither way
    error_class: ErrorClass | None = None
    stopped: bool = False
    run_ids: list[str] = []
    tools_called: list[str] = []
    cost: float | None = 0
    duration_s: float = 0
    notes: list[str] = []
    recording: Recording | None = None

    @property
    def counts(self) -> bool:
        return not (self.error or self.stopped)

    @property
    def passed(self) -> bool:
        return self.counts and not self.failures

    def shape(self, case: Case) -> Json:
        return {
            "goal": case.prompts[0],
            "passed": self.passed,
            "verdict": "unfinished" if self.stopped else "error" if self.error else "pass" if self.passed else "fail",
            "failures": self.failures,
            "tools_called": self.tools_called,
            "steps": len(self.tools_called),
            "cost": self.cost,
            "duration_s": round(self.duration_s, 3),
            "error": self.error,
            "run_id": self.run_ids[-1] if self.run_ids else None,
            "run_ids": self.run_ids,
        }


class _Unredacted:
    """What the model said, as it said it. Assertions are about that, and reports are redacted afterwards."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        self._replies: dict[str, tuple[Block, ...]] = {}

    def listen(self, event: Event) -> None:
        if isinstance(event, CallEnded):
            self._replies[event.id] = event.reply
        if self._listener:
            self._listener(event)

    def restored(self, run: Run) -> Run:
        for call in run.calls:
            call.reply = self._replies.get(call.id, call.reply)
        inputs = {block.id: block.input for call in run.calls for block in call.reply if isinstance(block, ToolCall)}
        for step in run.steps:
            step.input = inputs.get(step.id, step.input)
        return run


def run_trial(settings: Settings, store: Store, case: Case, options: Options, stop: Stop, record: bool) -> Trial:
    unredacted = _Unredacted(options.listener)
    with Assembly(settings, store, replace(options, listener=unredacted.listen)) as assembly:
        stop.call(assembly.warm_up)  # so that loading and connecting are not timed
        return _judge(assembly, case, stop, record, unredacted)


def with_files(case: Case, workspace: Path, attempt: Callable[[], Trial]) -> Trial:
    """Lays out the case's files and makes the attempt. What keeps it from being judged is its result."""
    try:
        for name, content in case.files.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_bytes(content.encode())
        return attempt()
    except Stopped:
        return Trial(stopped=True)
    except (BlueclawError, OSError) as error:
        return Trial(error=str(error))


def keep_result(workspace: Path, result: Json) -> None:
    folder = workspace / ".blueclaw"
    # The agent may have left a link there, which must not be followed.
    shutil.rmtree(folder, ignore_errors=True)
    folder.unlink(missing_ok=True)
    folder.mkdir(parents=True)
    (folder / "result.json").write_bytes(msgspec.json.format(msgspec.json.encode(result)) + b"\n")


def _judge(assembly: Assembly, case: Case, suite_stop: Stop, record: bool, unredacted: _Unredacted) -> Trial:
    replay = assembly.options.playback if isinstance(assembly.options.playback, Replay) else None
    if replay and (changed := replay.changes(case, assembly)):
        return Trial(failures=changed)
    runs: list[Run] = []
    outcomes: list[Outcome] = []
    for prompt in case.prompts:
        assembly.agent.limits, stop = limits_left(case, assembly.settings.config.limits, runs), Stop()
        with suite_stop.calling(partial(_pass_on, suite_stop, stop)):
            outcomes.append(assembly.agent.turn(prompt, stop))
        runs.append(unredacted.restored(assembly.store.run(outcomes[-1].run_id)))
        if runs[-1].summary.status != "success":
            break
    cost = Evidence.of(runs).cost
    answers: list[str | None] = [outcome.ended.answer or "" for outcome in outcomes]
    evidence = Evidence(
        runs, answers, named_files(case, assembly.workspace.root), replay.recording.cost if replay else cost
    )
    trial = replace(trial_of(evidence, cost), stopped=runs[-1].summary.status == "interrupted")
    if not replay:
        trial.error, trial.error_class = outage(runs[-1])
    if trial.counts:
        trial.recording = recording_of(case, assembly, evidence) if record else None
        trial.notes = replay.drift(evidence.steps) if replay else []
        if (played := replay.recording if replay else trial.recording) and PLACEHOLDER.search(str(played.replies)):
            trial.notes.append("A secret was redacted in the recording, so a replay may differ from the live run.")
        trial.notes += [f"An answer was sent back: {note.message}" for run in runs if (note := challenge_in(run))]
        place = assembly.sandbox or assembly.workspace
        trial.failures = check(case, evidence)
        trial.failures += verify(
            assembly.settings, assembly.store, case, runs[-1], suite_stop, assembly.options.allow, place
        )
    return trial


def trial_of(evidence: Evidence, cost: float | None) -> Trial:
    return Trial(
        run_ids=[run.summary.run_id for run in evidence.runs],
        tools_called=[step.tool_name for step in evidence.steps],
        cost=cost,
        duration_s=evidence.duration_s,
    )


def _pass_on(suite_stop: Stop, stop: Stop) -> None:
    stop.request("interrupted", str(suite_stop.cause))


def limits_left(case: Case, usual: Limits, runs: list[Run]) -> Limits:
    """A case's own limits cover all its turns, and stop a run as soon as it is bound to fail them."""
    spent = {
        "max_steps": sum(len(run.steps) for run in runs),
        "max_cost": sum(run.summary.known_cost for run in runs),
        "max_duration_s": Evidence(runs, [], {}, None).duration_s,
    }
    own = {name: max(0, most - used) for name, used in spent.items() if (most := getattr(case, name)) is not None}
    return replace(usual, **own)


def outage(run: Run) -> tuple[str | None, ErrorClass | None]:
    """Why the run says nothing about the agent, if that is so."""
    last = run.calls[-1] if run.calls else None
    if run.summary.status == "limit" and last and last.route == "error" and last.stop_reason != OVERFLOW:
        return f"The time ran out during retries. {last.error}", last.error_class
    agents_own = last and last.stop_reason not in (None, "end_turn", "tool_use")
    return (
        (run.error, last.error_class if last else None)
        if run.summary.status == "error" and not agents_own
        else (None, None)
    )


def named_files(case: Case, root: Path) -> dict[str, str | None]:
    files: dict[str, str | None] = {}
    for name in {*case.expected_files, *case.expected_file_contains}:
        path = Path(os.path.realpath(root / name))
        if path.is_relative_to(root) and path.exists():
            readable = (
                name in case.expected_file_contains and path.is_file() and path.stat().st_size <= MAX_CHECKED_BYTES
            )
            files[name] = path.read_bytes().decode(errors="replace") if readable else None
    return files


def verify(
    settings: Settings,
    store: Store,
    case: Case,
    run: Run,
    stop: Stop,
    allow: tuple[str, ...],
    place: Sandbox | Workspace,
) -> list[Unmet]:
    if not case.verify:
        return []
    config, findings = settings.config, []
    with ExitStack() as stack:
        sandbox = place if isinstance(place, Sandbox) else stack.enter_context(closing(Sandbox(place, config.sandbox)))
        if not sandbox.launcher.complete and not {"unsandboxed", "all"} & {*config.allow, *allow}:
            raise BlueclawError("`verify` needs a sandbox (see `blueclaw doctor`), or `--allow unsandboxed`.")
        recorder = Recorder.reopen(store, run)
        for number, command in enumerate(case.verify):
            finished = sandbox.run(command, config.timeouts.command_s, stop, fresh=True)
            stop.check()
            result = "timed out" if finished.timed_out else f"exit status {finished.exit_code}"
            details = {"command": command, "exit_code": finished.exit_code, "output": finished.output}
            recorder.write(
                Noted(
                    at=recorder.now(),
                    id=f"verify-{number}",
                    name="verify",
                    message=f"{result}: {command}",
                    attributes=details,
                )
            )
            if finished.exit_code or finished.timed_out:
                said = store.redactor.text(finished.output).strip()[-300:]
                findings.append(Unmet("verify", f"`{command}` exits 0", f"{result}: {said}", run_id=run.summary.run_id))
    return findings
