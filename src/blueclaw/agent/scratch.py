"""A copy of a run's workspace to fork in, and how it differs from the workspace at a given step."""

import os
import shutil
import tempfile
from pathlib import Path

from blueclaw.agent.changes import UNWATCHED, ChangeWatcher, digest
from blueclaw.agent.workspace import Workspace
from blueclaw.errors import BlueclawError
from blueclaw.record.events import FileChange
from blueclaw.record.run import Run


def scratch_copy(workspace: Workspace | None) -> Path:
    """Leaves out what the agent could not read in the original."""
    copy = Path(tempfile.mkdtemp(prefix="blueclaw-fork-")).resolve() / "workspace"
    if workspace is None:
        copy.mkdir()
        return copy
    left_out = {*workspace.hidden(), copy.parent}

    def ignored(folder: str, names: list[str]) -> list[str]:
        paths = (Path(folder, name) for name in names)
        return [p.name for p in paths if p in left_out or not (p.is_symlink() or p.is_dir() or p.is_file())]

    try:
        shutil.copytree(workspace.root, copy, symlinks=True, ignore=ignored)
    except OSError as error:
        shutil.rmtree(copy.parent, ignore_errors=True)
        raise BlueclawError(f"Cannot copy {workspace.root}: {str(error)[:300]}") from None
    return copy


def drift(run: Run, at: int, root: Path) -> dict[str, str]:
    """The files that are no longer as they were after step `at`, and how."""
    moment = (run.steps[at - 1].end or run.last_seen) if at else run.summary.start
    known: dict[str, FileChange] = {change.path: change for step in run.steps[:at] for change in step.changes}
    later = {change.path: change for step in reversed(run.steps[at:]) for change in step.changes}
    existed = set(run.started.files or ()) | {path for path, change in later.items() if change.change != "created"}
    existed = (existed | known.keys()) - {path for path, change in known.items() if change.change == "deleted"}
    watcher = ChangeWatcher(root)
    present = {path for path, _ in watcher.look()}
    watcher.close()
    drifted = {path: "deleted since" for path in existed - present if not UNWATCHED & set(Path(path).parts)}
    for path in present:
        change = known.get(path)
        if path not in existed and (run.started.files is not None or change or path in later):
            drifted[path] = "created since"
        elif change and change.sha256:
            if digest(root / path) != change.sha256:
                drifted[path] = "changed since"
        elif path in later or os.lstat(root / path).st_ctime_ns // 1000 > moment:
            drifted[path] = "changed since" if path in existed else "created or changed since"
    return dict(sorted(drifted.items()))
