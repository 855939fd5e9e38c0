"""The keys of blueclaw.yaml."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from blueclaw.checks.terms import Contract
from blueclaw.config.agent import TOOL_NAMES, ContextConfig, Limits, ModelConfig, ModelText, Timeouts, ToolEntry
from blueclaw.config.glance import GlanceConfig, GuardConfig
from blueclaw.config.server import AlertsConfig, ForwardConfig, ServerConfig
from blueclaw.config.store_address import LOCAL, check_store
from blueclaw.config.values import Domain, PathText
from blueclaw.record.rules import Rules
from blueclaw.record.usage import Rates

Need = Literal["domain", "network", "wipe", "unsandboxed"]


class WorkspaceConfig(Struct, frozen=True):
    """The `workspace:` section."""

    path: PathText | None = None  # by default the git repository, or else ~/blueclaw/workspace
    trace_retention_days: Annotated[int, Meta(ge=0, le=10**5)] = 0


class MemoryConfig(Struct, frozen=True):
    """The `memory:` section."""

    update: bool = True
    in_repository: bool = False
    model: ModelText | None = None


class SandboxConfig(Struct, frozen=True):
    """The `sandbox:` section."""

    kind: Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"] = "auto"
    read: list[PathText] = []
    write: list[PathText] = []
    network: bool = False
    env: list[str] = []


class Config(Struct, frozen=True):
    """The whole file."""

    model: ModelConfig = field(default_factory=ModelConfig)
    workspace: WorkspaceConfig = field(default_factory=WorkspaceConfig)
    tools: list[ToolEntry] = field(default_factory=lambda: list(TOOL_NAMES))
    allowlist_domains: list[Domain] = []
    allow: list[Need] = []
    context: ContextConfig = field(default_factory=ContextConfig)
    memory: MemoryConfig = field(default_factory=MemoryConfig)
    limits: Limits = field(default_factory=Limits)
    timeouts: Timeouts = field(default_factory=Timeouts)
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
    forward: ForwardConfig = field(default_factory=ForwardConfig)
    glance: GlanceConfig = field(default_factory=GlanceConfig)
    guard: GuardConfig = field(default_factory=GuardConfig)
    audit: Rules = field(default_factory=Rules)
    contract: Contract = field(default_factory=Contract)
    alerts: AlertsConfig = field(default_factory=AlertsConfig)
    server: ServerConfig = field(default_factory=ServerConfig)
    store: Annotated[str, Meta(extra={"check": check_store})] = LOCAL
    prices: dict[str, Rates] = {}

    @property
    def mcp_entries(self) -> list[str]:
        """The entries of `tools` that name an MCP server."""
        return [entry for entry in self.tools if entry not in TOOL_NAMES]
