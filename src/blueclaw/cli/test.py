"""`blueclaw test`."""

from __future__ import annotations

import fnmatch
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import allow_option, json_option, model_option
from blueclaw.config import trust
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings, load_settings
from blueclaw.errors import UsageError
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.messages import Json
from blueclaw.record.query import Filter
from blueclaw.views import text
from blueclaw.views.output import leave, show_json, warn, write_result

if TYPE_CHECKING:
    from blueclaw.suite.spec import Spec

FORMAT_OF_SUFFIX = {".xml": "junit", ".json": "json", ".md": "markdown"}
FORMATS = ("tap", *FORMAT_OF_SUFFIX.values())
A_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("path", metavar="SPEC", required=False, type=A_FILE)
@model_option
@click.option("-k", "pattern", metavar="PATTERN", help="Only cases with this in the name or goal; * is a wildcard.")
@click.option("-j", "--jobs", type=click.IntRange(1, 64), default=8, metavar="N", help="Runs at once (8).")
@click.option(
    "-f", "--format", "form", type=click.Choice(FORMATS, False), help="TAP, unless FILE's ending says otherwise."
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write the report here."
)
@click.option(
    "--budget", type=click.FloatRange(0, 1e9, min_open=True), metavar="DOLLARS", help="Stop once this is spent."
)
@click.option("--strict", is_flag=True, help="Exit with 1 for an inconclusive case too.")
@click.option("--record", is_flag=True, help="Save each case's run beside the spec.")
@click.option("--replay", is_flag=True, help="Play the saved runs: no key, no network.")
@click.option("--baseline", type=A_FILE, metavar="REPORT.json", help="Compare with an earlier report.")
@click.option("--keep-workspace", "keep", is_flag=True, help="Leave each run's folder, with its result.json.")
@allow_option
@click.option("--dry-run", is_flag=True, help="Check the spec, and call no model.")
@click.option("--from-trace", metavar="ID", help="Draft a case from a recorded run.")
@click.option("--schema", is_flag=True, help="Print the spec's JSON Schema.")
@json_option
def test(
    path: Path | None,
    model: ModelName | None,
    pattern: str | None,
    form: str | None,
    output: Path | None,
    strict: bool,
    baseline: Path | None,
    dry_run: bool,
    from_trace: str | None,
    schema: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Run the regression tests in a YAML spec.

    \b
    Examples:
      blueclaw test spec.yaml
      blueclaw test spec.yaml --record
      blueclaw test spec.yaml --replay -f junit -o results.xml
    """
    from blueclaw.suite.spec import Spec, json_schema

    if schema:
        return write_result(text.as_json(json_schema()) + "\n", output)
    if from_trace:
        return _draft(from_trace, output or path)
    if path is None:
        raise UsageError("Name a spec, as in: blueclaw test spec.yaml")
    if choices["record"] and choices["replay"]:
        raise UsageError("Choose one of --record and --replay.")
    if output and (output.resolve() == path.resolve() or not os.access(output.parent, os.W_OK)):
        raise UsageError(f"The report cannot go to {output}: it is the spec, or its folder is missing or read-only.")
    spec = Spec(path)
    if spec.agent and (choices["record"] or choices["replay"]):
        raise UsageError("--record and --replay are for blueclaw's own agent, and this spec names another.")
    settings = _settings_for(spec, live=not (choices["replay"] or dry_run))
    numbers = _chosen(spec, pattern)
    for number in () if choices["replay"] else numbers:
        for warning in spec.warnings(number, settings.config.tools):
            warn(warning)
    model = model or (ModelName.parse(spec.model) if spec.model else None)
    from blueclaw.suite.baseline import read_baseline

    earlier = read_baseline(baseline) if baseline else None
    form = "json" if as_json else form or FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "tap")
    if dry_run:
        return _describe(spec, numbers, model or (None if spec.agent else settings.config.model.name), form)
    from blueclaw.cli.suite_run import run_suite

    report = run_suite(settings, spec, numbers, model, earlier, choices)
    write_result(_rendered(report, form), output)
    failing = {"fail", "error", "unfinished", *["inconclusive"] * strict}
    leave(130 if report["interrupted"] else int(any(report["summary"][verdict] for verdict in failing)))


def _settings_for(spec: Spec, live: bool) -> Settings:
    settings = load_settings()
    config = settings.config
    if live and spec.tools is None and not spec.agent:
        settings.insist_on("tools")
    for program in trust.untrusted(settings.home, spec.path.resolve(), spec.sensitive):
        if live:
            raise UsageError(
                f"{spec.path} names {program.value}, which {program.effect}. If that is what you want, run "
                f"`blueclaw trust {spec.path}` (in CI, set {trust.TRUST_VARIABLE}=1)."
            )
    # A replay starts no server, so those that wait for consent still count as the case's tools.
    unstarted = [setting.value for setting in settings.pending if setting.name == "tools"]
    config = replace(
        config,
        tools=[*config.tools, *unstarted] if spec.tools is None else spec.tools,
        allowlist_domains=[*config.allowlist_domains, *spec.allowlist_domains],
        model=replace(config.model, fallback=[]),  # another model's run would say nothing about this one
    )
    return replace(settings, config=config)


def _chosen(spec: Spec, pattern: str | None) -> list[int]:
    wanted = f"*{(pattern or '').casefold().replace('[', '[[]')}*"
    numbers = [
        number
        for number, case in enumerate(spec.cases)
        if any(fnmatch.fnmatchcase(words.casefold(), wanted) for words in (case.title, *case.prompts))
    ]
    if not numbers:
        raise UsageError(f"No case in {spec.path} has {pattern!r} in its name or goal.")
    return numbers


def _describe(spec: Spec, numbers: list[int], model: ModelName | None, form: str) -> None:
    cases: list[Json] = [{"name": spec.cases[n].title, "planned_runs": spec.cases[n].runs} for n in numbers]
    runs = sum(case["planned_runs"] for case in cases)
    if form == "json":
        show_json(
            {"spec": str(spec.path), "agent": spec.agent or OWN_SOURCE, "model": model and str(model), "cases": cases}
        )
    else:
        subject = f" of {spec.agent}" * bool(spec.agent) + f" on {model}" * bool(model)
        click.echo(
            text.safe(f"{spec.path} is valid: {text.count(len(cases), 'case')}, {text.count(runs, 'run')}{subject}.")
        )


def _rendered(report: Json, form: str) -> str:
    from blueclaw.views import suite_report

    writers = {"tap": suite_report.tap, "junit": suite_report.junit, "markdown": suite_report.markdown}
    return text.as_json(report) + "\n" if form == "json" else writers[form](report)


def _draft(reference: str, output: Path | None) -> None:
    from blueclaw.suite.from_trace import draft_spec

    if output and output.exists():
        raise UsageError(f"{output} exists, and was left as it is. Leave it out to print the case.")
    store = open_store()
    run = store.run(reference)
    session = run.summary.session_id
    before = store.summaries(Filter(session=session, before=run.summary.start)) if session else []
    write_result(draft_spec([*(store.run(turn.run_id) for turn in reversed(before)), run]), output)
