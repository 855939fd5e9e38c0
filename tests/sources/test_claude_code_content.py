"""What Claude Code's rows mean: who said what, what each step did, and what each call cost."""

import pytest

from blueclaw.record.clock import SECOND
from blueclaw.store.store import Store
from tests.support.transcripts import Claude, load, runs_in, runs_of, use, write

REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected."


def step_of(tmp_path, tool, output, is_error=False, details=None):
    talk = Claude().user("Go").reply("a", tool).result(tool["id"], output, is_error, toolUseResult=details)
    return runs_of(tmp_path, talk.rows)[0].steps[0]


def test_all_that_the_user_types_is_kept_in_order(tmp_path):
    beside = [
        {"type": "tool_result", "tool_use_id": "t1", "content": "ok"},
        {"type": "text", "text": "and only this page"},
        {"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"},
    ]
    talk = Claude().user("<bash-input>git pull</bash-input>").user("Go").reply("a", use("t1")).user(beside)
    talk.reply("b", use("t2")).result("t2", f"{REFUSAL} To tell you how to proceed, the user said:\nuse make", True)
    talk.reply("c", "Done.", stop="end_turn").user("<bash-input>ls</bash-input>")
    talk.row("system", subtype="compact_boundary").user("We fixed the page.", isCompactSummary=True)
    (run,) = runs_of(tmp_path, talk.rows)
    assert [note.message for note in run.notes] == ["! git pull", "and only this page", "use make", "! ls"]
    assert {note.name for note in run.notes} == {"user_message"}
    assert [compaction.summary for compaction in run.compactions] == ["We fixed the page."]
    assert (run.steps[1].status, run.steps[1].waiting) == ("denied", pytest.approx(SECOND, abs=10))


@pytest.mark.parametrize(
    "text",
    [
        "Stop hook feedback:\nRun the tests.",
        "PostToolUse:Edit hook blocking error from command: lint",
        "<user-prompt-submit-hook>context</user-prompt-submit-hook>",
        "<ide_opened_file>The user opened a.py.</ide_opened_file>",
        '<teammate-message teammate_id="tester">Idle.</teammate-message>',
        'Another Claude session sent a message:\n<agent-message from="tester">Idle.</agent-message>',
        "<ci-monitor-event>A check failed.</ci-monitor-event>",
        "<github-webhook-activity>A review has come.</github-webhook-activity>",
        "Unknown skill: deploy",
        REFUSAL,
    ],
)
def test_what_no_person_typed_begins_no_run(tmp_path, text):
    talk = Claude().user("Go").reply("a", "Done.").user(text).reply("b", "Really done.", stop="end_turn")
    assert [(run.summary.goal, run.answer) for run in runs_of(tmp_path, talk.rows)] == [("Go", "Really done.")]


@pytest.mark.parametrize(
    ("content", "goal"),
    [
        ([{"type": "text", "text": "<ide_opened_file>a.py</ide_opened_file>"}, {"type": "text", "text": "Fix"}], "Fix"),
        ("<ide_selection>x = 1</ide_selection>\nFix\n<system-reminder>Hi</system-reminder>", "Fix"),
        (
            "<system_instruction>Rules</system_instruction><system_instruction>Read plan.md</system_instruction>",
            "Read plan.md",
        ),
        ('<teammate-message teammate_id="lead">\nTest the cart\n</teammate-message>', "Test the cart"),
        ("Why is <system-reminder> in the log?", "Why is <system-reminder> in the log?"),
        ("Stop hooks are slow. Why?", "Stop hooks are slow. Why?"),
    ],
)
def test_a_goal_is_the_users_own_words(tmp_path, content, goal):
    assert [run.summary.goal for run in runs_of(tmp_path, Claude().user(content).rows)] == [goal]


def test_an_interrupt_stops_only_the_prompt_that_it_follows(tmp_path):
    stop = "[Request interrupted by user]"
    talk = Claude().user(stop).user("Go").reply("a", "Done.", stop="end_turn")
    talk.user("<command-name>/model</command-name>").user("<local-command-stdout>Set</local-command-stdout>").user(stop)
    talk.user("<command-name>/plan</command-name>").user(stop)
    runs = runs_of(tmp_path, talk.rows)
    assert [(run.summary.goal, run.summary.status) for run in runs] == [("Go", "success"), ("/plan", "interrupted")]


