"""Recognises commands that would wipe the workspace or uncommitted work.

This catches mistakes, not disguises: a script can still delete what the sandbox lets it write.
"""

import glob
import os
import re
from pathlib import Path

from msgspec import Struct

from blueclaw.shell.parse import Command, possible_commands
from blueclaw.shell.words import (
    SHELLS,
    git_action,
    has_option,
    inner_script,
    is_assignment,
    operands,
    program_of,
    without_launchers,
    wrapped_command,
)

WATCHED = frozenset({"rm", "git", "find", "xargs", "eval", *SHELLS})
DECLARATIONS = ("export", "local", "declare", "readonly", "typeset")
HERE = re.compile(r"\$\(pwd(?: -P)?\)|`pwd`|\$\{PWD\}|\$PWD")
TOP = re.compile(r"(?:\$\(|`)git rev-parse --show-toplevel[)`]")
LISTING = re.compile(r"(?:\$\(|`)(?:ls(?: -\w+)*|git ls-files|find \.(?: -type f)?|echo \*)[)`]")
VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?([-?])([^{}]*))?\}")
BRACES = re.compile(r"([^{]*)\{([^{}]*,[^{}]*)\}(.*)", re.S)
FIND_TESTS = "-name -iname -path -ipath -regex -iregex -wholename -empty -mtime -mmin -newer -size".split()
FIND_ACTIONS = ("-exec", "-execdir", "-ok")
MOST_NESTING = 5


class Damage(Struct):
    """What a script would destroy."""

    wipes: bool = False  # the whole workspace, or the changes that git has not stored
    removed: list[Path] = []  # the files and folders in the workspace that it removes recursively or by `*`


def assess(command: str, root: Path, start: Path | None = None) -> Damage:
    """Work out what a script would destroy in the workspace `root`, if it began in the folder `start`."""
    if not re.search(r"rm|git|find", command.replace("\\\n", "")):
        return Damage()
    assessment = _DamageFinder(root)
    assessment.read(command, start or root, MOST_NESTING)
    return assessment.damage()


