"""What a telemetry contract asks for: the `contract:` section of blueclaw.yaml."""

from __future__ import annotations

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from blueclaw.checks.expectations import Expectations, Text, check_text
from blueclaw.checks.signals import SIGNALS, Signal

Source = Annotated[str, Meta(extra={"check": lambda name: check_text(name).casefold()})]


class Invariant(Expectations, frozen=True, kw_only=True):
    """Assertions that every run must keep."""

    name: Text | None = None
    source: list[Source] = []  # none: every source

    def __post_init__(self) -> None:
        if self.expected_files or self.expected_file_contains:
            raise ValueError("an invariant sees the record and no workspace, so it cannot ask about files")
        if not self.stated:
            raise ValueError("this asserts nothing. Add an assertion, as in `max_steps: 50`")
        if contradiction := self.contradiction():
            raise ValueError(f"no run could keep this: {contradiction[1]}")

    @property
    def title(self) -> str:
        """Its name, or else the names of its assertions."""
        return self.name or "+".join(self.stated)

    def covers(self, source: str) -> bool:
        """Whether it applies to the runs of a source."""
        return not self.source or source.casefold() in self.source


class Contract(Struct, frozen=True):
    """The signals that each run must carry, and the invariants and Python checks that it must pass."""

    signals: list[Signal] | None = None
    sources: dict[Source, list[Signal]] = {}
    invariants: list[Invariant] = []
    checks: list[Text] = []

    list_key: ClassVar = "signals"

    @property
    def named_sources(self) -> set[str]:
        """Every source that it names."""
        return {*self.sources, *(source for invariant in self.invariants for source in invariant.source)}

    def listed(self, source: str) -> list[Signal]:
        """The signals that a source's runs must carry."""
        chosen = self.sources.get(source.casefold(), self.signals)
        return list(SIGNALS if chosen is None else dict.fromkeys(chosen))

    def demands_of(self, source: str) -> bool:
        """Whether the user has listed signals for this source, where the default would apply otherwise."""
        return self.signals is not None or source.casefold() in self.sources
