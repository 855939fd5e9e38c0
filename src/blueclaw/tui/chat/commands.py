"""The chat's slash commands."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from difflib import get_close_matches
from typing import NamedTuple, Protocol

from blueclaw.agent.stop import Stop
from blueclaw.app.conversation import Conversation
from blueclaw.app.turns import readable_runs
from blueclaw.config.agent import ModelName
from blueclaw.errors import UsageError
from blueclaw.views import text
from blueclaw.views.changes import changes_lines, changes_shape, gaps_in_changes, undo_lines
from blueclaw.views.output import show_lines, warn
from blueclaw.views.shapes import run_shape
from blueclaw.views.show import run_lines, usage_text
from blueclaw.views.stats import cost_text, stats_shape

KEYS = (
    "@path attaches a file, and Tab completes it. !command runs a command in the sandbox.",
    "During a turn, Enter sends what you have typed to the model at its next step.",
    "Alt-Enter adds a line. Up and Ctrl-R find earlier prompts.",
)


class ChatControls(Protocol):
    """What a command may use of the chat."""

    conversation: Conversation

    def working(self) -> AbstractContextManager[Stop]:
        """Show a spinner and let Esc stop the work, for as long as the block lasts."""

    def send(self, prompt: str) -> None:
        """Run a turn."""


class SlashCommand(NamedTuple):
    """A slash command. `run` is given what follows its name, and returns the lines to show."""

    run: Callable[[ChatControls, str], Iterable[str]]
    purpose: str


def run_command(chat: ChatControls, name: str, argument: str) -> None:
    """Run a command and show what it gives. Raises UsageError for an unknown one."""
    if name not in COMMANDS:
        known = [*COMMANDS, *(skill.name for skill in chat.conversation.assembly.skills)]
        nearest = get_close_matches(name, known, 1) or ["help"]
        raise UsageError(f"There is no /{name}. Try /{nearest[0]}.")
    if lines := list(COMMANDS[name].run(chat, argument)):
        show_lines([*lines, ""])


def _help(chat: ChatControls, _: str) -> Iterable[str]:
    purposes = {name: command.purpose for name, command in COMMANDS.items()}
    for skill in chat.conversation.assembly.skills:
        purposes.setdefault(skill.name, skill.description)
    yield from text.table([], [[f"/{name}", purpose] for name, purpose in purposes.items()], "lf")
    for line in KEYS:
        yield from text.wrapped(line, style="dim")


def _model(chat: ChatControls, argument: str) -> Iterable[str]:
    assembly = chat.conversation.assembly
    if argument:
        try:
            assembly.use_model(ModelName.parse(argument))
        except ValueError as error:
            raise UsageError(f"{error}.") from None
    return text.wrapped(f"The model is {assembly.model}.")


def _plan(chat: ChatControls, prompt: str) -> Iterable[str]:
    conversation = chat.conversation
    conversation.plan = bool(prompt) or not conversation.plan
    if prompt:
        chat.send(prompt)
    if conversation.plan:
        return ["Plan mode is on: the workspace is read-only. /plan turns it off."]
    return ["Plan mode is off: the agent may change the workspace."]


def _diff(chat: ChatControls, _: str) -> Iterable[str]:
    store, turns = chat.conversation.store, chat.conversation.turns()
    runs = readable_runs([turn for turn in reversed(turns) if turn.step_count], store.run, warn)
    return [*changes_lines(changes_shape(runs)), *gaps_in_changes(runs)]


def _undo(chat: ChatControls, reference: str) -> Iterable[str]:
    return undo_lines(chat.conversation.undo(reference or None))


def _cost(chat: ChatControls, _: str) -> Iterable[str]:
    conversation = chat.conversation
    stats = stats_shape(conversation.store.aggregates(conversation.filter), None)
    counts = [
        text.count(stats["runs"], "turn"),
        text.count(stats["steps"], "step"),
        f"{stats['total_tokens']:,} tokens",
    ]
    return [
        *text.wrapped(text.joined([*counts, cost_text(stats)])),
        *text.wrapped(usage_text(stats["usage"]), style="dim"),
    ]


def _trace(chat: ChatControls, reference: str) -> Iterable[str]:
    conversation = chat.conversation
    run = conversation.store.run(reference) if reference else conversation.latest_run()
    return run_lines(run_shape(run, conversation.settings.config.contract))


def _context(chat: ChatControls, _: str) -> Iterable[str]:
    with chat.working() as stop:
        parts, window = chat.conversation.context_use(stop)
    used = sum(parts.values())
    rows: list[list[text.Cell]] = [
        [name, f"{tokens:,}", (text.bar(tokens / used, 30), "cyan")] for name, tokens in parts.items() if tokens
    ]
    return [
        f"About {used:,} of {window:,} tokens ({text.percent(used / window)} of the window)",
        *text.table([], rows, "lrl", "  "),
    ]


def _compact(chat: ChatControls, _: str) -> Iterable[str]:
    with chat.working() as stop:
        before, after = chat.conversation.compact(stop)
    return [f"Compacted from about {before:,} to {after:,} tokens. The record keeps the original."]


def _clear(chat: ChatControls, _: str) -> Iterable[str]:
    chat.conversation.clear()
    return ["Started a new conversation."]


COMMANDS = {
    "help": SlashCommand(_help, "List these commands"),
    "model": SlashCommand(_model, "Show the model, or change it: /model provider/id"),
    "plan": SlashCommand(_plan, "Make the workspace read-only, or writable again"),
    "diff": SlashCommand(_diff, "Show what this conversation has changed"),
    "undo": SlashCommand(_undo, "Take back the last turn's changes, or those of /undo ID"),
    "cost": SlashCommand(_cost, "Tokens and cost of this conversation"),
    "trace": SlashCommand(_trace, "Show the last turn's record, or that of /trace ID"),
    "context": SlashCommand(_context, "Show what fills the model's window"),
    "compact": SlashCommand(_compact, "Replace the conversation with a summary of it"),
    "clear": SlashCommand(_clear, "Start a new conversation"),
    "exit": SlashCommand(lambda *_: (), "Leave; `blueclaw --continue` comes back"),
}
