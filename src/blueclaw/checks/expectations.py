"""The language of assertions."""

from __future__ import annotations

import unicodedata
from pathlib import PurePosixPath
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct


def check_pattern(pattern: str) -> str:
    """Raises ValueError unless this is a regular expression."""
    import regex

    try:
        regex.compile(check_text(pattern))
    except (regex.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{pattern!r} is not a regular expression ({error}). Put \\ before a literal ( [ * + or ?"
        ) from None
    return pattern


def check_text(text: str) -> str:
    """Raises ValueError for blank text."""
    if not text.strip():
        raise ValueError("it is empty. Give it text, or remove it")
    return text


def check_path(path: str) -> str:
    """Returns the path tidied, or raises ValueError unless it names something inside the workspace."""
    parts = PurePosixPath(path.replace("\\", "/"))
    if parts.is_absolute() or ".." in parts.parts or not parts.parts or path[0] == "~" or path[1:2] == ":":
        raise ValueError(f"{path!r} is not inside the workspace. Use a relative path without `..`")
    if "\0" in path or max(len(part.encode()) for part in parts.parts) > 255:
        raise ValueError(f"{path[:80]!r} cannot be a file's name")
    return str(parts)


Text = Annotated[str, Meta(extra={"check": check_text})]
Pattern = Annotated[str, Meta(extra={"check": check_pattern})]
InnerPath = Annotated[str, Meta(extra={"check": check_path})]


class ExpectedCall(Struct, frozen=True):
    """A call that must have been made, with a pattern for each argument that matters."""

    tool: Text
    args: dict[str, Pattern] = {}
    status: Literal["success", "error", "denied", "interrupted"] | None = None

    @classmethod
    def from_text(cls, tool: str) -> ExpectedCall:
        return cls(tool)


class Expectations(Struct, frozen=True, kw_only=True):
    """The assertions that a test case and an invariant of the contract can both make."""

    expected_tools: list[Text] = []
    forbidden_tools: list[Text] = []
    tool_order: list[Text] = []
    expected_calls: list[ExpectedCall] = []
    max_steps: Annotated[int, Meta(ge=0)] | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    max_duration_s: Annotated[float, Meta(gt=0, le=10**7)] | None = None
    expected_files: list[InnerPath] = []
    expected_file_contains: dict[InnerPath, list[Text]] = {}
    expected_output_contains: list[Text] = []
    forbidden_output_contains: list[Text] = []
    output_regex: list[Pattern] = []
    forbidden_output_regex: list[Pattern] = []
    claims_supported: bool = False
    no_loops: bool = False

    # Left empty by mistake, as `expected_output_contains: #1` is, one of these would pass whatever happened.
    never_empty: ClassVar[tuple[str, ...]] = (
        "expected_output_contains",
        "forbidden_output_contains",
        "output_regex",
        "forbidden_output_regex",
        "claims_supported",
        "no_loops",
    )

    @property
    def stated(self) -> list[str]:
        given = ((key, getattr(self, key)) for key in Expectations.__struct_fields__)
        return [key for key, value in given if value is not False and value not in (None, [], {})]

    @property
    def needed_tools(self) -> list[str]:
        return list(dict.fromkeys([*self.expected_tools, *self.tool_order, *(c.tool for c in self.expected_calls)]))

    def contradiction(self) -> tuple[str, str] | None:
        """The key to blame, and why no run could meet all of these."""
        if both := [tool for tool in self.needed_tools if tool in self.forbidden_tools]:
            return "forbidden_tools", f"{both[0]} is both expected and forbidden. Remove it from one list"
        fewest = len(self.tool_order) + len(set(self.needed_tools) - set(self.tool_order))
        if self.max_steps is not None and self.max_steps < fewest:
            return "max_steps", f"the expected tools take {fewest} steps. Raise max_steps to at least that"
        for wanted in self.expected_output_contains:
            for banned in self.forbidden_output_contains:
                if folded(banned) in folded(wanted):
                    return (
                        "forbidden_output_contains",
                        f"{banned!r} is forbidden but part of the expected {wanted!r}. Change one",
                    )
        if both := [pattern for pattern in self.output_regex if pattern in self.forbidden_output_regex]:
            return "forbidden_output_regex", f"{both[0]!r} is both required and forbidden. Remove one"
        return None


def folded(text: str) -> str:
    """The text for comparing without regard to case, line endings or how an accent is composed."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n")).casefold()
