import json
import tempfile
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.checks.repeats import repeats_in
from blueclaw.record import clock
from blueclaw.record.rules import Rules
from blueclaw.sources.codex.source import Codex
from blueclaw.store.store import Store
from tests.support.transcripts import START, lines, load, runs_of, shapes, write


def uuid(second):
    digits = f"{START // 1000 + second * 1000:012x}"
    return f"{digits[:8]}-{digits[8:]}-7000-8000-000000000000"


def rollout(second, *rows):
    return [
        {"timestamp": clock.iso(START + second * clock.SECOND + n * 100_000), "type": kind, "payload": payload}
        for n, (kind, payload) in enumerate(rows)
    ]


def event(kind, /, **fields):
    return "event_msg", {"type": kind, **fields}


def count(calls):
    def tokens(n):
        return {"input_tokens": 1000 * n, "cached_input_tokens": 600 * n, "output_tokens": 10 * n}

    return event("token_count", info={"total_token_usage": tokens(calls), "last_token_usage": tokens(1)})


def turn(second, prompt, *rows):
    return (
        event("task_started", turn_id=uuid(second)),
        ("turn_context", {"model": "gpt-5.4", "effort": "high"}),
        event("user_message", message=prompt),
        *rows,
    )


def step(name, output):
    return (
        "response_item",
        {"type": "function_call", "name": "exec_command", "call_id": name, "arguments": '{"cmd": "ls"}'},
    ), ("response_item", {"type": "function_call_output", "call_id": name, "output": output})


META = ("session_meta", {"id": uuid(0), "cwd": "/code/app", "model_provider": "openai"})
FIRST = turn(
    0,
    "One",
    *step("a", "Process exited with code 1\nOutput:\nno"),
    count(1),
    *step("b", f'{{"agent_id": "{uuid(5)}"}}'),
    count(1),
    count(2),
    event("task_complete", last_agent_message="Done."),
)
FILES = {
    "main.jsonl": rollout(0, META, *FIRST) + rollout(10, *turn(10, "Two", count(2), event("turn_aborted"))),
    "fork.jsonl": rollout(50, ("session_meta", {"id": uuid(49), "forked_from_id": uuid(0)}), META, *FIRST)
    + rollout(60, *turn(60, "Three", count(2), count(3), event("task_complete"))),
    "child.jsonl": rollout(
        5,
        ("session_meta", {"id": uuid(5), "source": {"subagent": {"thread_spawn": {}}}}),
        *turn(5, "Help", *step("c", "ok"), count(1), event("task_complete")),
    ),
}


@given(st.permutations(list(FILES)), st.integers(1, 3000))
def test_cumulative_counters_forks_and_subagents_in_any_order_and_pieces(order, cut):
    with tempfile.TemporaryDirectory() as folder, Store(None) as store:
        for size in (cut, None):
            for name in order:
                Path(folder, name).write_bytes(lines(FILES[name])[:size])
                load(store, Path(folder, name))
        runs = shapes(store)
    assert [(run["goal"], run["status"], run["total_tokens"], run["session_id"]) for run in runs] == [
        ("One", "success", 3030, uuid(0)),
        ("Two", "interrupted", 0, uuid(0)),
        ("Three", "success", 1010, uuid(49)),
    ]
    assert (runs[0]["answer"], runs[0]["duration_ms"], runs[2]["usage"]["input_tokens"]) == ("Done.", 1100, 400)
    assert [(s["status"], s["parent_step"]) for s in runs[0]["steps"]] == [
        ("error", None),
        ("unknown", None),
        ("unknown", 2),
    ]


def test_codex_home_is_honoured(world):
    write(world.root / "elsewhere/sessions/2026/main.jsonl", FILES["main.jsonl"])
    assert world.json("import", CODEX_HOME=str(world.root / "elsewhere"))["imported"] == 2


def item(kind, **fields):
    return "response_item", {"type": kind, **fields}


def script(name, text, *completed, ending="Script completed"):
    output = [{"type": "input_text", "text": f"{ending}\nWall time 0.1 seconds\nOutput:\n"}]
    return (
        item("custom_tool_call", name="exec", call_id=name, input=text),
        *(event("item_completed", item=each) for each in completed),
        item("custom_tool_call_output", call_id=name, output=output),
    )


