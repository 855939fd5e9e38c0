"""What an assertion says when it does not hold."""

from typing import Literal

from msgspec import Struct


class Unmet(Struct, frozen=True):
    """An expectation that the evidence does not bear out. Missing evidence is `cannot_tell`, never a pass."""

    check: str
    expected: str
    actual: str
    verdict: Literal["failed", "cannot_tell"] = "failed"
    steps: tuple[int, ...] = ()
    run_id: str | None = None
    hint: str | None = None
