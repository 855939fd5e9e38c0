"""The immutable facts that a record is made of."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from blueclaw.record.clock import DAY, LATEST
from blueclaw.record.findings import Audit
from blueclaw.record.messages import Block, Image, Json, Message
from blueclaw.record.usage import Count, Price, Rates, Usage

OWN_SOURCE = "blueclaw"
MAX_OUTPUT_BYTES = 4_000_000
MAIN_PURPOSE = "agent"
# Names of notes that mean the same from every source:
USER_MESSAGE = "user_message"  # `message` is what a person typed while the run went on
TASK_ENDED = "task_ended"  # a background task's end, with the attributes `task`, `failed` and, if known, `exit_code`
GUARD_NOTE = "guard"  # `message` is why the guard stopped the run
PROCESS_GONE = "process_gone"  # the process that was doing the run has been seen to die
SUBAGENT = "agent:"  # begins the id of a span that stands for a subagent

Kind = Literal["work", "test", "replay", "demo"]
RunStatus = Literal["running", "success", "error", "interrupted", "limit", "unfinished", "crashed"]
# `skipped` never started. `unknown` is a command that ended, where the source does not tell how.
StepStatus = Literal["running", "success", "unknown", "error", "denied", "interrupted", "skipped"]
# What a step is for, whatever its agent calls the tool. `question` waits for a person, as a plan's approval does.
# `notes` keeps the agent's own notes or plan and touches nothing else. `task_output` reads or awaits a background task.
StepKind = Literal["command", "read", "edit", "subagent", "question", "notes", "task_output", "other"]
Route = Literal["primary", "fallback", "error"]
ErrorClass = Literal[
    "timeout",
    "rate_limit",
    "auth",
    "not_found",
    "schema",
    "network",
    "sandbox",
    "exit",
    "conflict",  # the file is not as an edit expects it
    "too_large",
    "blocked",  # by a hook or a policy
    "unknown",
]
Time = Annotated[int, Meta(ge=0, le=LATEST + DAY)]


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    at: Time
    id: str = ""  # the source's id for the call, step or approval that this is about
    part: str = ""  # tells apart several reports of one fact; the fold merges them
    rank: int = 0  # of several reports the lowest rank is believed, and the others fill its gaps
    shared: bool = False  # the id is unique everywhere, so a copy under another run is the same fact
    bare: bool = False  # pushed without its content; the whole event takes its place if that comes too
    reader: int = 0  # the version of the history reader that made it; a higher one's report replaces it

    @property
    def key(self) -> str:
        """Unique within a run: storing a key twice changes nothing."""
        return f"{self.__struct_config__.tag}:{self.id}:{self.part}{':bare' if self.bare else ''}"


class Process(Struct, frozen=True):
    """The process that writes a run."""

    host: str
    pid: int
    lock: str  # names a lock that is held for as long as the process lives


class FileChange(Struct, frozen=True, omit_defaults=True):
    """What a step did to one file."""

    path: str
    change: Literal["created", "changed", "deleted"]
    sha256: str | None = None
    diff: str | None = None  # the hunks of a unified diff, without file headers; None where the content is not known
    uncertain: bool = False  # it changed while the step ran, but another process may have written it


class RunStarted(_Event, frozen=True, kw_only=True, tag="run"):
    """A run began, with this prompt."""

    source: str
    goal: str = ""
    session_id: str | None = None
    kind: Kind = "work"
    run_id: str | None = None  # an id that the run already has, to be kept
    model_id: str | None = None
    provider: str | None = None
    project: str | None = None  # the folder that the run began in
    repository: str | None = None  # the main checkout of the git repository that `project` is in
    worktree: str | None = None  # the root of the linked worktree that `project` is in, if it is in one
    branch: str | None = None
    title: str | None = None  # of the conversation
    workspace: str | None = None
    files: list[str] | None = None  # what the workspace held, when that is little
    inputs: dict[str, str] = {}  # what the system prompt was built from
    parent_run_id: str | None = None
    process: Process | None = None
    timed: bool = True  # false where the source has no clock, so that times give only the order
    attributes: Json = {}


class RunEnded(_Event, frozen=True, kw_only=True, tag="run_end"):
    """A run stopped."""

    status: RunStatus  # `running` withdraws an earlier end
    answer: str | None = None
    error: str | None = None
    # For sources that keep only totals:
    reported_tokens: Count | None = None
    reported_cost: Price | None = None


class Context(_Event, frozen=True, kw_only=True, tag="context"):
    """A list of messages: the first `keep` of the context `base`, then `added`."""

    session_id: str
    base: str | None = None
    keep: int = 0
    added: tuple[Message, ...] = ()
    side: bool = False


class CallStarted(_Event, frozen=True, kw_only=True, tag="call"):
    """A request went to a model."""

    purpose: str = MAIN_PURPOSE
    model_id: str | None = None
    provider: str | None = None
    effort: str | None = None
    route: Route | None = None
    route_reason: str | None = None
    context: str | None = None
    masked_tokens: Count = 0  # an estimate of what masking kept out of this request
    parent: str | None = None  # the step whose subagent makes this call


class CallEnded(_Event, frozen=True, kw_only=True, tag="call_end"):
    """A model replied, or the request failed."""

    model_id: str | None = None
    provider: str | None = None
    served_model: str | None = None
    alias: str | None = None  # the id by which other reports know this call; one with `usage:` holds within the run
    reply: tuple[Block, ...] = ()
    stop_reason: str | None = None
    error: str | None = None
    error_class: ErrorClass | None = None
    usage: Usage | None = None
    usage_partial: bool = False  # more was used than `usage` says, so the cost is a lower bound
    cache_write_1h_tokens: Count = 0  # the part of cache_write_tokens that is kept for an hour or longer
    web_searches: Count = 0
    context_window: Count | None = None  # where the source reports it
    variant: dict[str, str] = {}  # such as the service tier, where that changes the price
    rates: Rates | None = None
    reported_cost: Price | None = None
    recorded: bool = False  # played from a record or a script, so nobody was billed


class StepStarted(_Event, frozen=True, kw_only=True, tag="step"):
    """A tool was called."""

    tool_name: str
    input: Json = {}
    call: str | None = None
    parent: str | None = None
    kind: StepKind | None = None  # None where the source does not know the tool
    command: str | None = None  # the shell script that it runs
    paths: tuple[str, ...] = ()  # the files that it sets out to read or edit
    task: str | None = None  # the background task that it reads or awaits
    time_limit: Time | None = None  # the agent stops the tool after this long, so more time is not the tool's
    inferred: bool = False  # known only from a model's messages, not from a report of its own


class StepEnded(_Event, frozen=True, kw_only=True, tag="step_end"):
    """A tool call ended."""

    status: StepStatus
    output: str | None = None
    error: str | None = None
    error_class: ErrorClass | None = None
    exit_code: int | None = None  # None where the source cannot tell
    background_task: str | None = None  # the command goes on as this task, so its exit status is still to come
    output_file: str | None = None  # holds the whole output, of which `output` is a part
    tool_time: Time | None = None  # how long the tool itself ran, where the source reports that
    sandbox: str | None = None
    changes: tuple[FileChange, ...] = ()
    changes_partial: bool = False
    dropped_bytes: int = 0  # cut from the middle of an output past the store's limit
    images: tuple[Image, ...] = ()
    recorded: bool = False
    inferred: bool = False


class ApprovalAsked(_Event, frozen=True, kw_only=True, tag="approval"):
    """A step needs leave to go on."""

    step: str | None = None
    need: str
    subject: str


class ApprovalDecided(_Event, frozen=True, kw_only=True, tag="approval_end"):
    """Leave was granted or refused. `by` is `user` when a person answered."""

    granted: bool
    by: str


class Compacted(_Event, frozen=True, kw_only=True, tag="compaction"):
    """The conversation was shortened to fit the model."""

    strategy: str
    reason: str | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    summary: str | None = None


class Alias(_Event, frozen=True, kw_only=True, tag="alias"):
    """`id` is another key for this run, under which other reports of it may arrive."""

    replaces: bool = False  # an older reader made a run of its own under that key, which now joins this one


class Span(_Event, frozen=True, kw_only=True, tag="span"):
    """A place in a tree of work. Calls and steps name these as parents, and the fold follows the tree."""

    parent: str | None = None
    name: str = ""
    end: Time | None = None
    is_agent: bool = False
    remote_parent: bool = False  # its parent is in another process, which may never report here
    error: str | None = None
    attributes: Json = {}
    # What it tells of the run as a whole:
    source: str | None = None
    session_id: str | None = None
    goal: str | None = None
    answer: str | None = None


class Noted(_Event, frozen=True, kw_only=True, tag="note"):
    """Anything else worth keeping: a warning, an escalation, a log line."""

    name: str
    message: str | None = None
    attributes: Json = {}


class Acknowledged(_Event, frozen=True, kw_only=True, tag="ack"):
    """Someone has seen the finding `id`."""

    who: str
    note: str | None = None


class Judged(_Event, frozen=True, kw_only=True, tag="judged"):
    """A pushed run's audit, made where its content is. The latest holds, for as long as the content is missing."""

    audit: Audit


