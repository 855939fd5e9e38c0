"""The alarms of many runs, as the page lists them."""

from blueclaw.record.findings import MARKS
from blueclaw.record.query import ANY_FINDING, Filter
from blueclaw.record.run import Audited
from blueclaw.views.audit import FindingShape, finding_shapes
from blueclaw.views.shapes import SummaryShape, summary_shape


class AlarmShape(FindingShape):
    """An alarm with its run, and the long form of its conversation's id."""

    run: SummaryShape
    conversation: str | None


def alarm_shapes(audits: list[Audited], where: Filter) -> list[AlarmShape]:
    """List these runs' alarms that the filter asks for: the worst kind first, and then in the order of the runs."""
    alarms: list[AlarmShape] = []
    for audited in audits:
        summary = audited.summary
        conversation = str(summary.conversation) if summary.conversation else None
        for finding in finding_shapes(summary, audited.audit.findings, audited.acks):
            is_wanted = finding["is_alarm"] and where.finding in (None, ANY_FINDING, finding["mark"])
            if is_wanted and not (where.unacknowledged and finding["acknowledged"]):
                alarms.append({**finding, "run": summary_shape(summary), "conversation": conversation})
    rank = {mark: place for place, mark in enumerate(MARKS)}
    return sorted(alarms, key=lambda alarm: rank.get(alarm["mark"], len(MARKS)))
