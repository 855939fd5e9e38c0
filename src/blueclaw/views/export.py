"""A run as Markdown. Recorded text goes in code fences, so that none of it is read as markup."""

import re
from collections.abc import Iterator

from blueclaw.record.messages import Json
from blueclaw.views import text
from blueclaw.views.audit import evidence, seen_text
from blueclaw.views.show import call_text, compaction_text, totals


def markdown(run: Json) -> str:
    return "\n\n".join(_blocks(run)) + "\n"


def _blocks(run: Json) -> Iterator[str]:
    yield f"# Run {code(run['run_id'])}"
    yield text.joined(
        [
            f"**{run['status']}**",
            code(run["model_id"] or "unknown model"),
            run["owner"] and code(run["owner"]),
            run["start_time"],
            totals(run),
        ]
    )
    yield from ("## Goal", fenced(run["goal"]))
    if run["steps"]:
        yield "## Steps"
    for step in run["steps"]:
        yield f"### {step['index']}. {code(step['tool_name'])}: {step['status']}, {text.duration(step['duration_ms'])}"
        yield fenced(text.as_json(step["input"]), "json")
        yield from (fenced(part) for part in (step["output"], step["error"]) if part)
        if step["files"]:
            yield "\n".join(f"- {file['change']} {code(file['path'])}" for file in step["files"])
    if run["model_calls"]:
        calls = [
            f"{c['index']}. {text.joined([c['purpose'], call_text(c), c['route'], c['route_reason']])}"
            for c in run["model_calls"]
        ]
        yield from ("## Model calls", fenced("\n".join([*calls, *map(compaction_text, run["compactions"])])))
    ending = {"First answer, sent back": run["first_answer"], "Answer": run["answer"], "Stopped": run["error"]}
    for title, content in ending.items():
        yield from (f"## {title}", fenced(text.plain(content))) if content else ()
    if run["findings"]:
        yield "## Audit"
    for finding in run["findings"]:
        yield f"### {finding['check']}: {finding['verdict']}"
        said = (finding["sentence"], finding["message"], evidence(finding), seen_text(finding))
        yield fenced("\n".join(filter(None, said)))


def fenced(content: str, language: str = "text") -> str:
    fence = "`" * max(3, _longest_backticks(content) + 1)
    return f"{fence}{language}\n{text.safe(content).rstrip()}\n{fence}"


def code(content: str) -> str:
    ticks = "`" * (_longest_backticks(content) + 1)
    gap = " " * ("`" in content)
    return f"{ticks}{gap}{text.fit(content, 300)}{gap}{ticks}"


def _longest_backticks(content: str) -> int:
    return max(map(len, re.findall("`+", content)), default=0)
