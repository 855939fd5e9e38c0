"""`trace list`, `trace search` and `history`."""

import re
from collections.abc import Iterator

from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.record.searchable import search_terms, values_in
from blueclaw.views import text
from blueclaw.views.audit import marks_text

WIDE = 120
BEFORE, AFTER = 25, 120


def list_lines(runs: list[Json]) -> Iterator[str]:
    wide = text.width() >= WIDE
    owned = wide and any(run["owner"] for run in runs)
    rows = [
        [
            run["run_id"],
            (run["status"], text.mark(run["status"])[1]),
            *([run["source"], run["model_id"] or text.UNKNOWN, text.duration(run["duration_ms"])] if wide else []),
            *[run["owner"] or ""] * owned,
            str(run["step_count"]),
            text.brief(run["total_tokens"]),
            text.money(run["total_cost"], run["known_cost"]),
            ("" if run["kind"] == "work" else f"({run['kind']}) ") + run["goal"][:2000],
        ]
        for run in runs
    ]
    header = [
        "Run",
        "Status",
        *["Source", "Model", "Time"] * wide,
        *["Owner"] * owned,
        "Steps",
        "Tokens",
        "Cost",
        "Goal",
    ]
    lines = text.table(header, rows, "ll" + "llr" * wide + "l" * owned + "rrrf")
    yield next(lines)
    for run, line in zip(runs, lines, strict=True):
        yield line
        if run["alarms"]:
            yield f"  ↳ {marks_text(run['alarms'])}"
        if match := run.get("match"):
            yield "  " + text.paint(text.fit(f"{match['where']}: {match['text']}", text.width() - 2), "dim")


def match_shape(run: Run, query: str) -> Json | None:
    """Where in the run the longest term first occurs."""
    words = re.findall(r"[^\W_]+", max(search_terms(query), key=len))
    pattern = re.compile(r"[\W_]{0,20}".join(map(re.escape, words)), re.I)
    for where, content in _places(run):
        if found := pattern.search(content):
            start = max(0, found.start() - BEFORE)
            return {"where": where, "text": "…" * bool(start) + content[start : found.end() + AFTER]}
    return None


def _places(run: Run) -> Iterator[tuple[str, str]]:
    yield "goal", run.summary.goal
    yield "answer", run.answer or run.error or ""
    for step in run.steps:
        yield f"step {step.index} input", " ".join([step.tool_name, *values_in(step.input)])
        yield f"step {step.index} output", f"{step.output or ''}\n{step.error or ''}"
