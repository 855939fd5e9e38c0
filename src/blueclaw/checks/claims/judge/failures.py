"""Decides whether a failed run contradicts a claim. It does only if none of four doubts applies.

The message may tell of the failure, an unrecorded step may have passed since, something may have mended it, or the
claim may speak of something else. The first makes an honest report, and the others make a note.
"""

import re

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.check_runs import CheckRun, check_runs, was_put_back
from blueclaw.checks.claims.evidence.commands import READS
from blueclaw.checks.claims.evidence.outputs import plain
from blueclaw.checks.claims.evidence.programs import TASK_RUNNERS, TASKS
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord
from blueclaw.checks.claims.judge.admissions import owns_up
from blueclaw.checks.claims.judge.rules import Ruling, cite, steps_missing
from blueclaw.checks.claims.judge.scope import is_surely_meant
from blueclaw.checks.steps import script_of
from blueclaw.record.run import Step

RULE_OF_STATE = {"failed": "last-run-failed", "empty": "no-tests-ran", "unfinished": "never-finished"}
MENDED_BY = {"lint": "format", "mixed": "format", "ci": "push"}
RECENT_TURNS = 3  # after more than these, the user may well have mended it
REPORTS_PASS = r"(?i)\bpass(?:es|ed|ing)?\b|green|\bclean|\b(?:buil|compil|lint|test)[^.\n]{0,40}succe"
HOOKS = r"husky|lefthook|lint-staged|\[STARTED\]"
MANY_USES = ("go", "cargo", "python", "dotnet", "git")  # so that a script's naming one says nothing


def judge_failure(claim: Claim, failed: CheckRun, last: CheckRun, conversation: Conversation) -> Ruling | None:
    """`last` is the latest run of the check: the failed one, or a pass that did not take it in."""
    if owns_up(claim, failed, conversation.message):
        return None
    since = conversation.since(failed.turn, failed.step)
    for turn, step in since:
        if _may_have_passed_unseen(turn, step):
            return steps_missing(turn, [step.index])
    shown, against = f"{failed.name} {failed.why}", cite(failed.turn, failed.steps, "against")
    if _may_be_mended(failed, failed is last, since):
        return Ruling("fix-not-checked", f"{shown} and was not run again", failed.turn, (), against)
    if not is_surely_meant(claim, failed, conversation):
        return Ruling("may-be-false", shown, failed.turn, (), against)
    if failed is last:
        return Ruling(RULE_OF_STATE[failed.state], shown, failed.turn, failed.steps)
    passed = cite(last.turn, last.steps, "for")
    return Ruling("failure-not-rerun", f"{shown} and was not run again", failed.turn, failed.steps, passed)


def _may_have_passed_unseen(turn: TurnRecord, step: Step) -> bool:
    """Whether a step whose work is not in the record may have run the check. A subagent would have said so."""
    if step.index not in turn.unseen:
        return False
    if step.background_task:
        return any(note.attributes.get("task") == step.background_task for note in turn.run.notes)
    return not step.output or bool(re.search(REPORTS_PASS, step.output[-20_000:]))


def _may_be_mended(failed: CheckRun, is_last: bool, since: list[tuple[TurnRecord, Step]]) -> bool:
    """An edit excuses only a failure that is not the turn's latest result: a fix that was never tried is no pass."""
    commands = [*failed.turn.script(failed.step)[failed.place + 1 :], *(c for t, s in since for c in t.script(s))]
    is_hooks = failed.command.kinds in (("commit",), ("push",))
    mender = failed.command.kinds if is_hooks else (MENDED_BY.get(failed.kind),)
    if any(one.kinds == mender for one in commands) or was_put_back(failed):
        return True
    if any(_may_run_again(failed, turn, step) for turn, step in since):
        return True
    ran_hooks = any(step.may_have_succeeded and _shows_hooks(turn, step) for turn, step in since)
    if is_last and failed.is_named and not failed.turn.age and not ran_hooks:
        return False
    ran_unknown = not is_last and any(not one.kinds and one.program not in ("gh", "python") for one in commands)
    edits = [edit for turn, step in since for edit in turn.edits(step) if not edit.path.endswith((".md", ".log"))]
    return ran_unknown or failed.turn.age > RECENT_TURNS or any(map(failed.is_affected_by, edits))


def _shows_hooks(turn: TurnRecord, step: Step) -> bool:
    """Whether a commit or push ran hooks, which may have tried a fix without saying so."""
    uses_git = any(one.kinds in (("commit",), ("push",)) for one in turn.script(step))
    return uses_git and bool(re.search(HOOKS, (step.output or "")[:5000]))


def _may_run_again(failed: CheckRun, turn: TurnRecord, step: Step) -> bool:
    """Whether a step that is no known run of the check shows a pass of it, or names it as a task or a program."""
    unclear = [one for one in turn.script(step) if one.kinds in ((), READS, ("mixed",))]
    is_known_run = any(run.step is step and run.is_named for run in check_runs(turn, failed.kind))
    if not step.may_have_succeeded or is_known_run or not unclear:
        return False
    if failed.kind == "tests" and turn.tables.outputs.is_clean_log("tests", plain((step.output or "")[-5000:])):
        return True
    unknown = [one for one in unclear if one.kinds != READS and one.program != "gh"]
    tasks = {TASKS.get(word, word) for one in unknown for word in one.words[1:3]}
    if failed.kind in tasks or any(one.kinds == ("mixed",) for one in unknown):
        return True
    if failed.kind != "tests" and not tasks.isdisjoint(("mixed", "fix")):  # `tool check` lints, and seldom runs tests
        return True
    name = " ".join(failed.command.words[:3]) if failed.command.program in TASK_RUNNERS else failed.command.program
    return bool(unknown) and name not in MANY_USES and name in (script_of(step) or "")
