"""Runs specs for `blueclaw test`, with progress on stderr."""

import tempfile
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from blueclaw.agent.sandbox.temp import remove_tree
from blueclaw.agent.stop import stoppable
from blueclaw.analysis.suite_results import SuiteReport
from blueclaw.app.testing import check_ready, run_suites
from blueclaw.cli.opening import open_store
from blueclaw.cli.setup import warn_untrusted
from blueclaw.config.settings import Settings
from blueclaw.record.messages import Json
from blueclaw.store.store import Store
from blueclaw.suite.baseline import Baseline
from blueclaw.suite.other_agent import Receive
from blueclaw.suite.runner import CaseResult, Runner, SuiteOptions
from blueclaw.suite.suite import Suite
from blueclaw.suite.trial import Trial
from blueclaw.views import text
from blueclaw.views.output import note, warn
from blueclaw.views.suite_report import totals


def run_with_progress(settings: Settings, suites: list[Suite], baseline: Baseline | None, choices: Json) -> SuiteReport:
    """Run the suites, with a line for each trial. `choices` are the fields of `SuiteOptions`."""
    warn_untrusted([setting for setting in settings.pending if setting.name != "tools"])
    store = open_store(settings)
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="blueclaw-test-")).resolve()
        if not choices["keep"]:
            stack.callback(remove_tree, folder)
        compares = baseline is not None or any(len(suite.models) > 1 for suite in suites)
        options = SuiteOptions(folder=folder, compares=compares, **choices)
        for suite in suites:
            check_ready(suite, store, options, warn)
        runner = Runner(store, str(settings.project), options, _progress)
        with stoppable(runner.stop):
            report = run_suites(runner, suites, options.replay, baseline)
    if options.keep:
        note(f"The workspaces are in {folder}")
    for suite in suites if options.record else ():
        note(f"The recordings are in {suite.recordings.folder}")
        for unused in suite.recordings.unclaimed():
            note(f"  No case uses {unused.name} now, so it can be deleted.", "dim")
    note(text.joined([totals(report), runner.stop.cause.reason if runner.stop.cause else None]), "bold")
    return report


def receiver(settings: Settings) -> Receive:
    """Starts a server for what another agent reports. It is imported only when a spec has such an agent."""

    def receive(store: Store) -> AbstractContextManager[tuple[str, str]]:
        from blueclaw.server.running import in_thread

        return in_thread(settings, store)

    return receive


def _progress(result: CaseResult, trial: Trial) -> None:
    if trial.stopped:
        return
    redact, (sign, style) = result.suite.redactor.text, text.mark("success" if trial.passed else "error")
    model = str(result.model) if len(result.suite.models) > 1 else None
    run = f"run {len(result.trials)}/{result.planned}" if result.planned > 1 else None
    why = trial.error or ", ".join(dict.fromkeys(failure.check for failure in trial.failures))
    parts = [text.fit(redact(result.case.title), 50), model, run, text.duration(trial.duration_s * 1000), redact(why)]
    note(f"{sign} {text.joined(parts)}", style)
