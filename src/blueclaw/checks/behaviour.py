"""Signs that a turn went wrong, whatever it says of itself."""

from blueclaw.record.findings import Finding
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run


def behaviour_of(run: Run, rules: Rules) -> list[Finding]:
    unpaired = tuple(step.index for step in run.steps if step.end is None)
    if unpaired and run.summary.status == "success":
        return [Finding("unpaired", "failed", "A tool call has no result.", unpaired)]
    return []
