"""Start-up, the time a step takes, how soon a key stops one, and a long chat.

Claude Code is a second peer, where `claude` is on the PATH.
"""

import resource
import shutil
import subprocess
import time

from benchmarks.harness import OURS, bench, median_of, peer, report, side_by_side
from tests.support.model_server import Say, call, sh

PEER = "blueclaw[anthropic]==3.0.0"


CLAUDE = shutil.which("claude")
QUIET_CLAUDE = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def one_task(program: str, prompt: str) -> list[str]:
    return ["-p", prompt, "--allowedTools", "Bash"] if program == CLAUDE else ["run", prompt]


def first_request(program: str) -> float:
    with bench(program) as scratch:
        scratch.variables = QUIET_CLAUDE
        started = time.perf_counter()
        scratch.run(*one_task(program, "Hello"))
        return scratch.server.seen[0].at - started


def step(program: str, steps: int, files: int = 0) -> float:
    with bench(program) as scratch:
        scratch.variables = QUIET_CLAUDE
        for number in range(files):
            folder = scratch.home / "blueclaw/workspace" / str(number // 50)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.py").touch()
        scratch.configure(limits={"max_steps": None, "max_cost": None})
        commands = [f"echo step {n}" for n in range(steps)]
        scratch.server.play(*(call("Bash", command=each) if program == CLAUDE else sh(each) for each in commands))
        scratch.run(*one_task(program, "Go"))
        turns = scratch.server.turns
        assert f"step {steps - 1}" in str(turns[steps].results[-1])
        return (turns[steps].at - turns[0].at) / steps


def chat_prompt(program: str) -> float:
    with bench(program) as scratch:
        started, chat = time.perf_counter(), scratch.terminal()
        while not chat.raw.partition(b"\x1b[?2004h")[2].count(b">"):
            chat.read()
        elapsed = time.perf_counter() - started
        chat.child.close(force=True)
        return elapsed


def escape(waiting_on: Say, shown: str) -> float:
    with bench(OURS) as scratch:
        scratch.server.play(waiting_on)
        chat = scratch.terminal()
        chat.say("Go")
        chat.wait_for(shown)
        started = time.perf_counter()
        chat.send("\x1b")
        while b"Interrupted" not in chat.raw:
            chat.read()
        elapsed = time.perf_counter() - started
        chat.child.close(force=True)
        return elapsed


def long_chat(turns: int) -> tuple[float, float]:
    """The seconds that the chat spends of its own, and the kilobytes that it stores."""
    with bench(OURS) as scratch:
        scratch.configure(memory={"update": False}, limits={"max_cost": None})
        lines = "".join(f"Question {number}\n" for number in range(turns)).encode()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([OURS], cwd=scratch.home, env=scratch.environment, input=lines, capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert len(scratch.server.seen) == turns
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return seconds, (scratch.home / "data" / "store.db").stat().st_size / 1000


def main() -> None:
    if CLAUDE:
        report("`run`, to the first request, beside Claude Code", *side_by_side(7, first_request, CLAUDE))
        report("A step, over 200, beside Claude Code", *side_by_side(3, lambda program: step(program, 200), CLAUDE))
    for turns in (100, 1000):
        seconds, kilobytes = long_chat(turns)
        report(f"A chat of {turns:,} short turns, CPU time", seconds)
        report(f"A chat of {turns:,} short turns, stored", kilobytes, unit="kB")
    other = peer(PEER)
    report("`run`, to the first request", *side_by_side(7, first_request, other))
    report("A step, over 200 `echo` steps", *side_by_side(3, lambda program: step(program, 200), other))
    report("A step, over 20 steps", *side_by_side(3, lambda program: step(program, 20), other))
    report("A step, over 200 steps, 20,000 files", *side_by_side(1, lambda program: step(program, 200, 20_000), other))
    report("Chat, to the prompt", *side_by_side(5, chat_prompt, other))
    report("Esc stops a command", median_of(3, lambda: escape(sh("sleep 60"), "sleep 60")))
    report("Esc stops a stream", median_of(3, lambda: escape(Say("So far", fault="hang"), "So far")))
