"""What `run --stream` prints."""

import threading

import msgspec

from blueclaw.agent.stop import Stop
from blueclaw.config.settings import Settings
from blueclaw.record.events import Context, Event, RunStarted
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.views.output import show_json


class EventPrinter:
    """Prints a run's events as JSON Lines, redacted as the record has them."""

    def __init__(self, settings: Settings) -> None:
        self.stop = Stop()  # asked for when nobody reads the lines any more
        self._redactor = settings.redactor()
        self._run_id: str | None = None
        self._lock = threading.Lock()

    def print(self, event: Event) -> None:
        """Print an event, unless it only holds the messages of a request."""
        if isinstance(event, RunStarted):
            self._run_id = event.run_id
        if not isinstance(event, Context):
            self._print_line(msgspec.to_builtins(self._redactor(event)) | {"run_id": self._run_id})

    def print_summary(self, run: Run) -> None:
        """Print the last line, which has the totals and the audit's findings."""
        from blueclaw.views.audit import finding_shapes
        from blueclaw.views.shapes import summary_shape

        findings = finding_shapes(run.summary, run.audit.findings, run.acks)
        self._print_line({"type": "summary", **summary_shape(run.summary), "findings": findings})

    def _print_line(self, data: Json) -> None:
        with self._lock:
            try:
                show_json(data, indent=0)
            except BrokenPipeError:
                self.stop.request(reason="The program that read the events has ended.")
