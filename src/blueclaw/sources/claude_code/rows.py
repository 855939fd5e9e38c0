"""The rows of a Claude Code transcript, as far as they matter here."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from blueclaw.record.responses import billing_terms
from blueclaw.record.usage import Count, Usage

# Rows that hold nothing for the record.
PASSED_OVER = frozenset(
    "agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route api-request-shape "
    "atis-latch cost-state custom-title declined-call file-history-snapshot last-prompt mode permission-mode pr-link "
    "queue-operation summary tag tools-used worktree-state".split()
)


class CacheWrites(Struct):
    ephemeral_1h_input_tokens: Count | None = 0


class ServerTools(Struct):
    web_search_requests: Count | None = 0


class Tokens(Struct):
    input_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    cache_creation: CacheWrites | None = None
    server_tool_use: ServerTools | None = None
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None

    def fields(self) -> dict[str, Any]:
        """As an event holds them."""
        counts = (self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens, self.output_tokens)
        return {
            "usage": Usage(*[count or 0 for count in counts]),
            "cache_write_1h_tokens": (self.cache_creation and self.cache_creation.ephemeral_1h_input_tokens) or 0,
            "web_searches": (self.server_tool_use and self.server_tool_use.web_search_requests) or 0,
            "variant": billing_terms(self),
        }


class Part(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = False


class Said(Struct):
    content: str | list[Part] | None = None
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None

    @property
    def parts(self) -> list[Part]:
        return [Part("text", self.content)] if isinstance(self.content, str) else self.content or []


class Answered(Struct, rename={"request_id": "requestId"}):
    request_id: str | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None


class Sent(Struct):
    model: str | None = None


class Attachment(Struct, rename="camel"):
    type: str = ""
    prompt: Any = None
    command_mode: str | None = None
    source: Any = None
    sent: Sent | None = None
    came: Answered | None = None


class Row(Struct, rename="camel"):
    type: str
    subtype: str | None = None
    uuid: str = ""
    parent_uuid: str | None = None
    timestamp: datetime | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    prompt_id: str | None = None
    agent_id: str | None = None
    request_id: str | None = None
    cwd: str | None = None
    version: str | None = None
    git_branch: str | None = None
    effort: Any = None
    is_sidechain: bool | None = False
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    is_api_error_message: bool | None = False
    is_aborted_mid_stream: bool | None = False
    api_error_status: int | None = None
    tool_denial_kind: str | None = None
    tool_use_id: str | None = None
    parent_tool_use_id: str | None = msgspec.field(default=None, name="parentToolUseID")
    origin: Any = None
    error: Any = None
    compact_metadata: dict[str, Any] | None = None
    message: Said | None = None
    attachment: Attachment | None = None
    tool_use_result: Raw = Raw()
    data: Raw = Raw()


class Relayed(Struct, rename="camel"):
    """The `data` of a progress row, in which older versions pass on a subagent's rows."""

    agent_id: str | None = None
    message: Row | str | None = None


decode_row = msgspec.json.Decoder(Row).decode
decode_relayed = msgspec.json.Decoder(Relayed).decode
