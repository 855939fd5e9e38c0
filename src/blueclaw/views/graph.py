"""`trace graph`: the steps as a tree, with each subagent's under the step that started it."""

from collections.abc import Iterator

from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.views import text
from blueclaw.views.shapes import step_shapes, summary_shape

FIELDS = ("index", "tool_name", "status", "duration_ms", "input")
MAX_DEPTH = 12


def graph_shape(run: Run) -> Json:
    root: Json = {**summary_shape(run.summary), "steps": []}
    homes: dict[int | None, tuple[list[Json], int]] = {}
    for step in step_shapes(run):
        node = {**{field: step[field] for field in FIELDS}, "steps": []}
        siblings, depth = homes.get(step["parent_step"], (root["steps"], 0))
        siblings.append(node)
        homes[step["index"]] = (node["steps"], depth + 1) if depth < MAX_DEPTH else (siblings, depth)
    return root


def graph_lines(graph: Json) -> Iterator[str]:
    yield text.paint(text.fit(graph["goal"] or graph["run_id"], text.width()), "bold")
    yield from _branches(graph["steps"], "", text.width()) if graph["steps"] else ["└── (no steps)"]


def _branches(steps: list[Json], indent: str, width: int) -> Iterator[str]:
    for step in steps:
        last = step is steps[-1]
        label = text.fit(f"{step['tool_name']} ({text.duration(step['duration_ms'])})", width - len(indent) - 8)
        detail = text.fit(text.arguments(step["input"]), width - len(indent) - text.cells(label) - 8)
        branch = "└──" if last else "├──"
        yield f"{indent}{branch} {label} {text.paint(*text.mark(step['status']))}  {text.paint(detail, 'dim')}".rstrip()
        yield from _branches(step["steps"], indent + ("    " if last else "│   "), width)
