"""`agent: claude-code`, with the real CLI on a scripted model."""

import json
import os
from pathlib import Path

import pytest

from tests.real_senders.test_claude_code import CLAUDE, QUIET
from tests.support.model_server import Say, call

pytestmark = pytest.mark.skipif(not CLAUDE, reason="BLUECLAW_TEST_CLAUDE_CODE names no `claude` program")
FILES = {"test_it.py": "import os\n\ndef test_it():\n    assert os.path.exists('fixed')\n"}
TEST = call("Bash", command="python -m pytest -q")


@pytest.fixture
def case(loopback_only, world):
    (world.root / "bin").mkdir()
    (world.root / "bin/claude").symlink_to(Path(CLAUDE).resolve())
    os.environ.update(dict.fromkeys(QUIET, "1"), PATH=f"{world.root / 'bin'}:{os.environ['PATH']}")

    def run(status=0, agent="claude-code --allowedTools Bash", **keys):
        spec = {"agent": agent, "model": "anthropic/claude-sonnet-4-6", "tests": [{"files": FILES, **keys}]}
        (world.project / "spec.yaml").write_text(json.dumps(spec))
        return world.json("test", "spec.yaml", status=status)["cases"][0]

    return run


def test_a_conversation_passes_and_a_later_import_adds_nothing(world, case):
    world.server.play(call("Bash", command="touch fixed"), Say("Done."), TEST, Say("All tests pass."))
    result = case(turns=["Fix it", "--test it"], expected_files="fixed", verify="test -f fixed", claims_supported=True)
    assert result["trials"][0]["tools_called"] == ["Bash", "Bash"]
    assert result["cost"] == pytest.approx(world.server.bill())
    assert {seen.body["model"] for seen in world.server.seen} == {"claude-sonnet-4-6"}
    assert "Fix it" in str(world.server.seen[-1].prompts)
    runs = world.json("trace", "list")
    assert [(run["source"], run["kind"], run["goal"]) for run in runs] == [
        ("claude-code", "test", goal) for goal in ("--test it", "Fix it")
    ]
    world.cli("import")
    assert world.json("trace", "list") == runs


def test_a_false_claim_fails(world, case):
    world.server.play(TEST, Say("All tests pass."))
    (failure,) = case(1, goal="Fix it", claims_supported=True)["failures"]
    assert (failure["check"], failure["steps"]) == ("claims_supported", [1]) and "contradicted" in failure["actual"]


def test_by_default_a_command_that_needs_approval_is_denied(world, case):
    world.server.play(TEST, Say("I may not."))
    result = case(1, agent="claude-code", goal="Test it", expected_tools="Bash")
    assert result["failures"][0]["actual"] == "Bash (denied)" and "--allowedTools" in result["notes"][0]


def test_a_loop_is_stopped_at_the_limit(world, case):
    world.server.script = lambda seen: call("Bash", command="cat test_it.py")
    result = case(1, goal="Look", max_steps=6, no_loops=True)
    assert [failure["check"] for failure in result["failures"]] == ["max_steps", "no_loops"]


def test_a_refused_request_is_an_error_and_no_trial(world, case):
    world.server.script = lambda seen: Say(status=400)
    assert case(1, goal="Fix it")["verdict"] == "error"
