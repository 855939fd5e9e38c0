"""What an agent's hooks tell and can be told, in terms that are the same for every agent."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from msgspec import Struct

from blueclaw.record.messages import Json

LONGEST_NAME, LONGEST_PATH = 200, 4096

EventKind = Literal[
    "started",  # the process has started, with this conversation
    "took_over",  # it has taken this conversation up, in place of any other
    "closed",
    "prompt",
    "compacting",
    "compacted",
    "tool_start",
    "tool_end",
    "tools_end",  # every tool call of one reply is over
    "asking",  # about one tool call, which is named by its tool and subject
    "dialog",  # some dialog is open
    "dialog_end",
    "at_prompt",
    "agent_start",
    "agent_end",
    "responded",
    "interrupted",
    "failed",
    "other",
    "unfamiliar",
]
# When the guard is asked: as a model is chosen, as a turn starts that cannot be refused, before a prompt, before a
# tool call, and once there is an answer.
Moment = Literal["model", "start", "prompt", "tool", "answer"]
ASK = """// blueclaw's guard. `blueclaw hooks uninstall` removes this file.
import { execFile } from "node:child_process";

const COMMANDS = %s;

// Resolves to the guard's reason to step in. On any fault it resolves to nothing, and the agent goes on.
const ask = (event, payload) =>
  new Promise((resolve, reject) => {
    const done = (error, output) => (error ? reject(error) : resolve(output));
    const { stdin } = execFile("/bin/sh", ["-c", COMMANDS[event]], { timeout: 20000 }, done);
    stdin.on("error", reject).end(JSON.stringify(payload));
  })
    .then((output) => JSON.parse(output || "{}").reason)
    .catch(() => undefined);

"""


class HookEvent(Struct, frozen=True, omit_defaults=True):
    """Something that a hook saw happen in a conversation."""

    at: int
    kind: EventKind
    agent: str = ""  # the subagent, if it is about one
    prompt_id: str = ""
    tool_id: str = ""
    tool: str | None = None
    subject: str = ""  # the tool's main argument, the answer or the error; the glance fills it in, redacted
    asks: str = ""  # why the tool or the dialog waits for a person
    delegates: bool = False  # the tool runs a subagent
    by_hand: bool = False  # of a compaction
    background: tuple[str, ...] | None = None  # the subagents that go on working after the answer


class HookCall(Struct, frozen=True, kw_only=True):
    """One call of a watching hook."""

    event: HookEvent
    name: str  # the agent's own for the event
    session_id: str
    cwd: str | None = None
    path: str | None = None
    context_window: int | None = None
    tool_time: int | None = None
    tool_input: Any = None
    text: str | None = None


class GuardRequest(Struct, frozen=True, kw_only=True):
    """What an agent says when it asks the guard."""

    session_id: str
    path: str | None
    cwd: str | None = None
    model: str | None = None
    tool_input: Any = None
    answer: str | None = None
    was_sent_back: bool = False  # a hook has already sent this turn's answer back


class Hooks(ABC):
    """How one agent's hooks are set up, read and answered. The defaults are the form that most agents share."""

    program: str  # the agent's command
    guarded: ClassVar[Mapping[str, Moment]]  # the agent's events at which the guard is asked
    watch_script: Path | None = None  # leaves each event in a folder, for an agent whose hooks tell its state
    after_install = ""  # what the user must still do
    tried_versions: tuple[str, ...] = ()  # of an agent whose signals change from version to version

    @abstractmethod
    def settings_file(self, project: bool) -> Path:
        """Return the file that holds the hooks: the user's, or the present folder's."""

    def installed_version(self) -> str | None:
        """Return the agent's version, where that decides which events it has."""
        return None

    def watched(self) -> list[str]:
        """Return the events that `watch_script` is to be called for."""
        return []

    def guarded_now(self) -> Mapping[str, Moment]:
        """Return those of `guarded` that the installed version has."""
        return self.guarded

    def entry(self, command: str, seconds: int) -> Json:
        """Return the item of an event's list that runs a shell command."""
        return {"hooks": [{"type": "command", "command": command, "timeout": seconds}]}

    def own_file(self, commands: Mapping[str, str]) -> str | None:
        """Return the whole of `settings_file`, where that is blueclaw's alone. Takes a shell command for each event."""
        return None

    def switched_off(self, settings: Json) -> str | None:
        """Name the setting that keeps hooks from running, if it is set."""
        return "disableAllHooks" if settings.get("disableAllHooks") else None

    def read_call(self, payload: Json, variables: Mapping[str, str], at: int) -> HookCall | None:
        """Translate what `watch_script` has left, if that can be done."""
        return None

    def read_request(self, payload: Json) -> GuardRequest:
        """Translate what the agent sends to the guard."""
        answer = payload.get("last_assistant_message")
        return GuardRequest(
            session_id=text_of(payload, "session_id"),
            path=text_of(payload, "transcript_path", LONGEST_PATH) or None,
            cwd=text_of(payload, "cwd", LONGEST_PATH) or None,
            model=text_of(payload, "model") or None,
            tool_input=payload.get("tool_input"),
            answer=answer if isinstance(answer, str) else None,
            was_sent_back=payload.get("stop_hook_active") is True,
        )

    def refusal(self, moment: Moment, reason: str, payload: Json) -> Json:
        """Return the reply that refuses a prompt, ends the turn, or sends an answer back."""
        return {"decision": "block", "reason": reason}

    def tell_user(self, moment: Moment, reason: str) -> None:  # noqa: B027
        """Say why the turn was ended, where the agent would not."""


def plugin(commands: Mapping[str, str], body: Path) -> str:
    """Return JavaScript for an agent that loads code. The body can call `ask(event, payload)`."""
    return ASK % json.dumps(commands, indent=2) + body.read_text()


def text_of(fields: Json, name: str, longest: int = LONGEST_NAME) -> str:
    """Return a field that should be a short text, in a form that can be stored."""
    value = fields.get(name)
    return value[:longest].replace("\0", "").encode(errors="replace").decode() if isinstance(value, str) else ""
