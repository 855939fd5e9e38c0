"""Every check that needs nothing but the record."""

from collections.abc import Iterable

from blueclaw.checks.behaviour import behaviour_of
from blueclaw.checks.signals import signals_of
from blueclaw.record.findings import Audit
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run


def audit(run: Run, earlier: Iterable[Run], rules: Rules) -> Audit:
    """`earlier` is the rest of the conversation, newest first. Reading it is costly, so take only what is needed."""
    return Audit(behaviour_of(run, rules), signals_of(run))
