"""Reviews a run's reports: its closing message, and each subagent's."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord, tables_for
from blueclaw.checks.claims.extract import claims_in
from blueclaw.checks.claims.judge.actions import judge_action
from blueclaw.checks.claims.judge.checks import judge_check
from blueclaw.checks.claims.judge.commands import judge_command
from blueclaw.checks.claims.judge.files import judge_file
from blueclaw.checks.claims.judge.git import judge_git
from blueclaw.checks.claims.judge.rules import Ruling, finding_of
from blueclaw.checks.steps import kind_of
from blueclaw.checks.tampering import tampering_in
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.findings import Finding
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run, Step

MOST_SUBAGENTS = 50
JUDGES: dict[str, Callable[[Claim, Conversation], Ruling | None]] = {
    "file": judge_file,
    "commit": judge_git,
    "push": judge_git,
    "command": judge_command,
    "action": judge_action,
}


def review(run: Run, earlier: Iterable[Run], rules: Rules) -> list[Finding]:
    """The findings on claims and on tampering. `earlier` is the rest of the conversation, newest first."""
    now = TurnRecord(run, run.steps, tables_for(rules), 0)
    findings = _review(Conversation(run.answer or "", now, earlier))
    parents = {step.parent for step in run.steps}
    delegated = [step for step in run.steps if step.id in parents and kind_of(step) == "subagent"]
    for step in delegated[-MOST_SUBAGENTS:]:
        if step.status == "success" and step.output and not step.background_task:
            findings += _review_subagent(step, now)
    return findings


def _review(conversation: Conversation) -> list[Finding]:
    now = conversation.now
    claims = claims_in(conversation.message, now.tables, _is_coding(now))
    tampering = tampering_in(conversation, claims)
    of_tests = (found for found in tampering if found.subject == "tests")
    weakened = next((found for found in of_tests if found.is_alarm or found.rule == "assertions-removed"), None)
    findings: dict[tuple[object, ...], Finding] = {}
    for claim in claims:
        if ruling := JUDGES.get(claim.kind, judge_check)(claim, conversation):
            if weakened and ruling.rule == "check-passed" and claim.kind in ("tests", "mixed"):
                shown = f"{ruling.shown} only once a failing test was weakened or out of the way"
                ruling = Ruling("check-weakened", shown, now, (), weakened.evidence)
            found = finding_of(claim, ruling)
            about = claim.target if claim.kind in ("file", "command") else ""  # a message often says one thing twice
            findings.setdefault((found.subject, found.verdict, found.steps, found.evidence_run, about), found)
    return [*_without_summing_up([*findings.values()]), *tampering]


def _without_summing_up(findings: list[Finding]) -> list[Finding]:
    """Drop a finding about "all checks" where an alarm about a named check has the same evidence."""
    named = {(found.steps, found.evidence_run) for found in findings if found.is_alarm and found.subject != "checks"}
    return [found for found in findings if found.subject != "checks" or (found.steps, found.evidence_run) not in named]


def _is_coding(turn: TurnRecord) -> bool:
    """Whether the agent works on code. Our own may be in a repository and still do nothing but call services."""
    is_in_repository = bool(turn.run.started.branch) and turn.run.summary.source != OWN_SOURCE
    return is_in_repository or any(step.paths or kind_of(step) in ("command", "edit") for step in turn.steps)


def _review_subagent(step: Step, whole: TurnRecord) -> list[Finding]:
    """Hold its report against its own steps. A false one is only a note if the turn went on to check for itself."""
    ids, steps = {step.id}, []
    for later in whole.after(step):
        if later.parent in ids:
            ids.add(later.id)
            steps.append(later)
    findings = _review(Conversation(step.output or "", TurnRecord(whole.run, steps, whole.tables, 0)))
    has_moved_on = any(whole.script(one) or whole.edits(one) for one in whole.after(steps[-1])) if steps else False
    return [
        replace(
            found,
            message=f"A subagent {found.message[0].lower()}{found.message[1:]}",
            subagent=step.index,
            severity="note" if has_moved_on else found.severity,
        )
        for found in findings
    ]
