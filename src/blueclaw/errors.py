"""Errors that reach the user as a message and an exit status, never as a traceback."""

from collections.abc import Callable

Warn = Callable[[str], None]  # tells the user of a problem that stops nothing


class BlueclawError(Exception):
    """A failure that its message explains."""

    exit_status = 1


class UsageError(BlueclawError):
    """Bad arguments, config or spec."""

    exit_status = 2


def require_extra(extra: str, *modules: str) -> None:
    """Raise UsageError, saying what to install, unless these modules of an extra are there."""
    from importlib.util import find_spec

    if not all(map(find_spec, modules)):
        raise UsageError(f"This needs blueclaw's extra `{extra}`. In its checkout, run: pip install '.[{extra}]'")
