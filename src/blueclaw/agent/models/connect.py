"""Turns a model's name into something to call, with its address and key."""

import os
from urllib.parse import urlsplit

from blueclaw.agent.models.anthropic import AnthropicModel
from blueclaw.agent.models.base import Endpoint, Model
from blueclaw.agent.models.ollama import OllamaModel
from blueclaw.agent.models.openai_chat import ChatModel, LiteLLMModel
from blueclaw.agent.models.openai_responses import ResponsesModel
from blueclaw.config.agent import ModelConfig, ModelName
from blueclaw.config.settings import Settings
from blueclaw.config.values import check_url
from blueclaw.errors import BlueclawError, UsageError, require_extra

OLLAMA_PORT = 11434


class MissingKey(BlueclawError):
    pass


def connect(settings: Settings, name: ModelName) -> Model:
    """Makes no request and imports no SDK."""
    config, prefix = settings.config.model, name.provider.upper()
    # The address, key and sizes in blueclaw.yaml describe its own provider.
    own = config if name.provider == config.provider else ModelConfig()
    if own is config:
        settings.insist_on("model.base_url", "model.api_key_env")
    settings.insist_on("OLLAMA_HOST" if name.provider == "ollama" else f"{prefix}_BASE_URL")
    settings.export_keys()
    base_url = own.base_url or (f"{ollama_address()}/v1" if name.provider == "ollama" else _address(prefix))
    variable = own.api_key_env or f"{prefix}_API_KEY"
    key, named = _key(name, variable, optional=bool(base_url)), "its key" if name.provider == "litellm" else variable
    endpoint = Endpoint(*name, base_url, key, named, config.effort, own.max_tokens, config.timeout_s)
    if name.provider == "anthropic":
        return AnthropicModel(endpoint)
    if name.provider == "litellm":
        require_extra("litellm", "litellm")
        return LiteLLMModel(endpoint)
    at_openai = name.provider == "openai" and urlsplit(base_url or "//api.openai.com").hostname == "api.openai.com"
    api = own.api or ("responses" if at_openai else "chat")
    if api == "responses":
        return ResponsesModel(endpoint)
    return OllamaModel(endpoint) if name.provider == "ollama" else ChatModel(endpoint)


def ollama_address() -> str:
    """OLLAMA_HOST may leave out the scheme or the port, as it may for Ollama itself."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/").removesuffix("/v1") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdigit() else f"http://{host}:{OLLAMA_PORT}"
    return _checked("OLLAMA_HOST", host.replace("//:", "//127.0.0.1:").replace("//0.0.0.0", "//127.0.0.1"))


def _address(prefix: str) -> str | None:
    url = os.environ.get(f"{prefix}_BASE_URL")
    return _checked(f"{prefix}_BASE_URL", url) if url else None


def _checked(variable: str, url: str) -> str:
    try:
        return check_url(url)
    except ValueError as error:
        raise UsageError(f"{variable}: {error}.") from None


def _key(name: ModelName, variable: str, optional: bool) -> str | None:
    if key := os.environ.get(variable, "").strip():
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{variable} holds characters that no key has. Look for curly quotes or a line break.")
        return key
    if name.provider == "litellm" or (name.provider == "anthropic" and os.environ.get("ANTHROPIC_AUTH_TOKEN")):
        return None
    if optional:
        return "no-key"
    raise MissingKey(
        f"{name} needs a key. Set {variable} in the environment or in ./.env. "
        "To look around without one, run `blueclaw demo`."
    )
