"""The Claude Code CLI on a scripted model, configured with only the lines that `serve` prints."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import model_server
from tests.support.helpers import KEY
from tests.support.model_server import Say

CLAUDE = os.environ.get("BLUECLAW_TEST_CLAUDE_CODE")
GOAL, ANSWER = "When is the launch?", "On Tuesday."
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
)

pytestmark = pytest.mark.skipif(not CLAUDE, reason="BLUECLAW_TEST_CLAUDE_CODE names no `claude` program")


class WithRequestIds(model_server._Handler):
    """As Anthropic's API answers. Some gateways drop this header."""

    def end_headers(self):
        self.send_header("request-id", f"req_{os.urandom(12).hex()}")
        super().end_headers()


def onboard(world):
    folder = Path(os.environ["CLAUDE_CONFIG_DIR"])
    folder.mkdir()
    onboarded = {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        "projects": {str(world.project): {"hasTrustDialogAccepted": True}},
    }
    (folder / ".claude.json").write_text(json.dumps(onboarded))


@pytest.fixture(params=["direct", "gateway"])
def claude(request, loopback_only, world, printed):
    if request.param == "direct":
        world.server.RequestHandlerClass = WithRequestIds
    onboard(world)

    def ask(prompt, content):
        telemetry = printed.any_sdk | printed.claude_code | (printed.content if content else {})
        options = ["--model", "claude-sonnet-4-6", "--permission-mode", "manual", "--output-format", "json"]
        done = subprocess.run(
            [CLAUDE, "-p", prompt, *options],
            env={**os.environ, **dict.fromkeys(QUIET, "1"), **telemetry},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return ask


def the_run(world, own_cost, steps):
    """The store's only run, once its counts are checked against the model's and the CLI's own."""
    assert len(world.json("trace", "list")) == 1
    run = world.json("trace", "show", "last")
    kinds = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    assert [[call["usage"][kind] for kind in kinds] for call in run["model_calls"]] == [
        [seen.usage[kind] for kind in ("fresh", "read", "written", "output")] for seen in world.server.seen
    ]
    assert run["total_cost"] == pytest.approx(own_cost) == pytest.approx(world.server.bill())
    assert [(step["tool_name"], step["status"]) for step in run["steps"]] == steps
    assert run["status"] == "success"
    return run


@pytest.mark.parametrize("content", [True, False], ids=["content", "redacted"])
def test_telemetry_and_history_make_one_run(world, claude, content):
    notes = world.project / "notes.txt"
    notes.write_text("The launch is on Tuesday.")
    world.server.play(
        Say(calls=[("Read", {"file_path": str(notes)})]),
        Say("One more.", calls=[("Read", {"file_path": str(notes.with_name("missing.txt"))})]),
        Say(ANSWER),
    )
    own_cost = claude(GOAL, content)["total_cost_usd"]

    steps = [("Read", "success"), ("Read", "error")]
    received = the_run(world, own_cost, steps)
    assert received["usage"]["cache_read_tokens"] and received["usage"]["cache_write_tokens"]
    assert received["goal"] == (GOAL if content else "")
    assert received["steps"][0]["input"] == ({"file_path": str(notes)} if content else {})

    world.cli("import")
    imported = the_run(world, own_cost, steps)
    assert (imported["run_id"], imported["goal"], imported["answer"]) == (received["run_id"], GOAL, ANSWER)
    assert "The launch is on Tuesday." in imported["steps"][0]["output"]


def test_a_subagent_is_nested_and_counted_once(world, claude):
    notes = world.project / "notes.txt"
    notes.write_text("The launch is on Tuesday.")
    task = {"description": "Find the date", "prompt": "Read the notes.", "run_in_background": False}
    world.server.play(
        Say(calls=[("Agent", task)]), Say(calls=[("Read", {"file_path": str(notes)})]), Say("Tuesday."), Say(ANSWER)
    )
    own_cost = claude(GOAL, content=True)["total_cost_usd"]
    steps = [("Agent", "success"), ("Read", "success")]

    received = the_run(world, own_cost, steps)
    world.cli("import")
    for run in received, the_run(world, own_cost, steps):
        assert run["answer"] == ANSWER
        assert [bool(step["parent_step"]) for step in run["steps"]] == [False, True]
        assert [bool(call["parent_step"]) for call in run["model_calls"]] == [False, True, True, False]
