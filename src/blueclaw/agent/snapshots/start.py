"""The whole workspace as a run begins, kept cheaply: git's commit, and only the files that differ from it."""

import os
import stat
import time
from collections.abc import Iterable
from itertools import islice

from blueclaw.agent.snapshots.files import VersionReader, not_kept
from blueclaw.agent.watching import SETTLED_NS, UNWATCHED, FileStamp, walk
from blueclaw.agent.workspace import Workspace
from blueclaw.store.snapshots import Snapshots, Start, Version

MAX_PATHS = 20_000
MAX_NEW_FILES, MAX_NEW_BYTES = 5_000, 50_000_000
AT_ONCE = 200


class StartReader:
    """Reads the workspace at the start of each run. A file that has not changed since the last is not read again."""

    def __init__(self, workspace: Workspace, snapshots: Snapshots) -> None:
        self._workspace, self._snapshots = workspace, snapshots
        self._known: dict[str, tuple[FileStamp, Version]] = {}

    def read(self) -> Start | None:
        """Return the files as they are now, or None if too many of them are not in git."""
        commit, paths = uncommitted(self._workspace)
        return Start(commit, self.versions(paths)) if len(paths) <= MAX_PATHS else None

    def versions(self, paths: Iterable[str]) -> dict[str, Version]:
        """Keep these files, the smallest first, up to a limit. The user's secrets are left out."""
        root = self._workspace.root
        reader, folders = VersionReader(root, self._snapshots, MAX_NEW_BYTES), dict[str, bool]()
        stamps = {path: reader.stamp(path, folders) for path in self._workspace.without_hidden(paths)}
        versions, unread = {}, []
        for path, stamp in stamps.items():
            known_stamp, version = self._known.get(path, (None, None))
            if stamp is None or stat.S_ISDIR(stamp.mode):
                versions[path] = reader.version(path, stamp)
            elif version and known_stamp == stamp and self._snapshots.has(version.content or ""):
                versions[path] = version
            else:
                versions[path] = not_kept(stamp)
                unread.append((stamp.size, path, stamp))
        unread = sorted(unread)[:MAX_NEW_FILES]
        for first in range(0, len(unread), AT_ONCE):  # a step may be waiting to write
            with self._snapshots.transaction():
                for _, path, stamp in unread[first : first + AT_ONCE]:
                    versions[path] = reader.version(path, stamp)
                    if time.time_ns() - stamp.touched > SETTLED_NS:
                        self._known[path] = stamp, versions[path]
        return versions


def uncommitted(workspace: Workspace) -> tuple[str | None, list[str]]:
    """Return the commit that is checked out, and the paths that differ from it. Without git, that is all of them."""
    repository, root = workspace.repository, workspace.root
    status = repository.status(str(root)) if repository else None
    if not (status and status.commit):
        return None, [path for path, _ in islice(walk(str(root)), MAX_PATHS + 1)]
    paths = _from_workspace(workspace, status.paths)
    return status.commit, [path for path in paths if UNWATCHED.isdisjoint(path.split("/"))]


def changed_since(workspace: Workspace, commit: str) -> set[str] | None:
    """Return the paths that may differ from an earlier commit, or None if git cannot say."""
    latest, paths = uncommitted(workspace)
    if not (workspace.repository and latest):
        return None
    options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules")
    between = workspace.repository.run("diff-tree", *options, commit, latest)
    if between is None:
        return None
    return {*paths, *_from_workspace(workspace, filter(None, os.fsdecode(between).split("\0")))}


def _from_workspace(workspace: Workspace, paths: Iterable[str]) -> list[str]:
    """Turn paths from the repository's root into paths from the workspace's."""
    prefix = "" if workspace.root == workspace.top else f"{workspace.root.relative_to(workspace.top)}/"
    return [path.removeprefix(prefix).rstrip("/") for path in paths if path.startswith(prefix)]


def committed(workspace: Workspace, commit: str, path: str) -> tuple[int, bytes] | None:
    """Return a file's mode and its content in a commit, with the line endings that a checkout would give it."""
    repository = workspace.repository
    assert repository
    name = os.path.relpath(workspace.root / path, repository.root)
    entry = (repository.run("ls-tree", "-z", commit, "--", name) or b"").split()
    if entry[1:2] != [b"blob"]:
        return None
    data = repository.run("cat-file", "--filters", f"--path={name}", entry[2].decode())
    mode = int(entry[0], 8)
    return None if data is None else (mode | 0o777 if stat.S_ISLNK(mode) else mode, data)
