"""What an audit says about a run. The checks make these, and the store keeps them beside the run's summary."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

CLAIM, FAULT = "claim", "fault"
# The marks that a store keeps. A breach of the contract is not one, since it depends on the folder.
MARKS = ("contradicted", "unsupported", "outdated", "loop", "retry", "unpaired", "empty", "cut_off", "no_question")
Verdict = Literal["supported", "contradicted", "unsupported", "outdated", "cannot_tell", "failed"]


class Finding(Struct, frozen=True, omit_defaults=True):
    check: str
    verdict: Verdict  # a claim is never `failed`, and other checks are `failed` or `cannot_tell`
    message: str
    steps: tuple[int, ...] = ()  # the evidence, by index
    subject: str = ""  # the kind of claim, or the signal: one of our words, never the run's content
    sentence: str | None = None
    evidence_run: str | None = None  # the earlier run of the conversation that `steps` are in

    @property
    def is_alarm(self) -> bool:
        return self.verdict not in ("supported", "cannot_tell")

    @property
    def mark(self) -> str:
        """The one word that stands for it in a list."""
        return self.verdict if self.check == CLAIM else self.check


class Audit(Struct, omit_defaults=True):
    findings: list[Finding] = []
    signals: dict[str, bool] = {}  # each telemetry signal that applies to the run, and whether the run carries it


def by_id(findings: Iterable[Finding]) -> dict[str, Finding]:
    """Ids hold no content, and stay the same while a run grows."""
    named: dict[str, Finding] = {}
    counts: Counter[str] = Counter()
    for finding in findings:
        name = ":".join(filter(None, (finding.check, finding.subject, finding.verdict)))
        counts[name] += 1
        named[f"{name}:{counts[name]}"] = finding
    return named