def ran(name, command, code, output=""):
    fields = {"command": ["/bin/bash", "-lc", command], "exit_code": code, "aggregated_output": output}
    return {"type": "CommandExecution", "id": name, **fields}


def test_in_code_mode_each_command_and_patch_is_a_step_with_its_own_outcome(tmp_path):
    change = {"/code/app/a.py": {"type": "update", "unified_diff": "@@ -1 +1 @@\n-a\n+b\n"}}
    rows = turn(
        0,
        "Test it",
        *script("s1", "text(await tools.apply_patch(p))", {"type": "FileChange", "id": "x1", "changes": change}),
        *script("s2", "for (const cmd of all) …", ran("x2", "ls", 0), ran("x3", "pytest", 1, "1 failed, 2 passed")),
        *script("s3", "await tools.exec_command({cmd: 'cat \\'a b\\''})"),
        event("task_complete", last_agent_message="All tests pass."),
    )
    (run,) = runs_of(tmp_path, rollout(0, META, *rows))
    assert [(step.kind, step.command, step.status, step.exit_code) for step in run.steps] == [
        ("edit", None, "success", None),
        ("command", "ls", "success", 0),
        ("command", "pytest", "error", 1),
        ("command", "cat 'a b'", "unknown", None),
    ]
    assert [(each.path, each.diff) for each in run.steps[0].changes] == [("/code/app/a.py", "@@ -1 +1 @@\n-a\n+b\n")]
    assert [finding.verdict for finding in run.audit.findings] == ["contradicted"]


def test_a_command_that_goes_on_ends_in_the_step_that_awaits_it(tmp_path):
    poll = item("function_call", name="write_stdin", call_id="w", arguments='{"session_id": 7}')
    ended = item("function_call_output", call_id="w", output="Chunk ID: 1\nProcess exited with code 3\nOutput:\nlate")
    started = step("a", "Chunk ID: 0\nProcess running with session ID 7\nOutput:\nearly")
    (run,) = runs_of(tmp_path, rollout(0, META, *turn(0, "Go", *started, poll, ended)))
    assert [(s.output, s.exit_code, s.background_task, s.task) for s in run.steps] == [
        ("early", None, "7", None),
        ("late", 3, None, "7"),
    ]
    assert run.notes[0].attributes == {"task": "7", "failed": True, "exit_code": 3}


def test_a_compactions_call_and_the_priority_tier_are_billed(tmp_path):
    def record(tokens):
        return "token_usage_record", {
            "usage": {"input_tokens": tokens, "cached_input_tokens": 600, "output_tokens": 10}
        }

    compacted = ("compacted", {"message": "So far.", "compaction_response_id": "r"})
    rows = turn(0, "Go", record(1000), count(1), record(5000), compacted, count(1), record(1000), count(2))
    (usual,) = runs_of(tmp_path, rollout(0, META, *rows))
    assert ([call.purpose for call in usual.calls], usual.summary.total_tokens) == (["agent", "summary", "agent"], 7030)
    (mixed,) = runs_of(tmp_path, rollout(0, META, *turn(0, "Go", count(1), record(5000), compacted, count(2))))
    assert mixed.summary.total_tokens == 7030
    faster = event("thread_settings_applied", thread_settings={"service_tier": "priority"})
    (priority,) = runs_of(tmp_path, rollout(0, META, faster, *rows))
    assert priority.summary.total_cost == pytest.approx(2 * usual.summary.total_cost)


@pytest.mark.parametrize(
    ("order", "calls"),
    [("r1 c1 r2 c2", 2), ("c1 r1 c2 r2", 2), ("c1 r1 c1 c2 c2 r2", 2), ("r1 r2 r3", 3), ("r1 r1 r2 c2", 2)],
)
def test_a_call_counts_once_in_whichever_order_its_record_and_the_totals_come(tmp_path, order, calls):
    used = {"input_tokens": 1000, "cached_input_tokens": 600, "output_tokens": 10}
    rows = [
        count(int(name[1])) if name[0] == "c" else ("token_usage_record", {"response_id": name, "usage": used})
        for name in order.split()
    ]
    (run,) = runs_of(tmp_path, rollout(0, META, *turn(0, "Go", *rows)))
    assert (len(run.calls), run.summary.total_tokens) == (calls, calls * 1010)


