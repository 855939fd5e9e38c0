"""Runs blueclaw's agent from Python. docs/programs.md has an example."""

from __future__ import annotations

import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from blueclaw.agent.stop import Stop
from blueclaw.agent.tools.functions import function_tool
from blueclaw.app.conversation import Conversation
from blueclaw.app.opening import opened_store
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import load_settings
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record.events import RunStatus

__all__ = ["Agent", "BlueclawError", "Reply"]


class Reply(Struct, frozen=True, kw_only=True):
    """How a turn ended. `blueclaw trace show RUN_ID` has all the rest."""

    answer: str | None
    status: RunStatus
    error: str | None
    run_id: str
    cost: float | None  # in US dollars; None if it is not known
    alarms: list[str]  # the audit's findings that call for attention


class Agent:
    """One conversation, under the present folder's config, sandbox and limits. Use it in a `with` block."""

    def __init__(
        self,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        read_only_tools: Iterable[Callable[..., Any]] = (),
        model: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        allow: Iterable[str] = (),
        plan: bool = False,
        resume: str | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> None:
        """Open the conversation. Raises `BlueclawError` for a bad argument or config, or a missing key.

        `tools` are your own functions, beside the config's tools. `read_only_tools` change nothing, so they run side
        by side and in plan mode. `on_text` gets the model's words as they come. The rest are as for `blueclaw run`.
        """
        try:
            name = ModelName.parse(model) if model else None
        except ValueError as error:
            raise UsageError(f"{error}.") from None
        settings = load_settings()
        for setting in settings.pending:
            _warn(f"{setting.file} sets {setting.name}, which is not in effect until you run `blueclaw trust`.")
        own = [*map(function_tool, tools), *(function_tool(each, read_only=True) for each in read_only_tools)]
        self._stop = Stop()
        with ExitStack() as stack:
            self._conversation = stack.enter_context(
                Conversation(
                    settings,
                    stack.enter_context(opened_store(settings)),
                    model=name,
                    workspace=Path(workspace) if workspace else None,
                    resume=resume,
                    plan=plan,
                    allow=(allow,) if isinstance(allow, str) else tuple(allow),
                    more_tools=own,
                    on_text=on_text,
                    warn=_warn,
                )
            )
            self._closing = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def session_id(self) -> str:
        """What `resume` takes, to go on with this conversation later."""
        return self._conversation.session_id

    def send(self, prompt: str, attach: Iterable[str | os.PathLike[str]] = ()) -> Reply:
        """Run one turn, with these files attached. A turn that fails is a `Reply` too."""
        if not prompt.strip():
            raise UsageError("The prompt is empty.")
        stop = self._stop = Stop()
        with _interruptible(stop):
            outcome = self._conversation.send(prompt, stop, [os.fspath(path) for path in attach])
        run = self._conversation.store.run(outcome.run_id)
        return Reply(
            answer=outcome.ended.answer,
            status=outcome.ended.status,
            error=outcome.ended.error,
            run_id=outcome.run_id,
            cost=run.summary.total_cost,
            alarms=[finding.message for finding in run.audit.findings if finding.is_alarm],
        )

    def stop(self) -> None:
        """Stop the turn that is running. Any thread may call this."""
        self._stop.request()

    def close(self) -> None:
        """End the sandbox, its background commands and the MCP servers."""
        self._closing.close()


@contextmanager
def _interruptible(stop: Stop) -> Iterator[None]:
    """Have Ctrl-C end the turn and close its record, and only then raise KeyboardInterrupt."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def on_interrupt(*_: object) -> None:
        stop.ends_program = True
        stop.request()

    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if stop.ends_program:
        raise KeyboardInterrupt


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
