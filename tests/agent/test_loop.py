import os
import threading

import pytest

from blueclaw.agent.history import history_after
from blueclaw.agent.stop import Stop
from blueclaw.record.events import StepStarted
from tests.support.helpers import eventually, started_by_us
from tests.support.model_server import Say, call, sh


def test_a_step_is_committed_before_it_acts(world):
    seen = []

    def listen(event):
        if isinstance(event, StepStarted):
            run = world.store().run("last")
            seen.append((run.summary.status, run.steps[0].status, (world.workspace / "made").exists()))

    world.turn(sh("touch made"), listener=listen)
    assert seen == [("running", "running", False)]


def test_failures_have_a_class(world):
    world.configure(timeouts={"command_s": 0.3})
    run = world.turn(sh("echo no; exit 3"), sh("echo begun; sleep 30"), call("file_read", path="none"), call("nope"))
    assert [(s.status, s.error_class) for s in run.steps] == [
        ("error", c) for c in ("exit", "timeout", "not_found", "schema")
    ]
    assert (run.steps[0].exit_code, run.steps[1].output) == (3, "begun\n")
    assert world.server.turns[1].body["messages"][-1]["content"][0]["is_error"]


def test_the_step_limit_stops_in_the_middle_of_a_reply(world):
    world.configure(limits={"max_steps": 3})
    chat, two = world.assemble(), Say(calls=[("shell_command", {"command": "echo x >> log"})] * 2)
    run = world.turn(two, two, on=chat)
    assert (run.summary.status, len(run.steps), (world.workspace / "log").read_text()) == ("limit", 3, "x\n" * 3)
    assert world.turn(Say("On we go."), on=chat).summary.status == "success"


def test_a_run_may_use_all_its_steps(world):
    world.configure(limits={"max_steps": 1})
    assert world.turn(sh("true")).summary.status == "success"


def test_the_cost_limit(world):
    world.configure(limits={"max_cost": 0.5})
    dear = Say(
        calls=[("shell_command", {"command": "true"})], usage={"fresh": 100_000, "read": 0, "written": 0, "output": 0}
    )
    run = world.turn(dear, dear, dear)
    assert (run.summary.status, len(run.calls), len(run.steps)) == ("limit", 2, 1)


def test_the_time_limit_stops_a_command(world):
    world.configure(limits={"max_duration_s": 1})
    run = world.turn(sh("sleep 60"))
    assert (run.summary.status, run.steps[0].status) == ("limit", "interrupted")


def test_an_interrupt_kills_the_tree_and_leaves_a_valid_history(world):
    marker, stop, chat = f"600.{os.getpid()}1", Stop(), world.assemble()
    threading.Thread(target=lambda: (eventually(lambda: len(started_by_us(marker)) == 2), stop.request())).start()
    calls = [
        ("shell_command", {"command": f"echo begun; setsid sleep {marker} & sleep {marker}"}),
        ("shell_command", {"command": "touch no"}),
    ]
    run = world.turn(Say(calls=calls), on=chat, stop=stop)
    assert (run.summary.status, [(s.status, s.output) for s in run.steps]) == (
        "interrupted",
        [("interrupted", "begun\n")],
    )
    eventually(lambda: not started_by_us(marker))
    assert world.turn(Say("Fine."), on=chat).summary.status == "success"
    assert not (world.workspace / "no").exists()


def test_a_long_output_is_shortened_for_the_model_and_can_be_recalled(world):
    def script(seen):
        if seen.step == 1:
            return call("recall_output", id=seen.results[0].split('id="')[1].split('"')[0], offset=50_000)
        return Say("Done.") if seen.step else sh("seq 20000")

    world.server.script = script
    run, whole = world.turn(), "".join(f"{n}\n" for n in range(1, 20001))
    shown, recalled = world.server.turns[-1].results
    assert run.steps[0].output == whole
    assert len(shown) <= 16_000 and shown.startswith("1\n2\n") and shown.endswith("20000\n")
    assert recalled.startswith(whole[50_000:60_000])


def test_bytes_that_are_not_utf8_lose_nothing(world):
    run = world.turn(sh(r"printf 'caf\303\251 \377\376 \000end'"))
    assert run.steps[0].output == "café \\xff\\xfe \0end"


def test_each_message_is_stored_once(world):
    chat = world.assemble()
    for turn in range(3):
        world.turn(sh(f"echo {turn}"), Say(f"Answer {turn}"), prompt=f"Prompt {turn}", on=chat)
    assert world.store().db.value("SELECT count(*) FROM messages") == 1 + 3 * 4


def test_the_record_gives_back_the_conversation(world):
    chat = world.assemble()
    world.turn(sh("echo one"), on=chat)
    run = world.turn(Say("Hm.", [("shell_command", {"command": "exit 1"})], thinking="so"), on=chat)
    assert history_after(run, chat.store.redactor) == chat.agent.history


@pytest.mark.parametrize("reply", [Say(""), Say(" \n"), Say(thinking="only this"), Say("Bad prompt", status=400)])
def test_an_empty_or_refused_turn_does_not_spoil_the_next(world, reply):
    chat = world.assemble()
    assert world.turn(reply, on=chat, prompt="first").summary.status == "error"
    assert world.turn(Say("Fine."), on=chat, prompt="second").summary.status == "success"
    assert ("first" in world.server.seen[-1].prompts) == (reply.status == 200)
