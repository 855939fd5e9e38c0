"""Finds the git repository that a folder belongs to, without running git."""

import os
from typing import NamedTuple


class Checkout(NamedTuple):
    """Where a folder lies in a repository."""

    repository: str  # the main checkout
    worktree: str | None = None  # the root of the linked worktree that the folder is in, if it is in one


def checkout_of(folder: str) -> Checkout | None:
    """Look in a folder and those above it. A repository in the home folder, as for dotfiles, does not count."""
    home = os.path.expanduser("~")
    while folder != home and folder != os.path.dirname(folder):
        if os.path.exists(f"{folder}/.git/HEAD"):
            return Checkout(folder)
        if os.path.isfile(f"{folder}/.git"):
            return _linked(folder)
        folder = os.path.dirname(folder)
    return None


def _linked(root: str) -> Checkout:
    """Follow a `.git` file. A submodule has one too, and is a repository of its own."""
    try:
        with open(f"{root}/.git", errors="replace") as file:
            git_folder = os.path.normpath(os.path.join(root, file.readline(5000).removeprefix("gitdir:").strip()))
    except OSError:
        return Checkout(root)
    shared, kind = os.path.split(os.path.dirname(git_folder))
    if kind != "worktrees":
        return Checkout(root)
    is_hidden = os.path.basename(shared).startswith(".")  # `.git`, or `.bare` beside the worktrees
    return Checkout(os.path.dirname(shared) if is_hidden else shared, root)
