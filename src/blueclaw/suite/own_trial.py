"""One run of one case by blueclaw's own agent, live or from a recording."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from blueclaw.agent.assemble import Assembly, Options
from blueclaw.agent.stop import Stop
from blueclaw.checks.assertions import Evidence
from blueclaw.record.challenge import challenge_in
from blueclaw.record.events import CallEnded, Event
from blueclaw.record.messages import Block, ToolCall
from blueclaw.record.run import Run
from blueclaw.store.recorder import Listener
from blueclaw.store.store import Store
from blueclaw.suite.project import project_instructions, project_skills
from blueclaw.suite.recording import recording_notes, recording_of
from blueclaw.suite.replaying import Replay
from blueclaw.suite.spec import Case
from blueclaw.suite.suite import Suite
from blueclaw.suite.trial import Trial, limits_left, outage, trial_of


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


def run_own_trial(suite: Suite, store: Store, case: Case, options: Options, stop: Stop, record: bool) -> Trial:
    """Holds the case's conversation. No process of the agent's is left when this returns."""
    replay = options.playback if isinstance(options.playback, Replay) else None
    has_project = not replay or replay.recording.had_project
    unredacted = _Unredacted(options.listener)
    skills = project_skills(suite.settings, case, options.workspace) if has_project else []
    with Assembly(suite.settings, store, replace(options, listener=unredacted.listen, skills=skills)) as assembly:
        if has_project and (instructions := project_instructions(suite.settings, case)) is not None:
            assembly.inputs["instructions"] = instructions
        assembly.workspace.seen.required = has_project  # version 1 replaced files without reading them
        stop.call(assembly.warm_up)  # so that loading and connecting are not timed
        if replay and (changed := replay.begin(case, assembly)):
            return Trial(failures=changed)
        evidence = _converse(assembly, case, stop, unredacted)
        trial = trial_of(evidence, evidence.cost)
        trial.stopped = evidence.runs[-1].summary.status == "interrupted"
        if replay:
            evidence.cost = replay.recording.cost
            trial.failures, trial.notes = replay.changed_skills(evidence.steps), replay.notes(evidence.steps)
        else:
            trial.error, trial.error_class = outage(evidence.runs[-1])
        if record and trial.counts:
            trial.recording = recording_of(case, assembly, evidence)
            trial.notes = recording_notes(trial.recording)
    trial.notes += [f"An answer was sent back: {note.message}" for run in evidence.runs if (note := challenge_in(run))]
    return trial


def _converse(assembly: Assembly, case: Case, suite_stop: Stop, unredacted: _Unredacted) -> Evidence:
    runs: list[Run] = []
    outcomes = []
    for prompt in case.prompts:
        assembly.agent.limits, stop = limits_left(case, assembly.settings.config.limits, runs), Stop()
        with suite_stop.calling(partial(_pass_on, suite_stop, stop)):
            outcomes.append(assembly.agent.turn(prompt, stop))
        runs.append(unredacted.restored(assembly.store.run(outcomes[-1].run_id)))
        if runs[-1].summary.status != "success":
            break
    return replace(Evidence.of(runs), answers=[outcome.ended.answer or "" for outcome in outcomes])


def _pass_on(suite_stop: Stop, stop: Stop) -> None:
    stop.request("interrupted", str(suite_stop.cause))
