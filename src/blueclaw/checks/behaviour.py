"""Signs that a turn went wrong, whatever it says of itself."""

import re

from blueclaw.checks.quoting import name_text
from blueclaw.checks.repeats import repeats_in
from blueclaw.checks.steps import is_blank
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.findings import Finding, Severity
from blueclaw.record.messages import text_of
from blueclaw.record.rules import Rules
from blueclaw.record.run import ModelCall, Run

CUT_SHORT = ("max_tokens", "length", "max_output_tokens", "model_context_window_exceeded", "incomplete")
FILTERED = ("refusal", "content_filter")
# An end that the run's status shows already, or that may be only the record's, is a note.
CUT_OFF: dict[str, tuple[str, Severity]] = {
    "token-limit": ("the reply stopped at the token limit", "alarm"),
    "refused": ("the reply was refused or filtered", "alarm"),
    "own-limit": ("it reached a limit", "alarm"),
    "call-failed": ("the last model call failed", "note"),
    "record-stops": ("its record stops before the end", "note"),
}
EMPTY_REPLY_TOKENS = 3  # what providers bill for a reply with nothing in it
NAMES_AGENT, NAMES_PHASE = ("gen_ai.agent.name", "agent"), ("phase", "blueclaw.phase")
NOT_PROSE = r"```.*?(?:```|\Z)|`[^`\n]*+`|https?://\S+|\"[^\"\n]{0,300}+\"(?= *\w)|\*"
REQUEST = (
    r"[?？؟]|(?:^|[.!:,)-] |please |now )(?:tell (?:me|us)|describe|explain|walk me|talk me|share|give me|provide"
    r"|confirm|choose|pick|select|specify|enter|let me know (?:wh|how|your|about|the))\b"
    r"|i(?:'d| would) (?:like|love) to (?:hear|know)"
)


def behaviour_of(run: Run, rules: Rules) -> list[Finding]:
    """Find loops and retries, and once the run is over, what was wrong with its end."""
    findings = repeats_in(run.steps, rules)
    if run.summary.status != "running":
        findings += filter(None, (_unpaired(run), _bad_ending(run) or _no_question(run, rules)))
    return findings


def holds_replies(run: Run) -> bool:
    """Whether the source records what the model says. Telemetry often leaves that out."""
    if run.answer is not None:
        return not is_blank(run.answer)
    is_transcript = run.started.reader or run.summary.source in (OWN_SOURCE, "chat-log")
    return bool(is_transcript) or any(call.reply for call in run.calls)


def _unpaired(run: Run) -> Finding | None:
    steps = [step for step in run.steps if step.end is None]
    if not steps:
        return None
    what = f"{len(steps)} tool calls have" if steps[1:] else f"The call of {name_text(steps[0].tool_name)} has"
    cited = tuple(step.index for step in steps)
    return Finding("unpaired", "failed", f"{what} no result.", cited, severity="note", rule="no-result")


def _bad_ending(run: Run) -> Finding | None:
    last = next((call for call in reversed(run.calls) if call.is_main), None)
    if rule := _cut_by(run, last):
        cause, severity = CUT_OFF[rule]
        return Finding("cut_off", "failed", f"The turn was cut off: {cause}.", severity=severity, rule=rule)
    if run.summary.status != "success" or (run.answer or "").strip():
        return None
    if run.compactions and not run.steps and len(run.calls) < 2:  # the user asked only for that
        return None
    if run.answer is None:
        # A turn that stops at a tool call was handed on, as when the user sends a prompt in mid-turn.
        if last is None or last.stop_reason == "tool_use" or text_of(last.reply).strip():
            return None
        if any(step.call == last.id for step in run.steps):
            return None
        if not (holds_replies(run) or (last.usage and 0 < last.usage.output_tokens <= EMPTY_REPLY_TOKENS)):
            return None
    return Finding("empty", "failed", "The turn ended with an empty reply.", rule="empty-reply")


def _cut_by(run: Run, last: ModelCall | None) -> str | None:
    status = run.summary.status
    if last and last.stop_reason in CUT_SHORT:
        return "token-limit"
    if last and last.stop_reason in FILTERED:
        return "refused"
    if status == "error" and last and last.error:
        return "call-failed"
    return {"limit": "own-limit", "crashed": "record-stops", "unfinished": "record-stops"}.get(status)


def _no_question(run: Run, rules: Rules) -> Finding | None:
    if not rules.eliciting or run.summary.status != "success" or not _is_eliciting(run, rules):
        return None
    if run.answer is None or is_blank(run.answer):
        message = "The record does not hold the reply, which should ask something."
        return Finding("no_question", "cannot_tell", message, rule="message-missing")
    prose = re.sub(NOT_PROSE, "", run.answer[-20_000:].lower().replace("’", "'"), flags=re.S)
    if re.search(REQUEST, prose, re.M):
        return None
    message = "The reply asks the user nothing, in a turn that is meant to elicit."
    return Finding("no_question", "failed", message, rule="asks-nothing")


def _is_eliciting(run: Run, rules: Rules) -> bool:
    described = [run.started.attributes, *(span.attributes for span in run.spans)]
    agents = {run.summary.source, *(str(about[key]) for about in described for key in NAMES_AGENT if key in about)}
    phases = {str(about[key]) for about in described for key in NAMES_PHASE if key in about}
    names = {*agents, *phases, *(f"{agent}/{phase}" for agent in agents for phase in phases)}
    return not {name.lower() for name in names}.isdisjoint(name.lower() for name in rules.eliciting)
