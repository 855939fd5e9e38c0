"""Takes typed values out of a span's attributes. Senders spell them in many ways, and numbers come as text."""

import math

from blueclaw.record.messages import Json
from blueclaw.sources.messages import first


def text(attributes: Json, *names: str) -> str | None:
    """Return the first of these attributes as text. Of a list, its first item."""
    for name in names:
        if name in attributes:
            value = attributes[name]
            if isinstance(value, list):
                value = value[0] if value else None
            if value not in (None, ""):
                return str(value)
    return None


def number(attributes: Json, *names: str) -> float | None:
    """Return the first of these attributes, if it is a number from 0 to a billion."""
    if attributes.keys().isdisjoint(names):
        return None
    try:
        value = float(first(attributes, *names))
    except (TypeError, ValueError, OverflowError):
        return None
    return value if math.isfinite(value) and 0 <= value <= 10**9 else None


def count(attributes: Json, *names: str) -> int:
    """Return such a number as a whole one, or else 0."""
    return int(number(attributes, *names) or 0)
