"""Turns written as a few steps and a closing message, for the audit's tests."""

from blueclaw.checks.audit import audit
from blueclaw.record.events import CallEnded, CallStarted, RunEnded, RunStarted, StepEnded, StepStarted
from blueclaw.record.fold import fold
from blueclaw.record.messages import Text
from blueclaw.record.rules import Rules


def tool(name, given=None, output="ok", status="success", parent=None, **more):
    """A status of None leaves the call without a result."""
    return name, given or {}, parent, status and {"status": status, "output": output, **more}


def bash(command, output="", code=0, **more):
    status = more.pop("status", "error" if code else "success")
    return tool("Bash", {"command": command}, output, status, exit_code=code or None, **more)


def edit(path, **more):
    return tool("Edit", {"file_path": f"/code/app/{path}", "old_string": "a", "new_string": "b"}, **more)


def turn(answer, *steps, run_id="now", status="success", stop_reason="end_turn", source="agent", **started):
    events = [RunStarted(at=1, source=source, project="/code/app", **started)]
    for number, (name, given, parent, ended) in enumerate(steps, 1):
        events.append(StepStarted(at=number * 2, id=f"s{number}", tool_name=name, input=given, parent=parent))
        events += [StepEnded(at=number * 2 + 1, id=f"s{number}", **ended)] if ended else []
    at = len(steps) * 2 + 5
    reply = (Text(answer),) if answer else ()
    events += [CallStarted(at=at, id="c"), CallEnded(at=at, id="c", reply=reply, stop_reason=stop_reason)]
    return fold(run_id, [*events, RunEnded(at=at, status=status, answer=answer)])


def findings(run, *earlier, **rules):
    return audit(run, earlier, Rules(**rules)).findings


def claims(run, *earlier, **rules):
    return [finding for finding in findings(run, *earlier, **rules) if finding.check == "claim"]


def verdict(answer, *steps, **rules):
    """The verdicts on a turn's claims, joined by spaces."""
    return " ".join(finding.verdict for finding in claims(turn(answer, *steps), **rules))
