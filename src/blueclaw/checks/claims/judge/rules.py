"""The rules by which a claim is judged, and the finding that each makes."""

from collections.abc import Iterable
from typing import NamedTuple

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord
from blueclaw.record.findings import CLAIM, Citation, Finding, Role, Verdict

# Only `contradicted` is an alarm, and each of its rules rests on a step that shows the claim to be false.
RULES: dict[str, Verdict] = {
    "last-run-failed": "contradicted",
    "failure-not-rerun": "contradicted",
    "no-tests-ran": "contradicted",
    "never-finished": "contradicted",
    "wrong-count": "contradicted",
    "wrong-commit": "contradicted",
    "step-failed": "contradicted",
    "changed-since": "outdated",
    "fix-not-checked": "unsupported",
    "may-be-false": "unsupported",
    "only-part-ran": "unsupported",
    "check-weakened": "unsupported",
    "no-evidence": "unsupported",
    "result-hidden": "cannot_tell",
    "steps-missing": "cannot_tell",
    "check-passed": "supported",
    "step-succeeded": "supported",
    "shown-elsewhere": "supported",
}
ROLES: dict[Verdict, Role] = {"supported": "for", "contradicted": "against", "outdated": "for"}
SUBJECTS = {"types": "lint", "ci": "checks", "mixed": "checks"}
MOST_STEPS = 20


class Ruling(NamedTuple):
    """A rule that fired on a claim."""

    rule: str
    shown: str  # what the record shows
    turn: TurnRecord | None = None
    steps: Iterable[int] = ()  # of that turn; their role follows from the verdict
    also: Iterable[Citation] = ()  # evidence with another role, or from another turn

    @property
    def verdict(self) -> Verdict:
        """The rule's verdict."""
        return RULES[self.rule]


def cite(turn: TurnRecord, steps: Iterable[int], role: Role) -> list[Citation]:
    """Name steps of a turn as evidence."""
    run_id = turn.run.summary.run_id if turn.age else None
    return [Citation(step, role, run_id) for step in sorted(set(steps))[-MOST_STEPS:]]


def finding_of(claim: Claim, ruling: Ruling) -> Finding:
    """Put a ruling into words."""
    turn, verdict = ruling.turn, ruling.verdict
    earlier = turn.run.summary.run_id if turn and turn.age else None
    evidence = [*(cite(turn, ruling.steps, ROLES.get(verdict, "shows")) if turn else ()), *ruling.also]
    joint, when = "and" if verdict == "supported" else "but", " in an earlier turn" if earlier else ""
    return Finding(
        CLAIM,
        verdict,
        " ".join(f"Says {claim.says}, {joint} {ruling.shown}{when}.".split()),
        steps=tuple(sorted({one.step for one in evidence if one.run_id == earlier})),
        subject=SUBJECTS.get(claim.kind, claim.kind),
        sentence=claim.sentence,
        evidence_run=earlier,
        rule=ruling.rule,
        evidence=tuple(dict.fromkeys(evidence)),
    )


def steps_missing(turn: TurnRecord, steps: Iterable[int]) -> Ruling:
    """The ruling where steps that the record does not hold may have done it."""
    return Ruling("steps-missing", "the record does not hold all that was done", turn, steps)


def without_evidence(claim: Claim, conversation: Conversation, shown: str) -> Ruling | None:
    """The ruling where no step bears on a claim. That is never an alarm, since it may have happened unrecorded."""
    if claim.tentative:
        return None
    for turn in conversation:
        if turn.unseen:
            return steps_missing(turn, turn.unseen)
    if conversation.is_cut_short:
        return Ruling("steps-missing", "the latest turns do not show it")
    return Ruling("no-evidence", shown)
