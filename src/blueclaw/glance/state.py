"""From signals and the time to a state. Nothing here looks at the world.

The process overrules the registry, which overrules the hooks and the transcript. Those two say how a turn ended,
and stand in for the registry where there is none.
"""

import re

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.glance.hook_story import Dialog, Phase, Story, story_of
from blueclaw.glance.signals import PERMISSION, Entry, Signals, Tail, Tool
from blueclaw.record.clock import SECOND
from blueclaw.record.session import State

LAG = 2 * SECOND  # by which one signal may trail another
CLOCK_TICKS = SECOND // 10  # by which a process's start may be off
AT_PROMPT = ("idle", "shell")  # `shell`: a command goes on in the background
STATUSES = ("busy", "waiting", *AT_PROMPT)
WAITING_FOR = {"permission prompt": PERMISSION, "input needed": "needs input", "dialog open": "a dialog is open"}
DELEGATING = ("Agent", "Task")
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


class Verdict(Struct, frozen=True):
    state: State
    since: int
    reason: str = ""
    subject: str = ""
    tool: Tool | None = None
    by_children: bool = False  # the process's children could change it, so they are worth listing


class Turn(Struct, frozen=True):
    phase: Phase
    since: int
    said: str = ""


def state_of(signals: Signals, now: int, stale_after: int) -> Verdict:
    story, entry = story_of(signals.hooks), signals.entry
    heard = max(
        signals.started, signals.tail.heard, entry.written if entry else 0, *(event.at for event in signals.hooks)
    )
    story.agents -= set(signals.tail.finished)
    turn = _turn(story, signals)
    if signals.process == "gone" and _was_killed(signals, story, turn):
        return Verdict("dead", heard, "the process is gone", tool=_current(_open_tools(story, signals)))
    if signals.process == "gone" or signals.withdrawn or (story.phase == "ended" and not entry):
        return Verdict("ended", heard)
    if signals.process == "suspended":
        return Verdict("stale", heard, "suspended")
    verdict = _by_registry(entry, story, turn, signals, now) if entry and entry.status in STATUSES else None
    verdict = verdict or _by_events(story, turn, signals, now)
    if now - heard <= stale_after:
        return verdict
    if signals.process == "unchecked":
        return Verdict("stale", heard, "its process cannot be checked")
    if verdict.state != "working":
        return verdict
    began = min((tool.start for tool in _open_tools(story, signals)), default=heard)
    if any(child.started >= began - LAG for child in signals.children):
        return verdict
    return Verdict("stale", heard, "no sign of life", tool=verdict.tool, by_children=True)


def _was_killed(signals: Signals, story: Story, turn: Turn) -> bool:
    """A process that leaves in good order says so: it takes its entry back, and sends SessionEnd."""
    if story.phase == "ended":
        return False
    if signals.entry:
        return True
    if signals.hooks:  # another Claude Code may have swept the entry away
        return turn.phase == "working" or not signals.withdrawn
    return not signals.withdrawn and signals.tail.status in ("running", "crashed")


def _turn(story: Story, signals: Signals) -> Turn:
    """The main conversation's latest turn, by whichever of the hooks and the transcript has seen more of it."""
    tail = signals.tail
    written = _written_turn(signals)
    if story.phase in (None, "ended"):
        return written
    assert story.phase
    told = Turn(story.phase, story.since, story.said)
    if story.phase == "working":
        is_over = written.phase not in ("working", "idle") and tail.sure and tail.progressed > story.progressed
        return written if is_over and not story.compacting else told
    # Older versions send a plain Stop after an API error.
    if (
        story.phase == "responded"
        and written.phase == "failed"
        and tail.retrying
        and tail.progressed > story.since - LAG
    ):
        return written
    # No event tells when a queued prompt is taken up.
    has_gone_on = tail.began > story.since or tail.progressed > story.since + LAG
    return written if has_gone_on and written.phase != "idle" else told


def _written_turn(signals: Signals) -> Turn:
    tail = signals.tail
    prompted = signals.entry and signals.entry.prompted
    if signals.entry and prompted and not tail.heard:  # transcripts can be switched off
        return Turn("responded", signals.entry.changed)
    resumed = tail.progressed < signals.started and not prompted
    if resumed or tail.compacted or PHASES[tail.status] == "idle":
        return Turn("idle", max(signals.started, tail.compacted))
    return Turn(PHASES[tail.status], tail.began if tail.status == "running" else tail.progressed, tail.said)


