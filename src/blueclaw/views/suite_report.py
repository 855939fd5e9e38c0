"""A test report as TAP, JUnit XML or Markdown. Whatever a goal or an answer holds stays text."""

import json
import re
from collections.abc import Callable, Iterator
from xml.etree import ElementTree

from blueclaw.record.messages import Json
from blueclaw.views import text
from blueclaw.views.export import code, fenced

MOST_FAILURES = 10
NAME_COLUMNS = 300
MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "pass_rate": ("pass rate", text.percent),
    "cost": ("cost", text.money),
    "duration_s": ("time", lambda seconds: text.duration(seconds * 1000)),
}
NOT_XML = re.compile("[\ufffe\uffff]")


def totals(report: Json) -> str:
    words = {
        "pass": "passed",
        "fail": "failed",
        "inconclusive": "inconclusive",
        "error": "in error",
        "unfinished": "unfinished",
    }
    counts = [f"{count} {words[verdict]}" for verdict, count in report["summary"].items() if count]
    return text.joined(
        [
            ", ".join(counts),
            text.money(report["cost"], report["known_cost"]),
            text.duration(report["duration_s"] * 1000),
        ]
    )


def tally(case: Json) -> str | None:
    """How a case with several runs came to its verdict."""
    if not case["interval"]:
        return None
    low, high = case["interval"]
    said = (
        f"{case['passes']}/{case['runs']} passed, 95% interval {low:.2f} to {high:.2f}, threshold {case['threshold']:g}"
    )
    if case["verdict"] == "inconclusive":
        more = case["runs_to_decide"]
        said += f"; at this rate {more:,} runs would decide" if more else "; at this rate more runs would not decide"
    elif case["runs"] < case["planned_runs"] and case["verdict"] in ("pass", "fail"):
        said += f"; the other {case['planned_runs'] - case['runs']} could not change that"
    return said


def against_baseline(case: Json) -> list[str]:
    if "baseline" not in case:
        return []
    if case["baseline"] is None:
        return ["not in the baseline"]
    lines = []
    for measure, found in case["baseline"].items():
        name, shown = MEASURES[measure]
        lines.append(f"{name} {shown(found['before'])} -> {shown(found['after'])}: {found['change']}")
    return lines


def _failures(case: Json) -> list[Json]:
    keys = ("check", "expected", "actual", "steps", "run_id", "hint")
    return [{key: failure[key] for key in keys if failure.get(key)} for failure in case["failures"][:MOST_FAILURES]]


def _details(case: Json) -> str:
    blocks = [tally(case), case["error"], *case["notes"], *against_baseline(case)]
    blocks += [f"run_id: {trial['run_id']}" for trial in case["trials"] if trial["error"] and trial["run_id"]]
    blocks += [
        "\n".join(f"{key}: {text.plain(value)}" for key, value in failure.items()) for failure in _failures(case)
    ]
    return "\n\n".join(filter(None, blocks))


def tap(report: Json) -> str:
    lines = ["TAP version 13", f"1..{len(report['cases'])}"]
    for number, case in enumerate(report["cases"], 1):
        fine, name = case["verdict"] in ("pass", "inconclusive"), re.sub(r"[\\#]", r"\\\g<0>", _name(case))
        directive = f" # INCONCLUSIVE {tally(case)}" if case["verdict"] == "inconclusive" else ""
        lines.append(f"{'ok' if fine else 'not ok'} {number} - {name}{directive}")
        if case["verdict"] != "pass" and (case["failures"] or case["error"]):
            lines += ["  ---", *(f"  {line}" for line in _diagnostics(case)), "  ..."]
        lines += [f"# {text.fit(note, NAME_COLUMNS)}" for note in (*case["notes"], *against_baseline(case))]
    return "\n".join(lines) + "\n"


def _diagnostics(case: Json) -> Iterator[str]:
    """The plain part of YAML that every TAP reader knows: nested keys, and strings in double quotes."""

    def quoted(value: object) -> str:
        return json.dumps(_clean(text.plain(value)), ensure_ascii=False)

    errored = next((trial["run_id"] for trial in case["trials"] if trial["error"]), None)
    facts = {"verdict": case["verdict"], "runs": tally(case), "error": case["error"], "run_id": errored}
    yield from (f"{key}: {quoted(value)}" for key, value in facts.items() if value)
    if case["failures"]:
        yield "failures:"
    for failure in _failures(case):
        yield from (
            f"  {'-' if n == 0 else ' '} {key}: {quoted(value)}" for n, (key, value) in enumerate(failure.items())
        )


def junit(report: Json) -> str:
    summary = report["summary"]
    counts = {
        "tests": str(len(report["cases"])),
        "failures": str(summary["fail"]),
        "errors": str(summary["error"] + summary["unfinished"]),
        "time": str(report["duration_s"]),
    }
    root, spec = ElementTree.Element("testsuites", counts), _clean(report["spec"])
    # Jenkins's schema allows `skipped` here, but not on the root.
    suite = ElementTree.SubElement(root, "testsuite", {"name": spec, **counts}, skipped=str(summary["inconclusive"]))
    for case in report["cases"]:
        element = ElementTree.SubElement(
            suite, "testcase", name=_name(case), classname=spec, time=str(case["duration_s"])
        )
        tag = {"pass": "system-out", "fail": "failure", "inconclusive": "skipped"}.get(case["verdict"], "error")
        if details := _clean(_details(case)):
            child = ElementTree.SubElement(element, tag)
            child.text = details
            if tag != "system-out":
                child.set("message", _clean(text.fit(_headline(case), NAME_COLUMNS)))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _headline(case: Json) -> str:
    if case["verdict"] == "inconclusive":
        return f"INCONCLUSIVE {tally(case)}"
    return str(case["error"] or "{check}: expected {expected}; actual: {actual}".format(**case["failures"][0]))


def markdown(report: Json) -> str:
    rows = [
        [
            str(number),
            code(case["name"]).replace("|", "\\|"),
            case["verdict"],
            f"{case['passes']}/{case['runs']}",
            text.money(case["cost"]),
            text.duration(case["duration_s"] * 1000),
        ]
        for number, case in enumerate(report["cases"], 1)
    ]
    table = [["#", "Case", "Verdict", "Passed", "Cost", "Time"], ["---"] * 6, *rows]
    blocks = [f"# {code(report['spec'])}", totals(report), "\n".join(f"| {' | '.join(row)} |" for row in table)]
    for number, case in enumerate(report["cases"], 1):
        if details := _details(case):
            blocks += [f"## {number}. {code(case['name'])}: {case['verdict']}", fenced(details)]
    return "\n\n".join(blocks) + "\n"


def _name(case: Json) -> str:
    return _clean(text.fit(case["name"], NAME_COLUMNS))


def _clean(content: str) -> str:
    return NOT_XML.sub("\ufffd", text.safe(content))
