"""Works out a conversation's state from its signals and the time. Nothing here looks at the world.

The process overrules the agent's registration, which overrules the hooks and the runs. Those two say how a turn
ended, and stand in for the registration where it gives no status.
"""

import re

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.glance.hook_state import Dialog, HookState, Phase, hook_state
from blueclaw.glance.signals import Activity, OpenTool, Signals
from blueclaw.record.clock import SECOND
from blueclaw.record.session import State
from blueclaw.sources.live import INPUT, PERMISSION, Registration

LAG = 2 * SECOND  # by which one signal may trail another
CLOCK_TICKS = SECOND // 10  # by which a process's start may be off
PHASES: dict[str | None, Phase] = {
    None: "idle",
    "crashed": "idle",  # known only of a conversation that has been resumed
    "running": "working",
    "unfinished": "working",
    "success": "responded",
    "interrupted": "interrupted",
    "error": "failed",
    "limit": "failed",
}


class Assessment(Struct, frozen=True):
    """A state, with since when and why."""

    state: State
    since: int
    reason: str = ""
    subject: str = ""
    tool: OpenTool | None = None
    interrupted: bool = False  # by the user
    by_children: bool = False  # the process's children could change it, so they are worth listing


class _TurnProgress(Struct, frozen=True):
    """How far the main conversation's latest turn has come."""

    phase: Phase
    since: int
    said: str = ""


def state_of(signals: Signals, now: int, stale_after: int) -> Assessment:
    """Assess a conversation."""
    hooks, registration = hook_state(signals.hooks), signals.registration
    written = registration.written if registration else 0
    heard = max(signals.started, signals.activity.heard, written, *(event.at for event in signals.hooks))
    hooks.agents -= set(signals.activity.finished)
    progress, tools = _progress(hooks, signals), _open_tools(hooks, signals)
    if signals.process == "gone" and _was_killed(signals, hooks, progress):
        return Assessment("dead", heard, "the process is gone", tool=_current(tools))
    if signals.process == "gone" or signals.withdrawn or (hooks.phase == "ended" and not registration):
        return Assessment("ended", heard)
    if signals.process == "suspended":
        return Assessment("stale", heard, "suspended")
    found = _by_registration(registration, hooks, progress, signals, now) if registration else None
    found = found or _by_events(hooks, progress, signals, now)
    if now - heard <= stale_after:
        return found
    if signals.process == "unchecked":
        return Assessment("stale", heard, "its process cannot be checked")
    began = min((tool.start for tool in tools), default=heard)
    if found.state != "working" or any(child.started >= began - LAG for child in signals.children):
        return found
    return Assessment("stale", heard, "no sign of life", tool=found.tool, by_children=True)


def _was_killed(signals: Signals, hooks: HookState, progress: _TurnProgress) -> bool:
    """Tell a killed process from one that left in good order, which removes its registration and calls its hook."""
    if hooks.phase == "ended":
        return False
    if signals.registration:
        return True
    if signals.hooks:  # another process of the agent may have swept the registration away
        return progress.phase == "working" or not signals.withdrawn
    return not signals.withdrawn and signals.activity.status in ("running", "unfinished", "crashed")


def _progress(hooks: HookState, signals: Signals) -> _TurnProgress:
    """Take whichever of the hooks and the runs has seen more of the latest turn."""
    activity, written = signals.activity, _written_progress(signals)
    if hooks.phase is None or hooks.phase == "ended":
        return written
    told = _TurnProgress(hooks.phase, hooks.since, hooks.said)
    if hooks.phase == "working":
        is_over = written.phase not in ("working", "idle") and activity.sure and activity.progressed > hooks.progressed
        return written if is_over and not hooks.compacting else told
    # Older versions report a plain answer after an API error.
    has_just_failed = written.phase == "failed" and activity.retrying and activity.progressed > hooks.since - LAG
    if hooks.phase == "responded" and has_just_failed:
        return written
    # No event tells when a queued prompt is taken up.
    has_gone_on = activity.began > hooks.since or activity.progressed > hooks.since + LAG
    return written if has_gone_on and written.phase != "idle" else told


def _written_progress(signals: Signals) -> _TurnProgress:
    activity, registration = signals.activity, signals.registration
    prompted = registration and registration.prompted
    if registration and prompted and not activity.heard:  # histories can be switched off
        return _TurnProgress("responded", registration.status_since)
    phase, resumed = PHASES[activity.status], activity.progressed < signals.started and not prompted
    if resumed or activity.compacted or phase == "idle":
        return _TurnProgress("idle", max(signals.started, activity.compacted))
    return _TurnProgress(phase, activity.began if phase == "working" else activity.progressed, activity.said)


