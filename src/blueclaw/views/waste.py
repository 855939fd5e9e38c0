"""`trace waste`: avoidable cost by cause, with the worst examples and what to do."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypedDict

from blueclaw.analysis.waste import LARGE_OUTPUT, Cause, Waste, waste_in
from blueclaw.record.clock import MILLISECOND
from blueclaw.record.run import Run
from blueclaw.views import text
from blueclaw.views.columns import cost_cells
from blueclaw.views.step_detail import step_detail

MOST_EXAMPLES = 3
TITLE_AND_ADVICE: dict[Cause, tuple[str, str]] = {
    "expired_cache": (
        "Caches that expired over a pause",
        "Compact before a break, or start a new conversation after one, so that less is written to the cache again.",
    ),
    "broken_cache": (
        "A broken cache prefix",
        "Keep the model, its effort, the tools and the instructions the same through a conversation.",
    ),
    "large_output": (
        "Huge outputs carried through later calls",
        "Read the lines that are needed, cut a command's output short, or leave the reading to a subagent.",
    ),
    "repeated_read": (
        "Files read again unchanged",
        "Tell the agent in its instructions not to read again what it has read and not changed.",
    ),
    "loop": ("Loops", "`blueclaw hooks install --guard` stops an agent that repeats itself."),
    "long_conversation": (
        "Conversations kept long",
        "Start a new conversation for a new task, or compact once a task is done.",
    ),
}


class ExampleShape(TypedDict):
    run_id: str
    step: int | None
    call: int | None
    cost: float
    tokens: int
    text: str


class WasteShape(TypedDict):
    cause: Cause
    title: str
    cost: float
    share: float  # of the known cost of the same runs
    count: int
    advice: str
    examples: list[ExampleShape]


def waste_shape(conversations: Iterable[list[Run]]) -> list[WasteShape]:
    """Takes each conversation's runs, oldest first. Returns the causes, dearest first."""
    total = 0.0
    costs: dict[Cause, list[float]] = defaultdict(list)
    worst: dict[Cause, list[Waste]] = defaultdict(list)
    for turns in conversations:
        total += sum(run.summary.known_cost for run in turns)
        for waste in waste_in(turns):
            costs[waste.cause].append(waste.cost)
            worst[waste.cause] = heapq.nlargest(MOST_EXAMPLES, [*worst[waste.cause], waste], key=lambda one: one.cost)
    shapes = [
        WasteShape(
            cause=cause,
            title=TITLE_AND_ADVICE[cause][0],
            cost=round(sum(each), 10),
            share=sum(each) / total,
            count=len(each),
            advice=TITLE_AND_ADVICE[cause][1],
            examples=[_example(waste) for waste in worst[cause]],
        )
        for cause, each in costs.items()
        if total
    ]
    return sorted(shapes, key=lambda shape: shape["cost"], reverse=True)


def _example(waste: Waste) -> ExampleShape:
    step = waste.step.index if waste.step else None
    cost = round(waste.cost, 10)
    return ExampleShape(
        run_id=waste.run.summary.run_id, step=step, call=waste.call, cost=cost, tokens=waste.tokens, text=_told(waste)
    )


def _told(waste: Waste) -> str:
    tokens, calls = f"{text.brief(waste.tokens)} tokens", text.count(waste.calls, "call")
    step = text.fit(f"{waste.step.tool_name} {step_detail(waste.step, waste.run)}", 200) if waste.step else ""
    match waste.cause:
        case "expired_cache":
            return f"{tokens} cached again after {text.duration(waste.pause / MILLISECOND)}"
        case "broken_cache":
            return f"{tokens} missed the cache" + (", as the model changed" if waste.other_model else "")
        case "large_output":
            return f"{text.brief(waste.tokens + LARGE_OUTPUT)} tokens in {calls}: {step}"
        case "repeated_read":
            return f"{tokens} in {calls}: {step}"
        case "loop":
            return f"{calls} repeated {step}"
        case "long_conversation":
            return f"{calls} from this turn on, of up to {tokens}"


def waste_lines(causes: list[WasteShape]) -> Iterator[str]:
    """The report for a terminal."""
    cost, share = sum(cause["cost"] for cause in causes), sum(cause["share"] for cause in causes)
    yield f"{text.money(cost)} was avoidable, {text.percent(share)} of the cost of these runs."
    amounts = [one["cost"] for cause in causes for one in (cause, *cause["examples"])]
    costs = iter(cost_cells([(amount, amount) for amount in amounts]))
    for cause in causes:
        figures = [next(costs), text.percent(cause["share"]), text.count(cause["count"], "time")]
        yield ""
        yield text.joined([text.paint(cause["title"], "bold"), *figures])
        rows: list[list[text.Cell]] = [[next(costs), (_place(one), "dim"), one["text"]] for one in cause["examples"]]
        yield from text.table([], rows, "rlf", "  ")
        yield from text.wrapped(cause["advice"], "  ", "cyan")


def _place(example: ExampleShape) -> str:
    return f"{example['run_id']} step {example['step']}" if example["step"] else example["run_id"]
