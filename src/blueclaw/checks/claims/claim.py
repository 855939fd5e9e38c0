"""A claim, and the finding that it becomes."""

from collections.abc import Iterable

from msgspec import Struct

from blueclaw.checks.claims.work import Conversation, Work
from blueclaw.checks.shell import last_name
from blueclaw.record.findings import CLAIM, Finding, Verdict
from blueclaw.record.run import Step

MOST_STEPS = 20
SUBJECTS = {"types": "lint", "ci": "checks", "mixed": "checks"}


class Claim(Struct, frozen=True):
    kind: str
    sentence: str
    says: str  # completes "Says ..."
    target: str = ""  # the file, command or commit
    verb: str = ""
    names: tuple[str, ...] = ()  # what narrows it down: a suite, a test, an object, an id
    count: int | None = None
    whole: bool = False  # "all tests"
    tentative: bool = False  # the words may mean something else, so it is a claim only where a step bears on it
    is_own_deed: bool = False  # it says "I", so it is no account of what the agent merely read

    def finding(self, verdict: Verdict, shown: str, work: Work | None = None, steps: Iterable[int] = ()) -> Finding:
        """`shown` is what the record shows."""
        earlier = work.run.summary.run_id if work and work.age else None
        joint = ", and " if verdict == "supported" else ", but "
        message = f"Says {self.says}{joint}{shown}{' in an earlier turn' * bool(earlier)}."
        evidence = tuple(sorted(set(steps))[-MOST_STEPS:])
        subject = SUBJECTS.get(self.kind, self.kind)
        return Finding(CLAIM, verdict, " ".join(message.split()), evidence, subject, self.sentence, earlier)

    def unseen(self, work: Work, steps: list[Step]) -> Finding:
        return self.finding("cannot_tell", "the record does not hold all that was done", work, (s.index for s in steps))

    def without_evidence(self, conversation: Conversation, shown: str) -> Finding | None:
        if self.tentative:
            return None
        for work in conversation:
            if work.unseen:
                return self.unseen(work, work.unseen)
        if conversation.is_cut_short:
            return self.finding("cannot_tell", "the latest turns do not show it")
        return self.finding("unsupported", shown)


def quoted(text: str, most: int = 60) -> str:
    return f"`{text if len(text) <= most else text[: most - 1] + '…'}`"


def file_name(path: str) -> str:
    return quoted(last_name(path) or path)
