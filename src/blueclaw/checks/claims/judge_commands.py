"""The verdict on a claim that a command was run."""

from blueclaw.checks.claims.admissions import tells_of_failure
from blueclaw.checks.claims.claim import Claim, quoted
from blueclaw.checks.claims.outcomes import outcome_of
from blueclaw.checks.claims.results import result_of
from blueclaw.checks.claims.work import Conversation, Work
from blueclaw.checks.shell import LOOKERS, last_name
from blueclaw.record.findings import Finding
from blueclaw.record.run import Step


def judge_command(claim: Claim, conversation: Conversation) -> Finding | None:
    """`claim.verb` is a kind of check, as in "I ran the tests", where no command is named."""
    wanted = next((one.words for one in conversation.known.runners.read(claim.target) if one.program != "cd"), [])
    program = last_name("".join(wanted[:1]))
    for work in conversation:
        for step, text in reversed(work.scripts):
            if program not in text and claim.target not in (step.output or ""):
                continue
            for place, one in reversed(list(enumerate(work.script(step)))):
                if (claim.verb and {claim.verb, "mixed"} & {*one.kinds}) or _is_same(wanted, one.words):
                    result = result_of(work, step)
                    state, why = outcome_of(work, step, place, "".join(one.kinds[:1]))
                    if state == "skipped" or (state == "failed" and not tells_of_failure(conversation.message)):
                        return claim.finding("contradicted", f"it {why}", work, result.steps)
                    return claim.finding("supported", f"{quoted(one.text)} ran", work, result.steps)
            if claim.target and _mentions(work, step, claim.target):
                return claim.finding("supported", f"{step.tool_name[:60]} ran it", work, (step.index,))
        if claim.tentative:
            break
    return claim.without_evidence(conversation, "no step did")


def _is_same(claimed: list[str], ran: list[str]) -> bool:
    """People leave out options and folders when they name a command."""
    said = [last_name(word) for word in claimed if not word.startswith(("-", "…", "..."))]
    names = [last_name(word) for word in ran] if said else []
    programs = names[:1] if LOOKERS.intersection(names[:1]) else names[:2]  # `node build.js` runs `build.js`
    return bool(said) and said[0] in programs and all(word in names for word in said)


def _mentions(work: Work, step: Step, command: str) -> bool:
    """Whether it is the tool that is named, or shows the command run by something else, such as a task runner."""
    script = work.script(step)
    if not script:
        return step.tool_name == command and step.status == "success"
    runs = [one for one in script if one.kinds != ("reads",)]
    is_inside = any(command in one.text for one in runs if one.kinds != ("commit",))
    return is_inside or (bool(runs) and step.status == "success" and command in (step.output or "")[:100_000])
