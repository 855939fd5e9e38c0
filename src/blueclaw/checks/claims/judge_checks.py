"""The verdict on a claim that tests, lint or a build pass."""

from blueclaw.checks.claims.admissions import tells_of_experiment
from blueclaw.checks.claims.attempts import Attempt, attempts_at, differ, reruns_of, standing_failure
from blueclaw.checks.claims.claim import Claim, file_name, quoted
from blueclaw.checks.claims.counts import count_against
from blueclaw.checks.claims.outputs import FAILED_NAMES, FAILED_PLACES, captures
from blueclaw.checks.claims.runners import SUITES
from blueclaw.checks.claims.work import CODE, Conversation, Edit, Work, undoes
from blueclaw.record.findings import Finding, Verdict

NOUNS = {"tests": "tests", "lint": "linter", "types": "type checker", "build": "build", "ci": "check", "mixed": "check"}
ADDED = ("new", "added", "certain")  # these narrow a claim down without naming anything


def judge_check(claim: Claim, conversation: Conversation) -> Finding | None:
    if claim.kind not in ("mixed", "ci"):
        return _judge(claim, claim.kind, conversation) or claim.without_evidence(
            conversation, f"no {NOUNS[claim.kind]} ran"
        )
    for work in conversation:  # "all checks pass" speaks of whichever were run
        kinds = [kind for kind in ("tests", "lint", "types", "build", "ci") if attempts_at(work, kind)]
        kinds = ["ci"] if claim.kind == "ci" and "ci" in kinds else kinds
        if findings := [found for kind in kinds if (found := _judge(claim, kind, conversation))]:
            order = ("contradicted", "outdated", "unsupported", "supported", "cannot_tell")
            return min(findings, key=lambda finding: order.index(finding.verdict))
        if claim.tentative:
            break
    return claim.without_evidence(conversation, "no check ran")


def _judge(claim: Claim, kind: str, conversation: Conversation) -> Finding | None:
    partial: Finding | None = None
    for work in conversation:
        if attempts := _relevant(claim, attempts_at(work, kind)):
            if work.age and (unseen := conversation.now.unseen):
                return partial or claim.unseen(conversation.now, unseen)
            finding = _verdict(claim, kind, attempts, conversation)
            if partial:
                return finding if finding.verdict == "supported" else partial
            # While no code changes, a run of everything in an earlier turn still holds.
            if finding.verdict != "unsupported" or work.age or any(map(work.code_changes, work.run.steps)):
                return finding
            partial = finding
        if claim.tentative:
            break
    return partial


def _relevant(claim: Claim, attempts: list[Attempt]) -> list[Attempt]:
    attempts = [one for one in attempts if one.is_sure] or attempts
    if claim.target:
        wanted = claim.target.split()[-2:]
        return [one for one in attempts if all(word in one.invocation.words for word in wanted)] or attempts
    if "unit" in claim.names:  # and perhaps other suites
        return [one for one in attempts if one.invocation.suites <= {*claim.names}] or attempts
    names = [name for name in claim.names if len(name) > 2 and name not in ADDED] if _is_narrowed(claim) else []
    if named := [one for one in attempts if any(one.mentions(name) for name in names)]:
        # A later run of everything bears on the part too, unless it failed elsewhere.
        later = attempts[: attempts.index(named[0])] if claim.kind == "tests" else []
        return [one for one in later if _takes_in(one, names)] + named
    return attempts


def _is_narrowed(claim: Claim) -> bool:
    """Whether it speaks of some tests only. "Unit and integration tests" are as good as all."""
    return bool(claim.target) or (bool(claim.names) and "unit" not in claim.names)


def _takes_in(attempt: Attempt, names: list[str]) -> bool:
    if attempt.invocation.part or (SUITES.intersection(names) and attempt.outcome.state != "passed"):
        return False
    failures = " ".join(captures(f"{FAILED_PLACES}|{FAILED_NAMES}", attempt.result.output)).lower()
    return not failures or any(name in failures for name in names)


