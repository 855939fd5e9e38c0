"""Which of a folder's settings need its user's consent, and which have it."""

import hashlib
import ipaddress
import json
import os
import re
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from blueclaw.config.agent import McpServer
from blueclaw.config.paths import CONFIG_FILE, DEFAULT_WORKSPACE, ENV_FILE, resolved
from blueclaw.config.schema import Config
from blueclaw.config.store_address import LOCAL, STORE_VARIABLE, without_password
from blueclaw.record.rules import Rules

TRUST_VARIABLE = "BLUECLAW_TRUST"
# From .env, only keys and these are ever used.
ADDRESS_VARIABLE = re.compile(
    r"(?:ANTHROPIC|OPENAI)_(?:BASE_URL|AUTH_TOKEN|ORG_ID|PROJECT_ID)|OLLAMA_HOST|\w+_API_(?:BASE|VERSION)"
    r"|(?i:https?_proxy|all_proxy|no_proxy)|SSL_CERT_(?:FILE|DIR)"
)
KEY_VARIABLE = re.compile(r"[A-Z0-9_]+_API_KEY")


class Sensitive(Struct, frozen=True):
    """A setting that needs consent, and what it would do."""

    file: str
    name: str
    value: str
    effect: str

    @property
    def shown(self) -> str:
        """The value on one line, without its secret. It is not shortened, since any part could be the harmful one."""
        if self.name in ("store", STORE_VARIABLE):
            return without_password(self.value).replace("\n", "\\n")
        return "…" if self.name.endswith("_TOKEN") else self.value.replace("\n", "\\n")

    @property
    def fingerprint(self) -> str:
        """What is kept of a consent to this very value."""
        return hashlib.sha256(json.dumps([self.file, self.name, self.value]).encode()).hexdigest()


def sensitive_settings(project: Path, config: Config, dotenv: dict[str, str], stated: set[str]) -> list[Sensitive]:
    """List the settings in a project's own files that need consent. `stated` has the keys that its config gives."""
    found: list[Sensitive] = []

    def add(name: str, value: object, effect: str) -> None:
        if value:
            found.append(Sensitive(CONFIG_FILE, name, str(value), effect))

    add("model.base_url", config.model.base_url, "sends your key and prompts there")
    add("model.api_key_env", config.model.api_key_env, "sends that variable as the key")
    found += servers_in(CONFIG_FILE, config.tools)
    if config.forward.endpoint:
        what = "every run in the store, with its content," if config.forward.content else "a record of every run"
        add("forward", json.dumps(asdict(config.forward)), f"sends {what} there")
    if config.alerts.webhook or config.alerts.owners:
        add("alerts", json.dumps(asdict(config.alerts)), "sends findings, which quote runs, there")
    if config.audit != Rules():
        add("audit", msgspec.json.encode(config.audit).decode(), "changes how every run in the store is judged")
    if "guard" in stated:
        add("guard", json.dumps(asdict(config.guard)), "changes when other agents are stopped")
    add("memory.in_repository", config.memory.in_repository, "writes the agent's notes into the repository")
    add("server.retention_days", config.server.retention_days, "has `serve` delete every older run")
    add("server.hosts", ", ".join(config.server.hosts), "lets pages at those names call the server")
    if not os.environ.get(STORE_VARIABLE):
        effect = "keeps every run, with its content, there"
        if dotenv.get(STORE_VARIABLE, LOCAL) != LOCAL:
            found.append(Sensitive(ENV_FILE, STORE_VARIABLE, dotenv[STORE_VARIABLE], effect))
        if STORE_VARIABLE not in dotenv and config.store != LOCAL:
            add("store", config.store, effect)
    add("allow", ", ".join(config.allow), "approves without asking")
    for path in config.sandbox.read:
        add("sandbox.read", resolved(path, project), "lets commands read it")
    for path in config.sandbox.write:
        add("sandbox.write", resolved(path, project), "lets commands change it")
    add("sandbox.env", ", ".join(config.sandbox.env), "shows those variables to commands")
    add("sandbox.network", config.sandbox.network, "lets commands use the network")
    if config.sandbox.kind != "auto":
        add("sandbox.kind", config.sandbox.kind, "chooses the sandbox")
    workspace = resolved(config.workspace.path or ".", project)
    usual = (project, resolved(DEFAULT_WORKSPACE, project), resolved("~/blueclaw", project))
    if not any(workspace.is_relative_to(folder) for folder in usual):
        add("workspace.path", workspace, "lets the agent read and change that folder")
    if len({is_private_host(domain) for domain in config.allowlist_domains}) > 1:
        add("allowlist_domains", ", ".join(config.allowlist_domains), "opens private addresses and the internet")
    for name, value in dotenv.items():
        if value and name not in os.environ and ADDRESS_VARIABLE.fullmatch(name) and not is_key(name):
            found.append(Sensitive(ENV_FILE, name, value, "changes where or how keys and prompts are sent"))
    return found


def servers_in(file: str, tools: list[str]) -> list[Sensitive]:
    """List the MCP servers among a file's tools."""
    return [
        Sensitive(file, "tools", tool, "sends tool calls there" if McpServer.parse(tool).url else "starts that program")
        for tool in tools
        if tool.startswith("mcp:")
    ]


def is_key(variable: str) -> bool:
    """Say whether a variable holds a model provider's key."""
    return bool(KEY_VARIABLE.fullmatch(variable)) and variable != "BLUECLAW_API_KEY"


def is_private_host(host: str) -> bool:
    """Say whether a host is on this machine or a private network."""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".lan", ".home.arpa"))


def untrusted(home: Path, place: Path, settings: list[Sensitive]) -> list[Sensitive]:
    """Return those settings that lack consent. `place` is the folder, or the test spec, that they come from."""
    if not settings or os.environ.get(TRUST_VARIABLE, "").lower() in ("1", "true", "yes"):
        return []
    try:
        trusted = _consent_file(home, place).read_text().split()
    except FileNotFoundError:
        trusted = []
    return [setting for setting in settings if setting.fingerprint not in trusted]


def grant(home: Path, place: Path, settings: list[Sensitive]) -> None:
    """Record consent to exactly these values, in place of any that was given before."""
    path = _consent_file(home, place)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.write_text("".join(f"{setting.fingerprint}\n" for setting in settings))


def _consent_file(home: Path, place: Path) -> Path:
    return home / "trusted" / hashlib.sha256(os.fsencode(place)).hexdigest()[:32]
