"""Errors that reach the user as a message and an exit status, never as a traceback."""


class BlueclawError(Exception):
    exit_status = 1


class UsageError(BlueclawError):
    """Bad arguments, config or spec."""

    exit_status = 2
