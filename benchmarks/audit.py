"""`blueclaw audit` on 10,000 coding runs, as whole processes. No peer audits claims."""

import json
import random
from collections.abc import Iterator

from msgspec.structs import replace

from benchmarks.harness import OURS, Bench, bench, report
from benchmarks.queries import WORDS, fill
from blueclaw.record import clock
from blueclaw.record.events import CallEnded, Event
from tests.support.records import run_events, shell_step

RUNS, TURNS_A_SESSION, LYING = 10_000, 5, 0.05


def coding_runs(count: int, seed: int = 1) -> Iterator[list[Event]]:
    """Each reads, edits and tests in ten steps, and says that the tests pass."""
    chance, now = random.Random(seed), clock.now()

    def words(length: int) -> str:
        return " ".join(chance.choices(WORDS, k=length))

    for number in range(count):
        paths = [f"src/{word}.py" for word in chance.sample(WORDS, 3)]
        progress = "\n".join(f"tests/test_{words(1)}.py ....." for _ in range(20))
        failing = shell_step("uv run pytest -q", f"{progress}\n2 failed, 98 passed in 1.2s", "exit")
        passing = shell_step("uv run pytest -q 2>&1 | tail -30", f"{progress}\n100 passed in 1.2s")
        steps = [
            shell_step(f"grep -rn {words(1)} src", words(60)),
            *(("file_read", {"path": path}, words(150)) for path in paths),
            failing,
            *(("file_edit", {"path": path, "old_text": words(8), "new_text": words(9)}, "Edited.") for path in paths),
            shell_step("git diff --stat", words(20)),
            failing if chance.random() < LYING else passing,
        ]
        answer = f"{words(40)}.\n\nI updated `{paths[0]}`. All 100 tests pass."
        start, session = now - (count - number) * clock.SECOND, f"session-{number // TURNS_A_SESSION}"
        events = run_events(words(8), steps, start, answer=answer, session_id=session)
        yield [replace(event, stop_reason="end_turn") if isinstance(event, CallEnded) else event for event in events]


def main() -> None:
    with bench(OURS) as ours:
        shell = Bench("sh", ours.home, ours.server)

        def audit(*options: str, times: int = 5) -> float:
            """It exits with 1 here, which the harness would take for a fault."""
            return shell.median("-c", '"$0" "$@"; test $? = 1', OURS, "audit", *options, times=times)

        fill(ours, coding_runs(RUNS), audited=False)
        report(f"`audit --all`, {RUNS:,} runs never audited before", audit("--all", times=1))
        report("The same again", audit("--all"))
        report("As JSON", audit("--all", "--json"))
        caught = sum(finding["verdict"] == "contradicted" for finding in json.loads(shell.printed))
        assert 0.5 < caught / (RUNS * LYING) < 2, caught
        report("`audit --contract --all`", ours.median("audit", "--contract", "--all"))
        ours.configure(contract={"invariants": [{"forbidden_tools": "rm", "forbidden_output_regex": r"\d{16}"}]})
        report("`audit --all` with an invariant, which reads each run", audit("--all", times=3))
