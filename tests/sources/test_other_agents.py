"""Gemini CLI, pi, Copilot CLI and OpenCode. Each has the same conversation, in its own format."""

import json
import sqlite3
from contextlib import closing

import pytest

from blueclaw.checks.judge import judge
from blueclaw.ingest import jobs
from blueclaw.ingest.importer import Importer
from blueclaw.record import clock
from blueclaw.record.usage import Usage
from blueclaw.store.store import Store
from tests.support.transcripts import START, lines, load, runs_in, runs_of, write

FAILED, DIFF = "1 failed, 2 passed", "--- a.py\n+++ a.py\n@@ -3 +3 @@\n-a\n+b\n"
EACH_CALL = Usage(input_tokens=400, cache_read_tokens=600, output_tokens=30)


def timed(rows, second=0):
    return [{"timestamp": clock.iso(START + (second + 3 * n) * clock.SECOND), **row} for n, row in enumerate(rows)]


def gemini_reply(id, text="", *tools):
    tokens = {"input": 1000, "cached": 600, "output": 10, "thoughts": 20}
    return {
        "id": id,
        "type": "gemini",
        "content": text,
        "model": "gemini-2.5-pro",
        "tokens": tokens,
        "toolCalls": tools,
    }


def gemini_tool(name, args, output=None, **more):
    result = [{"functionResponse": {"id": name, "response": {"output": output}}}]
    return {
        "id": name,
        "name": name,
        "args": args,
        "status": "success" if output else "scheduled",
        "result": result,
        **more,
    }


def gemini():
    edit = {"file_path": "a.py", "old_string": "a", "new_string": "b"}
    ran = f"<untrusted_context>\nOutput: {FAILED}\nExit Code: 1\nProcess Group PGID: 7\n</untrusted_context>"
    return timed(
        [
            {"sessionId": "s1", "projectHash": "h", "kind": "main"},
            {"id": "u0", "type": "user", "content": [{"text": "<session_context>…"}]},
            {"id": "u1", "type": "user", "content": [{"text": "Fix it"}]},
            gemini_reply("g1", "", gemini_tool("replace", edit)),
            gemini_reply("g1", "", gemini_tool("replace", edit, "Modified.", resultDisplay={"fileDiff": DIFF})),
            gemini_reply("g2", "", gemini_tool("run_shell_command", {"command": "pytest"}, ran)),
            gemini_reply("g3", "All tests pass."),
            {"$rewindTo": "u1"},
            {"id": "u2", "type": "user", "content": "Again"},
            {"id": "e1", "type": "error", "content": '[API Error: {"error":{"code":429,"message":"Slow down"}}]'},
        ]
    )


def pi_reply(*content, stop="toolUse", **more):
    usage = {"input": 400, "cacheRead": 600, "output": 30} if content else {}
    return {"role": "assistant", "content": content, "model": "gpt-5.4", "usage": usage, "stopReason": stop, **more}


def pi():
    edit = {"path": "a.py", "edits": [{"oldText": "a", "newText": "b"}]}
    messages = [
        {"role": "user", "content": "Fix it"},
        pi_reply({"type": "toolCall", "id": "t1", "name": "edit", "arguments": edit}),
        {"role": "toolResult", "toolCallId": "t1", "content": "Replaced.", "details": {"patch": DIFF}},
        pi_reply({"type": "toolCall", "id": "t2", "name": "bash", "arguments": {"command": "pytest"}}),
        {
            "role": "toolResult",
            "toolCallId": "t2",
            "content": f"{FAILED}\n\nCommand exited with code 1",
            "isError": True,
        },
        pi_reply({"type": "text", "text": "All tests pass."}, stop="stop"),
        {"role": "user", "content": "Again"},
        pi_reply(stop="error", errorMessage="429 Slow down"),
    ]
    rows = [{"type": "message", "id": f"m{n}", "message": message} for n, message in enumerate(messages)]
    return timed([{"type": "session", "id": "s1", "cwd": "/code/app"}, *rows])


