"""The verdict on a claim that work was committed or pushed."""

import re
from typing import NamedTuple

from blueclaw.checks.claims.claim import Claim, file_name, quoted
from blueclaw.checks.claims.outcomes import outcome_of, tool_outcome
from blueclaw.checks.claims.outputs import COMMIT_HASH, captures, plain
from blueclaw.checks.claims.results import result_of
from blueclaw.checks.claims.work import Conversation, Work
from blueclaw.checks.tools import name_words, script_of
from blueclaw.record.findings import Finding
from blueclaw.record.run import Step

# Words in other commands that may commit or push.
HINTS = {
    "commit": "commit release ship publish merge cherry revert rebase".split(),
    "push": "push release ship publish create".split(),
}


class Later(NamedTuple):
    """Work that came after the commit or push, and so is not in it."""

    work: Work
    step: Step
    what: str


def judge_git(claim: Claim, conversation: Conversation) -> Finding | None:
    since: Later | None = None
    for work in conversation:
        for step in reversed(work.run.steps):
            script = work.script(step)
            for place in range(len(script) - 1, -1, -1):
                if claim.kind in script[place].kinds:
                    return _verdict(claim, work, step, place, since)
                if claim.kind == "push" and script[place].kinds == ("commit",) and step.status == "success":
                    since = since or Later(work, step, "a commit was made")
            if claim.kind == "commit" and not work.age and (changes := work.code_changes(step)):
                since = since or Later(work, step, f"{file_name(changes[0].path)} changed")
        if claim.tentative:
            break
        if others := [step.index for step in work.run.steps if _may_use_git(work, step, claim.kind)]:
            return claim.finding("cannot_tell", f"only other commands could have made the {claim.kind}", work, others)
    return claim.without_evidence(conversation, f"no step made a {claim.kind}")


def _may_use_git(work: Work, step: Step, kind: str) -> bool:
    unknown = (one for one in work.script(step) if one.kinds in ((), ("rewrites",)))
    words = {word for one in unknown for word in name_words(" ".join(one.words[:3]))}
    return step.status == "success" and not words.isdisjoint(HINTS[kind])


def _verdict(claim: Claim, work: Work, step: Step, place: int, since: Later | None) -> Finding | None:
    result, invocation = result_of(work, step), work.script(step)[place]
    state, why = outcome_of(work, step, place, claim.kind) if script_of(step) else tool_outcome(step)
    name = quoted(f"git {claim.kind}" if invocation.program == "git" else invocation.text)
    if "nothing to commit" in why and (made := _earlier_commit(work, step)):
        return claim.finding("supported", f"{name} succeeded", work, (made.index,))
    if state != "passed":
        return claim.finding(
            "cannot_tell" if state == "unknown" else "contradicted", f"{name} {why}", work, result.steps
        )
    hashes = captures(COMMIT_HASH, result.output) if claim.target and not work.age else []
    if hashes and not any(claim.target[:7] in (other.output or "") for other in work.run.steps):
        shown = f"the commit is {hashes[-1]}, not {claim.target}"
        return None if claim.tentative else claim.finding("contradicted", shown, work, result.steps)
    if since and (claim.kind == "push" or work.age or re.search(r"(?i)\b(?:all|everything)\b", claim.sentence)):
        steps = (*result.steps, *[since.step.index] * (since.work is work))
        return claim.finding("outdated", f"{since.what} after the last {name}", work, steps)
    return claim.finding("supported", f"{name} succeeded", work, result.steps)


def _earlier_commit(work: Work, step: Step) -> Step | None:
    for earlier in reversed(work.run.steps[: step.index - 1]):
        if work.edits(earlier):
            return None
        if earlier.status == "success" and work.known.outputs.passes("commit", plain((earlier.output or "")[:20_000])):
            return earlier
    return None
