"""Takes back what a run did to the workspace's files, or what an undo did."""

import os
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.snapshots.files import VersionReader, write_versions
from blueclaw.agent.snapshots.recovery import recover_unfinished_scan
from blueclaw.agent.snapshots.rewind import commit_at
from blueclaw.agent.watching import FileStamp
from blueclaw.agent.workspace import Workspace
from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record import clock
from blueclaw.record.events import Noted
from blueclaw.record.run import Run
from blueclaw.record.writer import short_id
from blueclaw.store.snapshots import ABSENT, FOLDER, Action, Change, Snapshots, Version
from blueclaw.store.store import Store
from blueclaw.views.changes import UNCERTAIN, UndoShape

UNDO_NOTE, UNDO_PREFIX = "undo", "undo-"
NAMED_FILES = 20
CRASH_SLACK = 2 * clock.SECOND
CHANGED_SINCE, NOT_KEPT = "changed since", "too large to keep"


class UndoPlan(Struct, frozen=True):
    """The paths that an undo will write, each with its present version and the one that it gets."""

    action: Action
    title: str
    paths: dict[str, tuple[Version, Version]]
    left_alone: dict[str, str]
    head_moved: bool = False

    def shape(self, undo_id: str | None = None) -> UndoShape:
        """Describe the plan. Folders are listed only if nothing else changes."""
        files = {path: new for path, (old, new) in self.paths.items() if old.content or new.content}
        files = files or {f"{path}/": new for path, (_, new) in self.paths.items()}
        return UndoShape(
            undo_id=undo_id,
            run_id=self.action.run,
            title=self.title,
            workspace=_printable(str(self.action.workspace)),
            files={_printable(path): "restore" if new.mode else "remove" for path, new in sorted(files.items())},
            head_moved=self.head_moved,
            left_alone={_printable(path): why for path, why in sorted(self.left_alone.items())},
        )


def open_snapshots(store: Store, settings: Settings) -> Snapshots:
    """Open the files that are kept for this store's runs."""
    try:
        return Snapshots(settings.home, store.db.name)
    except sqlite3.Error as error:
        raise BlueclawError(f"Cannot read the kept files in {settings.home / FOLDER}: {error}.") from None


def plan_undo(
    store: Store,
    settings: Settings,
    reference: str | None,
    to_step: int | None = None,
    session_id: str | None = None,
    uncertain_too: bool = False,
) -> UndoPlan:
    """Work out how to take back a run or an undo, by default the latest in the conversation or the project.

    With `to_step`, the changes of that step and those before it stay. A file that another process may have
    written is overwritten or removed only with `uncertain_too`.
    """
    with closing(open_snapshots(store, settings)) as snapshots:
        action = _find(store, settings, snapshots, reference, session_id)
        if not action.workspace.is_dir():
            raise UsageError(f"Run {action.run} worked in {_printable(str(action.workspace))}, which is gone.")
        if action.id == action.run:
            plan, changes = _begin_for_run(store.run(action.run), settings, snapshots, action, to_step or 0)
        elif to_step is None:
            plan, changes = UndoPlan(action, f"the undo of run {action.run}", {}, {}), snapshots.changes(action.id)
        else:
            raise UsageError(f"The latest change is an undo, which has no steps. Name its run: {action.run}.")
        by_path: dict[str, list[Change]] = {}
        for change in changes:
            by_path.setdefault(change.path, []).append(change)
        reader, folders = VersionReader(action.workspace, snapshots), dict[str, bool]()
        for path, history in by_path.items():
            stamp = reader.stamp(path, folders)
            now = reader.version(path, stamp, keep=False)
            wanted, is_whole = _walk_back(history, now, _is_from_before_crash(snapshots, action, history[-1], stamp))
            if wanted != now and not (wanted.is_kept and now.is_kept):
                plan.left_alone[path] = NOT_KEPT
            elif wanted != now and now.content and not uncertain_too and any(change.uncertain for change in history):
                plan.left_alone[path] = UNCERTAIN
            elif wanted != now:
                plan.paths[path] = now, wanted
            if not is_whole and (now.content or history[0].old.content):
                between = "changed between two steps, so only the later ones are taken back"
                plan.left_alone[path] = between if path in plan.paths else CHANGED_SINCE
        _spare_folders_in_use(plan)
        return plan


