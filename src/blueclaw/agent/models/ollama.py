"""Asks a local Ollama which models it has."""

from blueclaw.agent.models.connect import ollama_address

SECONDS = 2


def local_models(address: str | None = None) -> dict[str, bool] | None:
    """Whether each model can call tools, largest first. None if Ollama does not answer."""
    import httpx2

    try:
        with httpx2.Client(base_url=address or ollama_address(), timeout=SECONDS, trust_env=False) as ollama:
            listed = ollama.get("/api/tags").raise_for_status().json()["models"] or []
            names = [m["name"] for m in sorted(listed, key=lambda m: -m.get("size", 0)) if not m.get("remote_host")]
            shown = {name: ollama.post("/api/show", json={"model": name}).json() for name in names}
    except (httpx2.HTTPError, ValueError, KeyError, TypeError):
        return None
    return {name: "tools" in details.get("capabilities", ()) for name, details in shown.items()}
