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
from blueclaw.config.agent import PROVIDERS, TOOL_NAMES
from blueclaw.errors import UsageError
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.sources.registry import source_named

MOST_LISTED = 20
HEADROOM = 2


def draft_spec(runs: list[Run], files: dict[str, str], fixture: str | None) -> str:
    """A spec for the turns of one conversation, oldest first, which begins from these files or that folder."""
    last = runs[-1]
    if not all(run.summary.goal.strip() for run in runs):
        raise UsageError(f"The record of {last.summary.run_id} holds no prompt to make a case from.")
    steps = [step for run in runs for step in run.steps]
    order = [name for name, _ in groupby(step.tool_name for step in steps if step.status != "denied")]
    prompts, costs = [_readable(run.summary.goal) for run in runs], [run.summary.total_cost for run in runs]
    case: Json = {
        "name": " ".join(last.summary.goal.split())[:60],
        **({"goal": prompts[0]} if len(runs) == 1 else {"turns": prompts}),
        "fixture": fixture,
        "files": {_file_key(name): _readable(content) for name, content in files.items()},
        "expected_tools": list(dict.fromkeys(order)),
        "tool_order": order if 1 < len(order) <= MOST_LISTED else [],
        "expected_files": _created_files(runs)[:MOST_LISTED],
        "max_steps": max(2, len(steps) * HEADROOM),
        "max_cost": math.ceil(sum(filter(None, costs)) * HEADROOM * 100) / 100 if all(costs) else None,
    }
    started, tools = last.started, last.started.attributes.get("tools")
    preset = source_named(last.summary.source)
    spec = {
        "agent": preset.name if preset else None,
        "model": f"{started.provider}/{started.model_id}"
        if started.provider in PROVIDERS and last.summary.kind != "demo"
        else None,
        "tools": tools if tools != list(TOOL_NAMES) else None,
        "allowlist_domains": None if preset else _domains(runs),
        "tests": [{key: value for key, value in case.items() if value}],
    }
    text, yaml = io.StringIO(), YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump({key: value for key, value in spec.items() if value}, text)
    heading = f"# Drafted from run {last.summary.run_id}. Add what the answer must say."
    return f"{heading}\n{text.getvalue()}"


def _file_key(name: str) -> str:
    return name if "." in name or "/" in name else f"./{name}"  # so that it cannot be taken for an assertion


def _created_files(runs: list[Run]) -> list[str]:
    """The files that the conversation made and left."""
    created: dict[str, bool] = {}
    for run in runs:
        root = f"{run.started.workspace or run.summary.project}/"
        for change in (change for step in run.steps for change in step.changes):
            with suppress(ValueError):  # outside the workspace
                path = check_path(change.path.removeprefix(root))
                is_new = created.get(path, change.change == "created")
                created[path] = is_new and change.change != "deleted"
    return [path for path, is_new in created.items() if is_new]


def _domains(runs: list[Run]) -> list[str]:
    fetched = (s for run in runs for s in run.steps if s.tool_name == "http_request" and s.status == "success")
    hosts = [urlsplit(str(step.input.get("url"))).hostname for step in fetched]
    hosts += [asked.subject for run in runs for asked in run.approvals if asked.need == "domain" and asked.granted]
    return sorted(set(filter(None, hosts)))


def _readable(text: str) -> Any:
    plain = all(line.isprintable() for line in text.split("\n")) and text[:1].strip() and not text.endswith("\n\n")
    return LiteralScalarString(text) if "\n" in text and plain else text
