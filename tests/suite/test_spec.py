import jsonschema
import pytest
from ruamel.yaml import YAML

from blueclaw.errors import UsageError
from blueclaw.suite.spec import Spec, json_schema

FULL = """\
model: anthropic/claude-haiku-4-5-20251001
allowlist_domains: wttr.in
defaults: {runs: 5, max_cost: 0.05, forbidden_tools: http_request, files: {a.txt: A}}
tests:
  - goal: count
    expected_output_contains: [0, no, 1.10]
    expected_file_contains: {./out.txt: Django}
    expected_calls: [web_search, {tool: shell_command, args: {command: ls}, status: success}]
    verify: test -f out.txt
  - name: second
    turns: [one, two]
    runs: 1
    max_cost: null
    forbidden_tools: []
    files: {b/c.txt: C}
"""


def load(folder, content):
    (folder / "spec.yaml").write_text(content)
    return Spec(folder / "spec.yaml")


def test_shorthands_and_defaults(tmp_path):
    first, second = load(tmp_path, FULL).cases
    assert (first.expected_output_contains, first.expected_file_contains) == (
        ["0", "no", "1.10"],
        {"out.txt": ["Django"]},
    )
    assert (first.runs, first.max_cost, first.forbidden_tools, first.threshold) == (5, 0.05, ["http_request"], 0.85)
    assert (second.runs, second.max_cost, second.forbidden_tools) == (1, None, [])
    assert (second.prompts, second.files) == (["one", "two"], {"a.txt": "A", "b/c.txt": "C"})


def test_vars_make_a_case_for_each_choice(tmp_path):
    cases = load(
        tmp_path,
        """
vars: {tone: [dry, warm]}
tests:
  - goal: Weather in {{city}}, in {{ unit }}
    vars: [{city: Oslo, unit: [C, F], code: 'NO'}, {city: Lima, unit: C, code: PE}]
    files: {"{{code}}.html": "{{ jinja }}", ./setup: ""}
  - goal: Be {{tone}}
  - goal: plain
""",
    ).cases
    assert [case.title for case in cases] == [
        "Weather in Oslo, in C (code=NO)",
        "Weather in Oslo, in F (code=NO)",
        "Weather in Lima, in C (code=PE)",
        "Be dry",
        "Be warm",
        "plain",
    ]
    assert (cases[2].goal, cases[2].files) == ("Weather in Lima, in C", {"PE.html": "{{ jinja }}", "setup": ""})


def test_the_schema_takes_what_the_reader_takes():
    validator = jsonschema.Draft202012Validator(json_schema())
    validator.validate(YAML(typ="safe").load(FULL))
    for wrong in ({"goal": "a", "max_step": 1}, {"goal": "a", "threshold": 2}, {"runs": 1}):
        assert not validator.is_valid({"tests": [wrong]})


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("expected_tool: a", "'expected_tools'"),
        ("goal: again", "repeats line 2"),
        ("output_regex: 'a('", "not a regular expression"),
        ("threshold: 85", "at most 1"),
        ("runs: 0", "at least 1"),
        ("expected_files: ../x", "inside the workspace"),
        ("files: {/etc/x: a}", "inside the workspace"),
        ("files: {a: x, a/b: y}", "both a file and"),
        ("expected_file_contains: {~/x: a}", "inside the workspace"),
        ("expected_output_contains: ''", "empty"),
        ("expected_output_contains:", "empty"),
        ("forbidden_tools: a\n    tool_order: [a]", "both expected and forbidden"),
        ("files: {a: x, expected_output_contains: done}", "indented under files"),
        ("files: {a: x, expected_output_contain: done}", "indented under files"),
        ("files: {a: x, expected_tools: [file_read]}", "indented under files"),
        ("verify_files: {verify: sh test.sh}", "indented under verify_files"),
        ("vars: {city: [Oslo]}", r"no \{\{city\}\} to fill"),
        ("vars: {name: ../x}\n    expected_files: '{{name}}'", "inside the workspace"),
        ("vars: [{x: 1}, {y: 2}]\n    verify: '{{x}} {{y}}'", "lacks a value"),
        ("unchanged:", "empty"),
        ("max_steps: 1\n    expected_tools: [a, b]", "take 2 steps"),
        ("forbidden_output_contains: OK\n    expected_output_contains: Tokyo", "part of the expected"),
    ],
)
def test_a_bad_case_is_named_by_file_and_line(tmp_path, line, complaint):
    with pytest.raises(UsageError, match=f"spec.yaml:3: .*{complaint}"):
        load(tmp_path, f"tests:\n  - goal: a\n    {line}\n")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "needs the key 'tests'"),
        ("tests: []", "no tests"),
        ("tests:\n- runs: 2", "no prompt"),
        ("tests: [{name: a, goal: b}, {name: a, goal: c}]", "also named"),
    ],
)
def test_a_bad_suite(tmp_path, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        load(tmp_path, content)


def test_warnings(tmp_path):
    spec = load(
        tmp_path,
        "tests:\n- {goal: a, runs: 21, forbidden_tools: shell, expected_tools: pdf_read}\n- {goal: b, runs: 22}"
        "\n- {goal: c, expected_tools: skill}",
    )
    hopeless, not_offered, misspelt = spec.warnings(0, ["shell"])
    assert "needs 22 runs" in hopeless and "pdf_read" in not_offered and "'shell_command'" in misspelt
    assert spec.warnings(1, ["shell"]) == spec.warnings(2, ["shell"]) == []
