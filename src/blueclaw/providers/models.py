"""What a model's name tells of it."""

import re
from functools import lru_cache

# Gateways add to either end of a name, and some write the version with a dot.
CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?")
TAKES_EFFORT = re.compile(
    r"claude-(opus-4[-.][5-9]|[a-z]+-4[-.][6-9]|[a-z]+-[5-9])(?!\d)|\bgpt-([5-9](?!.*-chat)|oss)|(^|/)o[1-9](-|$)"
)


def claude_version(model_id: str) -> tuple[int, int] | None:
    """Return a Claude model's major and minor version, or None for any other model."""
    named = CLAUDE_VERSION.search(model_id)
    return (int(named[1]), int(named[2] or 0)) if named else None


@lru_cache(256)
def takes_effort(model_id: str) -> bool:
    """Tell whether a request to this model can say how hard it should think."""
    return bool(TAKES_EFFORT.search(model_id[:200]))
