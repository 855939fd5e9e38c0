"""Checks what the agent connects to: its models and MCP servers."""

from collections.abc import Iterator
from contextlib import closing

from blueclaw.agent.models.connect import MissingKey, connect
from blueclaw.agent.models.ollama import local_models, ollama_address
from blueclaw.app.diagnose.diagnosis import Diagnosis
from blueclaw.config.agent import McpServer, ModelName
from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError


def check_models(settings: Settings) -> Iterator[Diagnosis]:
    """Check that each configured model has its key, or is ready in Ollama. No model is called."""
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


def check_mcp_servers(settings: Settings) -> Iterator[Diagnosis]:
    """Start or reach each configured MCP server, and ask it for its tools."""
    entries = settings.config.mcp_entries
    if not entries:
        return
    from blueclaw.agent.tools.mcp import McpServers

    with closing(McpServers(entries, settings)) as servers:
        _, problems = servers.tools(set())
    for entry in entries:
        name = McpServer.parse(entry).name
        if problem := problems.get(entry):
            yield Diagnosis("mcp", False, f"{name}: {problem}", problem.fix)
        else:
            yield Diagnosis("mcp", True, f"{name} answers")
