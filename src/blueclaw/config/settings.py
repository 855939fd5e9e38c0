"""A folder's config and keys: the user's own, and over them the project's, as far as the user trusts those."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.config import paths, trust
from blueclaw.config.agent import mcp_json_entries
from blueclaw.config.env_file import read_env_file
from blueclaw.config.paths import CONFIG_FILE, DEFAULT_WORKSPACE, MCP_FILE, resolved
from blueclaw.config.schema import Config
from blueclaw.errors import UsageError

if TYPE_CHECKING:
    from blueclaw.record.redaction import Redactor

# A project's keys in these sections join the user's. Any other section of the project replaces the user's whole:
# `forward.content` from a clone must not apply to the user's `forward.endpoint`.
MERGED_SECTIONS = "model workspace context memory limits timeouts sandbox glance guard server".split()


class Settings(Struct, frozen=True):
    """All that a command knows from files and the folder that it was started in."""

    project: Path
    home: Path  # the data folder
    config: Config
    dotenv: dict[str, str] = {}
    sensitive: list[trust.Sensitive] = []
    pending: list[trust.Sensitive] = []  # sensitive, and left out of `config` for want of consent
    folder: Path | None = None  # where the command was started: `project`, or a folder in it
    config_files: list[Path] = []
    env_problem: str | None = None  # why a key in .env could not be read
    project_servers: list[str] = []  # the trusted ones of .mcp.json, as entries of `tools`
    copy_of: Path | None = None  # in a fork, the workspace that it works in a copy of

    def workspace(self, chosen: Path | None = None) -> Path:
        """Return the folder that the agent works in: the chosen one, the config's, the repository, or the default."""
        if chosen:
            return resolved(str(chosen), self.folder or self.project)
        self.insist_on("workspace.path")
        if self.config.workspace.path:
            return resolved(self.config.workspace.path, self.project)
        return paths.repository_root(self.project) or resolved(DEFAULT_WORKSPACE, self.project)

    def insist_on(self, *names: str) -> None:
        """Stop if one of these settings waits for consent, as going on would send prompts or change files elsewhere."""
        for setting in self.pending:
            if setting.name in names:
                raise UsageError(
                    f"{setting.file} sets {setting.name} to {setting.shown}, which {setting.effect}. "
                    f"If that is what you want, run `blueclaw trust` (in CI, set {trust.TRUST_VARIABLE}=1)."
                )

    def variable(self, name: str) -> str | None:
        """Return a variable from the environment, or else from .env."""
        return os.environ.get(name) or self.dotenv.get(name)

    def expanded(self, setting: str, values: dict[str, str]) -> dict[str, str]:
        """Fill in each `$NAME` from the environment or .env, which keeps secrets out of the config."""
        from string import Template

        try:
            return {name: Template(value).substitute(self.dotenv | os.environ) for name, value in values.items()}
        except (KeyError, ValueError) as error:
            raise UsageError(
                f"{setting} needs a variable that is not set, or `$$` for a dollar sign: {error}"
            ) from None

    def export_keys(self) -> None:
        """Put .env's keys and trusted addresses where the SDKs look. The environment wins."""
        if self.env_problem:
            raise UsageError(self.env_problem)
        waiting = {setting.name for setting in self.pending}
        for name, value in self.dotenv.items():
            if trust.is_key(name) or name == self.config.model.api_key_env:
                os.environ[name] = os.environ.get(name) or value
            elif trust.ADDRESS_VARIABLE.fullmatch(name) and name not in waiting:
                os.environ.setdefault(name, value)

    def redactor(self) -> Redactor:
        """Return a redactor that also knows the values in .env and the model's key."""
        from blueclaw.record.redaction import Redactor, secret_values

        named = {"NAMED_API_KEY": self.variable(self.config.model.api_key_env or "")}
        return Redactor(secret_values({**self.dotenv, **named}))


def load_settings(folder: Path | None = None) -> Settings:
    """Read the settings that apply in a folder, by default the present one."""
    folder = (folder or Path.cwd()).resolve()
    project, home = paths.find_project(folder), paths.data_home()
    users_env: dict[str, str] = {}
    projects_env: dict[str, str] = {}
    env_problem = None
    for path in paths.env_files(folder):
        variables, problem = read_env_file(path)
        (users_env if path.parent == paths.user_folder() else projects_env).update(variables)
        env_problem = problem or env_problem
    users, projects, stated = _read_both(folder)
    sensitive = trust.sensitive_settings(project, projects, projects_env, stated)
    servers: list[str] = []
    with suppress(UsageError):  # the file is other programs' too, so only the agent complains of it
        servers = mcp_json_entries(project / MCP_FILE)
    sensitive += trust.servers_in(MCP_FILE, servers)
    pending = trust.untrusted(home, project, sensitive)
    untrusted_tools = {setting.value for setting in pending if setting.name == "tools"}
    projects = replace(projects, tools=[tool for tool in projects.tools if tool not in untrusted_tools])
    config = _layered(users, projects, stated - {setting.name for setting in pending if setting.name != "tools"})
    return Settings(
        project,
        home,
        config,
        users_env | projects_env,
        sensitive,
        pending,
        folder=folder,
        config_files=paths.config_files(folder),
        env_problem=env_problem,
        project_servers=[server for server in servers if server not in untrusted_tools],
    )


def read_config(folder: Path | None = None) -> Config:
    """Return a folder's config with every setting in effect, for a reader that uses none which needs trust."""
    return _layered(*_read_both(folder))


def _read_both(folder: Path | None) -> tuple[Config, Config, set[str]]:
    """Return the user's config, the project's, and the keys that the project's file states."""
    users, _ = _read_file(paths.user_folder() / CONFIG_FILE)
    project = paths.find_project(folder)
    return (users, Config(), set()) if project == paths.user_folder() else (users, *_read_file(project / CONFIG_FILE))


def _read_file(path: Path) -> tuple[Config, set[str]]:
    if not os.path.exists(path):
        if os.path.exists(misnamed := path.with_suffix(".yml")):
            raise UsageError(f"{misnamed} would be ignored. Rename it {CONFIG_FILE}.")
        return Config(), set()
    from blueclaw.config.document import YamlFile

    document = YamlFile(path, Config)
    stated = document.stated
    if "model" in stated and not any(key.startswith("model.") for key in stated):  # `model: provider/id`
        stated |= {"model.provider", "model.model_id"}
    return document.value, stated


def _layered(users: Config, projects: Config, keys: Collection[str]) -> Config:
    """Return the user's config with the project's values for these keys."""
    values: dict[str, Any] = {}
    for name in Config.__struct_fields__:
        if name not in keys:
            continue
        below, above = getattr(users, name), getattr(projects, name)
        if name in MERGED_SECTIONS:
            if name == "model" and "model.provider" in keys and above.provider != below.provider:
                below = Config().model  # the user's address and key are for another provider
            changed = {key: getattr(above, key) for key in above.__struct_fields__ if f"{name}.{key}" in keys}
            values[name] = replace(below, **changed)
        else:
            values[name] = below | above if name == "prices" else above
    return replace(users, **values)
