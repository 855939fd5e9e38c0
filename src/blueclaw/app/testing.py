"""Runs test specs: from their files to a report."""

from __future__ import annotations

import fnmatch
import shlex
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from blueclaw.agent.models.connect import MissingKey, connect
from blueclaw.analysis.suite_results import SuiteReport
from blueclaw.config import trust
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError, Warn
from blueclaw.providers.price_list import todays_rates
from blueclaw.record.events import OWN_SOURCE
from blueclaw.store.store import Store
from blueclaw.suite.baseline import Baseline, compare
from blueclaw.suite.fixtures import find_fixture
from blueclaw.suite.other_agent import OtherAgent, Receive
from blueclaw.suite.recording_files import Recordings
from blueclaw.suite.report import case_report, model_reports, summary_of
from blueclaw.suite.runner import Runner, SuiteOptions
from blueclaw.suite.spec import Spec
from blueclaw.suite.suite import Suite


def suite_of(
    settings: Settings,
    path: Path,
    models: list[ModelName],
    pattern: str | None,
    allow: tuple[str, ...],
    receive: Receive,
    live: bool,
) -> Suite:
    """Reads and checks a spec. `models` take the place of its own, and `live` says that its programs will start."""
    spec = Spec(path)
    untrusted = trust.untrusted(settings.home, path.resolve(), spec.sensitive)
    if live:
        _insist_on_trust(settings, spec, [program for program in untrusted if program.name != "setup"])
    numbers = _chosen(spec, pattern)
    for key in ("fixture", "verify_fixture"):
        for number in {getattr(spec.cases[n], key): n for n in numbers}.values():
            find_fixture(spec, number, key)
    chosen: list[ModelName | None] = [*dict.fromkeys(models or map(ModelName.parse, spec.models))]
    redactor = settings.redactor()
    return Suite(
        spec=spec,
        numbers=numbers,
        models=chosen or [None if spec.agent else settings.config.model.name],
        settings=_with_tools_of(spec, settings),
        allow=allow,
        setup_is_trusted=all(setting.name != "setup" for setting in untrusted),
        agent=OtherAgent(shlex.split(spec.agent), path.absolute().parent, receive) if spec.agent else None,
        recordings=Recordings(path, spec.cases, redactor.text),
        redactor=redactor,
    )


def _insist_on_trust(settings: Settings, spec: Spec, programs: list[trust.Sensitive]) -> None:
    if spec.tools is None and not spec.agent:
        settings.insist_on("tools")
    for program in programs:
        raise UsageError(
            f"{spec.path} names {program.value}, which {program.effect}. If that is what you want, run "
            f"`blueclaw trust {spec.path}` (in CI, set {trust.TRUST_VARIABLE}=1)."
        )


def _with_tools_of(spec: Spec, settings: Settings) -> Settings:
    config = settings.config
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
    return [
        number
        for number, case in enumerate(spec.cases)
        if any(fnmatch.fnmatchcase(words.casefold(), wanted) for words in (case.title, *case.prompts))
    ]


def check_ready(suite: Suite, store: Store, options: SuiteOptions, warn: Warn) -> None:
    """Says before the first run what would be wrong with every run."""
    if suite.agent:
        suite.agent.check_installed()
    if options.replay:
        return
    cases, prices = [suite.spec.cases[n] for n in suite.numbers], store.price_book(str(suite.settings.project))
    judges = [suite.judge_of(case) for case in cases if case.rubric]
    for model in dict.fromkeys([*([] if suite.agent else filter(None, suite.models)), *judges]):
        with suppress(MissingKey):  # each case reports that, so that there is a report
            connect(suite.settings, model)
        if todays_rates(prices, *model):
            continue
        unpriced, fix = f"No price is known for {model}", "Set it under `prices` in blueclaw.yaml."
        if options.budget is not None:
            raise UsageError(f"{unpriced}, so --budget could not stop it. {fix}")
        limits_cost = model in suite.models and any(case.max_cost is not None for case in cases)
        warn(f"{unpriced}, so {'max_cost cannot pass' if limits_cost else 'no cost limit can stop it'}. {fix}")


def run_suites(runner: Runner, suites: list[Suite], replayed: bool, baseline: Baseline | None) -> SuiteReport:
    """Runs every chosen case, and returns the report, redacted."""
    started, redact = time.monotonic(), suites[0].redactor
    results = runner.run(suites)
    cause = runner.stop.cause
    cases = redact([case_report(result, cause.reason if cause else None) for result in results])
    whole = compare(cases, baseline, replayed) if baseline else None
    models = {case.model for case in cases}
    costs = [cost for case in cases for trial in case.trials for cost in (trial.cost, trial.judge_cost)]
    report = SuiteReport(
        spec=", ".join(suite.spec.name for suite in suites),
        agent=redact.text(", ".join(dict.fromkeys(suite.spec.agent or OWN_SOURCE for suite in suites))),
        model=models.pop() if len(models) == 1 else None,
        replayed=replayed,
        interrupted=bool(cause and cause.status == "interrupted"),
        cost=None if None in costs else round(runner.spent, 10),
        known_cost=round(runner.spent, 10),
        duration_s=round(time.monotonic() - started, 3),
        summary=summary_of(cases),
        models=model_reports(cases),
        cases=cases,
    )
    return report if whole is None else replace(report, baseline=whole)
