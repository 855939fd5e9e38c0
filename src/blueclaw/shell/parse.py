"""Splits a shell script into its simple commands, with tree-sitter's Bash grammar."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# The grammar takes quadratic time over these, so a script with more of them is not given to it.
MOST_PIPES, MOST_HEREDOCS = 3000, 1000
SYNTAX = frozenset("#;&|()<>`'\"\\={}!$")
KEYWORDS = frozenset("if then elif else fi for while until do done case esac select function coproc".split())
OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&"}
SUBSTITUTIONS = ("command_substitution", "process_substitution")
SIMPLE = ("command", "declaration_command", "unset_command", "test_command", "variable_assignment")
LEAVES = ("word", "raw_string", "number", "comment", "string_content", "heredoc_content", "ansi_c_string")
QUOTED = r"""\$?'([^']*)'|"((?:\\.|[^"\\])*+)"|\\(.)"""


class Command(Struct):
    """One simple command. Its words have lost their quotes, but variables and `$(…)` stand as written."""

    words: list[str]
    operator: str = ";"  # what joins it to the next: `&&`, `||`, `|`, `&`, or `;` for all else
    writes: list[str] = []  # the files that its standard output goes to
    stdin: str | None = None  # the text of its heredoc or here-string
    subshells: tuple[int, ...] = ()  # those that it is in, outermost first; a `cd` ends with its subshell
    is_captured: bool = False  # it is inside `$(…)`, so another command takes its output


class Script(NamedTuple):
    """A script's commands, in the order in which they would start."""

    commands: list[Command]
    is_exact: bool  # false where the grammar could not read all of it, so that commands may be missing


def parse(text: str) -> Script:
    """Read a script. The head of a `for` loop becomes the command `for NAME in WORDS`."""
    if text.isprintable() and SYNTAX.isdisjoint(text) and KEYWORDS.isdisjoint(words := text.split()):
        return Script([Command(words)] if words else [], True)
    if text.count("|") > MOST_PIPES or text.count("<<") > MOST_HEREDOCS:
        return Script([], False)
    from tree_sitter import Parser

    source = text.encode(errors="replace")
    root = Parser(_bash()).parse(source).root_node
    return Script(_Walk(source).commands_in(root), not root.has_error)


def possible_commands(text: str) -> list[Command]:
    """All that a script may run. Where the grammar fails, each piece between two operators counts as a command."""
    script = parse(text)
    if script.is_exact:
        return script.commands
    pieces = (_unquoted(piece).split() for piece in re.split(r"[;&|()`\n]", text))
    return script.commands + [Command(words) for words in pieces if words]


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


class _Place(NamedTuple):
    subshells: tuple[int, ...] = ()
    capture: int | None = None  # where the innermost `$(…)` starts


