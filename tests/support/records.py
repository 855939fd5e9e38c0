"""Events for tests that need a record but no agent."""

from blueclaw.record import clock
from blueclaw.record.events import CallEnded, CallStarted, RunEnded, RunStarted, StepEnded, StepStarted
from blueclaw.record.usage import Usage

MS = clock.MILLISECOND


def run_events(goal="a goal", steps=(), at=None, model="claude-sonnet-4-6", usage=None, answer="Done.", **started):
    """Each step is (tool, input, output) or (tool, input, output, error class). A call takes 100 ms, a step 50."""
    at = clock.now() if at is None else at
    started = {"source": "blueclaw", "session_id": f"session-{at}", "project": "/code/app", **started}
    events = [RunStarted(at=at, goal=goal, model_id=model, **started)]
    for number, step in enumerate([*steps, None], 1):
        events.append(CallStarted(at=at + 1, id=f"c{number}", model_id=model, route="primary"))
        at += 100 * MS
        events.append(CallEnded(at=at, id=f"c{number}", model_id=model, usage=usage or Usage(1000, 0, 0, 100)))
        if step:
            tool, given, output, *failure = step
            events.append(StepStarted(at=at + 1, id=f"s{number}", tool_name=tool, input=given, call=f"c{number}"))
            at += 50 * MS
            problem = {"error": "It failed.", "error_class": failure[0]} if failure else {}
            status = "error" if failure else "success"
            events.append(StepEnded(at=at, id=f"s{number}", status=status, output=output, **problem))
    return [*events, RunEnded(at=at, status="success", answer=answer)]


def shell_step(command, output="ok", *failure):
    return ("shell_command", {"command": command}, output, *failure)