class _DamageFinder:
    """Follows a script's folders and variables, and adds up what its commands remove."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._variables = {"HOME": ["/tmp/home"], "TMPDIR": ["/tmp/home"]}  # others are empty until they are set
        self._discards = False
        self._trees: set[Path] = set()  # removed with all that is in them
        self._files: set[Path] = set()  # removed by name

    def damage(self) -> Damage:
        root, gone = self._root, self._trees | self._files
        visible = {root / name for name in glob.glob("*", root_dir=root)} if len(gone) > 1 else set()
        names_all = len(visible) > 1 and visible <= gone
        takes_root = any(root.is_relative_to(path) or path == root / ".git" for path in self._trees)
        inside = sorted(path for path in self._trees if path.is_relative_to(root))
        return Damage(self._discards or takes_root or names_all, inside)

    def read(self, script: str, start: Path, depth: int) -> None:
        folders: dict[tuple[int, ...], Path] = {(): start}
        before: dict[tuple[int, ...], Command] = {}
        for command in possible_commands(script):
            shells = command.subshells
            folder = next(folders[shells[:n]] for n in range(len(shells), -1, -1) if shells[:n] in folders)
            self._remember(command.words, folder)
            words = without_launchers([part for word in command.words for part in self._expanded(word, folder)])
            if words[:1] in (["cd"], ["pushd"]) and operands(words[1:]):
                destination = Path(os.path.normpath(folder / operands(words[1:])[0]))
                # If it fails, a command after `;` still runs where it was.
                if command.operator == "&&" or os.path.isdir(destination):
                    folders[shells] = destination
            elif words[:1] == ["popd"] or words == ["cd", "-"]:
                folders[shells] = start
            else:
                self._run(words, command, before.get(shells), folder, depth)
            before[shells] = command

    def _run(self, words: list[str], command: Command, before: Command | None, folder: Path, depth: int) -> None:
        if words and program_of(words[0]) not in WATCHED:
            words = wrapped_command(words, _is_watched) or []
        if not words:
            return
        program, arguments = program_of(words[0]), words[1:]
        if not depth:  # nested too deeply to tell
            self._discards = True
        elif program == "rm":
            self._remove(operands(arguments), has_option(arguments, "rR", "--recursive"), folder)
        elif program == "git":
            self._discards |= _git_discards(arguments, folder)
        elif program in ("find", "xargs"):
            inner = wrapped_command(words, _is_watched) if program == "xargs" else _find_action(arguments)
            if inner and program_of(inner[0]) == "rm":
                self._remove(_found_whole(arguments) if program == "find" else _listed_whole(before), True, folder)
            self._run(inner or [], command, None, folder, depth - 1)
        elif script := inner_script(words, command, before):
            self.read(script, folder, depth - 1)

    def _remember(self, words: list[str], folder: Path) -> None:
        if words[:1] == ["for"] and words[1:]:
            self._variables[words[1]] = [one for word in words[3:] for one in self._expanded(word, folder)] or ["?"]
        elif "read" in words[:2]:
            self._variables |= {name: ["?"] for name in words[1:]}
        elif words and (is_assignment(words[0]) or words[0] in DECLARATIONS):
            for name, _, value in (word.partition("=") for word in words if is_assignment(word)):
                self._variables[name] = [part for one in self._expanded(value, folder) for part in one.split()] or ["?"]

    def _expanded(self, word: str, folder: Path) -> list[str]:
        """What a word may stand for: one text for each value of its first variable."""
        if "$" not in word and "`" not in word:
            return [word]
        word = LISTING.sub("*", str(self._root).join(TOP.split(str(folder).join(HERE.split(word)))))
        first = VARIABLE.search(word)
        if not first:
            return [word]
        rest = VARIABLE.sub(lambda found: self._values(found)[0], word[first.end() :])
        return [f"{word[: first.start()]}{value}{rest}"[:4096] for value in self._values(first)[:200]]

    def _values(self, variable: re.Match[str]) -> list[str]:
        default = {"-": variable[4], "?": "?"}.get(variable[3], "")
        return self._variables.get(variable[1] or variable[2], [default])

    def _remove(self, targets: list[str], recursive: bool, folder: Path) -> None:
        braced = (found for target in targets if (found := BRACES.fullmatch(target)))
        alternatives = [found[1] + choice + found[3] for found in braced for choice in found[2].split(",")]
        for target in (*targets, *alternatives):
            everything = re.fullmatch(r"(.*/)?\*+/?", target)
            pattern = (everything[1] or ".") if everything else target
            paths = {Path(os.path.realpath(folder / match)) for match in glob.glob(pattern, root_dir=folder)}
            (self._trees if recursive or everything else self._files).update(paths)


def _is_watched(words: list[str]) -> bool:
    return program_of(words[0]) in WATCHED


def _find_action(arguments: list[str]) -> list[str] | None:
    """The command that a `find` runs on what it finds."""
    if "-delete" in arguments:
        return ["rm"]
    return next((arguments[at + 1 :] for at, word in enumerate(arguments) if word in FIND_ACTIONS), None)


def _found_whole(arguments: list[str]) -> list[str]:
    """The folders that a `find` lists whole: none, if it picks files by some test."""
    tested = (n for n, word in enumerate(arguments) if word in FIND_TESTS and arguments[n + 1 : n + 2] != ["*"])
    if any(n == 0 or arguments[n - 1] not in ("!", "-not") for n in tested):
        return []
    options = next((n for n, word in enumerate(arguments) if word.startswith(("-", "!"))), len(arguments))
    return arguments[:options] or ["."]


def _listed_whole(command: Command | None) -> list[str]:
    """What a command that is piped into `xargs` lists."""
    program, *arguments = (command.words if command and command.operator == "|" else None) or [""]
    if program == "find":
        return _found_whole(arguments)
    if program == "git" and operands(arguments) == ["ls-files"]:
        return ["*"]
    if program == "ls":
        return operands(arguments) or ["*"]
    return operands(arguments) if program in ("echo", "printf") else []


def _git_discards(arguments: list[str], folder: Path) -> bool:
    action, rest = git_action(arguments)
    forced = has_option(rest, "f", "--force", "--discard-changes")
    names_files = any(word == ":/" or os.path.lexists(folder / word) or "*" in word for word in operands(rest))
    match action:
        case "reset":
            return "--hard" in rest
        case "clean":
            return not has_option(rest, "n", "--dry-run")
        case "checkout":
            return forced or "--" in rest or (names_files and not has_option(rest, "bB"))
        case "switch":
            return forced
        case "restore":
            return not has_option(rest, "S", "--staged") or has_option(rest, "W", "--worktree")
        case "stash":
            return rest[:1] in (["drop"], ["clear"])
        case "rm":
            return forced and "--cached" not in rest and has_option(rest, "r")
    return False
