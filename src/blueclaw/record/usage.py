"""Tokens, and what they cost."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

Price = Annotated[float, Meta(ge=0, le=1e9)]
MOST_TOKENS = 10**12  # in one call: sums of these stay within a database's integers
UNBILLED = "unbilled"  # a call's `refusal` variant, when it reports tokens that nobody pays for
Count = Annotated[int, Meta(ge=0, le=MOST_TOKENS)]


class Usage(Struct, frozen=True):
    """The four counts do not overlap."""

    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @classmethod
    def from_inclusive(cls, prompt: int, cache_read: int, cache_write: int, output: int) -> Usage:
        """For APIs whose prompt count includes the cached tokens."""
        return cls(max(0, prompt - cache_read - cache_write), cache_read, cache_write, output)

    @property
    def prompt(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def total(self) -> int:
        return self.prompt + self.output_tokens

    @classmethod
    def sum(cls, usages: list[Usage]) -> Usage:
        return cls(*map(sum, zip(*map(astuple, usages), strict=True)))


class Rates(Struct, frozen=True, omit_defaults=True):
    """US dollars for a million tokens, or a thousand searches. Cache rates default to the input rate."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None
    cache_write_1h: Price | None = None
    web_search: Price = 0

    @property
    def reading(self) -> float:
        return self.input if self.cache_read is None else self.cache_read

    def cost(self, usage: Usage, written_for_1h: int = 0, web_searches: int = 0) -> float:
        short_write = self.input if self.cache_write is None else self.cache_write
        long_write = short_write if self.cache_write_1h is None else self.cache_write_1h
        tokens = (
            usage.input_tokens * self.input
            + usage.cache_read_tokens * self.reading
            + (usage.cache_write_tokens - written_for_1h) * short_write
            + written_for_1h * long_write
            + usage.output_tokens * self.output
        )
        return tokens / 1e6 + web_searches * self.web_search / 1e3


FREE = Rates(0, 0)
