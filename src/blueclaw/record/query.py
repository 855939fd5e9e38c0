"""The questions that can be put to a store, and the shapes of its answers."""

from typing import Literal

from msgspec import Struct

from blueclaw.record.usage import Usage

Grouping = Literal["day", "model", "tool", "source", "project", "owner"]
ANY_FINDING = "any"


class Filter(Struct, frozen=True, kw_only=True):
    since: int | None = None
    before: int | None = None
    model: str | None = None
    source: str | None = None
    status: str | None = None
    kind: str | None = None
    tool: str | None = None
    session: str | None = None
    project: str | None = None
    owner: str | None = None
    finding: str | None = None  # a finding's mark, or ANY_FINDING
    text: str | None = None
    own: bool = False  # only what blueclaw's agent did here, and nothing imported or received
    begun_in: str | None = None  # unlike `project`, this very folder


class Spend(Struct):
    """Sums over model calls."""

    calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    unsplit_tokens: int = 0  # from sources that report one total
    cost: float = 0
    unpriced_calls: int = 0
    primary_calls: int = 0
    fallback_calls: int = 0
    error_calls: int = 0
    masked_tokens: int = 0
    saved_by_cache: float = 0
    saved_by_masking: float = 0

    @property
    def usage(self) -> Usage:
        return Usage(self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens)


class RunTotals(Struct):
    """Sums over runs. The times cover the runs that have ended."""

    runs: int = 0
    steps: int = 0
    failed_steps: int = 0
    runs_with_failures: int = 0
    priced_runs: int = 0
    cost_of_priced_runs: float = 0
    timed_runs: int = 0
    wall_time: float = 0
    tool_time: float = 0


class Tally(Struct):
    name: str
    count: int
    failed: int
    time: float
    runs: int


class Group(Struct):
    name: str | None
    runs: int
    steps: int | None
    spend: Spend
    cost_by_model: dict[str, float] = {}  # for a day


class Aggregates(Struct):
    totals: RunTotals
    spend: Spend
    durations: list[int]  # ascending
    tallies: dict[str, list[Tally]]  # by facet: tool, error_class, compaction, finding
    groups: list[Group]