def test_a_newer_subagent_joins_its_parent_without_the_rows_that_it_copied(tmp_path):
    started = {"type": "SubAgentActivity", "kind": "started", "id": "a", "agent_thread_id": uuid(5)}
    call, output = step("a", '{"task_name": "/root/help"}')
    parent = rollout(0, META, *turn(0, "One", call, event("item_completed", item=started), output, count(1)))
    heading = {"id": uuid(5), "forked_from_id": uuid(0), "source": {"subagent": {"thread_spawn": {}}}}
    heading |= {"parent_thread_id": uuid(0), "subagent_history_start_ordinal": 6}
    own = turn(5, "Help", *step("c", "ok"), count(1), event("task_complete", last_agent_message="Helped."))
    child = rollout(5, ("session_meta", heading), META, *turn(0, "One", count(1)), *own)
    (run,) = runs_of(tmp_path, [{**row, "ordinal": n} for n, row in enumerate(child)], parent)
    assert ([step.parent for step in run.steps], run.summary.total_tokens, run.answer) == ([None, "a"], 2020, None)


@pytest.mark.parametrize("order", [1, -1])
def test_a_fork_of_a_fork_without_turn_ids_counts_once(tmp_path, order):
    def said(prompt, calls):
        return event("user_message", message=prompt), item("message", role="assistant", content="Ok."), count(calls)

    fork = ("session_meta", {"id": uuid(20), "forked_from_id": uuid(0)})
    second = ("session_meta", {"id": uuid(40), "forked_from_id": uuid(20)})
    files = [
        rollout(0, META, *said("One", 1)) + rollout(10, *said("Two", 2)),
        rollout(20, fork, META, *said("One", 1)) + rollout(30, *said("Other", 2)),
        rollout(40, second, fork, META, *said("One", 1), *said("Other", 2)) + rollout(50, *said("Last", 3)),
    ]
    assert [
        (r.summary.goal, r.summary.session_id, r.summary.total_tokens) for r in runs_of(tmp_path, *files[::order])
    ] == [("One", uuid(0), 1010), ("Two", uuid(0), 1010), ("Other", uuid(20), 1010), ("Last", uuid(40), 1010)]


def test_a_compressed_rollout_is_the_same_runs_and_a_damaged_one_is_named(tmp_path):
    (tmp_path / "a.jsonl.zst").write_bytes(zstandard.compress(lines(FILES["main.jsonl"])))
    (tmp_path / "b.jsonl.zst").write_bytes(b"not compressed")
    with Store(None) as store:
        report = load(store, tmp_path)
        assert (len(report.changed), list(report.skipped)) == (2, [str(tmp_path / "b.jsonl.zst")])
        assert not load(store, write(tmp_path / "a.jsonl", FILES["main.jsonl"])).changed


def test_a_prompt_that_comes_with_a_fork_is_the_forks_own(tmp_path):
    answer = item("message", role="assistant", content="Ok.")
    first = META, event("user_message", message="One"), answer, count(1)
    fork = ("session_meta", {"id": uuid(20), "forked_from_id": uuid(0)})
    forked = rollout(20, fork, *first, event("user_message", message="Two")) + rollout(25, answer, count(2))
    assert [
        (run.summary.goal, run.summary.session_id, run.summary.status, run.summary.total_tokens)
        for run in runs_of(tmp_path, rollout(0, *first), forked)
    ] == [("One", uuid(0), "success", 1010), ("Two", uuid(20), "success", 1010)]


DONE = event("task_complete", last_agent_message="Done.")


def steps_of(tmp_path, *rows):
    (run,) = runs_of(tmp_path, rollout(0, META, *turn(0, "Go", *rows, count(1), DONE)))
    return run.steps


