"""Ollama: where it is, which models it has, and what each can do."""

import os
import re
import threading
from contextlib import suppress
from typing import Any

from blueclaw.agent.masking import tokens_in, tokens_of
from blueclaw.agent.models.base import Draft, Endpoint, ModelRequest, list_at, text_at
from blueclaw.agent.models.failures import PromptTooLong
from blueclaw.agent.models.openai_chat import ChatModel
from blueclaw.config.values import check_url
from blueclaw.errors import UsageError
from blueclaw.providers.responses import get
from blueclaw.record.messages import Json, ToolResult

PORT = 11434
SECONDS = 2
USUAL_WINDOW = 4096
NEAREST_EFFORT = {"minimal": "low", "xhigh": "high"}
TOKEN = re.compile(r" ?[A-Za-z]{1,7}|[^\w\s]{1,2}|\S|\n")  # as local models split text: each digit is one


class OllamaModel(ChatModel):
    """A model on Ollama, which drops the start of a prompt that is too long and does not say so."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.effort = self.effort and NEAREST_EFFORT.get(self.effort, self.effort)
        self._asking = threading.Lock()
        self._sampling: Json = {}  # the model's own settings, which this API of Ollama's would replace with 1

    def load(self) -> Any:
        """Also ask Ollama, once, what the model can do and how large its window is."""
        import httpx2

        with self._asking, suppress(httpx2.HTTPError, ValueError):  # the call meets the same failure, and reports it
            if self.window is None:
                with _client((self.endpoint.base_url or "").rstrip("/").removesuffix("/v1")) as ollama:
                    self._learn(ollama)
        return super().load()

    def complete(self, request: ModelRequest, draft: Draft) -> None:
        """Stream a reply into the draft, unless the request would not fit the window."""
        if self.window and (tokens := _tokens_at_worst(request)) > self.window:
            raise PromptTooLong(
                f"About {tokens:,} tokens do not fit in the context window of {self.window:,} that Ollama runs this "
                "model with. Start it with a larger OLLAMA_CONTEXT_LENGTH."
            )
        super().complete(request, draft)

    def _parameters(self, request: ModelRequest) -> Json:
        return super()._parameters(request) | self._sampling

    def _learn(self, ollama: Any) -> None:
        name = self.endpoint.model_id
        shown = _show(ollama, name)
        own = dict(re.findall(r"^(\w+) +([\d.]+)$", text_at(shown, "parameters"), re.M))
        self._sampling = {key: float(own[key]) for key in ("temperature", "top_p") if key in own}
        if (can := list_at(shown, "capabilities")) and "thinking" not in can:
            self.effort = None  # or Ollama refuses the request
        if text_at(shown, "remote_host"):  # in Ollama's cloud, with all the window that it was trained for
            family = text_at(shown, "model_info", "general.architecture")
            window = get(shown, "model_info", f"{family}.context_length")
        else:
            # The window depends on the server's settings and memory, so only a loaded model has one. This loads it.
            ollama.post("/api/generate", json={"model": name}, timeout=self.endpoint.timeout).raise_for_status()
            names = (name.lower(), f"{name}:latest".lower())
            loaded = list_at(ollama.get("/api/ps").json(), "models")
            window = next((get(m, "context_length") for m in loaded if text_at(m, "name").lower() in names), None)
            if not window:  # an older Ollama does not say
                window = int(own.get("num_ctx", USUAL_WINDOW))
        self.window = window if isinstance(window, int) else 0


def _tokens_at_worst(request: ModelRequest) -> int:
    """An estimate that allows for tool output such as logs and tables, which is denser than prose."""
    results = [block for message in request.messages for block in message.blocks if isinstance(block, ToolResult)]
    denser = sum(max(0, len(TOKEN.findall(result.text)) - tokens_in(result)) for result in results)
    return tokens_of(request.messages) + denser


def ollama_address() -> str:
    """The address in OLLAMA_HOST, which may leave out the scheme or the port, as it may for Ollama itself."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/").removesuffix("/v1") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdigit() else f"http://{host}:{PORT}"
    try:
        return check_url(host.replace("//:", "//127.0.0.1:").replace("//0.0.0.0", "//127.0.0.1"))
    except ValueError as error:
        raise UsageError(f"OLLAMA_HOST: {error}.") from None


def local_models(address: str | None = None) -> dict[str, bool] | None:
    """Whether each model can call tools, largest first. None if Ollama does not answer."""
    import httpx2

    try:
        with _client(address or ollama_address()) as ollama:
            listed = ollama.get("/api/tags").raise_for_status().json()["models"] or []
            names = [m["name"] for m in sorted(listed, key=lambda m: -m.get("size", 0)) if not m.get("remote_host")]
            return {name: "tools" in list_at(_show(ollama, name), "capabilities") for name in names}
    except (httpx2.HTTPError, ValueError, KeyError, TypeError):
        return None


def _client(address: str) -> Any:
    import httpx2

    return httpx2.Client(base_url=address, timeout=SECONDS, trust_env=False)


def _show(ollama: Any, name: str) -> Any:
    return ollama.post("/api/show", json={"model": name}).json()
