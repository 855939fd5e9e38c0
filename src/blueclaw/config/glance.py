"""The `glance:` section of blueclaw.yaml."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct, field

Announced = Literal["blocked", "responded", "failed", "dead"]


class GlanceConfig(Struct, frozen=True):
    stale_after_s: Annotated[float, Meta(gt=0, le=10**7)] = 600
    keep_dead_s: Annotated[float, Meta(ge=0, le=10**7)] = 86_400
    keep_ended_s: Annotated[float, Meta(ge=0, le=10**7)] = 60
    notify_on: list[Announced] = field(default_factory=lambda: list(get_args(Announced)))
    sound: bool = True
    desktop: bool = True