def apply_undo(store: Store, settings: Settings, plan: UndoPlan) -> UndoShape:
    """Write the files, having kept what they hold now, and leave word for the model and on the run's record."""
    if not plan.paths:
        return plan.shape()
    undo = plan.action._replace(id=UNDO_PREFIX + short_id()[:8], end_mark=None)
    done = UndoPlan(plan.action, plan.title, {}, dict(plan.left_alone), plan.head_moved)
    with closing(open_snapshots(store, settings)) as snapshots:
        reader, numbers, folders = VersionReader(undo.workspace, snapshots), {}, dict[str, bool]()
        with snapshots.transaction():
            snapshots.add_action(undo)
            for path, (planned, wanted) in plan.paths.items():
                now = reader.version(path, reader.stamp(path, folders))
                if now == planned:
                    numbers[path] = snapshots.begin_change(undo.id, "", path, now)
                    snapshots.end_change(numbers[path], wanted)
                else:
                    done.left_alone[path] = CHANGED_SINCE if now.is_kept else NOT_KEPT
        failures = write_versions(undo.workspace, {path: plan.paths[path][1] for path in numbers}, snapshots.read)
        for path, why in failures.items():
            snapshots.end_change(numbers.pop(path), None)
            done.left_alone[path] = why
        done.paths.update({path: plan.paths[path] for path in numbers})
        shape = done.shape(undo.id if done.paths else None)
        if done.paths:
            notice = _notice(shape, is_redo=plan.action.id != plan.action.run)
            snapshots.set_notice(undo.id, f"[{notice} Read them again before you rely on them.]")
            note = Noted(at=clock.now(), id=undo.id, name=UNDO_NOTE, message=notice, attributes={"undo": undo.id})
            store.append({store.key_of(undo.run): [note]}, summarize=True)
    return shape


def _begin_for_run(
    run: Run, settings: Settings, snapshots: Snapshots, action: Action, to_step: int
) -> tuple[UndoPlan, list[Change]]:
    """Return an empty plan for a run, and the changes to take back."""
    if run.summary.status == "running":
        raise UsageError(f"Run {action.run} is still going. Stop it first.")
    if not 0 <= to_step <= len(run.steps):
        raise UsageError(f"--to takes 0 to {len(run.steps)}, the steps of run {action.run}.")
    if snapshots.unfinished_scan(action.run):
        with closing(Workspace(action.workspace, settings.project, settings.home)) as workspace:
            recover_unfinished_scan(snapshots, run, workspace)
    title = f"run {action.run} after step {to_step}" if to_step else f"run {action.run}"
    title += f" ({' '.join(run.summary.goal[:200].split())[:60]})"
    head_moved = commit_at(snapshots, run, to_step) != commit_at(snapshots, run, len(run.steps))
    staying = {step.id for step in run.steps[:to_step]}
    changes = [change for change in snapshots.changes(action.run) if change.step not in staying]
    return UndoPlan(action, title, {}, {}, head_moved), changes


def _find(
    store: Store, settings: Settings, snapshots: Snapshots, reference: str | None, session_id: str | None
) -> Action:
    if reference is None:
        if session_id:
            action, why = snapshots.latest_in_session(session_id), "This conversation has changed no file."
        else:
            action = snapshots.latest_in(settings.project, settings.workspace())
            why = "No run here has changed a file. For a run elsewhere, give its id."
        if action is None:
            raise UsageError(f"Nothing to undo. {why}")
        return action
    if reference.startswith(UNDO_PREFIX):
        if action := snapshots.action(reference):
            return action
        raise UsageError(f"No undo has the id {reference!r}.")
    run_id = store.run(reference).summary.run_id
    if action := snapshots.action(run_id):
        return action
    raise UsageError(
        f"No files are kept for run {run_id}. They are kept for the work of blueclaw's own agent, on the machine "
        f"where it ran, until newer runs need the room. `blueclaw trace changes {run_id}` shows what it changed."
    )


def _walk_back(history: list[Change], now: Version, trust_unfinished: bool) -> tuple[Version, bool]:
    """Return a path's version without these changes, as far as it is as they left it, and whether that is all."""
    version, has_matched = now, False
    for change in reversed(history):
        if version == change.new or (change.new is None and (trust_unfinished or has_matched)):
            version, has_matched = change.old, True
        elif has_matched:  # before a match, these may be steps that an earlier undo took back
            break
    return version, version == history[0].old


def _is_from_before_crash(snapshots: Snapshots, action: Action, change: Change, stamp: FileStamp | None) -> bool:
    """Say whether a file was last written while the step that blueclaw did not outlive was running."""
    if change.new or stamp is None:
        return True
    ended = 0
    with suppress(OSError):
        if snapshots.folder and action.end_mark:
            ended = (snapshots.folder / action.end_mark).stat().st_mtime_ns // 1000
    # Without the mark, as after a power cut, only the time of the step's write is known.
    return stamp.touched // 1000 <= (ended if ended >= change.at - 20_000 else change.at + CRASH_SLACK)


def _spare_folders_in_use(plan: UndoPlan) -> None:
    """Drop from the plan the removal of folders that hold anything else."""
    for path in sorted(plan.paths, reverse=True):
        now, wanted = plan.paths[path]
        if stat.S_ISDIR(now.mode) and wanted == ABSENT:
            with suppress(OSError):
                names = set(os.listdir(Path(plan.action.workspace, path))) - {"__pycache__"}
                if any(f"{path}/{name}" not in plan.paths for name in names):
                    del plan.paths[path]


def _notice(done: UndoShape, is_redo: bool) -> str:
    names = [f"{path} ({'restored' if how == 'restore' else 'removed'})" for path, how in done["files"].items()]
    more = f" and {len(names) - NAMED_FILES} more" if len(names) > NAMED_FILES else ""
    what = "took back an undo" if is_redo else f"undid the changes of {done['title']}"
    return f"The user {what}. These files changed: {', '.join(names[:NAMED_FILES])}{more}."


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
