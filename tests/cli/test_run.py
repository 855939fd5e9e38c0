import json
import os
import signal

import pytest

from blueclaw import __version__
from blueclaw.record import clock
from tests.support.helpers import KEY, QUICK_MODEL, eventually, started_by_us
from tests.support.model_server import Say, sh
from tests.support.records import run_events


def test_the_main_job(world):
    world.server.play(sh("echo made > out.txt"), Say("All **done**."))
    done = world.cli("run", "Make a file", "-w", "else where", input="piped text")
    assert done.stdout == "All **done**.\n"
    assert world.server.turns[0].prompts == ["Make a file\n\npiped text"]
    assert (world.project / "else where" / "out.txt").read_text() == "made\n"
    run = world.json("trace", "show", "last")
    assert run["run_id"] in done.stderr
    assert (run["source"], run["kind"], run["status"], run["answer"]) == (
        "blueclaw",
        "work",
        "success",
        "All **done**.",
    )
    assert run["total_tokens"] == sum(run["usage"].values()) > 0
    assert run["total_cost"] == pytest.approx(world.server.bill())
    assert [file["path"] for file in run["steps"][0]["files"]] == ["out.txt"]
    assert [entry["run_id"] for entry in world.json("history")] == [run["run_id"]]


def test_a_failed_run_exits_1_with_the_reason(world):
    world.server.play(Say("invalid x-api-key", status=401), Say("invalid x-api-key", status=401))
    done = world.cli("-m", QUICK_MODEL, "run", "Hi", status=1)
    assert (done.stdout, "invalid x-api-key" in done.stderr) == ("", True)
    assert world.json("run", "-m", QUICK_MODEL, "Hi", status=1)["model_calls"][0]["error_class"] == "auth"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_the_record(world, number):
    marker = f"600.{os.getpid()}5"
    world.server.play(sh(f"sleep {marker}"))
    process = world.spawn("run", "-m", QUICK_MODEL, "Wait", "--json")
    eventually(lambda: started_by_us(marker))
    process.send_signal(number)
    run = json.loads(process.communicate()[0])
    assert (process.returncode, run["status"], run["steps"][0]["status"]) == (130, "interrupted", "interrupted")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run"], "Give a prompt"),
        (["run", "-m", "gpt", "Hi"], "provider/id"),
        (["run", "--allow", "netwrk", "Hi"], "network"),
        (["run", "--continue", "Hi"], "No conversation"),
        (["run", "--resume", "nope", "Hi"], "No run or conversation has"),
        (["trce"], "'trace'"),
        (["trace", "show", "last"], "No runs"),
        (["trace", "list", "--since", "lately"], "12h"),
    ],
)
def test_bad_usage_exits_2(world, arguments, complaint):
    assert complaint in world.cli(*arguments, status=2).stderr


def test_version(world):
    assert world.cli("-V").stdout == f"blueclaw {__version__}\n"


def test_retention_takes_only_this_folders_own_old_runs(world):
    old, here = clock.now() - 40 * clock.DAY, str(world.project)
    world.add(
        run_events("goes", at=old, project=here),
        run_events("below", at=old, project=f"{here}/sub"),
        run_events("new", project=here),
    )
    world.add(run_events("imported", at=old, project=here), imported=True)
    world.cli("run", "-m", QUICK_MODEL, "first")
    assert len(world.store().summaries()) == 5
    world.configure(workspace={"trace_retention_days": 30})
    world.cli("run", "-m", QUICK_MODEL, "second")
    assert {run.goal for run in world.store().summaries()} == {"below", "new", "imported", "first", "second"}


def test_stream_prints_redacted_events_as_json_lines(world):
    world.server.play(sh(f"echo {KEY}"))
    done = world.cli("run", "--stream", "-m", QUICK_MODEL, "Go")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    by_type = {event["type"]: event for event in events}
    kinds = [event["type"] for event in events if event["type"] != "note"]
    assert kinds == ["run", "call", "call_end", "step", "step_end", "call", "call_end", "run_end", "summary"]
    assert {event["run_id"] for event in events} == {world.store().run("last").summary.run_id}
    assert (by_type["step"]["kind"], by_type["run_end"]["answer"], KEY in done.stdout) == ("command", "Done.", False)
    assert f"Working in {world.workspace}" in done.stderr
