"""Reduces a run's events to one for each fact, however many reports there are of it."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from blueclaw.record.events import (
    PROCESS_GONE,
    SUBAGENT,
    Acknowledged,
    CallEnded,
    CallStarted,
    Event,
    Judged,
    Noted,
    RunEnded,
    RunStarted,
    Span,
    StepEnded,
    StepStarted,
)
from blueclaw.record.usage import Usage

E = TypeVar("E", bound=Event)
UNKNOWN_SOURCE = "unknown"
ENDINGS = (RunEnded, CallEnded, StepEnded, Acknowledged, Judged)
REMARKS = (Acknowledged, Judged)  # about the run, and no part of it
KEPT_AS_THEY_ARE = ("rank", "part", "bare", "inferred", "exit_code", "tool_time", "reported_cost")
in_order = attrgetter("at", "id", "part", "bare")


class Facts:
    """A run's events by type and id, with the reports of each fact merged."""

    def __init__(self, events: Iterable[Event], is_over: bool = False) -> None:
        """`is_over` says that no more events are expected."""
        ordered = sorted(events, key=in_order)
        self.first = next((event for event in ordered if _is_part_of_run(event)), ordered[0]).at
        self.last = next((event for event in reversed(ordered) if _is_part_of_run(event)), ordered[0]).at
        self.title = next((e.title for e in reversed(ordered) if type(e) is RunStarted and e.title), None)
        self.is_bare = False
        self._by_type: dict[type, dict[str, Any]] = defaultdict(dict)
        aliases = {event.alias: event.id for event in ordered if type(event) is CallEnded and event.alias}
        repeated: dict[tuple[type, str], dict[str, Event]] = {}
        for event in ordered:
            if event.id in aliases and isinstance(event, CallStarted | CallEnded):
                event = replace(event, id=aliases[event.id])
            first = self._by_type[type(event)].setdefault(event.id, event)
            if first is event:
                self.is_bare |= event.bare
            else:
                repeated.setdefault((type(event), event.id), {first.part: first}).setdefault(event.part, event)
        for (kind, subject), parts in repeated.items():
            self._by_type[kind][subject] = _merged(list(parts.values()))
        self._drop_inferred_steps()
        self._steps_above: dict[str, str | None] = {}
        self.started: RunStarted = self._by_type[RunStarted].get("") or self._start_from_spans()
        ended = self._by_type[RunEnded].get("") or self._end_from_spans(is_over)
        self.ended: RunEnded | None = None if ended and ended.status == "running" else ended
        if self.of(Span):
            self._drop_wrappers()

    def of(self, kind: type[E]) -> dict[str, E]:
        """By id, in order of time."""
        return self._by_type[kind]

    def step_above(self, parent: str | None) -> str | None:
        """The step that a span lies under. A subagent whose step is not known stands for itself."""
        if parent is None:
            return None
        path, step = [], None
        for node in self._ancestry(parent):
            if node in self._steps_above or node in self.of(StepStarted):
                step = self._steps_above.get(node, node)
                break
            path.append(node)
        self._steps_above.update(dict.fromkeys(path, step))
        return step or (parent if parent.startswith(SUBAGENT) else None)

    def _ancestry(self, node: str | None) -> Iterable[str]:
        spans, seen = self.of(Span), set()
        while node is not None and node not in seen:
            seen.add(node)
            yield node
            node = spans[node].parent if node in spans else None

    def _drop_inferred_steps(self) -> None:
        """Steps that were read out of a model's messages count only when whole, and when nothing else reports steps."""
        starts, ends = self.of(StepStarted), self.of(StepEnded)
        inferred = {id for reports in (starts, ends) for id, report in reports.items() if report.inferred}
        has_reported = bool(inferred) and any(not start.inferred for start in starts.values())
        for id in inferred:
            if has_reported or id not in starts or id not in ends:
                if id in starts and starts[id].inferred:
                    del starts[id]
                if id in ends and ends[id].inferred:
                    del ends[id]

    def _drop_wrappers(self) -> None:
        """A span around calls repeats their usage. A call under a tool is a subagent's, and repeats nothing."""
        spans, passed = self.of(Span), set()
        for call in [call for call in self.of(CallEnded).values() if call.usage and call.id in spans]:
            for node in self._ancestry(spans[call.id].parent):
                if node in passed or node in self.of(StepStarted) or node == call.id:
                    break
                passed.add(node)
                start, end = self.of(CallStarted).pop(node, None), self.of(CallEnded).pop(node, None)
                # The outer span is often the one that has the route and the reply.
                if start and call.id in self.of(CallStarted):
                    self.of(CallStarted)[call.id] = _filled(self.of(CallStarted)[call.id], replace(start, parent=None))
                if end and end.reply and not call.reply and not call.error and call.id in self.of(CallEnded):
                    self.of(CallEnded)[call.id] = replace(call, reply=end.reply)

    def _describing_spans(self) -> list[Span]:
        """The spans that say something of the run as a whole."""
        return [span for span in self.of(Span).values() if span.source]

    def _start_from_spans(self) -> RunStarted:
        spans = sorted(self._describing_spans(), key=lambda span: (span.at, -(span.end or 0)))
        if not spans:
            return RunStarted(at=self.first, source=UNKNOWN_SOURCE)
        return RunStarted(
            at=self.first,
            source=spans[0].source or UNKNOWN_SOURCE,
            goal=next((span.goal for span in spans if span.goal), max(spans, key=attrgetter("is_agent")).name),
            session_id=next((span.session_id for span in spans if span.session_id), None),
        )

    def _end_from_spans(self, is_over: bool) -> RunEnded | None:
        """Spans arrive as they end, so the run is over once the root, or an agent around all the rest, is here."""
        spans = sorted(self._describing_spans(), key=lambda span: (-(span.end or 0), span.at))
        outermost = [span for span in spans if self._is_outermost(span, spans[0], is_over)]
        if not outermost:
            return None
        outer_agent = [span for span in spans if span.is_agent][:1]
        error = next((span.error for span in (*outer_agent, *outermost) if span.error), None)
        answers = sorted(
            (span for span in spans if span.answer), key=lambda span: (span.at > self.first, not span.is_agent)
        )
        answer = answers[0].answer if answers else None
        return RunEnded(
            at=spans[0].end or self.last, status="error" if error else "success", answer=answer, error=error
        )

    def _is_outermost(self, span: Span, last_to_end: Span, is_over: bool) -> bool:
        if span.parent is None:
            return True
        if span.at > self.first:
            return False
        if span.is_agent:
            return True
        if span.parent in self.of(Span):
            return False
        # Many senders do not say that a parent is remote. In the end, a span around all the others shows it.
        is_effect = span.id in self.of(CallEnded) or span.id in self.of(StepStarted)
        return span.remote_parent or (is_over and not is_effect and span.end == last_to_end.end)


