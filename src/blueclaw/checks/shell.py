"""Splits a shell script into simple commands, without running or expanding anything."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

TOKEN = r"""(?P<comment>(?<![^\s;&|(])\#[^\n]*)
    | <<-?[ \t]*+(?P<heredoc>'\w+'|"\w+"|\\?\w+)
    | (?P<redirect>(?:\d*+|&)(?:>>?|<)&?)[ \t]*+(?P<target>(?:'[^']*+'|"[^"]*+"|[^\s;&|()<>])*+)
    | (?P<word>(?:[^\s;&|()<>`'"\\$]++|\$\((?:pwd|ls(?:[ ]-\w+)*+)\)|\$|`(?:pwd|ls)`|'[^']*+'|"(?:\\.|[^"\\])*+"|\\.)++)
    | (?P<operator>&&|\|[|&]?|[\n;&()`])"""
SPECIAL = frozenset("#;&|()<>`'\"\\")
QUOTED = r"""'([^']*)'|"((?:\\.|[^"\\])*+)"|\\(.)"""
PREFIXES = frozenset("sudo env command exec nice nohup time timeout then do else if while ! {".split())
LOOKERS = frozenset(
    "cat head tail less more grep egrep rg ag ls tree fd wc sort uniq cut tr jq echo printf pwd cd which type stat "
    "file du df diff date ps printenv basename dirname nl column whoami uname".split()
)
SHELLS = frozenset({"sh", "bash", "zsh", "dash"})


class Command(NamedTuple):
    words: list[str]
    operator: str  # what follows it
    writes: list[str]  # where its output is redirected


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    return re.compile(TOKEN, re.X | re.S), re.compile(QUOTED, re.S), re.compile(r"\w+=|-|\d+[smh]?$")


def commands(script: str) -> Iterator[Command]:
    if script.isprintable() and SPECIAL.isdisjoint(script):
        yield Command(script.split(), "", [])
        return
    tokens = _patterns()[0]
    words: list[str] = []
    writes: list[str] = []
    heredocs: list[str] = []
    position = 0
    while token := tokens.search(script, position):
        position, kind = token.end(), token.lastgroup
        if kind == "word" and token[0] != "\\\n":
            words.append(_unquoted(token[0]))
        elif kind == "heredoc":
            heredocs.append(token[kind].strip("'\"\\"))
        elif kind == "target" and token["redirect"].endswith(">") and token["redirect"][0] != "2":
            writes.append(_unquoted(token[kind]))
        elif kind == "operator":
            yield Command(words, "|" if token[0] == "|&" else token[0], writes)
            words, writes = [], []
            while token[0] == "\n" and heredocs and position < len(script):
                end = re.compile(rf"^\t*+{heredocs.pop(0)}$", re.M).search(script, position)
                position = end.end() if end else len(script)
    yield Command(words, "", writes)


def _unquoted(word: str) -> str:
    if "'" in word or '"' in word or "\\" in word:
        return _patterns()[1].sub(lambda found: found[found.lastindex or 0], word)
    return word


def unwrapped(words: list[str]) -> list[str]:
    """Without the keywords, variables and launchers that stand before the program."""
    start, setting = 0, _patterns()[2]
    while start < len(words) and (words[start] in PREFIXES or setting.match(words[start])):
        start += 1
    return words[start:]


def operands(arguments: list[str]) -> list[str]:
    return [argument for argument in arguments if argument and argument[0] != "-"]


def has_option(arguments: list[str], letters: str, *names: str) -> bool:
    short = "".join(argument[1:] for argument in arguments if argument[:1] == "-" and argument[1:].isalnum())
    return any(letter in short for letter in letters) or any(name in arguments for name in names)


def git_action(arguments: list[str]) -> tuple[str, list[str]]:
    """Git's subcommand and its arguments."""
    start = 0
    while start < len(arguments) and arguments[start].startswith("-"):
        start += 2 if arguments[start] in ("-C", "-c", "--git-dir", "--work-tree") else 1
    action, *rest = arguments[start:] or [""]
    return action, rest


def last_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]
