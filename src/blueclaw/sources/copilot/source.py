"""Where GitHub Copilot CLI keeps its history."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.record.clock import SECOND
from blueclaw.record.messages import Json
from blueclaw.sources.base import Model, folder_from, unless_chosen
from blueclaw.sources.jsonl import JsonLinesSource, LineReader

if TYPE_CHECKING:
    from blueclaw.sources.live import LiveConversation

SOURCE = "copilot"


class Copilot(JsonLinesSource):
    """A folder a conversation, with one file of events that its subagents share."""

    name, title = SOURCE, "Copilot CLI"
    project_files = ("AGENTS.md", ".github/copilot-instructions.md", ".github/instructions", ".github/skills")

    def roots(self) -> list[Path]:
        return [folder_from("COPILOT_HOME", "~/.copilot") / "session-state"]

    def files(self) -> Iterator[str]:
        # The folders also hold the agent's own files. Older versions have a file in place of each folder.
        root = os.path.abspath(self.roots()[0])
        for name in sorted(os.listdir(root)) if os.path.isdir(root) else ():
            path = f"{root}/{name}" if name.endswith(".jsonl") else f"{root}/{name}/events.jsonl"
            if os.path.lexists(path):
                yield path

    def recognises(self, path: Path, row: Json) -> bool:
        return row.get("type") in ("session.start", "session.resume") and "data" in row

    def new_reader(self, path: Path, midway: bool = False) -> LineReader:
        from blueclaw.sources.copilot.reader import CopilotEvents

        return CopilotEvents.of(path)

    def headless_command(self, prompt: str, options: list[str], model: Model | None, resume: str | None) -> list[str]:
        command = ["copilot", f"--prompt={prompt}", *([f"--resume={resume}"] if resume else [])]
        modes = ("--allow-tool", "--allow-all-tools", "--allow-all", "--yolo")
        command += unless_chosen(options, modes, ["--allow-tool=write"])
        return [*command, *(["--model", model.model_id] if model else []), *options]

    def live(self, known: Sequence[str]) -> Iterator[LiveConversation]:
        from blueclaw import processes
        from blueclaw.sources.live import LiveConversation, Registration, names_in, stamp

        root = os.path.abspath(self.roots()[0])
        if not os.path.isdir(root):
            return
        tracked = {os.path.basename(os.path.dirname(path)) for path in known}
        # To look into every folder takes long, and can find nothing new unless Copilot is running.
        for session in names_in(root) if processes.running("copilot") else tracked:
            for name in names_in(f"{root}/{session}"):
                if found := re.fullmatch(r"inuse\.(\d{1,9})\.lock", name):
                    lock, pid = f"{root}/{session}/{name}", int(found[1])
                    written, process = stamp(lock).written, processes.find(pid)
                    is_holder = process is not None and process.started < written + 2 * SECOND
                    if is_holder or session in tracked:
                        yield LiveConversation(
                            session_id=session,
                            pid=pid,
                            path=f"{root}/{session}/events.jsonl",
                            cwd=processes.working_folder(pid) if is_holder else None,
                            started=written - SECOND,
                            birth=process.birth if process and is_holder else None,
                            registration=Registration(file=lock, written=written),
                        )

    def live_paths(self) -> list[str]:
        return [str(self.roots()[0])]
