"""`blueclaw doctor`."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
from msgspec import Struct

from blueclaw.checks.judge import judge
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.cli.setup import describe_setting
from blueclaw.config.agent import ModelName
from blueclaw.config.paths import CONFIG_FILE, data_home
from blueclaw.config.schema import Config
from blueclaw.config.settings import Settings, load_settings
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record import clock
from blueclaw.views import text
from blueclaw.views.output import leave, show

LOW_DISK_BYTES = 100_000_000
UNFAMILIAR_FOR = 7 * clock.DAY
SANDBOX_FIX = (
    "Install bubblewrap (apt install bubblewrap, or dnf install bubblewrap). It needs unprivileged user "
    "namespaces, which some containers forbid."
)


class Diagnosis(Struct):
    check: str
    ok: bool
    detail: str
    fix: str | None = None


@click.command()
@click.option("--rebuild", is_flag=True, help="First make the store's summaries and index again from its events.")
@json_option
def doctor(rebuild: bool, as_json: bool) -> None:
    """Check the config, keys, sandbox, MCP servers, store and hooks.

    \b
    Example:
      blueclaw doctor
    """
    if rebuild:
        open_store().rebuild()
    status = 0
    try:
        settings = load_settings()
        found = (settings.project / CONFIG_FILE).exists()
        diagnoses = [
            Diagnosis(
                "config", True, f"{CONFIG_FILE} is valid" if found else f"no {CONFIG_FILE} here, so defaults apply"
            )
        ]
    except UsageError as error:
        settings, status = Settings(Path.cwd().resolve(), data_home(), Config()), error.exit_status
        diagnoses = [Diagnosis("config", False, str(error), "Correct that line. The other checks use the defaults.")]
    diagnoses += [
        Diagnosis("trust", False, describe_setting(s), "If you want it, run `blueclaw trust`.")
        for s in settings.pending
    ]
    for check in (_models, _sandbox, _mcp_servers, _store, _hooks, _signals):
        diagnoses += check(settings)
    show(diagnoses, as_json, _lines)
    leave(status or int(not all(diagnosis.ok for diagnosis in diagnoses)))


def _models(settings: Settings) -> Iterator[Diagnosis]:
    from blueclaw.agent.models.connect import MissingKey, connect, ollama_address
    from blueclaw.agent.models.ollama import local_models

    config = settings.config.model
    for name in dict.fromkeys([config.name, *map(ModelName.parse, config.fallback)]):
        try:
            endpoint = connect(settings, name).endpoint
        except BlueclawError as error:
            problem, _, fix = str(error).partition(". ")
            yield Diagnosis(
                "keys" if isinstance(error, MissingKey) else "model", False, f"{problem}.", fix or "Correct it."
            )
            continue
        if name.provider != "ollama":
            has_key = endpoint.api_key not in (None, "no-key")
            where = f" at {endpoint.base_url}" if endpoint.base_url else ""
            yield Diagnosis(
                "keys", True, f"{name}{where}: {'a key is set (not tried)' if has_key else 'no key of its own'}"
            )
            continue
        address = (endpoint.base_url or ollama_address()).removesuffix("/v1")
        models = local_models(address)
        calls_tools = (models or {}).get(name.model_id if ":" in name.model_id else f"{name.model_id}:latest")
        if models is None:
            yield Diagnosis("model", False, f"Ollama does not answer at {address}.", "Start it with `ollama serve`.")
        elif calls_tools is None:
            yield Diagnosis("model", False, f"Ollama lacks {name.model_id}.", f"Run `ollama pull {name.model_id}`.")
        elif settings.config.tools and not calls_tools:
            yield Diagnosis(
                "model", False, f"{name} cannot call tools.", "Choose one that can, such as qwen3, or set `tools: []`."
            )
        else:
            yield Diagnosis("model", True, f"{name} is ready")


def _sandbox(settings: Settings) -> Iterator[Diagnosis]:
    from blueclaw.agent.sandbox.sandbox import Sandbox
    from blueclaw.agent.stop import Stop
    from blueclaw.agent.workspace import Workspace

    with tempfile.TemporaryDirectory() as spare:
        try:
            root = settings.workspace()
            workspace = Workspace(root if root.exists() else Path(spare).resolve(), settings.project, settings.home)
        except UsageError as error:
            yield Diagnosis("workspace", False, str(error), f"Change workspace.path in {CONFIG_FILE}.")
            return
        with closing(Sandbox(workspace, settings.config.sandbox)) as sandbox:
            finished, launcher = sandbox.run("echo ready", 10, Stop()), sandbox.launcher
    if launcher.complete and finished.output == "ready\n":
        yield Diagnosis("sandbox", True, f"{launcher.name} runs commands")
        return
    reasons = (
        "; ".join(f"{name}: {why}" for name, why in sandbox.problems.items())
        or f"sandbox.kind is {settings.config.sandbox.kind}"
    )
    fix = SANDBOX_FIX if sys.platform == "linux" and sandbox.problems else f"Remove sandbox.kind from {CONFIG_FILE}."
    yield Diagnosis("sandbox", False, f"No full sandbox works here, so every command needs approval ({reasons}).", fix)


def _mcp_servers(settings: Settings) -> Iterator[Diagnosis]:
    entries = [entry for entry in settings.config.tools if entry.startswith("mcp:")]
    if not entries:
        return
    from blueclaw.agent.tools.mcp import McpServers

    with closing(McpServers(entries, settings)) as servers:
        _, problems = servers.tools(set())
    for entry in entries:
        fix = "Start the server or correct its entry. If it is only slow, raise timeouts.mcp_connect_s."
        yield (
            Diagnosis("mcp", False, f"{entry}: {problems[entry]}", fix)
            if entry in problems
            else Diagnosis("mcp", True, f"{entry} answers")
        )


def _store(settings: Settings) -> Iterator[Diagnosis]:
    import shutil

    from blueclaw.config.location import store_url
    from blueclaw.store.store import Store

    home = settings.home
    try:
        with Store(home, url=store_url(settings.project, settings), judge=judge) as store:
            damage, runs, shared_name = store.db.damage(), store.count(), store.db.name if store.db.is_shared else None
    except BlueclawError as error:
        problem, _, fix = str(error).partition(". ")
        yield Diagnosis("store", False, f"{problem}.", fix)
        return
    if damage:
        yield Diagnosis("store", False, f"It is damaged: {damage}", "Restore a copy, or use `sqlite3 FILE .recover`.")
    elif shared_name:
        yield Diagnosis("store", True, f"{text.count(runs, 'run')} in {shared_name}")
    elif shutil.disk_usage(home).free < LOW_DISK_BYTES:
        yield Diagnosis("store", False, f"The disk that holds {home} is nearly full.", "Free some space.")
    elif home.stat().st_mode & 0o077:
        yield Diagnosis("store", False, f"Other users can look into {home}.", f"Run: chmod 700 '{home}'")
    else:
        yield Diagnosis("store", True, f"{text.count(runs, 'run')} in {home}")


def _hooks(settings: Settings) -> Iterator[Diagnosis]:
    from blueclaw.cli.hooks import fix_for
    from blueclaw.glance import hook_settings

    for project in (False, True):
        try:
            found = hook_settings.status(hook_settings.settings_file(project), settings.home)
        except (UsageError, OSError) as error:
            yield Diagnosis("hooks", False, str(error), "Correct that file, since Claude Code cannot use it either.")
            continue
        if found.problem:
            detail = f"They are in {found.file}, but {found.problem}."
            yield Diagnosis("hooks", False, detail, fix_for(found, project))
        elif found.events:
            yield Diagnosis("hooks", True, f"installed in {found.file}")


def _signals(settings: Settings) -> Iterator[Diagnosis]:
    """Claude Code's signals change from version to version, and the glance only knows those that it has met."""
    from blueclaw.glance.board import Board
    from blueclaw.glance.hook_settings import SEEN_VERSIONS, cli_version, parse_version
    from blueclaw.glance.roster import CLAUDE, claude_registries
    from blueclaw.store.store import Store

    with Store(None) as store, Board(store, settings.config.glance, settings.home).roster() as roster:
        roster.take_registry(CLAUDE, claude_registries())
    lately = clock.now() - UNFAMILIAR_FOR
    if unfamiliar := [oddity for oddity, met in roster.unfamiliar.items() if met > lately]:
        detail = f"Claude Code has sent what this blueclaw does not know: {'; '.join(unfamiliar)}."
        yield Diagnosis("glance", False, detail, "Upgrade blueclaw. Until then, some states may read `unknown`.")
    if version := max(filter(None, [cli_version(), *map(parse_version, roster.versions)]), default=None):
        name, *seen = (".".join(map(str, numbers)) for numbers in (version, *SEEN_VERSIONS))
        unseen = f"is a version that this blueclaw has not seen (it was tried with {' and '.join(seen)})"
        yield Diagnosis("glance", True, f"Claude Code {name} {'is known' if version in SEEN_VERSIONS else unseen}")


def _lines(diagnoses: list[Diagnosis]) -> Iterator[str]:
    for diagnosis in diagnoses:
        sign = text.paint(*text.mark("success" if diagnosis.ok else "error"))
        for number, line in enumerate(text.wrapped(diagnosis.detail, " " * 12)):
            yield f"{sign} {diagnosis.check:<10}{line[12:]}" if number == 0 else line
        if diagnosis.fix:
            yield from text.wrapped(f"Fix: {diagnosis.fix}", " " * 12, "yellow")
