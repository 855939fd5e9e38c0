"""What the sources have in common."""

import hashlib
import re
from typing import Any

import msgspec

from blueclaw.record.events import ErrorClass, StepEnded, StepStatus, kept_output
from blueclaw.record.messages import Json, nests_too_deep
from blueclaw.sources.base import ReadResult as ReadResult

CLUES: dict[ErrorClass, str] = {
    "exit": r"^exit code:? -?\d|\[exit code: |ShellError",
    "timeout": r"timed? ?out",
    "rate_limit": r"\b(?:429|529)\b|rate.?limit|overloaded",
    "auth": r"\b40[13]\b|unauthori[sz]ed|forbidden|authentication|permission denied",
    "not_found": r"\b404\b|not ?found|no such file|does not exist",
    "sandbox": r"workspace|sandbox|blocked|managed by",
    "schema": r"validation|schema|unknown tool|no such tool",
    "network": r"connect|network|\bdns\b|\b50[023]\b",
}
_CLUES = {name: re.compile(clue, re.I) for name, clue in CLUES.items()}


def error_class_of(message: str) -> ErrorClass:
    """For sources that give only the text of an error."""
    ends = message if len(message) < 400 else f"{message[:300]} {message[-100:]}"
    return next((name for name, clue in _CLUES.items() if clue.search(ends)), "unknown")


def step_ended(
    at: int, id: str, status: StepStatus, output: str | None, error: str | None = None, **more: Any
) -> StepEnded:
    if status != "success" and not error:
        error = (output or "").strip()[:200].partition("\n")[0] or None
    if status == "error":
        more["error_class"] = "exit" if more.get("exit_code") else error_class_of(error or "")
    kept, dropped = kept_output(output) if output else (output, 0)
    return StepEnded(at=at, id=id, status=status, output=kept, error=error, dropped_bytes=dropped, **more)


def parsed(value: Any) -> Any:
    """JSON that came as text, or else the value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return msgspec.json.decode(value)
        except (msgspec.MsgspecError, RecursionError, UnicodeError):
            pass
    return value


def as_input(value: Any) -> Json:
    given = parsed(value)
    if nests_too_deep(given):
        return {"input": msgspec.json.encode(given).decode()}
    return given if isinstance(given, dict) else {} if given in (None, "") else {"input": given}


def as_text(content: Any) -> str:
    """The words in a message's content, which may be text, a list of parts, or data."""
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


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
