"""`trace show`: a run, one of its steps, and the messages behind a step."""

from collections.abc import Iterator

from blueclaw.record.messages import Json
from blueclaw.views import text
from blueclaw.views.audit import finding_lines

GOAL_CHARACTERS = 600
FILE_MARKS = {"created": "+", "changed": "~", "deleted": "-"}


def totals(run: Json) -> str:
    return text.joined(
        [
            text.count(run["step_count"], "step"),
            f"{text.number(run['total_tokens'])} tokens",
            "cost unknown"
            if run["total_cost"] is None and not run["known_cost"]
            else text.money(run["total_cost"], run["known_cost"]),
            text.duration(run["duration_ms"]) if run["end_time"] else None,
        ]
    )


def heading(run: Json) -> Iterator[str]:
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


def run_lines(run: Json) -> Iterator[str]:
    yield from heading(run)
    if run["usage"] and run["total_tokens"]:
        yield from text.labelled("Tokens", usage_text(run["usage"]))
    entries: list[tuple[str, list[text.Cell] | None, list[tuple[str, str]]]]
    entries = [(call["start_time"], _call_row(call, run), _call_notes(call)) for call in run["model_calls"]]
    entries += [(step["start_time"], _step_row(step), step_notes(step)) for step in run["steps"]]
    entries += [(event["time"], None, [(compaction_text(event), "dim")]) for event in run["compactions"]]
    notes = [note for note in run["notes"] if note["message"] and note["name"] != "retry"]
    entries += [(note["time"], None, [(f"{note['name']}: {note['message']}", "yellow")]) for note in notes]
    entries.sort(key=lambda entry: entry[0])
    if entries:
        lines = text.table(["#", "", "Call", "Time", "Detail"], [row for _, row, _ in entries if row], "rllrf")
        yield ""
        yield next(lines)
        room = text.width() - 7
        for _, row, remarks in entries:
            if row:
                yield next(lines)
            yield from (" " * 7 + text.paint(text.fit(remark, room), style) for remark, style in remarks)
    if run["answer"] or run["error"]:
        yield ""
    if run["first_answer"]:
        yield from text.labelled("At first", text.plain(run["first_answer"]), "dim")
    if run["answer"]:
        yield from text.labelled("Answer", run["answer"])
    if run["error"]:
        yield from text.labelled("Stopped", run["error"], text.mark(run["status"])[1])
    if run["findings"]:
        yield from ("", text.paint("Audit", "dim"))
    for finding in run["findings"]:
        yield from finding_lines(finding)


def usage_text(usage: Json) -> str:
    return text.joined(f"{value:,} {name.removesuffix('_tokens').replace('_', ' ')}" for name, value in usage.items())


def compaction_text(event: Json) -> str:
    sizes = f"about {text.number(event['tokens_before'])} → {text.number(event['tokens_after'])} tokens"
    return f"context: {event['strategy']} ({event['reason'] or 'no reason given'}), {sizes}"


def call_text(call: Json, usual_model: str | None = None) -> str:
    usage = call["usage"]
    tokens = (
        usage
        and f"{text.brief(sum(usage.values()) - usage['output_tokens'])} in, {text.brief(usage['output_tokens'])} out"
    )
    return text.joined(
        [
            None if call["model_id"] == usual_model else call["model_id"],
            "played, not billed" if call["recorded"] else tokens or "tokens unknown",
            None if call["recorded"] else text.money(call["cost"]),
            call["effort"] and f"effort {call['effort']}",
            call["stop_reason"],
        ]
    )


def _call_row(call: Json, run: Json) -> list[text.Cell]:
    name = "model" if call["purpose"] == "agent" else f"model ({call['purpose']})"
    sign = text.mark("error") if call["route"] == "error" else ("·", "dim")
    return [
        "",
        sign,
        (name, "dim"),
        (text.duration(call["duration_ms"]), "dim"),
        (call_text(call, run["model_id"]), "dim"),
    ]


def _call_notes(call: Json) -> list[tuple[str, str]]:
    styles = {"error": "red", "fallback": "yellow"}
    return [(f"{call['route']}: {call['route_reason']}", styles[call["route"]])] if call["route"] in styles else []


def _step_row(step: Json) -> list[text.Cell]:
    name = ("↳ " if step["parent_step"] else "") + step["tool_name"]
    return [
        str(step["index"]),
        text.mark(step["status"]),
        name,
        text.duration(step["duration_ms"]),
        text.gist(step["input"]),
    ]


def step_notes(step: Json) -> list[tuple[str, str]]:
    notes = [(_approval_text(approval), "yellow") for approval in step["approvals"] if approval["granted"] is not False]
    if step["status"] not in ("success", "running"):
        last_line = step["output"][-300:].strip().rpartition("\n")[2]
        reason = text.joined([step["error"] or step["status"], last_line if last_line != step["error"] else None])
        notes.append(
            (f"{step['error_class']}: {reason}" if step["error_class"] else reason, text.mark(step["status"])[1])
        )
    if files := step["files"]:
        names = " ".join(FILE_MARKS[file["change"]] + file["path"] for file in files[:20])
        notes.append((f"{text.count(len(files), 'file')}{'+' * step['files_partial']}: {names}", "cyan"))
    return notes


def _approval_text(approval: Json) -> str:
    verdict = {True: f"granted by {approval['by']}", False: f"refused by {approval['by']}", None: "not answered"}
    subject = f" {approval['subject']}" if approval["need"] == "domain" else ""
    return f"approval for {approval['need']}{subject}: {verdict[approval['granted']]}"


def step_lines(step: Json, most_lines: int | None = None) -> Iterator[str]:
    sign, style = text.mark(step["status"])
    title = text.fit(
        f"Step {step['index']}: {step['tool_name']} ({text.duration(step['duration_ms'])})", text.width() - 16
    )
    yield f"{text.paint(title, 'bold')} {text.paint(f'{sign} ' + step['status'], style)}"
    for name, value in step["input"].items():
        yield from _section(f"input {name}", text.plain(value), most_lines)
    yield from _section("output", step["output"] or "(none)", most_lines)
    details = {
        "error": step["error"] and text.joined([step["error"], step["error_class"]]),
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
    if messages is None:
        yield "The record does not hold what the model was sent."
    for message in messages or ():
        yield text.paint(f"── {message['role']}", "bold")
        for block in message["blocks"]:
            yield from text.wrapped(block_text(block), "  ")


def block_text(block: Json) -> str:
    match block["type"]:
        case "tool_spec":
            return f"[tool {block['name']}] {block['description']} {text.plain(block['schema'])}"
        case "tool_call":
            return f"[call {block['id']}] {block['name']} {text.plain(block.get('input', {}))}"
        case "tool_result":
            return f"[{'error' if block.get('is_error') else 'result'} {block['id']}]\n{block['text']}"
        case "thinking":
            return f"[thinking] {block['text']}"
    return str(block["text"])
