"""Translates between the protocol's data and blueclaw's."""

import base64
import os
import re
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

import acp
from acp import schema

from blueclaw.agent.images import image_of
from blueclaw.agent.run_text import head_and_tail
from blueclaw.agent.tools.base import ToolError
from blueclaw.agent.workspace import Workspace
from blueclaw.config.agent import mcp_entry
from blueclaw.diffs import HUNK_HEADER, split_lines
from blueclaw.errors import UsageError
from blueclaw.record.events import FileChange, StepEnded, StepStarted
from blueclaw.record.messages import Block, Text
from blueclaw.record.run import Run, Step
from blueclaw.views import text
from blueclaw.views.export import fenced
from blueclaw.views.progress import step_gist

SHOWN_CHARACTERS, SHOWN_FILES, TITLE_WIDTH = 10_000, 50, 200
MARKUP = re.compile(r"[\\`*_\[\]<>]")
KINDS: dict[str | None, Literal["read", "edit", "execute", "think"]] = {
    "read": "read",
    "edit": "edit",
    "command": "execute",
    "task_output": "execute",
    "subagent": "think",
}


def prompt_from(blocks: list[Any]) -> tuple[str, list[str], list[Block]]:
    """The prompt, the files that it links to, and what the editor has attached itself."""
    words, links = [], []
    attachments: list[Block] = []
    for block in blocks:
        resource = getattr(block, "resource", block)
        if block.type == "text":
            words.append(block.text)
        elif block.type == "resource_link":
            address = urlsplit(block.uri)
            words.append(unquote(address.path) if address.scheme == "file" else block.uri)
            if address.scheme == "file":
                links.append(words[-1])
        elif isinstance(resource, schema.TextResourceContents):
            words.append(resource.uri)
            attachments.append(Text(f"The user attached {resource.uri}:\n{resource.text}"))
        else:
            attachments.append(_image(getattr(resource, "data", None) or getattr(resource, "blob", "")))
    prompt = " ".join(filter(None, (word.strip(" ") for word in words))).strip()
    if not prompt and not attachments:
        raise acp.RequestError.invalid_params({"prompt": "is empty"})
    return prompt or "See what I attached.", links, attachments


def _image(data: str) -> Block:
    try:
        image = image_of(base64.b64decode(data))
    except (ToolError, ValueError) as error:
        raise UsageError(f"An attachment cannot be used. {error}") from None
    if image is None:
        raise UsageError("An attachment is neither text nor a PNG, JPEG, GIF or WebP image.")
    return image


def mcp_entries(servers: list[Any]) -> list[str]:
    """The editor's MCP servers, as entries of `tools`."""
    entries = []
    for server in servers:
        if isinstance(server, schema.McpServerStdio):
            entries.append(mcp_entry([server.command, *server.args], {each.name: each.value for each in server.env}))
        elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
            entries.append(mcp_entry([server.url], {each.name: each.value for each in server.headers}))
    return entries


def call_started(step: StepStarted | Step, workspace: Workspace) -> schema.ToolCallStart:
    """The update for a step that has begun."""
    title = step.command or f"{step.tool_name} {step_gist(step)}"
    return schema.ToolCallStart(
        tool_call_id=step.id,
        title=text.fit(f"↳ {title}" if step.parent else title, TITLE_WIDTH),
        kind=KINDS.get(step.kind) or "other",
        status="in_progress",
        locations=[schema.ToolCallLocation(path=os.path.normpath(workspace.cwd / path)) for path in step.paths],
        raw_input=step.input,
    )


def call_ended(step: StepEnded | Step, workspace: Workspace) -> schema.ToolCallProgress:
    """The update for a step that has ended: its output, and a diff for each place that it changed."""
    shown: list[Any] = []
    for change in step.changes[:SHOWN_FILES]:
        shown += _diffs(change, str(workspace.root / change.path))
    if said := "\n".join(filter(None, (step.output, step.error))).strip():
        said = text.without_colours(head_and_tail(said, SHOWN_CHARACTERS))
        shown.append(content(fenced(said, language="")))
    status: Literal["completed", "failed"] = "completed" if step.status == "success" else "failed"
    return schema.ToolCallProgress(tool_call_id=step.id, status=status, content=shown)


def _diffs(change: FileChange, path: str) -> Iterator[schema.FileEditToolCallContent]:
    """Each hunk as its text before and after."""
    hunks: list[tuple[list[str], list[str]]] = []
    for line in split_lines(change.diff or ""):
        if HUNK_HEADER.match(line):
            hunks.append(([], []))
        if hunks and line[0] in " -":
            hunks[-1][0].append(line[1:])
        if hunks and line[0] in " +":
            hunks[-1][1].append(line[1:])
    for old, new in hunks:
        before = None if change.change == "created" else "".join(old)
        yield schema.FileEditToolCallContent(path=path, old_text=before, new_text="".join(new))


def past_turn(run: Run, workspace: Workspace) -> Iterator[Any]:
    """The updates that show a recorded turn."""
    yield schema.UserMessageChunk(content=schema.TextContentBlock(text=run.summary.goal))
    for step in run.steps:
        yield call_started(step, workspace)
        yield call_ended(step, workspace)
    if said := run.answer or (run.error and quoted(run.error)):
        yield schema.AgentMessageChunk(content=schema.TextContentBlock(text=said))


def content(markdown: str) -> schema.ContentToolCallContent:
    """Text to show under a tool call."""
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=markdown))


def quoted(message: str) -> str:
    """Plain text as a Markdown quotation, which sets it apart from the model's words."""
    escaped = MARKUP.sub(lambda mark: f"\\{mark[0]}", " ".join(message.split()))
    return f"> {escaped}\n\n"