def _by_registry(entry: Entry, story: Story, turn: Turn, signals: Signals, now: int) -> Verdict | None:
    if entry.status == "busy":
        return _working(entry.changed, story, turn, signals)
    if entry.status == "waiting":
        reason = WAITING_FOR.get(entry.waiting_for or "", "waits for you")
        dialogs = _dialogs(story, signals)
        if dialogs:  # one from before the wait began has been answered, though no event may say so
            dialog = next((dialog for dialog in dialogs if dialog.opened > entry.changed - LAG), dialogs[-1])
            return _blocked(dialog, max(entry.changed, dialog.opened))
        tool = _probably_asking(story, signals) if reason in (PERMISSION, "needs input") else None
        return Verdict("blocked", entry.changed, (tool and tool.asks) or reason, tool=tool)
    if turn.phase == "working" and story.progressed > entry.written + LAG:
        return None  # the registry has stopped being kept
    verdict = _at_prompt(entry.changed, turn, signals.tail, now)
    if entry.status == "shell" and not verdict.reason:
        return replace(verdict, reason="a command runs in the background")
    return verdict


def _by_events(story: Story, turn: Turn, signals: Signals, now: int) -> Verdict:
    entry, tail = signals.entry, signals.tail
    if story.puzzled > tail.progressed + LAG or (story.puzzled and turn.phase in ("working", "idle")):
        return Verdict("unknown", story.puzzled, "an unfamiliar hook event; see `blueclaw doctor`")
    if story.phase is None and (signals.unreadable or (entry and entry.status)):
        return Verdict("unknown", entry.changed if entry else signals.started, "see `blueclaw doctor`")
    for dialog in _dialogs(story, signals):
        is_open = turn.phase == "working" or dialog.tool.agent in story.agents or dialog.opened > turn.since
        if is_open and not _has_begun(dialog, signals):
            return replace(_blocked(dialog, dialog.opened), by_children=True)
    if story.agents and turn.phase != "working":
        return _working(turn.since, story, turn, signals)
    if turn.phase != "working" or story.at_prompt > tail.progressed:
        return _at_prompt(story.at_prompt, turn, tail, now)
    return _working(turn.since, story, turn, signals)


def _at_prompt(since: int, turn: Turn, tail: Tail, now: int) -> Verdict:
    if turn.phase == "working":  # no end was reported: either it is about to be, or Esc came before any reply
        if tail.status == "success" and tail.progressed > turn.since:
            return Verdict("responded", since, subject=tail.said)
        return Verdict("responded", since, "interrupted" if now - since > LAG else "")
    if turn.phase == "failed":
        return Verdict("failed", turn.since, subject=turn.said)
    if turn.phase == "interrupted":
        return Verdict("responded", turn.since, "interrupted")
    if turn.phase == "responded":
        return Verdict("responded", turn.since, subject=turn.said or tail.said)
    return Verdict("idle", turn.since or since, "compacted" if tail.compacted else "")


def _working(since: int, story: Story, turn: Turn, signals: Signals) -> Verdict:
    tool, reason = _current(_open_tools(story, signals)), ""
    if story.compacting:
        reason = "compacting"
    elif signals.tail.retrying and turn.phase == "working":
        reason = "retrying after an API error"
    elif (tool and tool.agent) or (story.agents and turn.phase != "working"):
        reason = "subagent"
    return Verdict("working", since, reason, tool=tool)


def _blocked(dialog: Dialog, since: int) -> Verdict:
    return Verdict("blocked", since, dialog.tool.asks, tool=dialog.tool)


def _dialogs(story: Story, signals: Signals) -> list[Dialog]:
    tail = signals.tail
    written = [] if story.phase else [Dialog(t.start, t) for t in _open_tools(story, signals) if t.asks]
    answered = {*tail.approved, *tail.finished}
    return [dialog for dialog in (*story.dialogs, *written) if not answered & {dialog.tool.id, dialog.tool.agent}]


def _has_begun(dialog: Dialog, signals: Signals) -> bool:
    """No event follows an approval, but the command shows as a new process: a shell that quotes it, or a part of it."""
    asked = _words(dialog.tool.subject)
    new = [_words(child.command) for child in signals.children if child.started > dialog.opened - CLOCK_TICKS]
    return dialog.tool.asks == PERMISSION and any(
        asked and words and (set(asked[:4]) <= set(words) or set(words) <= set(asked)) for words in new
    )


def _words(command: str) -> list[str]:
    return re.findall(r"\w+", command)


def _open_tools(story: Story, signals: Signals) -> list[Tool]:
    tail = signals.tail
    # The hooks hear of a call first, and the transcript of its end if no hook tells it.
    tools = story.tools if story.phase else tail.tools
    return [tool for tool in tools.values() if tool.id not in tail.finished and tool.start >= signals.started - LAG]


def _current(tools: list[Tool]) -> Tool | None:
    """Calls run in order, so the first that is open is the one that the others wait for."""
    return min(tools, key=lambda tool: (tool.name in DELEGATING, bool(tool.agent), tool.start), default=None)


def _probably_asking(story: Story, signals: Signals) -> Tool | None:
    """Of several subagents' calls, nothing tells which one the dialog is about."""
    waiting = [tool for tool in _open_tools(story, signals) if tool.id not in signals.tail.approved]
    if story.agents or not story.phase:  # a call that delegates stays open while its subagent asks
        waiting = [tool for tool in waiting if tool.name not in DELEGATING]
    return _current(waiting) if len({tool.agent for tool in waiting}) == 1 else None