class _Walk:
    """Collects a tree's commands. It keeps its own stack, since a long `a && b && …` is a deep tree."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._commands: list[Command] = []
        self._last: dict[int | None, Command] = {}  # the latest command of the script, and of each `$(…)`

    def commands_in(self, root: Node) -> list[Command]:
        stack = [(root, _Place(), False)]
        while stack:
            node, place, is_leaving = stack.pop()
            kind = node.type
            if is_leaving:
                self._add_simple(node, place)
            elif kind in OPERATORS and (last := self._last.get(place.capture)):
                last.operator = OPERATORS[kind]
            elif kind not in LEAVES:
                if kind in SIMPLE:
                    stack.append((node, place, True))
                    inside = _substitutions_in(node) if self._may_substitute(node) else []
                else:
                    place = self._enter(node, place)
                    inside = [] if self._add_backticks(node, place) else node.children
                stack += [(child, place, False) for child in reversed(inside)]
        return self._commands

    def _enter(self, node: Node, place: _Place) -> _Place:
        kind = node.type
        if kind in SUBSTITUTIONS or kind == "subshell":
            capture = place.capture if kind == "subshell" else node.start_byte
            return _Place((*place.subshells[-20:], node.start_byte), capture)
        if kind == "for_statement" and (variable := node.child_by_field_name("variable")):
            values = [_unquoted(self._text(value)) for value in node.children_by_field_name("value")]
            self._add(["for", self._text(variable), "in", *values], place)
        elif kind.endswith("_redirect") and (last := self._last.get(place.capture)):
            self._redirect(node, last)
        return place

    def _add_backticks(self, node: Node, place: _Place) -> bool:
        """The grammar overlooks backticks in a heredoc, and runs two pairs on one line together."""
        if node.type == "heredoc_body" and node.parent:
            start = next((self._text(one) for one in node.parent.children if one.type == "heredoc_start"), "")
            if start != _unquoted(start):
                return True
        elif node.type != "command_substitution" or self._source[node.start_byte] != ord("`"):
            return False
        for found in re.finditer(r"\\.|`((?:\\.|[^`\\])*+)`", self._text(node), re.S):
            for command in parse(found[1].replace("\\`", "`")).commands if found[1] else ():
                command.subshells, command.is_captured = (*place.subshells, node.start_byte + found.start()), True
                self._commands.append(command)
        return node.type == "command_substitution"

    def _add_simple(self, node: Node, place: _Place) -> None:
        if node.type == "test_command":
            self._add(["test"], place)
            return
        command = self._add([], place)
        end = node.start_byte
        for child in [node] if node.type == "variable_assignment" else node.children:
            text, gap = self._text(child), self._source[end : child.start_byte]
            end = child.end_byte
            # The grammar sometimes reads on past a line's end, as before `\rm`.
            if b"\n" in gap.replace(b"\\\n", b"") or text.startswith("\n"):
                command = self._add([], place)
            if child.type.endswith("_redirect"):
                self._redirect(child, command)
            elif gap == b"\\\n" and command.words:
                command.words[-1] += _unquoted(text)
            elif text and child.type != "comment":
                command.words.append(_unquoted(text.lstrip("\n")))

    def _add(self, words: list[str], place: _Place) -> Command:
        command = self._last[place.capture] = Command(words, ";", [], None, place.subshells, place.capture is not None)
        self._commands.append(command)
        return command

    def _redirect(self, node: Node, command: Command) -> None:
        if node.type == "file_redirect":
            # The grammar takes the arguments that follow a redirection for more targets.
            target, *arguments = [_unquoted(self._text(n)) for n in node.children_by_field_name("destination")] or [""]
            command.words += arguments
            if target and re.match(r"[1&]?>(?!&)", self._text(node)):
                command.writes.append(target)
        elif node.type == "herestring_redirect":
            command.stdin = _unquoted(self._text(node.children[-1]))
        else:
            command.words += [_unquoted(self._text(one)) for one in node.children_by_field_name("argument")]
            command.stdin = "".join(self._text(one) for one in node.children if one.type == "heredoc_body")

    def _may_substitute(self, node: Node) -> bool:
        return any(self._source.find(mark, node.start_byte, node.end_byte) >= 0 for mark in (b"(", b"`"))

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _substitutions_in(node: Node) -> list[Node]:
    """The outermost `$(…)`, `<(…)` and backticks in a simple command."""
    found, stack = [], node.children[::-1]
    while stack:
        child = stack.pop()
        if child.type in (*SUBSTITUTIONS, "subshell"):
            found.append(child)
        else:
            stack += child.children[::-1]
    return found


def _unquoted(word: str) -> str:
    if "'" in word or '"' in word or "\\" in word:
        return re.sub(QUOTED, _inside_quotes, word, flags=re.S)
    return word


def _inside_quotes(found: re.Match[str]) -> str:
    if found[2] is not None:
        return re.sub(r'\\\n|\\(["\\$`])', r"\1", found[2])
    return "" if found[3] == "\n" else found[found.lastindex or 0]
