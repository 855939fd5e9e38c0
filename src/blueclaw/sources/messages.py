"""Reads chat messages in any common dialect as the record's own, and their tool calls as steps.

The dialects are those of OpenAI (chat and Responses), Anthropic, Google, Bedrock, LangChain, the Vercel AI SDK and
OpenTelemetry. They differ mostly in names, so one tolerant reader takes them all, and passes over what it cannot use.
"""

from collections.abc import Iterator
from typing import Any, Literal

from blueclaw.providers.responses import get
from blueclaw.record.events import StepEnded, StepStarted, StepStatus
from blueclaw.record.messages import Block, Json, Message, Text, Thinking, ToolCall, ToolResult
from blueclaw.shell.exit_status import told_exit_code
from blueclaw.sources.common import as_input, as_text, parsed, text_at
from blueclaw.sources.edits import changes_asked_for
from blueclaw.sources.steps import Tools, status_of_exit, step_ended, step_started

ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "tool", "function"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
}
RESULT_ROLES = ("tool", "function")
TEXTS = (None, "text", "input_text", "output_text", "refusal")
CALLS = ("tool_use", "tool_call", "tool-call", "function", "custom")
RESULTS = ("tool_result", "tool-result", "tool_call_response")
MEDIA = ("image", "image_url", "input_image", "document", "input_file", "file", "input_audio")
WRAPPED_CALLS = ("toolUse", "function_call", "functionCall")
WRAPPED_RESULTS = ("toolResult", "function_response", "functionResponse")
# Any program's tools are known only where their name leaves no doubt. Names are in lower case.
COMMON_TOOLS: Tools = {
    **dict.fromkeys("bash shell local_shell shell_command run_shell_command run_command terminal".split(), "command"),
    **dict.fromkeys("write_file edit_file file_write file_edit apply_patch edit multiedit write".split(), "edit"),
    **dict.fromkeys(("read_file", "file_read", "read"), "read"),
}
EXIT_CODES = ("exit_code", "exitCode", "returncode", "return_code")
STREAMS = ("stdout", "output", "stderr")


def first(data: Json, *names: str) -> Any:
    """Return the value of the first of these keys that has one."""
    for name in names:
        if name in data and (value := data[name]) is not None and value != "":
            return value
    return None


def is_item(data: Any) -> bool:
    """Tell whether this is one of the Responses API's items that have no role."""
    if not isinstance(data, dict) or "role" in data or not isinstance(kind := data.get("type"), str):
        return False
    return kind == "reasoning" or (kind.endswith(("_call", "_call_output")) and ("call_id" in data or "id" in data))


def role_of(data: Json) -> str:
    """Return a message's role as it is written, in lower case."""
    return str(data.get("role") or data.get("type") or "").strip().lower()


def messages_of(data: Any, default_role: str = "") -> list[Message]:
    """Read a list of messages. `default_role` is for those that name none."""
    listed = data if isinstance(data, list) else [data]
    return [message for each in listed if (message := message_of(each, default_role))]


def message_of(data: Any, default_role: str = "") -> Message | None:
    """Read one message or Responses item. A tool's result has the role `user`. None if it is neither."""
    if isinstance(data, list) and len(data) == 2 and isinstance(data[0], str):  # LangChain's ("user", "Hello")
        data = {"role": data[0], "content": data[1]}
    if not isinstance(data, dict):
        return None
    if is_item(data):
        return Message("user" if data["type"].endswith("_output") else "assistant", tuple(_blocks(data)))
    for wrapper in ("kwargs", "data"):  # LangChain's two serial forms
        if isinstance(data.get(wrapper), dict) and "content" not in data:
            data = {"type": data.get("type")} | data[wrapper]
    role = role_of(data) or default_role
    if role not in ROLES:
        return None
    content = first(data, "parts", "content", "refusal")
    blocks = [block for part in (content if isinstance(content, list) else [content]) for block in _blocks(part)]
    if role in RESULT_ROLES and not any(isinstance(block, ToolResult) for block in blocks):
        return Message("user", (_result(data, content),))
    asked = first(data, "tool_calls", "toolCalls") or [data.get("function_call")]
    if isinstance(asked, list) and not any(isinstance(block, ToolCall) for block in blocks):
        blocks += [_call(each) for each in asked if isinstance(each, dict)]
    return Message(ROLES[role], tuple(blocks))


def is_prompt(message: Message) -> bool:
    """Tell whether a person wrote this, and it begins a turn."""
    return message.role == "user" and not message.results


