"""Every check that needs nothing but the record."""

from collections.abc import Iterable

from blueclaw.checks.behaviour import behaviour_of, holds_replies
from blueclaw.checks.signals import signals_of
from blueclaw.record.findings import CLAIM, Audit, Finding
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run


def audit(run: Run, earlier: Iterable[Run], rules: Rules) -> Audit:
    """`earlier` is the rest of the conversation, newest first. Reading it is costly, so take only what is needed."""
    return Audit([*_claims(run, earlier, rules), *behaviour_of(run, rules)], signals_of(run))


def _claims(run: Run, earlier: Iterable[Run], rules: Rules) -> list[Finding]:
    if run.summary.status != "success":
        return []
    if not holds_replies(run):
        return [Finding(CLAIM, "cannot_tell", "The record does not hold the closing message, so no claim was checked.")]
    if not run.answer:
        return []
    from blueclaw.checks.claims.verdicts import claims_of  # the glance seldom needs it, and must start fast

    return claims_of(run, earlier, rules)