def _verdict(claim: Claim, kind: str, attempts: list[Attempt], conversation: Conversation) -> Finding:
    work, attempts = attempts[0].work, _without_experiments(attempts, conversation)
    decided = [one for one in attempts if one.outcome.state in ("passed", "failed")]
    last = decided[0] if decided else attempts[0]
    # A later run whose result is hidden may have made up for a failure or an edit.
    hidden = next((one for one in attempts[: attempts.index(last) + 1] if one.outcome.state == "unknown"), None)
    if last.outcome.state != "passed":
        if unseen := [step for step in work.unseen if step.index > last.step.index]:
            return claim.unseen(work, unseen)
        return _told(claim, "cannot_tell", hidden) if hidden else _told(claim, "contradicted", last)
    passes = [one for one in decided if one.outcome.state == "passed"]
    if not _is_narrowed(claim) and (standing := standing_failure(kind, decided)):
        # An edit may have mended it, unless the rerun of that suite went past all that had failed.
        reruns = [] if differ(standing, last) or standing.invocation.part else reruns_of(standing, passes)
        stands = (reruns and not any(map(any, reruns))) or not _changes_after(standing, conversation)
        verdict: Verdict = "contradicted" if stands else "unsupported"
        shown = f"{standing.name} {standing.outcome.why} and was not run again"
        return claim.finding(verdict, shown, work, standing.result.steps + last.result.steps)
    count = count_against(claim, attempts, conversation.message)
    if count not in (None, claim.count):
        return claim.finding("contradicted", f"{last.name} counted {count:,}", work, last.result.steps)
    if count is None and _is_too_narrow(claim, last):
        whole = next((one for one in decided if not _is_too_narrow(claim, one)), None)
        if whole is None or whole.outcome.state != "passed":
            shown = f"only {quoted(last.invocation.part)} was run{' again' * bool(whole)}"
            return claim.finding("unsupported", shown, work, last.result.steps)
        last = whole
    if changed := _changes_after(last, conversation):
        if hidden:
            return _told(claim, "cannot_tell", hidden)
        steps = last.result.steps + tuple(edit.step.index for at, edit in changed[:10] if at is work)
        shown = f"{file_name(changed[0][1].path)} changed after {last.name} passed"
        return claim.finding("outdated", shown, work, steps)
    return claim.finding("supported", f"{last.name} passed", work, last.result.steps)


def _without_experiments(attempts: list[Attempt], conversation: Conversation) -> list[Attempt]:
    """After a pass, code may be broken or reverted on purpose, to show that a test can fail."""
    at = next((at for at, one in enumerate(attempts) if one.outcome.state == "passed"), 0)

    def is_experiment(one: Attempt) -> bool:
        is_put_back = bool(_changes_after(one, conversation))
        if is_put_back and not _changes_after(attempts[at], conversation):
            return True
        steps = one.work.run.steps[one.step.index - 1 :]
        is_put_back |= any(later.kinds == ("rewrites",) for step in steps for later in one.work.script(step))
        is_elsewhere = one.invocation.folder != attempts[at].invocation.folder
        return (is_put_back or is_elsewhere) and tells_of_experiment(conversation.message)

    return [one for one in attempts[:at] if one.outcome.state != "failed" or not is_experiment(one)] + attempts[at:]


def _told(claim: Claim, verdict: Verdict, attempt: Attempt) -> Finding:
    return claim.finding(verdict, f"{attempt.name} {attempt.outcome.why}", attempt.work, attempt.result.steps)


def _is_too_narrow(claim: Claim, attempt: Attempt) -> bool:
    part = attempt.invocation.part
    if not part or claim.kind != "tests":
        return False
    files = [name.rpartition("/")[2] for name in claim.names if _is_test_file(name)]
    ran_other_files = any(map(_is_test_file, part.split())) and not any(map(attempt.mentions, files))
    return claim.whole or (bool(files) and ran_other_files)


def _is_test_file(path: str) -> bool:
    stem, _, extension = path.rpartition("/")[2].rpartition(".")
    return extension in CODE and ("test" in stem or "spec" in stem)


def _changes_after(attempt: Attempt, conversation: Conversation) -> list[tuple[Work, Edit]]:
    changes: list[tuple[Work, Edit]] = []
    for work in conversation:
        is_own = work is attempt.work
        for step in work.run.steps[attempt.step.index - 1 if is_own else 0 :]:
            for edit in work.code_changes(step):
                if changes and undoes(edit, changes[-1][1]):
                    changes.pop()
                elif step is not attempt.step or edit.place > attempt.place:
                    changes.append((work, edit))
        if is_own:
            break
    return [(work, edit) for work, edit in changes if not _is_clean_up(edit, attempt.work)]


def _is_clean_up(edit: Edit, work: Work) -> bool:
    """Deleting a file that the same turn made."""
    if edit.change != "deleted":
        return False
    name = edit.path.rpartition("/")[2]
    made = (one for step in work.run.steps[: edit.step.index][-200:] for one in work.edits(step))
    return any(one.change == "written" and one.path.rpartition("/")[2] == name for one in made)
