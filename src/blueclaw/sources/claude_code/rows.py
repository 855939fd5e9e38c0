"""The rows of a Claude Code transcript, as far as they matter here."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from blueclaw.providers.responses import billing_terms
from blueclaw.record.usage import Count, Usage

# Rows that hold nothing for the record.
PASSED_OVER = frozenset(
    "agent-color agent-name agent-setting api-request api-request-blob api-request-route api-request-shape atis-latch "
    "attribution-snapshot bridge-session content-replacement cost-state declined-call file-history-delta "
    "file-history-snapshot frame-link last-prompt mode permission-mode pr-link queue-operation summary tag "
    "tools-used worktree-state".split()
)
Duration = Annotated[float, Meta(ge=0, le=1e10)]


class CacheWrites(Struct):
    """`usage.cache_creation`."""

    ephemeral_1h_input_tokens: Count | None = 0


class ServerTools(Struct):
    """`usage.server_tool_use`."""

    web_search_requests: Count | None = 0


class Tokens(Struct):
    """A message's `usage`, or one of the iterations within it."""

    input_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    cache_creation: CacheWrites | None = None
    server_tool_use: ServerTools | None = None
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    iterations: "list[Tokens] | None" = None
    type: str | None = None  # of an iteration
    model: str | None = None

    def fields(self) -> dict[str, Any]:
        """Return the counts as fields of `CallEnded`."""
        writes, long_writes = self.cache_creation_input_tokens or 0, self._long_writes
        if self.iterations:  # the total splits only the first's
            long_writes = max(long_writes, sum(each._long_writes for each in self.iterations if each.type == "message"))
        return {
            "usage": Usage(self.input_tokens or 0, self.cache_read_input_tokens or 0, writes, self.output_tokens or 0),
            "cache_write_1h_tokens": min(long_writes, writes),
            "web_searches": (self.server_tool_use and self.server_tool_use.web_search_requests) or 0,
            "variant": billing_terms(self),
        }

    @property
    def _long_writes(self) -> int:
        return (self.cache_creation and self.cache_creation.ephemeral_1h_input_tokens) or 0


class Part(Struct):
    """A block of a message's content."""

    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = False


class ApiMessage(Struct):
    """A row's `message`."""

    content: str | list[Part] | None = None
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None

    @property
    def parts(self) -> list[Part]:
        """The content, as blocks."""
        return [Part("text", self.content)] if isinstance(self.content, str) else self.content or []


class SideReply(Struct, rename={"request_id": "requestId"}):
    """The reply to a call outside the conversation, such as a compaction's."""

    request_id: str | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None


class SideRequest(Struct):
    """The request of such a call."""

    model: str | None = None


class Attachment(Struct, rename="camel"):
    """A row's `attachment`."""

    type: str = ""
    prompt: Any = None
    command_mode: str | None = None
    message: Any = None
    source: Any = None
    sent: SideRequest | None = None
    came: SideReply | None = None
    tool_use_id: str | None = msgspec.field(default=None, name="toolUseID")


class Row(Struct, rename="camel", gc=False, omit_defaults=True):
    """One line of a transcript."""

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
    user_feedback: str | None = None
    ai_title: str | None = None
    custom_title: str | None = None
    origin: Any = None
    error: Any = None
    compact_metadata: dict[str, Any] | None = None
    message: ApiMessage | None = None
    attachment: Attachment | None = None
    tool_use_result: Raw = Raw()
    data: Raw = Raw()


class Progress(Struct, rename="camel"):
    """The `data` of a progress row: a command's running time or, in older versions, one of a subagent's rows."""

    agent_id: str | None = None
    message: Row | str | None = None
    elapsed_time_seconds: Duration | None = None


class Hunk(Struct, rename="camel"):
    """One part of an edit's diff."""

    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    lines: list[str]


class Details(Struct, rename="camel"):
    """A row's `toolUseResult`: what a tool reported beside the text that the model saw."""

    type: Any = None
    structured_patch: list[Hunk] | None = None
    interrupted: bool | None = None
    return_code_interpretation: str | None = None
    background_task_id: str | None = None
    agent_id: str | None = None
    is_async: bool | None = None
    duration_ms: Duration | None = None
    total_duration_ms: Duration | None = None
    duration_seconds: Duration | None = None


decode_row = msgspec.json.Decoder(Row).decode
decode_progress = msgspec.json.Decoder(Progress).decode
decode_details = msgspec.json.Decoder(Details).decode
