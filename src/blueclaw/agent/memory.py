"""CONTEXT.md: what the agent remembers about a workspace, beside what a person wrote there."""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from blueclaw.agent.instructions import for_prompt, read_text_file
from blueclaw.agent.workspace import Workspace
from blueclaw.atomic import write_keeping_mode
from blueclaw.errors import UsageError
from blueclaw.record.query import Filter
from blueclaw.record.redaction import PLACEHOLDER
from blueclaw.store import memories
from blueclaw.store.recent_goals import goal_line
from blueclaw.store.store import Store

MEMORY_FILE = "CONTEXT.md"
MAX_NOTES = 60
RECENT_RUNS = 3
WORTH_REMEMBERING = re.compile(
    r"\b(remember|memori[sz]e|forget|from now on|in (the )?future|next time|keep in mind|note that|my name is"
    r"|call me|(i|we) (always|never|prefer|use|like)|(always|never) (use|run|write|answer|reply))\b",
    re.I,
)


def recent_runs(store: Store, project: str, before: int | None = None) -> dict[str, str]:
    """Return a line for the prompt on each of the project's latest runs, by the run's id."""
    runs = store.summaries(Filter(own=True, kind="work", begun_in=project, before=before), RECENT_RUNS)
    return {run.run_id: f"{goal_line(run.goal)}{run.status})" for run in runs}


class Memory:
    """A workspace's notes. Those on a git repository are kept in the data folder, unless `in_repository` is set."""

    def __init__(self, store: Store, workspace: Workspace, in_repository: bool = False) -> None:
        self._store, self._workspace, self._key = store, workspace, str(workspace.root)
        self._is_outside = workspace.is_users_repository and not in_repository
        self.path = workspace.root / MEMORY_FILE
        if self._is_outside:
            digest = hashlib.sha256(os.fsencode(workspace.root)).hexdigest()[:12]
            self.path = workspace.data_home / "memory" / f"{workspace.root.name}-{digest}" / MEMORY_FILE

    def for_prompt(self) -> str:
        """Return the notes as a model is shown them."""
        return for_prompt(self.read().encode(errors="surrogateescape"))

    def read(self) -> str:
        """Return the notes, and keep as a version whatever a person has changed."""
        with self._locked() as text:
            return text

    def versions(self) -> list[memories.Version]:
        """List every version, oldest first."""
        self.read()
        return memories.versions(self._store, self._key)

    def apply(self, add: list[str], forget: list[str], run_id: str | None = None) -> None:
        """Add and drop notes in the file as it is now, not as the model saw it. Only the agent's own lines can go."""
        with self._locked() as text:
            own = self._own_lines()
            lines = [line for line in text.splitlines(True) if not (line.strip() in own and line.strip() in forget)]
            present = {line.strip() for line in lines}
            new = [n for n in dict.fromkeys(map(self._store.redactor.text, add)) if n not in present]
            new = [note for note in new if not PLACEHOLDER.search(note)]
            notes = [line for line in lines if line.strip() in own]
            for oldest in notes[: max(0, len(notes) + len(new) - MAX_NOTES)]:
                lines.remove(oldest)
            newline = "\r\n" if "\r\n" in text else "\n"
            if new and lines and not lines[-1].endswith(("\n", "\r")):
                lines[-1] += newline
            if (updated := "".join([*lines, *(note + newline for note in new)])) != text:
                self._write(updated, "agent", run_id)

    def restore(self, number: int) -> None:
        """Bring a version back. Versions are stored redacted, so lines with a secret stay as the file has them."""
        with self._locked() as text:
            version = next((v for v in memories.versions(self._store, self._key) if v.version == number), None)
            if version is None:
                raise UsageError(f"There is no version {number}. `blueclaw memory log` lists them.")
            redact = self._store.redactor.text
            if version.text == redact(text):
                return
            exact = {redact(line): line for line in text.splitlines() if redact(line) != line}
            lines = [exact.pop(line, line) for line in version.text.splitlines()] + list(exact.values())
            restored = "".join(f"{line}\n" for line in lines)
            self._write(version.text if lines == version.text.splitlines() else restored, "restore")

    def _own_lines(self) -> set[str]:
        own: set[str] = set()
        before: list[str] = []
        for version in memories.versions(self._store, self._key):
            lines = [line.strip() for line in version.text.splitlines()]
            added = set(lines) - set(before)
            own = own | added if version.author == "agent" else own - added
            own -= {line for line in own if lines.count(line) > 1}  # a person has written it too
            before = lines
        return own

    def _write(self, text: str, author: memories.Author, run_id: str | None = None) -> None:
        path = self.path if self._is_outside else self._workspace.resolve(str(self.path), write=True, quickly=True)
        write_keeping_mode(path, text.encode(errors="surrogateescape"))
        memories.keep(self._store, self._key, text, author, run_id)

    def _text(self) -> str:
        """Bytes that are not UTF-8 come through as surrogates, so that writing them back changes nothing."""
        if self._is_outside and not self.path.parent.exists() and self._own_lines():
            # The notes were begun in the workspace itself.
            write_keeping_mode(self.path, read_text_file(self._workspace, self._workspace.root / MEMORY_FILE))
        data = read_text_file(None if self._is_outside else self._workspace, self.path)
        if b"\0" in data:
            raise UsageError(f"{self.path} is not UTF-8 text. Save it as UTF-8.")
        return data.decode(errors="surrogateescape")

    @contextmanager
    def _locked(self) -> Iterator[str]:
        folder = os.open(self._workspace.root, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            text = self._text()
            memories.keep(self._store, self._key, text, "person")
            yield text
        finally:
            os.close(folder)
