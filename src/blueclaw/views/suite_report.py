"""A test report as TAP, JUnit XML or Markdown. Whatever a goal or an answer holds stays text."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from xml.etree import ElementTree

from msgspec.structs import replace

from blueclaw.analysis.suite_results import CaseReport, Comparison, Interval, Measure, SuiteReport
from blueclaw.checks.unmet import Unmet
from blueclaw.record.messages import Json
from blueclaw.views import text
from blueclaw.views.export import code, fenced

MOST_FAILURES = 10
NAME_COLUMNS = 300
MEASURES: dict[Measure, tuple[str, Callable[[float], str]]] = {
    "pass_rate": ("pass rate", text.percent),
    "cost": ("cost", text.money),
    "duration_s": ("time", lambda seconds: text.duration(seconds * 1000)),
}
NOT_XML = re.compile("[\ufffe\uffff]")


def totals(report: SuiteReport) -> str:
    """One line: the verdicts, the cost and the time."""
    words = {
        "pass": "passed",
        "fail": "failed",
        "inconclusive": "inconclusive",
        "error": "in error",
        "unfinished": "unfinished",
    }
    counts = [f"{count} {words[verdict]}" for verdict, count in report.summary.items() if count]
    return text.joined(
        [
            ", ".join(counts),
            "worse than the baseline" if report.regressions else None,
            text.money(report.cost, report.known_cost),
            text.duration(report.duration_s * 1000),
        ]
    )


def tally(case: CaseReport) -> str | None:
    """How a case with several runs came to its verdict."""
    if not case.interval:
        return None
    low, high = case.interval
    said = f"{case.passes}/{case.runs} passed, 95% interval {low:.2f} to {high:.2f}, threshold {case.threshold:g}"
    if case.verdict == "inconclusive":
        more = case.runs_to_decide
        said += f"; at this rate {more:,} runs would decide" if more else "; at this rate more runs would not decide"
    elif case.runs < case.planned_runs and case.verdict in ("pass", "fail"):
        said += f"; the other {case.planned_runs - case.runs} could not change that"
    return said


def against_baseline(case: CaseReport) -> list[str]:
    """A line for each measure that was compared."""
    return ["not in the baseline"] if case.baseline is None else _compared(case.baseline or {})


def _compared(comparisons: dict[Measure, Comparison]) -> list[str]:
    lines = []
    for measure, found in comparisons.items():
        name, shown = MEASURES[measure]
        lines.append(f"{name} {shown(found.before)} -> {shown(found.after)}: {found.change}")
    return lines


def _about_the_whole(report: SuiteReport) -> list[str]:
    """The suite against its baseline, and the table of models."""
    lines = [f"The suite: {line}" for line in _compared(report.baseline or {})]
    if rows := model_rows(report):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines


def model_rows(report: SuiteReport) -> list[list[str]]:
    """The table that compares models, with its header. It is empty for a single model."""

    def cell(measure: Measure, value: float | None, interval: Interval | None) -> str:
        shown = MEASURES[measure][1]
        if value is None:
            return "unknown"
        return f"{shown(value)} ({shown(interval[0])} to {shown(interval[1])})" if interval else shown(value)

    rows = [
        [
            _clean(text.fit(one.model, NAME_COLUMNS)),
            f"{one.passes}/{one.runs}",
            cell("pass_rate", one.pass_rate, one.interval),
            cell("cost", one.cost, one.cost_interval),
            cell("duration_s", one.duration_s, one.duration_interval),
        ]
        for one in report.models
    ]
    return [["Model", "Passed", "Pass rate (95%)", "Cost a run (95%)", "Time a run (95%)"], *rows] if rows[1:] else []


def _tests(report: SuiteReport) -> list[CaseReport]:
    """The cases, under names that tell specs and models apart, and one more if the suite as a whole has failed."""
    has_specs, has_models = len({case.spec for case in report.cases}) > 1, len(report.models) > 1
    tests = []
    for case in report.cases:
        name = text.fit(case.name, NAME_COLUMNS)
        name = f"{case.spec}: {name}" if has_specs else name
        name = f"{name} [{case.model}]" if has_models else name
        tests.append(replace(case, name=_clean(text.fit(name, 2 * NAME_COLUMNS))))
    if report.regressions:
        worse = _compared(
            {name: found for name, found in (report.baseline or {}).items() if name in report.regressions}
        )
        failures = [Unmet("baseline", "no worse than the baseline, case by case", line) for line in worse]
        passes, runs = sum(case.passes for case in tests), sum(case.runs for case in tests)
        whole = replace(tests[0], name="the suite as a whole", verdict="fail", failures=failures, error=None)
        whole = replace(whole, passes=passes, runs=runs, interval=None, cost=report.cost, duration_s=0)
        tests.append(replace(whole, notes=[], trials=[], baseline={}))
    return tests


def _failures(case: CaseReport) -> list[Json]:
    keys = ("check", "expected", "actual", "steps", "run_id", "hint")
    return [
        {key: getattr(failure, key) for key in keys if getattr(failure, key)}
        for failure in case.failures[:MOST_FAILURES]
    ]


def _details(case: CaseReport) -> str:
    blocks = [tally(case), case.error, *case.notes, *against_baseline(case)]
    blocks += [f"run_id: {trial.run_id}" for trial in case.trials if trial.error and trial.run_id]
    blocks += [
        "\n".join(f"{key}: {text.plain(value)}" for key, value in failure.items()) for failure in _failures(case)
    ]
    return "\n\n".join(filter(None, blocks))


def tap(report: SuiteReport) -> str:
    """The report in the Test Anything Protocol."""
    tests = _tests(report)
    lines = ["TAP version 13", f"1..{len(tests)}"]
    for number, case in enumerate(tests, 1):
        fine, name = case.verdict in ("pass", "inconclusive"), re.sub(r"[\\#]", r"\\\g<0>", case.name)
        directive = f" # INCONCLUSIVE {tally(case)}" if case.verdict == "inconclusive" else ""
        lines.append(f"{'ok' if fine else 'not ok'} {number} - {name}{directive}")
        if case.verdict != "pass" and (case.failures or case.error):
            lines += ["  ---", *(f"  {line}" for line in _diagnostics(case)), "  ..."]
        lines += [f"# {text.fit(note, NAME_COLUMNS)}" for note in (*case.notes, *against_baseline(case))]
    lines += [f"# {line}" for line in _about_the_whole(report)]
    return "\n".join(lines) + "\n"


def _diagnostics(case: CaseReport) -> Iterator[str]:
    """The plain part of YAML that every TAP reader knows: nested keys, and strings in double quotes."""

    def quoted(value: object) -> str:
        return json.dumps(_clean(text.plain(value)), ensure_ascii=False)

    errored = next((trial.run_id for trial in case.trials if trial.error), None)
    facts = {"verdict": case.verdict, "runs": tally(case), "error": case.error, "run_id": errored}
    yield from (f"{key}: {quoted(value)}" for key, value in facts.items() if value)
    if case.failures:
        yield "failures:"
    for failure in _failures(case):
        yield from (
            f"  {'-' if n == 0 else ' '} {key}: {quoted(value)}" for n, (key, value) in enumerate(failure.items())
        )


def junit(report: SuiteReport) -> str:
    """The report as JUnit XML."""
    tests = _tests(report)
    summary = Counter(case.verdict for case in tests)
    counts = {
        "tests": str(len(tests)),
        "failures": str(summary["fail"]),
        "errors": str(summary["error"] + summary["unfinished"]),
        "time": str(report.duration_s),
    }
    root, spec = ElementTree.Element("testsuites", counts), _clean(report.spec)
    # Jenkins's schema allows `skipped` here, but not on the root.
    suite = ElementTree.SubElement(root, "testsuite", {"name": spec, **counts}, skipped=str(summary["inconclusive"]))
    for case in tests:
        element = ElementTree.SubElement(
            suite, "testcase", name=case.name, classname=_clean(case.spec), time=str(case.duration_s)
        )
        tag = {"pass": "system-out", "fail": "failure", "inconclusive": "skipped"}.get(case.verdict, "error")
        if details := _clean(_details(case)):
            child = ElementTree.SubElement(element, tag)
            child.text = details
            if tag != "system-out":
                child.set("message", _clean(text.fit(_headline(case), NAME_COLUMNS)))
    if about := _about_the_whole(report):
        ElementTree.SubElement(suite, "system-out").text = "\n".join(about)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _headline(case: CaseReport) -> str:
    if case.verdict == "inconclusive":
        return f"INCONCLUSIVE {tally(case)}"
    return str(case.error or "{0.check}: expected {0.expected}; actual: {0.actual}".format(case.failures[0]))


def markdown(report: SuiteReport) -> str:
    """The report as Markdown, for a pull request or a job's summary."""
    tests = _tests(report)
    rows = [
        [
            str(number),
            code(case.name),
            case.verdict,
            f"{case.passes}/{case.runs}",
            text.money(case.cost),
            text.duration(case.duration_s * 1000),
        ]
        for number, case in enumerate(tests, 1)
    ]
    blocks = [f"# {code(report.spec)}", totals(report)]
    blocks += [f"The suite: {line}" for line in _compared(report.baseline or {})]
    if models := model_rows(report):
        blocks.append(_markdown_table(models[0], [[code(model), *rest] for model, *rest in models[1:]]))
    blocks.append(_markdown_table(["#", "Case", "Verdict", "Passed", "Cost", "Time"], rows))
    for number, case in enumerate(tests, 1):
        if details := _details(case):
            blocks += [f"## {number}. {code(case.name)}: {case.verdict}", fenced(details)]
    return "\n\n".join(blocks) + "\n"


def _markdown_table(header: list[str], rows: list[list[str]]) -> str:
    escaped = ([cell.replace("|", "\\|") for cell in row] for row in (header, ["---"] * len(header), *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in escaped)


def _clean(content: str) -> str:
    return NOT_XML.sub("\ufffd", text.safe(content))
