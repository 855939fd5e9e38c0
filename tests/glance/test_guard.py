import json
import os
import shutil
import subprocess
import threading
import time

import pytest

from blueclaw.app import guard as guard_process
from blueclaw.error_log import headings
from blueclaw.glance.hook_settings import guard_command
from blueclaw.record import clock
from blueclaw.store import journal, switches
from blueclaw.store.store import Store
from blueclaw.store.switches import Switch
from tests.glance.test_conversations import steps
from tests.support.helpers import eventually
from tests.support.transcripts import MODEL, Claude, load, use, write

FAILED, PASSED = "Exit code 1\n2 failed, 3 passed in 0.1s", "5 passed in 0.1s"
EVENTS = {"model": "SessionStart", "prompt": "UserPromptSubmit", "tool": "PreToolUse", "answer": "Stop"}


@pytest.fixture
def agent(desk):
    agent = desk.agent()
    agent.history.at = clock.now() - 600 * clock.SECOND
    agent.history.user("Fix the tests")
    yield agent
    for mark in desk.world.data.glob("glance/guard/*.monitor"):  # which makes each monitor leave
        mark.unlink(missing_ok=True)


@pytest.fixture
def ask(agent, monkeypatch):
    """Asks in this process, and starts no monitor."""
    monkeypatch.setattr(guard_process, "_start_monitor", lambda *_: None)

    def ask(moment, **fields):
        reply = guard_process.answer_hook("claude-code", moment, agent.payload(EVENTS[moment], **fields))
        assert headings() == []
        return json.loads(reply) if reply else None

    return ask


def through_sh(home, moment, payload, shell="sh", before=""):
    command = [shell, "-c", before + guard_command(home, "claude-code", moment)]
    done = subprocess.run(command, input=payload, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout) if done.stdout else None


def ran_tests(history, output, name="step"):
    step = f"{name}{len(history.rows)}"
    return history.reply(step, use(step, command="pytest")).result(step, output, is_error=output == FAILED)


def answer(agent, text):
    agent.history.reply(f"end{len(agent.history.rows)}", text, stop="end_turn")
    return agent.write()


def disable(desk, model=f"anthropic/{MODEL}", disabled=True):
    switches.set_switch(desk.store, Switch(model, disabled, "ada", clock.now(), "over budget"))


def test_a_false_claim_goes_back_once_with_its_evidence(desk, agent, ask):
    ran_tests(agent.history, FAILED)
    agent.write()  # the answer's own row comes later
    claim = {"last_assistant_message": "All tests pass."}
    assert ask("answer", last_assistant_message="Two tests still fail.") is None
    assert ask("answer", stop_hook_active=True, **claim) is None
    reply = ask("answer", **claim)
    assert reply["decision"] == "block" and "All tests pass." in reply["reason"] and "2 failed" in reply["reason"]
    assert ask("answer", **claim) is None
    answer(agent, "All tests pass.").history.user("Are you sure?")
    answer(agent, "All tests pass.")
    assert ask("answer", **claim) is None  # for the same failure
    ran_tests(agent.history.user("Try again"), FAILED)
    answer(agent, "All tests pass.")
    assert ask("answer")["decision"] == "block"

    assert desk.store.summaries() == []
    assert [(each.action, each.subject) for each in journal.entries(desk.store.db, None)] == [
        ("guard.claim", agent.id)
    ] * 2
    load(desk.store, agent.transcript)
    runs = [desk.store.run(summary.run_id) for summary in desk.store.summaries()]
    assert [[note.name for note in run.notes] for run in runs] == [["challenge"], [], ["challenge"]]


def test_a_pass_that_is_written_late_is_waited_for(agent, ask, monkeypatch):
    monkeypatch.setattr("blueclaw.glance.guard_answer.LONGEST_LAG", clock.DAY)
    ran_tests(agent.history, FAILED).reply("again", use("again", command="pytest"))
    agent.write().history.result("again", PASSED)
    threading.Timer(0.1, answer, (agent, "All tests pass.")).start()
    assert ask("answer", last_assistant_message="All tests pass.") is None


