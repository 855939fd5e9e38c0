"""`blueclaw init` and `blueclaw trust`."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from blueclaw.config import trust as consent
from blueclaw.config.agent import DEFAULT_MODEL, ModelName
from blueclaw.config.paths import CONFIG_FILE, ENV_FILE, repository_root, user_folder
from blueclaw.config.settings import load_settings
from blueclaw.views import text
from blueclaw.views.output import leave, note, warn

OPENAI_MODEL = "gpt-5.4"


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Take the local model that is offered, without asking.")
def init(yes: bool) -> None:
    """Write a commented blueclaw.yaml for this project, and make the workspace.

    Nothing is overwritten.

    \b
    Example:
      blueclaw init
    """
    from importlib.resources import files

    settings = load_settings()
    settings.export_keys()
    path = settings.project / CONFIG_FILE
    if os.path.lexists(path):
        note(f"{os.path.relpath(path)} is already here, and was left as it is.")
        model = settings.config.model.name
    else:
        model = settings.config.model.name if settings.config_files else _first_model(yes)
        template = files("blueclaw.config").joinpath("template.yaml").read_text("utf-8")
        with path.open("x", encoding="utf-8") as file:
            file.write(template.replace("PROVIDER", model.provider).replace("MODEL_ID", json.dumps(model.model_id)))
        note(f"Wrote {os.path.relpath(path)}, for {model}.")
    workspace = settings.workspace()
    workspace.mkdir(parents=True, exist_ok=True)
    note(f"The workspace is {workspace}.")
    key = f"{model.provider.upper()}_API_KEY"
    needs_key = model.provider in ("anthropic", "openai") and not os.environ.get(key)
    # In a repository, a new .env is one `git add -A` away from being published.
    place = user_folder() / ENV_FILE if repository_root(settings.project) else ENV_FILE
    note(f"Next: put {key}=… in {place}, then run `blueclaw`." if needs_key else "Next: run `blueclaw`.")


def _first_model(yes: bool) -> ModelName:
    from blueclaw.agent.models.ollama import local_models

    default = ModelName("anthropic", DEFAULT_MODEL)
    if os.environ.get("ANTHROPIC_API_KEY"):
        return default
    if os.environ.get("OPENAI_API_KEY"):
        return ModelName("openai", OPENAI_MODEL)
    models = local_models()
    able = next((name for name, calls_tools in (models or {}).items() if calls_tools), None)
    if able is None:
        if models is not None:
            note("Ollama is running, but none of its models can call tools. One that can: `ollama pull qwen3`.")
        return default
    with suppress(click.Abort):
        question = f"No API key is set. Ollama has {text.fit(able, 80)}, which can call tools. Use it?"
        return ModelName("ollama", able) if yes or click.confirm(question, default=True, err=True) else default
    if sys.stdin.isatty():
        raise click.Abort
    note(f"\nNo answer came. To use it, run `blueclaw -m ollama/{able}`.")
    return default


@click.command()
@click.argument("spec", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--revoke", is_flag=True, help="Withdraw the consent.")
def trust(spec: Path | None, yes: bool, revoke: bool) -> None:
    """Allow this folder's settings that start programs, send data or widen the sandbox.

    With SPEC, allow that test spec's agent and MCP servers instead. Consent covers the present values, and is
    asked for again when they change. In CI, set BLUECLAW_TRUST=1.

    \b
    Example:
      blueclaw trust
    """
    settings = load_settings()
    place, sensitive = settings.project, settings.sensitive
    if spec:
        from blueclaw.suite.spec import Spec

        place, sensitive = spec.resolve(), Spec(spec).sensitive
    if revoke:
        consent.grant(settings.home, place, [])
        note(f"{place} is no longer trusted.")
    elif not consent.untrusted(settings.home, place, sensitive):
        note("These settings are already trusted." if sensitive else "Nothing here needs your consent.")
    elif ask_for_trust(settings.home, place, sensitive, assume_yes=yes):
        note("Trusted.")
    else:
        note("Not trusted.")
        leave(1)


def ask_for_trust(home: Path, place: Path, sensitive: list[consent.Sensitive], assume_yes: bool = False) -> bool:
    """Show the settings that lack consent, ask, and record a yes."""
    note(f"These settings in {place} need your consent:")
    for setting in consent.untrusted(home, place, sensitive):
        note(f"  {describe_setting(setting)}", "yellow")
    if sys.stdin.isatty():
        agreed = assume_yes or click.confirm("Trust them?", err=True)
    else:  # a script that runs this command has said yes, unless it pipes in something else
        agreed = assume_yes or sys.stdin.readline().strip().lower() in ("", "y", "yes")
    if agreed:
        consent.grant(home, place, sensitive)
    return agreed


def warn_untrusted(pending: list[consent.Sensitive]) -> None:
    """Warn of each setting that is left out for want of consent."""
    for setting in pending:
        warn(f"Not in effect until you run `blueclaw trust`: {describe_setting(setting)}")


def describe_setting(setting: consent.Sensitive) -> str:
    """Say in one line where a setting is, and what it would do."""
    return f"{setting.file}: {setting.name} = {setting.shown} ({setting.effect})"