def test_a_heading_that_is_repeated_within_a_turn_does_not_end_it(tmp_path):
    rows = rollout(0, META, *turn(0, "Go", count(1), META, *step("a", "ok"), count(2), DONE))
    (run,) = runs_of(tmp_path, rows)
    assert (run.summary.goal, run.summary.status, run.summary.total_tokens) == ("Go", "success", 2020)
    (tail,) = Codex().read_end(write(tmp_path / "tail.jsonl", rows), len(lines(rows[:4])))
    assert len(tail.batch) == 1


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Command: sh -c 'a\nExit code: 0'\nChunk ID: 1\nProcess exited with code 2\nOutput:\nno", ("error", 2, "exit")),
        ("Command blocked by PreToolUse hook: use make", ("error", None, "blocked")),
        ("approval required by policy, but nobody may be asked", ("denied", None, None)),
    ],
)  # fmt: skip
def test_a_command_that_failed_or_never_ran_is_no_success(tmp_path, output, expected):
    (ran,) = steps_of(tmp_path, *step("a", output))
    assert (ran.status, ran.exit_code, ran.error_class) == expected


@pytest.mark.parametrize(
    ("told", "expected"),
    [
        ({"Ok": {"content": [{"type": "text", "text": "3 open"}], "isError": False}}, ("success", "3 open")),
        ({"Ok": {"content": [{"type": "text", "text": "No project"}], "isError": True}}, ("error", "No project")),
        ({"Err": "Transport closed"}, ("error", "Transport closed")),
    ],
)
def test_an_mcp_calls_outcome_comes_from_its_report(tmp_path, told, expected):
    ended = event("mcp_tool_call_end", call_id="m", invocation={"server": "bugs", "tool": "list"}, result=told)
    asked, shown = item("function_call", name="list", call_id="m"), item("function_call_output", call_id="m", output="")
    assert [(each.status, each.output) for each in steps_of(tmp_path, asked, ended, shown)] == [expected]


def test_a_subagent_that_could_not_be_started_is_a_failed_step(tmp_path):
    asked = item("function_call", name="spawn_agent", call_id="s")
    (spawn,) = steps_of(tmp_path, asked, item("function_call_output", call_id="s", output="Too many agents."))
    assert spawn.status == "error"


PASSED, FAILED = '{"exit_code": 0, "output": "built"}', '{"exit_code": 1, "output": "1 failed"}'


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        (FAILED, ("error", 1, "1 failed")),
        (f"[{PASSED}, {PASSED}]", ("success", 0, "built\nbuilt")),
        (f"{FAILED}\n{PASSED}", ("error", 1, "1 failed\nbuilt")),
        ('{"name": "app"}', ("unknown", None, '{"name": "app"}')),
    ],
)
def test_without_items_the_results_that_a_script_prints_tell_its_outcome(tmp_path, printed, expected):
    asked = item("custom_tool_call", name="exec", call_id="s", input="text(await tools.exec_command({cmd: 'make'}))")
    ending = f"Script completed\nOutput:\n{printed}"
    (at_once,) = steps_of(tmp_path, asked, item("custom_tool_call_output", call_id="s", output=ending))
    _, awaited = steps_of(
        tmp_path,
        asked,
        item("custom_tool_call_output", call_id="s", output="Script running with cell ID 4\nOutput:\n"),
        item("function_call", name="wait", call_id="w", arguments='{"cell_id": "4"}'),
        item("function_call_output", call_id="w", output=ending),
    )
    assert (at_once.status, at_once.exit_code, at_once.output) == expected
    assert (awaited.status == "error", awaited.exit_code, awaited.output) == (expected[0] == "error", *expected[1:])


def test_a_turn_with_no_counted_call_is_neither_free_nor_a_success_unless_it_shows_so(tmp_path):
    def unprompted(second, *rows):
        return rollout(second, event("task_started", turn_id=uuid(second)), *rows, event("task_complete"))

    objective = item("message", role="user", content="<goal_context>Go on.<objective>\nShip it\n</objective>")
    rows = rollout(0, META, *turn(0, "Refused", event("task_complete")))
    rows += rollout(10, *turn(10, "Review", DONE)) + unprompted(20, ("compacted", {}))
    rows += unprompted(30, event("exec_command_end", source="user_shell", command="ls"))
    rows += unprompted(40, objective, count(1))
    assert [(run.summary.goal, run.summary.status, run.summary.total_tokens) for run in runs_of(tmp_path, rows)] == [
        ("Refused", "unfinished", 0),
        ("Review", "success", None),
        ("/compact", "success", None),
        ("! ls", "success", 0),
        ("/goal Ship it", "success", 1010),
    ]


