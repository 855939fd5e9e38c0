"""The sections of blueclaw.yaml that set up the agent: its model, tools, context and limits."""

from __future__ import annotations

from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct

from blueclaw.config.values import Positive, Seconds, Url

Provider = Literal["anthropic", "openai", "ollama", "litellm"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
PROVIDERS: tuple[Provider, ...] = get_args(Provider)
TOOL_NAMES = {
    "web": ("web_search", "http_request"),
    "shell": ("shell_command",),
    "files": ("file_read", "file_write", "file_edit"),
    "pdf": ("pdf_read", "pdf_search"),
}
BUILT_IN_TOOLS = tuple(TOOL_NAMES)
DEFAULT_MODEL = "claude-sonnet-4-6"


class ModelName(NamedTuple):
    provider: Provider
    model_id: str

    @classmethod
    def parse(cls, text: str) -> ModelName:
        prefix, _, model_id = text.strip().partition("/")
        provider = next((known for known in PROVIDERS if known == prefix.lower()), None)
        if provider is None or not model_id:
            raise ValueError(
                f"{text!r} is not provider/id, such as anthropic/{DEFAULT_MODEL}. "
                f"The providers are {', '.join(PROVIDERS)}"
            )
        return cls(provider, model_id)

    def __str__(self) -> str:
        return f"{self.provider}/{self.model_id}"


def check_tool(entry: str) -> str:
    import shlex

    if entry.lower() in BUILT_IN_TOOLS:
        return entry.lower()
    if not entry.lower().startswith("mcp:") or not shlex.split(entry[4:]):
        raise ValueError(f"{entry!r} is not one of {', '.join(BUILT_IN_TOOLS)}, mcp:<url> or mcp:<command>")
    return "mcp:" + entry[4:].strip()


ModelText = Annotated[str, Meta(extra={"check": lambda text: str(ModelName.parse(text))})]
ToolEntry = Annotated[str, Meta(extra={"check": check_tool})]


class ModelConfig(Struct, frozen=True):
    provider: Provider = "anthropic"
    model_id: str = DEFAULT_MODEL
    effort: Effort | None = None
    fallback: list[ModelText] = []
    base_url: Url | None = None
    api_key_env: str | None = None
    api: Literal["chat", "responses"] | None = None
    max_tokens: Positive | None = None
    context_window: Positive | None = None
    timeout_s: Seconds = 300
    retry_s: Annotated[float, Meta(ge=0, le=10**7)] = 30

    def __post_init__(self) -> None:
        if self.provider in ("openai", "ollama", "litellm") and self.model_id == DEFAULT_MODEL and not self.base_url:
            raise ValueError(f"the provider {self.provider} needs a model_id")

    @classmethod
    def from_text(cls, text: str) -> ModelConfig:
        return cls(*ModelName.parse(text))

    @property
    def name(self) -> ModelName:
        return ModelName(self.provider, self.model_id.removeprefix(f"{self.provider}/"))


class ContextConfig(Struct, frozen=True):
    strategy: Literal["mask", "summarize", "hybrid"] = "mask"
    mask_after: Positive = 10
    summarize_after: Positive = 40


class Limits(Struct, frozen=True):
    max_steps: Annotated[int, Meta(ge=0)] | None = 100
    max_cost: Annotated[float, Meta(ge=0)] | None = 5.0
    max_duration_s: Seconds | None = None


class Timeouts(Struct, frozen=True):
    command_s: Seconds = 600
    http_s: Seconds = 30
    mcp_connect_s: Seconds = 10
    mcp_call_s: Seconds = 120
