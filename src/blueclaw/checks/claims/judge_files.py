"""The verdict on a claim that a file was written, changed or deleted."""

from fnmatch import fnmatchcase

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.outcomes import Outcome, tool_outcome
from blueclaw.checks.claims.outputs import FILE_ERROR, captures, plain
from blueclaw.checks.claims.work import Conversation, Edit, Work, remembered
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.findings import Finding
from blueclaw.record.run import Step

UNPREDICTABLE = ((), ("rewrites",), ("unstash",))


def judge_file(claim: Claim, conversation: Conversation) -> Finding | None:
    for work in conversation:
        failed: Edit | None = None
        undone: Edit | None = None
        for step in reversed(work.run.steps):
            for edit in reversed(work.edits(step)):
                if not _is_about(edit, claim.target):
                    continue
                state, why = _edit_outcome(work, edit)
                if state == "unknown":
                    return claim.finding("cannot_tell", f"{step.tool_name[:60]} {why}", work, (step.index,))
                if state != "passed":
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
    commands = (one for step, text in work.scripts if "git " in text or "gh " in text for one in work.script(step))
    reads_diff = any(one.program in ("git", "gh") and {"diff", "show", "log"} & {*one.words[1:4]} for one in commands)
    return reads_diff and not any(map(work.edits, work.run.steps))


def _is_about(edit: Edit, claimed: str) -> bool:
    path, claimed = _rooted(edit.path), _rooted(claimed)
    if path.endswith(claimed) or claimed.endswith(path) or f"{claimed}/" in path:
        return True
    if "..." in claimed:  # a path with its middle left out
        return path.endswith(claimed.rpartition("...")[2])
    if edit.change == "deleted" and f"{path}/" in claimed:
        return True
    is_glob = edit.by_shell and 0 < path.count("*") < 4
    return is_glob and fnmatchcase(claimed.rpartition("/")[2], path.rpartition("/")[2][:200])


def _rooted(path: str) -> str:
    return "/" + path.replace("\\", "/").removeprefix("./").removeprefix("~/").strip("/")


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
    is_watched = work.run.summary.source == OWN_SOURCE and not path.startswith(("/", "~"))
    name = path.rpartition("/")[2]
    return [
        step.index
        for step, text in work.scripts[after:]
        if step.status == "success"
        and (step.changes_partial or not (is_watched and step.sandbox))
        and (_may_write_anything(work, step) or (name in text and _may_make(work, step, name)))
    ]


@remembered
def _may_write_anything(work: Work, step: Step) -> bool:
    script = work.script(step)
    return any(one.kinds in UNPREDICTABLE or (one.kinds == ("files",) and "$" in one.text) for one in script)


def _may_make(work: Work, step: Step, name: str) -> bool:
    """As a compiler or a formatter does with a file that it is given."""
    return any(name in one.text and {"build", "format", "lint"} & {*one.kinds} for one in work.script(step))
