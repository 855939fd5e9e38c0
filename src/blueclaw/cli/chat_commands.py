"""The chat's slash commands."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

from blueclaw.agent.context import breakdown
from blueclaw.agent.masking import tokens_of
from blueclaw.agent.prompt import system_prompt
from blueclaw.agent.routing import Turn
from blueclaw.agent.stop import Stopped
from blueclaw.config.agent import ModelName
from blueclaw.errors import UsageError
from blueclaw.record.messages import system
from blueclaw.record.query import Filter
from blueclaw.record.run import Run
from blueclaw.record.writer import new_id
from blueclaw.store.recorder import Recorder
from blueclaw.views import text
from blueclaw.views.output import show_lines
from blueclaw.views.shapes import run_shape
from blueclaw.views.show import run_lines, usage_text
from blueclaw.views.stats import cost_text, stats_shape

if TYPE_CHECKING:
    from blueclaw.cli.chat import Chat


def run_command(chat: Chat, name: str, argument: str) -> None:
    if name not in COMMANDS:
        nearest = get_close_matches(name, COMMANDS, 1) or ["help"]
        raise UsageError(f"There is no /{name}. Try /{nearest[0]}.")
    show_lines([*COMMANDS[name][0](chat, argument), ""])


def _help(chat: Chat, _: str) -> Iterable[str]:
    yield from text.table([], [[f"/{name}", purpose] for name, (_, purpose) in COMMANDS.items()], "lf")
    yield text.paint("Alt-Enter adds a line. Up and Ctrl-R find earlier prompts.", "dim")


def _model(chat: Chat, argument: str) -> Iterable[str]:
    if argument:
        try:
            chat.assembly.use_model(ModelName.parse(argument))
        except ValueError as error:
            raise UsageError(f"{error}.") from None
    return text.wrapped(f"The model is {chat.assembly.model}.")


def _cost(chat: Chat, _: str) -> Iterable[str]:
    stats = stats_shape(chat.assembly.store.aggregates(Filter(session=chat.assembly.agent.session_id)), None)
    counts = [
        text.count(stats["runs"], "turn"),
        text.count(stats["steps"], "step"),
        f"{stats['total_tokens']:,} tokens",
    ]
    return [
        *text.wrapped(text.joined([*counts, cost_text(stats)])),
        *text.wrapped(usage_text(stats["usage"]), style="dim"),
    ]


def _trace(chat: Chat, reference: str) -> Iterable[str]:
    run = chat.assembly.store.run(reference) if reference else _latest_run(chat)
    return run_lines(run_shape(run, chat.assembly.settings.config.contract))


def _latest_run(chat: Chat) -> Run:
    store = chat.assembly.store
    latest = store.summaries(Filter(session=chat.assembly.agent.session_id), 1)
    if not latest:
        raise UsageError("This conversation has no turns yet.")
    return store.run(latest[0].run_id)


def _context(chat: Chat, _: str) -> Iterable[str]:
    assembly = chat.assembly
    with chat.working() as stop:
        try:
            specs = stop.call(assembly.warm_up).specs
        except Stopped as stopped:
            return [stopped.reason]
    parts = breakdown(assembly.agent.history or [system(system_prompt(assembly.inputs), specs)])
    used, window = sum(parts.values()), assembly.agent.context.window
    rows: list[list[text.Cell]] = [
        [name, f"{tokens:,}", (text.bar(tokens / used, 30), "cyan")] for name, tokens in parts.items() if tokens
    ]
    return [
        f"About {used:,} of {window:,} tokens ({text.percent(used / window)} of the window)",
        *text.table([], rows, "lrl", "  "),
    ]


def _compact(chat: Chat, _: str) -> Iterable[str]:
    agent = chat.assembly.agent
    if len(agent.history) < 3:
        return ["There is nothing to compact yet."]
    before, recorder = tokens_of(agent.history), Recorder.reopen(agent.store, _latest_run(chat))
    with chat.working() as stop:
        try:
            stop.call(chat.assembly.warm_up)
            agent.history = agent.context.summarized_whole(Turn(recorder, agent.session_id, stop), agent.history)
        except Stopped as stopped:
            return list(text.wrapped(f"Not compacted. {stopped.reason}", style="yellow"))
    recorder.context(agent.session_id, agent.history)
    return [f"Compacted from about {before:,} to {tokens_of(agent.history):,} tokens. The record keeps the original."]


def _clear(chat: Chat, _: str) -> Iterable[str]:
    assembly = chat.assembly
    assembly.agent.session_id, assembly.agent.history = new_id(), []
    assembly.inputs = assembly.read_inputs()
    assembly.approvals.forget_conversation()
    return ["Started a new conversation."]


COMMANDS: dict[str, tuple[Callable[[Chat, str], Iterable[str]], str]] = {
    "help": (_help, "List these commands"),
    "model": (_model, "Show the model, or change it: /model provider/id"),
    "cost": (_cost, "Tokens and cost of this conversation"),
    "trace": (_trace, "Show the last turn's record, or that of /trace ID"),
    "context": (_context, "Show what fills the model's window"),
    "compact": (_compact, "Replace the conversation with a summary of it"),
    "clear": (_clear, "Start a new conversation"),
    "exit": (lambda *_: (), "Leave; `blueclaw --continue` comes back"),
}