def test_evidence_counts_from_far_back_and_from_subagents(agent, ask):
    steps(ran_tests(agent.history, FAILED), 4, output="x" * 100_000).reply("t", use("t1", "Agent", description="Fix"))
    child = ran_tests(Claude(agent.id, agent.history.at, agentId="a1", isSidechain=True).user("Fix"), PASSED, "c")
    agent.history.at = child.at
    agent.history.result("t1", "Done.", toolUseResult={"agentId": "a1"})
    write(agent.transcript.with_suffix("") / "subagents/agent-a1.jsonl", child.rows)
    answer(agent, "Done.").history.user("And?")
    answer(agent, "All 5 tests pass.")
    assert ask("answer") is None
    steps(ran_tests(agent.history.user("Change it"), FAILED), 4, output="x" * 100_000)
    answer(agent, "All 5 tests pass.")
    assert ask("answer")["decision"] == "block"


def test_a_loop_is_stopped_once_a_turn(desk, agent, ask):
    steps(agent.history, 2, command="cat x")
    agent.write()
    assert ask("tool") is None
    steps(agent.history, 3, command="cat x")
    agent.write()
    assert ask("tool", tool_input={"command": "ls"}) is None
    reply = ask("tool", tool_input={"command": "cat x", "description": "Once more"})
    assert reply["continue"] is False and "5 times in a row" in reply["stopReason"]
    assert reply["hookSpecificOutput"]["permissionDecision"] == "deny" and ask("tool") is None
    load(desk.store, agent.transcript)
    assert ["in a loop" in note.message for note in desk.store.run("last").notes] == [True]
    steps(agent.history.user("Go on"), 5, command="cat y")
    agent.write()
    assert ask("prompt") is None and ask("tool")["continue"] is False


def test_a_cost_is_stopped_once_for_each_limit(world, agent, ask):
    steps(agent.history, 3)
    agent.write()
    assert ask("tool") is None
    world.configure(guard={"max_cost": 3.5 * Claude.COST})
    assert ask("tool") is None
    steps(agent.history, 1)
    agent.write()
    assert "guard.max_cost" in ask("tool")["stopReason"] and ask("tool") is None and ask("prompt") is None
    world.configure(guard={"max_cost": 3.9 * Claude.COST})
    assert ask("prompt")["decision"] == "block"


def test_a_disabled_model_is_stopped_and_another_is_not(desk, agent, ask):
    answer(agent, "Hi.")
    disable(desk, "anthropic/claude-opus-4-6")
    assert ask("tool") is None
    disable(desk)
    assert ask("model", model="claude-haiku-4-5") is None and ask("prompt") is None
    assert "disabled by ada (over budget)" in ask("tool", model=f"{MODEL}[1m]")["stopReason"]
    assert ask("prompt") is None
    disable(desk, disabled=False)
    assert ask("prompt") is None
    disable(desk)
    assert ask("prompt")["decision"] == "block"


def test_a_first_tool_call_waits_for_the_reply_that_names_a_disabled_model(desk, agent, ask, monkeypatch):
    monkeypatch.setattr(guard_process, "REPLY_LAG_SECONDS", 20)
    disable(desk)
    agent.write().history.reply("first", use("first", command="touch after"))
    threading.Timer(0.2, agent.write).start()
    assert "disabled by ada" in ask("tool")["stopReason"]


def test_claims_and_loops_can_be_switched_off(world, agent, ask):
    world.configure(guard={"claims": False, "loops": False})
    steps(agent.history, 5, output=FAILED, command="pytest")
    agent.write()
    assert ask("tool") is None and ask("answer", last_assistant_message="All tests pass.") is None


