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
from blueclaw.config.agent import ModelName
from blueclaw.config.store_address import STORE_VARIABLE
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record.events import MAX_OUTPUT_BYTES
from blueclaw.sources.base import AgentSource
from blueclaw.sources.registry import all_sources
from blueclaw.store.store import Store
from blueclaw.suite.spec import PROMPT

LAST_BYTES = 1500
REDIRECTING = ("OTEL_EXPORTER_OTLP_", "OTEL_TRACES_SAMPLER", "OTEL_SDK_DISABLED", "TRACEPARENT", STORE_VARIABLE)
Receive = Callable[[Store], AbstractContextManager[tuple[str, str]]]  # yields an address and a token


class OtherAgent(Struct):
    """A preset, which is an agent whose history blueclaw reads, or else any command."""

    words: list[str]
    folder: Path  # the spec's
    receive: Receive

    @property
    def preset(self) -> AgentSource | None:
        """The agent that the first word names."""
        return next((source for source in all_sources() if source.name == self.words[0]), None)

    def check_installed(self) -> None:
        if not shutil.which(program := self.command("", None, None)[0]):
            raise UsageError(f"The spec's agent needs {program!r}, which is not a program on PATH or beside the spec.")

    def command(self, prompt: str, model: ModelName | None, resume: str | None) -> list[str]:
        """The command for one prompt. `resume` is the agent's own id for the conversation so far."""
        if preset := self.preset:
            options = [self._located(word) for word in self.words[1:] if word != PROMPT]
            if command := preset.headless_command(prompt, options, model, resume):
                return command
        return [word.replace(PROMPT, prompt) if PROMPT in word else self._located(word) for word in self.words]

    def environment(self, url: str, token: str, home: Path, session: str, model: ModelName | None) -> dict[str, str]:
        """A command's variables. What it reports goes to this trial, and not where the user's own would send it."""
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
            **({"BLUECLAW_MODEL": model.model_id} if model else {}),
        }

    def _located(self, word: str) -> str:
        """Finds a file that a word names beside the spec, since the command itself runs in the workspace."""
        is_file = ("." in word or "/" in word) and os.path.isfile(self.folder / word)
        return str(self.folder / word) if is_file or word.startswith(("./", "../")) else word


class Running:
    """A command, none of whose processes outlives it, or blueclaw."""

    def __init__(self, process: subprocess.Popen[bytes], output: int, errors: int) -> None:
        self._process, self._output, self._errors = process, output, errors

    def exit_status(self, patience: float) -> int | None:
        try:
            return self._process.wait(patience)
        except subprocess.TimeoutExpired:
            return None

    def printed(self) -> str:
        """What it wrote to standard output."""
        return _end_of(self._output, MAX_OUTPUT_BYTES)

    def last_output(self) -> str:
        """The last lines of both its streams."""
        return "\n".join(_end_of(file, LAST_BYTES) for file in (self._output, self._errors)).strip()


def _end_of(file: int, most: int) -> str:
    """The end of a file in whole lines, since half a secret would get past redaction."""
    start = max(0, os.fstat(file).st_size - most)
    said = os.pread(file, most, start).decode(errors="replace")
    return (said.partition("\n")[2] if start else said).strip()


@contextmanager
def running(command: list[str], prompt: str, workspace: Path, environment: dict[str, str]) -> Iterator[Running]:
    """Starts the command with the prompt on standard input, and ends all its processes afterwards."""
    if any("\0" in word for word in command):
        raise BlueclawError("A prompt with a NUL character cannot be an argument. Have the agent read standard input.")
    watched, lifeline = os.pipe()
    with (
        open(watched, "rb"),
        open(lifeline, "wb") as held,
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
    ):
        given.write(prompt.encode())
        given.seek(0)
        with (
            subprocess.Popen(
                [*supervised(watched, None), *command],
                stdin=given,
                stdout=output,
                stderr=errors,
                cwd=workspace,
                env=environment | {"PWD": str(workspace)},
                pass_fds=[watched],
                start_new_session=True,
            ) as process,
            held,
        ):
            yield Running(process, output.fileno(), errors.fileno())
