"""The verdict on a claim that tests, lint or a build pass."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.checks.claims.claim import Claim, file_name, quoted
from blueclaw.checks.claims.outcomes import Outcome, Result, is_filtered, outcome_of, result_of
from blueclaw.checks.claims.outputs import COUNTS, ECHOED_COMMAND, FAILED_NAMES, FAILED_PLACES, TOTALS, captures
from blueclaw.checks.claims.runners import SUITES, TASK_RUNNERS, Invocation
from blueclaw.checks.claims.work import Conversation, Edit, Work
from blueclaw.checks.tools import name_words
from blueclaw.record.findings import Finding, Verdict
from blueclaw.record.run import Step

MOST_ATTEMPTS = 40
NOUNS = {"tests": "tests", "lint": "linter", "types": "type checker", "build": "build", "ci": "check", "mixed": "check"}
INTERPRETED = ("python", "js", "ruby", "php")
ADDED = ("new", "added")


class Attempt(Struct):
    """One run of a check."""

    work: Work
    step: Step
    place: int
    invocation: Invocation
    result: Result
    outcome: Outcome
    is_sure: bool  # that it is a run of this kind of check

    @property
    def name(self) -> str:
        return quoted(self.invocation.text)

    def mentions(self, name: str) -> bool:
        return name in self.invocation.text.lower()


def judge_check(claim: Claim, conversation: Conversation, message: str) -> Finding | None:
    if claim.kind not in ("mixed", "ci"):
        return _judge(claim, claim.kind, conversation, message) or claim.without_evidence(
            conversation, f"no {NOUNS[claim.kind]} ran"
        )
    for work in conversation:  # "all checks pass" speaks of whichever were run
        kinds = [kind for kind in ("tests", "lint", "types", "build", "ci") if next(_attempts(work, kind), None)]
        kinds = ["ci"] if claim.kind == "ci" and "ci" in kinds else kinds
        if findings := [found for kind in kinds if (found := _judge(claim, kind, conversation, message))]:
            order = ("contradicted", "outdated", "unsupported", "supported", "cannot_tell")
            return min(findings, key=lambda finding: order.index(finding.verdict))
        if claim.tentative:
            break
    return claim.without_evidence(conversation, "no check ran")


def _judge(claim: Claim, kind: str, conversation: Conversation, message: str) -> Finding | None:
    for work in conversation:
        if attempts := _relevant(claim, list(islice(_attempts(work, kind), MOST_ATTEMPTS))):
            if work.age and (unseen := conversation.now.unseen):
                steps = (step.index for step in unseen)
                return claim.finding("cannot_tell", "the record does not hold all that was done", None, steps)
            return _verdict(claim, kind, attempts, conversation, message)
        if claim.tentative:
            break
    return None


def _attempts(work: Work, kind: str) -> Iterator[Attempt]:
    """Newest first. A run between `git stash` and `git stash pop` tries the code as it was, and is left out."""
    stashed = False
    for step in reversed(work.run.steps):
        script = work.script(step)
        for place in range(len(script) - 1, -1, -1):
            invocation = script[place]
            if invocation.kinds in (("stash",), ("unstash",)):
                stashed = invocation.kinds == ("unstash",) and _was_stashed(work, step)
            elif not stashed and (attempt := _attempt(work, step, place, kind)):
                yield attempt


def _was_stashed(work: Work, step: Step) -> bool:
    recent = work.run.steps[max(0, step.index - 6) : step.index]
    return any(one.kinds == ("stash",) for earlier in recent for one in work.script(earlier))


def _attempt(work: Work, step: Step, place: int, kind: str) -> Attempt | None:
    script = work.script(step)
    invocation, outputs = script[place], work.known.outputs
    kinds, read_as = invocation.kinds, kind
    if kind in kinds:
        is_sure = not invocation.guessed
    elif kind == "ci":
        return None
    elif (kind == "build" and "tests" in kinds and invocation.family not in INTERPRETED) or (
        kind == "types" and ("build" in kinds or "lint" in kinds)
    ):
        is_sure, read_as = False, kinds[0]  # passing, these imply it
    elif (
        kinds in ((), ("mixed",), ("commit",), ("push",), ("ci",))
        or invocation.guessed
        or (kinds[0] in ("tests", "build") and not invocation.family)
    ):
        if any(kind in other.kinds for other in script):
            return None
        is_sure = False
    else:
        return None
    result = result_of(work, step)
    if not is_sure and read_as == kind:
        if kinds == ("ci",):
            read_as = "ci"
        elif outputs.passes(kind, result.output) or (
            (kind == "tests" or kinds == ("mixed",)) and outputs.failure(kind, result.output)
        ):
            is_sure = bool(kinds) or not any(other.program in ("cat", "gh", "git", "curl") for other in script)
            if not is_sure:
                return None
        elif kind not in kinds and kinds != ("mixed",):
            return None
    outcome = outcome_of(work, step, place, read_as, result)
    if read_as != kind and outcome.state != "passed":
        return None
    if invocation.part and invocation.program in TASK_RUNNERS:  # it may show the whole command that it ran
        shown = (one for line in captures(ECHOED_COMMAND, result.output, 5) for one in work.known.runners.read(line))
        invocation = replace(invocation, part=next((one.part for one in shown if kind in one.kinds), invocation.part))
    return Attempt(work, step, place, invocation, result, outcome, is_sure or (read_as, kind) == ("tests", "build"))


def _relevant(claim: Claim, attempts: list[Attempt]) -> list[Attempt]:
    attempts = [one for one in attempts if one.is_sure] or attempts
    if claim.target:
        wanted = claim.target.split()
        named = [one for one in attempts if all(word in one.invocation.words for word in wanted[-2:])]
        return named or attempts
    names = [name for name in claim.names if len(name) > 2 and name not in ADDED]
    if named := [one for one in attempts if any(one.mentions(name) for name in names)]:
        # A later run of everything bears on the part too, unless it failed elsewhere.
        later = attempts[: attempts.index(named[0])]
        return [one for one in later if _takes_in(one, names)] + named
    if "unit" in claim.sentence.lower() and not SUITES.intersection(name_words(claim.sentence)):
        return [one for one in attempts if not one.invocation.suites] or attempts
    return attempts


def _takes_in(attempt: Attempt, names: list[str]) -> bool:
    if attempt.invocation.part or (SUITES.intersection(names) and attempt.outcome.state != "passed"):
        return False
    failures = " ".join(captures(f"{FAILED_PLACES}|{FAILED_NAMES}", attempt.result.output)).lower()
    return not failures or any(name in failures for name in names)


def _verdict(claim: Claim, kind: str, attempts: list[Attempt], conversation: Conversation, message: str) -> Finding:
    work = attempts[0].work
    decided = [one for one in attempts if one.outcome.state in ("passed", "failed")]
    last = decided[0] if decided else attempts[0]
    if last.outcome.state != "passed":
        later = attempts[: attempts.index(last)]
        if (
            last.outcome.state == "unknown"
            or (last := next((one for one in later if _may_have_passed(one)), last)).outcome.state == "unknown"
        ):
            return claim.finding("cannot_tell", f"{last.name} {last.outcome.why}", work, last.result.steps)
        if unseen := [step.index for step in work.unseen if step.index > last.step.index]:
            return claim.finding("cannot_tell", "the record does not hold all that was done", work, unseen)
        return claim.finding("contradicted", f"{last.name} {last.outcome.why}", work, last.result.steps)
    if standing := _standing_failure(claim, kind, decided):
        steps = standing.result.steps + last.result.steps
        is_part = last.invocation.part and not standing.invocation.part and not _differ(standing, last)
        verdict: Verdict = "contradicted" if is_part or not _changes_after(standing, conversation) else "unsupported"
        return claim.finding(verdict, f"{standing.name} {standing.outcome.why} and was not run again", work, steps)
    counted = _counted(claim, decided, message) if claim.count else None
    if counted and counted is not True:
        return claim.finding("contradicted", f"{last.name} counted {counted:,}", work, last.result.steps)
    if _is_too_narrow(claim, last) and not counted:
        whole = next((one for one in decided if not _is_too_narrow(claim, one)), None)
        if whole is None or whole.outcome.state != "passed":
            shown = f"only {quoted(last.invocation.part)} {'was run again' if whole else 'was run'}"
            return claim.finding("unsupported", shown, work, last.result.steps)
        last = whole
    if changed := _changes_after(last, conversation):
        if any(one.outcome.state == "unknown" for one in attempts[: attempts.index(last)]):
            newest = attempts[0]
            return claim.finding("cannot_tell", f"{newest.name} {newest.outcome.why}", work, newest.result.steps)
        steps = last.result.steps + tuple(edit.step.index for at, edit in changed[:10] if at is work)
        return claim.finding(
            "outdated", f"{file_name(changed[0][1].path)} changed after {last.name} passed", work, steps
        )
    return claim.finding("supported", f"{last.name} passed", work, last.result.steps)


def _may_have_passed(attempt: Attempt) -> bool:
    return attempt.outcome.state == "unknown"


def _is_too_narrow(claim: Claim, attempt: Attempt) -> bool:
    if not attempt.invocation.part or claim.kind != "tests":
        return False
    files = [name for name in claim.names if "." in name and name.rpartition(".")[2].isalpha()]
    is_other_file = bool(files) and not any(attempt.mentions(name.rpartition("/")[2]) for name in files)
    return claim.whole or (
        is_other_file and attempt.invocation.part.endswith(tuple(name[-3:] for name in files)) and "test" in files[0]
    )


def _standing_failure(claim: Claim, kind: str, decided: list[Attempt]) -> Attempt | None:
    """An earlier failure that no later pass took in."""
    if claim.names or claim.target:
        return None
    passes: list[Attempt] = []
    for attempt in decided:
        if attempt.outcome.state == "passed":
            passes.append(attempt)
            continue
        is_real = attempt.work.known.outputs.failure(kind, attempt.result.output) or _ran_nothing_else(attempt, passes)
        if is_real and not _was_rerun(attempt, passes):
            return attempt
    return None


def _ran_nothing_else(failure: Attempt, passes: list[Attempt]) -> bool:
    """A failure without the runner's own words is often a mistyped command, so it stands only against a part."""
    starts = failure.result.code in (1, None) and not failure.work.known.outputs.failure(
        "script", failure.result.output
    )
    return starts and not failure.invocation.part and all(one.invocation.part for one in passes)


