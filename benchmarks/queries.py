"""The trace commands on large stores, as whole processes."""

import json
import random
import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import OURS, Bench, bench, peer, report
from blueclaw.checks.judge import judge
from blueclaw.ingest.importer import Importer
from blueclaw.record import clock
from blueclaw.record.events import Event, Span, StepEnded, StepStarted
from blueclaw.record.fold import fold
from blueclaw.store.store import Store
from blueclaw.views.shapes import run_shape
from tests.support.records import run_events
from tests.support.transcripts import Claude, lines, use

PEER = "blueclaw==1.4.1"
TOOLS = ("shell_command", "file_read", "file_edit", "web_search", "http_request")
MODELS = ("claude-sonnet-4-6", "claude-haiku-4-5", "gpt-4.1-mini")
WORDS = [f"word{number}" for number in range(20_000)] + ["common"] * 2000


def made_up_runs(count: int, steps: int, seed: int = 1) -> Iterator[list[Event]]:
    """Spread over the last 300 days, with varied tools, models, projects and text."""
    chance, now = random.Random(seed), clock.now()

    def words(length: int) -> str:
        return " ".join(chance.choices(WORDS, k=length))

    for number in range(count):
        calls = [
            (chance.choice(TOOLS), {"command": words(3)}, words(20), *["exit"] * (chance.random() < 0.05))
            for _ in range(steps)
        ]
        start = now - (count - number) * 300 * clock.DAY // count
        *events, ended = run_events(words(8), calls, start, chance.choice(MODELS), project=f"/code/p{number % 20}")
        yield [*events, type(ended)(at=ended.at + chance.randrange(60 * clock.SECOND), status="success")]


def fill(scratch: Bench, runs: Iterator[list[Event]], audited: bool = True) -> list[str]:
    run_ids: list[str] = []
    with Store(scratch.home / "data", judge=judge if audited else None) as store:
        while batch := {f"run-{len(run_ids) + n}": events for n, events in zip(range(500), runs, strict=False)}:
            run_ids += store.append(batch, summarize=True).values()
    return run_ids


def fill_peer(scratch: Bench, runs: Iterator[list[Event]]) -> None:
    folder = scratch.home / "blueclaw/workspace/.blueclaw/traces"
    folder.mkdir(parents=True)
    (scratch.home / "blueclaw.yaml").write_text("workspace: {path: ~/blueclaw/workspace, trace_retention_days: 0}")
    for events in runs:
        run = run_shape(fold(clock.readable_id(events[0].at, "")[:-1], events))
        steps = [{**step, "input_summary": step["input"], "output_summary": step["output"]} for step in run["steps"]]
        kept = (
            "index",
            "tool_name",
            "status",
            "start_time",
            "end_time",
            "duration_ms",
            "input_summary",
            "output_summary",
            "error",
        )
        trace = {
            key: run[key] for key in ("run_id", "goal", "start_time", "end_time", "model_id", "status", "total_tokens")
        }
        trace |= {"total_cost": 0.05, "steps": [{key: step[key] for key in kept} for step in steps]}
        (folder / f"{run['run_id']}.json").write_text(json.dumps(trace, indent=2))


def one_more_span(scratch: Bench, spans: int) -> float:
    """Seconds to store a tool's span and do a server's upkeep after it."""
    start = clock.now()

    def events(number: int) -> list[Event]:
        at, id = start + number * 10, f"span-{number}"
        return [
            Span(at=at, end=at + 5, id=id, parent="root", name="execute_tool", source="otlp"),
            StepStarted(at=at, id=id, tool_name="search", input={"query": WORDS[number]}, parent="root"),
            StepEnded(at=at + 5, id=id, status="success", output=" ".join(WORDS[number : number + 20])),
        ]

    with Store(scratch.home / "data", judge=judge) as store:
        store.append({"trace": [event for number in range(spans) for event in events(number)]}, summarize=True)
        seconds = []
        for number in range(spans, spans + 20):
            began = time.perf_counter()
            store.append({"trace": events(number)})
            store.refresh(index=True)
            seconds.append(time.perf_counter() - began)
        return statistics.median(seconds)


def one_more_step(scratch: Bench, steps: int) -> tuple[float, float]:
    """Seconds for a follower to take in a step of one long turn, and for a `trace list` that has to show it."""
    history, path = Claude().user("Go"), scratch.home / ".claude/projects/p/s1.jsonl"
    history.at = clock.now()
    path.parent.mkdir(parents=True)

    def append(numbers: range) -> None:
        for n in numbers:
            history.reply(f"m{n}", use(f"t{n}", command=f"grep {WORDS[n]}")).result(
                f"t{n}", " ".join(WORDS[n : n + 20])
            )
        with path.open("ab") as file:
            file.write(lines(history.rows))
        history.rows.clear()

    append(range(steps))
    scratch.run("import")
    scratch.run("trace", "search", "common")  # waits for the index
    following, listing = [], []
    with Store(scratch.home / "data", judge=judge) as store:
        importer = Importer(store, may_fork=False)
        for n in range(steps, steps + 20):
            append(range(n, n + 1))
            began = time.perf_counter()
            assert importer.read([str(path)]).changed
            following.append(time.perf_counter() - began)
    for n in range(steps + 20, steps + 25):
        append(range(n, n + 1))
        listing.append(scratch.run("trace", "list", "--json"))
        assert json.loads(scratch.printed)[0]["step_count"] == n + 1
    return statistics.median(following), statistics.median(listing)


def main() -> None:
    with bench(OURS) as ours, bench(peer(PEER)) as theirs:
        fill(ours, made_up_runs(10_000, 10))
        fill_peer(theirs, made_up_runs(10_000, 10))
        for command in ("list", "stats"):
            report(f"`trace {command}`, 10,000 runs", ours.median("trace", command), theirs.median("trace", command))
    with bench(OURS) as ours:
        fill(ours, made_up_runs(100_000, 10))
        for command in (
            *("list", "list --status error", "show last", "search word19999", "search common"),
            *("stats", "stats --since 7", "stats --by day", "stats --by model", "stats --by project"),
            *("stats --by block", "stats --by tool", "stats --by session"),
            *("list --by session", "list --sort cost", "list --since today"),
        ):
            report(f"`trace {command}`, 100,000 runs", ours.median("trace", *command.split()))
        report("`trace waste`, 100,000 runs", ours.run("trace", "waste"))
        report("`doctor --rebuild`, 100,000 runs", ours.run("doctor", "--rebuild"))
    for spans in (1000, 10_000):
        with bench(OURS) as ours:
            report(f"One more span on an open trace of {spans:,}", one_more_span(ours, spans))
        with bench(OURS) as ours:
            following, listing = one_more_step(ours, spans)
            report(f"One more step in a followed turn of {spans:,}", following)
            report("`trace list` after such a step", listing)
    with bench(OURS) as ours:
        a, b = fill(ours, made_up_runs(2, 5000))
        for command in ("show", "timeline", "diff"):
            report(f"`trace {command}`, 5,000 steps", ours.median("trace", command, *[a] * (command == "diff"), b))