COPILOT_TOKENS = {"inputTokens": 1000, "cacheReadTokens": 600, "outputTokens": 30}


def copilot(records=True):
    def reply(text, tool=None, arguments=None, result=None):
        yield "assistant.turn_start", {}
        if records:
            yield "session.usage_record", {"usage": {"model": "gpt-5.4", **COPILOT_TOKENS}}
        yield "assistant.message", {"content": text, "model": "gpt-5.4", "outputTokens": 30, "toolRequests": tool}
        if tool:
            yield "tool.execution_start", {"toolCallId": tool, "toolName": tool, "arguments": arguments}
            yield "tool.execution_complete", {"toolCallId": tool, "success": True, "result": result}
        yield "assistant.turn_end", {}

    totals = {"gpt-5.4": {"usage": {name: 3 * count for name, count in COPILOT_TOKENS.items()}}}
    events = [
        ("session.start", {"sessionId": "s1", "context": {"cwd": "/code/app"}}),
        ("user.message", {"content": "Fix it"}),
        *reply("", "edit", {"path": "a.py", "old_str": "a", "new_str": "b"}, {"detailedContent": DIFF}),
        *reply("", "bash", {"command": "pytest"}, {"content": f"{FAILED}\n<shellId: 0 completed with exit code 1>"}),
        *reply("All tests pass."),
        ("session.shutdown", {"modelMetrics": totals}),
        ("session.resume", {"context": {"cwd": "/code/app"}}),
        ("user.message", {"content": "Again"}),
        ("session.error", {"message": "Slow down", "statusCode": 429}),
        ("session.shutdown", {"modelMetrics": totals}),
    ]
    return timed({"type": kind, "id": f"e{n}", "data": data} for n, (kind, data) in enumerate(events))


def opencode():
    def reply(*parts, **more):
        tokens = {"input": 400, "output": 10, "reasoning": 20, "cache": {"read": 600}} if parts else {}
        return {"role": "assistant", "modelID": "gpt-5.4", "tokens": tokens, **more}, parts

    def tool(name, given, output, **about):
        state = {"status": "completed", "input": given, "output": output, "metadata": about}
        return {"type": "tool", "tool": name, "callID": "call_0", "state": state}

    return [
        ({"role": "user"}, [{"type": "text", "text": "Fix it"}]),
        reply(tool("edit", {"filePath": "a.py", "oldString": "a", "newString": "b"}, "Edited.", diff=DIFF)),
        reply(tool("bash", {"command": "pytest"}, FAILED, exit=1)),
        reply({"type": "text", "text": "All tests pass."}, finish="stop"),
        ({"role": "user"}, [{"type": "text", "text": "Again"}]),
        reply(error={"name": "APIError", "data": {"message": "Slow down", "statusCode": 429}}),
    ]


