"""Judges a claim that a command was run."""

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.commands import READS
from blueclaw.checks.claims.evidence.outcomes import Ending
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord
from blueclaw.checks.claims.judge.admissions import tells_of_failure
from blueclaw.checks.claims.judge.rules import Ruling, without_evidence
from blueclaw.checks.quoting import command_text, name_text
from blueclaw.record.run import Step
from blueclaw.shell.words import READERS, program_of


def judge_command(claim: Claim, conversation: Conversation) -> Ruling | None:
    """Judge by the command's latest run. Where none is named, as in "I ran the tests", `claim.verb` is the check."""
    named = conversation.now.tables.commands.read(claim.target)
    wanted = next((one.words for one in named if one.program != "cd"), [])
    for turn in conversation:
        for step in reversed(turn.steps):
            for place, one in reversed(list(enumerate(turn.script(step)))):
                if (claim.verb and {claim.verb, "mixed"} & {*one.kinds}) or _is_same(wanted, one.words):
                    ending = Ending(turn, step, place, "".join(one.kinds[:1]))
                    state, why = ending.outcome()
                    went_wrong = state in ("failed", "unfinished") and one.kinds != READS and not turn.age
                    if went_wrong and not tells_of_failure(conversation.message):
                        return Ruling("step-failed", f"it {why}", turn, ending.result.steps)
                    return Ruling("step-succeeded", f"{command_text(one.words)} ran", turn, ending.result.steps)
            if claim.target and _ran_it_otherwise(turn, step, claim.target):
                return Ruling("step-succeeded", f"{name_text(step.tool_name)} ran it", turn, [step.index])
        if claim.tentative:
            break
    return without_evidence(claim, conversation, "no step did")


def _is_same(claimed: list[str], ran: list[str]) -> bool:
    """People leave out options and folders when they name a command."""
    said = [program_of(word) for word in claimed if not word.startswith(("-", "…", "..."))]
    names = [program_of(word) for word in ran] if said else []
    programs = names[:1] if READERS.intersection(names[:1]) else names[:2]  # `node build.js` runs `build.js`
    return bool(said) and said[0] in programs and all(word in names for word in said)


def _ran_it_otherwise(turn: TurnRecord, step: Step, command: str) -> bool:
    """Whether it is the tool that is named, or shows the command run by something else, such as a task runner."""
    script = turn.script(step)
    if not script:
        return step.tool_name == command and step.may_have_succeeded
    runs = [one for one in script if one.kinds != READS]
    is_inside = any(command in one.text for one in runs if one.kinds != ("commit",))
    return is_inside or (bool(runs) and step.may_have_succeeded and command in (step.output or "")[:100_000])
