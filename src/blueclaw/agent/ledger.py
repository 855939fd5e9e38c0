"""A run or a conversation as text for a model to read, cut down to a given size."""

import msgspec

from blueclaw.record.messages import Message, Text, ToolCall, ToolResult
from blueclaw.record.run import Run

LEAST_PER_ENTRY = 120
Entry = tuple[str, bool]  # the text, and whether it is among the last to be left out


def run_ledger(run: Run, size: int) -> str:
    return fitted(
        [
            (f"Task: {run.summary.goal}", True),
            *step_entries(run, {step.index for step in run.steps if step.status != "success"}),
            (f"Status: {run.summary.status}. {run.error or ''}", True),
            (f"Answer: {run.answer or '(none)'}", True),
        ],
        size,
    )


def step_entries(run: Run, foremost: set[int]) -> list[Entry]:
    entries: list[Entry] = []
    for step in run.steps:
        changes = "".join(f"\n  {change.change}: {change.path}" for change in step.changes[:20])
        outcome = "\n".join(filter(None, (step.error, step.output)))
        call = f"Step {step.index} [{step.status}] {step.tool_name} {msgspec.json.encode(step.input).decode()}"
        entries.append((f"{call}{changes}\n  result: {outcome}", step.index in foremost))
    return entries


def transcript(messages: list[Message], size: int) -> str:
    entries: list[Entry] = []
    for message in messages:
        for block in message.blocks:
            if isinstance(block, Text):
                entries.append((f"{message.role}: {block.text}", message.role == "user"))
            elif isinstance(block, ToolCall):
                entries.append((f"call {block.id}: {block.name} {msgspec.json.encode(block.input).decode()}", False))
            elif isinstance(block, ToolResult):
                entries.append((f"{'error' if block.is_error else 'result'}: {block.text}", False))
    return fitted(entries, size)


def fitted(entries: list[Entry], size: int) -> str:
    """Shortens the longest entries first. If that is not enough, leaves some out from the middle."""
    last = len(entries) - 1
    ranked = sorted(range(len(entries)), key=lambda n: (not entries[n][1], min(n, last - n)))
    kept = sorted(ranked[: max(3, size // (LEAST_PER_ENTRY + 30))])
    lengths = sorted(len(entries[n][0]) for n in kept)
    room, longest = size - 30 * len(kept), size
    for done, length in enumerate(lengths):
        if length > (longest := room // (len(lengths) - done)):
            break
        room -= length
    lines, expected = [], 0
    for n in kept:
        if n > expected:
            lines.append(f"[{n - expected} entries left out]")
        lines.append(head_and_tail(entries[n][0], longest))
        expected = n + 1
    return "\n".join(lines)


def head_and_tail(text: str, size: int) -> str:
    gap = " […] "
    tail = max(1, (size - len(gap)) // 3)
    return text if len(text) <= size else text[: 2 * tail] + gap + text[-tail:]
