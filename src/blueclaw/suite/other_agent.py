"""The agent that a spec names in place of blueclaw's own, and how it is run."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.sandbox.launchers import supervised
from blueclaw.config.location import STORE_VARIABLE
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.sources.claude_rows import SOURCE as CLAUDE_CODE
from blueclaw.sources.histories import TRANSCRIPTS, files_in, history_folders
from blueclaw.store.store import Store
from blueclaw.suite.spec import PROMPT

LAST_BYTES = 1500
REDIRECTING = ("OTEL_EXPORTER_OTLP_", "OTEL_TRACES_SAMPLER", "OTEL_SDK_DISABLED", "TRACEPARENT", STORE_VARIABLE)
Receive = Callable[[Store], AbstractContextManager[tuple[str, str]]]  # yields an address and a token


class OtherAgent(Struct):
    words: list[str]
    folder: Path  # the spec's
    model: str | None
    receive: Receive

    @property
    def is_claude_code(self) -> bool:
        return self.words[0] == CLAUDE_CODE

    def check_installed(self) -> None:
        if not shutil.which(program := self.command("", "", 0)[0]):
            raise UsageError(f"The spec's agent needs {program!r}, which is not a program on PATH or beside the spec.")

    def command(self, prompt: str, session: str, turn: int) -> list[str]:
        if not self.is_claude_code:
            return [word.replace(PROMPT, prompt) if PROMPT in word else self._located(word) for word in self.words]
        given = [self._located(word) for word in self.words[1:] if word != PROMPT]  # it reads standard input
        chooses_mode = any(word.startswith(("--permission-mode", "--dangerously-skip")) for word in given)
        return [
            *("claude", "--print", "--resume" if turn else "--session-id", session),
            *(() if chooses_mode else ("--permission-mode", "acceptEdits")),
            *(("--model", self.model) if self.model else ()),
            *given,
        ]

    def environment(self, url: str, token: str, home: Path, session: str) -> dict[str, str]:
        """Whatever it reports goes to this trial alone, and not where the user's own variables would send it."""
        if self.is_claude_code:  # its transcript is read instead
            return dict(os.environ)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(REDIRECTING)}
        direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1")))
        return inherited | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{token}",
            "OTEL_TRACES_EXPORTER": "otlp",
            "BLUECLAW_URL": url,
            "BLUECLAW_API_KEY": token,
            "BLUECLAW_HOME": str(home),
            "BLUECLAW_SESSION": session,
            "BLUECLAW_SPEC_DIR": str(self.folder),
            "no_proxy": direct,
            "NO_PROXY": direct,
            **({"BLUECLAW_MODEL": self.model} if self.model else {}),
        }

    def transcripts(self, session: str) -> list[str]:
        """Claude Code's hold the tools' output, which its telemetry does not."""
        found = (path for folder in history_folders() for path in folder.glob(f"*/{session}.jsonl"))
        return [file for path in found for file in files_in(path, TRANSCRIPTS)] if self.is_claude_code else []

    def _located(self, word: str) -> str:
        """The command runs in the workspace, but its author sees it from the spec's folder."""
        is_file = ("." in word or "/" in word) and os.path.isfile(self.folder / word)
        return str(self.folder / word) if is_file or word.startswith(("./", "../")) else word


class Running:
    """A command, none of whose processes outlives it, or blueclaw."""

    def __init__(self, process: subprocess.Popen[bytes], output: int) -> None:
        self._process, self._output = process, output

    def exit_status(self, patience: float) -> int | None:
        try:
            return self._process.wait(patience)
        except subprocess.TimeoutExpired:
            return None

    def last_output(self) -> str:
        """Whole lines, since half a secret would get past redaction."""
        start = max(0, os.fstat(self._output).st_size - LAST_BYTES)
        said = os.pread(self._output, LAST_BYTES, start).decode(errors="replace")
        return (said.partition("\n")[2] if start else said).strip()


@contextmanager
def running(command: list[str], prompt: str, workspace: Path, environment: dict[str, str]) -> Iterator[Running]:
    if any("\0" in word for word in command):
        raise BlueclawError("A prompt with a NUL character cannot be an argument. Have the agent read standard input.")
    watched, lifeline = os.pipe()
    with (
        open(watched, "rb"),
        open(lifeline, "wb") as held,
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as output,
    ):
        given.write(prompt.encode())
        given.seek(0)
        with (
            subprocess.Popen(
                [*supervised(watched, None), *command],
                stdin=given,
                stdout=output,
                stderr=output,
                cwd=workspace,
                env=environment | {"PWD": str(workspace)},
                pass_fds=[watched],
                start_new_session=True,
            ) as process,
            held,
        ):
            yield Running(process, output.fileno())
