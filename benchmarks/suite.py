"""`blueclaw test`, live and replayed."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

from benchmarks.agent import PEER
from benchmarks.harness import OURS, PEERS, Bench, bench, peer, report, side_by_side
from tests.support.model_server import Say, Seen, sh


def prepare(scratch: Bench, cases: int, latency: float) -> None:
    def script(seen: Seen) -> Say:
        reply = Say("Done.") if seen.is_side_call or seen.step == 2 else sh(f"echo {seen.step} >> out.txt")
        reply.delay = latency
        return reply

    scratch.server.script = script
    checks = {"expected_tools": ["shell_command"], "expected_file_contains": {"out.txt": "1"}}
    (scratch.home / "spec.yaml").write_text(
        json.dumps({"tests": [{"goal": f"Case {n}", **checks} for n in range(cases)]})
    )


def live(program: str) -> float:
    with bench(program) as scratch:
        prepare(scratch, 40, 0.2)
        return scratch.run("test", "spec.yaml")


def promptfoo() -> str:
    """Installed with the Node.js that it needs."""
    programs = PEERS / "promptfoo/node_modules/.bin"
    if not (programs / "promptfoo").exists():
        packages = ["node@22", "promptfoo@0.126.0"]
        subprocess.run(["npm", "install", "--silent", "--prefix", PEERS / "promptfoo", *packages], check=True)
    return str(programs / "promptfoo")


def with_fixture(program: str, files: int) -> float:
    """Ten cases of two steps, each on a copy of a project, with a command that verifies it."""
    with bench(program) as scratch:
        prepare(scratch, 0, 0.2)
        for n in range(files):
            (scratch.home / f"project/package{n // 50}").mkdir(parents=True, exist_ok=True)
            (scratch.home / f"project/package{n // 50}/module{n}.py").write_text(f"value = {n}\n" * 200)
        if program == OURS:
            checks = {"expected_output_contains": "Done", "verify": "grep -q 1 out.txt"}
            spec = {"fixture": "project", "tests": [{"goal": f"Case {n}", **checks} for n in range(10)]}
            (scratch.home / "spec.yaml").write_text(json.dumps(spec))
            return scratch.run("test", "spec.yaml")
        tests = [{"vars": {"n": n}, "assert": [{"type": "contains", "value": "Done"}]} for n in range(10)]
        agent = f"file://{Path(__file__).with_name('promptfoo_agent.cjs')}"
        spec = {"prompts": ["Case {{n}}"], "providers": [agent], "tests": tests}
        (scratch.home / "spec.json").write_text(json.dumps(spec))
        scratch.variables = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "REMOTE_GENERATION")}
        scratch.variables["PATH"] = f"{Path(program).parent}:{os.defpath}"
        scratch.run("list", "evals")  # makes its database, which is done only once
        return scratch.run("eval", "-c", "spec.json", "--no-cache", "-j", 8)


def main() -> None:
    for files in (5, 5000):
        times = side_by_side(3, partial(with_fixture, files=files), promptfoo())
        report(f"Ten cases on {files:,} files, beside promptfoo", *times)
    report("40 cases of two steps, 0.2 s latency", *side_by_side(1, live, peer(PEER)))
    with bench(OURS) as scratch:
        prepare(scratch, 100, 0)
        scratch.run("test", "spec.yaml", "--record")
        report("100 recorded cases, replayed", scratch.median("test", "spec.yaml", "--replay", times=3))
