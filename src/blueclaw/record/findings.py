"""What an audit says about a run. The checks make these, and the store keeps them beside the run's summary."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

AUDIT_VERSION = 2  # raise it with any change to what the checks find, and stores audit their runs again
CLAIM, TAMPERING, FAULT = "claim", "tampering", "fault"
# The marks that a store keeps, worst first. A breach of the contract is not one, since it depends on the folder.
MARKS = (
    "tampering",
    "contradicted",
    "unsupported",
    "outdated",
    "loop",
    "retry",
    "unpaired",
    "empty",
    "cut_off",
    "no_question",
)
Verdict = Literal["supported", "contradicted", "unsupported", "outdated", "cannot_tell", "failed"]
Severity = Literal["alarm", "note"]
# What a step means for a claim. `outdates` is the change that came after a pass, and `shows` is for other checks.
Role = Literal["for", "against", "outdates", "shows"]


class Citation(Struct, frozen=True, omit_defaults=True):
    """One step of a finding's evidence."""

    step: int
    role: Role
    run_id: str | None = None  # set where the step is in an earlier run of the conversation


class Finding(Struct, frozen=True, omit_defaults=True):
    """One thing that a check says about a run."""

    check: str
    verdict: Verdict  # a claim is never `failed`, and other checks are `failed` or `cannot_tell`
    message: str
    steps: tuple[int, ...] = ()  # the evidence, by index
    subject: str = ""  # the kind of claim, or the signal: one of our words, never the run's content
    sentence: str | None = None
    evidence_run: str | None = None  # the earlier run of the conversation that `steps` are in
    severity: Severity | None = None  # left out, it follows from the verdict
    rule: str = ""  # the name of the rule that fired
    evidence: tuple[Citation, ...] = ()  # left out, it follows from `steps`
    subagent: int | None = None  # the step whose subagent made the claim

    def __post_init__(self) -> None:
        if self.severity is None:
            force_setattr(self, "severity", "alarm" if self.verdict in ("contradicted", "failed") else "note")

    @property
    def is_alarm(self) -> bool:
        """Whether it calls for attention: only alarms mark a run, go to webhooks or send an answer back."""
        return self.severity == "alarm"

    @property
    def is_doubt(self) -> bool:
        """Whether it says anything against the run, as an alarm or as a note."""
        return self.verdict not in ("supported", "cannot_tell")

    @property
    def mark(self) -> str:
        """The one word that stands for it in a list."""
        return self.verdict if self.check == CLAIM else self.check

    @property
    def citations(self) -> tuple[Citation, ...]:
        """Each step of the evidence, with its role."""
        roles: dict[Verdict, Role] = {"supported": "for", "contradicted": "against"}
        role = roles.get(self.verdict, "shows")
        return self.evidence or tuple(Citation(step, role, self.evidence_run) for step in self.steps)


class Audit(Struct, omit_defaults=True):
    """All that the checks say about one run."""

    findings: list[Finding] = []
    signals: dict[str, bool] = {}  # each telemetry signal that applies to the run, and whether the run carries it
    is_history: bool = False  # it was read from an agent's own history, to which nobody can add a signal


def by_id(findings: Iterable[Finding]) -> dict[str, Finding]:
    """Name each of a run's findings. Ids hold no content, and stay the same while a run grows."""
    named: dict[str, Finding] = {}
    counts: Counter[str] = Counter()
    for finding in findings:
        name = ":".join(filter(None, (finding.check, finding.subject, finding.verdict)))
        counts[name] += 1
        named[f"{name}:{counts[name]}"] = finding
    return named
