"""The `glance:` and `guard:` sections of blueclaw.yaml."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Announced = Literal["blocked", "responded", "failed", "dead", "looping", "doubted"]


class GlanceConfig(Struct, frozen=True):
    """When a conversation counts as stale, how long it stays listed, and which changes are announced."""

    stale_after_s: Annotated[float, Meta(gt=0, le=10**7)] = 600
    keep_dead_s: Annotated[float, Meta(ge=0, le=10**7)] = 86_400
    keep_ended_s: Annotated[float, Meta(ge=0, le=10**7)] = 60
    notify_on: list[Announced] = field(default_factory=lambda: ["blocked", "responded", "failed", "dead"])
    sound: bool = True
    desktop: bool = True


class GuardConfig(Struct, frozen=True):
    """What the guard steps in for. A disabled model is always stopped."""

    max_cost: Annotated[float, Meta(gt=0, le=10**9)] | None = None  # US dollars for a whole conversation
    claims: bool = True
    loops: bool = True
