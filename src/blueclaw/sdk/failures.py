"""Describes an exception from the program, for the record."""

from blueclaw.record.events import ErrorClass, class_of_http_status

CLUES_IN_NAMES: dict[str, ErrorClass] = {
    "Timeout": "timeout",
    "Connect": "network",
    "RemoteProtocol": "network",
    "NotFound": "not_found",
    "Permission": "auth",
    "Validation": "schema",
}


def message_of(error: BaseException | str) -> str:
    """Return an exception's type and text."""
    return error if isinstance(error, str) else f"{type(error).__name__}: {error}".removesuffix(": ")


def http_status_of(error: object) -> int | None:
    """Return the status with which a server refused a request, if that is what happened."""
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) and status >= 400 else None


def class_of(error: BaseException | str) -> ErrorClass:
    """Classify an exception by its HTTP status or its name."""
    if status := http_status_of(error):
        return class_of_http_status(status)
    return next((found for clue, found in CLUES_IN_NAMES.items() if clue in type(error).__name__), "unknown")
