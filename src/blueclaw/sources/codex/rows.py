"""The rows of a Codex rollout, as far as they matter here."""

import re
from datetime import datetime

import msgspec
from msgspec import Struct

from blueclaw.record import clock
from blueclaw.record.messages import Json
from blueclaw.record.usage import Count
from blueclaw.sources.common import text_at

UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")


class Tokens(Struct, frozen=True):
    """A call's counts, or a running total of them. The input includes the cache."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0


class Totals(Struct):
    """The `info` of a `token_count` event."""

    total_token_usage: Tokens
    last_token_usage: Tokens | None = None
    model_context_window: Count | None = None


class Heading(Struct):
    """What `session_meta` says of the file's own conversation."""

    thread: str | None = None
    forked_at: int | None = None
    is_spawned: bool = False  # a subagent that a step started
    has_parent: bool = False  # that, or one that Codex started itself, such as a reviewer
    is_reviewer: bool = False  # decides on approvals in the user's place, with a turn for each
    first_own_row: int = 0  # a subagent's rows before this ordinal are copies of its parent's


class Row(Struct, gc=False):
    """One line of a rollout."""

    type: str
    timestamp: datetime | None = None
    ordinal: int | None = None
    payload: Json = {}


decode_row = msgspec.json.Decoder(Row).decode


def heading_of(meta: Json, at: int) -> Heading:
    """Read a `session_meta` row, which was written at this time."""
    thread = text_at(meta, "id")
    return Heading(
        thread,
        forked_at=(uuid_time(thread) or at) if text_at(meta, "forked_from_id") else None,
        is_spawned=isinstance(meta.get("source"), dict) and "thread_spawn" in str(meta["source"]),
        has_parent=bool(meta.get("parent_thread_id")),
        is_reviewer=text_at(meta, "source", "subagent", "other") == "guardian",
        first_own_row=int(meta.get("subagent_history_start_ordinal") or 0),
    )


def uuid_time(uuid: str | None) -> int | None:
    """Return when an id was made, if it is a UUID of version 7."""
    found = UUID7.match(uuid or "")
    return int(found[1] + found[2], 16) * clock.MILLISECOND if found else None
