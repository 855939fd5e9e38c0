"""Takes typed values out of a span's attributes. Senders spell them in many ways, and numbers come as text."""

import math
from typing import Any

from blueclaw.record.messages import Json


def first(attributes: Json, *names: str) -> Any:
    for name in names:
        if (value := attributes.get(name)) is not None and value != "":
            return value
    return None


def text(attributes: Json, *names: str) -> str | None:
    value = first(attributes, *names)
    value = next(iter(value), None) if isinstance(value, list) else value
    return None if value is None else str(value)


def number(attributes: Json, *names: str) -> float | None:
    try:
        value = float(first(attributes, *names))
    except (TypeError, ValueError, OverflowError):
        return None
    return value if math.isfinite(value) and 0 <= value <= 10**9 else None


def count(attributes: Json, *names: str) -> int:
    return int(number(attributes, *names) or 0)
