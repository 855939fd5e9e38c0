import msgspec
import pytest
from msgspec.structs import replace

from blueclaw.checks.assertions import Evidence, check
from blueclaw.checks.expectations import Expectations
from blueclaw.record.fold import fold
from tests.support.records import run_events, shell_step

RUN = fold(
    "id",
    run_events(
        steps=[
            ("web_search", {"query": "a"}, ""),
            shell_step("make test", "no", "exit"),
            ("http_request", {"url": "u"}, ""),
            ("file_write", {}, ""),
        ]
    ),
)
RUN.steps[2].status = "denied"
EVIDENCE = Evidence([RUN], ["It is 21°C in TOKYO. Café"], {"a.txt": "Use DJANGO\r\nnow", "folder": None}, 0.02)


def failed(evidence=EVIDENCE, **expected):
    return [finding.check for finding in check(msgspec.convert(expected, Expectations), evidence)]


@pytest.mark.parametrize(
    ("name", "holds", "fails"),
    [
        ("expected_tools", ["shell_command", "web_search"], ["http_request"]),
        ("forbidden_tools", ["pdf_read"], ["http_request"]),
        ("tool_order", ["web_search", "file_write"], ["shell_command", "web_search"]),
        ("tool_order", ["web_search"], ["web_search", "web_search"]),
        ("max_steps", 4, 3),
        ("max_cost", 0.02, 0.019),
        ("max_duration_s", 0.7, 0.69),
        ("expected_files", ["a.txt", "folder"], ["b.txt"]),
        ("expected_file_contains", {"a.txt": ["django\nNOW"]}, {"a.txt": ["Flask"]}),
        ("expected_file_contains", {"a.txt": []}, {"folder": ["x"]}),
        ("expected_output_contains", ["tokyo", "cafe\u0301"], ["Osaka"]),
        ("forbidden_output_contains", ["Osaka"], ["tokyo"]),
        ("output_regex", [r"\d+°C"], ["tokyo"]),
        ("forbidden_output_regex", ["tokyo"], [r"\d"]),
        (
            "expected_calls",
            [{"tool": "shell_command", "args": {"command": "^make"}, "status": "error"}],
            [{"tool": "shell_command", "status": "success"}],
        ),
        ("expected_calls", [{"tool": "http_request", "status": "denied"}], [{"tool": "http_request"}]),
        (
            "expected_calls",
            [{"tool": "web_search", "args": {"query": "a"}}],
            [{"tool": "web_search", "args": {"other": "."}}],
        ),
    ],
)
def test_each_assertion_can_hold_and_fail(name, holds, fails):
    assert (failed(**{name: holds}), failed(**{name: fails})) == ([], [name])


def test_missing_evidence_is_no_pass():
    assert failed(replace(EVIDENCE, cost=None), max_cost=100) == ["max_cost"]
    assert failed(replace(EVIDENCE, answers=["[REDACTED:key]"]), forbidden_output_contains=["sk-"]) == [
        "forbidden_output_contains"
    ]


def test_a_pattern_that_runs_away_is_no_pass(monkeypatch):
    monkeypatch.setattr("blueclaw.checks.assertions.PATTERN_SECONDS", 0.05)
    assert failed(replace(EVIDENCE, answers=["a" * 200 + "!"]), forbidden_output_regex=["^(a|aa)+$"]) == [
        "forbidden_output_regex"
    ]


def test_a_run_that_did_not_succeed_fails_with_no_assertion():
    assert failed(replace(EVIDENCE, runs=[fold("id", run_events()[:-1], gone=True)])) == ["status"]
