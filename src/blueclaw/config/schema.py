"""The keys of blueclaw.yaml."""

from __future__ import annotations

from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct, field

from blueclaw.config.contract import Contract
from blueclaw.config.glance import GlanceConfig
from blueclaw.config.location import LOCAL, check_store
from blueclaw.record.rules import Rules
from blueclaw.record.usage import Rates

Provider = Literal["anthropic", "openai", "ollama", "litellm"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Need = Literal["domain", "network", "wipe", "unsandboxed"]
Positive = Annotated[int, Meta(gt=0, le=10**9)]
Seconds = Annotated[float, Meta(gt=0, le=10**7)]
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


def check_domain(entry: str) -> str:
    """Takes a host as people write it: with a scheme, a port, a leading `*.` or capitals."""
    from urllib.parse import urlsplit

    host = (urlsplit(entry if "://" in entry else f"//{entry}").hostname or "").removeprefix("*").strip(".")
    if not host or any(character in host for character in "* ,"):
        raise ValueError(f"{entry!r} is not a domain, such as docs.python.org")
    return host


def check_path(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character. Put text with backslashes in single quotes")
    return path


def check_url(url: str) -> str:
    from urllib.parse import urlsplit

    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{url!r} is not an http:// or https:// address")
    return url


# A `check` tidies a value or raises ValueError; `config.document` adds the file and line.
ModelText = Annotated[str, Meta(extra={"check": lambda text: str(ModelName.parse(text))})]
ToolEntry = Annotated[str, Meta(extra={"check": check_tool})]
Domain = Annotated[str, Meta(extra={"check": check_domain})]
Url = Annotated[str, Meta(extra={"check": check_url})]
PathText = Annotated[str, Meta(extra={"check": check_path})]
Webhook = Annotated[str, Meta(extra={"check": lambda url: url if url.startswith("$") else check_url(url)})]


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


class WorkspaceConfig(Struct, frozen=True):
    path: PathText = "~/blueclaw/workspace/"
    trace_retention_days: Annotated[int, Meta(ge=0, le=10**5)] = 0


class ContextConfig(Struct, frozen=True):
    strategy: Literal["mask", "summarize", "hybrid"] = "mask"
    mask_after: Positive = 10
    summarize_after: Positive = 40


class MemoryConfig(Struct, frozen=True):
    update: bool = True
    model: ModelText | None = None


class Limits(Struct, frozen=True):
    max_steps: Annotated[int, Meta(ge=0)] | None = 100
    max_cost: Annotated[float, Meta(ge=0)] | None = 5.0
    max_duration_s: Seconds | None = None


class Timeouts(Struct, frozen=True):
    command_s: Seconds = 600
    http_s: Seconds = 30
    mcp_connect_s: Seconds = 10
    mcp_call_s: Seconds = 120


class SandboxConfig(Struct, frozen=True):
    kind: Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"] = "auto"
    read: list[PathText] = []
    write: list[PathText] = []
    network: bool = False
    env: list[str] = []


class ForwardConfig(Struct, frozen=True):
    endpoint: Url | None = None
    headers: dict[str, str] = {}
    content: bool = False


class AlertsConfig(Struct, frozen=True):
    webhook: Webhook | None = None
    owners: dict[str, Webhook] = {}
    headers: dict[str, str] = {}


class ServerConfig(Struct, frozen=True):
    hosts: list[Domain] = []
    retention_days: Annotated[float, Meta(ge=0, le=10**5)] = 0


class Config(Struct, frozen=True):
    model: ModelConfig = field(default_factory=ModelConfig)
    workspace: WorkspaceConfig = field(default_factory=WorkspaceConfig)
    tools: list[ToolEntry] = field(default_factory=lambda: list(BUILT_IN_TOOLS))
    allowlist_domains: list[Domain] = []
    allow: list[Need] = []
    context: ContextConfig = field(default_factory=ContextConfig)
    memory: MemoryConfig = field(default_factory=MemoryConfig)
    limits: Limits = field(default_factory=Limits)
    timeouts: Timeouts = field(default_factory=Timeouts)
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
    forward: ForwardConfig = field(default_factory=ForwardConfig)
    glance: GlanceConfig = field(default_factory=GlanceConfig)
    audit: Rules = field(default_factory=Rules)
    contract: Contract = field(default_factory=Contract)
    alerts: AlertsConfig = field(default_factory=AlertsConfig)
    server: ServerConfig = field(default_factory=ServerConfig)
    store: Annotated[str, Meta(extra={"check": check_store})] = LOCAL
    prices: dict[str, Rates] = {}
