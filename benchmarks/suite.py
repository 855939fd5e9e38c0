"""`blueclaw test`, live and replayed."""

import json

from benchmarks.agent import PEER
from benchmarks.harness import OURS, Bench, bench, peer, report, side_by_side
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


def main() -> None:
    report("40 cases of two steps, 0.2 s latency", *side_by_side(1, live, peer(PEER)))
    with bench(OURS) as scratch:
        prepare(scratch, 100, 0)
        scratch.run("test", "spec.yaml", "--record")
        report("100 recorded cases, replayed", scratch.median("test", "spec.yaml", "--replay", times=3))
