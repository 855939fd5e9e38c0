import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from blueclaw.checks.audit import audit
from blueclaw.checks.contract import all_findings, coverage, is_failure
from blueclaw.checks.signals import SIGNALS, signals_of
from blueclaw.checks.terms import Contract
from blueclaw.record.events import CallEnded, CallStarted, Noted, RunEnded, RunStarted, Span, StepEnded, StepStarted
from blueclaw.record.fold import fold
from blueclaw.record.rules import Rules
from blueclaw.record.usage import Usage

MODEL = "claude-opus-4-6"
WHOLE = {
    "start": RunStarted(at=1, source="bot"),
    "call": CallStarted(at=2, id="c", effort="low", route="fallback", route_reason="The first was down."),
    "reply": CallEnded(at=3, id="c", model_id=MODEL, usage=Usage(5), stop_reason="tool_use"),
    "step": StepStarted(at=4, id="s", tool_name="transfer_to_human_agents"),
    "result": StepEnded(at=5, id="s", status="error", error="Nobody is in."),
    "note": Noted(at=6, id="n", name="escalation"),
    "end": RunEnded(at=7, status="success", answer="Please wait."),
}
GAPS = [
    ("tokens", "reply", {"usage": None}),
    ("latency", "reply", {"at": 2}),
    ("latency", "start", {"timed": False}),
    ("model", "reply", {"model_id": None}),
    ("effort", "call", {"effort": None}),
    ("route", "call", {"route": None}),
    ("route", "call", {"route_reason": None}),
    ("stop_reason", "reply", {"stop_reason": None}),
    ("tool_results", "result", None),
    ("tool_results", "step", None),
    ("errors", "result", {"error": None}),
    ("escalations", "note", None),
]


def run_with(**changes):
    """Each change gives an event other fields, or with None leaves it out."""
    events = [replace(e, **changes.get(name, {})) for name, e in WHOLE.items() if changes.get(name, {}) is not None]
    run = fold("id", events)
    run.audit = audit(run, [], Rules())
    return run


def missing(run):
    return [signal for signal, carried in signals_of(run).items() if not carried]


def breaches(run, **contract):
    found = all_findings(run.summary, run.audit, msgspec.convert(contract, Contract), lambda: run)
    return [(finding.subject, finding.verdict) for finding in found if finding.check == "contract"]


def test_a_whole_record_carries_every_signal():
    assert signals_of(run_with()) == dict.fromkeys(SIGNALS, True)


@pytest.mark.parametrize(("signal", "event", "change"), GAPS)
def test_each_gap_breaks_its_own_signal_and_no_other(signal, event, change):
    assert breaches(run_with(**{event: change})) == [(signal, "failed")]


@pytest.mark.parametrize(
    ("model", "has_effort"),
    [
        ("claude-sonnet-4-6", True),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", True),
        ("claude-sonnet-5", True),
        ("gpt-5.4", True),
        ("openai/o3-mini", True),
        ("claude-haiku-4-5-20251001", False),
        ("claude-sonnet-4-20250514", False),
        ("claude-3-5-sonnet-20241022", False),
        ("gpt-5-chat-latest", False),
        ("gpt-4o", False),
    ],
)
def test_effort_is_asked_only_of_a_model_that_has_one(model, has_effort):
    assert missing(run_with(call={"effort": None}, reply={"model_id": model})) == ["effort"] * has_effort


def test_what_a_turn_had_no_occasion_for_is_not_missing():
    refused = {"error": "401", "usage": None, "stop_reason": None, "model_id": None}
    assert missing(run_with(reply=refused)) == []
    assert missing(run_with(result=None, end={"status": "interrupted"})) == []
    assert missing(run_with(start={"source": "blueclaw"}, call={"effort": None}, note=None)) == []
    assert missing(run_with(call=None, reply=None)) == []
    assert signals_of(run_with(end=None, reply={"usage": None})) == {}
    assert signals_of(fold("id", [Span(at=1, end=2, id="a", name="GET /health", source="otlp")])) == {}


def test_calls_and_tools_that_were_never_recorded_are_missing():
    assert missing(run_with(call=None, reply=None, step=None, result=None, note=None)) == [
        "tokens",
        "model",
        "route",
        "stop_reason",
    ]
    again = [replace(WHOLE["call"], id="d", at=5), replace(WHOLE["reply"], id="d", at=6, stop_reason="end_turn")]
    assert missing(fold("id", [*map(WHOLE.get, ("start", "call", "reply", "end")), *again])) == ["tool_results"]


def test_any_agents_history_is_a_fixed_format():
    assert breaches(run_with(start={"source": "toy", "reader": 1}, call={"route": None})) == []


def test_a_fixed_format_is_excused_until_the_user_demands_the_signal():
    run, broken = run_with(start={"source": "claude-code"}, call={"route": None}), [("route", "failed")]
    assert breaches(run) == breaches(run, signals=["tokens"]) == breaches(run, sources={"bot": ["route"]}) == []
    assert breaches(run, signals=["route"]) == breaches(run, sources={"claude-code": ["route"]}) == broken
    assert breaches(run, signals=["route"], sources={"claude-code": []}) == []


@given(
    st.lists(st.tuples(st.sampled_from(["bot", "otlp", "codex", "chat-log"]), st.sampled_from(GAPS)), max_size=6),
    st.none() | st.lists(st.sampled_from(SIGNALS)),
)
def test_coverage_fails_exactly_where_a_run_does_and_says_what_to_do(gaps, signals):
    runs = [run_with(**{event: change, "start": {"source": source}}) for source, (_, event, change) in gaps]
    rows = coverage([(run.summary.source, run.audit) for run in runs], Contract(signals))
    broken = {(run.summary.source, signal) for run in runs for signal, _ in breaches(run, signals=signals)}
    assert {(row.source, row.signal) for row in rows if row.verdict == "failed"} == broken
    assert all(bool(row.how) == (row.carried < row.runs) for row in rows)


def test_invariants_speak_the_language_of_specs():
    invariants = [
        {"name": "alone", "forbidden_tools": ["transfer_to_human_agents"]},
        {"max_steps": 0},
        {"max_steps": 0, "source": ["another"]},
        {"expected_output_contains": ["wait"]},
        {"expected_tools": ["greet"]},
    ]
    forbidden = [("alone", "failed"), ("max_steps", "failed")]
    assert breaches(run_with(), invariants=invariants) == [*forbidden, ("expected_tools", "failed")]
    assert breaches(run_with(end={"status": "interrupted"}), invariants=invariants) == forbidden
    assert breaches(run_with(end=None), invariants=invariants) == []


def test_an_invariant_without_its_evidence_neither_passes_nor_fails():
    run = run_with(start={"timed": False}, end={"answer": None}, reply={"usage": None})
    stated = {"forbidden_output_contains": ["x"], "output_regex": ["x"], "max_cost": 1, "max_duration_s": 1}
    contract = msgspec.convert({"signals": [], "invariants": [{key: value} for key, value in stated.items()]}, Contract)
    found = [f for f in all_findings(run.summary, run.audit, contract, lambda: run) if f.check == "contract"]
    assert {finding.subject: finding.verdict for finding in found} == dict.fromkeys(stated, "cannot_tell")
    assert not any(map(is_failure, found))


def test_a_run_is_loaded_only_for_an_invariant():
    run = run_with(reply={"usage": None})
    assert any(map(is_failure, all_findings(run.summary, run.audit, Contract(), pytest.fail)))
