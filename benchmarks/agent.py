"""Start-up, the time a step takes, how soon a key stops one, and a long chat.

Claude Code is a second peer, where `claude` is on the PATH. Run this on Python 3.15 too, which starts faster.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.harness import OURS, Bench, bench, median_of, peer, report, side_by_side
from tests.support.model_server import Say, call, sh

PEER = "blueclaw[anthropic]==3.0.0"
CLAUDE = shutil.which("claude")
QUIET_CLAUDE = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
WRITE = "echo step {n} | tee 0/notes.txt"


def make_repository(scratch: Bench, files: int) -> Path:
    """A git repository to work in, where blueclaw keeps every step's changes."""
    project = scratch.home / "project"
    for number in range(files):
        folder = project / str(number // 50)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.py").write_text(f"NUMBER = {number}\n")
    for command in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m first"):
        subprocess.run(["git", *command.split()], cwd=project, env=scratch.environment, capture_output=True, check=True)
    return project


def do_task(scratch: Bench, folder: Path) -> None:
    task = ["-p", "Go", "--allowedTools", "Bash"] if scratch.program == CLAUDE else ["run", "Go"]
    environment = scratch.environment | QUIET_CLAUDE
    subprocess.run([scratch.program, *task], cwd=folder, env=environment, input=b"", capture_output=True, check=True)


def first_request(program: str, files: int = 0) -> float:
    """Of a second run, since each program sets itself up in its first."""
    with bench(program) as scratch:
        folder = make_repository(scratch, files) if files else scratch.home
        do_task(scratch, folder)
        scratch.server.seen.clear()
        started = time.perf_counter()
        do_task(scratch, folder)
        return scratch.server.seen[0].at - started


def first_step(files: int) -> float:
    """From the start of a repository's first run to its second request."""
    with bench(OURS) as scratch:
        folder = make_repository(scratch, files)
        scratch.server.play(sh(WRITE))
        started = time.perf_counter()
        do_task(scratch, folder)
        return scratch.server.turns[1].at - started


def step(program: str, steps: int, files: int = 0, command: str = "echo step {n}") -> float:
    """From one request to the next, with a model that answers at once."""
    with bench(program) as scratch:
        folder = make_repository(scratch, files) if files else scratch.home
        if program == OURS:
            (folder / "blueclaw.yaml").write_text("limits: {max_steps: null}")
        commands = [command.format(n=n) for n in range(steps)]
        scratch.server.is_strict = False
        scratch.server.play(*(call("Bash", command=each) if program == CLAUDE else sh(each) for each in commands))
        do_task(scratch, folder)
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
    """The seconds of CPU time that a chat takes, and the kilobytes that it stores."""
    with bench(OURS) as scratch:
        scratch.configure(memory={"update": False}, limits={"max_cost": None})
        scratch.server.is_strict = False
        lines = "".join(f"Question {number}\n" for number in range(turns)).encode()
        before = os.times()
        subprocess.run([OURS], cwd=scratch.home, env=scratch.environment, input=lines, capture_output=True, check=True)
        after = os.times()
        assert len(scratch.server.seen) == turns
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return seconds, (scratch.home / "data" / "store.db").stat().st_size / 1000


def beside_claude_code(claude: str) -> None:
    def row(what: str, times: int, measure: Callable[..., float], **given: object) -> None:
        report(f"{what}, beside Claude Code", *side_by_side(times, partial(measure, **given), claude))

    python = "Python {}.{}".format(*sys.version_info)
    row(f"`run`, to the first request, {python}", 7, first_request)
    row(f"`run`, to the first request in a repository, {python}", 7, first_request, files=500)
    for steps in (20, 200):
        row(f"A step, over {steps}, in a repository", 3, step, steps=steps, files=500)
        row(f"A step that writes a file, over {steps}", 3, step, steps=steps, files=500, command=WRITE)


def main() -> None:
    if CLAUDE:
        beside_claude_code(CLAUDE)
    start_up = median_of(3, lambda: long_chat(1)[0])
    for turns in (100, 1000):
        seconds, kilobytes = long_chat(turns)
        report(f"A turn, in a chat of {turns:,} short ones, CPU time", (seconds - start_up) / (turns - 1))
        report(f"A chat of {turns:,} short turns, stored", kilobytes, unit="kB")
    other = peer(PEER)
    report("`run`, to the first request", *side_by_side(7, first_request, other))
    report("A step, over 200 `echo` steps", *side_by_side(3, lambda program: step(program, 200), other))
    report("A step, over 20 steps", *side_by_side(3, lambda program: step(program, 20), other))
    for files in (500, 20_000, 201_000):
        report(f"A step that writes a file, over 200, {files:,} files", step(OURS, 200, files, WRITE))
    for files in (500, 100_000):
        report(f"`run`, to the end of a first step that writes, {files:,} files", first_step(files))
    report("Chat, to the prompt", *side_by_side(5, chat_prompt, other))
    report("Esc stops a command", median_of(3, lambda: escape(sh("sleep 60"), "sleep 60")))
    report("Esc stops a stream", median_of(3, lambda: escape(Say("So far", fault="hang"), "So far")))
