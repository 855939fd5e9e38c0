"""Findings: in `audit`, in a run's own views, and in the receipt after a turn."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import TypedDict, cast

from msgspec.structs import asdict

from blueclaw.checks.contract import CONTRACT, Coverage, is_failure
from blueclaw.checks.signals import SIGNALS
from blueclaw.record.clock import iso
from blueclaw.record.events import Acknowledged
from blueclaw.record.findings import CLAIM, MARKS, TAMPERING, Finding, Role, Severity, Verdict, by_id
from blueclaw.record.run import Summary
from blueclaw.views import text

CITED_STEPS, QUOTED_CHARACTERS = 12, 400
WORST_FIRST = (*MARKS[:2], CONTRACT, *MARKS[2:])
COVERAGE_MARKS = {"met": ("✓", "green"), "failed": ("✗", "red"), "cannot_tell": ("?", "yellow")}


class CitationShape(TypedDict):
    """One step of a finding's evidence. `run_id` is null unless the step is in an earlier run."""

    step: int
    role: Role
    run_id: str | None


class AckShape(TypedDict):
    """Who marked a finding as seen, and when."""

    who: str
    note: str | None
    time: str


class FindingShape(TypedDict):
    """A finding, as `audit --json`, the API and the page have it."""

    run_id: str
    id: str
    check: str
    verdict: Verdict
    severity: Severity
    rule: str
    message: str
    steps: list[int]
    evidence: list[CitationShape]
    subject: str | None
    sentence: str | None
    evidence_run: str | None
    subagent: int | None
    source: str
    owner: str | None
    mark: str
    is_alarm: bool
    fails: bool
    acknowledged: AckShape | None


class CoverageShape(TypedDict):
    """How many of a source's runs carry one signal, and how to supply it."""

    source: str
    signal: str
    runs: int
    carried: int
    verdict: str
    how: str | None


def finding_shapes(
    summary: Summary, findings: Iterable[Finding], acks: Mapping[str, Acknowledged]
) -> list[FindingShape]:
    """Shape a run's findings. Give it all of them, since an id counts those before it."""
    return [
        {
            "run_id": summary.run_id,
            "id": id,
            "check": finding.check,
            "verdict": finding.verdict,
            "severity": "alarm" if finding.is_alarm else "note",
            "rule": finding.rule or finding.check,
            "message": finding.message,
            "evidence": [{"step": one.step, "role": one.role, "run_id": one.run_id} for one in finding.citations],
            "subagent": finding.subagent,
            "steps": list(finding.steps),
            "subject": finding.subject or None,
            "sentence": finding.sentence,
            "evidence_run": finding.evidence_run,
            "source": summary.source,
            "owner": summary.owner,
            "mark": finding.mark,
            "is_alarm": finding.is_alarm,
            "fails": is_failure(finding) and id not in acks,
            "acknowledged": _ack_shape(acks[id]) if id in acks else None,
        }
        for id, finding in by_id(findings).items()
    ]


def _ack_shape(ack: Acknowledged) -> AckShape:
    return {"who": ack.who, "note": ack.note, "time": iso(ack.at) or ""}


def style_of(mark: str) -> str:
    """The colour of an alarm's mark."""
    return "red" if mark in ("contradicted", TAMPERING, CONTRACT) else "yellow"


def marks_text(alarms: Mapping[str, int]) -> str:
    """A run's marks in colour, each with its count."""
    marks = {mark: text.safe(mark) if count == 1 else f"{text.safe(mark)} ×{count}" for mark, count in alarms.items()}
    return ", ".join(text.paint(label, style_of(mark)) for mark, label in marks.items())


def title(finding: FindingShape) -> str:
    """The word or two that head a finding."""
    if finding["verdict"] == "cannot_tell":
        return "cannot tell" if finding["check"] == CLAIM else f"cannot tell ({finding['check']})"
    return finding["mark"]


def evidence(finding: FindingShape) -> str | None:
    """The steps that a finding cites, with their roles where those differ: "step 4 (for), step 6 (outdates)"."""
    groups: dict[tuple[str, str | None], list[int]] = {}
    for one in finding["evidence"]:
        groups.setdefault((one["role"], one["run_id"]), []).append(one["step"])
    parts = []
    for (role, run_id), steps in groups.items():
        words = ["step" if len(steps) == 1 else "steps", ", ".join(map(str, steps[:CITED_STEPS]))]
        if len(steps) > CITED_STEPS:
            words.append(f"and {len(steps) - CITED_STEPS:,} more")
        if run_id:
            words.append(f"of run {run_id}")
        if len(groups) > 1:
            words.append(f"({role})")
        parts.append(" ".join(words))
    return ", ".join(parts) or None


def seen_text(finding: FindingShape) -> str | None:
    """Who marked a finding as seen, when and why."""
    if not (ack := finding["acknowledged"]):
        return None
    note = f": {ack['note']}" if ack["note"] else ""
    return f"seen by {ack['who']} on {text.local_time(ack['time'], '%Y-%m-%d')}{note}"


