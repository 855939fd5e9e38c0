"""The `contract:` section of blueclaw.yaml."""

from msgspec import Struct


class Contract(Struct, frozen=True):
    signals: list[str] = []
