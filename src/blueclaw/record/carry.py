"""What tools' output costs: once to be read, and again in each later request that still holds it."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

from msgspec import Struct

from blueclaw.record.events import MAIN_PURPOSE
from blueclaw.record.run import ModelCall, Run, Step
from blueclaw.record.usage import Usage

FEWEST_CHARACTERS_A_TOKEN = 2
CLEARED_BELOW = 0.8  # a prompt that shrinks to this share has been compacted or cleared


class Request(Struct):
    """A model call that was billed, with the outputs that it was the first to be sent."""

    call: ModelCall
    usage: Usage
    asked: list[Step] = []  # the steps that its reply asked for
    outputs: list[tuple[Step, int]] = []  # each with its tokens

    @property
    def uses_cache(self) -> bool:
        return bool(self.usage.cache_read_tokens or self.usage.cache_write_tokens)

    @property
    def old_price(self) -> float:
        """Dollars for a token that an earlier request held too, given a working cache."""
        rates = self.call.rates
        if rates is None:
            return 0
        return (rates.reading if self.uses_cache else rates.input) / 1e6

    @property
    def new_price(self) -> float:
        """Dollars that this request paid for a token which did not come from the cache."""
        rates, usage = self.call.rates, self.usage
        new_tokens = usage.input_tokens + usage.cache_write_tokens
        if rates is None or not new_tokens:
            return self.old_price
        rest = rates.cost(Usage(0, usage.cache_read_tokens, 0, usage.output_tokens))
        dearest = max(rates.input, rates.cache_write or 0, rates.cache_write_1h or 0) / 1e6
        return min(max((self.call.known_cost - rest) / new_tokens, self.old_price), dearest)


def threads_of(run: Run) -> dict[str | None, list[Request]]:
    """The requests of the main conversation (None) and of each subagent, in order."""
    threads: dict[str | None, list[Request]] = defaultdict(list)
    by_call: dict[str | None, Request] = {}
    for call in run.calls:
        if call.purpose == MAIN_PURPOSE and call.usage and call.usage.prompt:
            by_call[call.id] = Request(call, call.usage)
            threads[call.parent].append(by_call[call.id])
    for step in run.steps:
        if step.call in by_call:
            by_call[step.call].asked.append(step)
        elif place := bisect_right(threads.get(step.parent, []), step.start, key=lambda request: request.call.start):
            threads[step.parent][place - 1].asked.append(step)
    for thread in threads.values():
        for before, request in pairwise(thread):
            request.outputs = _measured_outputs(before, request)
    return threads


def _measured_outputs(before: Request, request: Request) -> list[tuple[Step, int]]:
    """Shares out the growth of the prompt, less the model's own reply, by the outputs' lengths."""
    characters = sum(len(step.output or "") for step in before.asked)
    growth = min(request.usage.prompt - before.usage.total, characters // FEWEST_CHARACTERS_A_TOKEN)
    if growth <= 0:
        return []
    return [(step, growth * len(step.output) // characters) for step in before.asked if step.output]


def was_cleared(before: Request, request: Request) -> bool:
    """Whether old output left the conversation between two requests, by compaction or masking."""
    is_masked = request.call.masked_tokens > before.call.masked_tokens
    return is_masked or request.usage.prompt < before.usage.prompt * CLEARED_BELOW


class Carry(Struct, array_like=True):
    """One run's part in the cost of carrying output. It needs no other run, so a store can keep it."""

    cost: dict[str, float] = {}  # by tool, within the run
    tokens_left: dict[str, int] = {}  # by tool, still in the conversation at the run's end
    price_of_earlier: float = 0  # what the run paid for each token that earlier turns left
    keeps_earlier: bool = True
    first_prompt: int = 0  # tokens
    last_prompt: int = 0


def carry_of(run: Run) -> Carry:
    """Adds up what each tool's output cost within one run."""
    carry, cost = Carry(), defaultdict[str, float](float)
    for parent, thread in threads_of(run).items():
        held: Counter[str] = Counter()
        price_of_earlier, keeps_earlier = 0.0, True
        for n, request in enumerate(thread):
            if n and was_cleared(thread[n - 1], request):
                held, keeps_earlier = Counter(), False
            price = request.old_price
            if keeps_earlier:
                price_of_earlier += price
            for tool, tokens in held.items():
                cost[tool] += tokens * price
            for step, tokens in request.outputs:
                cost[step.tool_name] += tokens * request.new_price
                held[step.tool_name] += tokens
        if parent is None:
            sizes = thread[0].usage.prompt, thread[-1].usage.prompt
            carry = Carry({}, dict(held), price_of_earlier, keeps_earlier, *sizes)
    carry.cost = dict(cost)
    return carry


def cost_by_tool(conversations: Iterable[Iterable[Carry]]) -> dict[str, float]:
    """What each tool's output cost in all, from each conversation's runs, oldest first."""
    cost: dict[str, float] = defaultdict(float)
    for turns in conversations:
        held: dict[str, int] = {}
        last_prompt = 0
        for carry in turns:
            for tool, dollars in carry.cost.items():
                cost[tool] += dollars
            if not carry.first_prompt:
                continue
            if carry.first_prompt < last_prompt * CLEARED_BELOW:
                held = {}
            for tool, tokens in held.items():
                cost[tool] += tokens * carry.price_of_earlier
            if not carry.keeps_earlier:
                held = {}
            for tool, tokens in carry.tokens_left.items():
                held[tool] = held.get(tool, 0) + tokens
            last_prompt = carry.last_prompt
    return dict(cost)
