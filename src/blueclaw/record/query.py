"""The questions that can be put to a store, and the shapes of its answers."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from blueclaw.record.events import Route
from blueclaw.record.run import ConversationKey, Summary
from blueclaw.record.usage import Usage

Grouping = Literal["day", "week", "month", "block", "model", "tool", "source", "project", "branch", "session", "owner"]
Sort = Literal["time", "cost", "tokens", "duration", "steps"]  # newest or largest first
ANY_FINDING = "any"


class Filter(Struct, frozen=True, kw_only=True):
    """Which runs a query is about. A run must meet every field that is set."""

    # A period takes the runs that began or called a model in it, and of their calls only those that lie in it.
    since: int | None = None
    before: int | None = None
    model: str | None = None  # a part of its name
    model_id: str | None = None  # the whole of its name
    source: str | None = None
    status: str | None = None
    kind: str | None = None
    tool: str | None = None
    error_class: str | None = None
    route: Route | None = None
    shortest: int | None = None  # duration
    shorter_than: int | None = None
    conversation: ConversationKey | None = None
    session: str | None = None  # this very id, of any source and owner
    session_prefix: str | None = None  # as a person types it: this very id if there is one, else those that begin so
    project: str | None = None  # a folder and all below it, or the name of one
    exact_project: str | None = None  # this very repository, or folder outside any
    begun_in: str | None = None  # this very folder
    branch: str | None = None
    file: str | None = None  # changed by the run: an absolute path, or the end of one
    commit: str | None = None  # made by the run
    owner: str | None = None
    finding: str | None = None  # an alarm's mark, or ANY_FINDING
    unacknowledged: bool = False  # has an alarm that nobody has acknowledged
    text: str | None = None
    own: bool = False  # only what blueclaw's agent did here, and nothing imported or received


class Spend(Struct):
    """Sums over model calls. They cover what is known, and count the calls of which it is not."""

    calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    unsplit_tokens: int = 0  # from sources that report one total
    cost: float = 0
    unpriced_calls: int = 0
    uncounted_calls: int = 0  # whose tokens are not known
    primary_calls: int = 0
    fallback_calls: int = 0
    error_calls: int = 0
    masked_tokens: int = 0
    saved_by_cache: float = 0
    saved_by_masking: float = 0

    @classmethod
    def sum(cls, parts: list[Spend]) -> Spend:
        """The sums over all the parts' calls."""
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @property
    def usage(self) -> Usage:
        """The four counts, without `unsplit_tokens`."""
        return Usage(self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens)

    @property
    def tokens(self) -> int | None:
        """None if there were calls, and the tokens of none are known."""
        total = self.usage.total + self.unsplit_tokens
        return None if self.uncounted_calls and not total else total


class Listed(Struct):
    """A run in a list."""

    summary: Summary  # where the run crosses an edge of the period, with the tokens and cost of its part
    whole: Summary | None = None  # then, the whole run
    of_model: Spend | None = None  # with a model filter, that model's calls


class ConversationSummary(Struct, kw_only=True):
    """Sums over the matching runs of one conversation. A run that is in none stands alone."""

    key: ConversationKey | None
    title: str
    last: Summary
    branch: str | None
    start: int
    runs: int
    steps: int
    duration: int | None  # of its runs, without the pauses between them
    total_tokens: int | None
    total_cost: float | None
    known_cost: float
    of_model: Spend | None
    alarms: dict[str, int]


class Block(Struct):
    """One person's use of one agent in a five-hour window."""

    source: str
    owner: str
    start: int
    end: int
    first_call: int
    cost: float
    tokens: int | None
    is_partial: bool  # some calls have no price


class RunTotals(Struct):
    """Sums over runs. Each of cost, tokens and time covers the runs for which it is known, and counts them."""

    runs: int = 0
    steps: int = 0
    failed_steps: int = 0
    runs_with_failures: int = 0
    priced_runs: int = 0
    cost_of_priced_runs: float = 0
    counted_runs: int = 0
    tokens_of_counted_runs: float = 0
    timed_runs: int = 0
    wall_time: float = 0
    tool_time: float = 0


class Tally(Struct):
    """How often one tool, class of failure, kind of compaction or alarm occurs."""

    name: str
    count: int
    runs: int
    # For a tool:
    failed: int = 0
    timed: int = 0  # the calls that `time` covers
    time: float = 0
    carry_cost: float | None = None  # of sending its outputs to the model, again and again


class Group(Struct):
    """One row of a breakdown."""

    name: str | None
    runs: int
    steps: int | None
    spend: Spend
    filter: dict[str, str] | None = None  # the parameters that, added to the query's, list its runs
    cost_by_model: dict[str, float] = {}  # for a day, week or month
    title: str | None = None  # for a conversation
    block: Block | None = None


class Aggregates(Struct):
    """All that `trace stats` shows."""

    totals: RunTotals
    spend: Spend
    durations: list[int]  # ascending
    tallies: dict[str, list[Tally]]  # by facet: tool, error_class, compaction, finding
    groups: list[Group]
    of_model: Spend | None = None  # with a model filter, that model's calls
