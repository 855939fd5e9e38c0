"""What a model is sent and what it says, in a form that belongs to no provider."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

Json = dict[str, Any]
MAX_INPUT_DEPTH = 64


class _Block(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Text(_Block, frozen=True, tag="text"):
    """Words from the user or the model."""

    text: str
    redacted: str | None = None  # never stored: see `as_recorded`


class Image(_Block, frozen=True, tag="image"):
    """A picture from the user or a tool."""

    media_type: str
    data: str  # base64

    @property
    def url(self) -> str:
        """The image as a `data:` address."""
        return f"data:{self.media_type};base64,{self.data}"


class Thinking(_Block, frozen=True, tag="thinking"):
    """Reasoning. Only `provider` can read it back, and only while `signature` vouches for the text."""

    text: str
    signature: str = ""
    provider: str = ""
    encrypted: bool = False


class ToolCall(_Block, frozen=True, tag="tool_call"):
    """The model's request to run a tool."""

    id: str
    name: str
    input: Json = {}
    malformed: str | None = None  # the arguments as sent, when they are not a JSON object
    extra: Json | None = None  # opaque data that the provider wants back with the call


class ToolResult(_Block, frozen=True, tag="tool_result"):
    """What the model is shown of the outcome of the call `id`."""

    id: str
    text: str
    is_error: bool = False
    size: int = 0  # characters before masking, counted after redaction so that replay counts the same
    masked: bool = False
    pinned: bool = False  # it is never masked
    images: tuple[Image, ...] = ()
    redacted: str | None = None  # never stored: see `as_recorded`


class ToolSpec(_Block, frozen=True, tag="tool_spec"):
    """A tool as it is offered to the model."""

    name: str
    description: str
    schema: Json


Block = Text | Image | Thinking | ToolCall | ToolResult | ToolSpec


class Message(Struct, frozen=True):
    """A request is a list of these. The first has the role `system` and also holds the tool specs."""

    role: Literal["system", "user", "assistant"]
    blocks: tuple[Block, ...]

    @property
    def text(self) -> str:
        """Its text blocks, joined."""
        return text_of(self.blocks)

    @property
    def calls(self) -> list[ToolCall]:
        """Its tool calls."""
        return [block for block in self.blocks if isinstance(block, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        """Its tool results."""
        return [block for block in self.blocks if isinstance(block, ToolResult)]

    @property
    def images(self) -> list[Image]:
        """Its own images, without those of its tool results."""
        return [block for block in self.blocks if isinstance(block, Image)]

    @property
    def tools(self) -> list[ToolSpec]:
        """Its tool specs."""
        return [block for block in self.blocks if isinstance(block, ToolSpec)]


def text_of(blocks: Iterable[Block]) -> str:
    """The text blocks, joined as paragraphs."""
    return "\n\n".join(block.text for block in blocks if isinstance(block, Text))


def user(text: str) -> Message:
    """A message of text from the user."""
    return Message("user", (Text(text),))


def system(text: str, tools: Iterable[ToolSpec] = ()) -> Message:
    """The message that begins a request."""
    return Message("system", (Text(text), *tools))


def as_recorded(message: Message) -> Message:
    """The message with each block's `redacted` form in place of its text.

    Cutting a text can split a secret, and redaction would miss the half. So whoever cuts a text that holds
    one also cuts the redacted text, and that is what the record keeps, while the model gets the real one.
    """
    blocks = tuple(
        replace(block, text=block.redacted, redacted=None)
        if isinstance(block, Text | ToolResult) and block.redacted is not None
        else block
        for block in message.blocks
    )
    return Message(message.role, blocks)


def shared_prefix(before: list[Message], after: list[Message]) -> int:
    """How many leading messages two requests have in common."""
    if after[: len(before)] == before:
        return len(before)
    pairs = enumerate(zip(before, after, strict=False))
    return next((index for index, (old, new) in pairs if old != new), len(after))


def nests_too_deep(value: Any, allowed: int = MAX_INPUT_DEPTH) -> bool:
    """Whether JSON data is nested too deeply for code to recurse through it."""
    if not isinstance(value, dict | list):
        return False
    if allowed == 0:
        return True
    for item in value.values() if isinstance(value, dict) else value:  # `any` takes twice as long
        if type(item) is not str and nests_too_deep(item, allowed - 1):
            return True
    return False
