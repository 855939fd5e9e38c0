"""What a conversation's hook events add up to, whichever of them are missing, repeated or late."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.glance.signals import OpenTool
from blueclaw.sources.hooks import HookEvent

Phase = Literal["idle", "working", "responded", "interrupted", "failed", "ended"]
STOPS: dict[str, Phase] = {"responded": "responded", "interrupted": "interrupted", "failed": "failed"}
TOOL_EVENTS = ("tool_start", "asking", "tool_end", "tools_end")
TURN_EVENTS = ("started", "took_over", "closed", "prompt", "compacting", "compacted", *STOPS)
RECENT_EVENTS, MOST_EVENTS = 16, 200


class Dialog(Struct, frozen=True):
    """A question to the user that is open."""

    opened: int
    tool: OpenTool  # with no id where the call that it is about is not known


class HookState(Struct):
    """How a conversation stands by its hooks."""

    phase: Phase | None = None
    since: int = 0
    said: str = ""
    compacting: HookEvent | None = None
    progressed: int = 0  # the main conversation's latest event of work
    at_prompt: int = 0  # when the agent said that it was waiting for input
    unfamiliar_at: int = 0  # the time of the latest event, if it is one that cannot be read
    tools: dict[str, OpenTool] = {}
    dialogs: list[Dialog] = []
    agents: set[str] = set()
    detached: set[str] = set()  # agents that an interrupt does not stop


def hook_state(events: Iterable[HookEvent]) -> HookState:
    """Apply events in order of time."""
    builder = _Builder()
    for event in sorted(events, key=attrgetter("at")):
        builder.take(event)
    return builder.state


def essential(events: Sequence[HookEvent]) -> list[HookEvent]:
    """Return the events that still bear on the state."""
    ordered, state = sorted(events, key=attrgetter("at")), hook_state(events)
    opened = {dialog.opened for dialog in state.dialogs}
    latest = {event.kind: event for event in ordered if event.kind in TURN_EVENTS and not event.agent}
    listed = {agent for event in latest.values() for agent in event.background or ()}
    older = [
        event
        for event in ordered[:-RECENT_EVENTS]
        if event.tool_id in state.tools
        or event.at in opened
        or latest.get(event.kind) is event
        or (event.kind == "agent_start" and event.agent in state.agents)
        or (event.kind == "agent_end" and event.agent in listed)
    ]
    return [*older, *ordered[-RECENT_EVENTS:]][-MOST_EVENTS:]


class _Builder:
    def __init__(self) -> None:
        self.state = HookState()
        self._finished: set[str] = set()
        self._calls: list[OpenTool] = []
        self._prompts: set[str] = set()
        self._stopped_prompts: set[str] = set()

    def take(self, event: HookEvent) -> None:
        state, kind = self.state, event.kind
        if kind == "unfamiliar":
            state.unfamiliar_at = event.at
        elif kind == "at_prompt":
            state.at_prompt, state.unfamiliar_at = event.at, 0
        elif kind == "dialog":
            if not state.dialogs and (state.phase in (None, "working") or state.agents):
                tool = next(reversed(state.tools.values()), _tool_of(event, ""))
                state.dialogs.append(Dialog(event.at, replace(tool, asks=event.asks)))
        elif kind == "dialog_end":
            state.dialogs = [dialog for dialog in state.dialogs if dialog.tool.asks != event.asks]
        elif kind != "other":
            self._progress(event)

    def _progress(self, event: HookEvent) -> None:
        state, kind = self.state, event.kind
        state.unfamiliar_at = 0
        state.dialogs = [dialog for dialog in state.dialogs if dialog.tool.id or dialog.tool.agent != event.agent]
        if kind in TOOL_EVENTS:
            self._tool(event)
        elif not event.agent:
            if kind in TURN_EVENTS:
                self._turn(event)
        elif kind == "agent_start":
            state.agents.add(event.agent)
        elif kind == "agent_end" or kind in STOPS:
            state.agents.discard(event.agent)
            self._close({event.agent})

    def _turn(self, event: HookEvent) -> None:
        state, kind = self.state, event.kind
        compacting, state.compacting = state.compacting, None
        if kind == "compacting":
            state.compacting = event
            self._work(event)
        elif kind == "compacted":
            if (compacting and compacting.by_hand) or state.phase is None:
                self._enter("idle" if compacting else "working", event)
        elif kind in ("started", "took_over"):
            if state.phase in (None, "ended") or kind == "took_over":  # a process starts up only once
                self._enter("idle", event)
        elif kind == "prompt":
            # One that is queued comes with the id of the turn that it waits for.
            if event.prompt_id not in self._prompts:
                self._enter("working", event)
            self._prompts.update(filter(None, [event.prompt_id]))
        elif kind == "closed":
            self._enter("ended", event)
        elif state.phase != "ended":
            self._stop(event)

    def _stop(self, event: HookEvent) -> None:
        state = self.state
        if event.background is not None:
            state.detached = set(event.background)
        elif event.kind == "responded":
            state.detached = set(state.agents)
        left = state.detached if event.background is not None else state.detached & state.agents
        self._close({tool.agent for tool in self._calls} - left)
        state.agents = set(left)
        # An answer that was sent back is followed by another, under the same prompt.
        is_same = state.phase == STOPS[event.kind] and state.said == event.subject
        if not (is_same and event.prompt_id in self._stopped_prompts):
            self._enter(STOPS[event.kind], event)
        self._stopped_prompts.update(filter(None, [event.prompt_id]))
        self._prompts |= self._stopped_prompts

    def _tool(self, event: HookEvent) -> None:
        state = self.state
        if event.kind == "tool_start":
            tool = _tool_of(event, event.tool_id or f"at {event.at}")
            self._calls.append(tool)
            if tool.id not in self._finished and tool.id not in state.tools:
                state.tools[tool.id] = tool
                self._work(event)
                if tool.asks:
                    state.dialogs.append(Dialog(event.at, tool))
        elif event.kind == "asking":
            self._ask(event)
        elif event.kind == "tools_end":
            self._close({event.agent})
        else:
            ended = event.tool_id or next((tool.id for tool in state.tools.values() if tool.name == event.tool), "")
            self._finished.add(ended)
            state.tools.pop(ended, None)
            state.dialogs = [dialog for dialog in state.dialogs if dialog.tool.id != ended]
        if state.phase in (None, "idle", "working"):
            self._work(event)

    def _ask(self, event: HookEvent) -> None:
        """Open a dialog. The request has no id, so it is matched to the call by what it is about."""
        state, asked = self.state, _tool_of(event, "")
        alike = [t for t in self._calls if (t.agent, t.name, t.subject) == (asked.agent, asked.name, asked.subject)]
        asking = {dialog.tool.id for dialog in state.dialogs}
        unasked = [tool for tool in alike if tool.id in state.tools and tool.id not in asking]
        if alike and not unasked:  # a repeat, or it has come after the call's end
            return
        state.dialogs.append(Dialog(event.at, replace(unasked[-1], asks=event.asks) if unasked else asked))
        self._work(event)

    def _work(self, event: HookEvent) -> None:
        state = self.state
        if event.agent or state.phase == "ended":
            return
        if state.phase != "working":
            state.phase, state.since, state.said = "working", event.at, ""
        state.progressed, state.at_prompt = event.at, 0

    def _enter(self, phase: Phase, event: HookEvent) -> None:
        state = self.state
        state.phase, state.since, state.progressed, state.at_prompt = phase, event.at, event.at, 0
        state.said = event.subject
        self._close({""})

    def _close(self, agents: set[str]) -> None:
        state = self.state
        state.tools = {id: tool for id, tool in state.tools.items() if tool.agent not in agents}
        state.dialogs = [dialog for dialog in state.dialogs if dialog.tool.agent not in agents]


def _tool_of(event: HookEvent, tool_id: str) -> OpenTool:
    return OpenTool(tool_id, event.tool, event.subject, event.at, event.agent, event.asks, event.delegates)
