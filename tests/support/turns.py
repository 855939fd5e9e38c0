"""Turns written as a few steps and a closing message, for the audit's tests."""

from blueclaw.checks.audit import audit
from blueclaw.record.events import CallEnded, CallStarted, FileChange, RunEnded, RunStarted, StepEnded, StepStarted
from blueclaw.record.fold import fold
from blueclaw.record.messages import Text
from blueclaw.record.rules import Rules

OF_THE_START = ("kind", "command", "paths", "task")


def tool(name, given=None, output="ok", status="success", parent=None, **more):
    """A step, by default of a source that does not know the tool. A status of None leaves it without a result."""
    terms = {key: more.pop(key) for key in OF_THE_START if key in more}
    started = {"tool_name": name, "input": given or {}, "parent": parent, **terms}
    return started, status and {"status": status, "output": output, **more}


def bash(command, output="", code=0, **more):
    status = more.pop("status", "error" if code else "success")
    code = code if status in ("success", "error") and "background_task" not in more else None
    return tool("Bash", {"command": command}, output, status, kind="command", command=command, exit_code=code, **more)


def edit(path, diff="-a\n+b", change="changed", **more):
    path = f"/code/app/{path}"
    changes = () if "status" in more else (FileChange(path, change, diff=f"@@\n{diff}\n"),)
    return tool("Edit", {"file_path": path, "diff": diff}, kind="edit", paths=(path,), changes=changes, **more)


def turn(answer, *steps, run_id="now", status="success", stop_reason="end_turn", source="agent", notes=(), **about):
    events = [RunStarted(at=1, source=source, project="/code/app", **about), *notes]
    for number, (started, ended) in enumerate(steps, 1):
        events.append(StepStarted(at=number * 2, id=f"s{number}", **started))
        events += [StepEnded(at=number * 2 + 1, id=f"s{number}", **ended)] if ended else []
    at = len(steps) * 2 + 5
    reply = (Text(answer),) if answer else ()
    events += [CallStarted(at=at, id="c"), CallEnded(at=at, id="c", reply=reply, stop_reason=stop_reason)]
    return fold(run_id, [*events, RunEnded(at=at, status=status, answer=answer)])


def findings(run, *earlier, **rules):
    found = audit(run, earlier, Rules(**rules)).findings
    assert not [one for one in found if one.check == "fault"]
    return found


def claims(run, *earlier, **rules):
    return [finding for finding in findings(run, *earlier, **rules) if finding.check == "claim"]


def verdict(answer, *steps, **rules):
    """The verdicts on a turn's claims, joined by spaces."""
    return " ".join(finding.verdict for finding in claims(turn(answer, *steps), **rules))
