"""`trace graph`: the steps as a tree, with each subagent's under the step that started it."""

from collections.abc import Iterator
from typing import TypedDict

from blueclaw.record.events import StepStatus
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.views import text
from blueclaw.views.shapes import SummaryShape, summary_shape, whole_milliseconds
from blueclaw.views.step_detail import step_detail

MAX_DEPTH = 12


class NodeShape(TypedDict):
    """A step, and the steps of the subagent that it started."""

    index: int
    tool_name: str
    status: StepStatus
    duration_ms: int | None
    input: Json
    detail: str
    steps: list["NodeShape"]


class GraphShape(SummaryShape):
    """A run and its tree of steps."""

    steps: list[NodeShape]


def graph_shape(run: Run) -> GraphShape:
    """Shape a run's steps as a tree."""
    root: GraphShape = {**summary_shape(run.summary), "steps": []}
    children_of: dict[str | None, tuple[list[NodeShape], int]] = {}
    for step in run.steps:
        node = NodeShape(
            index=step.index,
            tool_name=step.tool_name,
            status=step.status,
            duration_ms=whole_milliseconds(step.duration),
            input=step.input,
            detail=step_detail(step, run),
            steps=[],
        )
        siblings, depth = children_of.get(step.parent, (root["steps"], 0))
        siblings.append(node)
        children_of[step.id] = (node["steps"], depth + 1) if depth < MAX_DEPTH else (siblings, depth)
    return root


def graph_lines(graph: GraphShape) -> Iterator[str]:
    """Draw the tree for the terminal."""
    yield text.paint(text.fit(graph["goal"] or graph["run_id"], text.width()), "bold")
    yield from _branches(graph["steps"], "", text.width()) if graph["steps"] else ["└── (no steps)"]


def _branches(steps: list[NodeShape], indent: str, width: int) -> Iterator[str]:
    for step in steps:
        last = step is steps[-1]
        label = text.fit(f"{step['tool_name']} ({text.duration(step['duration_ms'])})", width - len(indent) - 8)
        detail = text.fit(step["detail"], width - len(indent) - text.cells(label) - 8)
        branch = "└──" if last else "├──"
        yield f"{indent}{branch} {label} {text.paint(*text.mark(step['status']))}  {text.paint(detail, 'dim')}".rstrip()
        yield from _branches(step["steps"], indent + ("    " if last else "│   "), width)
