"""The result of one of `doctor`'s checks."""

from msgspec import Struct


class Diagnosis(Struct):
    """What a check found and, if that is a problem, what to do about it."""

    check: str
    ok: bool
    detail: str
    fix: str | None = None
