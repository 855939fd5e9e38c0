"""Assembles an agent that stands where a recorded run began."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from blueclaw.agent.assemble import Assembly, Options, recorded_window
from blueclaw.agent.playback import Playback
from blueclaw.agent.replay import opening, recorded_mcp_tools
from blueclaw.config.agent import TOOL_NAMES, Limits, ModelName
from blueclaw.config.settings import Settings
from blueclaw.record.run import Run
from blueclaw.store.store import Store


def rerun(
    settings: Settings,
    store: Store,
    run: Run,
    playback: Playback,
    workspace: Path,
    model: ModelName | None = None,
    **given: Any,
) -> Assembly:
    """Assemble today's code and config with the run's own inputs and the conversation that came before it."""
    messages, config = opening(run), settings.config
    options = Options(
        model=model or model_of(run) or config.model.name,
        workspace=workspace,
        playback=playback,
        parent_run_id=run.summary.run_id,
        **{"kind": "replay", "inputs": run.started.inputs, **given},
    )
    tools = run.started.attributes.get("tools", [])
    if run.summary.kind in ("test", "demo"):  # their tools never came from this folder's config
        servers = [entry for entry in config.mcp_entries if entry in tools]
        config = replace(config, tools=[name for name in TOOL_NAMES if name in tools] + servers)
    if not options.live_tools:
        options.mcp_tools = recorded_mcp_tools(messages[0].tools)
        # The record bounds these runs: a replay ends when it has no more results to give.
        config = replace(config, limits=replace(config.limits, max_steps=None))
    if not options.live_model:
        options.context_window = recorded_window(run)
        config = replace(config, limits=Limits(None, None, None))
    assembly = Assembly(replace(settings, config=config), store, options)
    assembly.agent.begin(assembly.agent.session_id, messages[:-1])
    return assembly


def model_of(run: Run) -> ModelName | None:
    """Return the run's own model, if blueclaw can call it."""
    with suppress(ValueError):
        if run.summary.kind != "demo":
            return ModelName.parse(f"{run.started.provider}/{run.started.model_id or ''}")
    return None
