"""Follows a conversation's changes to the workspace, step by step."""

import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path

from blueclaw.agent.snapshots.files import not_kept
from blueclaw.agent.snapshots.start import MAX_NEW_FILES, StartReader, committed, uncommitted
from blueclaw.agent.snapshots.step import StepChanges, names_file
from blueclaw.agent.watching import FileStamp, FolderWatcher
from blueclaw.agent.workspace import Workspace
from blueclaw.errors import BlueclawError, Warn
from blueclaw.record.messages import Json
from blueclaw.record.writer import short_id
from blueclaw.store.snapshots import ABSENT, Action, Snapshots, Version, content_id
from blueclaw.store.store import Store


class ChangeTracker:
    """Gives each step its `StepChanges`. Where changes are not `lasting`, they serve only for diffs."""

    def __init__(self, workspace: Workspace, store: Store, lasting: bool, warn: Warn) -> None:
        self._workspace, self._store, self._warn = workspace, store, warn
        self._steps: dict[str, StepChanges] = {}
        self._scanner: _Scanner | None = None
        self._background, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self.end_mark: Path | None = None
        try:
            self.snapshots = Snapshots(workspace.data_home if lasting else None, store.db.name)
            if self.snapshots.folder:
                self.end_mark = self.snapshots.folder / f"ended-{short_id()}"
                self.end_mark.touch()
        except (sqlite3.Error, OSError, BlueclawError) as error:
            warn(f"Changes cannot be kept for undo: {error}. Look at {workspace.data_home / 'snapshots'}.")
            self.snapshots = Snapshots(None)
        self._starts = StartReader(workspace, self.snapshots)
        if store.db.is_shared and self.snapshots.folder:
            self._background.submit(self._forget_purged_elsewhere)

    def begin_run(self, run: str, session: str) -> None:
        """Keep the workspace as it is now. No step waits for that, since each keeps the files that it writes."""
        if self.snapshots.folder:
            mark = self.end_mark.name if self.end_mark else None
            project = None if self._workspace.copy_of else self._workspace.project
            with suppress(sqlite3.Error):  # the first step that writes will warn
                self.snapshots.add_action(Action(run, run, session, self._workspace.root, project, mark))
            self._background.submit(self._keep_start, run)

    def begin_step(self, run: str, step: str) -> StepChanges:
        """Return the object that notes a step's writes. `of` gives it again until `end_step`."""
        self._steps[step] = self.for_background(run, step)
        return self._steps[step]

    def for_background(self, run: str, step: str) -> StepChanges:
        """Return such an object for a command that goes on after its step."""
        return StepChanges(self._workspace, self.snapshots, run, step, self._store.redactor.text, self._warn)

    def of(self, step: str) -> StepChanges:
        """Return the changes of a step that is running."""
        return self._steps[step]

    def end_step(self, step: str) -> None:
        """Let go of a step."""
        del self._steps[step]

    def before_unreported_writes(self, changes: StepChanges) -> None:
        """Look at every file, ahead of a step whose writes nothing reports."""
        with self._lock, suppress(sqlite3.Error):
            self._scanner = self._scanner or _Scanner(self._workspace, self.snapshots)
            self._scanner.catch_up()
            self._background.submit(changes.begin_scan).result()  # after the run's start is kept

    def after_unreported_writes(self, changes: StepChanges, given: Json) -> None:
        """Give a step all that has changed since. It is certain only of the files that its input, `given`, names."""
        with self._lock, suppress(sqlite3.Error):
            if self._scanner:
                for path, old, stamp in self._scanner.changed():
                    changes.after_write(path, old, stamp, uncertain=not names_file(given, path))
                return
        changes.before_write(None)

    def note_commit(self, run: str, step: str) -> None:
        """Note the commit that is checked out, after a step that may have moved it."""
        repository = self._workspace.repository
        if self.snapshots.folder and repository and (commit := repository.run("rev-parse", "--verify", "HEAD")):
            with suppress(sqlite3.Error):
                self.snapshots.add_commit(run, step, commit.decode().strip())

    def close(self) -> None:
        """Wait for what is still being kept."""
        self._background.shutdown()
        if self._scanner:
            self._scanner.watcher.close()
        if self.end_mark:
            self.end_mark.unlink(missing_ok=True)
        self.snapshots.close()

    def _keep_start(self, run: str) -> None:
        if self.snapshots.room(keeping=run) and (start := self._starts.read()):
            self.snapshots.set_start(run, start)

    def _forget_purged_elsewhere(self) -> None:
        """Delete the files kept for runs that another machine has purged from the team's store."""
        kept = self.snapshots.runs()
        with suppress(BlueclawError):
            present = self._store.db.column("SELECT run_id FROM runs WHERE run_id IN ?", (kept,)) if kept else []
            if gone := set(kept) - set(present):
                self.snapshots.forget(gone)


class _Scanner:
    """Finds changes by comparing listings. It must know each file's content beforehand, or find it in git."""

    def __init__(self, workspace: Workspace, snapshots: Snapshots) -> None:
        self._workspace, self._snapshots = workspace, snapshots
        self._reader = StartReader(workspace, snapshots)
        self.watcher = FolderWatcher(str(workspace.root))
        self.watcher.look()
        self._commit, differing = uncommitted(workspace)
        self._known = self._reader.versions(differing)
        if len(self.watcher.files) <= MAX_NEW_FILES or not self._commit:
            self._known |= self._reader.versions(islice(self.watcher.files.keys() - self._known, MAX_NEW_FILES))
        self._stale: set[str] = set()

    def catch_up(self) -> None:
        self._known |= self._reader.versions(self._stale | self.watcher.look().keys())
        self._stale = set()

    def changed(self) -> list[tuple[str, Version, FileStamp | None]]:
        found = self.watcher.look()
        self._stale |= found.keys()
        # A new .env file is hidden until it is known to be the step's own.
        paths = {*self._workspace.without_hidden(found), *(path for path in found if found[path] is None)}
        return [(path, self._old_version(path, found[path]), found[path]) for path in paths]

    def _old_version(self, path: str, stamp: FileStamp | None) -> Version:
        if stamp is None:
            return ABSENT
        if stat.S_ISDIR(stamp.mode):
            return Version(stamp.mode)
        if path in self._known:
            return self._known[path]
        _, data = (self._commit and committed(self._workspace, self._commit, path)) or (0, None)
        if data is None or len(data) != stamp.size:  # ignored, or changed by a filter on its way into git
            return not_kept(stamp)
        self._snapshots.keep(content_id(data), data)
        return Version(stamp.mode, content_id(data))
