"""What `setup` and `verify` share: a spec's own commands, run in the sandbox."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from blueclaw.agent.sandbox.process import Finished
from blueclaw.agent.sandbox.sandbox import Sandbox
from blueclaw.agent.workarea import open_workspace
from blueclaw.errors import BlueclawError
from blueclaw.record.redaction import Redactor
from blueclaw.suite.suite import Suite

LAST_CHARACTERS = 300


@contextmanager
def sandbox_in(folder: Path, suite: Suite, key: str) -> Iterator[Sandbox]:
    """A new sandbox for the commands of the spec's `key`."""
    with (
        closing(open_workspace(suite.settings, folder, is_scratch=True)) as workspace,
        closing(Sandbox(workspace, suite.settings.config.sandbox)) as sandbox,
    ):
        if not sandbox.launcher.complete and not suite.allows("unsandboxed"):
            raise BlueclawError(f"`{key}` needs a sandbox (see `blueclaw doctor`), or `--allow unsandboxed`.")
        yield sandbox


def ending_of(finished: Finished) -> str:
    """How a command ended, in a few words."""
    return "timed out" if finished.timed_out else f"exit status {finished.exit_code}"


def failure_of(finished: Finished, redactor: Redactor) -> str | None:
    """How a command failed, with the end of its output. None if it succeeded."""
    if not (finished.exit_code or finished.timed_out):
        return None
    return f"{ending_of(finished)}: {redactor.text(finished.output).strip()[-LAST_CHARACTERS:]}"
