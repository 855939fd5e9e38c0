"""The `forward:`, `alerts:` and `server:` sections of blueclaw.yaml."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from blueclaw.config.values import Domain, Url, check_url

Webhook = Annotated[str, Meta(extra={"check": lambda url: url if url.startswith("$") else check_url(url)})]


class ForwardConfig(Struct, frozen=True):
    """The OTLP endpoint that finished runs are sent on to."""

    endpoint: Url | None = None
    headers: dict[str, str] = {}
    content: bool = False


class AlertsConfig(Struct, frozen=True):
    """Where alarms are posted. An owner's own webhook takes the place of the common one."""

    webhook: Webhook | None = None
    owners: dict[str, Webhook] = {}
    headers: dict[str, str] = {}


class ServerConfig(Struct, frozen=True):
    """The names under which a browser may reach `serve`, and how long it keeps runs."""

    hosts: list[Domain] = []
    retention_days: Annotated[float, Meta(ge=0, le=10**5)] = 0
