"""The rows of a Codex rollout, as far as they matter here."""

from datetime import datetime

import msgspec
from msgspec import Struct

from blueclaw.record.messages import Json
from blueclaw.record.usage import Count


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


class Row(Struct, gc=False):
    """One line of a rollout."""

    type: str
    timestamp: datetime | None = None
    ordinal: int | None = None
    payload: Json = {}


decode_row = msgspec.json.Decoder(Row).decode
