"""The sections of blueclaw.yaml that set up the agent: its model, tools, context and limits."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta, Struct

from blueclaw.config.values import Positive, Seconds, Url
from blueclaw.errors import UsageError

Provider = Literal["anthropic", "openai", "ollama", "litellm"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
PROVIDERS: tuple[Provider, ...] = get_args(Provider)
TOOL_NAMES = {
    "web": ("web_search", "http_request"),
    "shell": ("shell_command", "command_output"),
    "files": ("file_read", "file_write", "file_edit"),
    "pdf": ("pdf_read", "pdf_search"),
    "task": ("task",),
}
DEFAULT_MODEL = "claude-sonnet-4-6"
ASSIGNMENT = re.compile(r"([\w-]+)=(.*)", re.S)
VARIABLE = re.compile(r"\$(?:\$|(?P<bare>[A-Za-z_]\w*)|\{(?P<braced>\w+)(?::-(?P<default>[^}]*))?\})")
MAX_MCP_JSON_BYTES = 1_000_000


class ModelName(NamedTuple):
    """A model, as in `provider/id`."""

    provider: Provider
    model_id: str

    @classmethod
    def parse(cls, text: str) -> ModelName:
        """Read `provider/id`. Raises ValueError."""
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


class McpServer(Struct, frozen=True):
    """An entry such as `mcp:NAME=value command argument` or `mcp:Header=value https://host/mcp`."""

    words: list[str]  # the command, or the address alone
    values: dict[str, str]  # variables for a command, or headers for an address

    @classmethod
    def parse(cls, entry: str) -> McpServer:
        """Read an entry of `tools`. Its variables stay as they are written."""
        import shlex

        words, values = shlex.split(entry.removeprefix("mcp:")), {}
        while len(words) > 1 and (assignment := ASSIGNMENT.fullmatch(words[0])):
            values[assignment[1]] = assignment[2]
            del words[0]
        return cls(words, values)

    @property
    def url(self) -> str | None:
        """The address, or None for a command."""
        is_url = re.match(r"(\$\{\w+:-)?https?://", self.words[0], re.I)
        return self.words[0] if is_url else None

    @property
    def name(self) -> str:
        """The entry without its values, which may be secrets."""
        import shlex

        return f"mcp:{self.url or shlex.join(self.words)}"

    def expanded(self, variables: Mapping[str, str]) -> tuple[McpServer, list[str]]:
        """Fill in `${NAME}` and `${NAME:-default}`, and in values also `$NAME`. Also returns the unset names."""
        unset = []

        def value_of(found: re.Match[str]) -> str:
            if found[0] == "$$":
                return "$"
            name = found["bare"] or found["braced"]
            if name not in variables and found["default"] is None:
                unset.append(name)
                return found[0]
            return variables.get(name) or found["default"] or ""

        words = [VARIABLE.sub(lambda m: value_of(m) if m["braced"] else m[0], word) for word in self.words]
        return McpServer(words, {name: VARIABLE.sub(value_of, value) for name, value in self.values.items()}), unset


class _ListedServer(Struct):
    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float] = {}
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False


class _McpJson(Struct, rename="camel"):
    mcp_servers: dict[str, _ListedServer] = {}


def mcp_json_entries(path: Path) -> list[str]:
    """The servers of a `.mcp.json`, as entries of `tools`. Raises UsageError for a file that cannot be read."""
    if not path.is_file():
        return []
    import json

    try:
        if path.stat().st_size > MAX_MCP_JSON_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_MCP_JSON_BYTES:,} bytes")
        listed = msgspec.convert(json.loads(path.read_bytes() or "{}"), _McpJson).mcp_servers
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from None
    entries = []
    for name, server in listed.items():
        if not (server.url or server.command or server.disabled):
            raise UsageError(f"Cannot read {path}: the server {name!r} has neither a command nor a url.")
        if server.disabled:
            continue
        if server.url:
            entries.append(mcp_entry([server.url], server.headers))
        else:
            entries.append(mcp_entry([server.command, *map(str, server.args)], server.env))
    return entries


def mcp_entry(words: list[str], values: Mapping[str, object]) -> str:
    """The entry of `tools` for a server as other programs describe it. For them only `${NAME}` is a variable."""
    import shlex

    assignments = [name + "=" + re.sub(r"\$(?!\{)", "$$", str(value)) for name, value in values.items()]
    return f"mcp:{shlex.join([*assignments, *words])}"


def check_tool(entry: str) -> str:
    """An entry of `tools` in its usual form. Raises ValueError."""
    import shlex

    if entry.lower() in TOOL_NAMES:
        return entry.lower()
    if not entry.lower().startswith("mcp:") or not shlex.split(entry[4:]):
        raise ValueError(f"{entry!r} is not one of {', '.join(TOOL_NAMES)}, mcp:<url> or mcp:<command>")
    return "mcp:" + entry[4:].strip()


ModelText = Annotated[str, Meta(extra={"check": lambda text: str(ModelName.parse(text))})]
ToolEntry = Annotated[str, Meta(extra={"check": check_tool})]


class ModelConfig(Struct, frozen=True):
    """The `model` section."""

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
        """Read the short form, `model: provider/id`."""
        return cls(*ModelName.parse(text))

    @property
    def name(self) -> ModelName:
        """The configured model."""
        return ModelName(self.provider, self.model_id.removeprefix(f"{self.provider}/"))


class ContextConfig(Struct, frozen=True):
    """The `context` section."""

    strategy: Literal["mask", "summarize", "hybrid"] = "mask"
    mask_after: Positive = 10
    summarize_after: Positive = 40


class Limits(Struct, frozen=True):
    """The `limits` section, which holds for each run."""

    max_steps: Annotated[int, Meta(ge=0)] | None = 100
    max_cost: Annotated[float, Meta(ge=0)] | None = 5.0
    max_duration_s: Seconds | None = None


class Timeouts(Struct, frozen=True):
    """The `timeouts` section."""

    command_s: Seconds = 600
    http_s: Seconds = 30
    mcp_connect_s: Seconds = 10
    mcp_call_s: Seconds = 120
