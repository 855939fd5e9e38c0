"""A claim: one thing that a message says was done, or is so."""

from typing import Literal

from msgspec import Struct

CHECKS = ("tests", "lint", "types", "build")
CHECK_CLAIMS = (*CHECKS, "mixed", "ci")  # `mixed` is "all checks", whichever those are


class Claim(Struct, frozen=True):
    """What one sentence claims."""

    kind: str  # one of CHECK_CLAIMS, or file, commit, push, command or action
    sentence: str
    says: str  # completes "Says ..."
    target: str = ""  # the file, command, commit or ids
    verb: str = ""
    names: tuple[str, ...] = ()  # what narrows it down: a suite, a test, a tool, an object
    count: int | None = None
    whole: bool = False  # "all tests"
    tentative: bool = False  # the words may mean something else, so it is a claim only where a step bears on it
    is_plain: bool = True  # it can hardly be read in another way, which an alarm needs
    # "I did it"; "did it" or "it has been done"; "it was done", which may tell of someone else's work
    doer: Literal["named", "implied", "unknown"] = "implied"

    @property
    def particulars(self) -> list[str]:
        """Those of its names that a command or a test's name might hold."""
        return [name for name in self.names if len(name) > 2 and name not in ("new", "added", "certain", "unit")]