def test_a_transcript_that_merely_ends_is_unfinished(tmp_path):
    talk = Claude().user("Go").reply("a", use("t1"))
    talk.row("assistant", message={"model": "<synthetic>", "content": "No response requested."}).user("Again")
    assert [run.summary.status for run in runs_of(tmp_path, talk.rows)] == ["unfinished", "unfinished"]


@pytest.mark.parametrize(
    ("output", "is_error", "details", "expected"),
    [
        ("ok\n[rerun: b7]", False, None, ("success", 0, "ok", None)),
        ("(Bash completed with no output)", False, None, ("success", 0, "", None)),
        ("Exit code 2\n1 failed", True, "Error", ("error", 2, "1 failed", None)),
        ("", False, {"returnCodeInterpretation": "No matches found"}, ("success", 1, "", None)),
        ("Command running in background with ID: b1. Output is being written to: /t/b1.output.", False, None, ("unknown", None, "", "b1")),
        ("Permission for this action has been denied.", True, None, ("denied", None, "Permission for this action has been denied.", None)),
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", True, None, ("skipped", None, "Sibling tool call errored", None)),
    ],
)  # fmt: skip
def test_a_commands_outcome(tmp_path, output, is_error, details, expected):
    step = step_of(tmp_path, use("t", command="make"), output, is_error, details)
    assert (step.kind, step.command) == ("command", "make")
    assert (step.status, step.exit_code, step.output, step.background_task) == expected


def test_an_exit_status_that_claude_code_may_have_forgiven_is_not_known(tmp_path):
    assert step_of(tmp_path, use("t", command="make | grep FAIL"), "").exit_code is None


def test_an_edit_has_its_diff_with_line_numbers_where_they_are_recorded(tmp_path):
    edit = use("t", "Edit", file_path="a.py", old_string="x\ny", new_string="x\nz")
    patch = [{"oldStart": 4, "oldLines": 1, "newStart": 4, "newLines": 1, "lines": ["-y", "+z"]}]
    (numbered,) = step_of(tmp_path, edit, "Updated.", details={"structuredPatch": patch}).changes
    assert (numbered.path, numbered.change, numbered.diff) == ("/code/app/a.py", "changed", "@@ -4,1 +4,1 @@\n-y\n+z\n")
    assert step_of(tmp_path, edit, "Updated.").changes[0].diff == "@@\n x\n-y\n+z\n"
    (made,) = step_of(
        tmp_path, use("t", "Write", file_path="/b.py", content="x\n"), "File created successfully"
    ).changes
    assert (made.change, made.diff) == ("created", "@@ -0,0 +1,1 @@\n+x\n")
    failed = step_of(tmp_path, edit, "<tool_use_error>String to replace not found in file.</tool_use_error>", True)
    assert (failed.changes, failed.error_class, failed.paths) == ((), "conflict", ("a.py",))


def test_a_tools_time_is_what_is_reported_and_a_question_is_waiting(tmp_path):
    talk = Claude().user("Go").reply("a", use("q", "AskUserQuestion"), use("g", "Glob"), use("b", command="make"))
    talk.at += 3600 * SECOND
    talk.result("q", "Red").result("g", "a.py", toolUseResult={"durationMs": 40})
    talk.row("progress", parentToolUseID="b", data={"type": "bash_progress", "elapsedTimeSeconds": 3}).result("b", "ok")
    question, glob, command = runs_of(tmp_path, talk.rows)[0].steps
    assert question.waiting > 3600 * SECOND and not question.duration
    assert (glob.duration, command.duration) == (40_000, 4 * SECOND)


def test_an_advisor_is_billed_at_its_own_models_rates(tmp_path):
    own = {"type": "message", "input_tokens": 500, "output_tokens": 100}
    advisor = {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 100_000, "output_tokens": 4000}
    talk = Claude().user("Which?").reply("a", "A queue.", "Surely.", stop="end_turn")
    for row in talk.rows[1:]:
        row["message"]["usage"] = {"input_tokens": 1000, "output_tokens": 200, "iterations": [own, advisor, own]}
    (run,) = runs_of(tmp_path, talk.rows)
    assert (run.summary.total_tokens, run.summary.total_cost) == (105_200, pytest.approx(0.606))


