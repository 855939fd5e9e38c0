"""What a run left behind that people look it up by: the files that it changed and the commits that it made."""

import posixpath
import re

from blueclaw.record.run import Run

# git's own report: "[main 1a2b3c4] Subject", "[main (root-commit) 1a2b3c4] …" or "[detached HEAD 1a2b3c4] …".
COMMIT_REPORT = re.compile(r"^\[[^\]\n]{1,300} ([0-9a-f]{7,64})\] ", re.M)
COMMITS = re.compile(r"\bgit\b[^\n;|&]{0,300}\b(?:commit|cherry-pick|revert)\b")
SHOWS_HEAD = re.compile(r"\bgit (?:--no-pager )?(?:log|show|rev-parse)\b")
FIRST_HASH = re.compile(r"^(?:commit )?([0-9a-f]{7,64})\b", re.M)


def changed_files(run: Run) -> set[str]:
    """Their paths, absolute where the run says where it worked. A worktree's files go by both their paths."""
    started, paths = run.started, set[str]()
    folder = started.workspace or started.project or ""
    for step in run.steps:
        changed = [change.path for change in step.changes]
        if not changed and step.kind == "edit" and step.status == "success":
            changed = [*step.paths]
        paths.update(posixpath.normpath(posixpath.join(folder, path)) for path in changed)
    if started.worktree and started.repository:
        inside = [path for path in paths if path.startswith(f"{started.worktree}/")]
        paths.update(started.repository + path.removeprefix(started.worktree) for path in inside)
    return paths


def commits_made(run: Run) -> set[str]:
    """Their hashes, as git printed them. A quiet commit is known only if the same command went on to show it."""
    hashes: set[str] = set()
    for step in run.steps:
        command = step.command or step.input.get("command")
        if not (step.output and isinstance(command, str) and "git" in command and (made := COMMITS.search(command))):
            continue
        reported = COMMIT_REPORT.findall(step.output)
        is_quiet = not reported and step.may_have_succeeded and "nothing to commit" not in step.output
        if is_quiet and SHOWS_HEAD.search(command, made.end()) and not SHOWS_HEAD.search(command, 0, made.start()):
            reported = FIRST_HASH.findall(step.output)[:1]
        hashes.update(reported)
    return hashes
