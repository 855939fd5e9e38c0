"""Holds runs to a telemetry contract."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from blueclaw.checks import plugins
from blueclaw.checks.signals import Signal
from blueclaw.checks.terms import Contract, Invariant
from blueclaw.formats import FIXED_FORMATS
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.findings import CLAIM, TAMPERING, Audit, Finding
from blueclaw.record.run import Run, Summary

CONTRACT = "contract"
# What each signal is, then how to supply it through the SDK, and on OTLP spans.
SUPPLY: dict[Signal, tuple[str, str, str]] = {
    "tokens": (
        "token counts",
        "Pass each response to `call.record()`, inside `run.model_call()`.",
        "Set gen_ai.usage.input_tokens and gen_ai.usage.output_tokens on each model call's span.",
    ),
    "latency": (
        "its duration",
        "Make each request inside `run.model_call()`.",
        "Give each model call a span that begins and ends with it.",
    ),
    "model": (
        "the model's name",
        "Name the model in `run.model_call(model)`.",
        "Set gen_ai.request.model on each model call's span.",
    ),
    "effort": (
        "the effort",
        'Pass `effort=` to `run.model_call()`: "default" if the request sets none.',
        'Set blueclaw.effort on each model call\'s span: "default" if the request sets none.',
    ),
    "route": (
        "its route, or the reason for a fallback",
        "Make each request inside `run.model_call()`, with `reason=` for a fallback.",
        "Set blueclaw.route on each model call's span, and blueclaw.route_reason on a fallback's.",
    ),
    "stop_reason": (
        "its stop reason",
        "Pass each response to `call.record()`; of a stream, the final one.",
        "Set gen_ai.response.finish_reasons on each model call's span.",
    ),
    "tool_results": (
        "A tool call is not paired with a result.",
        "Decorate each tool with `@sdk.tool`, and let it finish inside the run.",
        "Give each tool call an execute_tool span with gen_ai.tool.name.",
    ),
    "errors": (
        "Something failed with no event that says why.",
        "Let the exception pass through the `with` block, or give `reason=`.",
        "Set the span's status to error, with a message.",
    ),
    "escalations": (
        "A tool handed over to a person, with no escalation event.",
        "Call `run.escalate(reason)`.",
        "Add the span event blueclaw.escalation, with the attribute reason.",
    ),
}
OF_THE_RUN = ("tool_results", "errors", "escalations")
SELDOM_ON_SPANS = ("route", "effort", "stop_reason")  # which common OpenTelemetry libraries leave out
OTHER_ADVICE = {
    ("chat-log", "tokens"): "Keep `usage` on each assistant message.",
    ("chat-log", "model"): "Keep `model` on the log, or on each assistant message.",
    (OWN_SOURCE, "tokens"): "The model's server sent no usage. Switch that on there.",
}
# What an unfinished turn did not get to do is no breach. What it did can be.
NEED_SUCCESS = ("expected_tools", "tool_order", "expected_calls", "expected_output_contains", "output_regex")


class Coverage(Struct):
    """How many of a source's runs carry one signal."""

    source: str
    signal: str
    runs: int  # that had occasion for it
    carried: int
    verdict: Literal["met", "failed", "cannot_tell", "no_occasion"]
    how: str | None


def all_findings(summary: Summary, audit: Audit, contract: Contract, load_run: Callable[[], Run]) -> list[Finding]:
    """The audit's findings, then the contract's. The run is loaded only for an invariant or a Python check."""
    findings, source = list(audit.findings), summary.source
    if summary.status == "running":
        return findings
    missing = [name for name in contract.listed(source) if audit.signals.get(name) is False]
    findings += [_missing(name) for name in missing if _is_demanded(name, source, _is_fixed(source, audit), contract)]
    invariants = [invariant for invariant in contract.invariants if invariant.covers(source)]
    if invariants or contract.checks:
        run = load_run()
        findings += [finding for invariant in invariants for finding in _breaches(invariant, run)]
        for name in contract.checks:
            for said in plugins.breaches(name, run):
                findings.append(Finding(CONTRACT, "failed", f"{name}: {said}", subject=name, rule="python-check"))
    return findings


def is_failure(finding: Finding) -> bool:
    """Whether it makes `audit` exit with 1."""
    return finding.is_alarm and finding.check in (CLAIM, TAMPERING, CONTRACT)


def coverage(audits: Iterable[tuple[str, Audit]], contract: Contract) -> list[Coverage]:
    """Count the signals that each source carries, from each run's source and audit."""
    counts: dict[str, Counter[tuple[str, bool]]] = defaultdict(Counter)
    fixed: set[str] = set()
    for source, audit in audits:
        counts[source].update(audit.signals.items())
        if _is_fixed(source, audit):
            fixed.add(source)
    rows = []
    for source in sorted(counts):
        for signal in contract.listed(source):
            carried, missing = counts[source][signal, True], counts[source][signal, False]
            row = Coverage(source, signal, carried + missing, carried, "met" if carried else "no_occasion", None)
            if missing:
                row.verdict = "failed" if _is_demanded(signal, source, source in fixed, contract) else "cannot_tell"
                row.how = _advice(source, signal, source in fixed)
            rows.append(row)
    return rows


def _is_demanded(signal: Signal, source: str, is_fixed: bool, contract: Contract) -> bool:
    """Whether a gap is a breach. The default contract asks for nothing that the user has no ready way to supply."""
    is_excused = is_fixed or (source == "otlp" and signal in SELDOM_ON_SPANS)
    return contract.demands_of(source) or not is_excused


def _is_fixed(source: str, audit: Audit) -> bool:
    """Whether nobody can add to what the run holds, so that a gap is no breach of the default contract."""
    return audit.is_history or source in FIXED_FORMATS


def _missing(signal: Signal) -> Finding:
    what = SUPPLY[signal][0]
    message = what if signal in OF_THE_RUN else f"The record of a model call lacks {what}."
    return Finding(CONTRACT, "failed", message, subject=signal, rule="signal-missing")


def _advice(source: str, signal: Signal, is_fixed: bool) -> str:
    if (source, signal) in OTHER_ADVICE:
        return OTHER_ADVICE[source, signal]
    if source in ("chat-log", "blueclaw-pypi"):
        return "These files do not hold it. Record the agent through the SDK or OTLP."
    if is_fixed:
        return "The program did not report it. A newer version may, or its telemetry sent to `blueclaw serve`."
    if source == OWN_SOURCE:
        return "The program did not report it, and has no setting for that."
    return SUPPLY[signal][2 if source == "otlp" else 1]


def _breaches(invariant: Invariant, run: Run) -> Iterator[Finding]:
    from blueclaw.checks.assertions import Evidence, unmet_by

    for unmet in unmet_by(invariant, Evidence.of([run])):
        if run.summary.status == "success" or unmet.check not in NEED_SUCCESS:
            message = f"{invariant.title}: expected {unmet.expected}; found: {unmet.actual}"
            yield Finding(CONTRACT, unmet.verdict, message, unmet.steps, invariant.title, rule="invariant")
