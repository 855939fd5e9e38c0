"""Describes a step in one line that begins with what tells it from its neighbours."""

import posixpath
import re
from collections.abc import Sequence

from blueclaw.record.run import Run, Step
from blueclaw.views import text

DETAIL_CHARACTERS = 160
NAMED_FILES = 3
NAMED_FOLDERS = 2
LEADING_ARGUMENTS = ("pattern", "query", "url", "question", "title", "subject", "description")
CHANGE_OF_FOLDER = re.compile(r"""\s*cd\s+("[^"]*"|'[^']*'|\S+)\s*(?:&&|;|\n)\s*(?=\S)""")


def step_detail(step: Step, run: Run) -> str:
    """Return a step's command, else its files by name, else its arguments. Paths start at the run's folder."""
    folder = (run.started.workspace or run.started.project or "").rstrip("/")
    command = step.command or step.input.get("command")
    if isinstance(command, str):
        detail = _command_detail(command[:2000], folder)
    elif not (paths := step.paths or _paths_among_arguments(step)):
        detail = _arguments_detail(step)
    elif step.kind == "edit" or step.changes:
        detail = text.joined([_file_names(paths, folder), _first_changed_line(step)])
    else:
        others = {name: value for name, value in step.input.items() if value not in paths}
        detail = text.joined([_file_names(paths, folder), text.arguments(others)])
    return _shortened(detail, folder)[:DETAIL_CHARACTERS]


def _paths_among_arguments(step: Step) -> list[str]:
    """Find a step's files in its arguments, for sources that do not name them. A search has none."""
    if "pattern" in step.input or "query" in step.input:
        return []
    return [value for name, value in step.input.items() if name.endswith("path") and isinstance(value, str)]


def _arguments_detail(step: Step) -> str:
    given = step.input
    if len(given) == 1 and isinstance(items := next(iter(given.values())), list) and items:
        given = items[0] if isinstance(items[0], dict) else given  # such as the first of several questions
    for leading in LEADING_ARGUMENTS:
        if isinstance(given.get(leading), str):
            others = {name: value for name, value in given.items() if name != leading and step.kind != "question"}
            return text.joined([given[leading][:2000], text.arguments(others)])
    return text.gist(given)


def _command_detail(command: str, folder: str) -> str:
    found = CHANGE_OF_FOLDER.match(command)
    if not found:
        return command
    rest, place = command[found.end() :], found[1].strip("\"'").rstrip("/")
    return rest if place == folder else f"{rest} (in {place})"


def _file_names(paths: Sequence[str], folder: str) -> str:
    if len(paths) == 1:
        parent, name = posixpath.split(_shortened(paths[0], folder))
        if parent.count("/") > NAMED_FOLDERS:
            parent = "/".join(["…", *parent.split("/")[-NAMED_FOLDERS:]])
        return f"{name} ({parent})" if parent and name else name or parent
    names = ", ".join(posixpath.basename(path) for path in paths[:NAMED_FILES])
    return f"{names} and {len(paths) - NAMED_FILES} more" if len(paths) > NAMED_FILES else names


def _first_changed_line(step: Step) -> str | None:
    diff = step.changes[0].diff if step.changes else None
    for sign in "+-":
        if found := re.search(rf"^[{sign}][ \t]*(\S.*)", diff or "", re.M):
            return f"{sign} {found[1]}"
    return None


def _shortened(detail: str, folder: str) -> str:
    return detail.replace(f"{folder}/", "") if folder else detail