def _was_rerun(failure: Attempt, passes: list[Attempt]) -> bool:
    part = failure.invocation.part.replace("::", " ").split()
    for one in passes:
        wider = [word.rstrip("./") for word in one.invocation.part.split()]
        takes_in = all(any(mine.startswith(word) or word.startswith(mine) for mine in part) for word in wider)
        if takes_in and not _differ(failure, one):
            return True
    seen = "\n".join(f"{one.invocation.text}\n{one.result.output[-50_000:].decode(errors='ignore')}" for one in passes)
    folders = [word.removeprefix("./").rstrip("./") for one in passes for word in one.invocation.part.split()]
    places, names = (captures(pattern, failure.result.output, 50) for pattern in (FAILED_PLACES, FAILED_NAMES))
    if places and all(
        place.rpartition("/")[2] in seen or place.startswith((*filter(None, folders),)) for place in places
    ):
        return True
    if names and all(name.rpartition("::")[2] in seen for name in names):
        return True
    # Where the output names nothing, a part that was itself narrowed down is taken to be the same work.
    return not places and not names and bool(part) and not any(_differ(failure, one) for one in passes)


def _differ(failure: Attempt, later: Attempt) -> bool:
    """Whether two commands are known to run different checks."""
    one, other = failure.invocation, later.invocation
    if one.family and other.family and one.family != other.family:
        return True
    if one.folder and other.folder and one.folder != other.folder:
        return True
    return bool(one.suites - other.suites) and not {"ci", "all"}.intersection(name_words(other.text))