def tool_started(at: int, id: str, name: str, given: Any, **more: Any) -> StepStarted:
    """Describe a call of any program's tool, in common terms where both its name and its input tell them."""
    kind = COMMON_TOOLS.get(name.lower())
    started = step_started(at, id, name, given, {name: kind} if kind else {}, **more)
    return started if started.command or started.paths or not kind else step_started(at, id, name, given, {}, **more)


def tool_ended(at: int, started: StepStarted, output: str | None, failed: bool, **more: Any) -> StepEnded:
    """Describe the outcome of such a call. A result that is an exit status with its output is taken apart."""
    result = parsed(output) if output and len(output) < 5_000_000 and "ode" in output else None
    if started.kind == "command" and isinstance(result, list):
        result = _shell_outcome(result)
    if isinstance(result, dict) and type(code := first(result, *EXIT_CODES)) is int and abs(code) < 2**32:
        streams = [result[name] for name in STREAMS if isinstance(result.get(name), str)]
        if streams or started.kind == "command":
            more["exit_code"] = code
        if len(streams) == len(result) - 1:
            output = "\n".join(filter(None, streams))
    status: StepStatus = "success"
    if started.kind == "command" or "exit_code" in more:  # a shell tool returns, however its command ends
        status = status_of_exit(more.setdefault("exit_code", told_exit_code(output)))
    status = more.pop("status", None) or ("error" if failed else status)
    if started.kind == "edit" and status == "success":
        more["changes"] = changes_asked_for(started.input)
    return step_ended(at, started.id, status, output, inferred=started.inferred, **more)


def _shell_outcome(results: list[Any]) -> Json | None:
    """Join the results of OpenAI's shell tool, which has one for each command. The first failure is the step's."""
    codes = [get(each, "outcome", "exit_code") for each in results]
    if not any(codes) and None in codes:
        return None
    output = "\n".join(filter(None, (text_at(each, name) for each in results for name in STREAMS)))
    return {"exit_code": next(filter(None, codes), 0), "output": output}


def _blocks(part: Any) -> Iterator[Block]:
    if not isinstance(part, dict):
        if part not in (None, ""):
            yield Text(as_text(part))
        return
    kind = None if part.get("type") is None else str(part["type"])
    if isinstance(wrapped := first(part, *WRAPPED_CALLS), dict):
        yield _call(wrapped)
    elif isinstance(wrapped := first(part, *WRAPPED_RESULTS), dict):
        yield _result(wrapped, first(wrapped, "content", "response"))
    elif kind in TEXTS:
        if words := as_text(first(part, "text", "content", "refusal")):
            yield Thinking(words) if part.get("thought") else Text(words)
    elif kind in ("thinking", "reasoning"):
        thought = first(part, "thinking", "text", "reasoning") or part.get("summary") or part.get("content")
        if isinstance(thought, list):
            thought = "\n\n".join(str(each.get("text", "")) for each in thought if isinstance(each, dict))
        if thought:
            yield Thinking(as_text(thought))
    elif kind in CALLS:
        yield _call(part)
    elif kind in RESULTS or str(kind).endswith("_call_output"):
        yield _result(part, first(part, "content", "output", "result", "response"))
    elif str(kind).endswith("_call"):
        yield _call({"name": str(kind).removesuffix("_call")} | part)
        if "call_id" not in part:  # the API ran it, and the item holds its outcome too
            yield _result(part, first(part, "output", "outputs", "results", "error"))
    elif kind in MEDIA:
        yield Text(f"[{kind}]")


def _call(data: Json) -> ToolCall:
    inner = first(data, "function", "custom")
    details = inner if isinstance(inner, dict) else data
    name = str(first(details, "name", "toolName") or "unknown")
    arguments = first(details, "arguments", "input", "args", "action", "operation")
    return ToolCall(str(first(data, "call_id", "toolCallId", "toolUseId", "id") or name), name, as_input(arguments))


def _result(data: Json, output: Any) -> ToolResult:
    call = first(data, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id", "name")
    failed = bool(first(data, "is_error", "isError", "error")) or data.get("status") in ("error", "failed")
    match parsed(output):
        case {"type": "text" | "json" | "content" | "error-text" | "error-json" as kind, "value": value}:  # Vercel's
            output, failed = value, failed or kind.startswith("error")
    words = as_text(output)
    return ToolResult(str(call or ""), words, failed or words[:6].lower() == "error:")
