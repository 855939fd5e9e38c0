"""What the views of a run and of a conversation say, without a store or a process."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.cells import cell_len

from blueclaw.checks.terms import Contract
from blueclaw.record import clock
from blueclaw.record.challenge import challenge
from blueclaw.record.events import (
    USER_MESSAGE,
    CallEnded,
    CallStarted,
    Compacted,
    Context,
    FileChange,
    Noted,
    StepEnded,
    StepStarted,
)
from blueclaw.record.findings import Audit, Finding
from blueclaw.record.fold import fold
from blueclaw.record.messages import user
from blueclaw.record.usage import Rates, Usage
from blueclaw.views import text
from blueclaw.views.conversation import conversation_lines, conversation_shape, items_of
from blueclaw.views.diff import diff_lines, diff_shape
from blueclaw.views.export import markdown_export
from blueclaw.views.shapes import run_shape
from blueclaw.views.show import run_lines
from blueclaw.views.step_detail import step_detail
from blueclaw.views.tail import update_lines, updates
from blueclaw.views.timeline import timeline_lines, timeline_shape
from tests.support.records import run_events, shell_step
from tests.web.sample import EASILY_LOST, TABLE_ANSWER, RunWriter


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(text, "has_colour", lambda: False)


def drawn(lines):
    return "\n".join(lines)


def interrupted_by_a_person():
    run = RunWriter("Do it.", source="another")
    run.call(1, "Looking.")
    run.finish(run.begin("Read", path="first.py"), 1)
    run.events.append(Noted(at=run.at + 1, id="typed", name=USER_MESSAGE, message="Use tabs instead."))
    run.call(1)
    run.events.append(StepStarted(at=run.at + 1, id="ask", tool_name="Ask", kind="question"))
    run.finish("ask", 7200)
    run.events.append(Compacted(at=run.at + 1, strategy="summary", summary="So far one file was read."))
    run.call(1)
    run.finish(run.begin("Read", path="second.py"), 1)
    run.call(1, "Finished.")
    return fold("run-1", run.end("Finished."))


@pytest.mark.parametrize(
    "view",
    [
        lambda run: drawn(run_lines(run_shape(run))),
        lambda run: drawn(conversation_lines(conversation_shape([run]))),
        lambda run: markdown_export([run], Contract()),
        lambda run: markdown_export([run, run], Contract()),
    ],
)
def test_typed_text_and_compaction_summaries_stand_in_order(view):
    order = "first.py.*Use tabs instead.*Ask.*So far one file was read.*second.py.*Finished"
    assert re.search(order, view(interrupted_by_a_person()), re.S)


def test_waiting_is_not_shown_as_the_tools_time():
    run = interrupted_by_a_person()
    assert re.search(r"Ask +0ms.*\n +waited 2h00m for a person", drawn(run_lines(run_shape(run))))
    timeline = timeline_shape(run)
    assert re.search(r"Waiting on a person +2h00m", drawn(timeline_lines(timeline)))
    assert [row for row in timeline["rows"] if row["type"] == "step"][-1]["cumulative_ms"] == pytest.approx(2000, abs=1)
    assert "> Use tabs instead." in drawn(line for update in updates(run, set()) for line in update_lines(update))


def test_an_unfinished_run_is_no_failure_and_a_partial_cost_is_a_lower_bound():
    start, *_ = run_events()
    cut = CallEnded(at=start.at + 9, id="c", usage=Usage(10**6), usage_partial=True, rates=Rates(input=3, output=15))
    run = fold("run-1", [start, CallStarted(at=start.at, id="c"), cut], silent=True)
    shown = drawn(run_lines(run_shape(run)))
    assert ("unfinished" in shown, "✗" in shown, shown.count("≥$3.0000")) == (True, False, 2)
    assert "≥$6.0000" in drawn(conversation_lines(conversation_shape([run, run])))


def test_notes_stand_apart_from_alarms_and_only_alarms_show_in_a_conversation():
    run = fold("run-1", run_events())
    note, alarm = Finding("claim", "unsupported", "A doubt."), Finding("claim", "contradicted", "A lie.")
    run.set_audit(Audit([note, alarm]))
    assert re.search("Alarms\n.*A lie.*Audit notes\n.*A doubt", drawn(run_lines(run_shape(run))), re.S)
    conversation = drawn(conversation_lines(conversation_shape([run])))
    assert ("A lie." in conversation, "A doubt." in conversation) == (True, False)


def test_a_turn_holds_what_was_said_in_it_and_each_thing_once():
    run = RunWriter("Do it.")
    run.call(1, "Looking.")
    helper = run.begin("task")
    run.call(1, "A subagent's words.", parent=helper)
    run.finish(helper, 1)
    run.events.append(Noted(at=run.at + 1, name=USER_MESSAGE, message="Hurry."))
    run.events.append(replace(challenge("It is false.", "Prove it."), at=run.at + 2))
    added = (user("Do it."), user("Hurry."), user("Prove it."), user("Try again."))
    run.events.append(Context(at=run.at, id="second", session_id="s", base="first", keep=1, added=added))
    run.call(1, "Done.", context="second")
    run.call(1, "A note to remember.", purpose="memory")
    assert [(item["type"], item.get("text")) for item in items_of(fold("id", run.end("Done.")))] == [
        ("prompt", "Do it."),
        ("reply", "Looking."),
        ("step", None),
        ("user_message", "Hurry."),
        ("message", "Prove it."),
        ("message", "Try again."),
        ("reply", "Done."),
    ]


@pytest.mark.parametrize(
    ("started", "diff", "expected"),
    [
        ({"command": "cd /code/app && pytest /code/app/tests"}, None, "pytest tests"),
        ({"input": {"command": "cd '/code/app/my lib'; make"}}, None, "make (in my lib)"),
        ({"input": {"command": "cd /tmp"}}, None, "cd /tmp"),
        ({"input": {"file_path": "/code/app/src/deep/a.py", "limit": 5}}, None, "a.py (src/deep) · limit: 5"),
        ({"paths": ("/code/app/a.py",), "kind": "edit"}, "@@ -1 +1 @@\n-x = 1\n+  x = 2\n", "a.py · + x = 2"),
        ({"input": {"questions": [{"question": "Which?"}]}}, None, "Which?"),
        ({"paths": ("/home/me/.notes/plans/a.md",)}, None, "a.md (…/.notes/plans)"),
        ({"paths": tuple(f"/x/{name}" for name in "abcde")}, None, "a, b, c and 2 more"),
        ({"input": {"pattern": "TODO", "path": "/code/app/src"}}, None, "TODO · path: src"),
        ({"input": {"prompt": "p" * 500, "title": "Review"}}, None, "Review · prompt: " + "p" * 143),
    ],
)
def test_a_step_is_described_by_what_tells_it_apart(started, diff, expected):
    start, *_ = run_events()
    changes = (FileChange("a.py", "changed", diff=diff),) if diff else ()
    ended = StepEnded(at=start.at, id="s", status="success", changes=changes)
    run = fold("id", [start, StepStarted(at=start.at, id="s", tool_name="tool", **started), ended])
    assert step_detail(run.steps[0], run) == expected


def test_markdown_is_drawn_and_loses_no_text():
    shown = drawn(text.markdown_lines(f"{TABLE_ANSWER}\n\n| a | b |\n|---|---|\n| {'ж' * 120} | Vec<String> |"))
    assert not re.search(r"##|\*\*|\|---|```", shown)
    assert re.search(r"totals\.py +12", shown) and "def total" in shown
    assert (shown.count("ж"), "<b>raw</b>" in shown) == (120, True)


@pytest.mark.parametrize("source, kept", EASILY_LOST.items())
def test_text_that_markdown_would_drop_is_kept(source, kept):
    assert kept in drawn(text.markdown_lines(source))


def test_the_guards_reason_is_given_once():
    for error in (None, "The guard has stopped this turn: It is in a loop."):
        writer = RunWriter("Do it.")
        writer.events.append(Noted(at=writer.at, name="guard", message="It is in a loop."))
        run = fold("run-1", writer.end(None, "limit", error))
        for lines in (run_lines(run_shape(run)), conversation_lines(conversation_shape([run]))):
            assert drawn(lines).count("It is in a loop.") == 1


def test_a_changed_file_is_named_from_the_project_and_never_looks_like_one_in_the_home_folder():
    writer = RunWriter("Do it.", project="/code/app")
    writer.call(1)
    changes = (FileChange("/code/app/main.py", "changed"), FileChange("/etc/hosts", "changed"))
    writer.finish(writer.begin("Edit"), 1, changes=changes)
    assert "2 files: ~main.py ~ /etc/hosts" in drawn(run_lines(run_shape(fold("run-1", writer.end()))))


PIECES = ["\n", "\n\n", "```", "    ", "\t", "> ", "- ", "|a|b|\n|-|-|\n", "# ", "東京", "word ", "`", "\\", "\r"]
PIECES += ["<img src=x>", "<!--", "![a](http://x/y)", "![r]", "[r]: http://x/y", "&#x202e;", "\x1b[2J", "[a](\x9b)"]
markup = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(markup, markup)
def test_no_reply_can_act_on_a_terminal_or_spill_out_of_an_export(first, second):
    lines = list(text.markdown_lines(first))
    assert not text.UNSAFE.search(drawn(lines)) and max(map(cell_len, lines), default=0) <= text.width()
    runs = [fold(str(n), run_events(answer=answer, at=clock.DAY)) for n, answer in enumerate((first, second, "End."))]
    page = MarkdownIt().enable("table").render(markdown_export(runs, Contract()))
    assert not re.search("<img|<!--", page) and "\n<h2>Turn 3</h2>" in page


def test_a_diff_shows_both_sides_and_a_late_or_invisible_difference():
    late = "x" * 300
    outputs = [
        ("\n".join(f"old {n}" for n in range(99)), "\n".join(f"new {n}" for n in range(99))),
        (f"{late} one\n{late}{late} two", f"extra\n{late} ONE\n{late}{late} TWO"),
        ("a b", "a  b"),
    ]
    a, b = (fold("id", run_events(steps=[shell_step("make", pair[side]) for pair in outputs])) for side in (0, 1))
    shown = drawn(diff_lines(diff_shape(a, b)))
    for part in ("- old 5\n", "+ new 5\n", "186 more lines", "x one\n", "x ONE\n", "x two\n", "x TWO\n", "+ a  b\n"):
        assert part in shown
    assert "+ new 98\n" in drawn(diff_lines(diff_shape(a, b, full=True), full=True))
