"""blueclaw's own JSON export: a run's events, whole."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from blueclaw.record.events import Batch, CallEnded, Event, RunStarted
from blueclaw.record.messages import Json
from blueclaw.record.prices import PriceBook

FORMAT = "blueclaw-run"


class _Export(Struct):
    version: Literal[1]
    key: str
    events: Annotated[list[Event], Meta(min_length=1)]


def document(key: str, events: list[Event], view: Mapping[str, Any], prices: PriceBook) -> Json:
    """Return a run's export. The view is there for other readers; an import reads only the events."""
    whole = [portable(event, view["run_id"], prices) for event in events]
    return {"format": FORMAT, "version": 1, **view, "key": key, "events": whole}


def portable(event: Event, run_id: str, prices: PriceBook) -> Event:
    """Return the event with the id and the prices that it has in this store, so that it has them in another."""
    if isinstance(event, RunStarted):
        return replace(event, run_id=run_id)
    if isinstance(event, CallEnded) and (rates := prices.rates(event)) is not event.rates:
        return replace(event, rates=rates, reported_cost=None)
    return event


def recognises(data: Any) -> bool:
    """Tell whether a document is an export."""
    return isinstance(data, dict) and data.get("format") == FORMAT


def translate(data: Json) -> Batch:
    """Return an export's events."""
    export = msgspec.convert(data, _Export)
    return {export.key: export.events}
