"""Claude Code 2.1.358 as it was recorded on a scripted model, cut down. The screens' states are model-labelled."""

import json
import os
from pathlib import Path

import pytest

from blueclaw import processes
from blueclaw.record import clock
from tests.support.agents import run_hook
from tests.support.transcripts import lines

RECORDINGS = sorted(Path(__file__).with_name("recordings").glob("*.jsonl"))
STATES = {"interrupted": "responded", "errored": "failed", "working_background": "working"}
# No hook is called for these, and nothing is written.
ONLY_IN_THE_REGISTRY = {"auto-mode offer dialog"}


@pytest.mark.parametrize("without", [None, "hook", "registry"])
@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_the_state_is_the_screens_at_every_moment(desk, monkeypatch, recording, without):
    desk.install()
    projects, registry = desk.claude / "projects/project", desk.claude / "sessions"
    registry.mkdir()
    pids, shown, expected = {}, [], []

    def written(*paths):
        for path in paths:
            os.utime(path, (event["at"], event["at"]))

    for event in map(json.loads, recording.read_text().splitlines()):
        monkeypatch.setattr(clock, "now", lambda at=event["at"]: round(at * clock.SECOND))
        if "pid" in event:
            pid = pids[event["pid"]] = pids.get(event["pid"]) or desk.process()
        if without in event:
            continue
        if "hook" in event:
            session_id, before = event["hook"]["session_id"], set(desk.spool.iterdir())
            payload = event["hook"] | {"transcript_path": f"{projects}/{session_id}.jsonl"}
            run_hook(desk.world.data, json.dumps(payload).encode(), CLAUDE_PID=str(pid))
            written(*set(desk.spool.iterdir()) - before)
        elif event.get("registry"):
            session_id, entry = event["registry"]["sessionId"], registry / f"{pid}.json"
            entry.write_text(json.dumps(event["registry"] | {"procStart": processes.find(pid).birth}))
            written(entry)
        elif "registry" in event:
            (registry / f"{pid}.json").unlink()
        elif "rows" in event:
            (projects / event["file"]).parent.mkdir(parents=True, exist_ok=True)
            with (projects / event["file"]).open("ab") as file:
                file.write(lines(event["rows"]))
            written(projects / event["file"])
        elif not (without == "registry" and event["moment"] in ONLY_IN_THE_REGISTRY):
            if event["screen"] in ("dead", "ended"):
                desk.kill(pid)
            found = [session for session in desk.look() if session.session_id == session_id]
            shown.append((event["moment"], [(s.state, s.reason == "interrupted") for s in found]))
            state = STATES.get(event["screen"], event["screen"])
            expected.append((event["moment"], [(state, event["screen"] == "interrupted")]))
    assert shown == expected and len(shown) > 1