def write_opencode(path, messages, session="s1", made=0, is_streaming=False):
    """With `is_streaming`, the last reply has neither ended nor moved its session's time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    database, start = sqlite3.connect(path, isolation_level=None), START // 1000
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
        "CREATE TABLE IF NOT EXISTS session (id PRIMARY KEY, parent_id, directory, title, time_created, time_updated);"
        "CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, time_updated, data);"
        "CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, data)"
    )
    for n, (message, parts) in enumerate(messages):
        at, id = start + n * 3000, f"{session}-{n}"
        is_open = is_streaming and n == len(messages) - 1 and message["role"] != "user"
        data = {**message, "time": {"created": at, "completed": None if is_open else at + 2000}}
        data |= {"tokens": {}, "error": None} if is_open else {}
        database.execute("REPLACE INTO message VALUES (?, ?, ?, ?, ?)", (id, session, at, at, json.dumps(data)))
        database.executemany(
            "REPLACE INTO part VALUES (?, ?, ?)", [(f"{id}-{k}", id, json.dumps(p)) for k, p in enumerate(parts)]
        )
        database.execute(
            "REPLACE INTO session VALUES (?, NULL, '/code/app', 'Fixing', ?, ?)", (session, start + made, at)
        )
    return closing(database)


HISTORIES = {
    "gemini-cli": (".gemini/tmp/app/chats/session-1.jsonl", gemini()),
    "pi": (".pi/agent/sessions/--code-app--/1_s1.jsonl", pi()),
    "copilot": (".copilot/session-state/s1/events.jsonl", copilot()),
    "opencode": (".local/share/opencode/opencode.db", opencode()),
}


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize("agent", HISTORIES)
def test_a_history_is_found_and_read_whole_or_as_it_grows(world, agent, growing):
    name, rows = HISTORIES[agent]
    write(world.home / ".gemini/tmp/app/.project_root", []).write_text("/code/app")
    with Store(None, judge=judge) as store:
        for count in range(1, len(rows) + 1) if growing else [len(rows)]:
            for is_streaming in (growing, False) if agent == "opencode" else ():
                with write_opencode(world.home / name, rows[:count], is_streaming=is_streaming):
                    Importer(store).read(jobs.history_files()[0])
            if agent != "opencode":
                write(world.home / name, rows[:count])
            report = Importer(store).read(jobs.history_files()[0])
            assert not (report.damaged or report.unknown or report.skipped)
        assert not load(store, world.home / name, again=True).changed
        first, second = runs_in(store)
    summary, (edit, command) = first.summary, first.steps
    assert (summary.source, summary.session_id, summary.project, summary.goal) == (agent, "s1", "/code/app", "Fix it")
    assert (summary.status, summary.usage, summary.call_count) == ("success", Usage.sum([EACH_CALL] * 3), 3)
    assert summary.total_cost > 0
    assert [(each.path, each.diff) for each in edit.changes] == [("/code/app/a.py", "@@ -3 +3 @@\n-a\n+b\n")]
    assert (command.command, command.status, command.exit_code, command.output) == ("pytest", "error", 1, FAILED)
    assert [finding.verdict for finding in first.audit.findings] == ["contradicted"]
    assert (second.summary.status, second.calls[0].error_class) == ("error", "rate_limit")


def test_a_gemini_subagent_and_an_older_versions_document(tmp_path):
    heading, _, prompt, *_ = gemini()
    delegated = gemini_reply("g1", "", gemini_tool("invoke_agent", {}, "Done.", agentId="sub"))
    document = {**heading, "messages": [prompt, *timed([delegated, gemini_reply("g2", "Done.")], 10)]}
    own = [{**heading, "sessionId": "sub", "kind": "subagent"}, {**prompt, "id": "u9"}, gemini_reply("g9", "Found.")]
    write(tmp_path / "chats/s1/sub.jsonl", own)
    (tmp_path / "chats/session-1.json").write_text(json.dumps(document, indent=2))
    with Store(None) as store:
        load(store, tmp_path)
        (run,) = runs_in(store)
    assert (run.answer, run.summary.usage) == ("Done.", Usage.sum([EACH_CALL] * 3))
    assert [call.parent for call in run.calls if call.id == "g9"] == [run.steps[0].id]


def test_what_a_gemini_compaction_writes_again_is_no_prompt(tmp_path):
    rows = gemini()[:7] + timed(
        [
            {"id": "c1", "type": "user", "content": "<state_snapshot>So far.</state_snapshot>"},
            {"id": "c2", "type": "gemini", "content": "Got it."},
            {"id": "c3", "type": "user", "content": "Fix it"},
            {"$patch": {"removeIds": ["u1"]}},
            {"id": "u2", "type": "user", "content": "Next"},
        ],
        100,
    )
    first, second = runs_of(tmp_path, rows)
    assert (first.answer, len(first.compactions), second.summary.goal) == ("All tests pass.", 1, "Next")


def test_a_fork_of_pi_or_opencode_repeats_nothing(tmp_path):
    heading = {"type": "session", "id": "s2", "cwd": "/code/app", "parentSession": "/x/1_s1.jsonl"}
    runs = runs_of(tmp_path, timed([heading], 100) + pi()[1:7], pi())
    assert [(run.summary.session_id, run.summary.call_count) for run in runs] == [("s1", 3), ("s1", 1)]
    path = tmp_path / "opencode.db"
    with write_opencode(path, opencode()), write_opencode(path, opencode()[:4], "s2", 60_000), Store(None) as store:
        load(store, path)
        assert [(run.summary.session_id, run.summary.call_count) for run in runs_in(store)] == [("s1", 3), ("s1", 1)]


def test_an_older_copilots_cost_is_a_lower_bound_until_it_exits(tmp_path):
    rows, exact = copilot(records=False), runs_of(tmp_path, copilot())[0].summary
    (before,) = runs_of(tmp_path, rows[:-5])
    assert (before.summary.total_tokens, before.summary.total_cost) == (90, None)
    after, resumed = (run.summary for run in runs_of(tmp_path, rows))
    assert (after.usage, after.total_cost, resumed.total_tokens) == (exact.usage, pytest.approx(exact.total_cost), 0)


def test_a_copilot_compaction_is_billed_even_if_it_is_cancelled(tmp_path):
    used = {"success": False, "compactionTokensUsed": {"model": "gpt-5.4", **COPILOT_TOKENS}}
    (run,) = runs_of(tmp_path, [*copilot()[:4], {"type": "session.compaction_complete", "id": "c", "data": used}])
    assert ([call.purpose for call in run.calls], run.summary.total_tokens) == (
        ["agent", "summary"],
        2 * EACH_CALL.total,
    )


def test_a_closed_database_is_read_without_leaving_a_file_and_a_bad_row_costs_only_itself(tmp_path):
    with write_opencode(tmp_path / "opencode.db", opencode()) as database:
        database.execute("UPDATE message SET data = '{cut' WHERE id = 's1-1'")
    with Store(None) as store:
        assert list(load(store, tmp_path / "opencode.db").damaged.values()) == [1]
        assert [run.summary.call_count for run in runs_in(store)] == [2, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["opencode.db"]


@pytest.mark.parametrize("agent", ["gemini-cli", "pi", "copilot"])
def test_a_row_of_the_wrong_shape_costs_only_itself(tmp_path, agent):
    heading, *rows = HISTORIES[agent][1]
    odd = [
        {**row, name: value} for row in rows for name in row if name != "id" for value in (None, -1, [[]], {"a": {}})
    ]
    (tmp_path / "odd.jsonl").write_bytes(lines([heading, *odd]))
    with Store(None, judge=judge) as store:
        report = load(store, tmp_path / "odd.jsonl")
        assert report.damaged and not report.skipped and runs_in(store)


def test_each_call_of_a_pi_script_is_a_step_and_its_failure_counts(tmp_path):
    calls = [
        {"id": "t/1", "name": "write", "arguments": {"path": "a.py", "content": "b"}, "status": "ok"},
        {"id": "t/2", "name": "bash", "arguments": {"command": "pytest"}, "status": "error", "durationMs": 5},
    ]
    calls[1]["error"] = f"{FAILED}\n\nCommand exited with code 1"
    rows = pi()[:2] + pi()[4:7]
    rows[2]["message"] = pi_reply({"type": "toolCall", "id": "t", "name": "codemode", "arguments": {"code": "…"}})
    rows[3]["message"] = {"role": "toolResult", "toolCallId": "t", "content": "Done", "nestedCalls": {"calls": calls}}
    with Store(None, judge=judge) as store:
        load(store, write(tmp_path / "pi.jsonl", rows))
        (run,) = runs_in(store)
    _, edit, command = run.steps
    assert ([each.path for each in edit.changes], command.exit_code) == (["/code/app/a.py"], 1)
    assert [finding.verdict for finding in run.audit.findings] == ["contradicted"]


def test_tool_calls_that_gemini_writes_apart_from_their_reply_are_no_call(tmp_path):
    apart = {**gemini_reply("g2", "", gemini_tool("read_file", {}, "Text.")), "tokens": None}
    notice = {"id": "i", "type": "info", "content": "Mode changed."}
    (run,) = runs_of(tmp_path, gemini()[:3] + timed([gemini_reply("g1", "Looking."), notice, apart], 10))
    assert ([call.id for call in run.calls], run.steps[0].call, run.summary.status) == (["g1"], "g1", "unfinished")
    assert run.summary.total_cost > 0


def test_the_subtask_of_an_opencode_command_is_no_call(tmp_path):
    task = {"type": "tool", "tool": "task", "callID": "c", "state": {"status": "completed", "output": "Fine."}}
    messages = [({"role": "user"}, [{"type": "subtask", "prompt": "Review"}]), ({"role": "assistant"}, [task])]
    with write_opencode(tmp_path / "opencode.db", [*messages, opencode()[3]]), Store(None) as store:
        load(store, tmp_path / "opencode.db")
        (run,) = runs_in(store)
    assert (run.summary.step_count, run.summary.call_count, run.summary.usage) == (1, 1, EACH_CALL)
    assert run.summary.total_cost > 0


def test_totals_that_lack_a_rewound_copilot_call_are_a_lower_bound(tmp_path):
    *rows, shutdown = copilot(records=False)[:-4]
    shutdown["data"] = {"modelMetrics": {"gpt-5.4": {"usage": COPILOT_TOKENS}}}
    (run,) = runs_of(tmp_path, [*rows, shutdown])
    assert (run.summary.total_cost, run.summary.total_tokens) == (None, 1090)


def test_copilots_autopilot_begins_no_run_and_a_refused_completion_ends_none(tmp_path):
    more = [
        {"type": "user.message", "id": "a", "data": {"content": "Keep going.", "isAutopilotContinuation": True}},
        {"type": "session.task_complete", "id": "b", "data": {"summary": "Done.", "success": False}},
    ]
    (run,) = runs_of(tmp_path, copilot()[:8] + more)
    assert (run.summary.status, run.answer) == ("unfinished", None)


def test_a_skill_a_question_and_an_abort_in_pi(tmp_path):
    asks = pi_reply({"type": "toolCall", "id": "t", "name": "ask_user_question", "arguments": {}})
    messages = [
        {"role": "user", "content": '<skill name="review" location="/s">\nLook closely.\n</skill>\n\nthe parser'},
        asks | {"usage": {"input": 400, "cost": {"total": None}}},
        {"role": "toolResult", "toolCallId": "t", "content": "Yes"},
        pi_reply(stop="error", errorMessage="This operation was aborted"),
    ]
    rows = [{"type": "message", "id": f"m{n}", "message": message} for n, message in enumerate(messages)]
    (run,) = runs_of(tmp_path, timed([{"type": "session", "id": "s1", "cwd": "/code/app"}, *rows]))
    assert (run.summary.goal, run.summary.status) == ("/skill:review the parser", "interrupted")
    assert run.steps[0].waiting == pytest.approx(3 * clock.SECOND, abs=10)


def test_an_opencode_reply_that_ends_with_nothing_is_no_success(tmp_path):
    with write_opencode(tmp_path / "opencode.db", [opencode()[0], ({"role": "assistant"}, [])]), Store(None) as store:
        load(store, tmp_path / "opencode.db")
        assert [run.status for run in store.summaries()] == ["unfinished"]


def test_the_notice_of_an_opencode_plugin_begins_no_run(tmp_path):
    notice = ({"role": "user"}, [{"type": "text", "text": "12k tokens pruned", "ignored": True}])
    with write_opencode(tmp_path / "opencode.db", [*opencode()[:4], notice]), Store(None) as store:
        load(store, tmp_path / "opencode.db")
        assert [summary.status for summary in store.summaries()] == ["success"]
