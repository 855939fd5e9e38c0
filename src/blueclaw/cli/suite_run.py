"""Runs a spec for `blueclaw test`, with progress on stderr."""

import shlex
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from blueclaw.agent.models.connect import MissingKey, connect
from blueclaw.cli.opening import open_store
from blueclaw.cli.setup import warn_untrusted
from blueclaw.cli.turns import stoppable
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.messages import Json
from blueclaw.store.store import Store
from blueclaw.suite.baseline import Baseline, compare
from blueclaw.suite.other_agent import OtherAgent
from blueclaw.suite.report import case_shape, report_shape
from blueclaw.suite.runner import CaseResult, Plan, Runner
from blueclaw.suite.spec import Spec
from blueclaw.suite.trial import Trial
from blueclaw.views import text
from blueclaw.views.output import note, warn
from blueclaw.views.suite_report import totals


def run_suite(
    settings: Settings, spec: Spec, numbers: list[int], model: ModelName | None, earlier: Baseline | None, choices: Json
) -> Json:
    warn_untrusted([setting for setting in settings.pending if setting.name != "tools"])
    agent = _other_agent(settings, spec, model)
    store, started = open_store(settings), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="blueclaw-test-", ignore_cleanup_errors=True) as scratch:
        folder = Path(tempfile.mkdtemp(prefix="blueclaw-test-") if choices["keep"] else scratch).resolve()
        plan = Plan(model=model or settings.config.model.name, agent=agent, folder=folder, **choices)
        _check_model(settings, store, plan, any(spec.cases[n].max_cost is not None for n in numbers))
        runner = Runner(settings, store, spec, plan, lambda result, trial: _progress(store, result, trial))
        with stoppable(runner.stop):
            results = runner.run(numbers)
    cause = runner.stop.cause
    cases = store.redactor([case_shape(result, cause.reason if cause else None) for result in results])
    if earlier:
        compare(cases, earlier, plan.replay)
    report = report_shape(
        cases,
        spec=str(spec.path).encode(errors="replace").decode(),
        agent=store.redactor.text(spec.agent or OWN_SOURCE),
        model=None if agent and not model else str(plan.model),
        replayed=plan.replay,
        interrupted=bool(cause and cause.status == "interrupted"),
        cost=None if any(case["cost"] is None for case in cases) else round(runner.spent, 10),
        known_cost=round(runner.spent, 10),
        duration_s=round(time.monotonic() - started, 3),
    )
    if plan.keep:
        note(f"The workspaces are in {folder}")
    if plan.record:
        note(f"The recordings are in {runner.recordings.folder}")
        for unused in runner.recordings.unclaimed():
            note(f"  No case uses {unused.name} now, so it can be deleted.", "dim")
    note(text.joined([totals(report), cause.reason if cause else None]), "bold")
    return report


def _other_agent(settings: Settings, spec: Spec, model: ModelName | None) -> OtherAgent | None:
    if not spec.agent:
        return None
    from blueclaw.server.running import in_thread

    agent = OtherAgent(
        shlex.split(spec.agent),
        spec.path.absolute().parent,
        model.model_id if model else None,
        partial(in_thread, settings),
    )
    agent.check_installed()
    return agent


def _check_model(settings: Settings, store: Store, plan: Plan, limits_cost: bool) -> None:
    """Says before the first run what would be wrong with every run."""
    if plan.replay or plan.agent:
        return
    with suppress(MissingKey):  # each case reports that, so that there is a report
        connect(settings, plan.model)
    if store.price_book(str(settings.project)).todays_rates(*plan.model):
        return
    unpriced, fix = f"No price is known for {plan.model}", "Set it under `prices` in blueclaw.yaml."
    if plan.budget is not None:
        raise UsageError(f"{unpriced}, so --budget could not stop it. {fix}")
    warn(f"{unpriced}, so {'max_cost cannot pass' if limits_cost else 'no cost limit can stop it'}. {fix}")


def _progress(store: Store, result: CaseResult, trial: Trial) -> None:
    if not trial.stopped:
        sign, style = text.mark("success" if trial.passed else "error")
        run = f"run {len(result.trials)}/{result.planned}" if result.planned > 1 else None
        why = trial.error or ", ".join(dict.fromkeys(failure.check for failure in trial.failures))
        title = text.fit(store.redactor.text(result.case.title), 50)
        note(
            f"{sign} {text.joined([title, run, text.duration(trial.duration_s * 1000), store.redactor.text(why)])}",
            style,
        )
