"""Takes secrets out of text and events. RE2 keeps the time linear whatever the text holds."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from blueclaw.record.events import StepEnded
from blueclaw.record.messages import Image, Thinking

if TYPE_CHECKING:
    from blueclaw.record.secret_search import SecretSearch

T = TypeVar("T")

PLACEHOLDER = re.compile(r"\[REDACTED:[a-z_]+\]")
SHORTEST_SECRET = 8
LONGEST_FIELD = 4000  # characters of a field's value, up to which its name counts as a sign of a secret
SECRET_VARIABLE = re.compile(r"(?i)KEY|TOKEN|SECRET|PASS|PWD|CRED|AUTH|_PW|_PAT")
OPAQUE_FIELDS = frozenset({"id", "signature", "extra", "sha256"})


def encodable(value: Any) -> Any:
    """Text without lone surrogates, which no encoder takes."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def secret_values(variables: Mapping[str, str | None]) -> set[str]:
    """The values of those environment variables that are named like secrets."""
    return {value for name, value in variables.items() if value and _holds_a_secret(name, value)}


def _holds_a_secret(name: str, value: str) -> bool:
    if len(value) < SHORTEST_SECRET or not SECRET_VARIABLE.search(name) or name in ("PWD", "OLDPWD"):
        return False
    from blueclaw.record.secret_guess import kind_of_name, looks_generated

    kind = kind_of_name(name)
    if kind is None or (os.path.isabs(value) and os.path.exists(value)):
        return False
    if kind == "key":  # such as SORT_KEY or SSH_KEY
        return looks_generated(value)
    # A password like `postgres` would take that word out of every record.
    return name.upper().endswith("API_KEY") or not re.fullmatch("[a-z]{,10}", value)


class Redactor:
    """Replaces known secrets, and whatever looks like one, with `[REDACTED:kind]`."""

    def __init__(self, known: Iterable[str] = (), published: str = "") -> None:
        """What only looks like a secret is left alone if it stands in `published`."""
        self._published = published.encode(errors="replace")
        self.known = sorted({*known, *secret_values(os.environ)}, key=len, reverse=True)

    def text(self, text: str) -> str:
        """Redacts one text. Also replaces lone surrogates, which no encoder takes."""
        return self._search.redacted(text.encode(errors="replace")).decode(errors="replace")

    def __call__(self, value: T) -> T:
        """Redacts every string in an event, a message or plain data."""
        redacted: T = value if self._is_clean(value) else self._walk(value)
        return redacted

    def each(self, values: list[T]) -> list[T]:
        """Redacts several values."""
        return [value if self._is_clean(value) else self._walk(value) for value in values]

    def build_tables(self, sample: bytes) -> None:
        """Speed up later searches of such data. RE2 builds its tables as it reads, and lets other threads run."""
        self._search.may_hold_a_secret(sample)

    def _is_clean(self, value: object) -> bool:
        try:
            return not self._search.may_hold_a_secret(msgspec.msgpack.encode(value))
        except (UnicodeEncodeError, OverflowError):
            return False

    def _walk(self, value: Any, name: str = "") -> Any:
        """`name` is that of the field which holds the value."""
        if isinstance(value, str):
            return self._field(name, value) if name else self.text(value)
        if isinstance(value, list | tuple):
            # In a list of arguments or a pair, a value's name is the item before it.
            names = [name, *(item if isinstance(item, str) and _is_a_name(item) else name for item in value)]
            return type(value)(map(self._walk, value, names))
        if isinstance(value, dict):
            given = value.get("name") or value.get("key")
            names_of = {"value": given} if isinstance(given, str) else {}
            return {self.text(str(key)): self._walk(item, names_of.get(key, str(key))) for key, item in value.items()}
        if not isinstance(value, msgspec.Struct) or isinstance(value, Image):
            return value
        fields = {name: item for name in value.__struct_fields__ if (item := getattr(value, name))}
        redacted = replace(
            value,
            **{name: encodable(item) if name in OPAQUE_FIELDS else self._walk(item) for name, item in fields.items()},
        )
        if isinstance(redacted, Thinking) and redacted != value:
            return replace(redacted, signature="")
        if isinstance(redacted, StepEnded) and redacted.error and fields["error"] in fields.get("output", ""):
            # The error was cut from the output, perhaps through a secret, whose first half no search would know.
            return replace(redacted, error=_start_found_in(redacted.error, redacted.output or "") or None)
        return redacted

    def _field(self, name: str, value: str) -> str:
        """Redacts a value as it would be in the text `name: "value"`."""
        value = self.text(value)
        if len(value) > LONGEST_FIELD or not _is_a_name(name) or not self._search.is_secret_name(name):
            return value
        quote = "'" if '"' in value else '"'
        before = f"{name.lstrip('-')}: {quote}"
        return self.text(f"{before}{value}{quote}").removeprefix(before).removesuffix(quote)

    @cached_property
    def _search(self) -> SecretSearch:
        from blueclaw.record.secret_search import SecretSearch

        return SecretSearch([value.encode(errors="replace") for value in self.known], self._published)


def _start_found_in(part: str, whole: str) -> str:
    """The longest beginning of `part` that stands in `whole`."""
    return part[: bisect_left(range(len(part)), True, key=lambda end: part[: end + 1] not in whole)]


def _is_a_name(text: str) -> bool:
    return len(text) < 80 and re.fullmatch(r"[\w.-]+", text, re.ASCII) is not None
