"""Made-up runs with everything that the page can show."""

import random

from blueclaw.record import clock
from blueclaw.record.events import (
    ApprovalAsked,
    ApprovalDecided,
    CallEnded,
    CallStarted,
    Context,
    FileChange,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
)
from blueclaw.record.messages import Text, Thinking, system, user
from blueclaw.record.usage import Usage

SONNET, HAIKU = "claude-sonnet-4-6", "claude-haiku-4-5"
GOAL = "Fix the rounding bug in invoice totals, and make the tests pass"
FAILING = """\
tests/test_totals.py ...........F..
FAILED tests/test_totals.py::test_refund_rounds_half_even
  assert Decimal('-10.13') == Decimal('-10.12')
========= 1 failed, 41 passed in 3.82s ========="""
TABLE_ANSWER = """\
## What changed

It is **done**, as [the guide](https://example.com/guide) says. <b>raw</b> ![chart](https://example.com/c.png)

| File | Lines |
|---|--:|
| `totals.py` | 12 |

```python
def total(lines):
    return sum(lines)
```"""
EASILY_LOST = {  # Markdown, and what must be left of it
    "| Run | Why |\n|---|---|\n| list | `ls | wc -l` counts |": "ls | wc -l counts",
    "> a | b\n> --|--\n> one \\| two | three | four": "three | four",
    "**Edited** src/__init__.py and __main__.py": "src/__init__.py and __main__.py",
    "**Sources**\n\n[1]: notes.md": "[1]: notes.md",
    "".join(f"{'  ' * depth}- level {depth}\n" for depth in range(12)): "level 11",
}
EDIT = "@@ -1,2 +1,2 @@\n def total(lines):\n-    return {old}\n+    return {new}\n"


class RunWriter:
    """Writes a run's events, one after another."""

    def __init__(self, goal, at=None, model=SONNET, project="/code/billing", **started):
        self.at, self.model, self.sent = at or clock.now() - 600 * clock.SECOND, model, 4200
        started = {"source": "blueclaw", "session_id": f"session-{self.at}", **started}
        self.events = [RunStarted(at=self.at, goal=goal, model_id=model, project=project, **started)]
        self._add(Context, id="first", session_id=started["session_id"], added=(system("Be exact."), user(goal)))

    def _add(self, kind, after=0.0, **fields):
        self.at += round(after * clock.SECOND) + 1
        self.events.append(kind(at=self.at, **fields))

    def call(self, seconds, text="", thinking="", model=None, error=None, **started):
        self.call_id, model = f"c{len(self.events)}", model or self.model
        started = {"route": "primary", "effort": "medium", "context": "first", **started}
        self._add(CallStarted, 0.02, id=self.call_id, model_id=model, provider="anthropic", **started)
        reply = tuple(block for block in (Thinking(thinking), Text(text)) if block.text)
        usage = Usage(310, self.sent, round(seconds * 420), round(seconds * 95))
        self.sent += usage.cache_write_tokens
        ended = {"error": error, "usage": Usage()} if error else {"usage": usage, "stop_reason": "end_turn"}
        self._add(CallEnded, seconds, id=self.call_id, model_id=model, provider="anthropic", reply=reply, **ended)

    def begin(self, tool, parent=None, **given):
        step = f"s{len(self.events)}"
        self._add(StepStarted, id=step, tool_name=tool, input=given, call=self.call_id, parent=parent)
        return step

    def finish(self, step, seconds, output="ok", failure=None, **ended):
        problem = {"error": "Exit code 1.", "error_class": failure, "exit_code": 1} if failure else {}
        status = "error" if failure else "success"
        self._add(StepEnded, seconds, id=step, status=status, output=output, **problem, **ended)

    def approve(self, step, seconds):
        self._add(ApprovalAsked, id=step, step=step, need="network", subject="pip install")
        self._add(ApprovalDecided, seconds, id=step, granted=True, by="user")

    def end(self, answer=None, status="success", error=None):
        self._add(RunEnded, status=status, answer=answer, error=error)
        return self.events


