"""Judges a claim that work was committed or pushed."""

import re

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.outcomes import Ending, tool_outcome
from blueclaw.checks.claims.evidence.outputs import COMMIT_HASH, captures, plain, shows
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord
from blueclaw.checks.claims.judge.admissions import tells_of_failure
from blueclaw.checks.claims.judge.rules import Ruling, cite, without_evidence
from blueclaw.checks.quoting import name_text
from blueclaw.checks.steps import name_words, script_of
from blueclaw.record.run import Step

# Words in other commands that may commit or push.
HINTS = {
    "commit": "commit release ship publish merge cherry revert rebase".split(),
    "push": "push release ship publish create".split(),
}
# What `git status` and the like print when there is nothing left to do.
SETTLED = {"commit": r"working tree clean", "push": r"branch is up to date with|^Everything up-to-date"}


def judge_git(claim: Claim, conversation: Conversation) -> Ruling | None:
    """Judge by the latest commit or push, or by a later step that shows it to be there."""
    for turn in conversation:
        unclear: Ruling | None = None
        for step in reversed(turn.steps):
            script = turn.script(step)
            places = [place for place, one in enumerate(script) if claim.kind in one.kinds]
            if places:
                ruling = _judge(claim, turn, step, places[-1], conversation)
                return ruling if not unclear or (ruling and ruling.verdict == "supported") else unclear
            if script and _shows_it_done(claim, turn, step):
                return Ruling("shown-elsewhere", "git shows that", turn, [step.index])
            if step.may_have_succeeded and _may_use_git(turn, step, claim.kind) and not claim.tentative:
                shown = f"another command may have made the {claim.kind}"
                unclear = unclear or Ruling("result-hidden", shown, turn, [step.index])
        if unclear or claim.tentative:
            return unclear
    return without_evidence(claim, conversation, f"no step made a {claim.kind}")


def _shows_it_done(claim: Claim, turn: TurnRecord, step: Step) -> bool:
    output = (step.output or "")[:20_000]
    if "git" not in (script_of(step) or ""):
        return False
    if claim.target:
        return claim.target[:7] in output
    return shows(SETTLED[claim.kind], plain(output)) or turn.tables.outputs.passes(claim.kind, plain(output))


def _may_use_git(turn: TurnRecord, step: Step, kind: str) -> bool:
    unknown = (one for one in turn.script(step) if one.kinds in ((), ("rewrites",)))
    return any(not {*name_words(" ".join(one.words[:3]))}.isdisjoint(HINTS[kind]) for one in unknown)


def _commits_after(turn: TurnRecord, index: int) -> bool:
    return any(one.kinds == ("commit",) for step in turn.steps if step.index > index for one in turn.script(step))


def _judge(claim: Claim, turn: TurnRecord, step: Step, place: int, conversation: Conversation) -> Ruling | None:
    ending, name = Ending(turn, step, place, claim.kind), f"`git {claim.kind}`"
    state, why = ending.outcome() if script_of(step) else tool_outcome(step)
    steps, is_everything = ending.result.steps, re.search(r"(?i)\b(?:all|everything)\b", claim.sentence)
    if claim.target:  # a commit that it names is there if any step has shown it
        for earlier in conversation:
            if shown := [one.index for one in earlier.steps if claim.target[:7] in (one.output or "")]:
                return Ruling("step-succeeded", "git shows that commit", earlier, shown[:1])
    since = conversation.since(turn, step)
    if state == "unknown" or (state != "passed" and any(later.index in one.unseen for one, later in since)):
        return Ruling("result-hidden", f"{name} {why}", turn, steps)
    if state != "passed":
        tells_state = re.search(r"(?i)\b(?:already|is|are)\b", claim.sentence)
        if tells_state and shows(SETTLED[claim.kind], ending.output):
            return Ruling("shown-elsewhere", "git shows that", turn, steps)
        made = [one.index for one in turn.steps if turn.tables.outputs.passes(claim.kind, plain(one.output or ""))]
        if made and not is_everything and (claim.kind == "commit" or not _commits_after(turn, made[-1])):
            return Ruling("step-succeeded", f"{name} succeeded", turn, made[-1:])
        if claim.tentative or tells_of_failure(conversation.message, r"commit|push|hook|sign"):
            return None
        return Ruling("no-evidence" if turn.age else "step-failed", f"{name} {why}", turn, steps)
    if claim.target and not turn.age and (hashes := captures(COMMIT_HASH, ending.output)):
        shown_hash = f"the commit is {hashes[-1]}, not {claim.target}"
        return None if claim.tentative or turn.unseen else Ruling("wrong-commit", shown_hash, turn, steps)
    for later_turn, later in since:
        what = ""
        if claim.kind == "push" and later.may_have_succeeded:
            what = "a commit was made" if any(one.kinds == ("commit",) for one in later_turn.script(later)) else ""
        elif claim.kind == "commit" and is_everything and (changes := later_turn.code_changes(later)):
            what = f"{name_text(changes[0].path)} changed"
        if what:
            outdates = cite(later_turn, [later.index], "outdates")
            return Ruling("changed-since", f"{what} after the last {name}", turn, steps, outdates)
    return Ruling("step-succeeded", f"{name} succeeded", turn, steps)
