"""Reads a YAML file into typed structs, with the file and line in every complaint.

The type decides what a scalar means, so `no` or `0` is text wherever text is wanted.
"""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

from msgspec import inspect
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from blueclaw.errors import UsageError

T = TypeVar("T")
KeyPath = tuple[str | int, ...]

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000  # after aliases are expanded
MAX_DEPTH = 30
TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
LOOKS_LIKE_LAYOUT = re.compile(r"^[ -]*(?:[\w.-]+:)?\xa0")
NULL_TAG, MERGE_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class YamlFile(Generic[T]):
    """A file's `value`, and the line of each of its keys."""

    def __init__(self, path: Path, shape: type[T]) -> None:
        self.path = path
        self.stated: set[str] = set()  # the dotted names of the keys that are given a value
        self._lines: dict[KeyPath, int] = {(): 1}
        self._values_left = MAX_VALUES
        self._root = inspect.type_info(shape)
        self.value: T = self._convert(self._parse(), self._root, ())

    def fail(self, place: KeyPath, problem: str) -> NoReturn:
        """Raise a UsageError that names the line of a key."""
        raise UsageError(f"{self.where(place)}: {problem}")

    def has(self, place: KeyPath) -> bool:
        """Say whether the file has this key."""
        return place in self._lines

    def where(self, place: KeyPath) -> str:
        """Return `file:line` for a key, or for the nearest section above it."""
        while place not in self._lines:
            place = place[:-1]
        return f"{self.path}:{self._lines[place]}"

    def _parse(self) -> Node | None:
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"Cannot read {self.path}: {error.strerror}.") from None
        if len(data) > MAX_BYTES:
            raise UsageError(f"{self.path} is larger than the limit of {MAX_BYTES:,} bytes.")
        yaml = YAML(typ="safe", pure=True)
        yaml.max_depth = MAX_DEPTH
        try:
            documents: list[Node] = [node for node in yaml.compose_all(data) if node.tag != NULL_TAG]
        except (YAMLError, AssertionError, ValueError, OverflowError) as error:
            raise UsageError(self._syntax_error(error, data)) from None
        if len(documents) > 1:
            raise UsageError(f"{self.path} holds several YAML documents, parted by `---`. Keep one.")
        return documents[0] if documents else None

    def _syntax_error(self, error: Exception, data: bytes) -> str:
        mark = getattr(error, "problem_mark", None)
        if mark is None:
            return f"{self.path}: not YAML text: {str(error).splitlines()[0]}. Save it as UTF-8."
        problem = str(getattr(error, "problem", "")).splitlines()[0]
        hints = {
            "'\\t'": "Indent with spaces, not tabs.",
            "mapping values": "Check the indentation, and put a value that holds `: ` in quotes.",
            "escape": "Put text with backslashes in single quotes.",
            "depth": f"Values may nest {MAX_DEPTH} deep.",
        }
        hint = next((hint for clue, hint in hints.items() if clue in problem), "")
        for number, line in enumerate(data.splitlines()[: mark.line + 1], 1):
            if LOOKS_LIKE_LAYOUT.search(line.decode(errors="replace")):
                hint = f"Line {number} has a no-break space, as text copied from a web page may. Use a plain one."
        return f"{self.path}:{mark.line + 1}: not valid YAML: {problem}. {hint}".strip()

    def _convert(self, node: Node | None, kind: inspect.Type, place: KeyPath) -> Any:
        self._spend(place)
        match kind:
            case inspect.Metadata():
                return self._checked(self._convert(node, kind.type, place), kind, place)
            case inspect.UnionType():
                options = [option for option in kind.types if not isinstance(option, inspect.NoneType)]
                return None if _is_null(node) else self._convert(node, options[0], place)
            case inspect.StructType():
                return self._struct(node, kind, place)
            case inspect.ListType():
                items: list[Any] = node.value if isinstance(node, SequenceNode) else [] if _is_null(node) else [node]
                self._lines.update({(*place, n): item.start_mark.line + 1 for n, item in enumerate(items)})
                return [self._convert(item, kind.item_type, (*place, n)) for n, item in enumerate(items)]
            case inspect.DictType():
                return self._mapping(node, kind, place)
        return self._scalar(node, kind, place)

    def _mapping(self, node: Node | None, kind: inspect.DictType, place: KeyPath) -> dict[str, Any]:
        values = {}
        wants_text = isinstance(kind.value_type, inspect.StrType)
        for key, item in self._entries(node, place).items():
            if wants_text and not isinstance(item, ScalarNode) and key in dict(_keys(self._root, ())):
                self.fail((*place, key), f"{key} is indented under {place[-1]}. Move it left.")
            name = self._checked(self._text(key, place), kind.key_type, (*place, key))
            values[name] = self._convert(item, kind.value_type, (*place, key))
        return values

    def _spend(self, place: KeyPath) -> None:
        self._values_left -= 1
        if self._values_left < 0:
            self.fail(place, f"more than {MAX_VALUES:,} values once its aliases are expanded.")

    def _checked(self, value: Any, kind: inspect.Type, place: KeyPath) -> Any:
        check = (getattr(kind, "extra", None) or {}).get("check")
        try:
            return check(value) if check else value
        except ValueError as error:
            self.fail(place, f"{_name(place)}: {error}.")

    def _struct(self, node: Node | None, kind: inspect.StructType, place: KeyPath) -> Any:
        try:
            if isinstance(node, ScalarNode) and not _is_null(node) and hasattr(kind.cls, "from_text"):
                return kind.cls.from_text(node.value)
            if isinstance(node, SequenceNode) and hasattr(kind.cls, "list_key"):
                field = next(field for field in kind.fields if field.name == kind.cls.list_key)
                return kind.cls(**{field.name: self._convert(node, field.type, place)})
            fields = {field.encode_name: field for field in kind.fields}
            values = {}
            for key, item in self._entries(node, place).items():
                if key not in fields:
                    self.fail((*place, key), f"unknown key {_name((*place, key))!r}. {self._nearest(key, fields)}")
                field = fields[key]
                if _is_null(item) and not item.value and key in getattr(kind.cls, "never_empty", ()):
                    self.fail(
                        (*place, key), f"{key} is empty. Give it a value, in quotes if it begins with #, or remove it."
                    )
                # An empty section means its defaults. Only a spelt-out null switches a default off.
                if field.required or not _is_null(item) or (item.value and _allows_null(field.type)):
                    values[field.name] = self._convert(item, field.type, (*place, key))
                    self.stated.add(_name((*place, key)))
            for key, field in fields.items():
                if field.required and field.name not in values:
                    self.fail(place, f"{_name(place)} needs the key {key!r}.")
            return kind.cls(**values)
        except ValueError as error:
            self.fail(place, f"{_name(place)}: {error}.")

    def _nearest(self, key: str, here: Iterable[str]) -> str:
        elsewhere = dict(sorted(_keys(self._root, ()), key=lambda pair: -pair[1].count(".")))  # the shallowest wins
        wanted = key.lower().replace("-", "_").replace(" ", "_")
        if wanted not in here and wanted in elsewhere and not difflib.get_close_matches(wanted, here, cutoff=0.8):
            return f"Did you mean {elsewhere[wanted]!r}?"
        if close := difflib.get_close_matches(wanted, here, 1, cutoff=0.7):
            return f"Did you mean {close[0]!r}?"
        return f"The keys here are {', '.join(here)}."

    def _entries(self, node: Node | None, place: KeyPath, depth: int = 0) -> dict[str, Node]:
        if _is_null(node):
            return {}
        if not isinstance(node, MappingNode):
            self.fail(place, f"{_name(place)} must be a section of `key: value` lines.")
        if depth > MAX_DEPTH:
            self.fail(place, f"merges nest more than {MAX_DEPTH} deep.")
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        lines: dict[KeyPath, int] = {}
        for key, item in node.value:
            self._spend(place)
            if key.tag == MERGE_TAG:
                for source in item.value if isinstance(item, SequenceNode) else [item]:
                    merged = self._entries(source, place, depth + 1) | merged
                continue
            where = f"{self.path}:{key.start_mark.line + 1}"
            if not isinstance(key, ScalarNode):
                raise UsageError(f"{where}: a key must be plain text. Put a value that begins with {{ in quotes.")
            if key.value in own:
                first = lines[(*place, key.value)]
                raise UsageError(f"{where}: the key {key.value!r} repeats line {first}. Keep one of them.")
            own[key.value], lines[(*place, key.value)] = item, key.start_mark.line + 1
        self._lines.update(lines)
        return merged | own

    def _scalar(self, node: Node | None, kind: inspect.Type, place: KeyPath) -> Any:
        name = _name(place)
        if not isinstance(node, ScalarNode):
            self.fail(place, f"{name} must be one value. Put it in quotes if it holds `: ` or begins with [ or {{.")
        text: str = node.value
        match kind:
            case inspect.LiteralType():
                choices = [str(choice) for choice in kind.values]
                if text.lower() not in choices:
                    self.fail(place, f"{name} is {text!r}, but must be one of {', '.join(choices)}.")
                return text.lower()
            case inspect.BoolType():
                if text.lower() not in TRUTHS:
                    self.fail(place, f"{name} is {text!r}, but must be true or false.")
                return TRUTHS[text.lower()]
            case inspect.IntType() | inspect.FloatType():
                return self._number(text, kind, place)
        return self._text(text, place)

    def _text(self, text: str, place: KeyPath) -> str:
        try:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")  # joins JSON-style escaped pairs
        except UnicodeError:
            self.fail(place, f"{_name(place)} holds an escape that is half a character.")

    def _number(self, text: str, kind: inspect.IntType | inspect.FloatType, place: KeyPath) -> float:
        whole = isinstance(kind, inspect.IntType)
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (whole and not number.is_integer()):
            wanted = "a whole number" if whole else "a plain number, such as 0.5"
            self.fail(place, f"{_name(place)} is {text!r}, but must be {wanted}.")
        bounds = {"gt": kind.gt, "ge": kind.ge, "le": kind.le}
        if not (
            (kind.gt is None or number > kind.gt)
            and (kind.ge is None or number >= kind.ge)
            and (kind.le is None or number <= kind.le)
        ):
            words = {"gt": "above", "ge": "at least", "le": "at most"}
            wanted = " and ".join(f"{words[test]} {bound:,.0f}" for test, bound in bounds.items() if bound is not None)
            self.fail(place, f"{_name(place)} is {text}, but must be {wanted}.")
        return int(number) if whole else number


def _is_null(node: Node | None) -> bool:
    return node is None or node.tag == NULL_TAG


def _allows_null(kind: inspect.Type) -> bool:
    return isinstance(kind, inspect.UnionType) and kind.includes_none


def _name(place: KeyPath) -> str:
    return ".".join(part for part in place if isinstance(part, str)) or "the file"


def _keys(kind: inspect.Type, place: tuple[str, ...]) -> Iterable[tuple[str, str]]:
    """Every key that the file may hold, with its full name."""
    if isinstance(kind, inspect.ListType):
        yield from _keys(kind.item_type, place)
    elif isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield from _keys(field.type, (*place, field.encode_name))
            yield field.encode_name, ".".join((*place, field.encode_name))
