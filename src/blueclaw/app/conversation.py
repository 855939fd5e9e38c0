"""A conversation with the agent, for any front end to drive: the chat, `run`, an editor or a program."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from blueclaw.agent.assemble import Assembly, Options
from blueclaw.agent.attachments import attached, mentioned_paths
from blueclaw.agent.context import breakdown
from blueclaw.agent.history import session_history
from blueclaw.agent.loop import TurnResult
from blueclaw.agent.masking import tokens_of
from blueclaw.agent.models.base import ModelRequest
from blueclaw.agent.playback import Playback
from blueclaw.agent.prompt import system_prompt
from blueclaw.agent.skills import Skill
from blueclaw.agent.stop import Stop
from blueclaw.agent.tools.toolbox import Toolbox
from blueclaw.agent.turn import Turn
from blueclaw.app.memory import BackgroundMemory
from blueclaw.app.opening import forward_in_background
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError
from blueclaw.record import clock
from blueclaw.record.events import MAIN_PURPOSE, OWN_SOURCE, CallEnded
from blueclaw.record.messages import Block, Message, Text, ToolCall, system, user
from blueclaw.record.query import Filter
from blueclaw.record.redaction import encodable
from blueclaw.record.run import ConversationKey, Run, Summary
from blueclaw.record.writer import new_id, short_id
from blueclaw.store.people import this_user
from blueclaw.store.recorder import Recorder
from blueclaw.store.store import Store
from blueclaw.views.text import count

if TYPE_CHECKING:
    from blueclaw.views.changes import UndoShape

RECENT_RUNS = 500
LONGEST_CACHE = clock.HOUR
SLASH_COMMAND = re.compile(r"/([\w.:-]+)(?:\s+(.*))?", re.S)
USERS_COMMAND = "(That was the user's own command.)"
PLAN_ON = user("[Plan mode: the workspace is read-only. Investigate, then answer with a plan. Change nothing.]")
PLAN_OFF = user("[Plan mode is over. You may change the workspace.]")


class Conversation:
    """The turns of one session. Use it in a `with` block, which ends its sandbox and MCP servers."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        *,
        model: ModelName | None = None,
        workspace: Path | None = None,
        latest: bool = False,
        resume: str | None = None,
        plan: bool = False,
        note: Callable[[str], None] = lambda _: None,
        **options: Any,
    ) -> None:
        """Begin a conversation, or go on with the `latest` or the one to `resume`, with its model and workspace.

        `options` are those of `Options`, such as the listeners. `note` hears of runs deleted for their age.
        """
        self.settings, self.store = settings, store
        earlier = _last_turn(store, settings, resume) if resume or latest else None
        if deleted := _apply_retention(store, settings, earlier):
            days = settings.config.workspace.trace_retention_days
            note(f"Deleted {count(deleted, 'run')} older than {days} days (trace_retention_days).")
        history = session_history(store, earlier.summary.session_id or "", earlier.summary.owner) if earlier else []
        if earlier:
            from blueclaw.agent.rerun import model_of

            workspace, model = workspace or store.own_workspace(earlier), model or model_of(earlier)
        chosen = Options(model=model or settings.config.model.name, workspace=settings.workspace(workspace), **options)
        self.assembly = Assembly(settings, store, chosen)
        self._agent, self._memory = self.assembly.agent, BackgroundMemory()
        if earlier and (conversation := earlier.summary.conversation):
            self._agent.begin(conversation.session_id, history)
            if clock.now() - earlier.summary.start < LONGEST_CACHE:
                assembly, began = self.assembly, store.turns(conversation)[0].start
                assembly.inputs = assembly.area.as_resumed(assembly.inputs, earlier.started.inputs, began)
        self.plan = plan  # while it is set, the sandbox and the tools keep the workspace read-only

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.assembly.close()

    @property
    def session_id(self) -> str:
        """The id that this conversation's runs share."""
        return self._agent.session_id

    @property
    def filter(self) -> Filter:
        """Selects this conversation's runs in the store."""
        return _own_turns(self.session_id)

    @property
    def folder(self) -> Path:
        """Where commands start, and relative paths begin."""
        return self.assembly.workspace.cwd

    def turns(self, limit: int | None = None) -> list[Summary]:
        """This conversation's runs, newest first."""
        return self.store.summaries(self.filter, limit)

    def latest_run(self) -> Run:
        """The record of the latest turn. Raises UsageError if there is none."""
        latest = self.turns(1)
        if not latest:
            raise UsageError("This conversation has no turns yet.")
        return self.store.run(latest[0].run_id)

    def skill_named_by(self, prompt: str) -> Skill | None:
        """The skill that a prompt such as `/name arguments` asks for."""
        command = SLASH_COMMAND.fullmatch(prompt)
        return next((skill for skill in self.assembly.skills if command and skill.name == command[1].lower()), None)

    def mentioned_paths(self, typed: str) -> list[str]:
        """The files and folders that a person's text names with `@`."""
        return mentioned_paths(typed, self.folder)

    def send(self, prompt: str, stop: Stop, paths: Sequence[str] = (), attachments: Iterable[Block] = ()) -> TurnResult:
        """Run one turn. The model also gets the files at `paths`, the `attachments`, and any skill that is named."""
        prompt = encodable(prompt)
        skill, blocks = self.skill_named_by(prompt), tuple(attachments)

        def preface(turn: Turn, toolbox: Toolbox) -> list[Message]:
            messages = attached(turn, toolbox, paths, self.folder)
            if blocks:
                messages.append(Message("user", blocks))
            if skill:
                messages.append(user(skill.text(prompt[len(skill.name) + 1 :].strip())))
            return messages

        self._prepare()
        return self._agent.turn(prompt, stop, preface)

    def run_command(self, command: str, stop: Stop) -> TurnResult:
        """Run the user's own command as a turn of one step. No model is called, but it sees the output later."""
        self._prepare()
        return self._agent.turn(f"!{command}", stop, playback=_OneCommand(command))

    def interject(self, text: str) -> None:
        """Give the model a message at its next step. Any thread may call this while a turn runs."""
        self._agent.interjections.append(text)

    def take_back_interjections(self) -> list[str]:
        """The messages that came too late for the turn that has ended."""
        unsent = list(self._agent.interjections)
        self._agent.interjections.clear()
        return unsent

    def follow_up(self, outcome: TurnResult) -> None:
        """Start what follows a turn of a lasting conversation, in the background: the memory update and forwarding."""
        if outcome.ended.status == "success" and self.settings.config.memory.update and not self.plan:
            self._memory.update(outcome.run_id)
        if self.settings.config.forward.endpoint:
            forward_in_background()

    def context_use(self, stop: Stop) -> tuple[dict[str, int], int]:
        """The estimated tokens of each part of the next request, and the model's window."""
        specs = stop.call(self.assembly.warm_up).specs
        history = self._agent.history or [system(system_prompt(self.assembly.inputs), specs)]
        return breakdown(history), self._agent.context.window

    def compact(self, stop: Stop) -> tuple[int, int]:
        """Replace the history with a summary, as part of the latest run. Returns the tokens before and after."""
        agent = self._agent
        if len(agent.history) < 3:
            raise UsageError("There is nothing to compact yet.")
        before, recorder = tokens_of(agent.history), Recorder.reopen(self.store, self.latest_run())
        stop.call(self.assembly.warm_up)
        agent.history = agent.context.summarized_whole(Turn(recorder, self.session_id, stop), agent.history)
        recorder.context(self.session_id, agent.history)
        return before, tokens_of(agent.history)

    def undo(self, reference: str | None = None) -> UndoShape:
        """Take back the changes of a run, by default this conversation's latest. The model is told at its next turn."""
        from blueclaw.app.undo import apply_undo, plan_undo

        plan = plan_undo(self.store, self.settings, reference, session_id=self.session_id)
        return apply_undo(self.store, self.settings, plan)

    def clear(self) -> None:
        """Start a new conversation, with the same model and workspace."""
        self._agent.begin(new_id(), [])
        self.assembly.forget_conversation()

    def _prepare(self) -> None:
        """Tell the model what has changed since its last turn."""
        agent = self._agent
        agent.read_only = self.plan
        agent.notices += map(user, self.assembly.area.notices(self.session_id))
        if self.plan != _is_planning([*agent.history, *agent.notices]):
            agent.notices.append(PLAN_ON if self.plan else PLAN_OFF)


