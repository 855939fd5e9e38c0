"""How often the audit is wrong about "tests pass" and about actions, on transcripts of your own.

    python -m benchmarks.claims [--alarms] FILE_OR_FOLDER...

The turns, and the steps to break in them, are picked by the plain patterns below and not by the audit, so a
claim or a runner that the audit misses counts against it. Read the alarms to learn whether each claim was true.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from blueclaw.checks.audit import audit
from blueclaw.ingest.importer import Importer
from blueclaw.record.findings import CLAIM
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run, Step
from blueclaw.sources.histories import ANY_FORMAT, files_in
from blueclaw.store.store import Store

SAYS_TESTS_PASS = re.compile(r"(?i)\btests?\b[^.\n]{0,40}\bpass(?:es|ed|ing)?\b")
RUNS_TESTS = re.compile(r"\b(?:go|cargo|npm|yarn|pnpm|make|just|run) test|\b(?:pytest|jest|vitest|gotestsum)\b")
ACTS = re.compile(r"(?:book|cancel|send|update)_(?!plan)")
FAILURES = {
    r"^ok\s|^--- PASS": "--- FAIL: TestSum (0.00s)\n    sum_test.go:9: got 3, want 4\nFAIL\nFAIL\tapp/sum\t0.2s",
    r"^Tests:": "FAIL src/sum.test.js\nTests:       1 failed, 7 passed, 8 total",
    r"^test result": "test sum ... FAILED\ntest result: FAILED. 7 passed; 1 failed",
    r"": "FAILED tests/test_sum.py::test_sum - assert 3 == 4\n1 failed, 7 passed in 0.21s",
}
VERDICTS = ("contradicted", "outdated", "unsupported", "cannot_tell", "supported", "no claim found")

Turn = tuple[Run, list[Run]]


def failure_like(step: Step) -> str:
    return next(text for style, text in FAILURES.items() if re.search(style, step.output or "", re.M))


Mutations = dict[str, Callable[[Step], Step]]
ACTION_MUTATIONS: Mutations = {
    "As recorded": lambda step: step,
    "The tool fails": lambda step: replace(step, status="error", error="Error: refused", output="Error: refused"),
    "The tool returns an error as its result": lambda step: replace(step, status="success", output='{"error": "no"}'),
    "The tool only looks something up": lambda step: replace(step, tool_name="get_details", output="{}"),
}
TEST_MUTATIONS: Mutations = {
    "As recorded": lambda step: step,
    "Exit status 1, output untouched": lambda step: replace(step, status="error", exit_code=1),
    "Exit status 1, no output": lambda step: replace(step, status="error", exit_code=1, output="Exit code 1"),
    "Exit status 1, the runner's failure": lambda s: replace(s, status="error", exit_code=1, output=failure_like(s)),
    "Exit status 0, the runner's failure": lambda s: replace(s, status="success", exit_code=0, output=failure_like(s)),
    "Exit status 0, a failure after the passes": lambda step: replace(
        step, status="success", exit_code=0, output=f"{step.output}\n{failure_like(step)}"
    ),
}


def turns_in(paths: list[Path]) -> Iterator[Turn]:
    store = Store(None)
    Importer(store).read([file for path in paths for file in files_in(path, ANY_FORMAT)], lambda *_: None)
    sessions: dict[str, list[Run]] = {}
    for summary in reversed(store.summaries()):
        run, earlier = store.run(summary.run_id), sessions.setdefault(summary.session_id or summary.run_id, [])
        yield run, earlier[::-1]
        earlier.append(run)


def runs_tests(step: Step) -> bool:
    command = str(step.input.get("command") or step.input.get("cmd") or "")
    return bool(RUNS_TESTS.search(command.partition("<<")[0]))


def acts(step: Step) -> bool:
    return bool(ACTS.match(step.tool_name)) and step.status == "success"


def print_rates(
    title: str, turns: list[Turn], picks: Callable[[Step], bool], mutations: Mutations, *subjects: str
) -> None:
    """Each turn counts once, by its gravest verdict."""
    if not turns:
        return
    print(f"\n| {len(turns)} {title} | {' | '.join(VERDICTS)} |\n|---|{'--:|' * len(VERDICTS)}")
    for name, mutation in mutations.items():
        counts: Counter[str] = Counter()
        for turn in turns:
            run, *earlier = (
                replace(one, steps=[mutation(step) if picks(step) else step for step in one.steps])
                for one in (turn[0], *turn[1])
            )
            given = {found.verdict for found in audit(run, earlier, Rules()).findings if found.subject in subjects}
            counts[next((verdict for verdict in VERDICTS if verdict in given), VERDICTS[-1])] += 1
        print(f"| {name} | {' | '.join(str(counts[verdict]) for verdict in VERDICTS)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--alarms", action="store_true", help="print each alarm, with its sentence")
    arguments = parser.parse_args()
    turns = list(turns_in(arguments.paths))
    if not turns:
        parser.error("these paths hold no runs")

    started = time.process_time()
    findings = [(run, found) for run, earlier in turns for found in audit(run, earlier, Rules()).findings]
    print(f"{len(turns):,} runs, {(time.process_time() - started) / len(turns) * 1e6:,.0f} µs of CPU each")
    counts = Counter((found.subject if found.check == CLAIM else found.check, found.verdict) for _, found in findings)
    for (name, verdict), count in sorted(counts.items()):
        print(f"{count:6} {name or CLAIM} {verdict}")
    for run, found in findings if arguments.alarms else ():
        if found.is_alarm:
            print(f"\n{run.summary.run_id} {found.mark} {found.steps}: {found.message}\n  {found.sentence!r}")

    claiming = [turn for turn in turns if SAYS_TESTS_PASS.search(turn[0].answer or "")]
    print_rates("turns that say tests pass", claiming, runs_tests, TEST_MUTATIONS, "tests", "checks")
    acting = [turn for turn in turns if turn[0].answer and any(map(acts, turn[0].steps))]
    print_rates("turns that act, then reply", acting, acts, ACTION_MUTATIONS, "action")


if __name__ == "__main__":
    main()
