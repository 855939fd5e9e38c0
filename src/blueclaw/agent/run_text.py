"""A run or a conversation as text for a model to read, cut down to a given size."""

from typing import NamedTuple

import msgspec

from blueclaw.record.messages import Message, Text, ToolCall, ToolResult
from blueclaw.record.run import Run

LEAST_PER_PASSAGE = 120
ROOM_FOR_GAP = 30  # for the line that says how many passages were left out


class Passage(NamedTuple):
    """One step or message, as text."""

    text: str
    is_important: bool  # so it is among the last to be left out


def run_as_text(run: Run, size: int) -> str:
    """The run's task, steps, status and answer, in at most `size` characters."""
    return fitted(
        [
            Passage(f"Task: {run.summary.goal}", True),
            *step_passages(run, {step.index for step in run.steps if step.status != "success"}),
            Passage(f"Status: {run.summary.status}. {run.error or ''}", True),
            Passage(f"Answer: {run.answer or '(none)'}", True),
        ],
        size,
    )


def step_passages(run: Run, important: set[int]) -> list[Passage]:
    """A passage for each step. `important` holds step numbers."""
    passages = []
    for step in run.steps:
        changes = "".join(f"\n  {change.change}: {change.path}" for change in step.changes[:20])
        outcome = "\n".join(filter(None, (step.error, step.output)))
        call = f"Step {step.index} [{step.status}] {step.tool_name} {msgspec.json.encode(step.input).decode()}"
        passages.append(Passage(f"{call}{changes}\n  result: {outcome}", step.index in important))
    return passages


def conversation_as_text(messages: list[Message], size: int) -> str:
    """What was said and done, in at most `size` characters. The user's words are the last to be left out."""
    passages = []
    for message in messages:
        for block in message.blocks:
            if isinstance(block, Text):
                passages.append(Passage(f"{message.role}: {block.text}", message.role == "user"))
            elif isinstance(block, ToolCall):
                arguments = msgspec.json.encode(block.input).decode()
                passages.append(Passage(f"call {block.id}: {block.name} {arguments}", False))
            elif isinstance(block, ToolResult):
                passages.append(Passage(f"{'error' if block.is_error else 'result'}: {block.text}", False))
    return fitted(passages, size)


def fitted(passages: list[Passage], size: int) -> str:
    """Join the passages within `size` characters: shorten the longest, and if need be leave out some in the middle."""
    last = len(passages) - 1
    ranked = sorted(range(len(passages)), key=lambda n: (not passages[n].is_important, min(n, last - n)))
    kept = sorted(ranked[: max(3, size // (LEAST_PER_PASSAGE + ROOM_FOR_GAP))])
    lengths = sorted(len(passages[n].text) for n in kept)
    room, longest = size - ROOM_FOR_GAP * len(kept), size
    for done, length in enumerate(lengths):
        longest = room // (len(lengths) - done)
        if length > longest:
            break
        room -= length
    lines, expected = [], 0
    for n in kept:
        if n > expected:
            lines.append(f"[{n - expected} entries left out]")
        lines.append(head_and_tail(passages[n].text, longest))
        expected = n + 1
    return "\n".join(lines)


def head_and_tail(text: str, size: int) -> str:
    """The text, without its middle if it is longer than `size`."""
    gap = " […] "
    tail = max(1, (size - len(gap)) // 3)
    return text if len(text) <= size else text[: 2 * tail] + gap + text[-tail:]