class _OneCommand(Playback):
    """Stands in for the model: asks for one command, and then ends the turn."""

    def __init__(self, command: str) -> None:
        call = ToolCall(f"user_{short_id()}", "shell_command", {"command": command})
        self._replies = [
            CallEnded(at=0, reply=(call,), stop_reason="tool_use"),
            CallEnded(at=0, reply=(Text(USERS_COMMAND),), stop_reason="end_turn"),
        ]

    def reply(self, request: ModelRequest) -> CallEnded | None:
        return self._replies.pop(0) if request.purpose == MAIN_PURPOSE else None


def _is_planning(messages: list[Message]) -> bool:
    """Whether the model was last told that plan mode is on."""
    newest_first = messages[::-1]
    return PLAN_ON in newest_first and PLAN_OFF not in newest_first[: newest_first.index(PLAN_ON)]


def _last_turn(store: Store, settings: Settings, reference: str | None) -> Run:
    """The latest run of the conversation that `reference` names, or else of this project's latest."""
    if reference is None:
        recent = store.summaries(Filter(own=True, kind="work", begun_in=str(settings.project)), RECENT_RUNS)
        forks = {run.session_id for run in recent if run.parent_run_id}  # they work in scratch copies
        named = next((run for run in recent if run.session_id not in forks), None)
        if named is None:
            raise UsageError("No conversation has begun in this folder. `blueclaw history` lists the others.")
    else:
        named = store.turns_of(reference)[-1]
    if named.source != OWN_SOURCE or not named.session_id:
        raise UsageError(f"Run {named.run_id} is from {named.source}, and has no conversation to resume.")
    # Where the user has gone on with someone else's conversation, the user's own turns are its latest.
    mine = store.summaries(_own_turns(named.session_id), 1)
    return store.run((mine or store.summaries(Filter(conversation=named.conversation), 1))[0].run_id)


def _own_turns(session_id: str) -> Filter:
    return Filter(conversation=ConversationKey(OWN_SOURCE, this_user(), session_id))


def _apply_retention(store: Store, settings: Settings, resumed: Run | None) -> int:
    """Delete this folder's runs that are past `trace_retention_days`, but for the resumed ones. Returns how many."""
    days = settings.config.workspace.trace_retention_days
    if not days:
        return 0
    old = store.older_than(days, Filter(own=True, begun_in=str(settings.project)))
    run_ids = [run.run_id for run in old if not resumed or run.session_id != resumed.summary.session_id]
    if run_ids:
        store.delete(run_ids, why="retention")
    return len(run_ids)
