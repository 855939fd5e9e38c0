"""The lines by which a run's system prompt names the project's recent runs."""


def goal_line(goal: str) -> str:
    """Return such a line, up to the run's status."""
    return f"- {' '.join(goal[:400].split())[:100]} ("
