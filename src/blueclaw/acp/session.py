"""One conversation with an editor. Its turns run on a thread, and report to the event loop."""

from __future__ import annotations

import asyncio
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal

import acp
from acp import schema

from blueclaw.acp import translate
from blueclaw.agent.approval import Decision, describe
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.app.conversation import Conversation
from blueclaw.app.opening import opened_store
from blueclaw.config.paths import repository_root
from blueclaw.config.schema import Need
from blueclaw.config.settings import Settings, load_settings
from blueclaw.record.events import ApprovalAsked, CallEnded, Event, StepEnded, StepStarted
from blueclaw.record.run import Run
from blueclaw.views.changes import undo_lines
from blueclaw.views.progress import footer, remark
from blueclaw.views.receipt import receipt
from blueclaw.views.text import without_colours

INTERNAL_ERROR = -32603
RECEIPT_WIDTH = 200
MODES = [
    schema.SessionMode(id="work", name="Work", description="Read and change the workspace"),
    schema.SessionMode(id="plan", name="Plan", description="Keep the workspace read-only"),
]
CHOICES = [
    schema.PermissionOption(option_id="once", name="Allow once", kind="allow_once"),
    schema.PermissionOption(option_id="conversation", name="Allow for this conversation", kind="allow_always"),
    schema.PermissionOption(option_id="no", name="Deny", kind="reject_once"),
]
ANSWERS: dict[str, Decision] = {"once": "once", "conversation": "conversation"}
COMPACT = schema.AvailableCommand(name="compact", description="Replace the conversation with a summary of it")
UNDO = schema.AvailableCommand(name="undo", description="Take back the last turn's changes")

StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]


