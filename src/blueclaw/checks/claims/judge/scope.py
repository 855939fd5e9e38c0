"""Whether a claim speaks of the run that failed, and not of other tests or of another run."""

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.check_runs import CheckRun, changes_after, check_runs
from blueclaw.checks.claims.evidence.programs import SUITES
from blueclaw.checks.claims.evidence.turns import Conversation
from blueclaw.checks.claims.judge.counts import passes_beside_failure


def is_surely_meant(claim: Claim, failed: CheckRun, conversation: Conversation) -> bool:
    """Whether the claim is plain, takes in what failed, and has no other run to rest on."""
    return claim.is_plain and _is_in_scope(claim, failed) and not _may_mean_another_run(claim, failed, conversation)


def _may_mean_another_run(claim: Claim, failed: CheckRun, conversation: Conversation) -> bool:
    """Whether a pass by another command may be what the claim tells of. A project has many linters and builds."""
    passes = [run for run in check_runs(failed.turn, failed.kind) if run.state == "passed"]
    # A bare exit status has many causes, such as the wrong shell, so a pass of the same code outweighs it.
    for run in () if failed.has_own_words else passes:
        is_same = (run.folder, run.command.words) == (failed.folder, failed.command.words)
        if run.step.index > failed.step.index or (is_same and not changes_after(run, conversation)):
            return True
    own = (failed.command.variables, failed.command.words)
    others = [run for run in passes if run.is_named and (run.command.variables, run.command.words) != own]
    if failed.kind == "tests" and failed.is_named:  # there is one suite, so the pass must be of all that failed
        others = [run for run in others if run.takes_in(failed) and not (run.part or claim.whole or claim.count)]
    return not claim.target and any(not changes_after(run, conversation) for run in others)


def _is_in_scope(claim: Claim, failed: CheckRun) -> bool:
    """Whether what failed is among what the claim speaks of."""
    if failed.turn.age and (claim.kind not in ("tests", "mixed") or claim.names or claim.tentative):
        return False
    if "ci" in (claim.kind, failed.kind):  # a run that is only viewed may be an old one
        return claim.kind == failed.kind and "$" not in failed.command.text and "view" not in failed.command.words
    if failed.kind == "tests" and not claim.target:
        return _is_among_named_tests(claim, failed)
    named = [word for word in failed.part if word in claim.target.split()]
    if named and len(named) < len(failed.part):  # it ran more than the claim's command does
        return any(word.strip("./") in failed.failing for word in named)
    shown = f"{failed.folder} {failed.command.text} {failed.output[:2000].decode(errors='ignore')}".lower()
    could_start = failed.state != "unfinished" or bool(claim.target)
    return could_start and all(word in shown for word in claim.target.lower().split()[-2:] or claim.names)


def _is_among_named_tests(claim: Claim, failed: CheckRun) -> bool:
    """A claim such as "the 5 parser tests pass" is true of a run in which only other tests failed."""
    failing, names = failed.failing.lower(), [name for name in claim.particulars if name not in SUITES]
    if not claim.names or any(name in failing for name in names):
        return True
    if "unit" in claim.names and any(suite in failing for suite in SUITES.difference(claim.names)):
        return False
    if any(name in failed.command.text.lower() for name in names):
        return True
    if claim.count:
        return claim.count > passes_beside_failure(failed)
    is_suite = SUITES.union(["unit", "certain"]).issuperset(claim.names)
    return is_suite or (bool(failed.part) and not names)
