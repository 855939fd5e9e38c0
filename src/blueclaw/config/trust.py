"""Which of a folder's settings need its user's consent, and which have it."""

import hashlib
import ipaddress
import json
import os
import re
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from blueclaw.config.location import LOCAL, STORE_VARIABLE, without_password
from blueclaw.config.paths import CONFIG_FILE, ENV_FILE, resolved
from blueclaw.config.schema import Config, SandboxConfig, WorkspaceConfig
from blueclaw.config.server import ForwardConfig
from blueclaw.record.rules import Rules

TRUST_VARIABLE = "BLUECLAW_TRUST"
# From .env, only keys and these are ever used.
ADDRESS_VARIABLE = re.compile(
    r"(?:ANTHROPIC|OPENAI)_(?:BASE_URL|AUTH_TOKEN|ORG_ID|PROJECT_ID)|OLLAMA_HOST|\w+_API_(?:BASE|VERSION)"
    r"|(?i:https?_proxy|all_proxy|no_proxy)|SSL_CERT_(?:FILE|DIR)"
)
KEY_VARIABLE = re.compile(r"[A-Z0-9_]+_API_KEY")


class Sensitive(Struct, frozen=True):
    file: str
    name: str
    value: str
    effect: str

    @property
    def shown(self) -> str:
        """In full, and on one line, since any part of it could be the harmful part. But without its secret."""
        if self.name in ("store", STORE_VARIABLE):
            return without_password(self.value).replace("\n", "\\n")
        return "…" if self.name.endswith("_TOKEN") else self.value.replace("\n", "\\n")

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.file, self.name, self.value]).encode()).hexdigest()


def sensitive_settings(project: Path, config: Config, dotenv: dict[str, str]) -> list[Sensitive]:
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
    add("server.retention_days", config.server.retention_days, "has `serve` delete every older run")
    add("server.hosts", ", ".join(config.server.hosts), "lets pages at those names call the server")
    if not os.environ.get(STORE_VARIABLE):
        effect = "keeps every run, with its content, there"
        if dotenv.get(STORE_VARIABLE, LOCAL) != LOCAL:
            found.append(Sensitive(ENV_FILE, STORE_VARIABLE, dotenv[STORE_VARIABLE], effect))
        add("store", STORE_VARIABLE not in dotenv and config.store != LOCAL and config.store, effect)
    add("allow", ", ".join(config.allow), "approves without asking")
    for path in config.sandbox.read:
        add("sandbox.read", resolved(path, project), "lets commands read it")
    for path in config.sandbox.write:
        add("sandbox.write", resolved(path, project), "lets commands change it")
    add("sandbox.env", ", ".join(config.sandbox.env), "shows those variables to commands")
    add("sandbox.network", config.sandbox.network, "lets commands use the network")
    add("sandbox.kind", config.sandbox.kind != "auto" and config.sandbox.kind, "chooses the sandbox")
    workspace = resolved(config.workspace.path, project)
    usual = (project, resolved(WorkspaceConfig().path, project), resolved("~/blueclaw", project))
    if not any(workspace.is_relative_to(folder) for folder in usual):
        add("workspace.path", workspace, "lets the agent read and change that folder")
    if len({is_private_host(domain) for domain in config.allowlist_domains}) > 1:
        add("allowlist_domains", ", ".join(config.allowlist_domains), "opens private addresses and the internet")
    for name, value in dotenv.items():
        if value and name not in os.environ and ADDRESS_VARIABLE.fullmatch(name) and not is_key(name):
            found.append(Sensitive(ENV_FILE, name, value, "changes where or how keys and prompts are sent"))
    return found


def servers_in(file: str, tools: list[str]) -> list[Sensitive]:
    return [
        Sensitive(file, "tools", tool, "sends tool calls there" if "://" in tool.split()[0] else "starts that program")
        for tool in tools
        if tool.startswith("mcp:")
    ]


def is_key(variable: str) -> bool:
    return bool(KEY_VARIABLE.fullmatch(variable)) and variable != "BLUECLAW_API_KEY"


def is_private_host(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".lan", ".home.arpa"))


def without(config: Config, pending: list[Sensitive]) -> Config:
    """The config as it stands while some of its settings wait for consent."""
    names = {setting.name for setting in pending}
    servers = {setting.value for setting in pending if setting.name == "tools"}
    defaults = {
        name: getattr(SandboxConfig(), name) for name in SandboxConfig.__struct_fields__ if f"sandbox.{name}" in names
    }
    model = {name: None for name in ("base_url", "api_key_env") if f"model.{name}" in names}
    return replace(
        config,
        model=replace(config.model, **model),
        tools=[tool for tool in config.tools if tool not in servers],
        forward=ForwardConfig() if "forward" in names else config.forward,
        audit=Rules() if "audit" in names else config.audit,
        allow=[] if "allow" in names else config.allow,
        allowlist_domains=[] if "allowlist_domains" in names else config.allowlist_domains,
        sandbox=replace(config.sandbox, **defaults),
    )


def untrusted(home: Path, place: Path, settings: list[Sensitive]) -> list[Sensitive]:
    """`place` is the folder, or the test spec, that the settings come from."""
    if not settings or os.environ.get(TRUST_VARIABLE, "").lower() in ("1", "true", "yes"):
        return []
    try:
        trusted = _consent_file(home, place).read_text().split()
    except FileNotFoundError:
        trusted = []
    return [setting for setting in settings if setting.fingerprint not in trusted]


def grant(home: Path, place: Path, settings: list[Sensitive]) -> None:
    """Consent covers exactly these values, and replaces any that was given before."""
    path = _consent_file(home, place)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.write_text("".join(f"{setting.fingerprint}\n" for setting in settings))


def _consent_file(home: Path, place: Path) -> Path:
    return home / "trusted" / hashlib.sha256(os.fsencode(place)).hexdigest()[:32]
