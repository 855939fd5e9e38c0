"""Stand-ins for running agents: a live process, and the files and hook calls that a real one makes."""

import json
import os
import shutil
import subprocess
import time
import uuid
from pathlib import Path

from blueclaw import processes
from blueclaw.glance import hook_settings
from blueclaw.record import clock
from tests.support.helpers import eventually
from tests.support.transcripts import Claude, lines


def sleeper(folder, name="claude"):
    """A command that waits, under an agent's name."""
    if not (folder / name).exists():
        (folder / name).symlink_to(shutil.which("sleep"))
    return [str(folder / name), "3600"]


class StandIn:
    """A Claude Code conversation."""

    def __init__(self, claude_folder, data, pid, cwd="/code/app", session_id=None):
        self.folder, self.data, self.pid, self.cwd = Path(claude_folder), data, pid, cwd
        self.id = session_id or str(uuid.uuid4())
        self.birth = eventually(lambda: processes.find(pid)).birth
        self.started = clock.now() - 3600 * clock.SECOND
        self.history, self._written = Claude(self.id, self.started, cwd=cwd), 0
        self.transcript = self.folder / "projects" / "project" / f"{self.id}.jsonl"
        self.entry = self.folder / "sessions" / f"{pid}.json"
        for folder in (self.transcript.parent, self.entry.parent):
            folder.mkdir(parents=True, exist_ok=True)

    def register(self, status, ago=0, **more):
        fields = {"pid": self.pid, "sessionId": self.id, "cwd": self.cwd, "procStart": self.birth, "status": status}
        times = {"startedAt": self.started // 1000, "statusUpdatedAt": int((time.time() - ago) * 1000)}
        self.entry.write_text(json.dumps({**fields, **times, "version": "2.1.358", **more}))
        return self

    def write(self):
        """Appends what has been added to `history`."""
        with self.transcript.open("ab") as file:
            file.write(lines(self.history.rows[self._written :]))
        self._written = len(self.history.rows)
        return self

    def answer(self, prompt, answer):
        self.history.at = max(self.history.at, clock.now() - 2 * clock.SECOND) if self._written else self.history.at
        self.history.user(prompt).reply(f"{self.id}-{len(self.history.rows)}", answer, stop="end_turn")
        return self.write().register("idle")

    def payload(self, event, **fields):
        about = {"session_id": self.id, "transcript_path": str(self.transcript), "cwd": self.cwd}
        return json.dumps({**about, "hook_event_name": event, **fields}).encode()

    def hook(self, event, **fields):
        run_hook(self.data, self.payload(event, **fields), CLAUDE_PID=str(self.pid))
        return self

    def age(self, seconds):
        """As if its files had last been written that long ago."""
        self.started -= seconds * clock.SECOND
        for path in (self.transcript, self.entry):
            if path.exists():
                os.utime(path, (time.time() - seconds,) * 2)


def run_hook(data, payload, shell="sh", before="", **variables):
    """As Claude Code runs it. It must take all its input, print nothing and succeed."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [shell, "-c", before + hook_settings.watch_command(data)]
    with subprocess.Popen(command, env={"PATH": os.defpath, **variables}, **pipes) as hook:
        hook.stdin.write(payload)
        hook.stdin.flush()
        assert (*hook.communicate(), hook.returncode) == (b"", b"", 0)