def rounding_fix(at=None, fixed=False, **started):
    """Eight steps, two of them a subagent's. Unless `fixed`, its claim that the tests pass is false."""
    run = RunWriter(GOAL, at, **started)
    run.call(2.4, "I'll look at how the totals are worked out.", "Floats are the likely cause.")
    run.finish(
        run.begin("file_read", path="billing/totals.py"), 0.1, "def total(lines):\n    return round(sum(lines), 2)"
    )
    run.call(1.8)
    helper = run.begin("task", description="Find every caller of total()")
    run.call(1.5, model=HAIKU, parent=helper)
    run.finish(run.begin("shell_command", helper, command="grep -rn 'total(' billing"), 0.4, "billing/refunds.py:18")
    run.finish(run.begin("file_read", helper, path="billing/refunds.py"), 0.1, "amount = -total(lines)")
    run.call(2.1, "Only refunds.py calls it.", model=HAIKU, parent=helper)
    run.finish(helper, 0.1, "Only refunds.py calls it.")
    run.call(4.6, "Sums are floats. I'll move them to Decimal.")
    rounding = "ROUND_HALF_EVEN" if fixed else "ROUND_HALF_UP"
    edit = {"old": "round(sum(lines), 2)", "new": f"sum(lines, Decimal()).quantize(CENT, {rounding})"}
    changed = (FileChange("billing/totals.py", "changed", diff=EDIT.format(**edit)),)
    run.finish(run.begin("file_edit", path="billing/totals.py", **edit), 0.1, "Edited.", changes=changed)
    run.call(1.2)
    install = run.begin("shell_command", command="pip install -e '.[test]'")
    run.approve(install, 2.2)
    run.finish(install, 1.9, "Successfully installed billing-2.4.0", exit_code=0, sandbox="bubblewrap")
    run.call(0.6, error="529: overloaded")
    run.call(1.4, model=HAIKU, route="fallback", route_reason="529: overloaded")
    outcome = ("========= 42 passed in 3.71s =========",) if fixed else (FAILING, "exit")
    run.finish(run.begin("shell_command", command="pytest -q"), 4.1, *outcome, sandbox="bubblewrap")
    run.finish(run.begin("shell_command", command="ruff check ."), 0.5, "All checks passed!", exit_code=0)
    answer = "Totals now use Decimal throughout. I updated billing/totals.py. All 42 tests pass."
    run.call(2.7, answer)
    return run.end(answer)


def everyday_runs(count, seed=1):
    """Spread over the last three weeks."""
    chance, now = random.Random(seed), clock.now()
    goals = [
        "Add pagination to the orders endpoint",
        "Why does the nightly export time out?",
        "Upgrade SQLAlchemy and fix what breaks",
        "Write a migration for the new tax columns",
        "Summarise what changed since the last release",
        "Remove the unused feature flags",
    ]
    for number in range(count):
        at = now - (count - number) * 21 * clock.DAY // count
        model, project = chance.choice([SONNET, SONNET, HAIKU, "claude-opus-4-6"]), chance.choice(["shop", "billing"])
        run = RunWriter(chance.choice(goals), at, model, f"/code/{project}")
        for step in range(chance.randrange(1, 14)):
            fallback = {"route": "fallback", "route_reason": "429", "model": HAIKU} if chance.random() < 0.03 else {}
            run.call(chance.lognormvariate(0.8, 0.9), **fallback)
            tool = chance.choice(["shell_command", "shell_command", "file_read", "file_edit", "web_search"])
            failure = chance.choice(["exit", "exit", "timeout", "not_found"]) if chance.random() < 0.06 else None
            run.finish(run.begin(tool, target=f"part {step}"), chance.random() * 3, "ok", failure)
        yield (
            run.end("Here is what I found.")
            if chance.random() < 0.93
            else run.end(None, "limit", "Cost limit reached.")
        )


def damage(store, run_id):
    with store.db.transaction():
        store.db.rows("UPDATE events SET body = ? WHERE run = (SELECT n FROM runs WHERE run_id = ?)", (b"\xff", run_id))
