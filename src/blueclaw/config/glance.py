"""The `glance:` section of blueclaw.yaml."""

from typing import Annotated

from msgspec import Meta, Struct


class GlanceConfig(Struct, frozen=True):
    stale_after_s: Annotated[float, Meta(gt=0, le=10**7)] = 600
