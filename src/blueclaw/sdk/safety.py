"""Keeps the SDK's own failures away from the program that uses it."""

from types import TracebackType

_reported: set[str] = set()


class Harmless:
    """Logs a failure, once for each kind, and lets the program go on."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> bool:
        if isinstance(error, Exception):
            report(f"{type(error).__name__}: {error}")
        return isinstance(error, Exception)


def report(problem: str) -> None:
    """Log a problem, unless it has been logged before."""
    if problem not in _reported and len(_reported) < 100:
        import logging

        _reported.add(problem)
        logging.getLogger("blueclaw").warning("blueclaw could not record: %s", problem)


harmless = Harmless()