def _by_registration(
    registration: Registration, hooks: HookState, progress: _TurnProgress, signals: Signals, now: int
) -> Assessment | None:
    since, reason = registration.status_since, registration.reason
    if registration.status == "working":
        return _working(since, hooks, progress, signals)
    if registration.status == "waiting":
        if dialogs := _dialogs(hooks, signals):
            # One from before the wait began has been answered, though no event may say so.
            dialog = next((dialog for dialog in dialogs if dialog.opened > since - LAG), dialogs[-1])
            return Assessment("blocked", max(since, dialog.opened), dialog.tool.asks, tool=dialog.tool)
        tool = _probably_asking(hooks, signals) if reason in (PERMISSION, INPUT) else None
        return Assessment("blocked", since, (tool and tool.asks) or reason, tool=tool)
    is_outdated = progress.phase == "working" and hooks.progressed > registration.written + LAG
    if registration.status is None or is_outdated:
        return None
    found = _at_prompt(since, progress, signals.activity, now)
    return replace(found, reason=found.reason or reason)


def _by_events(hooks: HookState, progress: _TurnProgress, signals: Signals, now: int) -> Assessment:
    registration, activity, unfamiliar_at = signals.registration, signals.activity, hooks.unfamiliar_at
    if unfamiliar_at > activity.progressed + LAG or (unfamiliar_at and progress.phase in ("working", "idle")):
        return Assessment("unknown", unfamiliar_at, "an unfamiliar hook event; see `blueclaw doctor`")
    if hooks.phase is None and (signals.unreadable or (registration and registration.unfamiliar)):
        since = registration.written if registration else signals.started
        return Assessment("unknown", since, "see `blueclaw doctor`")
    for dialog in _dialogs(hooks, signals):
        is_open = progress.phase == "working" or dialog.tool.agent in hooks.agents or dialog.opened > progress.since
        if is_open and not _has_begun(dialog, signals):
            return Assessment("blocked", dialog.opened, dialog.tool.asks, tool=dialog.tool, by_children=True)
    is_at_prompt = hooks.at_prompt > activity.progressed if progress.phase == "working" else not hooks.agents
    if is_at_prompt:
        return _at_prompt(hooks.at_prompt, progress, activity, now)
    return _working(progress.since, hooks, progress, signals)


def _at_prompt(since: int, progress: _TurnProgress, activity: Activity, now: int) -> Assessment:
    if progress.phase == "working":  # no end was reported: either it is about to be, or Esc came before any reply
        if activity.status == "success" and activity.progressed > progress.since:
            return Assessment("responded", since, subject=activity.said)
        return Assessment("responded", since, "interrupted" if now - since > LAG else "", interrupted=True)
    if progress.phase == "failed":
        return Assessment("failed", progress.since, subject=progress.said)
    if progress.phase == "interrupted":
        return Assessment("responded", progress.since, "interrupted", interrupted=True)
    if progress.phase == "responded":
        return Assessment("responded", progress.since, subject=progress.said or activity.said)
    return Assessment("idle", progress.since or since, "compacted" if activity.compacted else "")


def _working(since: int, hooks: HookState, progress: _TurnProgress, signals: Signals) -> Assessment:
    tool, reason = _current(_open_tools(hooks, signals)), ""
    if hooks.compacting:
        reason = "compacting"
    elif signals.activity.retrying and progress.phase == "working":
        reason = "retrying after an API error"
    elif (tool and tool.agent) or (hooks.agents and progress.phase != "working"):
        reason = "subagent"
    return Assessment("working", since, reason, tool=tool)


def _dialogs(hooks: HookState, signals: Signals) -> list[Dialog]:
    written = [] if hooks.phase else [Dialog(tool.start, tool) for tool in _open_tools(hooks, signals) if tool.asks]
    answered = {*signals.activity.approved, *signals.activity.finished}
    return [dialog for dialog in (*hooks.dialogs, *written) if not answered & {dialog.tool.id, dialog.tool.agent}]


def _has_begun(dialog: Dialog, signals: Signals) -> bool:
    """Look for the command among the new processes, whole or in part, since no event follows an approval."""
    asked = _words(dialog.tool.subject)
    new = [_words(child.command) for child in signals.children if child.started > dialog.opened - CLOCK_TICKS]
    return dialog.tool.asks == PERMISSION and any(
        asked and words and (set(asked[:4]) <= set(words) or set(words) <= set(asked)) for words in new
    )


def _words(command: str) -> list[str]:
    return re.findall(r"\w+", command)


def _open_tools(hooks: HookState, signals: Signals) -> list[OpenTool]:
    # The hooks hear of a call first, and the history of its end if no hook tells it.
    tools, finished = hooks.tools if hooks.phase else signals.activity.tools, signals.activity.finished
    return [tool for tool in tools.values() if tool.id not in finished and tool.start >= signals.started - LAG]


def _current(tools: list[OpenTool]) -> OpenTool | None:
    """Pick the first open call: they run in order, so it is the one that the others wait for."""
    return min(tools, key=lambda tool: (tool.delegates, bool(tool.agent), tool.start), default=None)


def _probably_asking(hooks: HookState, signals: Signals) -> OpenTool | None:
    """Guess which call a dialog is about. Of several subagents' calls, nothing tells."""
    waiting = [tool for tool in _open_tools(hooks, signals) if tool.id not in signals.activity.approved]
    if hooks.agents or not hooks.phase:  # a call that delegates stays open while its subagent asks
        waiting = [tool for tool in waiting if not tool.delegates]
    return _current(waiting) if len({tool.agent for tool in waiting}) == 1 else None
