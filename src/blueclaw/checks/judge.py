"""The audit as a store is given it: loaded only once a run needs it, which most commands never do."""

from collections.abc import Iterable

from blueclaw.record.findings import Audit
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run


def judge(run: Run, earlier: Iterable[Run], rules: Rules) -> Audit:
    """Audit a run."""
    from blueclaw.checks.audit import audit

    return audit(run, earlier, rules)
