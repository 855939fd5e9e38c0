"""Checks events against their types, and mends those that do not fit, so that a bad value costs only itself."""

from typing import Any, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, fields

from blueclaw.record.clock import now
from blueclaw.record.events import CallEnded, Event, Noted, RunStarted, Span, StepStarted, Time
from blueclaw.record.messages import Json, Message, nests_too_deep
from blueclaw.record.usage import MOST_TOKENS, Usage

MENDED = "mended"  # the name of the note that says what was wrong with an event
UNKNOWN = "unknown"  # in place of a name that is required and missing
INVALID = (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError)
WITH_ATTRIBUTES = (RunStarted, Span, Noted)

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


def decode(body: bytes) -> Event:
    """Read an event from JSON. Raises one of INVALID unless every field is valid."""
    event: Event = _decode(body)
    if type(event) is CallEnded and event.usage:
        _check_usage(event.usage)
    return event


def decode_mending(body: bytes) -> Event:
    """Read an event from JSON, mending its fields. Raises one of INVALID if it is beyond that."""
    try:
        return decode(body)
    except INVALID:
        event: Event = _struct(get_args(Event), msgspec.json.decode(body), [])
        return event


def mended_message(body: bytes) -> Message:
    """Read a message from JSON, mending its blocks. Raises one of INVALID if it is beyond that."""
    message: Message = _struct((Message,), msgspec.json.decode(body), [])
    return message


def is_too_deep(event: Event) -> bool:
    """Whether the event holds data nested so deeply that a reader could not recurse through it."""
    if type(event) is StepStarted:
        return nests_too_deep(event.input)
    return isinstance(event, WITH_ATTRIBUTES) and nests_too_deep(event.attributes)


def valid(event: Event) -> Event:
    """Return the event with every invalid field mended or left out. Token counts that make no sense become unknown."""
    return mend(event)[0]


def mend(event: Event) -> list[Event]:
    """Return the valid event and, if it was changed, a note that says so. One that is beyond mending is only noted."""
    try:
        if not is_too_deep(event):
            return [decode(encode(event))]
    except INVALID:
        pass
    bad: list[str] = []
    data, kind = _as_dict(event), event.__struct_config__.tag
    try:
        at = data["at"] = _value(data["at"], Time, bad)
    except INVALID:
        at = data["at"] = now()
        bad.append("at")
    try:
        mended = [_struct(get_args(Event), data, bad)]
    except INVALID:
        mended = []
    if not bad:
        return mended
    outcome = "It was kept without that." if mended else "It was left out."
    message = (
        f"A `{kind}` event came with an invalid {', '.join(f'`{name}`' for name in dict.fromkeys(bad))}. {outcome}"
    )
    return [*mended, Noted(at=at, id=f"{MENDED}:{event.key}", name=MENDED, message=message)]


def _check_usage(usage: Usage) -> None:
    counts = astuple(usage)
    if min(counts) < 0 or max(counts) > MOST_TOKENS:
        raise ValueError("a token count is out of range")


def _as_dict(struct: Struct) -> Json:
    return {"type": struct.__struct_config__.tag, **msgspec.structs.asdict(struct)}


def _struct(kinds: tuple[type[Struct], ...], given: Any, bad: list[str]) -> Any:
    """Make whichever of `kinds` the data is tagged as, field by field. Adds the names of invalid fields to `bad`."""
    data = _as_dict(given) if isinstance(given, Struct) else given
    if not isinstance(data, dict):
        raise TypeError("not an object")
    kind = next((kind for kind in kinds if kind.__struct_config__.tag == data.get("type")), None)
    if kind is None:
        raise ValueError("of no known type")
    values = {}
    for field in fields(kind):
        if field.name not in data:
            continue
        try:
            values[field.name] = _value(data[field.name], field.type, bad)
        except INVALID:
            bad.append(field.name)
            if field.required and field.type is str:
                values[field.name] = UNKNOWN
    return kind(**values)


def _value(given: Any, annotation: Any, bad: list[str]) -> Any:
    if isinstance(given, dict) and nests_too_deep(given):
        raise ValueError("nests too deeply")
    if annotation in (str, str | None) and type(given) in (int, float):
        return str(given)
    try:
        value = msgspec.convert(msgspec.to_builtins(given, enc_hook=str, str_keys=True), annotation, strict=False)
    except INVALID:
        if get_origin(annotation) is not tuple or not isinstance(given, list | tuple):
            raise
        return _items(given, get_args(annotation)[0], bad)
    if isinstance(value, Usage):
        _check_usage(value)
    return value


def _items(given: list[Any] | tuple[Any, ...], annotation: Any, bad: list[str]) -> tuple[Any, ...]:
    """Mend each item of a reply or a list of changes, and leave out those that are beyond it."""
    kinds = get_args(annotation) or (annotation,)
    if not issubclass(kinds[0], Struct):
        raise TypeError("its items have no fields to mend")
    items = []
    for item in given:
        try:
            items.append(_struct(kinds, item, bad))
        except INVALID:
            bad.append("item")
    return tuple(items)
