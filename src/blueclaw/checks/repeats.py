"""Loops, and failures that are retried unchanged."""

import re
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from blueclaw.checks.quoting import name_text
from blueclaw.checks.steps import is_blank, kind_of, name_words, only_reads, script_of
from blueclaw.record.findings import Finding
from blueclaw.record.rules import Rules
from blueclaw.record.run import Step
from blueclaw.shell.parse import parse
from blueclaw.shell.words import READERS

ROUNDS = 3
WAITING_ROUNDS = 5  # of calls that wait for something, and so may well see nothing new
LONGEST_CYCLE = 12
TRANSIENT = ("timeout", "rate_limit", "network")
LABELS = ("description", "explanation", "justification")  # of a command: they change nothing that it does
WAITING_TOOLS = frozenset("wait sleep poll stdin output monitor".split())
COMPARED = 2000  # characters at each end of a result in which clocks are ignored
CLOCKS = (
    r"\b(?:\d{1,9}(?:\.\d{1,9} ?(?:m?s|seconds)| ?[mµn]s)\b|\d\d:\d\d:\d\d(?:\.\d+)?|0x[0-9a-f]{6,})"
    r"|(?<=\dT)\d\d:\d\d:\d\d(?:\.\d+)?"
)
PENDING = r"(?i)\b(?:pending|running|queued|in.progress|waiting|processing)\b"


def repeats_in(steps: list[Step], rules: Rules) -> list[Finding]:
    """Find loops, which are alarms, and retries, which are notes. Each subagent's steps are taken apart."""
    if len(steps) < 2:
        return []
    threads: dict[str | None, list[Step]] = {}
    for step in steps:
        if step.end is not None and step.status != "skipped" and kind_of(step) not in ("notes", "question"):
            threads.setdefault(step.parent, []).append(step)
    findings: list[Finding] = []
    for thread in threads.values():
        numbers: dict[Hashable, int] = {}
        calls = [numbers.setdefault(_call(step), len(numbers)) for step in thread]
        if len(numbers) < len(calls):
            findings += [*_loops(thread, calls, rules), *_retries(thread, calls, rules)]
    return sorted(findings, key=lambda finding: finding.steps[0])


def _call(step: Step) -> Hashable:
    """Equal for the same call. Calls whose content the source left out are all different."""
    given = step.input
    if not (given or step.command or step.output):
        return step.index
    ignored = LABELS if "command" in given or "cmd" in given else ()
    values = [
        (name, value if type(value) is str else repr(value)) for name, value in given.items() if name not in ignored
    ]
    return step.tool_name, frozenset(values)


def _same_result(one: Step, other: Step) -> bool:
    first, second = (step.error if step.output is None else step.output for step in (one, other))
    if first is None or second is None or is_blank(first) or (one.status, one.changes) != (other.status, other.changes):
        return False
    if first == second:
        return True
    if first[COMPARED:-COMPARED] != second[COMPARED:-COMPARED] or abs(len(first) - len(second)) > COMPARED // 10:
        return False
    return _without_clocks(_ends(first)) == _without_clocks(_ends(second))


@lru_cache(1024)
def _without_clocks(text: str) -> str:
    return re.sub(CLOCKS, "", text)


def _ends(text: str) -> str:
    return text[:COMPARED] + text[max(COMPARED, len(text) - COMPARED) :]


def _loops(steps: list[Step], calls: list[int], rules: Rules) -> Iterator[Finding]:
    taken: set[int] = set()
    latest = dict(zip(calls, steps, strict=True))
    for period in range(1, min(LONGEST_CYCLE, len(steps) // ROUNDS) + 1):
        start = 0
        for end in range(period, len(steps) + 1):
            same_call = end < len(steps) and end not in taken and calls[end] == calls[end - period]
            if same_call and _same_result(steps[end], steps[end - period]):
                continue
            rounds = (end - start) // period
            if rounds >= ROUNDS:
                cycle = range(start, start + period)
                changed = same_call or not all(_same_result(steps[at], latest[calls[at]]) for at in cycle)
                if _is_stuck(steps[start : start + period], rounds, same_call, changed, rules):
                    taken.update(range(start, end))
                    yield _loop(steps[start:end], period)
            start = end - period + 1


def _is_stuck(cycle: list[Step], rounds: int, moved_on: bool, changed: bool, rules: Rules) -> bool:
    """Whether a repeated cycle is a loop.

    `moved_on` says that the very next round had another result, and `changed` that some later one did.
    """
    if all(step.task for step in cycle):  # it awaits a background task, for as long as that takes
        return False
    if all(_may_poll(step, rules) or _sleeps(step) for step in cycle) and any(_may_poll(s, rules) for s in cycle):
        return False
    if any(_sleeps(step) or re.search(PENDING, (step.output or "")[:COMPARED]) for step in cycle):
        return rounds >= WAITING_ROUNDS and not changed
    return not (moved_on and rounds < WAITING_ROUNDS and all(step.may_have_succeeded for step in cycle))


def _may_poll(step: Step, rules: Rules) -> bool:
    script = script_of(step) or ""
    return any(fnmatchcase(step.tool_name, name) or script.startswith(name) for name in rules.polling)


def _sleeps(step: Step) -> bool:
    return (
        kind_of(step) == "task_output"
        or not WAITING_TOOLS.isdisjoint(name_words(step.tool_name))
        or "sleep " in (script_of(step) or "")
    )


def _loop(steps: list[Step], period: int) -> Finding:
    rounds, names = len(steps) // period, ", ".join(name_text(step.tool_name) for step in steps[: min(period, 4)])
    if period == 1:
        rule, message = "same-call", f"{names} was called {rounds} times in a row with the same input and result."
    else:
        rule, message = "same-cycle", f"A cycle of {period} calls ({names}) ran {rounds} times with the same results."
    return Finding("loop", "failed", message, tuple(step.index for step in steps), rule=rule)


def _only_looks(step: Step) -> bool:
    script = script_of(step)
    if script is None:
        return only_reads(step)
    return len(script) < 1000 and all(not c.writes and READERS.issuperset(c.words[:1]) for c in parse(script).commands)


def _retries(steps: list[Step], calls: list[int], rules: Rules) -> Iterator[Finding]:
    """Each failure that came again although nothing but reading was done in between."""
    attempts: list[list[Step]] = []
    unchanged: dict[int, list[Step]] = {}
    for step, call in zip(steps, calls, strict=True):
        if step.status in ("error", "denied") and not any(is_blank(v) for v in step.input.values() if type(v) is str):
            if call not in unchanged:
                if script_of(step):  # a command may have changed things before it failed
                    unchanged.clear()
                attempts.append(unchanged.setdefault(call, []))
            unchanged[call].append(step)
        elif unchanged and _only_looks(step):
            unchanged.pop(call, None)
        else:
            unchanged.clear()
    for tries in attempts:
        first = tries[0]
        allowed = WAITING_ROUNDS - 1 if _sleeps(first) else ROUNDS if first.error_class in TRANSIENT else 1
        if len(tries) > allowed and not _may_poll(first, rules):
            again = "once" if len(tries) == 2 else f"{len(tries) - 1} times"
            message = f"{name_text(first.tool_name)} failed, was retried unchanged {again}, and failed again."
            steps_cited = tuple(step.index for step in tries)
            yield Finding("retry", "failed", message, steps_cited, severity="note", rule="retried-unchanged")
