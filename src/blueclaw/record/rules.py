"""The `audit:` section of blueclaw.yaml: what a folder adds to the audit's tables."""

from msgspec import Struct


class Rules(Struct, frozen=True, omit_defaults=True):
    """Every field is a list or a mapping, so that the rules of several folders add up."""

    eliciting: list[str] = []