def test_a_subagent_that_an_event_announces_joins_its_parent(tmp_path):
    started = event("sub_agent_activity", kind="started", event_id="a", agent_thread_id=uuid(5))
    call, output = step("a", '{"task_name": "/root/help"}')
    parent = rollout(0, META, *turn(0, "One", call, started, output, count(1), DONE))
    (run,) = runs_of(tmp_path, parent, FILES["child.jsonl"])
    assert [step.parent for step in run.steps] == [None, "a"]


def test_a_reviewer_of_approvals_that_names_no_turn_is_one_run(tmp_path):
    heading = {"id": uuid(5), "parent_thread_id": uuid(0), "source": {"subagent": {"other": "guardian"}}}
    rows = rollout(5, ("session_meta", heading), *turn(5, "Assess", count(1), DONE), *turn(6, "Next", count(2), DONE))
    (run,) = runs_of(tmp_path, rows)
    assert (run.summary.goal, run.summary.total_tokens) == ("(Codex's automatic review of approvals)", 2020)


@pytest.mark.parametrize(("before", "path"), [("", "/code/app/a.py"), ("cd web && ", "/code/app/web/a.py")])
def test_a_patch_that_is_given_as_a_command_is_an_edit(tmp_path, before, path):
    command = f"{before}apply_patch <<'END'\n*** Begin Patch\n*** Update File: a.py\n@@\n-a\n+b\n*** End Patch\nEND"
    asked = item("function_call", name="exec_command", call_id="p", arguments=json.dumps({"cmd": command}))
    (edit,) = steps_of(tmp_path, asked, item("function_call_output", call_id="p", output="Success."))
    assert (edit.kind, [change.path for change in edit.changes]) == ("edit", [path])


def test_the_providers_searches_have_no_known_result_and_so_are_no_loop(tmp_path):
    action = {"type": "open_page", "url": "https://example.com"}
    steps = steps_of(tmp_path, *(item("web_search_call", id=id, status="completed", action=action) for id in "abc"))
    assert [(step.status, step.output) for step in steps] == [("success", None)] * 3
    assert repeats_in(steps, Rules()) == []


@pytest.mark.parametrize(("reported", "status"), [((), "unknown"), ((ran("x2", "pytest", 1),), "error")])
def test_a_patch_does_not_stand_for_the_commands_of_its_script(tmp_path, reported, status):
    patch = {"type": "FileChange", "id": "x1", "changes": {"/code/app/a.py": {"type": "add", "content": "a"}}}
    text = "await tools.apply_patch(p); await tools.exec_command({cmd: 'pytest'})"
    steps = steps_of(tmp_path, *script("s", text, patch, *reported))
    assert [(each.kind, each.command, each.status) for each in steps] == [
        ("edit", None, "success"),
        ("command", "pytest", status),
    ]


def test_an_mcp_call_has_its_servers_name_and_its_structured_result(tmp_path):
    told = {"content": [{"type": "text", "text": "Action completed."}], "structuredContent": {"merged": True}}
    (fetched,) = steps_of(
        tmp_path,
        item("function_call", name="_fetch_pr", namespace="mcp__github", call_id="m", arguments="{}"),
        event("mcp_tool_call_end", call_id="m", result={"Ok": told}),
    )
    assert (fetched.tool_name, fetched.output) == ("mcp__github__fetch_pr", '{"merged":true}')


def test_a_turn_that_only_compacts_owes_no_reply(tmp_path):
    rows = event("task_started", turn_id=uuid(0)), ("compacted", {"message": ""}), event("task_complete")
    (run,) = runs_of(tmp_path, rollout(0, META, *rows))
    assert (run.summary.goal, run.summary.total_cost, run.audit.findings) == ("/compact", None, [])