Event = (
    RunStarted
    | RunEnded
    | Context
    | CallStarted
    | CallEnded
    | StepStarted
    | StepEnded
    | ApprovalAsked
    | ApprovalDecided
    | Compacted
    | Noted
    | Alias
    | Span
    | Acknowledged
    | Judged
)

Batch = dict[str, list[Event]]  # events by the key of their run


def class_of_http_status(status: int) -> ErrorClass:
    """The class of a failure that came as this HTTP status."""
    classes: dict[int, ErrorClass] = {
        400: "schema",
        401: "auth",
        403: "auth",
        404: "not_found",
        408: "timeout",
        410: "not_found",
        422: "schema",
        429: "rate_limit",
        504: "timeout",
    }
    return classes.get(status, "network" if status >= 500 else "unknown")


def kept_output(output: str) -> tuple[str, int]:
    """What the record keeps of a step's output, and how many bytes it drops from the middle."""
    if len(output) * 4 <= MAX_OUTPUT_BYTES:
        return output, 0
    data, half = output.encode(errors="replace"), MAX_OUTPUT_BYTES // 2
    dropped = max(0, len(data) - MAX_OUTPUT_BYTES)
    if dropped:
        data = data[:half] + f"\n[{dropped:,} bytes here were not kept]\n".encode() + data[-half:]
    return data.decode(errors="replace"), dropped
