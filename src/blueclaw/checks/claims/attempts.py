"""The runs of one kind of check in a turn, and which of them overrule which."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.checks.claims.claim import quoted
from blueclaw.checks.claims.outcomes import Outcome, outcome_of
from blueclaw.checks.claims.outputs import ECHOED_COMMAND, FAILED_NAMES, FAILED_PLACES, captures
from blueclaw.checks.claims.results import Result, result_of
from blueclaw.checks.claims.runners import TASK_RUNNERS, Invocation
from blueclaw.checks.claims.work import SCRATCH, Work, remembered
from blueclaw.checks.shell import last_name
from blueclaw.checks.tools import name_words
from blueclaw.record.run import Step

MOST_ATTEMPTS = 12
INTERPRETED = ("python", "js", "ruby", "php")
MAY_RUN_CHECKS = ((), ("mixed",), ("commit",), ("push",))  # the last two through hooks
RELAYS = ("cat", "gh", "git", "curl")  # these may print the results of some other run


class Attempt(Struct, eq=False):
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


@remembered
def attempts_at(work: Work, kind: str) -> list[Attempt]:
    """Newest first."""
    return list(islice(_attempts(work, kind), MOST_ATTEMPTS))


def _attempts(work: Work, kind: str) -> Iterator[Attempt]:
    """Left out are a run between `git stash` and its `pop`, which tries the code as it was, and a repeated one."""
    stashed, passed = False, set[tuple[str, ...]]()
    for step in reversed(work.run.steps):
        if not (script := work.script(step)):
            continue
        unnamed = True
        for place in range(len(script) - 1, -1, -1):
            invocation = script[place]
            if invocation.kinds in (("stash",), ("unstash",)):
                stashed = invocation.kinds == ("unstash",) and _was_stashed(work, step)
            elif not stashed and invocation.kinds != ("reads",):
                same = (_folder(work, step, invocation), *invocation.words)
                if same in passed:
                    continue
                attempt = _named(work, step, place, kind) or _implied(work, step, place, kind)
                if unnamed and _may_run_checks(invocation):  # the step's output is taken to be the last one's
                    attempt, unnamed = attempt or _shown(work, step, place, kind), False
                if attempt:
                    if attempt.is_sure and attempt.outcome.state == "passed":
                        passed.add(same)
                    yield attempt


def _folder(work: Work, step: Step, invocation: Invocation) -> str:
    """Empty for the project's own."""
    folder = invocation.folder or last_name(str(step.input.get("workdir") or ""))
    return "" if not folder or (work.run.summary.project or "").endswith(f"/{folder}") else folder


def _was_stashed(work: Work, step: Step) -> bool:
    recent = work.run.steps[max(0, step.index - 6) : step.index]
    return any(one.kinds == ("stash",) for earlier in recent for one in work.script(earlier))


def _attempt(work: Work, step: Step, place: int, kind: str, is_sure: bool) -> Attempt:
    invocation, result = work.script(step)[place], result_of(work, step)
    invocation = replace(invocation, folder=_folder(work, step, invocation))
    if invocation.part and invocation.program in TASK_RUNNERS:  # it may show the whole command that it ran
        shown = (one for line in captures(ECHOED_COMMAND, result.output, 5) for one in work.known.runners.read(line))
        invocation = replace(invocation, part=next((one.part for one in shown if kind in one.kinds), invocation.part))
    return Attempt(work, step, place, invocation, result, outcome_of(work, step, place, kind), is_sure)


def _named(work: Work, step: Step, place: int, kind: str) -> Attempt | None:
    """A command whose name says that it runs this check, or every check."""
    invocation = work.script(step)[place]
    if kind not in invocation.kinds and (invocation.kinds != ("mixed",) or kind == "ci"):
        return None
    is_sure = (kind in invocation.kinds and not invocation.guessed) or _has_results(work, step, kind)
    return _attempt(work, step, place, kind, is_sure and not (invocation.guessed and _is_scratch(invocation)))


def _is_scratch(invocation: Invocation) -> bool:
    return any(word.startswith(SCRATCH) for word in invocation.words[:2])


def _implied(work: Work, step: Step, place: int, kind: str) -> Attempt | None:
    """A success that implies this one: compiled tests have been built, and a build has had its types checked."""
    invocation = work.script(step)[place]
    is_built = kind == "build" and "tests" in invocation.kinds and invocation.family not in INTERPRETED
    is_typed = kind == "types" and invocation.kinds in (("build",), ("lint",))
    if not (is_built or is_typed or (invocation.kinds == ("ci",) and kind != "ci")):
        return None
    attempt = _attempt(work, step, place, invocation.kinds[0], is_sure=is_built)
    return attempt if attempt.outcome.state == "passed" else None


def _may_run_checks(invocation: Invocation) -> bool:
    is_task = invocation.kinds in (("tests",), ("build",)) and invocation.program in TASK_RUNNERS
    return is_task or invocation.guessed or invocation.kinds in MAY_RUN_CHECKS


def _shown(work: Work, step: Step, place: int, kind: str) -> Attempt | None:
    """Some other command, whose output shows that it ran this check."""
    script = work.script(step)
    if kind == "ci" or any(kind in other.kinds for other in script):
        return None
    if not script[place].kinds and any(other.program in RELAYS for other in script):
        return None
    return _attempt(work, step, place, kind, True) if _has_results(work, step, kind) else None


def _has_results(work: Work, step: Step, kind: str) -> bool:
    outputs, output = work.known.outputs, result_of(work, step).output
    return bool(output) and (outputs.passes(kind, output) or bool(outputs.failure(kind, output)))


def standing_failure(kind: str, decided: list[Attempt]) -> Attempt | None:
    """An earlier failure that no later pass took in."""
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
        if (takes_in or one.invocation.part in ("--lf", "--last-failed")) and not differ(failure, one):
            return True
    if named := reruns_of(failure, passes):
        return any(all(reruns) for reruns in named)
    # Where the output names nothing, one part after another is taken to be the same work.
    return bool(part) and not any(differ(failure, one) for one in passes)


def reruns_of(failure: Attempt, passes: list[Attempt]) -> list[list[bool]]:
    """For the files that the failure names, and for the tests: whether each shows in one of the passes."""
    seen = "\n".join(f"{one.invocation.text}\n{one.result.output[-50_000:].decode(errors='ignore')}" for one in passes)
    folders = [word.removeprefix("./").rstrip("./") for one in passes for word in one.invocation.part.split()]
    places, names = (captures(pattern, failure.result.output, 50) for pattern in (FAILED_PLACES, FAILED_NAMES))
    by_place = [place.rpartition("/")[2] in seen or place.startswith((*filter(None, folders),)) for place in places]
    return list(filter(None, (by_place, [name.rpartition("::")[2] in seen for name in names])))


def differ(failure: Attempt, later: Attempt) -> bool:
    """Whether two commands are known to run different checks."""
    one, other = failure.invocation, later.invocation
    if one.family and other.family and one.family != other.family:
        return True
    if one.folder and other.folder and one.folder != other.folder:
        return True
    return one.suites != other.suites and not {"ci", "all"}.intersection(name_words(other.text))