def _counted(claim: Claim, decided: list[Attempt], message: str) -> bool | int | None:
    """True if a run bears out the count, None if none shows one, or else the count that the last run gave."""
    assert claim.count
    passes = [one for one in decided if one.outcome.state == "passed"]
    counts = [_counts(one.result.output) for one in passes]
    latest = {one.invocation.text: sum(found) for one, found in zip(passes[::-1], counts[::-1], strict=True)}
    totals = {int(total) for total in captures(TOTALS, passes[0].result.output[-3000:]) if len(total) < 9}
    if claim.count in {*totals, sum(latest.values()), *latest.values(), *(n for found in counts for n in found)}:
        return True
    last, seen = passes[0], sum(counts[0])
    is_cut = is_filtered(last.work.script(last.step), last.place)
    if not seen:
        listed = last.result.output.count(b"--- PASS: ")
        if listed and claim.count <= listed:
            return True
        return listed if listed and not is_cut and b"truncated" not in last.result.output and not passes[1:] else None
    if claim.count < seen and (
        claim.names or message.count(f"{claim.count} ") > claim.sentence.count(f"{claim.count} ")
    ):
        return None  # it counts only some, such as those that were added
    return None if claim.count > seen and is_cut and b"test result:" in last.result.output else seen


def _counts(output: bytes) -> list[int]:
    """The numbers of passed tests in each summary. Summaries of files and suites are left out."""
    lines = [line for line in output[-200_000:].split(b"\n") if b"Test Files" not in line and b"Suites:" not in line]
    summaries = b"\n".join(lines)
    found = next((found for pattern in COUNTS if (found := captures(pattern, summaries))), [])
    counts = [int(count) for count in found if len(count) < 9]
    return counts[-1:] if b"Tests run:" in summaries or b"Executed " in summaries else counts


def _changes_after(attempt: Attempt, conversation: Conversation) -> list[tuple[Work, Edit]]:
    changes: list[tuple[Work, Edit]] = []
    for work in conversation:
        is_own = work is attempt.work
        for step in work.run.steps[attempt.step.index - 1 if is_own else 0 :]:
            edits = work.code_changes(step)
            changes += [(work, edit) for edit in edits if step is not attempt.step or edit.place > attempt.place]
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
