"""Which text a search covers, and how a search is split into terms.

SQLite's index can forget only the very words that it was given, so a change to `texts_of` needs a migration.
"""

import re
from collections.abc import Iterator
from typing import Any

from blueclaw.record.events import USER_MESSAGE, Event, Noted, RunEnded, RunStarted, Span, StepEnded, StepStarted

COLOUR_CODE = re.compile("\x1b\\[[0-9;]*[mK]")


def without_colours(output: str) -> str:
    """Remove the codes with which a command coloured its output."""
    return COLOUR_CODE.sub("", output) if "\x1b" in output else output


def texts_of(event: Event) -> Iterator[str]:
    """The parts of an event that a search covers."""
    if isinstance(event, StepEnded):
        yield from map(without_colours, filter(None, (event.output, event.error)))
    elif isinstance(event, StepStarted):
        yield event.tool_name
        yield from values_in(event.input)
    elif isinstance(event, RunStarted):
        yield from filter(None, (event.goal, event.title))
    elif isinstance(event, Noted) and event.name == USER_MESSAGE:
        yield event.message or ""
    elif isinstance(event, Span):
        yield from filter(None, (event.goal or (not event.parent and event.name), event.answer))
    elif isinstance(event, RunEnded):
        yield from filter(None, (event.answer, event.error))


def values_in(data: Any) -> Iterator[str]:
    """Every value in nested data, as text."""
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from values_in(item)
    elif data is not None:
        yield str(data)


def search_terms(text: str) -> list[str]:
    """Words, and phrases in double quotes."""
    text = text.encode(errors="replace").decode().replace("\0", " ")
    terms = (phrase or word for phrase, word in re.findall(r'"([^"]+)"|([^\s"]+)', text))
    return [term for term in terms if any(character.isalnum() for character in term)]
