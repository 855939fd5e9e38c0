"""Checks in Python, which installed packages offer through an entry point."""

from collections.abc import Callable, Iterable
from functools import cache

from blueclaw.errors import UsageError
from blueclaw.record.run import Run

GROUP = "blueclaw.checks"
Check = Callable[[Run], Iterable[str] | str | None]


def installed() -> list[str]:
    """The names of the checks that installed packages offer."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=GROUP).names)


@cache
def load(name: str) -> Check:
    """The check of that name. Raises UsageError if it is missing or cannot be imported."""
    from importlib.metadata import entry_points

    for point in entry_points(group=GROUP, name=name):
        try:
            check: Check = point.load()
        except Exception as error:
            raise UsageError(f"The check {name!r} in contract.checks cannot be loaded: {error!r}") from None
        return check
    raise UsageError(
        f"contract.checks names {name!r}, but no installed package has that entry point in the group {GROUP}. "
        f"Installed: {', '.join(installed()) or 'none'}."
    )


def breaches(name: str, run: Run) -> list[str]:
    """Run a check, and return its messages. One that breaks has not passed."""
    try:
        said = load(name)(run)
        return [said] if isinstance(said, str) else [] if said is None else list(map(str, said))
    except Exception as error:
        return [f"the check itself failed: {error}" if isinstance(error, UsageError) else f"it raised {error!r}"]
