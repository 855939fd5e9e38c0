"""A higher version of the fold, the audit or a reader redoes the work of a lower one, and never the reverse."""

import pytest
from msgspec.structs import replace

from blueclaw.checks.judge import judge
from blueclaw.record import clock
from blueclaw.record.events import Alias, CallEnded, CallStarted, RunEnded, RunStarted, Span, StepEnded
from blueclaw.record.findings import Audit
from blueclaw.record.query import Filter
from blueclaw.record.usage import Usage
from blueclaw.store import intake
from blueclaw.store.store import Store
from tests.support.records import run_events, shell_step

pytestmark = pytest.mark.usefixtures("either_store")
START = 1_790_000_000_000_000


def transcript(goal="goal", output="old", tokens=900, at=START, ids=""):
    events = run_events(
        goal, [shell_step("ls", output)], at, usage=Usage(tokens, 0, 0, 0), source="agent", session_id="s"
    )
    return [replace(event, shared=True, id=event.id + ids) if event.id else event for event in events]


def read(store, reader, **batch):
    return store.commit(intake.prepare(batch, store.redactor, store.caches.reading(), reader=reader), imported=True)


@pytest.mark.parametrize(("column", "redone"), [("audit_version", ["2"]), ("fold_version", ["0", "1", "2"])])
def test_only_a_lower_version_is_redone_and_an_audit_only_when_it_is_shown(world, column, redone):
    world.add(*(run_events(f"{n}", at=START + n) for n in range(3)), summarize=True)
    judged = []

    def counting(run, earlier, rules):
        judged.append(run.summary.goal)
        return judge(run, earlier, rules)

    with Store(world.data, db=world.store().db.another(), judge=counting) as store:
        store.db.rows(f"UPDATE runs SET {column} = {column} + 1")
        store.aggregates()
        assert judged == []
        store.db.rows(f"UPDATE runs SET {column} = {column} - 2")
        for _ in range(2):
            store.summaries(limit=1)
        assert judged == redone


@pytest.mark.parametrize("first", [0, 2])
def test_a_newer_reader_replaces_its_reports_and_an_older_one_cannot_undo_that(world, first):
    store = world.store()
    (run_id,) = read(store, first, a=transcript()).values()
    telemetry = StepEnded(at=START, id="s1", part="log", rank=3, status="success", exit_code=0)
    subagent = [CallStarted(at=START, id="sub", rank=1), CallEnded(at=START, id="sub", rank=1, usage=Usage(7))]
    read(store, first, a=subagent)
    store.append({"a": [telemetry]}, imported=True)
    assert store.count(Filter(text="old")) == 1
    for reader, events in [(3, transcript(output="new", tokens=100)), (first, transcript())]:
        read(store, reader, a=events)
        (run,) = [store.run(summary.run_id) for summary in store.summaries()]
        assert (run.summary.run_id, run.summary.total_tokens, store.aggregates().spend.tokens) == (run_id, 207, 207)
        assert [(step.output, step.exit_code) for step in run.steps] == [("new", 0)]
        assert (store.count(Filter(text="old")), store.count(Filter(text="new"))) == (0, 1)


def test_a_long_open_run_is_redone_ahead_of_a_query_only_when_it_ends_or_has_grown_much(world):
    spans = [Span(at=clock.now(), id=f"{n}", parent="root", name="work", source="otlp") for n in range(700)]
    root, judged = Span(at=spans[0].at, id="root", name="the goal", source="otlp"), []

    def counting(run, earlier, rules):
        judged.append(len(run.spans))
        return Audit()

    with Store(world.data, db=world.store().db.another(), judge=counting) as store:
        for arriving in (spans[:600], spans[600:601], spans[601:602], spans[602:690], spans[690:691]):
            store.append({"trace": arriving})
            store.refresh(index=True)
        assert (store.summaries()[0].status, judged) == ("running", [600, 690, 691])
        store.append({"trace": [root]})
        store.refresh()
        assert judged[-1] == 692


def test_a_run_that_an_older_reader_wrongly_made_joins_its_real_run(world):
    store = world.store()
    first, second = transcript("real"), transcript("a hook's message", at=START + 10**6, ids="b")
    ids = read(store, 0, real=first, hook=second)
    rest = [event for event in second if not isinstance(event, RunStarted)]
    whole = [event for event in first if not isinstance(event, RunEnded)] + rest
    for _ in range(2):
        read(store, 2, real=[*whole, Alias(at=START, id="hook", replaces=True)])
        assert [(run.goal, run.step_count, run.total_tokens) for run in store.summaries()] == [("real", 2, 3600)]
    assert store.run(ids["hook"]).summary.run_id == ids["real"]
    read(store, 0, hook=second)
    assert [(run.goal, run.total_tokens) for run in store.summaries()] == [("real", 3600)]
