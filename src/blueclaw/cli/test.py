"""`blueclaw test`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import allow_option, json_option, model_name
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import load_settings
from blueclaw.errors import UsageError
from blueclaw.record.events import OWN_SOURCE
from blueclaw.views import text
from blueclaw.views.output import leave, note, show_json, warn, write_result

if TYPE_CHECKING:
    from blueclaw.analysis.suite_results import SuiteReport
    from blueclaw.suite.suite import Suite

FORMAT_OF_SUFFIX = {".xml": "junit", ".json": "json", ".md": "markdown"}
FORMATS = ("tap", *FORMAT_OF_SUFFIX.values())
A_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("paths", metavar="[SPEC]...", nargs=-1, type=A_FILE)
@click.option(
    "-m",
    "--model",
    "models",
    type=model_name,
    multiple=True,
    metavar="PROVIDER/ID",
    help="The model. Repeat to compare.",
)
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
    paths: tuple[Path, ...],
    models: tuple[ModelName, ...],
    allow: tuple[str, ...],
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
    """Run the regression tests in YAML specs.

    \b
    Examples:
      blueclaw test spec.yaml
      blueclaw test spec.yaml --record
      blueclaw test spec.yaml -m anthropic/claude-haiku-4-5 -m openai/gpt-4.1-mini
      blueclaw test spec.yaml --replay -f junit -o results.xml
    """
    if schema:
        from blueclaw.suite.spec import json_schema

        return write_result(text.as_json(json_schema()) + "\n", output)
    if from_trace:
        return _draft(from_trace, output or next(iter(paths), None))
    if not paths:
        raise UsageError("Name a spec, as in: blueclaw test spec.yaml")
    if choices["record"] and choices["replay"]:
        raise UsageError("Choose one of --record and --replay.")
    specs = {path.resolve(): path for path in paths}
    if output and (output.resolve() in specs or not os.access(output.parent, os.W_OK)):
        raise UsageError(f"The report cannot go to {output}: it is the spec, or its folder is missing or read-only.")
    from blueclaw.app.testing import suite_of
    from blueclaw.cli.suite_run import receiver, run_with_progress
    from blueclaw.suite.baseline import read_baseline

    settings, live = load_settings(), not (choices["replay"] or dry_run)
    suites = [suite_of(settings, path, [*models], pattern, allow, receiver(settings), live) for path in specs.values()]
    suites = [suite for suite in suites if suite.numbers]
    if not suites:
        raise UsageError(f"No case in {', '.join(map(str, paths))} has {pattern!r} in its name or goal.")
    for suite in suites:
        if suite.agent and (choices["record"] or choices["replay"]):
            raise UsageError(
                f"--record and --replay are for blueclaw's own agent, and {suite.spec.name} names another."
            )
        numbers = [] if choices["replay"] else suite.numbers
        for warning in dict.fromkeys(
            one for n in numbers for one in suite.spec.warnings(n, suite.settings.config.tools)
        ):
            warn(warning)
    earlier = read_baseline(baseline) if baseline else None
    form = "json" if as_json else form or FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "tap")
    if dry_run:
        return _describe(suites, form)
    report = run_with_progress(settings, suites, earlier, choices)
    write_result(_rendered(report, form), output)
    leave(_exit_status(report, strict))


def _exit_status(report: SuiteReport, strict: bool) -> int:
    if report.interrupted:
        return 130
    accepted = {"pass"} if strict else {"pass", "inconclusive"}
    return 1 if report.regressions or any(case.verdict not in accepted for case in report.cases) else 0


def _describe(suites: list[Suite], form: str) -> None:
    """Says what would run."""
    cases = [
        {
            "name": suite.spec.cases[number].title,
            "spec": suite.spec.name,
            "model": model and str(model),
            "planned_runs": suite.spec.cases[number].runs,
        }
        for suite in suites
        for number in suite.numbers
        for model in suite.models
    ]
    if form == "json":
        models, agents = {case["model"] for case in cases}, dict.fromkeys(s.spec.agent or OWN_SOURCE for s in suites)
        about = {"spec": ", ".join(suite.spec.name for suite in suites), "agent": ", ".join(agents)}
        return show_json({**about, "model": models.pop() if len(models) == 1 else None, "cases": cases})
    for suite in suites:
        runs = sum(suite.spec.cases[number].runs for number in suite.numbers) * len(suite.models)
        said = f"{suite.spec.name} is valid: {text.count(len(suite.numbers), 'case')}, {text.count(runs, 'run')}"
        if suite.agent:
            said += f" of {suite.spec.agent}"
        if any(suite.models):
            said += f" on {', '.join(map(str, suite.models))}"
        click.echo(text.safe(f"{said}."))


def _rendered(report: SuiteReport, form: str) -> str:
    from blueclaw.views import suite_report

    writers = {"tap": suite_report.tap, "junit": suite_report.junit, "markdown": suite_report.markdown}
    return text.as_json(report) + "\n" if form == "json" else writers[form](report)


def _draft(reference: str, output: Path | None) -> None:
    from blueclaw.app.drafting import draft_case

    if output and output.exists():
        raise UsageError(f"{output} exists, and was left as it is. Leave it out to print the case.")
    settings = load_settings()
    draft = draft_case(open_store(settings, forwarding=False, current=True), settings, reference, output, warn)
    write_result(draft.spec, output)
    if draft.fixture:
        note(f"The files as they were before the run are in {draft.fixture}")
