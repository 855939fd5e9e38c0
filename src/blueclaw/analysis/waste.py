"""Finds the cost that a conversation could have avoided.

No dollar counts twice. A call in a loop counts whole, and for nothing else. Of any other call, what a cache miss added
counts apart from what its tokens would have cost with the cache, and each of those tokens has one cause at most.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from blueclaw.record.carry import Request, threads_of, was_cleared
from blueclaw.record.clock import SECOND
from blueclaw.record.run import Run, Step

Cause = Literal["expired_cache", "broken_cache", "large_output", "repeated_read", "loop", "long_conversation"]

SHORT_CACHE, LONG_CACHE = 300 * SECOND, 3600 * SECOND
# All in tokens:
SMALLEST_MISS = 2_000  # providers cache in blocks, and not the very end of a prompt
LARGE_OUTPUT = 5_000
SMALLEST_READ = 100
LONG_CONVERSATION = 100_000


class Waste(Struct):
    """One occurrence of a cause."""

    cause: Cause
    run: Run
    tokens: int
    cost: float = 0
    calls: int = 0  # how many requests paid for it
    call: int | None = None
    step: Step | None = None
    pause: int = 0  # before a cache miss
    other_model: bool = False


def waste_in(turns: Iterable[Run]) -> Iterator[Waste]:
    """Takes the runs of one conversation, oldest first."""
    main = _Thread()
    for run in turns:
        repeats = _repeated_steps(run)
        for parent, requests in threads_of(run).items():
            thread = main if parent is None else _Thread()
            thread.take_turn(run, requests, repeats)
            if thread is not main:
                yield from thread.finished()
    yield from main.finished()


def _repeated_steps(run: Run) -> dict[int, int]:
    """For each step that repeats an earlier one of its loop, the loop's first step."""
    repeats = {}
    for finding in run.audit.findings:
        if finding.check == "loop" and finding.is_doubt and not finding.evidence_run:
            seen = set()
            for step in (run.steps[index - 1] for index in finding.steps):
                if _call_of(step) in seen:
                    repeats[step.index] = finding.steps[0]
                seen.add(_call_of(step))
    return repeats


def _call_of(step: Step) -> bytes:
    return msgspec.json.encode((step.tool_name, step.input), order="sorted")


def _price_with_cache(before: Request | None, request: Request) -> float:
    """Dollars for an old token, had the cache that the request before used been hit."""
    if before and before.uses_cache and request.call.rates:
        return request.call.rates.reading / 1e6
    return request.old_price


class _Thread:
    """Follows what one model's context holds from request to request."""

    def __init__(self) -> None:
        self._found: list[Waste] = []
        self._held: list[tuple[Waste, float, int]] = []  # each with the two sums below as they stood when it came
        self._held_tokens = 0
        self._price_so_far, self._calls_so_far = 0.0, 0  # of carrying one token through every request
        self._reads: set[int] = set()
        self._long: Waste | None = None
        self._before: Request | None = None
        self._cache_lasts = SHORT_CACHE

    def take_turn(self, run: Run, requests: list[Request], repeats: dict[int, int]) -> None:
        loops: dict[int, Waste] = {}
        inherited = 0
        for request in requests:
            before = self._before
            if before and was_cleared(before, request):
                self._release()
                before, inherited = None, 0
            elif before and request is requests[0]:
                inherited = min(before.usage.prompt, request.usage.prompt) - self._held_tokens
            if request.asked and all(step.index in repeats for step in request.asked):
                first = repeats[request.asked[0].index]
                if first not in loops:
                    loops[first] = Waste("loop", run, 0, step=request.asked[0])
                loops[first].cost += request.call.known_cost
                loops[first].tokens += request.usage.total
                loops[first].calls += 1
            else:
                price = _price_with_cache(before, request)
                self._price_so_far += price
                self._calls_so_far += 1
                if before:
                    self._count_cache_miss(run, before, request)
                self._count_history(run, request, inherited - LONG_CONVERSATION, price)
                for step, tokens in request.outputs:
                    self._count_output(run, request, step, tokens)
            self._learn_cache_life(request)
            self._before = request
        self._found += loops.values()

    def finished(self) -> list[Waste]:
        self._release()
        return [waste for waste in self._found if waste.cost > 0]

    def _count_cache_miss(self, run: Run, before: Request, request: Request) -> None:
        # A provider that bills no cache writes keeps the whole prompt.
        usage = before.usage
        cached = usage.cache_read_tokens + usage.cache_write_tokens if usage.cache_write_tokens else usage.prompt
        missed = min(cached, request.usage.prompt) - request.usage.cache_read_tokens
        if not before.uses_cache or missed < SMALLEST_MISS:
            return
        # A request may wait long after its recorded start, as when the machine sleeps.
        pause = max(request.call.start - before.call.start, (request.call.end or 0) - (before.call.end or 0))
        other_model = request.call.model_id != before.call.model_id
        cause: Cause = "expired_cache" if pause > self._cache_lasts and request.call.timed else "broken_cache"
        cost = missed * (request.new_price - _price_with_cache(before, request))
        self._found.append(Waste(cause, run, missed, cost, 1, request.call.index, None, pause, other_model))

    def _count_history(self, run: Run, request: Request, excess: int, price: float) -> None:
        if excess <= 0:
            return
        if self._long is None:
            self._long = Waste("long_conversation", run, 0, call=request.call.index)
            self._found.append(self._long)
        self._long.cost += excess * price
        self._long.tokens = max(self._long.tokens, request.usage.prompt)
        self._long.calls += 1

    def _count_output(self, run: Run, request: Request, step: Step, tokens: int) -> None:
        read = hash((_call_of(step), step.output)) if step.kind == "read" and step.status == "success" else None
        if read in self._reads and tokens >= SMALLEST_READ:
            waste = Waste("repeated_read", run, tokens, tokens * request.new_price, 1, step=step)
        elif tokens > LARGE_OUTPUT:
            waste = Waste("large_output", run, tokens - LARGE_OUTPUT, step=step)
        else:
            waste = None
        if read is not None:
            self._reads.add(read)
        if waste:
            self._held.append((waste, self._price_so_far, self._calls_so_far))
            self._held_tokens += waste.tokens

    def _learn_cache_life(self, request: Request) -> None:
        """The price of a write shows whether the cache is the kind that lasts an hour."""
        rates, written = request.call.rates, request.usage.cache_write_tokens
        if rates and rates.cache_write and rates.cache_write_1h and written > request.usage.input_tokens:
            is_long = request.new_price * 1e6 > (rates.cache_write + rates.cache_write_1h) / 2
            self._cache_lasts = LONG_CACHE if is_long else SHORT_CACHE

    def _release(self) -> None:
        """Settles what the held outputs have cost, now that they leave the context."""
        for waste, price, calls in self._held:
            waste.cost += waste.tokens * (self._price_so_far - price)
            waste.calls += self._calls_so_far - calls
            self._found.append(waste)
        self._held, self._held_tokens, self._reads = [], 0, set()
