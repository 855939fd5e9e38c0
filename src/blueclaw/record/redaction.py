"""Takes secrets out of text and events. RE2 keeps the time linear whatever the text holds."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from blueclaw.record.messages import Thinking

T = TypeVar("T")

PLACEHOLDER = re.compile(r"\[REDACTED:[a-z_]+\]")
SHORTEST_SECRET = 8
SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(?:_|$)", re.I)
NAMES = r"(?i:api[_-]?key|access[_-]?key|secret(?:[_-]?key)?|private[_-]?key|passw(?:or)?d|token)"
SECRET_FIELD = re.compile(rf"(?:{NAMES}|(?i:authorization))$")
EXPRESSION = re.compile(r"^[$<{%/~]|[(\[]|^[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+$")

# In each pattern the one group is the secret.
PATTERNS = {
    "private_key": r"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-[^-]){16,}?-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
    r"|(?:(?:\s|\\n)+[A-Za-z0-9+/=]{16,})+))",
    "api_key": r"\b(sk-(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|sk-[A-Za-z0-9]{20,}|[sr]k_(?:live|test)_\w{16,}"
    r"|AIza[\w-]{35}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|(?:xai-|gsk_)[A-Za-z0-9]{32,})",
    "token": r"\b(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}"
    r"|(?:hf|npm|bct)_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})",
    "password": r"://[^\s/:@\[\]]*:([^\s/@$<{\[\]][^\s/@\[\]]{2,})@",
    "credential": r"(?i:authorization\\?[\"']?\s?[:=]\s?\\?[\"']?(?:bearer|basic|token) )([\w.~+/=-]{8,})",
    "secret": NAMES + r"\\?[\"']?[ \t]?[:=][ \t]?\\?[\"']?([^\s\"'\\,;&`]{8,})",
}
# A secret field's name, then the header of a string of eight bytes or more, as MessagePack has them.
PACKED_FIELD = rf"(?:{NAMES}|(?i:authorization))[\xa8-\xbf\xd9\xda]"
OPAQUE_FIELDS = frozenset({"id", "signature", "extra", "sha256"})


def encodable(value: Any) -> Any:
    """Text without lone surrogates, which no encoder takes."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def secret_values(variables: Mapping[str, str | None]) -> set[str]:
    """The values of those environment variables that are named like secrets."""
    return {value for name, value in variables.items() if value and _is_secret(name, value)}


def _is_secret(name: str, value: str) -> bool:
    if len(value) < SHORTEST_SECRET or not SECRET_VARIABLE.search(name):
        return False
    if not SECRET_FIELD.search(name):  # such as SORT_KEY or TOKEN_URL
        return _looks_random(value)
    # A password like `postgres` would take that word out of every record.
    is_a_word = re.fullmatch("[a-z]{,10}", value) and not name.upper().endswith("API_KEY")
    return not (is_a_word or (os.path.isabs(value) and os.path.exists(value)))


def _looks_random(value: str) -> bool:
    """Tells `hunter2hunter` from code such as `config.token`, `$TOKEN` or `get_token()`."""
    varied = re.search(r"\d", value) or (len(value) >= 20 and re.search(r"[a-z][A-Z].*[/+]", value))
    return bool(varied and re.search(r"[A-Za-z]", value) and not EXPRESSION.search(value))


class Redactor:
    def __init__(self, known: Iterable[str] = (), published: str = "") -> None:
        """What only looks like a secret is left alone if it stands in `published`."""
        self._published = published.encode(errors="replace")
        self.known = sorted({*known, *secret_values(os.environ)}, key=len, reverse=True)

    def text(self, text: str) -> str:
        """Also replaces lone surrogates, which no encoder takes."""
        data = text.encode(errors="replace")
        if self._suspect.Match(data):
            for value in self.known:
                data = data.replace(value.encode(errors="replace"), b"[REDACTED:key]")
            for kind, pattern in self._patterns.items():
                data = _redact_matches(data, kind, pattern, self._published)
        return data.decode()

    def __call__(self, value: T) -> T:
        """Redacts every string in an event, a message or plain data."""
        redacted: T = value if self._is_clean(value) else self._walk(value)
        return redacted

    def each(self, values: list[T]) -> list[T]:
        return values if len(values) > 1 and self._is_clean(values) else [self(value) for value in values]

    def _is_clean(self, value: object) -> bool:
        try:
            return not self._suspect.Match(msgspec.msgpack.encode(value))
        except (UnicodeEncodeError, OverflowError):
            return False

    def _walk(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return type(value)(map(self._walk, value))
        if isinstance(value, dict):
            return {self.text(str(name)): self._field(str(name), item) for name, item in value.items()}
        if not isinstance(value, msgspec.Struct):
            return value
        fields = {name: item for name in value.__struct_fields__ if (item := getattr(value, name))}
        redacted = replace(
            value,
            **{name: encodable(item) if name in OPAQUE_FIELDS else self._walk(item) for name, item in fields.items()},
        )
        if isinstance(redacted, Thinking) and redacted != value:
            return replace(redacted, signature="")
        return redacted

    def _field(self, name: str, value: Any) -> Any:
        named_secret = isinstance(value, str) and len(value) >= SHORTEST_SECRET and SECRET_FIELD.search(name)
        hidden = named_secret and _looks_random(value) and value.encode(errors="replace") not in self._published
        return "[REDACTED:secret]" if hidden else self._walk(value)

    @cached_property
    def _patterns(self) -> dict[str, Any]:
        import re2

        return {kind: re2.compile(pattern.encode(), _bytes_mode()) for kind, pattern in PATTERNS.items()}

    @cached_property
    def _suspect(self) -> Any:
        """One pass that clears nearly every event. It has no word boundaries, as it reads packed data."""
        import re2

        suspect = re2.Set.SearchSet(_bytes_mode())
        for pattern in (*PATTERNS.values(), PACKED_FIELD):
            suspect.Add(pattern.replace(r"\b", "").encode())
        for value in self.known:
            suspect.Add("".join(rf"\x{byte:02x}" for byte in value.encode(errors="replace")[:32]).encode())
        suspect.Compile()
        return suspect


def _bytes_mode() -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return options


def _redact_matches(data: bytes, kind: str, pattern: Any, published: bytes) -> bytes:
    pieces, position = [], 0
    for match in pattern.finditer(data):
        if match.group(1) not in published and (kind != "secret" or _looks_random(match.group(1).decode())):
            pieces += [data[position : match.start(1)], f"[REDACTED:{kind}]".encode()]
            position = match.end(1)
    return b"".join([*pieces, data[position:]])
