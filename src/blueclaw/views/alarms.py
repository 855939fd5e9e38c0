"""The alarms of many runs, as the page lists them."""

from itertools import chain
from typing import TypedDict

from blueclaw.record.findings import MARKS, by_id
from blueclaw.record.query import ANY_FINDING, Filter
from blueclaw.record.run import Audited
from blueclaw.views.audit import FindingShape, finding_shapes
from blueclaw.views.shapes import SummaryShape, summary_shape


class AlarmShape(FindingShape):
    """An alarm with its run, and the long form of its conversation's id."""

    run: SummaryShape
    conversation: str | None


class AlarmsShape(TypedDict):
    """How many alarms there are, and one page of them."""

    count: int
    alarms: list[AlarmShape]


def alarms_shape(audits: list[Audited], where: Filter, limit: int, offset: int) -> AlarmsShape:
    """Shape these runs' alarms that the filter asks for: the worst kind first, and then in the order of the runs."""
    by_mark: dict[str, list[tuple[Audited, str]]] = {mark: [] for mark in MARKS}
    for audited in audits:
        for id, finding in by_id(audited.audit.findings).items():
            is_wanted = finding.is_alarm and where.finding in (None, ANY_FINDING, finding.mark)
            if is_wanted and not (where.unacknowledged and id in audited.acks):
                by_mark.setdefault(finding.mark, []).append((audited, id))
    alarms = [*chain(*by_mark.values())]
    return {"count": len(alarms), "alarms": [_alarm_shape(*alarm) for alarm in alarms[offset : offset + limit]]}


def _alarm_shape(audited: Audited, id: str) -> AlarmShape:
    summary = audited.summary
    (finding,) = (shape for shape in finding_shapes(summary, audited.audit.findings, audited.acks) if shape["id"] == id)
    conversation = str(summary.conversation) if summary.conversation else None
    return {**finding, "run": summary_shape(summary), "conversation": conversation}
