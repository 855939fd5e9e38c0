"""Reads a file in whichever known format it has."""

import json
import re
from pathlib import Path

import msgspec

from blueclaw.record.events import Batch, Event, RunStarted
from blueclaw.sources import exported, pypi_traces

FORMATS = {"a `trace export` JSON file": exported, "a trace file of the PyPI package blueclaw": pypi_traces}
MAX_BYTES = 500_000_000
RUN_ID = re.compile(r"(?!last$)\w[\w.:-]{0,79}", re.ASCII)


class Unreadable(Exception):
    pass


def read(path: Path) -> Batch:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(f"larger than the limit of {MAX_BYTES:,} bytes")
        data = json.loads(path.read_bytes())
        source = next((s for s in FORMATS.values() if isinstance(data, dict) and s.recognises(data)), None)
        if source is None:
            raise Unreadable(f"in no known format; the formats are {' and '.join(FORMATS)}")
        return _checked(source.translate(data))
    except OSError as error:
        raise Unreadable(error.strerror) from None
    except RecursionError:
        raise Unreadable("nested too deeply") from None
    except (ValueError, OverflowError, msgspec.MsgspecError) as error:
        raise Unreadable(f"damaged: {error}") from None


def _checked(batch: Batch) -> Batch:
    """Nothing may enter the store that could not be read back from it."""
    for events in batch.values():
        msgspec.convert(msgspec.to_builtins(events), list[Event])
        for event in events:
            if isinstance(event, RunStarted) and event.run_id is not None and not RUN_ID.fullmatch(event.run_id):
                raise ValueError(f"{event.run_id[:80]!r} cannot be a run id")
    return batch
