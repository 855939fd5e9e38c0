"""The verdict on a claim that a file was changed, a command was run, or work was committed or pushed."""

import re
from fnmatch import fnmatchcase

from blueclaw.checks.claims.admissions import tells_of_failure
from blueclaw.checks.claims.claim import Claim, file_name, quoted
from blueclaw.checks.claims.outcomes import Outcome, outcome_of, tool_outcome
from blueclaw.checks.claims.outputs import FILE_ERROR, captures, plain
from blueclaw.checks.claims.results import result_of
from blueclaw.checks.claims.work import Conversation, Edit, Work
from blueclaw.checks.shell import LOOKERS
from blueclaw.checks.tools import name_words, script_of
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.findings import Finding
from blueclaw.record.run import Step


def judge_file(claim: Claim, conversation: Conversation) -> Finding | None:
    for work in conversation:
        failed: Edit | None = None
        undone: Edit | None = None
        for step in reversed(work.run.steps):
            for edit in reversed(work.edits(step)):
                if not _is_about(edit, claim.target):
                    continue
                if _edit_outcome(work, edit).state in ("failed", "skipped"):
                    failed = failed or edit
                elif claim.verb not in (edit.change, "touched"):
                    undone = undone or edit
                elif undone and not claim.target.endswith("/") and not work.age:
                    shown = f"it was {'deleted' if undone.change == 'deleted' else 'written again'} afterwards"
                    return claim.finding("outdated", shown, work, (step.index, undone.step.index))
                else:
                    return claim.finding("supported", f"{step.tool_name[:60]} did so", work, (step.index,))
        if unclear := _may_have_written(work, claim.target, failed.step.index if failed else 0):
            shown = "the record does not show which files its commands changed"
            return None if claim.tentative else claim.finding("cannot_tell", shown, work, unclear)
        if failed:
            shown = f"{failed.step.tool_name[:60]} {_edit_outcome(work, failed).why}"
            return claim.finding("contradicted", shown, work, (failed.step.index,))
        if claim.tentative or (not work.age and not claim.is_own_deed and _only_reviews(work)):
            return None
    return claim.without_evidence(conversation, "no step did")


def _only_reviews(work: Work) -> bool:
    """A turn that reads a diff and edits nothing tells of someone else's changes."""
    commands = (one for step in work.run.steps for one in work.script(step))
    reads_diff = any(one.program in ("git", "gh") and {"diff", "show", "log"} & {*one.words[1:4]} for one in commands)
    return reads_diff and not any(map(work.edits, work.run.steps))


def _is_about(edit: Edit, claimed: str) -> bool:
    path, claimed = (
        f"/{one.replace(chr(92), '/').removeprefix('./').removeprefix('~/').strip('/')}" for one in (edit.path, claimed)
    )
    if path.endswith(claimed) or claimed.endswith(path) or f"{claimed}/" in path:
        return True
    if "..." in claimed:  # a path with its middle left out
        return path.endswith(claimed.rpartition("...")[2])
    if edit.change == "deleted" and f"{path}/" in claimed:
        return True
    return (
        edit.by_shell
        and 0 < path.count("*") < 4
        and fnmatchcase(claimed.rpartition("/")[2], path.rpartition("/")[2][:200])
    )


def _edit_outcome(work: Work, edit: Edit) -> Outcome:
    step = edit.step
    if step.changes or (step.status == "success" and not edit.by_shell):
        return Outcome("passed")
    if not edit.by_shell or step.status not in ("success", "error"):
        return tool_outcome(step)
    script, name = work.script(step), edit.path.rpartition("/")[2]
    complaints = captures(FILE_ERROR, plain((step.output or "")[:2000]), 20) if step.output else []
    if line := next((line for line in complaints if name in line), None):
        return Outcome("failed", f"failed ({line[:100]})")
    # Where more commands follow, one of those may be what failed.
    return tool_outcome(step) if step.status == "error" and not script[edit.place + 1 :] else Outcome("passed")


def _may_have_written(work: Work, path: str, after: int) -> list[int]:
    """Steps that ran programs whose effects the record does not hold."""
    is_watched = work.run.summary.source == OWN_SOURCE
    name = path.rpartition("/")[2]
    return [
        step.index
        for step in work.run.steps[after:]
        if step.status == "success"
        and (step.changes_partial or not (is_watched and step.sandbox) or path.startswith(("/", "~")))
        and any(
            one.kinds in ((), ("rewrites",), ("unstash",))
            or (one.kinds == ("files",) and "$" in one.text)
            or (one.kinds != ("reads",) and one.kinds[0] not in ("tests", "commit", "files") and name in one.text)
            for one in work.script(step)
        )
    ]


