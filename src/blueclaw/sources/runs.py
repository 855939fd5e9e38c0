"""Writes a conversation's runs for a reader, which then only has to say what each row means."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record import clock
from blueclaw.record.events import (
    CallEnded,
    CallStarted,
    Event,
    Noted,
    RunEnded,
    RunStarted,
    RunStatus,
    StepStarted,
    StepStatus,
    class_of_http_status,
)
from blueclaw.record.usage import Usage
from blueclaw.sources.base import ReadResult
from blueclaw.sources.common import NO_PROMPT
from blueclaw.sources.edits import changes_asked_for, in_folder
from blueclaw.sources.steps import error_class_of, step_ended

MOST_EARLY_EVENTS = 100


class RunWriter(Struct):
    """The present run of one conversation. It is part of a reader's state, and so of its cursor."""

    source: str
    session_id: str | None = None
    project: str | None = None
    repository: str | None = None
    branch: str | None = None
    title: str | None = None
    parent: str | None = None  # the span or step that all its work is under, if it is a subagent's
    key: str | None = None
    rank: int = 0  # 1 where the run's start and end stand only if the original, or the parent, is never found
    began: int = 0
    latest: int = 0
    status: RunStatus = "running"
    answer: str | None = None
    error: str | None = None
    reported_at: int = 0
    open_steps: dict[str, StepStarted] = {}
    early: list[Noted] = []  # from before the first prompt

    def advance(self, moment: datetime | int | None) -> int:
        """Move on to a row's time, and return it: later than the last row's, whatever the timestamps say."""
        at = clock.from_datetime(moment) if isinstance(moment, datetime) else moment or 0
        self.latest = max(self.latest + 1, clock.checked(at))
        return self.latest

    def begin(self, key: str, goal: str, result: ReadResult, copied_from: str | None = None) -> None:
        """Start a run. `copied_from` names the conversation that a fork has it from."""
        if self.key and self.status == "running":
            self.status, self.reported_at = "unfinished", self.reported_at + 1
            self.error = "The conversation went on before the run's end."
        self.report(result)
        self.key, self.began, self.rank = key, self.latest, int(bool(copied_from or self.parent))
        self.open_steps = {}
        self.stand("running")
        started = RunStarted(
            at=self.began,
            part=self.session_id or "",
            rank=self.rank,
            source=self.source,
            goal=goal,
            session_id=copied_from or self.session_id,
            project=self.project,
            repository=self.repository,
            branch=self.branch,
        )
        result.add(key, started, *self.early)
        self.early = []
        self.retitle(self.title, result)

    def retitle(self, title: str | None, result: ReadResult) -> None:
        """Give the conversation a title."""
        self.title = title
        if title and self.key and not self.rank:
            result.add(
                self.key,
                RunStarted(at=self.latest, part=f"title:{title[:80]}", rank=2, source=self.source, title=title),
            )

    def add(self, result: ReadResult, *events: Event) -> None:
        """Add events to the present run. Where a file begins in mid-run, that has no prompt."""
        if self.key is None:
            self.begin(f"{self.source}:{self.session_id}:{self.latest}", NO_PROMPT, result)
        result.add(str(self.key), *events)

    def note(self, id: str, name: str, message: str, result: ReadResult) -> None:
        """Keep text that begins no run."""
        note = Noted(at=self.latest, id=id, name=name, message=message)
        if self.key:
            result.add(self.key, note)
        elif len(self.early) < MOST_EARLY_EVENTS:
            self.early.append(note)

    def call(self, ended: CallEnded, began: int, result: ReadResult, **about: Any) -> None:
        """Record a model call. `about` has more fields of `CallStarted`."""
        about.setdefault("parent", self.parent)
        started = CallStarted(at=min(max(began, self.began), ended.at), id=ended.id, shared=ended.shared, **about)
        self.add(result, started, ended)

    def fail(self, id: str, message: str, status: int | None, result: ReadResult, **about: Any) -> None:
        """Record a call that the API refused. The run has failed, unless more of it follows."""
        error_class = class_of_http_status(status) if status else error_class_of(message)
        about.setdefault("usage", Usage())
        self.call(
            CallEnded(at=self.latest, id=id, error=message, error_class=error_class, **about), self.latest, result
        )
        self.stand("error", error=message)

    def start_step(self, step: StepStarted, result: ReadResult) -> None:
        """Record a tool call."""
        self.open_steps[step.id] = replace(step, parent=step.parent or self.parent)
        self.add(result, self.open_steps[step.id])

    def end_step(self, id: str, status: StepStatus, output: str | None, result: ReadResult, **more: Any) -> None:
        """Record a step's outcome. An edit's changes come from its input, with the `diff` and `is_new` given here."""
        step, diff, is_new = self.open_steps.pop(id, None), more.pop("diff", None), more.pop("is_new", False)
        if step and step.kind == "edit" and status == "success":
            changes = changes_asked_for(step.input, is_new)
            if diff and len(changes) == 1 and not is_new:
                changes = (replace(changes[0], diff=diff),)
            more["changes"] = in_folder(changes, self.project)
        self.add(result, step_ended(more.pop("at", self.latest), id, status, output, **more))

    def stand(self, status: RunStatus, answer: str | None = None, error: str | None = None) -> None:
        """Say how the run stands now."""
        self.status, self.answer, self.error, self.reported_at = status, answer, error, self.latest

    def report(self, result: ReadResult) -> None:
        """Write how the run stands. A later report takes its place."""
        if self.key:
            ended = RunEnded(
                at=self.reported_at,
                part=f"{self.rank}:{self.reported_at}:{self.status != 'running':d}",
                rank=self.rank,
                status=self.status,
                answer=self.answer or None,
                error=self.error,
            )
            result.add(self.key, ended)
