"""blueclaw's own JSON export: a run's events, whole."""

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


def document(key: str, events: list[Event], view: Json, prices: PriceBook) -> Json:
    """The view is there for other readers. An import reads only the events."""

    def portable(event: Event) -> Event:
        if isinstance(event, RunStarted):
            return replace(event, run_id=view["run_id"])
        if isinstance(event, CallEnded) and (rates := prices.rates(event)) is not event.rates:
            return replace(event, rates=rates, reported_cost=None)
        return event

    return {"format": FORMAT, "version": 1, **view, "key": key, "events": [portable(event) for event in events]}


def recognises(data: Any) -> bool:
    return isinstance(data, dict) and data.get("format") == FORMAT


def translate(data: Json) -> Batch:
    export = msgspec.convert(data, _Export)
    return {export.key: export.events}