class EditorSession:
    """A `Conversation` whose events become the protocol's updates."""

    def __init__(self, editor: acp.Client, loop: asyncio.AbstractEventLoop, cwd: Path, options: dict[str, Any]) -> None:
        self._editor, self._loop = editor, loop
        self.follows_up = False  # whether a turn is followed by the memory update and forwarding
        self._stop = Stop()
        self._turn: asyncio.Future[StopReason] | None = None
        self._step_to_approve = ""
        self._is_mid_paragraph = False
        settings = load_settings(cwd)
        self._warnings = [
            f"{each.file} sets {each.name}, which is not in effect until you run `blueclaw trust`."
            for each in settings.pending
        ]
        with ExitStack() as stack:
            self._conversation = stack.enter_context(
                Conversation(
                    settings,
                    stack.enter_context(opened_store(settings)),
                    workspace=None if options["resume"] else _workspace_for(settings, cwd),
                    ask=self._ask,
                    listener=self._on_event,
                    on_text=self._on_text,
                    warn=self._warnings.append,
                    **options,
                )
            )
            self._closing = stack.pop_all()
        self.id = self._conversation.session_id

    @property
    def modes(self) -> schema.SessionModeState:
        """The modes, and the one in effect."""
        return schema.SessionModeState(
            current_mode_id="plan" if self._conversation.plan else "work", available_modes=MODES
        )

    def set_mode(self, mode_id: str) -> None:
        """Work or plan, from the next turn on."""
        if mode_id not in (mode.id for mode in MODES):
            raise acp.RequestError.invalid_params({"modeId": "must be work or plan"})
        self._conversation.plan = mode_id == "plan"

    async def prompt(self, blocks: list[Any]) -> StopReason:
        """Run a turn. One that is still going is stopped first."""
        await self._end_turn()
        stop = self._stop = Stop()
        self._turn = self._loop.run_in_executor(None, self._run_turn, blocks, stop)
        try:
            return await asyncio.shield(self._turn)
        finally:
            stop.request()  # in case the request itself was cancelled

    def cancel(self) -> None:
        """Stop the turn, if one is going."""
        self._stop.request()

    async def close(self) -> None:
        """Stop the turn, and end the sandbox, the MCP servers and the store."""
        await self._end_turn()
        await asyncio.to_thread(self._closing.close)

    def list_commands(self) -> None:
        """Tell the editor of the slash commands."""
        hint = schema.AvailableCommandInput.model_validate({"hint": "what to do"})
        skills = [
            schema.AvailableCommand(name=skill.name, description=skill.description, input=hint)
            for skill in self._conversation.assembly.skills
        ]
        self._send(schema.AvailableCommandsUpdate(available_commands=[COMPACT, UNDO, *skills]))

    def show_earlier_turns(self) -> None:
        """Send the conversation so far, from the record."""
        conversation = self._conversation
        for turn in reversed(conversation.turns()):
            for update in translate.past_turn(conversation.store.run(turn.run_id), conversation.assembly.workspace):
                self._send(update)

    async def _end_turn(self) -> None:
        while self._turn and not self._turn.done():
            self.cancel()
            await asyncio.wait([self._turn])

    def _run_turn(self, blocks: list[Any], stop: Stop) -> StopReason:
        conversation = self._conversation
        prompt, paths, attachments = translate.prompt_from(blocks)
        if prompt == f"/{COMPACT.name}":
            return self._compact(stop)
        if prompt == f"/{UNDO.name}":
            for line in undo_lines(conversation.undo()):
                self._say(without_colours(line))
            return "end_turn"
        outcome = conversation.send(prompt, stop, paths, attachments)
        if self.follows_up:
            conversation.follow_up(outcome)
        run = conversation.store.run(outcome.run_id)
        if run.summary.status == "interrupted":
            return "cancelled"
        reason = _stop_reason(run)
        if reason and run.error:
            self._say(run.error)
        self._say(f"{receipt(run, RECEIPT_WIDTH)[0]} · {footer(run)}")
        if reason is None:
            raise acp.RequestError(INTERNAL_ERROR, run.error or "The turn failed.")
        return reason

    def _compact(self, stop: Stop) -> StopReason:
        try:
            before, after = self._conversation.compact(stop)
        except Stopped as stopped:
            if stop.cause:
                return "cancelled"
            raise acp.RequestError(INTERNAL_ERROR, stopped.reason) from None
        self._say(f"Compacted from about {before:,} to {after:,} tokens.")
        return "end_turn"

    def _ask(self, need: Need, subject: str, stop: Stop) -> Decision:
        why = f"This needs your approval, as it {describe(need, subject)}."
        call = schema.ToolCallUpdate(
            tool_call_id=self._step_to_approve, title=subject, content=[translate.content(why)]
        )
        asking = self._editor.request_permission(session_id=self.id, tool_call=call, options=CHOICES)
        pending = asyncio.run_coroutine_threadsafe(asking, self._loop)
        try:
            outcome = stop.call(pending.result).outcome
        except (acp.RequestError, ConnectionError):
            return "no"
        return ANSWERS.get(getattr(outcome, "option_id", ""), "no")

    def _on_text(self, chunk: str) -> None:
        self._is_mid_paragraph = True
        self._send(schema.AgentMessageChunk(content=schema.TextContentBlock(text=chunk)))

    def _on_event(self, event: Event) -> None:
        while self._warnings:
            self._say(f"Warning: {self._warnings.pop(0)}")
        workspace, redacted = self._conversation.assembly.workspace, self._conversation.store.redactor
        if said := remark(event):
            self._say(said[0])
        elif isinstance(event, CallEnded) and self._is_mid_paragraph:
            self._on_text("\n\n")
            self._is_mid_paragraph = False
        elif isinstance(event, StepStarted):
            self._send(translate.call_started(redacted(event), workspace))
        elif isinstance(event, StepEnded):
            self._send(translate.call_ended(redacted(event), workspace))
        elif isinstance(event, ApprovalAsked):
            self._step_to_approve = event.step or ""

    def _say(self, message: str) -> None:
        """Add a line that is blueclaw's and not the model's."""
        self._send(schema.AgentMessageChunk(content=schema.TextContentBlock(text=translate.quoted(message))))

    def _send(self, update: Any) -> None:
        """Send an update and wait until it is written, which keeps their order."""
        sending = self._editor.session_update(session_id=self.id, update=update)
        with suppress(Exception):  # if the editor is gone, the turn is about to be stopped
            asyncio.run_coroutine_threadsafe(sending, self._loop).result()


def _workspace_for(settings: Settings, cwd: Path) -> Path | None:
    """The folder that is open in the editor, even outside a repository. None leaves the choice to the settings."""
    is_settled = settings.config.workspace.path or repository_root(cwd)
    return None if is_settled or Path.home().resolve().is_relative_to(cwd.resolve()) else cwd


def _stop_reason(run: Run) -> StopReason | None:
    """Why a turn ended, or None for a failure that the protocol has no word for."""
    last = next((call.stop_reason for call in reversed(run.calls) if call.is_main), None)
    if run.summary.status == "success":
        return "end_turn"
    if run.summary.status == "limit":
        return "max_turn_requests"
    if last == "refusal":
        return "refusal"
    return "max_tokens" if last == "max_tokens" else None
