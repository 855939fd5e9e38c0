"""Copies the program's values as JSON would have them."""

from typing import Any

import msgspec

from blueclaw.record.messages import MAX_INPUT_DEPTH, Json, nests_too_deep


def as_plain_data(values: dict[str, Any]) -> Json:
    """Copy each value now, since the program may change the originals."""
    return {name: as_plain_value(value) for name, value in values.items()}


def as_plain_value(value: Any) -> Any:
    """Copy one value. One that cannot be copied becomes the name of its type."""
    if type(value) is str:
        return value
    try:
        copy = msgspec.json.decode(msgspec.json.encode(value, enc_hook=_described))
        if not nests_too_deep(copy, MAX_INPUT_DEPTH - 1):
            return copy
    except Exception:  # the value's own code can raise anything
        pass
    return f"<{type(value).__name__}>"


def _described(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else repr(value)
