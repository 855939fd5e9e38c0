import json
import os
import shutil
from pathlib import Path

import pytest

from blueclaw.app.replay import replay_exactly
from blueclaw.config.settings import load_settings
from tests.support.helpers import QUICK_MODEL
from tests.support.model_server import Say, call, sh
from tests.support.records import run_events, shell_step

STEPS = (sh("echo one > a.txt"), sh("seq 100"), sh("echo two > a.txt; touch later.txt"))


@pytest.fixture
def recorded(world):
    """The second turn of a conversation, so that replays need the first."""
    (world.workspace / "CONTEXT.md").write_text("Likes tea")
    (world.workspace / "doomed.txt").touch()
    chat = world.assemble(model=QUICK_MODEL)
    world.turn(Say("Hello."), prompt="Earlier", on=chat)
    run = world.turn(*STEPS, Say("Finished."), prompt="The task", on=chat)
    world.server.seen.clear()
    return run.summary.run_id


def fork(world, *arguments):
    done = world.cli("trace", "fork", *arguments, "--json", TMPDIR=str(world.root))
    return json.loads(done.stdout), done.stderr


def test_the_debugger(world, recorded):
    terminal = world.terminal("trace", "replay", recorded)
    for prompts, (keys, shown) in enumerate(
        [("", "Step 2"), ("o", "    100"), ("m", "Likes tea"), ("g 3", "Step 3"), ("b", "2/3"), ("9", "1 to 3")], 1
    ):
        terminal.wait_for("[q]uit", prompts)
        terminal.send(f"{keys}\r")
        terminal.wait_for(shown)
    terminal.send("q\r")
    assert terminal.finish() == 0


def test_the_messages_at_a_step_are_those_that_were_sent(world):
    world.turn(*STEPS)
    messages = world.json("trace", "show", "last", "--step", 3, "--messages")
    sent = world.server.turns[2]
    assert messages[0]["blocks"][0]["text"] == sent.system
    assert [b["text"] for m in messages for b in m["blocks"] if b["type"] == "tool_result"] == sent.results


def test_exact_needs_no_key_and_has_no_effect(world, recorded):
    shutil.rmtree(world.workspace)
    del os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]
    report = world.json("trace", "replay", recorded, "--exact")
    assert (report["result"], report["requests"], report["steps"]) == ("MATCH", 4, 3)
    assert (world.server.seen, world.workspace.exists(), len(world.store().summaries())) == ([], False, 2)


def test_exact_reports_the_first_request_that_todays_config_changes(world):
    world.turn(*[sh("seq 2000")] * 12)
    world.configure(context={"mask_after": 1})
    difference = world.json("trace", "replay", "last", "--exact", status=1)["difference"]
    assert difference["model_call"] > 2 and difference["message"] == 3
    world.configure(tools=["shell", "files", "web"])
    assert "- [tool pdf_read]" in world.cli("trace", "replay", "last", "--exact", status=1).stdout


@pytest.mark.parametrize("ending", [Say(status=401), Say("Cut", stop="max_tokens"), sh("true")])
def test_exact_matches_runs_that_did_not_succeed(world, ending):
    world.configure(limits={"max_steps": 1})
    assert world.turn(Say(status=500), sh("exit 1"), ending).summary.status != "success"
    assert world.json("trace", "replay", "last", "--exact")["requests"] == 2


def test_stub_tools_matches_without_running_a_tool(world, recorded):
    (world.workspace / "a.txt").unlink()
    world.server.play(*STEPS)
    done = world.cli("trace", "replay", recorded, "--stub-tools", "-m", "ollama/other")
    assert "Replayed: shell_command -> shell_command -> shell_command\nResult: MATCH" in done.stdout
    last = world.server.turns[-1]
    assert (last.body["model"], last.prompts, last.results[1][:4]) == ("other", ["Earlier", "The task"], "1\n2\n")
    assert not (world.workspace / "a.txt").exists()
    replay = world.json("trace", "show", "last")
    assert (replay["kind"], replay["parent_run_id"]) == ("replay", recorded)


@pytest.mark.parametrize(
    ("replies", "step"),
    [((STEPS[0], sh("seq 99"), STEPS[2]), 2), (STEPS[:1], 2), ((*STEPS, call("file_write", path="x", content="")), 4)],
)
def test_stub_tools_diverges(world, recorded, replies, step):
    world.server.play(*replies)
    report = world.json("trace", "replay", recorded, "--stub-tools", status=1)
    assert (report["result"], report["first_difference"]) == ("DIVERGED", step)


