"""Judges a claim that tests, lint or a build pass."""

import re

from blueclaw.checks.claims.claim import CHECKS, Claim
from blueclaw.checks.claims.evidence.check_runs import CheckRun, changes_after, check_runs, was_put_back
from blueclaw.checks.claims.evidence.outputs import plain
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord
from blueclaw.checks.claims.judge.admissions import tells_of_experiment
from blueclaw.checks.claims.judge.counts import bears_out_count, wrong_count
from blueclaw.checks.claims.judge.failures import judge_failure
from blueclaw.checks.claims.judge.rules import Ruling, cite, steps_missing, without_evidence
from blueclaw.checks.quoting import command_text, name_text

NOUNS = {"tests": "tests", "lint": "linter", "types": "type checker", "build": "build", "ci": "check", "mixed": "check"}
RAN = ("passed", "failed", "unknown")
WORST_FIRST = ("contradicted", "outdated", "unsupported", "supported", "cannot_tell")


def judge_check(claim: Claim, conversation: Conversation) -> Ruling | None:
    """Judge by the latest turn that ran the check."""
    undecided: Ruling | None = None
    for turn in conversation:
        by_kind = [runs for kind in _kinds_meant(claim, turn) if (runs := _runs_meant(claim, check_runs(turn, kind)))]
        if rulings := [_judge(claim, runs, conversation) for runs in by_kind]:
            worst = min(filter(None, rulings), key=lambda one: WORST_FIRST.index(one.verdict), default=None)
            if undecided:
                return worst if worst and worst.verdict == "supported" else undecided
            # While no code changes, an earlier turn's run of everything still holds.
            is_open = worst and worst.rule in ("only-part-ran", "never-finished") and not turn.age
            if not is_open or any(map(turn.code_changes, turn.steps)):
                return worst
            undecided = worst
        if claim.kind in CHECKS and turn.tables.outputs.is_clean_log(claim.kind, plain(turn.user_text)):
            return undecided or Ruling("shown-elsewhere", "the user's log shows that", turn)
        if claim.tentative:
            break
    return undecided or without_evidence(claim, conversation, f"no {NOUNS[claim.kind]} ran")


def _kinds_meant(claim: Claim, turn: TurnRecord) -> list[str]:
    """The checks that a claim speaks of. "All checks pass" means whichever were run."""
    if claim.kind == "ci" and not check_runs(turn, "ci"):
        return ["mixed"]  # as `make ci` is
    if claim.kind != "mixed" or claim.target:
        return [claim.kind]
    ran = {kind: [run.step.index for run in check_runs(turn, kind) if run.state in RAN] for kind in (*CHECKS, "mixed")}
    latest = {kind: steps[0] for kind, steps in ran.items() if steps}
    newest = max(latest.values(), default=0)
    # A task that runs them all counts only if it came last, and a bare "All green" speaks of the last few steps.
    reach = {kind: 0 if kind == "mixed" else 2 if claim.tentative else newest for kind in latest}
    return [kind for kind, step in latest.items() if step >= newest - reach[kind]] or ["ci"]


def _runs_meant(claim: Claim, runs: list[CheckRun]) -> list[CheckRun]:
    """The runs that a claim speaks of, newest first. A narrow one says nothing of failures elsewhere."""
    if any(not run.is_scratch for run in runs):
        runs = [run for run in runs if not run.is_scratch]
    if claim.target:
        wanted = claim.target.split()[1:] or claim.target.split()
        named = [run for run in runs if all(word in run.command.words for word in wanted)]
    elif "unit" in claim.names:
        named = [run for run in runs if run.command.suites <= {*claim.names}]
    else:
        names = claim.particulars
        named = [run for run in runs if any(name in f"{run.folder} {run.command.text}".lower() for name in names)]
    if claim.count and runs[1:] and not any(bears_out_count(claim, [run]) for run in named):
        counted = [run for run in runs if bears_out_count(claim, [run])]
        named = [run for run in runs if any(one.takes_in(run) for one in counted)] or named
    if not named:
        return runs
    # A later, wider run bears on the part too, if it passed or failed in that part.
    newest = named[0]
    later = [run for run in runs[: runs.index(newest)] if run.takes_in(newest) and not claim.target]
    return [run for run in later if run.state == "passed" or newest.reran_failures_of(run)] + named


