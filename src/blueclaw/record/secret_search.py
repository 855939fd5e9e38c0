"""Finds the secrets in a text: one quick pass says which forms may be in it, and only those are then read."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import re2

from blueclaw.record.secret_forms import FORMS, NAME_END, Form
from blueclaw.record.secret_guess import LONGEST_JUDGED, NameKind, is_secret, kind_of_name, looks_generated

Span = tuple[int, int]

COLOUR = r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033)\[[\d;]*[mK]"
COLOURS = re.compile(COLOUR.encode())
# A secret's name, then what MessagePack puts before a list, the field `value`, or a string of six bytes or more.
PACKED_FIELD = rf"{NAME_END}[\x91-\x9f\xa5-\xbf\xd9\xda]"
OPENING_QUOTE = re.compile(rb"(?:[bruf@]|(?:new )?(?:[A-Z][\w:.]{0,30}|\[\]byte)\()?(\\{0,3}[\"'`])")
WORD_OF_VALUE = re.compile(rb"(?:[^\s\"'`\\]++|\\(?![\\nrt\"']))*")
PLAIN_WORD = re.compile("[a-z]{9,}")
COOKIE = re.compile(rb"([\w.-]{1,100})=([^;\s\\]+)")
YAML_SECRET = re.compile(rb"kind: ?Secret\b")
YAML_DATA = re.compile(rb"(?:stringD|\bd)ata:[ \t]*\r?\n((?:[^\n]{0,12}?[ \t]{2}[\w.-]+: +\S+[ \t]*(?:\r?\n|\Z))+)")
YAML_VALUE = re.compile(rb": +[\"']?([^\s\"']{4,})")


class SecretSearch:
    """Searches UTF-8 text for the known values and for each form of secret."""

    def __init__(self, known: list[bytes], published: bytes) -> None:
        self._known, self._published = known, published
        self._quick = re2.Set.SearchSet(_bytes_mode())
        for pattern in (*(form.cue for form in FORMS), COLOUR, PACKED_FIELD):
            self._quick.Add(pattern.encode())
        for value in known:
            self._quick.Add("".join(rf"\x{byte:02x}" for byte in value[:32]).encode())
        self._quick.Compile()

    def may_hold_a_secret(self, packed: bytes) -> bool:
        """Clears most events in one pass over their MessagePack form."""
        return bool(self._quick.Match(packed))

    def is_secret_name(self, name: str) -> bool:
        return kind_of_name(name) is not None

    def redacted(self, data: bytes) -> bytes:
        """The text with placeholders. One whose colours hide a secret from the search loses its colours."""
        found = self._quick.Match(data) or ()
        redacted = self._replaced(data, found) if found else data
        if len(FORMS) not in found:
            return redacted
        plain = COLOURS.sub(b"", data)
        redacted_plain = self._replaced(plain, self._quick.Match(plain) or ())
        return redacted if redacted_plain in (plain, COLOURS.sub(b"", redacted)) else redacted_plain

    def _replaced(self, data: bytes, found: Any) -> bytes:
        for value in self._known:
            data = data.replace(value, b"[REDACTED:key]")
        for form in (FORMS[n] for n in sorted(found) if n < len(FORMS)):
            pieces, position = [], 0
            for start, end in _secrets(form, data):
                if start >= position and data[start:end] not in self._published:
                    pieces += [data[position:start], f"[REDACTED:{form.kind}]".encode()]
                    position = end
            data = b"".join([*pieces, data[position:]])
        return data


def _secrets(form: Form, data: bytes) -> Iterator[Span]:
    """The spans of the secrets that have this form, in order."""
    reached = 0
    for match in _compiled(form.pattern).finditer(data):
        start, end = match.span(match.re.groups)
        if start < reached:
            continue
        if form.reading == "certain":
            spans = [(start, end)]
        elif form.reading == "cookies":
            spans = [one.span(2) for one in COOKIE.finditer(data, start, end) if _is_secret_cookie(one)]
        elif form.reading == "secret_data":
            spans = [*_kubernetes_secrets(data)]
        elif form.reading == "password":
            spans = _password(data, start, end)
        else:
            spans = _named_value(form, data, match.span(1), start)
        for start, reached in spans:
            if form.reading != "certain" and reached - start >= LONGEST_JUDGED - 1:
                reached = _end_of_word(data, reached, len(data))
            yield start, reached


def _kubernetes_secrets(data: bytes) -> Iterator[Span]:
    """Every value under `data:` in the YAML documents of the kind Secret, whatever its name."""
    borders = [0, *(border.end() for border in re.finditer(rb"---\r?\n", data)), len(data)]
    for document in pairwise(borders):
        if YAML_SECRET.search(data, *document):
            for block in YAML_DATA.finditer(data, *document):
                values = YAML_VALUE.finditer(data, *block.span(1))
                yield from (value.span(1) for value in values if not re.search(rb"\[REDACTED|^[${<]", value[1]))


def _is_secret_cookie(cookie: re.Match[bytes]) -> bool:
    name, value = _text(cookie[1]), _text(cookie[2])
    return is_secret("token" if kind_of_name(name) else "key", value)


def _password(data: bytes, start: int, end: int) -> list[Span]:
    """`end` is the password's own where the pattern could tell it, and otherwise that of its first character."""
    if end - start == 1 or OPENING_QUOTE.match(data, start):
        start, end, _ = _value_at(data, start)
    return [(start, end)] if is_secret("password", _text(data[start:end])) else []


