"""Judges a claim that a file was written, changed or deleted."""

from fnmatch import fnmatchcase

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.edits import Edit, with_slashes
from blueclaw.checks.claims.evidence.outcomes import PASSED, RAN_TO_END, Outcome, tool_outcome
from blueclaw.checks.claims.evidence.outputs import FILE_ERROR, captures, plain
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord
from blueclaw.checks.claims.judge.admissions import tells_of_failure
from blueclaw.checks.claims.judge.rules import Ruling, cite, without_evidence
from blueclaw.checks.quoting import failed_with, name_text
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.run import Step

UNPREDICTABLE = ((), ("rewrites",), ("unstash",))


def judge_file(claim: Claim, conversation: Conversation) -> Ruling | None:
    """Judge by the latest step that set out to change the file."""
    for turn in conversation:
        failed: Edit | None = None
        undone: Edit | None = None
        for edit in (one for step in reversed(turn.steps) for one in reversed(turn.edits(step))):
            if not _is_about(edit, claim.target):
                continue
            step, (state, why) = edit.step, _outcome(turn, edit)
            if state == "unknown":
                return Ruling("result-hidden", f"{name_text(step.tool_name)} {why}", turn, [step.index])
            if state != "passed":
                failed = failed or edit
            elif claim.verb != "touched" and (claim.verb == "deleted") != (edit.change == "deleted"):
                undone = undone or edit
            elif undone and not claim.target.endswith("/") and not turn.age:
                shown = f"it was {'deleted' if undone.change == 'deleted' else 'written again'} afterwards"
                return Ruling("changed-since", shown, turn, [step.index], cite(turn, [undone.step.index], "outdates"))
            else:
                return Ruling("step-succeeded", f"{name_text(step.tool_name)} did so", turn, [step.index])
        later = turn.after(failed.step) if failed else turn.steps
        if unclear := [step.index for step in later if _may_have_written(turn, step, claim.target)]:
            shown = "the record does not show which files its commands changed"
            return None if claim.tentative else Ruling("result-hidden", shown, turn, unclear)
        if failed and not turn.age:
            edits = (one for step in turn.steps for one in turn.edits(step))
            may_be_linked = failed.place is None and any(one.name == failed.name and one.happened for one in edits)
            is_told = tells_of_failure(conversation.message, r"edit|writ|file|chang|delet|remov")
            if claim.tentative or claim.doer == "unknown" or may_be_linked or is_told:
                return None
            shown = f"{name_text(failed.step.tool_name)} {_outcome(turn, failed).why}"
            return Ruling("step-failed", shown, turn, [failed.step.index])
        if claim.tentative or (not turn.age and claim.doer != "named" and _only_reviews(turn)):
            return None
    return without_evidence(claim, conversation, "no step did")


def _only_reviews(turn: TurnRecord) -> bool:
    """A turn that reads a diff and edits nothing tells of someone else's changes."""
    commands = (one for step in turn.steps for one in turn.script(step) if one.program in ("git", "gh"))
    reads_diff = any({"diff", "show", "log", "status"} & {*one.words[1:4]} for one in commands)
    return reads_diff and not any(map(turn.edits, turn.steps))


def _is_about(edit: Edit, claimed: str) -> bool:
    path, claimed = _rooted(edit.path), _rooted(claimed)
    if path.endswith(claimed) or claimed.endswith(path) or f"{claimed}/" in path:
        return True
    if "..." in claimed:  # a path with its middle left out
        return path.endswith(claimed.rpartition("...")[2])
    if edit.change == "deleted" and f"{path}/" in claimed:
        return True
    is_glob = edit.place is not None and 0 < path.count("*") < 4
    return is_glob and fnmatchcase(claimed.rpartition("/")[2], edit.name[:200])


def _rooted(path: str) -> str:
    return "/" + with_slashes(path).removeprefix("./").removeprefix("~/").strip("/")


def _outcome(turn: TurnRecord, edit: Edit) -> Outcome:
    step = edit.step
    if edit.uncertain:
        return Outcome("unknown", "was running when it changed, and so may another process have been")
    if step.changes or (step.status == "success" and edit.place is None):
        return PASSED
    if edit.place is None or step.status not in RAN_TO_END:
        return tool_outcome(step)
    complaints = captures(FILE_ERROR, plain((step.output or "")[:2000]), 20)
    if line := next((line for line in complaints if edit.name in line), None):
        return Outcome("failed", failed_with(line))
    # Where more commands follow, one of those may be what failed.
    return tool_outcome(step) if step.status == "error" and not turn.script(step)[edit.place + 1 :] else PASSED


def _may_have_written(turn: TurnRecord, step: Step, path: str) -> bool:
    """Whether it ran a program whose effects the record does not hold. Our own agent's sandbox is watched."""
    is_watched = turn.run.summary.source == OWN_SOURCE and step.sandbox and not path.startswith(("/", "~"))
    if not step.may_have_succeeded or (is_watched and not step.changes_partial):
        return False
    name = path.rpartition("/")[2]
    for one in turn.script(step):
        if one.kinds in UNPREDICTABLE or (one.kinds == ("files",) and ("$" in one.text or "{}" in one.text)):
            return True
        if {"build", "format", "lint"} & {*one.kinds} and name in one.text:
            return True
    return step.index in turn.unseen
