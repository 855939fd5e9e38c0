"""Runs a recorded run again, without its side effects."""

import tempfile
from pathlib import Path
from typing import Any

from blueclaw.agent.replay import Exact, StubTools
from blueclaw.agent.rerun import rerun
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError
from blueclaw.record.run import Run
from blueclaw.store.store import Store
from blueclaw.views.diff import ExactReplayShape, StubReplayShape, exact_replay_shape, stub_replay_shape


def replay_exactly(settings: Settings, run: Run) -> ExactReplayShape:
    """Run today's loop on the record alone, and compare each request with the one that was sent."""
    with Store(None, settings.redactor()) as nowhere, tempfile.TemporaryDirectory() as empty:
        playback = Exact(run, nowhere.redactor)
        with rerun(settings, nowhere, run, playback, Path(empty), live_model=False, live_tools=False) as again:
            ended = again.agent.turn(run.summary.goal, Stop()).ended
    found = playback.comparison
    return exact_replay_shape(run, found.requests, found.steps, playback.difference(ended), [*found.notes])


def replay_with_stubs(settings: Settings, store: Store, run: Run, stop: Stop, **options: Any) -> StubReplayShape:
    """Ask a live model, answer its calls from the record, and compare them with the run's. Raises `Stopped`."""
    playback = StubTools(run, store.redactor)
    with (
        tempfile.TemporaryDirectory() as empty,
        rerun(settings, store, run, playback, Path(empty), live_tools=False, **options) as again,
    ):
        outcome = again.agent.turn(run.summary.goal, stop)
    if outcome.ended.status == "interrupted":
        raise Stopped("interrupted", outcome.ended.error or "Interrupted.")
    if outcome.ended.status != "success" and not playback.is_done:
        raise BlueclawError(f"The replay {outcome.run_id} did not finish. {outcome.ended.error}")
    for step in run.steps:  # today's rules may catch more than those of the recording did
        step.input = store.redactor(step.input)
    return stub_replay_shape(run, store.run(outcome.run_id), playback.asked)
