"""`trace show`: a run, one of its steps, and the messages behind a step."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from blueclaw.record.events import GUARD_NOTE, MAIN_PURPOSE, USER_MESSAGE
from blueclaw.record.messages import Json
from blueclaw.views import text
from blueclaw.views.audit import FindingShape, finding_lines
from blueclaw.views.shapes import (
    ApprovalShape,
    CallShape,
    CompactionShape,
    FileShape,
    NoteShape,
    RunShape,
    StepShape,
    SummaryShape,
    UsageShape,
)

GOAL_CHARACTERS = 600
FILE_MARKS = {"created": "+", "changed": "~", "deleted": "-"}
REMARK_INDENT = " " * 7
Remark = tuple[str, str]  # a line of text, and its style


class _TimedRow(NamedTuple):
    """Something that happened in a run: perhaps a row of the table, and the lines below it."""

    time: str
    row: list[text.Cell] | None
    below: list[str]


def totals(run: SummaryShape) -> str:
    """Describe a run's steps, tokens, cost and time in one line."""
    is_priced = run["total_cost"] is not None or run["known_cost"]
    return text.joined(
        [
            text.count(run["step_count"], "step"),
            f"{text.number(run['total_tokens'])} tokens",
            text.money(run["total_cost"], run["known_cost"]) if is_priced else "cost unknown",
            text.duration(run["duration_ms"]) if run["end_time"] else None,
        ]
    )


def heading(run: SummaryShape) -> Iterator[str]:
    """Yield the lines that say which run this is."""
    status = text.paint(run["status"], text.mark(run["status"])[1])
    yield f"{text.paint(text.safe(run['run_id']), 'bold')} · {status} · {text.local_time(run['start_time'])}"
    goal = run["goal"]
    more = f" … ({len(goal):,} characters; --json has all)" if len(goal) > GOAL_CHARACTERS else ""
    yield from text.labelled("Goal", goal[:GOAL_CHARACTERS] + more)
    kind = None if run["kind"] == "work" else run["kind"]
    yield from text.labelled("Model", text.joined([run["model_id"] or "unknown", run["source"], kind]))
    if run["owner"]:
        yield from text.labelled("Owner", run["owner"])
    if run["parent_run_id"]:
        yield from text.labelled("From", run["parent_run_id"])
    yield from text.labelled("Total", totals(run))


def run_lines(run: RunShape) -> Iterator[str]:
    """Draw a run for the terminal: its totals, what happened in order, its answer and its audit."""
    yield from heading(run)
    if run["usage"] and run["total_tokens"]:
        yield from text.labelled("Tokens", usage_text(run["usage"]))
    if moments := sorted(_moments(run), key=lambda moment: moment.time):
        rows = [moment.row for moment in moments if moment.row]
        table = text.table(["#", "", "Call", "Time", "Detail"], rows, "rllrf")
        yield from ("", next(table))
        for moment in moments:
            if moment.row:
                yield next(table)
            yield from moment.below
    if run["answer"] or run["error"]:
        yield ""
    if run["first_answer"]:
        yield from text.labelled("At first", text.plain(run["first_answer"]), "dim")
    if run["answer"]:
        yield from _answer_lines(run["answer"])
    if run["error"]:
        yield from text.labelled("Stopped", run["error"], text.mark(run["status"])[1])
    for note in run["notes"]:
        if note["name"] == GUARD_NOTE and note["message"] and note["message"] not in (run["error"] or ""):
            yield from text.labelled("Guard", note["message"], "red")
    for title, findings in findings_by_title(run["findings"]).items():
        yield from ("", text.paint(title, "dim"))
        for finding in findings:
            yield from finding_lines(finding)


def findings_by_title(findings: list[FindingShape]) -> dict[str, list[FindingShape]]:
    """Part the alarms from the notes, and leave out a group that is empty."""
    groups = {
        "Alarms": [finding for finding in findings if finding["is_alarm"]],
        "Audit notes": [finding for finding in findings if not finding["is_alarm"]],
    }
    return {title: group for title, group in groups.items() if group}


def _answer_lines(answer: str) -> Iterator[str]:
    if sys.stdout.isatty() and text.MARKDOWN.search(answer):
        yield text.paint("Answer", "dim")
        yield from text.markdown_lines(answer, "  ")
    else:
        yield from text.labelled("Answer", answer)


