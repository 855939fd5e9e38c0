"""A folder's config and keys, as far as its user trusts them."""

import os
from pathlib import Path

from msgspec import Struct

from blueclaw.config import trust
from blueclaw.config.paths import CONFIG_FILE, ENV_FILE, data_home, resolved
from blueclaw.config.schema import Config
from blueclaw.errors import UsageError

MAX_ENV_BYTES = 1_000_000


class Settings(Struct, frozen=True):
    project: Path
    home: Path
    config: Config
    dotenv: dict[str, str] = {}
    sensitive: list[trust.Sensitive] = []
    pending: list[trust.Sensitive] = []  # sensitive, and left out of `config` for want of consent

    def workspace(self, chosen: Path | None = None) -> Path:
        if chosen:
            return resolved(str(chosen), self.project)
        self.insist_on("workspace.path")
        return resolved(self.config.workspace.path, self.project)

    def insist_on(self, *names: str) -> None:
        """Going on without these would send prompts, or change files, somewhere that was not meant."""
        for setting in self.pending:
            if setting.name in names:
                raise UsageError(
                    f"{setting.file} sets {setting.name} to {setting.shown}, which {setting.effect}. "
                    f"If that is what you want, run `blueclaw trust` (in CI, set {trust.TRUST_VARIABLE}=1)."
                )

    def variable(self, name: str) -> str | None:
        return os.environ.get(name) or self.dotenv.get(name)

    def expanded(self, setting: str, values: dict[str, str]) -> dict[str, str]:
        """With each `$NAME` taken from the environment or .env, which keeps secrets out of the config."""
        from string import Template

        try:
            return {name: Template(value).substitute(self.dotenv | os.environ) for name, value in values.items()}
        except (KeyError, ValueError) as error:
            raise UsageError(
                f"{setting} needs a variable that is not set, or `$$` for a dollar sign: {error}"
            ) from None

    def export_keys(self) -> None:
        """Puts .env's keys and trusted addresses where the SDKs look. The environment wins."""
        waiting = {setting.name for setting in self.pending}
        for name, value in self.dotenv.items():
            if trust.is_key(name) or name == self.config.model.api_key_env:
                os.environ[name] = os.environ.get(name) or value
            elif trust.ADDRESS_VARIABLE.fullmatch(name) and name not in waiting:
                os.environ.setdefault(name, value)


def load_settings(project: Path | None = None) -> Settings:
    project = (project or Path.cwd()).resolve()
    home, config, dotenv = data_home(), read_config(project), _read_dotenv(project / ENV_FILE)
    sensitive = trust.sensitive_settings(project, config, dotenv)
    pending = trust.untrusted(home, project, sensitive)
    return Settings(project, home, trust.without(config, pending), dotenv, sensitive, pending)


def read_config(project: Path) -> Config:
    path = project / CONFIG_FILE
    if not path.exists():
        if path.with_suffix(".yml").exists():
            raise UsageError(f"{path.with_suffix('.yml')} would be ignored. Rename it {CONFIG_FILE}.")
        return Config()
    from blueclaw.config.document import Document

    return Document(path, Config).value


def _read_dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():  # a virtual environment may have this name
        return {}
    from dotenv.parser import parse_stream

    try:
        if path.stat().st_size > MAX_ENV_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_ENV_BYTES:,} bytes.")
        with path.open(encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    for line in lines:
        # Other programs' lines are their business.
        if (line.error and "API_KEY" in line.original.string) or "\0" in line.original.string:
            blank = line.original.string[: -len(line.original.string.lstrip())].count("\n")
            raise UsageError(f"{path}:{line.original.line + blank}: expected NAME=value, in UTF-8 text.")
    return {line.key: line.value.strip() for line in lines if line.key and line.value}
