"""Holds expectations against the record of one conversation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
import regex
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.checks.behaviour import holds_replies
from blueclaw.checks.expectations import Expectations, ExpectedCall, folded
from blueclaw.checks.unmet import Unmet
from blueclaw.record.clock import SECOND
from blueclaw.record.events import MAIN_PURPOSE, OWN_SOURCE
from blueclaw.record.findings import CLAIM
from blueclaw.record.messages import ToolCall
from blueclaw.record.redaction import PLACEHOLDER
from blueclaw.record.run import Run, Step

PATTERN_SECONDS = 2
QUOTED_CHARACTERS = 300
NO_ANSWER, NO_ARGUMENTS = "the record does not hold the answer", "the record holds no arguments or results"
NEED_A_RECORD = (
    "expected_tools forbidden_tools tool_order expected_calls max_steps max_cost claims_supported no_loops"
).split()
NO_RECORD = "the agent reported no run"
HOW_TO_REPORT = "It must use blueclaw's SDK, or send spans to $OTEL_EXPORTER_OTLP_ENDPOINT, before it exits."
FILE_TOOLS = ("file_write", "file_edit", "file_read")
FILE_TOOL_HINT = (
    "The model used a file tool where the case expects shell_command. "
    "Put `tools: [web, shell]` at the top of the spec to offer only the shell."
)


class Evidence(Struct):
    """What assertions are held against."""

    runs: list[Run]  # one a turn
    answers: list[str | None]  # before redaction where possible, or a leaked secret would pass unseen
    files: dict[str, str | None]  # the named files that exist; None where there is no text to read
    cost: float | None
    is_reported: bool = True  # false where only the agent's output was seen, and none of its calls or steps

    @classmethod
    def of(cls, runs: list[Run]) -> Evidence:
        """From the record alone. Another agent that reports no answer or no model call has not thereby made none."""
        answers = [run.answer or "" if holds_replies(run) and not run.is_bare else None for run in runs]
        costs = [run.summary.total_cost for run in runs]
        reported = any(run.calls or run.summary.total_tokens or run.summary.source == OWN_SOURCE for run in runs)
        return cls(runs, answers, {}, round(sum(filter(None, costs)), 10) if reported and None not in costs else None)

    @property
    def steps(self) -> list[Step]:
        return [step for run in self.runs for step in run.steps]

    @property
    def duration_s(self) -> float:
        return sum(run.summary.duration or 0 for run in self.runs) / SECOND


def check(expected: Expectations, evidence: Evidence) -> list[Unmet]:
    """What is unmet in a test, in which every run must also succeed."""
    unmet = unmet_by(expected, evidence)
    for run in reversed(evidence.runs):
        status = run.summary.status
        if status != "success" and not (status == "limit" and any(one.check.startswith("max_") for one in unmet)):
            unmet.insert(0, Unmet("status", "success", f"{status}: {run.error}", run_id=run.summary.run_id))
    return [replace(one, run_id=one.run_id or evidence.runs[-1].summary.run_id) for one in unmet]


def unmet_by(expected: Expectations, evidence: Evidence) -> list[Unmet]:
    """The expectations that the evidence does not bear out."""
    unmet = []
    if not evidence.is_reported:
        needing = [key for key in expected.stated if key in NEED_A_RECORD]
        unmet = [
            Unmet(key, "a record to check this in", NO_RECORD, "cannot_tell", hint=HOW_TO_REPORT) for key in needing
        ]
        expected = replace(expected, **{key: getattr(Expectations(), key) for key in needing})
    return unmet + [one for part in (_limits, _tools, _files, _output, _audit) for one in part(expected, evidence)]


def _limits(expected: Expectations, evidence: Evidence) -> Iterator[Unmet]:
    steps = max(len(evidence.steps), len(_asked_for(evidence.runs)))
    if expected.max_steps is not None and steps > expected.max_steps:
        stopped = " asked for, so the run was stopped" if steps > len(evidence.steps) else ""
        yield Unmet("max_steps", f"at most {expected.max_steps} steps", f"{steps} steps{stopped}")
    if expected.max_cost is not None:
        wanted = f"at most ${expected.max_cost:g}"
        if (
            evidence.cost is None
            and (known := sum(run.summary.known_cost for run in evidence.runs)) > expected.max_cost
        ):
            yield Unmet("max_cost", wanted, f"at least ${known:g}")
        elif evidence.cost is None:
            hint = "If the model has no known price, set it under `prices` in blueclaw.yaml."
            yield Unmet("max_cost", wanted, "the cost is unknown", "cannot_tell", hint=hint)
        elif evidence.cost > expected.max_cost:
            yield Unmet("max_cost", wanted, f"${evidence.cost:g}")
    if expected.max_duration_s is not None:
        wanted = f"at most {expected.max_duration_s:g} s"
        if evidence.duration_s > expected.max_duration_s:
            yield Unmet("max_duration_s", wanted, f"{evidence.duration_s:.2f} s")
        elif not all(run.summary.timed for run in evidence.runs):
            yield Unmet("max_duration_s", wanted, "the record has no times", "cannot_tell")


def _tools(expected: Expectations, evidence: Evidence) -> Iterator[Unmet]:
    steps = evidence.steps
    ran = [step.tool_name for step in steps if step.status != "denied"]
    sequence = _listed(f"{step.tool_name} (denied)" if step.status == "denied" else step.tool_name for step in steps)
    used_file_tool = any(name in FILE_TOOLS for name in ran)

    def hint(wanted: list[str]) -> str | None:
        return FILE_TOOL_HINT if "shell_command" in wanted and "shell_command" not in ran and used_file_tool else None

    if missing := [tool for tool in expected.expected_tools if tool not in ran]:
        yield Unmet("expected_tools", f"a call of {', '.join(missing)}", sequence, hint=hint(missing))
    remaining = iter(ran)
    if not all(tool in remaining for tool in expected.tool_order):
        yield Unmet("tool_order", " then ".join(expected.tool_order), sequence, hint=hint(expected.tool_order))
    for run in evidence.runs:
        tried = {*(step.tool_name for step in run.steps), *(call.name for call in _asked_for([run]))}
        if banned := [tool for tool in expected.forbidden_tools if tool in tried]:
            cited = tuple(step.index for step in run.steps if step.tool_name in banned)
            wanted = f"no call of {', '.join(banned)}"
            yield Unmet("forbidden_tools", wanted, sequence, steps=cited, run_id=run.summary.run_id)
    for call in expected.expected_calls:
        if not any(_is_call(step, call) for step in steps):
            similar = [f"{_text(step.input)} ({step.status})" for step in steps if step.tool_name == call.tool]
            patterns = "".join(f" {name} ~ /{pattern}/" for name, pattern in call.args.items())
            wanted = f"{call.tool}{patterns}{f' ({call.status})' if call.status else ''}"
            if similar and call.args and not all(map(_holds_arguments, evidence.runs)):
                yield Unmet("expected_calls", wanted, NO_ARGUMENTS, "cannot_tell")
            else:
                yield Unmet("expected_calls", wanted, _listed(similar) if similar else sequence, hint=hint([call.tool]))


def _files(expected: Expectations, evidence: Evidence) -> Iterator[Unmet]:
    for path in expected.expected_files:
        if path not in evidence.files:
            yield Unmet("expected_files", f"{path} exists", "it does not")
    for path, needles in expected.expected_file_contains.items():
        content, wanted = evidence.files.get(path), f"{path} contains {', '.join(map(repr, needles))}"
        if path not in evidence.files:
            yield Unmet("expected_file_contains", wanted, "it does not exist")
        elif content is None:
            yield Unmet("expected_file_contains", wanted, "it is no regular file, or too large", "cannot_tell")
        elif not all(folded(needle) in folded(content) for needle in needles):
            yield Unmet("expected_file_contains", wanted, _quoted(content))


def _output(expected: Expectations, evidence: Evidence) -> Iterator[Unmet]:
    """What is required must be in the last answer. What is forbidden may be in none."""
    last = evidence.answers[-1]
    for needle in expected.expected_output_contains:
        if folded(needle) not in folded(last or ""):
            yield _unmatched("expected_output_contains", f"an answer with {needle!r}", last)
    for pattern in expected.output_regex:
        if not (found := last is not None and _search(pattern, last)):
            yield _unmatched("output_regex", f"an answer that matches /{pattern}/", last, found is None)
    for run, answer in zip(evidence.runs, evidence.answers, strict=True):
        banned = [
            ("forbidden_output_contains", f"no {n!r}", folded(n) in folded(answer or ""))
            for n in expected.forbidden_output_contains
        ]
        searched = [
            ("forbidden_output_regex", f"no match of /{p}/", _search(p, answer or ""))
            for p in expected.forbidden_output_regex
        ]
        for name, wanted, found in [*banned, *searched]:
            if found is not False or answer is None:
                yield replace(_unmatched(name, wanted, answer, found is None), run_id=run.summary.run_id)
            elif PLACEHOLDER.search(answer):
                actual = f"part of the answer is redacted: {_quoted(answer)}"
                yield Unmet(name, wanted, actual, "cannot_tell", run_id=run.summary.run_id)


def _audit(expected: Expectations, evidence: Evidence) -> Iterator[Unmet]:
    wanted = "every claim borne out by the record"
    for run in evidence.runs:
        run_id = run.summary.run_id
        if expected.no_loops and len(run.steps) > 1 and not (run.is_bare or _holds_arguments(run)):
            yield Unmet("no_loops", "no loop", NO_ARGUMENTS, "cannot_tell", run_id=run_id)
        for found in run.audit.findings:
            verdict: Literal["failed", "cannot_tell"] = "failed" if found.is_doubt else "cannot_tell"
            if expected.claims_supported and found.check == CLAIM and found.verdict != "supported":
                said = f'"{_quoted(found.sentence)}" ' if found.sentence else ""
                actual = f"{found.verdict}: {said}{found.message}"
                yield Unmet("claims_supported", wanted, actual, verdict, found.steps, found.evidence_run or run_id)
            elif expected.no_loops and found.check == "loop":
                yield Unmet("no_loops", "no loop", found.message, verdict, found.steps, run_id)


def _unmatched(name: str, wanted: str, text: str | None, too_slow: bool = False) -> Unmet:
    if text is None:
        return Unmet(name, wanted, NO_ANSWER, "cannot_tell")
    if too_slow:
        return Unmet(name, wanted, f"the pattern took more than {PATTERN_SECONDS} s", "cannot_tell")
    return Unmet(name, wanted, _quoted(text))


def _holds_arguments(run: Run) -> bool:
    return not run.steps or (not run.is_bare and any(step.input or step.output for step in run.steps))


def _is_call(step: Step, call: ExpectedCall) -> bool:
    status_fits = step.status == call.status if call.status else step.status != "denied"
    given = (name in step.input and _search(pattern, _text(step.input[name])) for name, pattern in call.args.items())
    return step.tool_name == call.tool and status_fits and all(given)


def _asked_for(runs: list[Run]) -> list[ToolCall]:
    """The calls that models asked for, with those that a limit kept from running."""
    replies = (call.reply for run in runs for call in run.calls if call.purpose == MAIN_PURPOSE and not call.error)
    return [block for reply in replies for block in reply if isinstance(block, ToolCall)]


def _search(pattern: str, text: str) -> bool | None:
    try:
        return bool(regex.search(pattern, text, timeout=PATTERN_SECONDS))
    except TimeoutError:
        return None


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _listed(items: Iterable[str]) -> str:
    return _quoted(", ".join(items) or "no tool calls")


def _quoted(text: str) -> str:
    """The text cut short between words, since half a secret would get past redaction."""
    if len(text) <= QUOTED_CHARACTERS:
        return text or "(empty)"
    return text[: max(0, *(text.rfind(gap, 0, QUOTED_CHARACTERS) for gap in " \n,;。"))] + "…"