def _named_value(form: Form, data: bytes, name_span: Span, start: int) -> list[Span]:
    """The value that begins at `start`, if it is a secret under the name before it."""
    name = _text(data[slice(*name_span)])
    kind: NameKind | None = "token" if form.kind == "credential" else kind_of_name(name)
    if kind is None:
        return []
    before, between = data[max(0, name_span[0] - 1) : name_span[0]], data[name_span[1] : start]
    start, end, is_quoted = _value_at(data, start)
    if not is_quoted:
        end = _end_of_bare_value(data, start, end, before, between)
    if name.lower() == "pass" and b"=" not in between and (name.isupper() or not is_quoted):  # a test's result
        return []
    value = _text(data[start:end])
    if form.reading == "prose":
        return [(start, end)] if _is_told_secret(name, kind, value) else []
    is_variable = between == b"=" and (name.isupper() or before in (b"?", b"&", b";"))
    # In YAML, a plain word that ends its line. A type or a variable of this length is seldom all in small letters.
    is_word = between.strip() == b":" and PLAIN_WORD.fullmatch(value) and data[end : end + 1] in (b"", b"\r", b"\n")
    is_literal = is_variable or is_word or (is_quoted and data[start - 1] != ord("`"))
    return [(start, end)] if is_secret(kind, value, form.reading == "assignment" and not is_literal) else []


def _is_told_secret(name: str, kind: NameKind, word: str) -> bool:
    """Whether the word after a name in a sentence, as in "the password is hunter2", is a secret."""
    if kind == "key" and not (name.lower() == "key" or name.isupper()):
        return False
    is_chosen = kind == "password" and re.fullmatch(r"[^.(:/=_-]*[A-Za-z]{2}[^.(:/=]*", word) is not None
    return (is_chosen or (looks_generated(word) and len(word) >= 16)) and is_secret(kind, word, may_be_code=True)


def _value_at(data: bytes, start: int) -> tuple[int, int, bool]:
    """The start and end of the string or word here, and whether it is in quotes. A long one is cut short."""
    if opening := OPENING_QUOTE.match(data, start):
        start = opening.end()
        end = data.find(opening[1], start, start + LONGEST_JUDGED)
        if end >= 0 and b"\n" not in data[start:end]:
            return start, end, True
    return start, _end_of_word(data, start, start + LONGEST_JUDGED), False


def _end_of_word(data: bytes, start: int, limit: int) -> int:
    word = WORD_OF_VALUE.match(data, start, limit)
    return word.end() if word else start


def _end_of_bare_value(data: bytes, start: int, end: int, before: bytes, between: bytes) -> int:
    """Leaves out what belongs to the URL, connection string, markup or sentence around a value without quotes."""
    following = rb"&[\w.-]+=|;[\w ]+=|,[\w.-]+[=:]|</|\]\]>|[;,.]?\Z"
    if before in (b"?", b"&"):
        following = rb"[&#)>]|" + following
    if between == b":-":
        following = rb"\}|" + following
    cut = re.compile(following).search(data, start, end)
    return cut.start() if cut else end


def _text(data: bytes) -> str:
    return data[:LONGEST_JUDGED].decode(errors="replace")


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _bytes_mode())


def _bytes_mode() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return options