def may_end_a_run(event: Event) -> bool:
    """False where the event cannot be what ends a run that is going on."""
    if isinstance(event, Span):
        return event.parent is None or event.is_agent or event.remote_parent
    return event.status != "running" if isinstance(event, RunEnded) else not _is_part_of_run(event)


def _is_part_of_run(event: Event) -> bool:
    return type(event) not in REMARKS and not (type(event) is Noted and event.name == PROCESS_GONE)


def _merged(reports: list[Any]) -> Any:
    """Of equal ranks, a beginning keeps its earliest report and an ending its latest."""
    preferred = sorted(reports[::-1] if isinstance(reports[0], ENDINGS) else reports, key=attrgetter("rank"))
    best = preferred[0]
    if isinstance(best, REMARKS):
        return best
    if isinstance(best, RunEnded | StepEnded):  # a report that was superseded has nothing to add
        preferred = [best, *(other for other in preferred if other.rank > best.rank and other.status == best.status)]
    merged = reduce(_filled, preferred)
    if not isinstance(merged, CallEnded):
        return merged
    usages = [astuple(report.usage) for report in reports if report.usage]
    reply: list[Any] = []
    for report in reports:
        reply += [block for block in report.reply if block not in reply]
    usage = Usage(*map(max, zip(*usages, strict=True))) if usages else None
    # The report with the most output is the latest count. Of equals, one that is whole says so for all.
    counts = [(report.usage.output_tokens, not report.usage_partial) for report in reports if report.usage]
    partial = not max(counts)[1] if counts else merged.usage_partial
    return replace(merged, reply=tuple(reply), usage=usage, usage_partial=partial)


def _filled(kept: Any, other: Any) -> Any:
    """`kept`, with its empty fields taken from `other`. An exit code, time or cost of 0 is not empty."""
    filling = {}
    for name in kept.__struct_fields__:
        ours, theirs = getattr(kept, name), getattr(other, name)
        if theirs is not None and (ours is None or (not ours and theirs and name not in KEPT_AS_THEY_ARE)):
            filling[name] = theirs
    return replace(kept, **filling)