def finding_lines(finding: FindingShape) -> Iterator[str]:
    """A finding in a terminal: its claim, what the record shows, and its evidence."""
    heading = title(finding)
    if finding["acknowledged"]:
        sign, style = "·", "dim"
    elif finding["is_alarm"]:
        sign, style = "✗" if finding["fails"] else "!", style_of(finding["mark"])
    elif is_note(finding):
        sign, style, heading = "·", "dim", f"{heading} (note)"
    else:
        sign, style = ("✓", "green") if finding["verdict"] == "supported" else ("?", "dim")
    said = f'"{text.fit(finding["sentence"], QUOTED_CHARACTERS)}"' if finding["sentence"] else finding["message"]
    first, *rest = text.wrapped(" ".join(f"{heading}: {said}".split()), "    ", style)
    yield from (f"  {text.paint(sign, style)} {first[4:]}", *rest)
    if finding["sentence"]:
        yield from text.wrapped(" ".join(finding["message"].split()), "    ")
    rule = f"rule {finding['rule']}" if finding["is_alarm"] or is_note(finding) else None
    details = [evidence(finding), rule, finding["id"] if finding["is_alarm"] else None, seen_text(finding)]
    yield from text.wrapped(text.joined(details), "    ", "dim") if any(details) else ()


def is_note(finding: FindingShape) -> bool:
    """Whether it says something against the run, but too little for an alarm."""
    return not finding["is_alarm"] and finding["verdict"] not in ("supported", "cannot_tell")


def _rank(finding: FindingShape) -> tuple[bool, bool, int]:
    """Sorts the worst alarms first, and leaves all else in its order."""
    if not finding["is_alarm"]:
        return True, False, 0
    mark = finding["mark"]
    order = WORST_FIRST.index(mark) if mark in WORST_FIRST else len(WORST_FIRST)
    return False, bool(finding["acknowledged"]), order


def audit_lines(findings: list[FindingShape], summaries: Mapping[str, Summary], whole: bool) -> Iterator[str]:
    """List findings by run, the worst first.

    Unless `whole`, only alarms are listed, and a missing signal once for all the runs that lack it.
    """
    gaps: dict[tuple[str, str], list[str]] = {}
    listed: dict[str, list[FindingShape]] = {}
    for finding in sorted(findings, key=_rank):
        if not whole and finding["fails"] and finding["check"] == CONTRACT and finding["subject"] in SIGNALS:
            gaps.setdefault((finding["source"], finding["subject"]), []).append(finding["run_id"])
        elif whole or finding["is_alarm"]:
            listed.setdefault(finding["run_id"], []).append(finding)
    for run_id, own in listed.items():
        run = summaries[run_id]
        about = text.joined([run.source, None if run.kind == "work" else run.kind, run.owner, run.goal[:500]])
        yield f"{text.paint(text.safe(run_id), 'bold')} {text.fit(about, text.width() - len(run_id) - 1)}"
        for finding in own:
            yield from finding_lines(finding)
        yield ""
    if gaps:
        yield text.paint("Missing signals", "bold")
        for (source, signal), run_ids in sorted(gaps.items()):
            gap = f"✗ {source}: {text.count(len(run_ids), 'run')} without {signal}"
            yield from text.wrapped(text.joined([gap, f"latest {run_ids[0]}"]), "  ", "red")
        yield from (*text.wrapped("`blueclaw audit --contract` says how to supply them.", "  ", "dim"), "")
    yield from text.wrapped(text.joined([text.count(len(summaries), "run"), *_tallies(findings)]), style="bold")
    if not whole and any(map(is_note, findings)):
        yield from text.wrapped("Notes are left out. `audit ID`, `--finding` and `--json` show them.", style="dim")


def _tallies(findings: list[FindingShape]) -> Iterator[str]:
    claims = Counter(title(finding) for finding in findings if finding["check"] == CLAIM)
    others = Counter(title(finding) for finding in findings if finding["check"] != CLAIM)
    if findings:
        alarms = sum(1 for finding in findings if finding["is_alarm"])
        yield text.count(alarms, "alarm") if alarms else "no alarms"
    if claims:
        yield f"claims: {counted(claims)}"
    if others:
        yield f"findings: {counted(others)}"
    if not findings:
        yield "nothing found"
    if seen := sum(1 for finding in findings if finding["acknowledged"]):
        yield f"{seen:,} seen"


def counted(counts: Mapping[str, int]) -> str:
    """Names with their counts, the most first."""
    return ", ".join(f"{n:,} {name}" for name, n in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def coverage_shapes(rows: list[Coverage]) -> list[CoverageShape]:
    """Shape the contract's coverage."""
    return [cast(CoverageShape, asdict(row)) for row in rows]


def coverage_lines(rows: list[CoverageShape]) -> Iterator[str]:
    """The contract's coverage in a terminal, a table for each source."""
    for source, group in groupby(rows, itemgetter("source")):
        own = list(group)
        yield text.paint(text.fit(source, text.width()), "bold")
        cells: list[list[text.Cell]] = [
            [
                COVERAGE_MARKS.get(row["verdict"], ("·", "dim")),
                row["signal"],
                f"{row['carried']:,} of {text.count(row['runs'], 'run')}" if row["runs"] else ("no occasion", "dim"),
                ("cannot tell", "yellow") if row["verdict"] == "cannot_tell" else "",
            ]
            for row in own
        ]
        for row, line in zip(own, text.table([], cells, "llll", "  "), strict=True):
            yield line
            yield from text.wrapped(row["how"], "      ", "dim") if row["how"] else ()
        yield ""
