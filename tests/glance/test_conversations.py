import json
import os
import signal
import subprocess
import sys
import time

import pytest

from blueclaw.glance import conversations, histories, tail
from blueclaw.record import clock
from blueclaw.record.query import Filter
from blueclaw.record.session import Session
from blueclaw.sources.live import Client, Saved, pair
from blueclaw.store import hosts
from blueclaw.store.database import ConnectionLost
from tests.sources.test_codex import count, event, rollout, step, turn
from tests.support.agents import StandIn, sleeper
from tests.support.helpers import BLUECLAW, QUICK_MODEL, eventually
from tests.support.model_server import Say, call, sh
from tests.support.transcripts import Claude, lines, load, use, write


def imported_cost(desk, session_id, *folders):
    load(desk.store, *folders or [desk.claude / "projects"])
    return sum(run.total_cost for run in desk.store.summaries(Filter(session=session_id)))


def steps(history, number, name="step", output="ok", **given):
    for n in range(len(history.rows), len(history.rows) + number):
        history.reply(f"{name}{n}", use(f"{name}{n}", **given or {"command": f"cat {n}"})).result(f"{name}{n}", output)
    return history


def test_those_who_need_you_come_first_on_every_surface(world, desk):
    desk.agent(cwd="/code/fresh").register("idle")
    working = desk.agent(cwd="/code/#(evil)\x1b[2J")
    working.history.user("Build it").reply("m1", use("t1", command="make \x1b]0;title\x07"))
    working.write().register("busy")
    desk.agent(cwd="/code/done").answer("Hello", "Hi.")
    for name, ago in (("later", 5), ("earlier", 90)):
        desk.agent(cwd=f"/code/{name}").register("waiting", ago, waitingFor="permission prompt")

    listed = world.json("sessions")
    assert [(s["project"][:7], s["state"]) for s in listed] == [
        ("earlier", "blocked"),
        ("later", "blocked"),
        ("done", "responded"),
        ("#(evil)", "working"),
        ("fresh", "idle"),
    ]
    assert (listed[2]["detail"], listed[2]["context_tokens"]) == ("Hi.", 140)
    assert listed[2]["total_cost"] == pytest.approx(Claude.COST) and listed[2]["context_window"] > 100_000
    table = world.cli("sessions", COLUMNS="120").stdout
    assert "\x1b" not in table and "Bash (59m): make \\x1b]0;title" in table and " 1m " in table.splitlines()[1]
    assert world.cli("sessions", "--line", "plain").stdout == "▲ ▲ ■ ● ○\n"
    assert world.cli("sessions", "--line").stdout.startswith("\x1b[33m▲\x1b[0m ")
    assert world.cli("sessions", "--line", TMUX="/socket,1,0").stdout.startswith("#[fg=yellow]▲#[default] ")
    assert world.cli("sessions", "--line", "zsh").stdout.startswith("%{\x1b[33m%}▲%{\x1b[0m%} ")

    working.history.result("t1", "ok").reply("m2", use("t2", command="ls"))
    working.write()
    command = [sys.executable, "-X", "importtime", *BLUECLAW[1:], "sessions", "--json"]
    loaded = {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "blueclaw.glance.tail" in loaded and not loaded & {"genai_prices", "psutil", "rich", "textual", "pydantic"}


def test_the_process_overrules_the_status(desk):
    agent, glance = desk.agent().register("busy"), desk.glance()
    assert glance.sessions()[0].state == "working"
    os.kill(agent.pid, signal.SIGSTOP)
    assert eventually(lambda: glance.sessions()[0].reason, 2) == "suspended"
    os.kill(agent.pid, signal.SIGKILL)  # and not yet waited for
    eventually(lambda: glance.sessions()[0].state == "dead", 2)
    agent.entry.unlink()  # as the next Claude Code to start does
    assert desk.only().state == "dead"
    assert glance.dismiss([glance.sessions()[0].key]) and not glance.dismiss(["another"])
    assert desk.look() == []


def test_a_reused_pid_is_not_the_agent(desk):
    desk.agent().register("busy", procStart="1")
    unmarked = desk.agent().register("busy", procStart=None)
    unmarked.age(60)
    assert [session.state for session in desk.look()] == ["dead", "dead"]
    assert desk.look(keep_dead_s=30)[0].pid != unmarked.pid
    desk.world.cli("sessions", "--dismiss")
    assert desk.look() == [] == desk.look()


def test_a_second_account_is_not_ended_by_a_look_from_the_first(world, desk):
    desk.install()
    work = StandIn(world.home / ".claude-work", world.data, desk.process()).hook("SessionStart").register("waiting")
    assert desk.only().state == "blocked"
    work.register("busy")
    assert desk.only().state == "working"


def test_a_process_in_a_container_is_not_called_dead(desk):
    agent = desk.agent().register("busy", procStart="1", pidDomain="linux:0:pid:[1]")
    assert desk.only().state == "working"
    agent.age(700)
    assert (desk.only().state, desk.only().reason) == ("stale", "its process cannot be checked")


def test_silence_is_stale_unless_a_command_is_running(world, desk):
    hung, healthy = desk.agent(), desk.agent(desk.process("sh", "-c", "read line | cat; :", stdin=subprocess.PIPE))
    for agent in (hung, healthy):
        agent.history.user("Build it").reply(agent.id, use("t1", command="make"))
        agent.write().register("busy").age(100)
    assert [session.state for session in desk.look()] == ["working", "working"]
    world.configure(glance={"stale_after_s": 60})
    assert {s["pid"]: s["state"] for s in world.json("sessions")} == {hung.pid: "stale", healthy.pid: "working"}
    desk.processes[healthy.pid].stdin.close()


def test_what_it_cannot_read_is_unknown_and_keys_are_never_opened(desk):
    agent = desk.agent()
    os.mkfifo(agent.entry.with_suffix(".key"))
    agent.entry.write_text('{"sessionId": 7')
    assert (desk.only().state, desk.only().pid) == ("unknown", agent.pid)
    agent.register("busy")
    assert desk.only().state == "working"
    agent.entry.write_text("")  # half written
    assert desk.only().state == "working"
    agent.age(5)
    assert desk.only().state == "unknown"
    for path in (desk.world.data / "glance").rglob("*"):
        path.write_bytes(b"damaged") if path.is_file() and path.suffix != ".lock" else None
    agent.answer("Hello", "Hi.")
    assert desk.only().subject == "Hi."
    agent.entry.unlink()
    assert desk.only().state == "ended"
    assert desk.look(keep_ended_s=0) == [] == os.listdir(desk.world.data / "glance/conversations")


def test_cost_is_what_an_import_gives_however_the_files_grow(desk):
    agent = desk.agent(session_id="s").register("busy")
    original = Claude("original", requestSessionId="original").user("Before the fork").reply("old", "Yes.")
    agent.history.rows += [row | {"sessionId": agent.id} for row in original.rows]
    steps(agent.history.user("Delegate"), 3).reply("m", "One", "Two", use("t1", "Agent", description="Look"))
    child = steps(Claude(agent.id, agent.history.at, agentId="a1", isSidechain=True).user("Look"), 2, "child")
    subagents = agent.transcript.with_suffix("") / "subagents"
    data = lines(agent.history.rows)
    for end in [*range(0, len(data), 333), len(data)]:
        agent.transcript.write_bytes(data[:end])
        assert not desk.only().counting
    write(subagents / "agent-a1.jsonl", child.rows)
    (subagents / "agent-a1.meta.json").write_text('{"toolUseId": "t1"}')
    assert desk.only().cost == pytest.approx(imported_cost(desk, agent.id)) == pytest.approx(6 * Claude.COST)


def test_a_long_conversation_is_counted_once_and_little_of_it_is_kept(desk, monkeypatch):
    monkeypatch.setattr(tail, "EVENTS_AT_ONCE", 0)
    agent = desk.agent().register("busy")
    steps(agent.history.user("Test it"), 1, output="1 failed in 0.1s", command="pytest")
    for number in range(2):
        agent.history.reply(f"end{number}", "Done.", stop="end_turn").user(f"Look at {number}")
    for _ in range(4):
        steps(agent.history, 100, output="word " * 200)
        agent.write()
        cost = desk.only().cost
    assert cost == pytest.approx(imported_cost(desk, agent.id)) == pytest.approx(403 * Claude.COST)
    (kept,) = (desk.world.data / "glance/conversations").iterdir()
    assert kept.stat().st_size < agent.transcript.stat().st_size / 4

    agent.history.reply("end", "All tests pass.", stop="end_turn")
    agent.transcript.write_bytes(b"\n" + lines(agent.history.rows))  # rewritten, so that it is read again
    agent.register("idle")
    assert (desk.only().cost, desk.only().alarms) == (pytest.approx(404 * Claude.COST), {"contradicted": 1})


def test_an_api_error_and_a_compaction_in_mid_turn(desk):
    agent = desk.agent().register("busy")
    steps(agent.history.user("Go"), 1).row("system", subtype="compact_boundary", compactMetadata={"postTokens": 40})
    agent.history.row("system", subtype="api_error", error={"status": 529})
    agent.write()
    assert (desk.only().reason, desk.only().context_tokens) == ("retrying after an API error", 40)
    steps(agent.history, 1)
    agent.write()
    assert (desk.only().reason, desk.only().context_tokens) == ("", 140)


def test_subagents_beside_an_older_transcript_are_counted(desk):
    agent = desk.agent()
    agent.history.common["version"] = "2.0.76"
    for name, session_id in (("ours", agent.id), ("theirs", "another")):
        child = Claude(session_id, agentId=name, isSidechain=True).user("Warmup").reply(name, "Ready.")
        write(agent.transcript.with_name(f"agent-{name}.jsonl"), child.rows)
    agent.answer("Hello", "Hi.")
    assert desk.only().cost == pytest.approx(imported_cost(desk, agent.id)) == pytest.approx(2 * Claude.COST)


def test_an_unknown_price_is_no_cost_until_the_config_gives_one(world, desk):
    agent = desk.agent(cwd=str(world.project)).answer("Hello", "Hi.")
    agent.history.user("Again").reply("odd", "Hi.").rows[-1]["message"]["model"] = "house-model"
    agent.write()
    assert (desk.only().cost, desk.only().known_cost) == (None, pytest.approx(Claude.COST))
    world.configure(prices={"house-model": {"input": 1, "output": 1}})
    assert world.json("sessions")[0]["total_cost"] == pytest.approx(Claude.COST + Claude.TOKENS / 1e6)


def test_without_a_transcript_that_can_be_read_the_cost_is_unknown(desk):
    agent = desk.agent().register("idle", promptedAt=time.time() * 1000)
    assert (desk.only().state, desk.only().cost) == ("responded", None)
    agent.transcript.write_text("something else\n")
    assert desk.only().cost is None
    agent.answer("Hello", "Hi.")
    assert desk.only().cost == pytest.approx(Claude.COST)


def test_a_long_transcript_shows_its_state_at_once_and_its_cost_soon(desk):
    agent = desk.agent()
    steps(agent.history.user("Read it all"), 19, output="x" * (histories.BYTES_A_LOOK // 10))
    steps(agent.history, 1, output="2 failed, 3 passed in 0.1s", command="pytest")
    agent.history.reply("end", "I ran the tests and they pass.", stop="end_turn")
    agent.write().register("idle")
    glance = desk.glance()
    first = glance.sessions()[0]
    assert (first.state, first.subject[:5], first.cost, first.counting) == ("responded", "I ran", None, True)
    eventually(lambda: not glance.sessions()[0].counting)
    assert (glance.sessions()[0].cost, glance.sessions()[0].alarms) == (
        pytest.approx(21 * Claude.COST),
        {"contradicted": 1},
    )


def test_a_loop_and_a_false_claim_are_marked_without_an_import(world, desk):
    agent = desk.agent().register("busy")
    steps(agent.history.user("Fix the tests"), 5, output="Exit code 1\n2 failed, 3 passed in 0.1s", command="pytest")
    agent.write()
    assert (world.json("sessions")[0]["indicator"], desk.only().alarms) == ("looping", {"loop": 1})
    assert world.cli("sessions", "--line", "plain").stdout == "↻\n"
    steps(agent.history, 4)
    agent.write()
    assert desk.only().alarms == {}

    agent.history.reply("end", "All tests pass.", stop="end_turn")
    agent.write().register("idle")
    assert "!" in (row := world.cli("sessions", COLUMNS="120").stdout.splitlines()[1]) and "contradicted" in row
    agent.register("busy")
    assert desk.only().alarms == {}
    assert desk.store.summaries() == []


def test_evidence_is_found_in_an_earlier_turn_and_in_a_subagent(desk):
    agent, failed = desk.agent(), "1 failed, 4 passed in 0.1s"
    agent.history.user("Test it").reply("m", use("t1", "Agent", description="Test"))
    child = steps(
        Claude(agent.id, agent.history.at, agentId="a1", isSidechain=True).user("Test"),
        1,
        "c",
        failed,
        command="pytest",
    )
    agent.history.result("t1", "Done.", toolUseResult={"agentId": "a1"}).reply("end", "Done.", stop="end_turn")
    steps(agent.history.user("Look around"), 3, output="x" * 100_000).reply("seen", "Seen.", stop="end_turn")
    agent.answer("And?", "All 5 tests pass.")
    assert desk.only().alarms == {}
    write(agent.transcript.with_suffix("") / "subagents/agent-a1.jsonl", child.rows)
    assert desk.only().alarms == {"contradicted": 1}


def test_codex_is_known_by_the_rollout_that_it_holds_open(world, desk):
    path = world.home / ".codex/sessions/2026/09/21/rollout-a.jsonl"
    asking = {"cmd": "git push", "sandbox_permissions": "require_escalated"}
    rows = [("session_meta", {"id": "thread-1", "cwd": "/code/app", "model_provider": "openai"})]
    rows += turn(0, "Ship it", *step("c1", "ok"), count(1))
    with write(path, rollout(0, *rows)).open() as held:
        pid = desk.process(*sleeper(world.root, "codex"), stdin=held)
    assert (desk.only().agent, desk.only().state, desk.only().pid) == ("codex", "working", pid)

    rows.append(
        (
            "response_item",
            {"type": "function_call", "name": "exec_command", "call_id": "c2", "arguments": json.dumps(asking)},
        )
    )
    write(path, rollout(0, *rows))
    assert (desk.only().state, desk.only().subject) == ("blocked", "git push")
    rows += [step("c2", "ok")[1], count(2), event("task_complete", last_agent_message="Shipped.")]
    write(path, rollout(0, *rows))
    assert (desk.only().state, desk.only().subject, desk.only().context_tokens) == ("responded", "Shipped.", 1000)
    assert desk.only().cost == pytest.approx(imported_cost(desk, "thread-1", path)) != 0

    write(path, rollout(0, *rows, *turn(9, "More")))
    desk.kill(pid)
    assert desk.only().state == "dead"


def test_codex_terminals_are_matched_to_their_servers_conversations():
    def thread(name, cwd, made, written):
        return Saved(name, name, cwd, made * clock.SECOND, written * clock.SECOND, server=9)

    clients = [
        Client(pid, at * clock.SECOND, cwd)
        for pid, at, cwd in ((1, 100, "/a"), (2, 200, "/a"), (3, 300, "/b"), (4, 400, "/c"))
    ]
    threads = [thread("first", "/a", 102, 900), thread("second", "/a", 202, 500), thread("new", "/a", 600, 700)]
    threads += [thread("resumed", "/b", 5, 350), thread("left behind", "/c", 50, 60)]
    assert {pid: found.session_id for pid, found in pair(clients, threads).items()} == {
        1: "first",
        2: "new",
        3: "resumed",
    }


def test_blueclaws_own_chat(world, desk):
    world.configure(model=QUICK_MODEL, memory={"update": False})
    world.server.play(call("http_request", url="https://example.invalid/"), Say("I could not."))
    chat, glance = world.terminal(), desk.glance()

    def becomes(state):
        chat.wait_until(lambda: [s.state for s in glance.sessions()][:1] == [state], state)
        return glance.sessions()[0]

    assert becomes("idle").pid == chat.child.pid
    chat.say("Fetch it")
    assert becomes("blocked").subject == "https://example.invalid/"
    chat.wait_for("Allow?")
    chat.send("n\r")
    responded = becomes("responded")
    assert (responded.agent, responded.subject, responded.tty[:9]) == ("blueclaw", "I could not.", "/dev/pts/")
    assert responded.cost == desk.store.summaries()[0].total_cost > 0
    chat.say("/exit")
    becomes("ended")


def test_blueclaws_own_run_is_dead_once_killed(world, desk):
    world.configure(model=QUICK_MODEL)
    world.server.play(sh("sleep 30"))
    run, glance = world.spawn("run", "--allow", "all", "Wait"), desk.glance()
    working = eventually(lambda: [session for session in glance.sessions() if session.tool])[0]
    assert (working.state, working.subject, working.pid) == ("working", "sleep 30", run.pid)
    run.kill()
    run.wait()
    eventually(lambda: glance.sessions()[0].state == "dead")
    (world.data / "glance/tracked").unlink()
    assert desk.only().state == "dead"


def test_other_hosts_are_believed_until_they_go_silent(world, desk, monkeypatch):
    here = desk.agent().register("busy")
    pushed = [
        Session(session_id=name, agent="codex", state=state, since=clock.now(), cwd="/srv/api")
        for name, state in (("asking", "blocked"), ("killed", "dead"), (here.id, "idle"))
    ]
    hosts.keep(desk.store.db, "build-1", "someone", pushed)
    assert [(s.state, s.host) for s in desk.look()] == [("blocked", "build-1"), ("dead", "build-1"), ("working", None)]
    assert [session.session_id for session in desk.glance().local_sessions()] == [here.id]
    assert "build-1:api" in world.cli("sessions").stdout and "host build-1" in world.cli("jump", "asking").stdout
    monkeypatch.setattr(clock, "now", lambda: time.time_ns() // 1000 + 61 * clock.SECOND)
    assert [session.state for session in desk.look()] == ["dead", "stale", "working"]


def test_a_store_that_is_down_hides_no_other_agent(world, desk, monkeypatch):
    def refuse():
        raise ConnectionLost("The database is restarting.")

    desk.agent().answer("Hello", "Hi.")
    glance = desk.glance()
    monkeypatch.setattr(conversations, "RETRY_SECONDS", 0)
    with monkeypatch.context() as outage:
        outage.setattr(desk.store, "hosts", refuse)
        assert ([s.state for s in glance.sessions()], glance.problem) == (["responded"], "The database is restarting.")
    assert glance.sessions() and not glance.problem

    (world.root / "broken").mkdir()
    (world.root / "broken/store.db").write_text("notes " * 100)
    done = world.cli("sessions", BLUECLAW_HOME=str(world.root / "broken"))
    assert "responded" in done.stdout and "Warning" in done.stderr
