"""What a model is sent and what it says, in a form that belongs to no provider."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

Json = dict[str, Any]
MAX_INPUT_DEPTH = 64


class _Block(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Text(_Block, frozen=True, tag="text"):
    text: str


class Thinking(_Block, frozen=True, tag="thinking"):
    """Reasoning. Only `provider` can read it back, and only while `signature` vouches for the text."""

    text: str
    signature: str = ""
    provider: str = ""
    encrypted: bool = False


class ToolCall(_Block, frozen=True, tag="tool_call"):
    id: str
    name: str
    input: Json = {}
    malformed: str | None = None  # the arguments as sent, when they are not a JSON object
    extra: Json | None = None  # opaque data that the provider wants back with the call


class ToolResult(_Block, frozen=True, tag="tool_result"):
    id: str
    text: str
    is_error: bool = False
    size: int = 0  # characters before masking, counted after redaction so that replay counts the same
    masked: bool = False


class ToolSpec(_Block, frozen=True, tag="tool_spec"):
    name: str
    description: str
    schema: Json


Block = Text | Thinking | ToolCall | ToolResult | ToolSpec


class Message(Struct, frozen=True):
    """A request is a list of these. The first has the role `system` and also holds the tool specs."""

    role: Literal["system", "user", "assistant"]
    blocks: tuple[Block, ...]

    @property
    def text(self) -> str:
        return text_of(self.blocks)

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.blocks if isinstance(block, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        return [block for block in self.blocks if isinstance(block, ToolResult)]

    @property
    def tools(self) -> list[ToolSpec]:
        return [block for block in self.blocks if isinstance(block, ToolSpec)]


def text_of(blocks: Iterable[Block]) -> str:
    return "\n\n".join(block.text for block in blocks if isinstance(block, Text))


def user(text: str) -> Message:
    return Message("user", (Text(text),))


def system(text: str, tools: Iterable[ToolSpec] = ()) -> Message:
    return Message("system", (Text(text), *tools))


def shared_prefix(before: list[Message], after: list[Message]) -> int:
    """How many leading messages two requests have in common."""
    if after[: len(before)] == before:
        return len(before)
    pairs = enumerate(zip(before, after, strict=False))
    return next((index for index, (old, new) in pairs if old != new), len(after))


def nests_too_deep(value: Any, allowed: int = MAX_INPUT_DEPTH) -> bool:
    """Whatever reads a tool's input may then recurse through it."""
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return allowed == 0 or any(nests_too_deep(item, allowed - 1) for item in items if type(item) is not str)
