"""`agent: codex` and the other presets, with the real CLIs on a scripted model."""

import json
from contextlib import closing

import pytest

from tests.real_senders.agent_clis import PROGRAMS, AgentModel, agent_cli
from tests.support.model_server import Say


@pytest.mark.parametrize("name", PROGRAMS)
def test_two_turns_are_judged_from_the_history(loopback_only, world, name):
    with closing(AgentModel()) as model:
        cli = agent_cli(name, world.home, world.project, model.url)
        (world.project / "AGENTS.md").write_text("Mind the gap.")
        (world.project / "GEMINI.md").write_text("Mind the gap.")
        model.play(cli.shell("touch made"), Say("Made."), cli.shell("echo 'exit 0' > test.sh"), Say("Changed."))
        case = {
            "turns": ["Make it", "--change it"],
            "files": {"test.sh": "test -e made"},
            "expected_files": "made",
            "output_regex": "^Changed.$",
            "max_steps": 2,
            "unchanged": "test.sh",
        }
        (world.project / "spec.yaml").write_text(json.dumps({"agent": " ".join([name, *cli.options]), "tests": [case]}))
        (result,) = world.json("test", "spec.yaml", status=1, **cli.environment)["cases"]
        assert ([failure["check"] for failure in result["failures"]], result["error"]) == (["unchanged"], None)
        assert result["trials"][0]["steps"] == 2
        last_request = json.dumps(model.turns[-1].body)
        assert "Make it" in last_request and "Mind the gap." in last_request
    runs = world.json("trace", "list")
    assert [(run["source"], run["kind"]) for run in runs] == [(name, "test")] * 2
    world.cli("import")
    assert world.json("trace", "list") == runs
