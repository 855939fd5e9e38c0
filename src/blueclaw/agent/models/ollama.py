"""Ollama: which models it has, and what each can do."""

from contextlib import suppress
from typing import Any

from blueclaw.agent.models.base import Endpoint
from blueclaw.agent.models.openai_chat import ChatModel

SECONDS = 2
NEAREST_EFFORT = {"minimal": "low", "xhigh": "high"}


class OllamaModel(ChatModel):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.effort = self.effort and NEAREST_EFFORT.get(self.effort, self.effort)
        self._asked = False

    def load(self) -> Any:
        """Ollama refuses an effort for a model that cannot think."""
        if self.effort and not self._asked:
            import httpx2

            address = (self.endpoint.base_url or "").rstrip("/").removesuffix("/v1")
            with suppress(httpx2.HTTPError, ValueError), _client(address) as ollama:
                if (can := _capabilities(ollama, self.endpoint.model_id)) and "thinking" not in can:
                    self.effort = None
            self._asked = True
        return super().load()


def local_models(address: str | None = None) -> dict[str, bool] | None:
    """Whether each model can call tools, largest first. None if Ollama does not answer."""
    import httpx2

    from blueclaw.agent.models.connect import ollama_address

    try:
        with _client(address or ollama_address()) as ollama:
            listed = ollama.get("/api/tags").raise_for_status().json()["models"] or []
            names = [m["name"] for m in sorted(listed, key=lambda m: -m.get("size", 0)) if not m.get("remote_host")]
            return {name: "tools" in _capabilities(ollama, name) for name in names}
    except (httpx2.HTTPError, ValueError, KeyError, TypeError):
        return None


def _client(address: str) -> Any:
    import httpx2

    return httpx2.Client(base_url=address, timeout=SECONDS, trust_env=False)


def _capabilities(ollama: Any, name: str) -> list[str]:
    return list(ollama.post("/api/show", json={"model": name}).json().get("capabilities") or ())
