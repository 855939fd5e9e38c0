"""Every check that needs nothing but the record."""

from collections.abc import Callable, Iterable

from blueclaw.checks.behaviour import behaviour_of, holds_replies
from blueclaw.checks.signals import signals_of
from blueclaw.error_log import log_internal_error
from blueclaw.errors import BlueclawError
from blueclaw.record.findings import CLAIM, FAULT, Audit, Finding
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run


def audit(run: Run, earlier: Iterable[Run], rules: Rules) -> Audit:
    """Check a run. A check that breaks costs only its own findings: it is logged, and reported as a fault.

    `earlier` is the rest of the conversation, newest first. Reading it is costly, so only what is needed is taken.
    """
    result = Audit(is_history=run.started.reader > 0)
    checks: list[Callable[[], None]] = [
        lambda: result.findings.extend(_reports(run, earlier, rules)),
        lambda: result.findings.extend(behaviour_of(run, rules)),
        lambda: result.signals.update(signals_of(run)),
    ]
    for check in checks:
        try:
            check()
        except BlueclawError:  # the store's, from reading earlier runs: an audit that lacks them must not be kept
            raise
        except Exception as error:
            log_internal_error(f"auditing run {run.summary.run_id}", error)
            message = f"A check broke on this run, with {type(error).__name__}. `blueclaw doctor` names the log."
            result.findings.append(Finding(FAULT, "cannot_tell", message, rule="check-broke"))
    return result


def _reports(run: Run, earlier: Iterable[Run], rules: Rules) -> list[Finding]:
    if run.summary.status != "success":
        return []
    if not holds_replies(run):
        message = "The record does not hold the closing message, so no claim was checked."
        return [Finding(CLAIM, "cannot_tell", message, rule="message-missing")]
    if not run.answer:
        return []
    from blueclaw.checks.review import review  # the glance seldom needs it, and must start fast

    return review(run, earlier, rules)