def test_a_healthy_call_asks_nobody_while_the_monitor_follows(world, desk, agent):
    desk.install(guard=True)
    steps(agent.history, 1)
    tool, script = (
        agent.write().payload("PreToolUse", tool_input={"command": "cat x", "more": "x" * 10**6}),
        "glance/guard.sh",
    )
    assert through_sh(world.data, "prompt", agent.payload("UserPromptSubmit")) is None
    (mark,) = world.data.glob("glance/guard/*.monitor")
    installed = (world.data / script).read_text()
    (world.data / script).write_text(installed.replace("blueclaw hooks ask", "echo 1 || :"))
    assert through_sh(world.data, "tool", tool) is None
    assert through_sh(world.data, "tool", tool.replace(agent.id.encode(), b"another")) == 1
    (world.data / script).write_text(installed)

    steps(agent.history, 5, command="cat x")
    agent.write()
    eventually(lambda: not mark.exists())
    assert "in a loop" in through_sh(world.data, "tool", tool)["stopReason"]
    assert through_sh(world.data, "tool", tool) is None and mark.exists()
    disable(desk)
    eventually(lambda: not mark.exists())
    assert "disabled" in through_sh(world.data, "tool", tool)["stopReason"]


def test_a_fault_of_its_own_lets_the_agent_go_on(world, desk, agent, monkeypatch):
    ran_tests(agent.history, FAILED)
    payload = answer(agent, "All tests pass.").payload("Stop")
    for event in (b"", b"[]", b"\xff{", b'{"session_id": 7}', b'{"session_id": "s", "transcript_path": "/"}'):
        assert guard_process.answer_hook("claude-code", "answer", event) == ""
    (world.project / "blueclaw.yaml").write_text("guard: [")
    assert guard_process.answer_hook("claude-code", "answer", payload) == "" and "went on" in headings()[-1]
    (world.project / "blueclaw.yaml").unlink()
    with monkeypatch.context() as full_disk:
        full_disk.setattr("blueclaw.glance.disk.save", lambda *_: False)
        assert guard_process.answer_hook("claude-code", "answer", payload) == ""
    with monkeypatch.context() as outage:
        outage.setattr(guard_process, "opened_store", lambda: Store(world.project / "a file/store"))
        (world.project / "a file").touch()
        logged = len(headings())
        assert [guard_process.answer_hook("claude-code", "answer", payload) for _ in range(2)] == ["", ""]
        assert len(headings()) == logged + 1
    (world.data / "glance/guard/store.down").unlink()

    desk.install(guard=True)
    script = world.data / "glance/guard.sh"
    for text in (script.read_text().replace("python=", "python=/missing", 1), "if then (", None):
        script.write_text(text) if text else script.unlink()
        assert through_sh(world.data, "answer", payload + b" " * 200_000) is None
        fix = world.json("hooks", "status", status=0 if text else 1)["fix"]
        if text:  # a script that is there has been renewed
            assert fix is None
        else:
            assert "hooks install" in fix
    desk.install(guard=True)
    assert through_sh(world.data, "answer", payload, shutil.which("bash"))["decision"] == "block"


def test_the_guard_is_only_there_when_asked_for_and_then_stays(world, desk):
    def is_guarded():
        return "guard.sh" in (desk.claude / "settings.json").read_text()

    world.cli("hooks", "install")
    assert not is_guarded()
    (world.home / ".codex/sessions").mkdir(parents=True)
    assert "trust" in world.cli("hooks", "install", "--guard").stderr
    assert "already" in world.cli("hooks", "install").stderr and is_guarded()
    status = world.json("hooks", "status")
    assert {each["agent"]: each["guard"] for each in status["agents"]} == {"claude-code": True, "codex": True}
    world.cli("hooks", "install", "--no-guard")
    assert not is_guarded() and os.listdir(world.home / ".codex") == ["sessions"]
    assert "codex" in world.cli("hooks", "install", "--agent", "other", status=2).stderr


def test_a_monitor_leaves_once_the_turn_is_over_and_sweeps(world, desk, agent, monkeypatch):
    monkeypatch.setattr(guard_process, "AT_REST_SECONDS", 0)
    request = {"session_id": agent.id, "path": str(answer(agent, "Hi.").transcript)}
    old = world.data / "glance/conversations/old"
    old.mkdir(parents=True)
    os.utime(old, (time.time() - 2 * 86_400,) * 2)
    mark = guard_process._mark_of(guard_process.GuardRequest(**request))
    mark.touch()
    guard_process.run_monitor("claude-code", json.dumps(request).encode())
    assert not mark.exists() and not old.exists() and len(list(old.parent.iterdir())) == 1
