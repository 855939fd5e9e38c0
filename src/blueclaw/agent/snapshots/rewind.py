"""Brings a copy of a workspace to the files that it had at a step of a run."""

import hashlib
import os
import tempfile
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from blueclaw.agent.snapshots.files import VersionReader, not_kept, write_versions
from blueclaw.agent.snapshots.start import changed_since
from blueclaw.agent.watching import UNWATCHED, walk
from blueclaw.agent.workspace import Workspace
from blueclaw.record.run import Run
from blueclaw.store.snapshots import ABSENT, Snapshots, Start


def rewind(
    snapshots: Snapshots, run: Run, at: int, source: Workspace | None, target: Path, is_copy: bool
) -> dict[str, str]:
    """Give `target` the files of after step `at`, and return why, for those where that failed.

    `target` is a copy of `source` as it is now, or else empty.
    """
    run_id, done = run.summary.run_id, {step.id for step in run.steps[:at]}
    start, changes = snapshots.start(run_id), snapshots.changes(run_id)
    wanted = dict(start.files) if start else {}
    # What the steps kept is exact, and includes the files that git ignores.
    wanted |= {change.path: change.old for change in reversed(changes)}
    wanted |= {change.path: change.new for change in changes if change.step in done and change.new}
    failures: dict[str, str] = {}
    if start:
        added_since = _restore_commit(start, source, target, is_copy, wanted.keys())
        if added_since is None:
            failures["."] = f"the commit {start.commit}, at which the run began, is not here"
        wanted = dict.fromkeys(added_since or (), ABSENT) | wanted
    else:
        found = drift(run, at, target) if is_copy else {".": "too many of the run's files were outside git"}
        failures = {path: how for path, how in found.items() if path not in wanted}
    for step in run.steps[at:]:
        if step.recorded:  # the run is a fork that began after this step
            failures |= {change.path: "changed since" for change in step.changes}
    if source and is_copy:
        reader, folders = VersionReader(source.root, snapshots), dict[str, bool]()
        now = {path: reader.version(path, reader.stamp(path, folders), keep=False) for path in wanted}
        # A file that was too large to keep can still be told to be the same.
        same = {path for path in wanted if (stamp := reader.stamp(path)) and wanted[path] == not_kept(stamp)}
        wanted = {path: version for path, version in wanted.items() if version != now[path] and path not in same}
    for path, why in write_versions(target, wanted, snapshots.read).items():
        if not (target / path).is_dir():
            failures[path] = why
    return dict(sorted(failures.items()))


def commit_at(snapshots: Snapshots, run: Run, at: int) -> str | None:
    """Return the commit that was checked out after a step."""
    start, commits = snapshots.start(run.summary.run_id), snapshots.commits(run.summary.run_id)
    noted = [commits[step.id] for step in run.steps[:at] if step.id in commits]
    if noted:
        return noted[-1]
    return start.commit if start else None


def drift(run: Run, at: int, root: Path) -> dict[str, str]:
    """Tell from the record alone which files are no longer as they were after step `at`, and how."""
    moment = (run.steps[at - 1].end or run.last_seen) if at else run.summary.start
    known = {change.path: change for step in run.steps[:at] for change in step.changes}
    later = {change.path: change for step in reversed(run.steps[at:]) for change in step.changes}
    existed = set(run.started.files or ()) | {path for path, change in later.items() if change.change != "created"}
    existed = (existed | known.keys()) - {path for path, change in known.items() if change.change == "deleted"}
    present = {path for path, entry in walk(str(root)) if not entry.is_dir(follow_symlinks=False)}
    drifted = {path: "deleted since" for path in existed - present if UNWATCHED.isdisjoint(path.split("/"))}
    for path in present:
        change = known.get(path)
        if path not in existed and (run.started.files is not None or change or path in later):
            drifted[path] = "created since"
        elif change and change.sha256:
            if _sha256(root / path) != change.sha256:
                drifted[path] = "changed since"
        elif path in later or os.lstat(root / path).st_mtime_ns // 1000 > moment:
            drifted[path] = "changed since" if path in existed else "created or changed since"
    return dict(sorted(drifted.items()))


def _restore_commit(
    start: Start, source: Workspace | None, target: Path, is_copy: bool, known: Set[str]
) -> set[str] | None:
    """Write the files that the start's commit has and `target` lacks, apart from the `known` ones.

    Returns the paths that the commit does not have, or None if the commit is gone.
    """
    if not start.commit:
        return {path for path, _ in walk(str(target))}
    if not (source and source.repository):
        return None
    if not is_copy:
        return None if _check_out(source, start.commit, None, target) is None else set()
    differing = changed_since(source, start.commit)
    if differing is None:
        return None
    differing -= known
    written = _check_out(source, start.commit, differing, target) if differing else set()
    return None if written is None else differing - written


def _check_out(source: Workspace, commit: str, paths: set[str] | None, target: Path) -> set[str] | None:
    """Write those of the paths that a commit has, or all its files, and return them. The user's index is not used."""
    repository = source.repository
    if repository is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "index")
        tree = commit if source.root == source.top else f"{commit}:{source.root.relative_to(source.top)}"
        if repository.run("read-tree", tree, index=index) is None:
            return None
        found = set(filter(None, os.fsdecode(repository.run("ls-files", "-z", index=index) or b"").split("\0")))
        found = found if paths is None else found & paths
        listed = b"".join(os.fsencode(path) + b"\0" for path in found)
        into = replace(repository, root=target)
        done = into.run("checkout-index", "--force", "-z", "--stdin", index=index, given=listed)
    return None if done is None else found


def _sha256(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None
