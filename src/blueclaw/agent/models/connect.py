"""Turns a model's name into something to call, with its address and key."""

import os
import re
from urllib.parse import urlsplit

from blueclaw.agent.models.anthropic import AnthropicModel
from blueclaw.agent.models.base import Endpoint, Model
from blueclaw.agent.models.litellm import LiteLLMModel
from blueclaw.agent.models.ollama import OllamaModel, ollama_address
from blueclaw.agent.models.openai_chat import ChatModel
from blueclaw.agent.models.openai_responses import ResponsesModel
from blueclaw.config.agent import ModelConfig, ModelName
from blueclaw.config.settings import Settings
from blueclaw.config.values import check_url
from blueclaw.errors import BlueclawError, UsageError, require_extra

AZURE_HOSTS = (".openai.azure.com", ".openai.azure.us", ".cognitiveservices.azure.com", ".services.ai.azure.com")
OPENAI_MODEL = re.compile(r"gpt-(?!oss)|\bo\d|codex", re.I)


class MissingKey(BlueclawError):
    """A model needs a key that is not set."""


def connect(settings: Settings, name: ModelName) -> Model:
    """The model of this name. This makes no request and imports no SDK."""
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
    if (own.api or _usual_api(name.provider, base_url, name.model_id)) == "responses":
        return ResponsesModel(endpoint)
    return OllamaModel(endpoint) if name.provider == "ollama" else ChatModel(endpoint)


def _usual_api(provider: str, base_url: str | None, model_id: str) -> str:
    """Choose Responses where OpenAI's models are served, since the newer ones refuse tools on Chat Completions."""
    address = urlsplit(base_url or "https://api.openai.com/v1")
    host = address.hostname or ""
    at_openai = host == "api.openai.com" or host.endswith(".api.openai.com")
    at_azure = host.endswith(AZURE_HOSTS) and address.path.rstrip("/").endswith("/openai/v1")
    # A Foundry address also serves other makers' models, and a deployment may have any name.
    openai_at_azure = at_azure and (".openai.azure." in host or OPENAI_MODEL.search(model_id))
    return "responses" if provider == "openai" and (at_openai or openai_at_azure) else "chat"


def _address(prefix: str) -> str | None:
    url = os.environ.get(f"{prefix}_BASE_URL")
    try:
        return check_url(url) if url else None
    except ValueError as error:
        raise UsageError(f"{prefix}_BASE_URL: {error}.") from None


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
        "Only blueclaw's own agent needs one: `blueclaw import` and `blueclaw demo` do not."
    )