def test_a_long_reply_with_a_first_count_only_costs_at_least_that(tmp_path):
    (run,) = runs_of(tmp_path, Claude().user("Go").reply("a", "word " * 400).rows)
    assert (run.summary.total_cost, run.summary.known_cost) == (None, pytest.approx(Claude.COST))


def test_branch_and_title(tmp_path):
    talk = Claude(gitBranch="fix").user("Go").row("ai-title", aiTitle="Made up").reply("a", "Done.").user("More")
    talk.row("custom-title", customTitle="Mine").row("ai-title", aiTitle="Made up again")
    runs = runs_of(tmp_path, talk.rows)
    assert [(run.summary.branch, run.summary.title) for run in runs] == [("fix", "Made up"), ("fix", "Mine")]


def test_a_plan_that_claude_code_put_into_a_call_is_no_sign_of_a_first_count(tmp_path):
    talk = Claude().user("Plan it").reply("a", use("p", "ExitPlanMode", plan="word " * 2000), stop="tool_use")
    assert runs_of(tmp_path, talk.rows)[0].summary.total_cost == pytest.approx(Claude.COST)


def test_a_result_that_is_written_before_its_call_is_still_that_calls(tmp_path):
    patch = [{"oldStart": 4, "oldLines": 1, "newStart": 4, "newLines": 1, "lines": ["-y", "+z"]}]
    talk = Claude().user("Go").result("e", "Updated.", toolUseResult={"structuredPatch": patch})
    talk.result("b", "Exit code 2\n1 failed", True)
    talk.reply("a", use("e", "Edit", file_path="a.py"), use("b", command="make"))
    with Store(None) as store:
        for size in range(1, len(talk.rows) + 1):
            load(store, write(tmp_path / "growing.jsonl", talk.rows[:size]))
        edit, command = runs_in(store)[0].steps
    assert [change.diff for change in edit.changes] == ["@@ -4,1 +4,1 @@\n-y\n+z\n"]
    assert (command.status, command.exit_code, command.output) == ("error", 2, "1 failed")


def test_a_command_that_fails_in_an_editors_terminal_is_a_failure(tmp_path):
    step = step_of(tmp_path, use("t", "mcp__acp__Bash", command="make"), "Exited with code 2.Final output:\n\nno")
    assert (step.status, step.exit_code, step.output) == ("error", 2, "no")


def test_of_queued_messages_only_a_persons_begins_a_run(tmp_path):
    talk = Claude().user("Go").reply("a", use("t")).result("t", "ok")
    for text in ('<agent-message from="tester">Idle.</agent-message>', "<command-name>/commit</command-name>"):
        talk.row("attachment", attachment={"type": "queued_command", "prompt": text, "commandMode": "prompt"})
    overtaken, queued = (run.summary for run in runs_of(tmp_path, talk.rows))
    assert (overtaken.goal, overtaken.status, overtaken.alarms, queued.goal) == ("Go", "interrupted", {}, "/commit")


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("<status>running</status>", ("unknown", None)),
        ("<status>killed</status>", ("unknown", None)),
        ("<status>completed</status>", ("success", None)),
        ("<status>failed</status><summary>It failed with exit code 2</summary>", ("error", 2)),
    ],
)
def test_a_command_in_the_background_ends_as_its_task_does(tmp_path, ending, expected):
    talk = Claude().user("Go").reply("a", use("t")).result("t", "Command running in background with ID: b1")
    talk.user(f"<task-notification><task-id>b1</task-id>{ending}</task-notification>")
    (run,) = runs_of(tmp_path, talk.rows)
    assert (run.steps[0].status, run.steps[0].exit_code) == expected


@pytest.mark.parametrize(("steps", "answer"), [(0, "The tests pass."), (1, None)])
def test_a_blank_reply_to_a_notification_leaves_the_answer_unless_work_went_on(tmp_path, steps, answer):
    talk = Claude().user("Go").reply("a", "The tests pass.", stop="end_turn")
    talk.user("<task-notification><task-id>b1</task-id><status>completed</status></task-notification>")
    if steps:
        talk.reply("b", use("t")).result("t", "ok")
    (run,) = runs_of(tmp_path, talk.reply("c", "\n", stop="end_turn").rows)
    assert (run.summary.status, (run.answer or "").strip() or None) == ("success", answer)