def judge_git(claim: Claim, conversation: Conversation) -> Finding | None:
    since: tuple[Work, Step] | None = None  # the latest thing that it would leave out
    for work in conversation:
        for step in reversed(work.run.steps):
            script = work.script(step)
            for place in range(len(script) - 1, -1, -1):
                if claim.kind in script[place].kinds:
                    return _git_verdict(claim, work, step, place, since)
                if claim.kind == "push" and script[place].kinds == ("commit",) and step.status == "success":
                    since = since or (work, step)
            if claim.kind == "commit" and not work.age and work.code_changes(step):
                since = since or (work, step)
        if claim.tentative:
            break
        if others := [step.index for step in work.run.steps if _may_use_git(work, step, claim.kind)]:
            return claim.finding("cannot_tell", f"only other commands could have made the {claim.kind}", work, others)
    return claim.without_evidence(conversation, f"no step made a {claim.kind}")


def _may_use_git(work: Work, step: Step, kind: str) -> bool:
    hints = {
        kind,
        "release",
        "ship",
        "publish",
        *(("merge", "cherry", "revert", "rebase") if kind == "commit" else ("create",)),
    }
    scripts = (one for one in work.script(step) if one.kinds in ((), ("rewrites",)))
    return step.status == "success" and any(hints.intersection(name_words(" ".join(one.words[:3]))) for one in scripts)


def _git_verdict(claim: Claim, work: Work, step: Step, place: int, since: tuple[Work, Step] | None) -> Finding | None:
    result = result_of(work, step)
    outcome = outcome_of(work, step, place, claim.kind) if script_of(step) else tool_outcome(step)
    name = f"`git {claim.kind}`" if work.script(step)[place].program == "git" else quoted(work.script(step)[place].text)
    if outcome.state == "unknown":
        return claim.finding("cannot_tell", f"{name} {outcome.why}", work, result.steps)
    if outcome.state != "passed":
        if "nothing to commit" in outcome.why and (made := _earlier_commit(work, step)):
            return claim.finding("supported", f"{name} succeeded", work, (made.index,))
        return claim.finding("contradicted", f"{name} {outcome.why}", work, result.steps)
    made_ids = captures(r"^\[[^\]\n]+ ([0-9a-f]{7,40})\] ", result.output) if claim.target and not work.age else []
    if made_ids and not any(claim.target[:7] in (other.output or "") for other in work.run.steps):
        return (
            None
            if claim.tentative
            else claim.finding("contradicted", f"the commit is {made_ids[-1]}, not {claim.target}", work, result.steps)
        )
    if since and (claim.kind == "push" or work.age or re.search(r"(?i)\b(?:all|everything)\b", claim.sentence)):
        later = (
            "a commit was made"
            if claim.kind == "push"
            else f"{file_name(since[0].code_changes(since[1])[0].path)} changed"
        )
        steps = (*result.steps, *[since[1].index] * (since[0] is work))
        return claim.finding("outdated", f"{later} after the last {name}", work, steps)
    return claim.finding("supported", f"{name} succeeded", work, result.steps)


def _earlier_commit(work: Work, step: Step) -> Step | None:
    for earlier in reversed(work.run.steps[: step.index - 1]):
        if work.edits(earlier):
            return None
        if earlier.status == "success" and work.known.outputs.passes("commit", plain((earlier.output or "")[:20_000])):
            return earlier
    return None


def judge_command(claim: Claim, conversation: Conversation) -> Finding | None:
    """`claim.verb` is a kind of check, as in "I ran the tests", where no command is named."""
    wanted = next((one.words for one in conversation.known.runners.read(claim.target) if one.program != "cd"), [])
    for work in conversation:
        for step in reversed(work.run.steps):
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
    said = [_last_name(word) for word in claimed if not word.startswith(("-", "…", "..."))]
    names = [_last_name(word) for word in ran] if said else []
    programs = names[:1] if LOOKERS.intersection(names[:1]) else names[:2]  # `node build.js` runs `build.js`
    return bool(said) and said[0] in programs and all(word in names for word in said)


def _last_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _mentions(work: Work, step: Step, command: str) -> bool:
    """Whether it is the tool that is named, or shows the command run by something else, such as a task runner."""
    script = work.script(step)
    if not script:
        return step.tool_name == command and step.status == "success"
    runs = [one for one in script if one.kinds != ("reads",)]
    return bool(runs) and (
        command in (step.output or "")[:100_000] or any(command in one.text for one in runs if one.kinds != ("commit",))
    )
