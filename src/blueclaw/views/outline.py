"""A run without its large bodies, which is what the page loads first."""

from blueclaw.checks.terms import Contract
from blueclaw.record.run import Run
from blueclaw.views.shapes import OverviewShape, WaitShape, overview_shape, wait_shape
from blueclaw.views.timeline import TimelineShape, timeline_shape


class OutlineShape(OverviewShape, TimelineShape):
    """`trace show`, with the rows of `trace timeline` in place of its steps and model calls."""

    is_bare: bool  # pushed without its content
    waiting_for: WaitShape | None
    changed_files: int


def outline_shape(run: Run, contract: Contract) -> OutlineShape:
    """Shape a run for the page."""
    return {
        **overview_shape(run, contract),
        **timeline_shape(run),
        "is_bare": run.is_bare,
        "waiting_for": wait_shape(run),
        "changed_files": len({change.path for step in run.steps for change in step.changes}),
    }
