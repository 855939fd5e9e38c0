"""Works out what a step changed when blueclaw was killed before it could compare the workspace."""

import stat

from blueclaw.agent.snapshots.files import VersionReader
from blueclaw.agent.snapshots.start import changed_since, committed
from blueclaw.agent.snapshots.step import names_file
from blueclaw.agent.watching import walk
from blueclaw.agent.workspace import Workspace
from blueclaw.record.run import Run
from blueclaw.store.snapshots import ABSENT, Snapshots, Version, content_id

CLOCK_TICK = 20_000  # microseconds by which a file's time may lag


def recover_unfinished_scan(snapshots: Snapshots, crashed: Run, workspace: Workspace) -> None:
    """Give that step each path which has changed since it began, with the last version that the run knew of it."""
    run = crashed.summary.run_id
    found, start = snapshots.unfinished_scan(run), snapshots.start(run)
    if not (found and start):
        return
    number, step, began = found
    given = next((each.input for each in crashed.steps if each.id == step), {})
    known = start.files | {change.path: change.new for change in snapshots.changes(run) if change.new}
    now = changed_since(workspace, start.commit) if start.commit else [path for path, _ in walk(str(workspace.root))]
    reader, folders = VersionReader(workspace.root, snapshots), dict[str, bool]()
    with snapshots.transaction():
        for path in workspace.without_hidden({*known, *(now or ())}):
            stamp = reader.stamp(path, folders)
            if stamp and not stat.S_ISDIR(stamp.mode) and stamp.touched // 1000 < began - CLOCK_TICK:
                continue
            old = known.get(path, ABSENT)
            if path not in known and start.commit and (in_git := committed(workspace, start.commit, path)):
                old = Version(in_git[0], content_id(in_git[1]))
                snapshots.keep(content_id(in_git[1]), in_git[1])
            if old != reader.version(path, stamp, keep=False):
                snapshots.begin_change(run, step, path, old, began, uncertain=not names_file(given, path))
        snapshots.end_change(number, None)
