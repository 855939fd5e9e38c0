"""What a run or a conversation did to files, and what an undo does."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypedDict

from blueclaw.diffs import added_and_removed, combined
from blueclaw.record.events import OWN_SOURCE, FileChange
from blueclaw.record.run import Run
from blueclaw.views import text

SHORT_DIFF_FILES, SHORT_DIFF_LINES = 5, 12
NAMED_FILES = 40
LONGEST_LINE = 2000
LINE_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
UNCERTAIN = "you or another program may have changed it"  # why an undo leaves a file alone

ChangeKind = Literal["created", "changed", "deleted"]


class EditShape(TypedDict):
    """A step that changed a file."""

    run_id: str
    step: int


class ChangedFile(TypedDict):
    """All that the steps did to one file. The counts and `diff` are None where the record lacks its text."""

    path: str
    change: ChangeKind
    added: int | None
    removed: int | None
    steps: list[int]
    edits: list[EditShape]
    uncertain: bool  # it changed while a step ran, but another process may have written it
    diff: str | None


class UndoShape(TypedDict):
    """What an undo will do, or has done."""

    undo_id: str | None  # None until it is done
    run_id: str
    title: str
    workspace: str
    files: dict[str, Literal["restore", "remove"]]
    left_alone: dict[str, str]  # why, by path
    head_moved: bool  # the steps made commits or changed the branch, which an undo leaves as it is


def changes_by_path(runs: Sequence[Run]) -> dict[str, list[tuple[EditShape, FileChange]]]:
    """Gather the changes of some runs, oldest first, by file. One that was made and removed again is left out."""
    by_path: dict[str, list[tuple[EditShape, FileChange]]] = {}
    for run in runs:
        folder = f"{(run.started.workspace or run.started.project or '').rstrip('/')}/"
        for step in run.steps:
            for change in step.changes:
                path = change.path if folder == "/" else change.path.removeprefix(folder)
                by_path.setdefault(path, []).append((EditShape(run_id=run.summary.run_id, step=step.index), change))
    return {
        path: edits
        for path, edits in by_path.items()
        if (edits[0][1].change, edits[-1][1].change) != ("created", "deleted")
    }


def changes_shape(runs: Sequence[Run]) -> list[ChangedFile]:
    """Shape what some runs, oldest first, did to each file."""
    return [
        _changed_file(path, [edit for edit, _ in history], [change for _, change in history])
        for path, history in sorted(changes_by_path(runs).items())
    ]


def gaps_in_changes(runs: Sequence[Run]) -> Iterator[str]:
    """Say why these runs may have changed more than their records list."""
    if any(step.changes_partial for run in runs for step in run.steps):
        yield "A step changed more files than its record lists."
    for run in runs:
        if run.summary.source == OWN_SOURCE and run.summary.status == "crashed" and run.steps and not run.steps[-1].end:
            undo = f"blueclaw undo {run.summary.run_id}"
            yield f"Step {len(run.steps)} never ended, so its changes are not listed. `{undo}` names the files."
    others = [run for run in runs if run.summary.source != OWN_SOURCE]
    if any(step.kind == "command" for run in others for step in run.steps):
        yield f"The record of {others[0].summary.source} may lack the files that its shell commands changed."


def _changed_file(path: str, edits: list[EditShape], changes: list[FileChange]) -> ChangedFile:
    change: ChangeKind = "changed"
    if changes[-1].change == "deleted":
        change = "deleted"
    elif changes[0].change == "created":
        change = "created"
    known = [each.diff for each in changes if each.diff is not None]
    diff = added = removed = None
    if known:
        diff = combined(known)
        if len(known) == len(changes):
            added, removed = added_and_removed(diff)
    if diff:
        old = "/dev/null" if change == "created" else _header_name("a", path)
        new = "/dev/null" if change == "deleted" else _header_name("b", path)
        diff = f"--- {old}\n+++ {new}\n{diff}"
    return ChangedFile(
        path=path,
        change=change,
        added=added,
        removed=removed,
        steps=[edit["step"] for edit in edits],
        edits=edits,
        uncertain=all(each.uncertain for each in changes),
        diff=diff,
    )


def _header_name(side: str, path: str) -> str:
    name = f"{side}/{path.lstrip('/')}"
    return name if name.isprintable() else text.as_json(name)


def changes_lines(files: list[ChangedFile], diffs: bool = True) -> Iterator[str]:
    """Show each file with the steps that changed it and its diff, then the totals."""
    if not files:
        yield "The record has no change to a file."
        return
    several_runs = len({edit["run_id"] for file in files for edit in file["edits"]}) > 1
    for file in files:
        about = [_counts(file["added"], file["removed"]), _steps(file["edits"], several_runs)]
        if file["uncertain"]:
            about.append("perhaps by another process")
        name = text.paint(text.fit(file["path"], LONGEST_LINE), "bold")
        yield f"{name}  {file['change']}  {text.paint(text.safe(text.joined(about)), 'dim')}"
        if not diffs:
            continue
        if file["diff"]:
            yield from _diff_lines(file["diff"].split("\n", 2)[2], LONGEST_LINE)
        elif file["diff"] == "" and file["change"] == "changed":
            yield text.paint("No line differs: only its mode or a secret changed, or the edits cancel out.", "dim")
        if file["added"] is None:
            yield text.paint(f"The record lacks the text of {'some edits' if file['diff'] else 'this file'}.", "dim")
        yield ""
    added, removed = sum(file["added"] or 0 for file in files), sum(file["removed"] or 0 for file in files)
    yield text.joined([text.count(len(files), "file"), _counts(added, removed) if added or removed else None])


def short_diff_lines(changes: Iterable[FileChange], indent: str = "  ") -> Iterator[str]:
    """Show the first lines that one step changed, for someone who is watching."""
    changes, room = list(changes), text.width() - len(indent)
    for change in changes[:SHORT_DIFF_FILES]:
        counts = _counts(*added_and_removed(change.diff)) if change.diff else None
        yield indent + text.paint(text.fit(text.joined([f"{change.path} {change.change}", counts]), room), "dim")
        edited = [line for line in (change.diff or "").split("\n") if line.startswith(("+", "-"))]
        if change.change == "deleted":
            continue
        shown = max(4, SHORT_DIFF_LINES // len(changes))
        yield from (indent + line for line in _diff_lines("\n".join(edited[:shown]), room))
        if len(edited) > shown:
            yield indent + text.paint(f"… {text.count(len(edited) - shown, 'more line')}", "dim")
    if len(changes) > SHORT_DIFF_FILES:
        yield indent + text.paint(f"… {text.count(len(changes) - SHORT_DIFF_FILES, 'more file')}", "dim")


def undo_lines(undo: UndoShape) -> Iterator[str]:
    """Show the files that an undo puts back, and name each one that it leaves alone."""
    is_done = undo["undo_id"] is not None
    words = {"restore": "restored", "remove": "removed"} if is_done else {}
    if undo["files"]:
        yield from text.wrapped(f"{'Undid' if is_done else 'To undo'} {undo['title']}, in {undo['workspace']}:")
    else:
        why = ":" if undo["left_alone"] else ": its files are as they were before it."
        yield from text.wrapped(f"Nothing was undone of {undo['title']}{why}")
    for path, action in list(undo["files"].items())[:NAMED_FILES]:
        yield f"  {words.get(action, action):<10}  {text.fit(path, LONGEST_LINE)}"
    if len(undo["files"]) > NAMED_FILES:
        yield f"  … {text.count(len(undo['files']) - NAMED_FILES, 'more file')}"
    for path, reason in undo["left_alone"].items():
        yield text.paint(f"  left alone  {text.fit(f'{path}: {reason}', LONGEST_LINE)}", "yellow")
    if UNCERTAIN in undo["left_alone"].values():
        yield from text.wrapped(f"To take back those too: blueclaw undo {undo['run_id']} --all")
    if undo["head_moved"]:
        yield from text.wrapped(
            "The run also made commits or changed the branch. That stays: see `git reflog`.", style="yellow"
        )
    if is_done:
        yield text.paint(f"To take this back: blueclaw undo {undo['undo_id']}", "dim")


def _diff_lines(hunks: str, room: int) -> Iterator[str]:
    for line in hunks.rstrip("\n").split("\n") if hunks else ():
        shown = text.cut(line.removesuffix("\r").expandtabs(4), room)
        yield text.paint(shown, LINE_STYLES.get(line[:1], ""))


def _counts(added: int | None, removed: int | None) -> str | None:
    return None if added is None or removed is None else f"+{added:,} -{removed:,}"


def _steps(edits: list[EditShape], with_runs: bool) -> str:
    by_run: dict[str, list[str]] = {}
    for edit in edits:
        by_run.setdefault(edit["run_id"], []).append(str(edit["step"]))
    parts = []
    for run_id, steps in by_run.items():
        listed = f"{'step' if len(steps) == 1 else 'steps'} {', '.join(steps)}"
        parts.append(f"{run_id} {listed}" if with_runs else listed)
    return "; ".join(parts)
