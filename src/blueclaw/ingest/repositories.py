"""Gives each imported run its repository, so that worktrees and subfolders are one project.

Git's own files tell while the folder exists. Once it is gone there is only its path, and the checkouts that other
conversations began in.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property

from msgspec.structs import replace

from blueclaw.checkouts import Checkout, checkout_of
from blueclaw.record.events import Batch, RunStarted

HOME = r"(?:/(?:Users|home)/[^/]+|/root|)"
# Where tools put worktrees: inside the repository or beside it, ...
NEAR = rf"(?!{HOME}/\.(?:\w+/)?worktrees/)(.+?)(?:/\.\w+/worktrees|/\.(?:work)?trees|(?<!/)[._-]+worktrees)/[^/]+"
# ... or in a folder of their own, under the repository's name.
APART = r"(.*?/\.codex/worktrees)/[^/]+/([^/]+)|(.*?/(?:\.?worktrees?|conductor/workspaces))/([^/]+)(?:/[^/]+)?"


class Repositories:
    """Locates the runs of one import."""

    def __init__(self, find_checkouts: Callable[[], Iterable[str]]) -> None:
        """`find_checkouts` gives the folders in repositories that conversations began in. It is seldom called."""
        self._find_checkouts = find_checkouts
        self._found: dict[tuple[str, str | None, str | None], Checkout | None] = {}

    def locate(self, batch: Batch) -> None:
        """Set `repository` and `worktree` on each start. A reader may have put its own best guess in `repository`."""
        for events in batch.values():
            for place, event in enumerate(events):
                if type(event) is RunStarted and event.project and event.project.startswith("/"):
                    asked = event.project, event.repository or (event.project if event.branch else None), event.branch
                    if asked not in self._found:
                        self._found[asked] = self._checkout(*asked)
                    repository, worktree = self._found[asked] or (None, None)
                    events[place] = replace(event, repository=repository, worktree=worktree)

    def _checkout(self, folder: str, guess: str | None, branch: str | None) -> Checkout | None:
        on_disk = checkout_of(folder)
        if os.path.isdir(folder) and on_disk:
            return on_disk
        near, apart = re.match(NEAR, folder), re.match(APART, folder)
        if marked := near or apart:
            # A branch's name may have slashes, so the path alone does not say where its worktree's root is.
            worktree = guess if guess and guess.startswith(marked[0]) else marked[0]
            if near or (on_disk and not on_disk.worktree):
                return Checkout(on_disk.repository if on_disk else marked[1], worktree)
            return Checkout(self._named(*filter(None, marked.groups())), worktree)
        if on_disk or not guess:
            return on_disk
        root = min((known for known in self._known if guess.startswith(f"{known}/")), key=len, default=guess)
        main = self._beside(root, branch or "")
        return Checkout(main, root) if main else Checkout(root)

    def _beside(self, root: str, branch: str) -> str | None:
        """Return `app` for a worktree beside it that is named for its branch, as `app-login` is for `fix/login`."""
        parent, name = os.path.split(root)
        for gap in reversed([*re.finditer(r"[-_.]+", name)]):
            main, rest = f"{parent}/{name[: gap.start()]}", _words(name[gap.end() :]) - {"wt", "worktree"}
            if rest and rest <= _words(branch) and (main in self._known or os.path.exists(f"{main}/.git/HEAD")):
                return main
        return None

    def _named(self, parent: str, name: str) -> str:
        """Return the main checkout of the worktrees that `parent` keeps under this name."""
        if known := [known for known in self._known if os.path.basename(known) == name]:
            return max(known, key=lambda known: len(os.path.commonpath([known, parent])))
        return parent if name.startswith(".") else f"{parent}/{name}"

    @cached_property
    def _known(self) -> list[str]:
        folders = {folder for folder in self._find_checkouts() if folder.startswith("/")}
        return sorted(
            f for f in folders if not (re.fullmatch(f"{HOME}/?", f) or re.match(NEAR, f) or re.match(APART, f))
        )


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower()))