def _judge(claim: Claim, runs: list[CheckRun], conversation: Conversation) -> Ruling | None:
    """Judge by a turn's runs of one check, newest first. None where the message is an honest report of failure."""
    runs = _without_experiments(runs, conversation)
    decided = [run for run in runs if run.state in ("passed", "failed")]
    last = decided[0] if decided else runs[0]
    if last.state == "failed" and runs[0].state == "empty" and runs[0].takes_in(last):
        last = runs[0]
    # A later run whose result is hidden may have made up for a failure or an edit.
    hidden = next((run for run in runs[: runs.index(last) + 1] if run.state == "unknown"), None)
    passes = [run for run in decided if run.state == "passed"]
    failed = last if last.state != "passed" else _standing_failure(claim, decided)
    if failed and failed.state == "empty" and claim.target and not re.search(r"\d\+? (?:tests|pass)", claim.sentence):
        return Ruling("step-succeeded", f"{failed.name} did, with no tests to run", failed.turn, failed.steps)
    if failed and hidden and not _only_looks_again(hidden, failed):
        return _told("result-hidden", hidden)
    if failed:
        return judge_failure(claim, failed, last, conversation)
    if counted := wrong_count(claim, runs, conversation):
        return Ruling("wrong-count", f"{last.name} counted {counted:,}", last.turn, last.steps)
    if _is_too_narrow(claim, last) and not bears_out_count(claim, passes):
        whole = next((run for run in decided if not _is_too_narrow(claim, run)), None)
        if whole is None or whole.state != "passed":
            return Ruling("only-part-ran", f"only {command_text(last.part)} was run", last.turn, last.steps)
        last = whole
    if changes := changes_after(last, conversation):
        if hidden:
            return _told("result-hidden", hidden)
        edits = [one for turn, edit in changes[:10] for one in cite(turn, [edit.step.index], "outdates")]
        shown = f"{name_text(changes[0][1].path)} changed after {last.name} passed"
        return Ruling("changed-since", shown, last.turn, last.steps, edits)
    if last.turn.age and conversation.now.unseen:
        return steps_missing(conversation.now, conversation.now.unseen)
    return _told("check-passed", last)


def _only_looks_again(hidden: CheckRun, failed: CheckRun) -> bool:
    """Whether a later run is of the same tests with nothing changed, filtered to show more of their failure."""
    has_edits = any(map(failed.turn.edits, failed.turn.after(failed.step)))
    if failed.kind != "tests" or not failed.has_own_words or has_edits:
        return False
    is_same = (hidden.folder, hidden.command.text) == (failed.folder, failed.command.text)
    return is_same and bool(hidden.ending.searches())


def _standing_failure(claim: Claim, decided: list[CheckRun]) -> CheckRun | None:
    """A failure, in the runner's own words, that none of the later passes took in."""
    if claim.target or claim.tentative or not {*claim.names} <= {"unit", "integration", "e2e"}:
        return None
    for at, run in enumerate(decided):
        if run.state == "failed" and run.is_named and run.ending.failure:
            passes = [one for one in decided[:at] if one.state == "passed"]
            if run.part and not run.failing and not all(one.is_apart_from(run) for one in passes):
                continue  # which of its tests failed is not known, so any may have been run again
            if not any(one.takes_in(run) or one.reran_failures_of(run) for one in passes):
                return run
    return None


def _without_experiments(runs: list[CheckRun], conversation: Conversation) -> list[CheckRun]:
    """After a pass, code may be broken or reverted on purpose, to show that a test can fail."""
    at = next((at for at, run in enumerate(runs) if run.state == "passed"), 0)

    def is_experiment(run: CheckRun) -> bool:
        is_changed = any(map(run.turn.code_changes, run.turn.after(run.step)))
        if was_put_back(run) or (is_changed and not changes_after(runs[at], conversation)):
            return True
        is_apart = is_changed or run.folder != runs[at].folder or not run.takes_in(runs[at])
        return is_apart and tells_of_experiment(conversation.message)

    return [run for run in runs[:at] if run.state != "failed" or not is_experiment(run)] + runs[at:]


def _is_too_narrow(claim: Claim, run: CheckRun) -> bool:
    """Whether it ran less than the claim speaks of. "All tests" may mean those of the one package that was edited."""
    if not run.part or claim.kind != "tests":
        return False
    if files := [name.rpartition("/")[2] for name in claim.names if re.search(r"(?:test|spec).*\.\w+$", name)]:
        return not any(name in run.command.text.lower() for name in files) and "." in run.part[0][1:]
    if not claim.whole or claim.sentence.endswith(":"):
        return False
    folders = [f"/{word.removeprefix('./').rstrip('./')}/" for word in run.part]
    edits = [edit for step in run.turn.steps for edit in run.turn.code_changes(step)]
    return not edits or not all(any(folder in f"/{edit.path}" for folder in folders) for edit in edits)


def _told(rule: str, run: CheckRun) -> Ruling:
    return Ruling(rule, f"{run.name} {run.why}", run.turn, run.steps)
