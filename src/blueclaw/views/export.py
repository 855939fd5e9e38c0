"""A run or a conversation as Markdown. Recorded text is fenced or quoted, so that it cannot spill into the rest."""

import re
from collections.abc import Iterator
from operator import itemgetter

from blueclaw.checks.terms import Contract
from blueclaw.record.events import USER_MESSAGE
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.views import text
from blueclaw.views.audit import FindingShape, evidence, seen_text
from blueclaw.views.conversation import (
    ConversationShape,
    TurnShape,
    conversation_shape,
    conversation_totals,
    with_steps_grouped,
)
from blueclaw.views.shapes import CompactionShape, RunShape, StepShape, SummaryShape, run_shape
from blueclaw.views.show import call_text, compaction_text, findings_by_title, totals

NOT_ONLY_TEXT = {"html_block", "html_inline", "image"}


def markdown_export(runs: list[Run], contract: Contract) -> str:
    """Write one run with its steps whole, or several as their conversation with a line a step."""
    if len(runs) == 1:
        blocks = _run_blocks(run_shape(runs[0], contract))
    else:
        blocks = _conversation_blocks(conversation_shape(runs, contract))
    return "\n\n".join(blocks) + "\n"


def _about(run: SummaryShape) -> str:
    owner = run["owner"] and code(run["owner"])
    model = code(run["model_id"] or "unknown model")
    return text.joined([f"**{run['status']}**", model, owner, run["start_time"], totals(run)])


def _run_blocks(run: RunShape) -> Iterator[str]:
    yield from (f"# Run {code(run['run_id'])}", _about(run), "## Goal", fenced(run["goal"]))
    typed = [note for note in run["notes"] if note["name"] == USER_MESSAGE]
    timed = [(note["time"], ["### The user typed", fenced(note["message"] or "")]) for note in typed]
    timed += [(event["time"], ["### Compaction", _compaction(event)]) for event in run["compactions"]]
    timed += [(step["start_time"], [*_step_blocks(step)]) for step in run["steps"]]
    if timed:
        yield "## Steps"
    for _, blocks in sorted(timed, key=itemgetter(0)):
        yield from blocks
    if run["model_calls"]:
        calls = [
            f"{c['index']}. {text.joined([c['purpose'], call_text(c), c['route'], c['route_reason']])}"
            for c in run["model_calls"]
        ]
        yield from ("## Model calls", fenced("\n".join(calls)))
    if run["first_answer"]:
        yield from ("## First answer, sent back", quoted(text.plain(run["first_answer"])))
    if run["answer"]:
        yield from ("## Answer", quoted(run["answer"]))
    if run["error"]:
        yield from ("## Stopped", fenced(run["error"]))
    for title, findings in findings_by_title(run["findings"]).items():
        yield f"## {title}"
        for finding in findings:
            yield from _finding_blocks(finding)


def _step_blocks(step: StepShape) -> Iterator[str]:
    yield f"### {step['index']}. {code(step['tool_name'])}: {step['status']}, {text.duration(step['duration_ms'])}"
    yield fenced(text.as_json(step["input"]), "json")
    yield from (fenced(text.without_colours(part)) for part in (step["output"], step["error"]) if part)
    for file in step["files"]:
        yield f"- {file['change']} {code(file['path'])}"
        if file["diff"]:
            yield fenced(file["diff"], "diff")


def _compaction(event: CompactionShape) -> str:
    return fenced("\n\n".join(filter(None, (compaction_text(event), event["summary"]))))


def _finding_blocks(finding: FindingShape) -> Iterator[str]:
    yield f"### {finding['check']}: {finding['verdict']}"
    said = (finding["sentence"], finding["message"], evidence(finding), seen_text(finding))
    yield fenced("\n".join(filter(None, said)))


def _conversation_blocks(conversation: ConversationShape) -> Iterator[str]:
    yield f"# Conversation {code(conversation['title'][:100] or conversation['session_id'] or '?')}"
    yield text.joined([code(conversation["source"]), conversation_totals(conversation)])
    for number, turn in enumerate(conversation["turns"], 1):
        yield from (f"## Turn {number}", text.joined([code(turn["run_id"]), _about(turn)]))
        yield from _turn_blocks(turn)


def _turn_blocks(turn: TurnShape) -> Iterator[str]:
    speakers = {"prompt": "User", "user_message": "User", "message": "Sent to the model", "guard": "The guard"}
    for part in with_steps_grouped(turn["items"]):
        if isinstance(part, list):
            yield "\n".join(
                f"- {step['index']} {text.mark(step['status'])[0]} {code(step['name'] + ' ' + step['detail'])}"
                for step in part
            )
        elif part["type"] == "reply":
            yield quoted(part["text"])
        elif part["type"] == "compaction":
            yield _compaction(part)
        else:
            yield from (f"**{speakers[part['type']]}**", fenced(part["text"]))
    if turn["error"]:
        yield from ("**Stopped**", fenced(turn["error"]))
    for finding in turn["findings"]:
        yield from _finding_blocks(finding) if finding["is_alarm"] else ()


def quoted(reply: str) -> str:
    """Quote a model's Markdown, so that a viewer draws it. A reply with HTML or an image is fenced as text."""
    from markdown_it import MarkdownIt

    quote = "\n".join(f"> {line}".rstrip() for line in text.safe(reply).strip("\n").expandtabs(4).split("\n"))
    found: Json = {}
    tokens = MarkdownIt("commonmark").enable("table").parse(quote, found)
    kinds = {child.type for token in tokens for child in (token, *(token.children or ()))}
    # A link's definition holds for the whole file, so it could make an image of another reply's text.
    return fenced(reply) if kinds & NOT_ONLY_TEXT or found.get("references") else quote


def fenced(content: str, language: str = "text") -> str:
    """Put text in a code fence that it cannot end."""
    fence = "`" * max(3, _longest_backticks(content) + 1)
    return f"{fence}{language}\n{text.safe(content).rstrip()}\n{fence}"


def code(content: str) -> str:
    """Make text one span of inline code."""
    ticks = "`" * (_longest_backticks(content) + 1)
    gap = " " if "`" in content else ""
    return f"{ticks}{gap}{text.fit(content, 300)}{gap}{ticks}"


def _longest_backticks(content: str) -> int:
    return max(map(len, re.findall("`+", content)), default=0)
