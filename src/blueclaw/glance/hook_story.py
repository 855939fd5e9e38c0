"""What a conversation's hook events add up to, whichever of them are missing, repeated or late."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.glance.signals import PERMISSION, QUESTIONS, HookEvent, Tool

Phase = Literal["idle", "working", "responded", "interrupted", "failed", "ended"]
STOPS: dict[str, Phase] = {"Stop": "responded", "Interrupt": "interrupted", "StopFailure": "failed"}
TOOL_ENDS = ("PostToolUse", "PostToolUseFailure", "PermissionDenied")
TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolBatch", *TOOL_ENDS)
TURN_EVENTS = ("SessionStart", "SessionEnd", "UserPromptSubmit", "PreCompact", *STOPS)
# Events that Claude Code is known to have, and that say nothing more about its state.
PASSED_OVER = frozenset(
    "ConfigChange CwdChanged DirectoryAdded Elicitation ElicitationResult FileChanged InstructionsLoaded "
    "MessageDisplay PostCompact PostModelSwitch PreModelSwitch Setup TaskCompleted TaskCreated TeammateIdle "
    "UserPromptExpansion WorktreeCreate WorktreeRemove".split()
)
KNOWN_EVENTS = PASSED_OVER | {*TOOL_EVENTS, *TURN_EVENTS, "Notification", "SubagentStart", "SubagentStop"}
DIALOG_NOTICES = {"permission_prompt": PERMISSION, "elicitation_dialog": "needs input"}
UNATTENDED = "unattended"
RECENT_EVENTS, MOST_EVENTS = 16, 200


class Dialog(Struct, frozen=True):
    opened: int
    tool: Tool  # with no id where the call that it is about is not known


class Story(Struct):
    phase: Phase | None = None
    since: int = 0
    said: str = ""
    compacting: str = ""  # its trigger
    progressed: int = 0  # the main conversation's latest event of work
    at_prompt: int = 0  # when Claude Code said that it was waiting for input
    puzzled: int = 0  # the latest event, if it is one that cannot be read
    tools: dict[str, Tool] = {}
    dialogs: list[Dialog] = []
    agents: set[str] = set()
    detached: set[str] = set()  # agents that an interrupt does not stop


def story_of(events: Iterable[HookEvent]) -> Story:
    teller = _Teller()
    for event in sorted(events, key=attrgetter("at")):
        teller.take(event)
    return teller.story


def essential(events: Sequence[HookEvent]) -> list[HookEvent]:
    """The events that still bear on the story."""
    ordered, story = sorted(events, key=attrgetter("at")), story_of(events)
    opened = {dialog.opened for dialog in story.dialogs}
    latest = {event.name: event for event in ordered if event.name in TURN_EVENTS and not event.agent}
    listed = {agent for event in latest.values() for agent in event.background or ()}
    older = [
        event
        for event in ordered[:-RECENT_EVENTS]
        if event.tool_id in story.tools
        or event.at in opened
        or latest.get(event.name) is event
        or (event.name == "SubagentStart" and event.agent in story.agents)
        or (event.name == "SubagentStop" and event.agent in listed)
    ]
    return [*older, *ordered[-RECENT_EVENTS:]][-MOST_EVENTS:]


class _Teller:
    def __init__(self) -> None:
        self.story = Story()
        self._finished: set[str] = set()
        self._calls: list[Tool] = []
        self._prompts: set[str] = set()
        self._stopped_prompts: set[str] = set()

    def take(self, event: HookEvent) -> None:
        story, name = self.story, event.name
        if name not in KNOWN_EVENTS:
            story.puzzled = event.at
        if name not in KNOWN_EVENTS or name in PASSED_OVER:
            return
        if name == "Notification":
            self._notice(event)
            return
        story.puzzled = 0
        story.dialogs = [dialog for dialog in story.dialogs if dialog.tool.id or dialog.tool.agent != event.agent]
        if name in TOOL_EVENTS:
            self._tool(event)
        elif name == "SubagentStart" and event.agent:
            story.agents.add(event.agent)
        elif event.agent and (name == "SubagentStop" or name in STOPS):
            story.agents.discard(event.agent)
            self._close({event.agent})
        elif name in TURN_EVENTS and not event.agent:
            self._turn(event)

    def _turn(self, event: HookEvent) -> None:
        story, name = self.story, event.name
        compacting, story.compacting = story.compacting, ""
        if name == "PreCompact":
            story.compacting = event.kind or "auto"
            self._work(event)
        elif name == "SessionStart" and event.kind == "compact":
            if compacting == "manual" or story.phase is None:
                self._enter("idle" if compacting else "working", event)
        elif name == "SessionStart":
            if story.phase in (None, "ended") or event.kind != "startup":  # a process starts up only once
                self._enter("idle", event)
        elif name == "UserPromptSubmit":
            # One that is queued comes with the id of the turn that it waits for.
            if event.prompt_id not in self._prompts:
                self._enter("working", event)
            self._prompts.update(filter(None, [event.prompt_id]))
        elif name == "SessionEnd":
            self._enter("ended", event)
        elif story.phase != "ended":
            self._stop(event)

    def _stop(self, event: HookEvent) -> None:
        story = self.story
        if event.background is not None:
            story.detached = set(event.background)
        elif event.name == "Stop":
            story.detached = set(story.agents)
        left = story.detached if event.background is not None else story.detached & story.agents
        self._close({tool.agent for tool in self._calls} - left)
        story.agents = set(left)
        repeated = event.prompt_id in self._stopped_prompts and story.phase == STOPS[event.name]
        self._stopped_prompts.update(filter(None, [event.prompt_id]))
        self._prompts |= self._stopped_prompts
        if not repeated:
            self._enter(STOPS[event.name], event)

    def _tool(self, event: HookEvent) -> None:
        story = self.story
        if event.name == "PreToolUse":
            tool = self._call_of(event, event.tool_id or f"at {event.at}")
            self._calls.append(tool)
            if tool.id not in self._finished and tool.id not in story.tools:
                story.tools[tool.id] = tool
                self._work(event)
                if tool.name in QUESTIONS:
                    story.dialogs.append(Dialog(event.at, replace(tool, asks=QUESTIONS[tool.name])))
        elif event.name == "PermissionRequest":
            if event.kind != UNATTENDED:  # with nobody to ask, it is denied at once
                self._ask(event)
        elif event.name == "PostToolBatch":
            self._close({event.agent})
        else:
            ended = event.tool_id or next((t.id for t in story.tools.values() if t.name == event.tool), "")
            self._finished.add(ended)
            story.tools.pop(ended, None)
            story.dialogs = [dialog for dialog in story.dialogs if dialog.tool.id != ended]
        if not event.agent and story.phase in (None, "idle", "working"):
            self._work(event)

    def _ask(self, event: HookEvent) -> None:
        """The request has no id, so it is matched to the call by what it is about."""
        story, asked = self.story, self._call_of(event, "")
        alike = [t for t in self._calls if (t.agent, t.name, t.subject) == (asked.agent, asked.name, asked.subject)]
        asking = {dialog.tool.id for dialog in story.dialogs}
        unasked = [tool for tool in alike if tool.id in story.tools and tool.id not in asking]
        if alike and not unasked:  # a repeat, or it has come after the call's end
            return
        asked = unasked[-1] if unasked else asked
        story.dialogs.append(Dialog(event.at, replace(asked, asks=QUESTIONS.get(asked.name or "", PERMISSION))))
        self._work(event)

    def _notice(self, event: HookEvent) -> None:
        story = self.story
        if event.kind == "idle_prompt":
            story.at_prompt, story.puzzled = event.at, 0
        elif event.kind in DIALOG_NOTICES and not story.dialogs and (story.phase in (None, "working") or story.agents):
            tool = next(reversed(story.tools.values()), Tool("", None, event.subject, event.at))
            story.dialogs.append(Dialog(event.at, replace(tool, asks=DIALOG_NOTICES[event.kind])))
        elif event.kind in ("elicitation_response", "elicitation_complete"):
            story.dialogs = [d for d in story.dialogs if d.tool.asks != DIALOG_NOTICES["elicitation_dialog"]]

    def _call_of(self, event: HookEvent, tool_id: str) -> Tool:
        return Tool(tool_id, event.tool, event.subject, event.at, event.agent)

    def _work(self, event: HookEvent) -> None:
        story = self.story
        if event.agent or story.phase == "ended":
            return
        if story.phase != "working":
            story.phase, story.since, story.said = "working", event.at, ""
        story.progressed, story.at_prompt = event.at, 0

    def _enter(self, phase: Phase, event: HookEvent) -> None:
        story = self.story
        story.phase, story.since, story.progressed, story.at_prompt = phase, event.at, event.at, 0
        story.said = event.subject
        self._close({""})

    def _close(self, agents: set[str]) -> None:
        story = self.story
        story.tools = {id: tool for id, tool in story.tools.items() if tool.agent not in agents}
        story.dialogs = [dialog for dialog in story.dialogs if dialog.tool.agent not in agents]
