"""Turns the loosely typed data in agents' records into text and tool inputs."""

import hashlib
from typing import Any

import msgspec

from blueclaw.record.messages import Json, nests_too_deep

NO_PROMPT = "(no prompt)"  # the goal of a run whose history holds none
GUARD_OPENING = "This is blueclaw's audit, not the user."


def parsed(value: Any) -> Any:
    """Decode JSON that came as text. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return msgspec.json.decode(value)
        except (msgspec.MsgspecError, RecursionError, UnicodeError):
            pass
    return value


def as_input(value: Any) -> Json:
    """Return a tool's arguments as an object, whatever form they came in."""
    given = parsed(value)
    if nests_too_deep(given):
        return {"input": msgspec.json.encode(given).decode()}
    return given if isinstance(given, dict) else {} if given in (None, "") else {"input": given}


def as_text(content: Any) -> str:
    """Return the words in a message's content, which may be text, a list of parts, or data."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(
        isinstance(part, dict) and ("type" in part or "text" in part) for part in content
    ):
        return "\n".join(filter(None, map(_words, content)))
    return msgspec.json.encode(content).decode()


def _words(part: Json) -> str:
    kind = part.get("type", "text")
    if kind in ("text", "input_text", "output_text"):
        return as_text(part.get("text", part.get("content")))
    return f"[{kind}]" if kind in ("image", "image_url", "input_image", "document") else str(part.get("tool_name", ""))


def is_from_guard(text: str) -> bool:
    """Tell whether a user's message is really blueclaw's stop hook sending an answer back, which begins no run."""
    return GUARD_OPENING in text[:200]


def text_at(data: Any, *path: str) -> str | None:
    """Follow names through nested objects, and return what is there if it is text."""
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data if isinstance(data, str) else None


def digest(*parts: object) -> str:
    """Make an id for something that has none."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
