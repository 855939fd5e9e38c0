"""Reads the words of one simple command: its program, its options, and any command or script that it runs."""

from collections.abc import Callable
from functools import lru_cache

from blueclaw.shell.parse import Command

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
# These only read. The words that follow one are text or files, and never a command.
READERS = frozenset(
    "cat head tail less more grep egrep rg ag ls tree fd wc sort uniq cut tr jq echo printf pwd cd which type stat "
    "file du df diff date ps pgrep printenv basename dirname nl column whoami uname man test".split()
)
LAUNCHERS = frozenset("sudo env command builtin exec nice nohup time timeout".split())
MOST_WRAPPER_WORDS = 16


@lru_cache(4096)
def program_of(word: str) -> str:
    """The name of a program, without its folder, version or Windows extension."""
    name = word.rpartition("/")[2].removesuffix(".exe").removesuffix(".cmd").partition("@")[0]
    return "python" if name.rstrip("0123456789.") in ("python", "py", "pypy") else name


def is_assignment(word: str) -> bool:
    """Whether a word has the form `NAME=value`."""
    name, equals, _ = word.partition("=")
    return bool(equals) and name.isidentifier()


def without_launchers(words: list[str]) -> list[str]:
    """Drop the variables, and launchers such as `sudo` and `timeout 5`, that stand before the program."""
    for at, word in enumerate(words):
        is_setting = at > 0 and (word.startswith("-") or word.rstrip("smh").isdigit())
        if word == "-v" and at > 0 and words[at - 1] == "command":
            return ["which", *words[at + 1 :]]
        if not (word in LAUNCHERS or is_setting or is_assignment(word)):
            return words[at:]
    return []


def wrapped_command(words: list[str], starts_command: Callable[[list[str]], bool]) -> list[str] | None:
    """The command that an unknown program is given to run, as `git commit` is in `proxy --quiet git commit`."""
    if words and program_of(words[0]) not in READERS:
        for at in range(1, min(len(words), MOST_WRAPPER_WORDS)):
            if starts_command(words[at:]):
                return words[at:]
    return None


def inner_script(words: list[str], command: Command, before: Command | None = None) -> str | None:
    """The script that `eval` or a shell is given: after `-c`, in a heredoc, or piped from the command `before`."""
    program, arguments = program_of(words[0]) if words else "", words[1:]
    if program == "eval":
        return " ".join(arguments)
    if program not in SHELLS:
        return None
    for at, word in enumerate(arguments):
        if has_option([word], "c"):
            return next(iter(operands(arguments[at + 1 :])), None)
    if command.stdin is None and before and before.operator == "|":
        return " ".join(operands(before.words[1:])) if before.words[:1] in (["echo"], ["printf"]) else before.stdin
    return command.stdin


def operands(arguments: list[str]) -> list[str]:
    """The arguments that are not options."""
    return [argument for argument in arguments if argument and argument[0] != "-"]


def has_option(arguments: list[str], letters: str, *names: str) -> bool:
    """Whether one of the short options `letters`, or of the long options `names`, is given."""
    short = "".join(argument[1:] for argument in arguments if argument[:1] == "-" and argument[1:].isalnum())
    return any(letter in short for letter in letters) or any(name in arguments for name in names)


def git_action(arguments: list[str]) -> tuple[str, list[str]]:
    """Git's subcommand and its arguments."""
    start = 0
    while start < len(arguments) and arguments[start].startswith("-"):
        start += 2 if arguments[start] in ("-C", "-c", "--git-dir", "--work-tree") else 1
    action, *rest = arguments[start:] or [""]
    return action, rest
