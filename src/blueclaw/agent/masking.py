"""Replaces old tool output with placeholders, when that saves more than the cache that it breaks."""

from typing import Self

from msgspec.structs import replace

from blueclaw.record.messages import Block, Image, Message, Text, Thinking, ToolCall, ToolResult

BYTES_A_TOKEN = 4
TOKENS_AN_IMAGE = 1600  # about what the APIs count for a screenshot
WORTH_MASKING = 400  # bytes; a placeholder is about a quarter of this
# A token written to the cache costs 1.25 times the input price, and one read from it 0.1 times.
REWRITE_IN_READS = (1.25 - 0.1) / 0.1

Outputs = list[tuple[int, ToolResult]]  # each tool result of a history, with the index of its message


def tokens_in(block: Block) -> int:
    """Estimate a block's tokens, in a way that gives the same live and in a replay."""
    if isinstance(block, ToolResult):
        size = len(block.text) if block.masked or not block.size else block.size
        size += len(block.images) * TOKENS_AN_IMAGE * BYTES_A_TOKEN
    elif isinstance(block, Image):
        return TOKENS_AN_IMAGE
    elif isinstance(block, Text):
        size = len((block.redacted or block.text).encode(errors="replace"))
    elif isinstance(block, Thinking):
        size = len(block.text.encode(errors="replace"))
    else:
        size = len(str(block.input if isinstance(block, ToolCall) else block))
    return size // BYTES_A_TOKEN + 15


def tokens_of(messages: list[Message]) -> int:
    """Estimate the tokens of some messages."""
    return sum(tokens_in(block) for message in messages for block in message.blocks)


class TokenCount:
    """A history's estimated tokens and its tool results. Where it has only grown, only the new part is read."""

    def __init__(self) -> None:
        self._history: list[Message] = []
        self.tokens = 0
        self.outputs: Outputs = []

    def of(self, history: list[Message]) -> Self:
        """Bring the tally up to date with this history."""
        if history[: len(self._history)] != self._history:
            self._history, self.tokens, self.outputs = [], 0, []
        start, added = len(self._history), history[len(self._history) :]
        self._history += added
        self.tokens += tokens_of(added)
        self.outputs += [(n, result) for n, message in enumerate(added, start) for result in message.results]
        return self


def kept_out(outputs: Outputs) -> int:
    """Estimate the tokens that masking has taken out."""
    return sum(max(0, result.size - len(result.text)) // BYTES_A_TOKEN for _, result in outputs if result.masked)


def is_maskable(result: ToolResult) -> bool:
    """Whether a placeholder would be much smaller than this result."""
    return not (result.masked or result.pinned) and (result.size >= WORTH_MASKING or bool(result.images))


def masked(history: list[Message], outputs: Outputs, keep: int, force: bool = False) -> list[Message]:
    """The same list, unless it is time to mask all but the newest `keep` outputs.

    Carrying old output costs a little on every call, and masking costs one rewrite of all that follows
    it. Not knowing how long the work will last, it is best to mask once the first has added up to the
    second: that never costs more than twice what hindsight would have chosen.
    """
    old = [(n, result, outputs[k + keep][0]) for k, (n, result) in enumerate(outputs[:-keep]) if is_maskable(result)]
    # The model has not seen the results in the last message yet.
    old = [entry for entry in old if entry[0] < len(history) - 1]
    if not old:
        return history
    carried = sum(tokens_in(result) * ((len(history) - aged_at) // 2 + 1) for _, result, aged_at in old)
    freed = sum(tokens_in(result) for _, result, _ in old)
    if not force and carried < (tokens_of(history[old[0][0] :]) - freed) * REWRITE_IN_READS:
        return history
    changed = list(history)
    for n, result, _ in old:
        what = "image" if result.images else f"{result.size:,} bytes"
        text = f'[{what} masked; recall_output(id="{result.id}")]'
        placeholder = ToolResult(result.id, text, result.is_error, result.size, masked=True)
        changed[n] = replace(changed[n], blocks=tuple(placeholder if b is result else b for b in changed[n].blocks))
    return changed


def settled(history: list[Message], outputs: Outputs) -> int:
    """The index of the last message that no later masking will change."""
    return next((n for n, result in outputs if is_maskable(result)), len(history)) - 1