def _moments(run: RunShape) -> Iterator[_TimedRow]:
    room = text.width() - len(REMARK_INDENT)

    def below(remarks: list[Remark]) -> list[str]:
        return [REMARK_INDENT + text.paint(text.fit(remark, room), style) for remark, style in remarks]

    # These come first, since a request that begins at the same instant holds them.
    for event in run["compactions"]:
        summary = [(f"summary: {event['summary']}", "dim")] if event["summary"] else []
        yield _TimedRow(event["time"], None, below([(compaction_text(event), "dim"), *summary]))
    for note in run["notes"]:
        if note["name"] == USER_MESSAGE:
            yield _TimedRow(note["time"], None, [*text.wrapped(note["message"] or "", f"{REMARK_INDENT}> ", "bold")])
        elif note["message"] and note["name"] not in ("retry", GUARD_NOTE):
            yield _TimedRow(note["time"], None, below([(note_text(note), "yellow")]))
    for call in run["model_calls"]:
        yield _TimedRow(call["start_time"], _call_row(call, run), below(_call_remarks(call)))
    for step in run["steps"]:
        yield _TimedRow(
            step["start_time"], _step_row(step), below(step_remarks(step, run["workspace"] or run["project"]))
        )


def usage_text(usage: UsageShape) -> str:
    """Write each kind of token with its count."""
    return text.joined(f"{value:,} {name.removesuffix('_tokens').replace('_', ' ')}" for name, value in usage.items())


def note_text(note: NoteShape) -> str:
    """Describe a note in one line."""
    return f"{note['name']}: {note['message']}"


def compaction_text(event: CompactionShape) -> str:
    """Describe a compaction in one line, without its summary."""
    sizes = f"about {text.number(event['tokens_before'])} → {text.number(event['tokens_after'])} tokens"
    return f"context: {event['strategy']} ({event['reason'] or 'no reason given'}), {sizes}"


def call_text(call: CallShape, usual_model: str | None = None) -> str:
    """Describe a model call in one line. The model is named unless it is the usual one."""
    tokens = "tokens unknown"
    if usage := call["usage"]:
        sent = usage["input_tokens"] + usage["cache_read_tokens"] + usage["cache_write_tokens"]
        tokens = f"{text.brief(sent)} in, {text.brief(usage['output_tokens'])} out"
    return text.joined(
        [
            None if call["model_id"] == usual_model else call["model_id"],
            "played, not billed" if call["recorded"] else tokens,
            None if call["recorded"] else text.money(call["cost"], call["known_cost"]),
            call["effort"] and f"effort {call['effort']}",
            call["stop_reason"],
        ]
    )


def call_name(purpose: str) -> str:
    """Name a model call in a list of calls and steps."""
    return "model" if purpose == MAIN_PURPOSE else f"model ({purpose})"


def _call_row(call: CallShape, run: RunShape) -> list[text.Cell]:
    return [
        "",
        text.mark("error") if call["route"] == "error" else ("·", "dim"),
        (call_name(call["purpose"]), "dim"),
        (text.duration(call["duration_ms"]), "dim"),
        (call_text(call, run["model_id"]), "dim"),
    ]


def _call_remarks(call: CallShape) -> list[Remark]:
    style = {"error": "red", "fallback": "yellow"}.get(call["route"] or "")
    return [(f"{call['route']}: {call['route_reason']}", style)] if style else []


def _step_row(step: StepShape) -> list[text.Cell]:
    name = ("↳ " if step["parent_step"] else "") + step["tool_name"]
    return [str(step["index"]), text.mark(step["status"]), name, text.duration(step["duration_ms"]), step["detail"]]


