"""Drafts a test case from what a conversation did."""

import io
import math
from contextlib import suppress
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from blueclaw.checks.expectations import check_path
from blueclaw.config.agent import TOOL_NAMES
from blueclaw.errors import UsageError
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.sources.claude_rows import SOURCE as CLAUDE_CODE

MOST_LISTED, MOST_FIXTURE_CHARACTERS = 20, 20_000
HEADROOM = 2


def draft_spec(runs: list[Run]) -> str:
    """`runs` are the turns of one conversation, oldest first."""
    last = runs[-1]
    if not all(run.summary.goal.strip() for run in runs):
        raise UsageError(f"The record of {last.summary.run_id} holds no prompt to make a case from.")
    steps = [step for run in runs for step in run.steps]
    order = [name for name, _ in groupby(step.tool_name for step in steps if step.status != "denied")]
    prompts, costs = [_readable(run.summary.goal) for run in runs], [run.summary.total_cost for run in runs]
    fixtures, written = _files(runs)
    case: Json = {
        "name": " ".join(last.summary.goal.split())[:60],
        **({"goal": prompts[0]} if len(runs) == 1 else {"turns": prompts}),
        "files": fixtures,
        "expected_tools": list(dict.fromkeys(order)),
        "tool_order": order if 1 < len(order) <= MOST_LISTED else [],
        "expected_files": written[:MOST_LISTED],
        "max_steps": max(2, len(steps) * HEADROOM),
        "max_cost": math.ceil(sum(filter(None, costs)) * HEADROOM * 100) / 100 if all(costs) else None,
    }
    started, tools = last.started, last.started.attributes.get("tools")
    is_claude_code = last.summary.source == CLAUDE_CODE
    spec = {
        "agent": CLAUDE_CODE if is_claude_code else None,
        "model": f"{started.provider}/{started.model_id}" if started.provider and last.summary.kind != "demo" else None,
        "tools": tools if tools != list(TOOL_NAMES) else None,
        "allowlist_domains": None if is_claude_code else _domains(runs),
        "tests": [{key: value for key, value in case.items() if value}],
    }
    text, yaml = io.StringIO(), YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump({key: value for key, value in spec.items() if value}, text)
    heading = f"# Drafted from run {last.summary.run_id}. Add what the answer must say, and any other files it needs."
    return f"{heading}\n{text.getvalue()}"


def _files(runs: list[Run]) -> tuple[Json, list[str]]:
    """The files that were read whole before anything changed them, and those left written."""
    fixtures: Json = {}
    changed: dict[str, str] = {}
    for step in (step for run in runs for step in run.steps):
        with suppress(ValueError):
            if step.tool_name == "file_read" and step.status == "success" and list(step.input) == ["path"]:
                path, content = check_path(str(step.input["path"])), step.output or ""
                listed = runs[0].started.files
                if (
                    path not in changed
                    and len(content) <= MOST_FIXTURE_CHARACTERS
                    and (listed is None or path in listed)
                ):
                    fixtures.setdefault(path, _readable(content))
        changed |= {change.path: change.change for change in step.changes}
    return fixtures, [path for path, change in changed.items() if change != "deleted" and path not in fixtures]


def _domains(runs: list[Run]) -> list[str]:
    fetched = (s for run in runs for s in run.steps if s.tool_name == "http_request" and s.status == "success")
    hosts = [urlsplit(str(step.input.get("url"))).hostname for step in fetched]
    hosts += [asked.subject for run in runs for asked in run.approvals if asked.need == "domain" and asked.granted]
    return sorted(set(filter(None, hosts)))


def _readable(text: str) -> Any:
    plain = all(line.isprintable() for line in text.split("\n")) and text[:1].strip() and not text.endswith("\n\n")
    return LiteralScalarString(text) if "\n" in text and plain else text