def test_an_outage_is_not_a_divergence(world, recorded):
    world.server.play(Say("bad key", status=401))
    done = world.cli("trace", "replay", recorded, "--stub-tools", status=1)
    assert (done.stdout, "bad key" in done.stderr) == ("", True)


def test_fork_goes_on_live_in_a_copy(world, recorded):
    (world.workspace / "doomed.txt").unlink()
    (world.project / "other.txt").write_text("EDITED")
    world.server.play(sh("echo forked > a.txt"), Say("Another way."))
    run, notes = fork(world, recorded, "--at", 2, "--prompt", "Turn left", "--tool-output", "other.txt")
    first = world.server.turns[0]
    assert (first.prompts, first.results) == (["Earlier", "The task", "Turn left"], ["(no output)", "EDITED"])
    assert (run["parent_run_id"], run["answer"], [s["recorded"] for s in run["steps"]]) == (
        recorded,
        "Another way.",
        [True, True, False],
    )
    assert [call["cost"] > 0 for call in run["model_calls"]] == [False, False, True, True]
    assert (run["attributes"]["fork"]["drifted_files"], "Warning" in notes) == ({}, False)
    assert sorted(os.listdir(run["workspace"])) == ["CONTEXT.md", "a.txt", "doomed.txt"]
    assert [(folder / "a.txt").read_text() for folder in (world.workspace, Path(run["workspace"]))] == [
        "two\n",
        "forked\n",
    ]
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"
    assert world.json("run", "--continue", "Go on")["workspace"] == str(world.workspace)


def test_a_fork_of_a_run_whose_files_are_not_kept_names_what_differs(world):
    run = world.turn(sh("echo 1 | tee same edited gone"), sh("touch later"), model=QUICK_MODEL)
    shutil.rmtree(world.data / "snapshots")
    (world.workspace / "edited").write_text("2")
    (world.workspace / "gone").unlink()
    drifted = fork(world, run.summary.run_id, "--at", 1)[0]["attributes"]["fork"]["drifted_files"]
    assert drifted == {"edited": "changed since", "gone": "deleted since", "later": "created since"}


def test_fork_at_the_ends(world, recorded):
    assert fork(world, recorded, "--at", 3)[0]["attributes"]["fork"]["drifted_files"] == {}
    assert fork(world, recorded, "--at", 0, "--prompt", "Instead")[0]["goal"] == "Instead"
    assert "steps 1 to 3" in world.cli("trace", "fork", recorded, "--at", 4, status=2).stderr


def test_a_fork_does_not_copy_the_projects_keys(world):
    (world.project / ".env").write_text("A=1")
    world.turn(sh("true"), workspace=world.project, model=QUICK_MODEL, allow=("unsandboxed",))
    assert not (Path(fork(world, "last", "--at", 1)[0]["workspace"]) / ".env").exists()


@pytest.mark.parametrize("command", ["replay last --exact", "replay last --stub-tools", "fork last --at 0"])
def test_a_record_without_messages_says_so(world, command):
    world.add(run_events(source="other"))
    assert "lacks the system prompt" in world.cli("trace", *command.split(), status=2).stderr


def test_explain_fits_a_long_run_to_the_model_and_is_costed(world):
    steps = [shell_step(f"step {n}", "x" * 2000, *["exit"] * (n == 700)) for n in range(1, 1501)]
    (run_id,) = world.add(run_events(steps=steps))
    before = world.json("trace", "list")[0]
    too_long = Say("maximum context length exceeded", status=400)
    world.server.script = lambda seen: too_long if len(seen.prompts[0]) > 30_000 else Say("It failed (step 700).")
    said = world.cli("trace", "explain", run_id, "-m", QUICK_MODEL).stdout
    assert "It failed (step 700)." in said and "after the fact" in said
    assert "Step 700 [error]" in world.server.seen[-1].prompts[0]
    (after,) = world.json("trace", "list")
    assert after["total_cost"] > before["total_cost"] and after["end_time"] == before["end_time"]


def test_a_change_in_blueclaws_own_prompt_or_tools_is_a_note(world, monkeypatch):
    monkeypatch.setattr("blueclaw.agent.prompt.BASE", "An older wording.")
    monkeypatch.setattr("blueclaw.agent.tools.files.FileRead.__doc__", "An older description.")
    run = world.turn(sh("true"))
    monkeypatch.undo()
    report = replay_exactly(load_settings(world.project), run)
    assert (report["result"], len(report["notes"]), report["notes"][1][-10:]) == ("MATCH", 2, "file_read.")
    run.started.inputs["instructions"] = "The user's own words"
    assert replay_exactly(load_settings(world.project), run)["result"] == "DIVERGED"
