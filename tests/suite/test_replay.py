"""A replay goes red on the user's changes, and not on blueclaw's."""

import json
import shutil
from pathlib import Path

from tests.support.helpers import QUICK_MODEL
from tests.support.specs import failures, run, verdicts, write_files

SKILL = "---\nname: tidy\ndescription: {}\n---\n{}"
SKILL_FILE = ".claude/skills/tidy/SKILL.md"


def test_the_projects_instructions_and_skills_are_sent_and_compared(world, suite):
    write_files(world.project, {"AGENTS.md": "Use tabs", SKILL_FILE: SKILL.format("Tidies up", "Sort it")})
    write_files(world.home, {SKILL_FILE.replace("tidy", "mine"): "Only the user's"})
    suite({"goal": "skill: tidy"}, {"goal": "hi"}, {"goal": "alone", "instructions": False, "skills": False})
    run(world, "--record")
    sent = {seen.prompts[0]: seen.system for seen in world.server.seen}
    assert "Use tabs" in sent["hi"] and "Tidies up" in sent["hi"] and "Only the user's" not in sent["hi"]
    assert "Use tabs" not in sent["alone"] and "Tidies up" not in sent["alone"]
    moved = shutil.copytree(world.project, world.root / "clone")
    assert verdicts(world.json("test", "spec.yaml", "--replay", cwd=moved)) == ["pass"] * 3
    write_files(world.project, {SKILL_FILE: SKILL.format("Tidies up", "Delete it")})
    report = run(world, "--replay", status=1)
    assert verdicts(report) == ["fail", "pass", "pass"] and "+ Delete it" in failures(report)[0][0]
    write_files(world.project, {"AGENTS.md": "Never edit any file"})
    report = run(world, "--replay", status=1)
    assert verdicts(report) == ["fail", "fail", "pass"] and "+ Never edit any file" in failures(report)[1][0]


def test_each_model_has_its_own_recording(world, suite):
    suite({"goal": "hi"})
    run(world, "--record")
    assert failures(run(world, "--replay", "-m", "openai/gpt-4.1", status=1)) == [
        [f"- {QUICK_MODEL}\n+ openai/gpt-4.1"]
    ]
    suite({"goal": "hi"}, models=[QUICK_MODEL, "openai/gpt-4.1"])
    run(world, "--record")
    assert [(case["model"], case["verdict"]) for case in run(world, "--replay")["cases"]] == [
        (QUICK_MODEL, "pass"),
        ("openai/gpt-4.1", "pass"),
    ]


def test_a_subagent_is_replayed_with_real_tools(world, suite):
    suite({"goal": "task: echo 1 > a; task: cat a > b", "expected_file_contains": {"b": "1"}})
    run(world, "--record")
    world.server.seen.clear()
    assert run(world, "--replay")["cases"][0]["trials"][0]["tools_called"] == ["task", "shell_command"] * 2
    assert world.server.seen == []


def test_a_case_that_needs_its_downloads_is_never_failed_for_want_of_them(world, suite):
    case = {"goal": "net: touch installed; sh: cat installed", "verify": "test -e installed"}
    suite(case)
    assert "run it in `setup` too" in run(world, "--record", "--allow", "network")["cases"][0]["notes"][0]
    (path,) = (world.project / "spec.recordings").iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sandbox": "seatbelt"}))
    (offline,) = run(world, "--replay", status=1)["cases"]
    assert (offline["verdict"], "--allow network" in offline["error"]) == ("error", True)
    drift, sandbox, network = offline["notes"]
    assert "Step 2" in drift and "sandbox seatbelt" in sandbox and "used the network" in network
    assert verdicts(run(world, "--replay", "--allow", "network")) == ["pass"]
    suite({**case, "verify": "false"})
    assert verdicts(run(world, "--replay", "--allow", "network", status=1)) == ["fail"]
    suite({**case, "max_steps": 1})
    assert verdicts(run(world, "--replay", status=1)) == ["fail"]
    suite({**case, "setup": "touch installed"})
    run(world, "--replay")


def test_a_recording_of_the_release_before_still_replays(world):
    """It was made by 0.2.0, whose prompt and tools differ, and which sent no instructions of the project's."""
    shutil.copytree(Path(__file__).with_name("released"), world.project, dirs_exist_ok=True)
    write_files(world.project, {"AGENTS.md": "Use tabs"})
    report = run(world, "--replay")
    assert verdicts(report) == ["pass", "pass"]
    assert all("own prompt or tools have changed" in case["notes"][-1] for case in report["cases"])
    spec = world.project / "spec.yaml"
    spec.write_text(spec.read_text().replace("Be brief", "Be long"))
    assert verdicts(run(world, "--replay", status=1)) == ["pass", "fail"]


def test_the_worked_example_replays_and_goes_red_on_new_instructions(world):
    shutil.copytree(Path(__file__).parents[2] / "examples/suite", world.project, dirs_exist_ok=True)
    assert set(verdicts(run(world, "--replay"))) == {"pass"}
    write_files(world.project, {"shop/AGENTS.md": "Never edit any file."})
    assert set(verdicts(run(world, "--replay", status=1))) == {"fail"}
    assert world.server.seen == []
