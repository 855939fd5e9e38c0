"""The glance and the guard at 50 conversations. $BLUECLAW_BENCH_GLANCE_MB sets the size of each transcript."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count, cycle

import psutil

from benchmarks.harness import OURS, Bench, bench, median_of, report
from benchmarks.history import SESSION, ccusage, copies
from blueclaw.glance import disk
from blueclaw.glance.hook_settings import guard_command, watch_command
from blueclaw.record import clock
from tests.support.agents import StandIn, sleeper
from tests.support.terminal import Terminal
from tests.support.transcripts import use

CONVERSATIONS, QUIET_SECONDS = 50, 30
_numbers = count()


def conversations(ours: Bench, closing: ExitStack, size: int) -> list[StandIn]:
    supply, agents = copies(), []
    for number in range(CONVERSATIONS):
        process = closing.enter_context(subprocess.Popen(sleeper(ours.home)))
        closing.callback(process.kill)
        agent = StandIn(ours.home / ".claude", ours.home / "data", process.pid, f"/code/project-{number}")
        with agent.transcript.open("wb") as file:
            while file.tell() < size:
                file.write(SESSION.sub(b'"sessionId":"%s"' % agent.id.encode(), next(supply)))
        agents.append(agent.answer("Where are we?", "Nearly there."))
    return agents


def take_a_step(agent: StandIn) -> None:
    step = f"step-{next(_numbers)}"
    agent.history.at = clock.now()
    agent.history.reply(step, use(step, command=f"pytest -k {step}")).result(
        step, "collecting\n" * 300 + "3 passed in 1s"
    )
    agent.write().register("busy").hook("PostToolUse", tool_name="Bash", tool_use_id=step)


def listing(ours: Bench, agents: list[StandIn], size: int) -> None:
    def after(change: Callable[[StandIn], None], changed: list[StandIn]) -> float:
        for agent in changed:
            change(agent)
        return ours.run("sessions", "--json")

    def finish_a_turn(agent: StandIn) -> None:
        agent.history.user("Run the tests.")
        take_a_step(agent)
        agent.history.reply(f"end-{next(_numbers)}", "All 3 tests pass.", stop="end_turn")
        agent.write().register("idle")

    what = f"`sessions`, {CONVERSATIONS} transcripts of {size / 1e6:g} MB"
    report(f"{what}: the first call", ours.run("sessions", "--json"))
    assert [session["state"] for session in json.loads(ours.printed)] == ["responded"] * CONVERSATIONS
    report("Until every cost is known", ours.run("sessions", "--wait", "--json"))
    assert all(session["known_cost"] and not session["counting"] for session in json.loads(ours.printed))
    with disk.locked(ours.home / "data/glance/reader.lock", 600):
        time.sleep(1)  # for the first call's reader to leave
    usage = Bench(ccusage(), ours.home, ours.server)
    theirs = usage.median("claude", "session", "--offline", "--json", times=3)
    assert json.loads(usage.printed)["totals"]["totalTokens"], "ccusage has read nothing"
    report("Nothing new; the peer is ccusage's cost by session", ours.median("sessions", "--json"), theirs)
    report("`sessions --line`", ours.median("sessions", "--line"))
    report("10 have taken a step", median_of(7, lambda: after(take_a_step, agents[:10])))
    report("One has ended a turn with a claim", median_of(7, lambda: after(finish_a_turn, agents[10:11])))


def hook(ours: Bench, agent: StandIn) -> None:
    def once(command: str, size: int) -> float:
        payload, started = agent.payload("PostToolUse", tool_response="x" * size), time.perf_counter()
        subprocess.run(["sh", "-c", command], input=payload, env={"PATH": os.defpath, "CLAUDE_PID": str(agent.pid)})
        return time.perf_counter() - started

    command = watch_command(ours.home / "data")
    report("The hook, with a 1 kB event", median_of(1000, lambda: once(command, 1000)))
    report("The hook, with a 1 MB event", median_of(50, lambda: once(command, 10**6)))
    report("A hook that is only `cat`", median_of(200, lambda: once("cat >/dev/null", 1000)))


def guard(ours: Bench, agents: list[StandIn], size: int) -> None:
    """Each conversation is new to the guard, and its last row is written 0.15 s after the Stop hook starts."""
    ours.run("hooks", "install", "--guard")

    def hook(agent: StandIn, moment: str, **fields: object) -> tuple[float, bytes]:
        command, started = guard_command(ours.home / "data", "claude-code", moment), time.perf_counter()
        payload = agent.payload(moment, **fields)
        done = subprocess.run(["sh", "-c", command], input=payload, env=ours.environment, capture_output=True)
        return time.perf_counter() - started, done.stdout

    def false_claim(agent: StandIn) -> float:
        step, claim = f"step-{next(_numbers)}", "All tests pass."
        agent.history.user("Fix it.").reply(step, use(step, command="pytest")).result(step, "1 failed in 1s", True)
        agent.write().history.reply(f"end-{step}", claim, stop="end_turn")
        threading.Timer(0.15, agent.write).start()
        seconds, reply = hook(agent, "answer", last_assistant_message=claim)
        assert json.loads(reply)["decision"] == "block"
        return seconds

    supply = iter(agents)
    report(f"The guard: a false claim, {size / 1e6:g} MB", median_of(7, lambda: false_claim(next(supply))))
    report("The guard: a prompt", hook(agent := next(supply), "prompt")[0])
    time.sleep(2)  # as the model thinks
    report("The guard: a tool call of 1 kB", median_of(200, lambda: hook(agent, "tool", tool_input="x" * 1000)[0]))
    report("The guard: a tool call of 1 MB", median_of(20, lambda: hook(agent, "tool", tool_input="x" * 10**6)[0]))
    ours.run("hooks", "install", "--no-guard")


def watching(ours: Bench, agents: list[StandIn]) -> None:
    screen = Terminal([OURS, "watch", "--quiet"], ours.home, ours.environment, columns=120)
    screen.wait_for("project-49")
    pauses = cycle([0.31, 0.43, 0.57, 0.69, 0.83])

    def delay(agent: StandIn) -> float:
        time.sleep(next(pauses))
        blocked, started = screen.text.count("▲"), time.perf_counter()
        agent.register("waiting", waitingFor="permission prompt")
        screen.wait_for("▲", blocked + 1)
        return time.perf_counter() - started

    delays = sorted(map(delay, agents[20:40]))
    report("`watch`: until a change shows, median", delays[len(delays) // 2])
    report("`watch`: the longest of 20", delays[-1])
    settled = time.monotonic() + 5
    screen.wait_until(lambda: time.monotonic() > settled)
    process = psutil.Process(screen.child.pid)
    before, deadline = sum(process.cpu_times()[:4]), time.monotonic() + QUIET_SECONDS
    screen.wait_until(lambda: time.monotonic() > deadline - QUIET_SECONDS / 2)
    screen.wait_until(lambda: time.monotonic() > deadline)
    report("`watch`: CPU time a quiet second", (sum(process.cpu_times()[:4]) - before) / QUIET_SECONDS)
    screen.child.close(force=True)


def main() -> None:
    size = int(float(os.environ.get("BLUECLAW_BENCH_GLANCE_MB", 10)) * 1e6)
    with bench(OURS) as ours, ExitStack() as closing:
        ours.run("hooks", "install")
        agents = conversations(ours, closing, size)
        listing(ours, agents, size)
        hook(ours, agents[0])
        watching(ours, agents)
        guard(ours, agents[40:], size)
