"""The keys by which Claude Code's transcripts and its telemetry name the same run or call."""

from blueclaw.record.usage import Usage
from blueclaw.sources.common import digest


def row_key(uuid: str) -> str:
    """Name a run by one of its rows. Its own key is that of its prompt's row, which copies in forks keep."""
    return f"claude:row:{uuid}"


def prompt_key(prompt_id: str) -> str:
    """Name a run as telemetry does."""
    return f"claude:prompt:{prompt_id}"


def agent_key(agent_id: str) -> str:
    """Name a run by one of its subagents."""
    return f"claude:agent:{agent_id}"


def request_key(request_id: str | None, usage: Usage | None) -> str | None:
    """Name a call as telemetry does. Behind a gateway that gives no request id, only its counts tell it."""
    return request_id or (f"usage:{digest(usage)}" if usage and usage.total else None)
