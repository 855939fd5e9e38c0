"""The `audit:` section of blueclaw.yaml: what a folder adds to the audit's tables."""

from typing import Annotated, Any

from msgspec import Meta, Struct


def linear_pattern(pattern: str) -> Any:
    """Compile a pattern for bytes, with `^` and `$` at each line. RE2 never backtracks."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ValueError(f"{pattern!r} is not an RE2 pattern: {reason}") from None


def check_pattern(pattern: str) -> str:
    """Refuse a pattern that RE2 cannot compile, or that matches an empty text."""
    if linear_pattern(pattern).search(b""):
        raise ValueError(f"{pattern!r} matches an empty output, and so nearly any")
    return pattern


def check_words(text: str) -> str:
    """Refuse an empty entry, and even out its spaces."""
    if not text.strip():
        raise ValueError("an entry is empty")
    return " ".join(text.split())


def check_command(command: str) -> str:
    """Refuse anything but the first words of one command."""
    if any(character in command for character in "|&;<>"):
        raise ValueError(f"{command!r} is not the start of one command, such as 'bazel test'")
    return check_words(command)


def check_verb(verb: str) -> str:
    """Refuse anything but one word."""
    if not verb.strip().isalpha():
        raise ValueError(f"{verb!r} is not one word, such as 'archived'")
    return verb.strip().lower()


Name = Annotated[str, Meta(extra={"check": check_words})]
CommandStart = Annotated[str, Meta(extra={"check": check_command})]
Pattern = Annotated[str, Meta(extra={"check": check_pattern})]
Verb = Annotated[str, Meta(extra={"check": check_verb})]


class Rules(Struct, frozen=True, omit_defaults=True):
    """Additions to the audit's tables. Every field is a list or a mapping, so that several folders' add up."""

    tests: list[CommandStart] = []
    lint: list[CommandStart] = []
    build: list[CommandStart] = []
    wrappers: list[CommandStart] = []
    passed: list[Pattern] = []
    failed: list[Pattern] = []
    not_code: list[Name] = []
    actions: dict[Verb, list[Name]] = {}
    polling: list[Name] = []
    eliciting: list[Name] = []
