"""The commands that no other group times, on a store of the usual size and on one ten times as large."""

import json

from benchmarks.harness import OURS, bench, report
from benchmarks.queries import fill, made_up_runs
from benchmarks.team import start_server
from tests.support.model_server import Say, sh

SIZES = ((10_000, 100), (100_000, 1000))  # runs in the store, and steps in the agent's own latest run
REPEATABLE = (
    *("--help", "doctor", "history", "model list", "memory log", "token list", "audit-log", "sessions", "hooks status"),
    *("audit", "audit --all", "audit --contract --all", "audit RUN"),
    *("trace changes RUN", "trace show SESSION", "trace changes SESSION", "trace waste --since 7"),
    *("trace list --file notes.txt", "trace list --commit 1a2b3c4"),
    *("trace graph RUN", "trace replay RUN", "trace replay RUN --exact", "trace explain RUN", "test --from-trace RUN"),
    *(f"trace export RUN -f {form} -o run.{form}" for form in ("json", "markdown", "otlp", "html")),
    *("import run.json", "trace purge --older-than 270 --dry-run", "run Hello"),
)
ONCE = (
    *("trace replay RUN --stub-tools", "trace fork RUN --at 50", "undo RUN -y"),
    *("push URL", "push URL --content"),
)
PURGE = "trace purge --older-than 270 --yes"


def measure(runs: int, steps: int) -> dict[str, float]:
    def script(seen) -> Say:
        is_done = seen.is_side_call or "Hello" in seen.prompts[-1] or seen.step >= steps
        return Say("Done.") if is_done else sh(f"seq {seen.step} {seen.step + 200} | tee notes.txt")

    with bench(OURS) as ours, bench(OURS) as team:
        fill(ours, made_up_runs(runs, 10))
        ours.configure(limits={"max_steps": None, "max_cost": None}, contract={"signals": ["tokens"]})
        ours.server.script, ours.variables["BLUECLAW_API_KEY"] = script, "bench"
        ours.run("run", "Count")
        ours.run("trace", "list", "-n", 1, "--json")
        (latest,) = json.loads(ours.printed)
        server, client = start_server(team)
        names = {"RUN": latest["run_id"], "SESSION": latest["session_id"], "URL": str(client.base_url)}
        try:

            def seconds(command: str, times: int) -> float:
                return ours.median(*(names.get(word, word) for word in command.split()), times=times)

            return {command: seconds(command, 3) for command in REPEATABLE} | {
                command: seconds(command, 1) for command in (*ONCE, PURGE)
            }
        finally:
            server.kill()


def main() -> None:
    for runs, steps in SIZES:
        for command, seconds in measure(runs, steps).items():
            report(f"`{command}`, {runs:,} runs, {steps:,} steps", seconds)
