"""Recognises commands that would wipe the workspace or uncommitted work.

This catches mistakes, not disguises: a script can still delete what the sandbox lets it write.
"""

import glob
import os
import re
from pathlib import Path

from msgspec import Struct

from blueclaw.checks.shell import SHELLS, commands, git_action, has_option, operands, unwrapped

HERE = re.compile(r"\$\(pwd\)|`pwd`|\$\{PWD\}|\$PWD")
LISTING = re.compile(r"\$\(ls(?: -\w+)*\)|`ls`")
VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
BRACES = re.compile(r"([^{]*)\{([^{}]*,[^{}]*)\}(.*)", re.S)
FIND_TESTS = "-name -iname -path -ipath -regex -iregex -wholename -empty -mtime -mmin -newer -size".split()
MAX_NESTING = 5


class Damage(Struct):
    wipes: bool = False
    removed: list[Path] = []


def assess(command: str, root: Path) -> Damage:
    damage = Damage()
    if re.search(r"rm|git|find", command):
        _assess(command, root, root, damage, MAX_NESTING)
    return damage


def _assess(script: str, root: Path, cwd: Path, damage: Damage, depth: int) -> None:
    outer: list[Path] = []
    previous: list[str] = []
    variables = {"HOME": "/tmp/home", "TMPDIR": "/tmp/home"}  # any other is empty, unless the script sets it
    for written, operator, _ in commands(script):
        written = [_expanded(word, cwd, variables) for word in written]
        variables |= {name: value or "?" for name, is_set, value in (w.partition("=") for w in written) if is_set}
        words = unwrapped(written)
        if words[:1] in (["for"], ["read"]):
            variables |= dict.fromkeys(words[1:], "?") | dict.fromkeys(words[1:2], words[3] if words[3:] else "?")
        program, arguments = (os.path.basename(words[0]), words[1:]) if words else ("", [])
        if program in ("cd", "pushd") and operands(arguments):
            destination = Path(os.path.normpath(cwd / operands(arguments)[0]))
            # If it fails, a command after `;` still runs where it was.
            cwd = destination if operator == "&&" or os.path.isdir(destination) else cwd
        elif program == "rm":
            _assess_removal(operands(arguments), has_option(arguments, "rR", "--recursive"), root, cwd, damage)
        elif program == "git":
            damage.wipes |= _git_discards(arguments, cwd)
        elif program == "find" and ("-delete" in arguments or "rm" in arguments):
            _assess_removal(_found_everything(arguments), True, root, cwd, damage)
        elif program == "xargs" and "rm" in arguments and previous:
            listed = ["*"] if previous in (["ls"], ["ls", "-A"], ["git", "ls-files"]) else []
            listed = _found_everything(previous[1:]) if previous[0] == "find" else listed
            _assess_removal(listed, True, root, cwd, damage)
        elif depth and (program == "eval" or (program in SHELLS and has_option(arguments, "c"))):
            _assess(" ".join(operands(arguments)), root, cwd, damage, depth - 1)
        if operator == "(":
            outer.append(cwd)
        elif operator == ")" and outer:
            cwd = outer.pop()
        previous = words if operator == "|" else []


def _expanded(word: str, cwd: Path, variables: dict[str, str]) -> str:
    word = LISTING.sub("*", str(cwd).join(HERE.split(word)))
    return VARIABLE.sub(lambda found: variables.get(found[1] or found[2], ""), word)[:4096]


def _found_everything(arguments: list[str]) -> list[str]:
    """The folders that a `find` lists whole: none, if it picks files by some test."""
    tested = (n for n, word in enumerate(arguments) if word in FIND_TESTS and arguments[n + 1 : n + 2] != ["*"])
    if any(n == 0 or arguments[n - 1] not in ("!", "-not") for n in tested):
        return []
    options = next((n for n, word in enumerate(arguments) if word.startswith(("-", "!"))), len(arguments))
    return arguments[:options] or ["."]


def _assess_removal(targets: list[str], recursive: bool, root: Path, cwd: Path, damage: Damage) -> None:
    braced = (found for target in targets if (found := BRACES.fullmatch(target)))
    alternatives = [found[1] + choice + found[3] for found in braced for choice in found[2].split(",")]
    paths = set()
    for target in (*targets, *alternatives):
        everything = re.fullmatch(r"(.*/)?\*+/?", target)
        if recursive or everything:
            pattern = (everything[1] or ".") if everything else target
            paths |= {Path(os.path.realpath(cwd / match)) for match in glob.glob(pattern, root_dir=cwd)}
    visible = {root / name for name in glob.glob("*", root_dir=root)} if alternatives else set()
    damage.wipes |= any(root.is_relative_to(path) or path == root / ".git" for path in paths)
    damage.wipes |= len(visible) > 1 and visible <= paths
    damage.removed += sorted(path for path in paths if path.is_relative_to(root))


def _git_discards(arguments: list[str], cwd: Path) -> bool:
    action, rest = git_action(arguments)
    forced = has_option(rest, "f", "--force", "--discard-changes")
    names_files = any(word == ":/" or os.path.lexists(cwd / word) or "*" in word for word in operands(rest))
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