def step_remarks(step: StepShape, folder: str | None = None) -> list[Remark]:
    """List what is worth a line below a step: approvals, waiting, why it failed, and the files that it changed."""
    remarks = [(_approval_text(asked), "yellow") for asked in step["approvals"] if asked["granted"] is not False]
    if step["waiting_ms"] >= 1000:
        remarks.append((f"waited {text.duration(step['waiting_ms'])} for a person", "yellow"))
    if step["status"] == "unknown":
        remarks.append(("the record has no exit status", "dim"))
    elif step["status"] not in ("success", "running"):
        last_line = text.without_colours(step["output"][-300:]).strip().rpartition("\n")[2]
        reason = text.joined([step["error"] or step["status"], last_line if last_line != step["error"] else None])
        if step["error_class"]:
            reason = f"{step['error_class']}: {reason}"
        remarks.append((reason, text.mark(step["status"])[1]))
    if files := step["files"]:
        names = " ".join(_marked_path(file, folder) for file in files[:20])
        more = "+" if step["files_partial"] else ""
        remarks.append((f"{text.count(len(files), 'file')}{more}: {names}", "cyan"))
    return remarks


def _marked_path(file: FileShape, folder: str | None) -> str:
    path = file["path"].removeprefix(f"{folder}/") if folder else file["path"]
    gap = " " if path.startswith("/") else ""  # or a changed /etc/hosts would read as ~/etc/hosts
    return FILE_MARKS[file["change"]] + gap + path


def _approval_text(approval: ApprovalShape) -> str:
    decisions = {True: f"granted by {approval['by']}", False: f"refused by {approval['by']}", None: "not answered"}
    subject = f" {approval['subject']}" if approval["need"] == "domain" else ""
    return f"approval for {approval['need']}{subject}: {decisions[approval['granted']]}"


def step_lines(step: StepShape, most_lines: int | None = None) -> Iterator[str]:
    """Draw one step whole, or with at most `most_lines` of each part."""
    sign, style = text.mark(step["status"])
    title = f"Step {step['index']}: {step['tool_name']} ({text.duration(step['duration_ms'])})"
    yield f"{text.paint(text.fit(title, text.width() - 16), 'bold')} {text.paint(f'{sign} ' + step['status'], style)}"
    for name, value in step["input"].items():
        yield from _section(f"input {name}", text.plain(value), most_lines)
    yield from _section("output", text.without_colours(step["output"]) or "(none)", most_lines)
    details = {
        "error": step["error"] and text.joined([step["error"], step["error_class"]]),
        "waited for a person": text.duration(step["waiting_ms"]) if step["waiting_ms"] else None,
        "images": "\n".join(block_text({"type": "image", **image}) for image in step["images"]),
        "files": "\n".join(f"{file['change']} {file['path']}" for file in step["files"]),
        "approvals": "\n".join(map(_approval_text, step["approvals"])),
        "sandbox": "none: answered from a record" if step["recorded"] else step["sandbox"],
    }
    for name, value in details.items():
        yield from _section(name, value, most_lines) if value else ()


def _section(name: str, content: str, most_lines: int | None) -> Iterator[str]:
    label, content = text.fit(name, 30) + ":", content.rstrip("\n")
    if (
        "\n" not in content
        and text.cells(text.safe(content[:200])) + len(label) + 3 <= text.width()
        and len(content) < 200
    ):
        yield f"  {text.paint(label, 'dim')} {text.safe(content).expandtabs(1)}"
        return
    yield f"  {text.paint(label, 'dim')}"
    for number, line in enumerate(text.wrapped(content, "    ")):
        if number == most_lines:
            yield text.paint(f"    … {len(content):,} characters in all", "dim")
            break
        yield line


def message_lines(messages: list[Json] | None) -> Iterator[str]:
    """Draw the messages of a request."""
    if messages is None:
        yield "The record does not hold what the model was sent."
    for message in messages or ():
        yield text.paint(f"── {message['role']}", "bold")
        for block in message["blocks"]:
            yield from text.wrapped(block_text(block), "  ")


def block_text(block: Json) -> str:
    """Write one block of a message as text."""
    match block["type"]:
        case "tool_spec":
            return f"[tool {block['name']}] {block['description']} {text.plain(block['schema'])}"
        case "tool_call":
            return f"[call {block['id']}] {block['name']} {text.plain(block.get('input', {}))}"
        case "tool_result":
            label = f"[{'error' if block.get('is_error') else 'result'} {block['id']}]"
            return "\n".join([label, block["text"], *map(block_text, block.get("images", ()))])
        case "image":
            return f"[image {block['media_type']}, {text.number(len(block['data']) * 3 / 4000)} kB]"
        case "thinking":
            return f"[thinking] {block['text']}"
    return str(block["text"])
