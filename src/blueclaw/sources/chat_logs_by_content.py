"""Finds the runs that blueclaw made of a chat log when it knew logs by their content, so that none counts twice."""

from typing import Any

from blueclaw.record.messages import Json
from blueclaw.sources.common import digest


def former_keys(log: Any) -> dict[int, list[str]]:
    """Return the keys that each turn may have had, by the `id()` of its first message. This must never change."""
    about: Json = log if isinstance(log, dict) else {"messages": log}
    messages = about.get("messages")
    if not isinstance(messages, list) or not all(isinstance(each, dict) and "role" in each for each in messages):
        return {}
    turns: list[list[Json]] = []
    openings = []
    for written in messages:
        message = written | {"role": str(written["role"]).strip().lower()}
        if message["role"] in ("system", "developer"):
            continue
        if not turns or _is_prompt(message):
            turns.append([])
            openings.append(id(written))
        turns[-1].append(message)
    facts = {name: value for name, value in about.items() if name != "messages"}
    chains, keys = [digest(facts, None), digest(facts, turns)], {}  # as a file's only log, and as one of many
    for opening, turn in zip(openings, turns, strict=True):
        chains = [digest(chain, turn) for chain in chains]
        keys[opening] = [f"chat:{chain}" for chain in chains]
    return keys


def _is_prompt(message: Json) -> bool:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    has_result = any(isinstance(part, dict) and part.get("type") == "tool_result" for part in parts)
    return message["role"] == "user" and not has_result
