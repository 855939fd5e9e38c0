"""The one place where an agent is put together: for chat, `run`, tests, replays and the demo."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import Self

from msgspec import Struct

from blueclaw.agent.agent import Agent, Callbacks
from blueclaw.agent.approval import Approvals, Asker
from blueclaw.agent.context import UNKNOWN_WINDOW, ContextKeeper
from blueclaw.agent.history import SKILL_TOOL
from blueclaw.agent.models.base import Model
from blueclaw.agent.models.connect import MissingKey, connect
from blueclaw.agent.playback import Playback
from blueclaw.agent.routing import Router, Throttle
from blueclaw.agent.skills import Skill, find_skills, listing, skill_tool
from blueclaw.agent.stop import Stop
from blueclaw.agent.tools.base import OutputListener, Tool
from blueclaw.agent.tools.recall import recall_tool
from blueclaw.agent.tools.task import task_tool
from blueclaw.agent.tools.toolbox import Toolbox
from blueclaw.agent.tools.web import web_tools
from blueclaw.agent.turn import Turn
from blueclaw.agent.workarea import WorkArea
from blueclaw.config.agent import McpServer, ModelName, mcp_json_entries
from blueclaw.config.paths import MCP_FILE
from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError, UsageError, Warn
from blueclaw.providers import price_list
from blueclaw.record import clock
from blueclaw.record.events import OWN_SOURCE, CallEnded, Event, Kind, Noted, RunStarted
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.store import prices as stored_prices
from blueclaw.store.recorder import Listener
from blueclaw.store.store import Store

SMALL_WINDOW, LEAST_CLAUDE_WINDOW = 16_000, 100_000
FIRST_REQUEST_SECONDS = 0.05  # from loading the SDK
WINDOW_NOTE = "context_window"


class Options(Struct, kw_only=True):
    """What differs between one use of the agent and another."""

    model: ModelName
    workspace: Path
    kind: Kind = "work"
    allow: tuple[str, ...] = ()
    ask: Asker | None = None
    go_on: Callable[[int, Stop], bool] | None = None  # given the steps taken, whether to pass the step limit
    listener: Listener | None = None
    on_text: Callable[[str], None] | None = None
    on_output: OutputListener | None = None
    warn: Warn | None = None
    throttle: Throttle | None = None
    playback: Playback | None = None
    live_model: bool = True
    live_tools: bool = True
    mcp_tools: list[Tool] | None = None  # in place of connecting to the config's servers
    more_servers: list[str] = []  # MCP entries that the caller vouches for
    more_tools: list[Tool] = []
    skills: list[Skill] | None = None  # by default, for work, the project's and the user's
    inputs: dict[str, str] | None = None  # for the system prompt, in place of today's
    context_window: int | None = None  # for a replay: see `recorded_window`
    parent_run_id: str | None = None
    attributes: Json = {}


class Assembly:
    """An agent, and the things that it needs closed afterwards."""

    def __init__(self, settings: Settings, store: Store, options: Options) -> None:
        self.settings, self.store, self.options = settings, store, options
        self._closing, self._readying = ExitStack(), threading.Lock()
        self._notes: list[Noted] = []
        self._toolbox: Toolbox | None = None
        config = settings.config
        self.router = Router([], config.model.retry_s, options.on_text, options.throttle)
        self.use_model(options.model)
        self.area = WorkArea(settings, store, options.workspace, options.kind, options.live_tools, self._warn)
        self._closing.callback(self.area.close)
        self.workspace, self.sandbox = self.area.workspace, self.area.sandbox
        self.approvals = Approvals(config.allow, options.allow, options.ask)
        self._read_inputs()
        callbacks = Callbacks(
            describe_run=lambda: self.area.describe(self._describe_run()),
            begin_run=self.area.begin_run,
            get_ready=self._get_ready,
            take_notes=self._take_notes,
            challenge=_challenge,
            go_on=options.go_on,
            listener=self._on_event,
        )
        self.agent = Agent(
            store, ContextKeeper(config.context, self.router), config.limits, callbacks, options.playback
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the sandbox and the MCP servers."""
        self._closing.close()

    def forget_conversation(self) -> None:
        """Drop what held for one conversation only, and read the instructions and skills again."""
        self._read_inputs()
        self.approvals.forget_conversation()
        self.area.new_conversation()

    def _read_inputs(self) -> None:
        """Read what the system prompt is made of, once a conversation: a prompt that changed would void the cache."""
        options = self.options
        self.skills = options.skills or []
        if options.skills is None and options.kind == "work":
            projects = dict.fromkeys([self.workspace.cwd, self.workspace.root, self.settings.project])
            self.skills = find_skills(projects, users_too=True, warn=self._warn)
        self.inputs = options.inputs or self.area.read_inputs()
        self.area.allow_reading(skill.folder for skill in self.skills)
        if self.settings.config.tools and not options.inputs and (listed := listing(self.skills)):
            self.inputs["skills"] = listed
        if self._toolbox:
            self._toolbox = self._toolbox.only(lambda tool: tool.spec.name != SKILL_TOOL)
            self._toolbox.tools |= {tool.spec.name: tool for tool in self._skill_tools()}

    def use_model(self, name: ModelName) -> None:
        """Use this model, and the config's fallbacks, from the next turn on."""
        if self.options.live_model:
            self.router.models = models_for(self.settings, name, self._warn)
        self.model, self._model_ready = name, False

    def _get_ready(self) -> Toolbox:
        toolbox = self.warm_up()
        if any(model.window for model in self.router.models[:1]):
            window = self.agent.context.window
            message = f"The model's window is {window:,} tokens."
            self._notes.append(Noted(at=0, name=WINDOW_NOTE, message=message, attributes={"tokens": window}))
        return toolbox

    def _take_notes(self) -> list[Noted]:
        notes, self._notes = self._notes, []
        return notes

    def _on_event(self, event: Event) -> None:
        if self.options.listener:
            self.options.listener(event)
        if isinstance(event, CallEnded) and not self._prices_checked:
            self._check_prices()

    def warm_up(self) -> Toolbox:
        """Load the model's SDK and connect the tools. Any thread may do this ahead of the first turn."""
        with self._readying:
            if not self._model_ready:
                self._ready_model()
            self._toolbox = self._toolbox or Toolbox(
                self._tools(), self.approvals, self.area.step, self.options.on_output
            )
            return self._toolbox

    def _ready_model(self) -> None:
        name, known = self.model, self.options.context_window or _configured_window(self.settings, self.model)
        for model in self.router.models[:1]:
            model.load()
            if model.window:
                known = min(model.window, known or model.window)
                if model.window < SMALL_WINDOW:
                    self._warn(
                        f"Ollama runs {name.model_id} with a window of {model.window:,} tokens, so long outputs will "
                        "be cut short. Start it with OLLAMA_CONTEXT_LENGTH=32768 or more, if memory allows."
                    )
        # The price list, which also has the windows, takes a third of the time to the first request. Claude is
        # nearly always on it and has a large window, so the list loads while the model works on that request.
        is_claude = name.model_id.startswith("claude-")
        least = known or (LEAST_CLAUDE_WINDOW if is_claude else 0)
        self.agent.context.use_window(lambda: known or window_of(self.settings, name), least)
        self._prices_checked = False
        if is_claude and self.router.models:
            loader = threading.Timer(FIRST_REQUEST_SECONDS, price_list.context_window, name)
            loader.daemon = True
            loader.start()
        else:
            self._check_prices()
        self._model_ready = True

    def _check_prices(self) -> None:
        """Warn of each model that the cost limit cannot stop, and price older runs that the list now covers."""
        config, self._prices_checked = self.settings.config, True
        book = self.store.price_book(str(self.settings.project))
        for model in self.router.models:
            provider, model_id = model.endpoint.provider, model.endpoint.model_id
            if config.limits.max_cost is not None and not price_list.todays_rates(book, provider, model_id):
                self._warn(
                    f"No price is known for {provider}/{model_id}, so its cost is unknown and the "
                    f"cost limit of ${config.limits.max_cost:g} cannot stop it. Set it under `prices` in blueclaw.yaml."
                )
        if self.router.models:
            stored_prices.learn_from_list(self.store.db)

    def _tools(self) -> list[Tool]:
        config = self.settings.config
        tools = [*(web_tools(config) if "web" in config.tools else ()), *self.area.tools()]
        if "task" in config.tools:
            tools.append(task_tool(self.warm_up, self.agent.subagent))
        replaced = {tool.spec.name for tool in self.options.more_tools}
        tools = [*(tool for tool in tools if tool.spec.name not in replaced), *self.options.more_tools]
        taken = {"recall_output", SKILL_TOOL, *(tool.spec.name for tool in tools)}
        tools += self._mcp_tools(taken) if self.options.mcp_tools is None else self.options.mcp_tools
        return [*tools, recall_tool(), *self._skill_tools()] if tools else self._skill_tools()

    def _skill_tools(self) -> list[Tool]:
        return [skill_tool(self.skills)] if self.inputs.get("skills") else []

    def _mcp_tools(self, taken: set[str]) -> list[Tool]:
        entries = self.settings.config.mcp_entries
        entries += self.options.more_servers
        if self.options.kind == "work" and self.settings.config.tools:
            entries += self.settings.project_servers
            try:
                mcp_json_entries(self.settings.project / MCP_FILE)  # loading the settings passes over a broken one
            except UsageError as error:
                self._warn(f"{error} Going on without its servers.")
        if not entries:
            return []
        from blueclaw.agent.tools.mcp import McpServers

        servers = McpServers(entries, self.settings)
        self._closing.callback(servers.close)
        tools, problems = servers.tools(taken)
        for entry, problem in problems.items():
            name = McpServer.parse(entry).name
            message = self.store.redactor.text(f"The MCP server {name} is not available: {problem}. {problem.fix}")
            if self.options.kind == "test":
                raise BlueclawError(message)
            self._warn(f"{message} Going on without it.")
        return tools

    def _describe_run(self) -> RunStarted:
        options, at = self.options, clock.now()
        return RunStarted(
            at=at,
            source=OWN_SOURCE,
            kind=options.kind,
            model_id=self.model.model_id,
            provider=self.model.provider,
            project=str(self.settings.project),
            inputs={"date": date.today().isoformat(), **self.inputs},
            parent_run_id=options.parent_run_id,
            attributes={"tools": self.settings.config.tools, **options.attributes},
        )

    def _warn(self, message: str) -> None:
        self._notes.append(Noted(at=0, name="warning", message=message))
        if self.options.warn:
            self.options.warn(message)


def _challenge(answer: str, turn: Turn) -> Noted | None:
    from blueclaw.agent.challenge import challenge_to  # the first request need not wait for the checks to load

    return challenge_to(answer, turn)


def recorded_window(run: Run) -> int | None:
    """The window that the model's server reported during this run, if it did."""
    return next((note.attributes.get("tokens") for note in run.notes if note.name == WINDOW_NOTE), None)


def window_of(settings: Settings, name: ModelName) -> int:
    """A model's window in tokens, from the config or the price list."""
    return _configured_window(settings, name) or price_list.context_window(*name) or UNKNOWN_WINDOW


def _configured_window(settings: Settings, name: ModelName) -> int | None:
    config = settings.config.model
    return config.context_window if name.provider == config.provider else None


def models_for(settings: Settings, primary: ModelName, warn: Warn) -> list[Model]:
    """The primary, then each fallback that has a key."""
    models = [connect(settings, primary)]
    for name in dict.fromkeys(map(ModelName.parse, settings.config.model.fallback)):
        try:
            if name != primary:
                models.append(connect(settings, name))
        except MissingKey:
            warn(f"The fallback {name} has no key, so it cannot be used.")
    return models
