import json
import tempfile
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.record import clock
from blueclaw.store.store import Store
from tests.support.helpers import KEY, eventually
from tests.support.transcripts import MODEL, START, Claude, attributes, lines, load, shapes, span, traces, use, write


def session():
    main = Claude().user("First", promptId="p1").reply("a", "Looking.", use("t1", command="ls"))
    main.result("t1", "Exit code 2\nno", True).reply("a", use("t2", "Agent", prompt="Look"))
    main.result(
        "t2", [{"type": "text", "text": "Found"}], toolUseResult={"agentId": "sub", "usage": {"output_tokens": 999}}
    )
    main.reply("b", "Done.", stop="end_turn").user("<task-notification>x</task-notification>", promptId="p2").reply(
        "c", "Noted.", stop="end_turn"
    )
    main.row("system", subtype="compact_boundary", compactMetadata={"trigger": "manual", "postTokens": 7})
    main.user("Summary", isCompactSummary=True, promptId="p3").user("<command-name>/compact</command-name>").user(
        "<local-command-stdout>ok</local-command-stdout>"
    )
    main.user("Second").reply("d", use("t3")).result("t3", "The user doesn't want to proceed", True).user(
        "[Request interrupted by user for tool use]"
    )
    main.user("<command-name>/pr</command-name><command-args>now</command-args>").user("Write a PR", isMeta=True)
    main.row("system", subtype="api_error", error={"status": 529, "requestId": "req_e"})
    main.row(
        "assistant",
        isApiErrorMessage=True,
        apiErrorStatus=500,
        message={"model": "<synthetic>", "content": "API Error"},
    )
    return main


def subagent():
    child = Claude(at=START + 5 * clock.SECOND, agentId="sub", isSidechain=True).user("Look", promptId="p1")
    return child.reply("x", use("t9", "Read")).result("t9", "text").reply("y", "Found", stop="end_turn")


def fork():
    copied = [
        {
            **row,
            "sessionId": "fork",
            **({"requestSessionId": "s1"} if row["type"] == "assistant" else {"promptId": "own"}),
        }
        for row in session().rows[:9]
    ]
    return (
        copied + Claude("fork", at=START + 99 * clock.SECOND).user("Third", promptId="own").reply("z", "Forked.").rows
    )


FILES = {"s1.jsonl": session().rows, "s1/subagents/agent-sub.jsonl": subagent().rows, "fork.jsonl": fork()}


def history(folder):
    for name, rows in FILES.items():
        write(folder / name, rows)
    (folder / "s1/subagents/agent-sub.meta.json").write_text('{"toolUseId": "t2"}')
    return folder


def whole():
    with tempfile.TemporaryDirectory() as folder, Store(None) as store:
        load(store, history(Path(folder)))
        return shapes(store)


def test_inference_in_the_us_alone_costs_a_tenth_more(world):
    talk = Claude().user("Hello").reply("a", "Hi.", stop="end_turn")
    talk.rows[-1]["message"]["usage"] |= {"inference_geo": "us", "service_tier": "standard"}
    store = world.store()
    load(store, write(world.root / "s1.jsonl", talk.rows))
    assert store.summaries()[0].total_cost == pytest.approx(Claude.COST * 1.1)


def test_the_end_of_a_background_command_is_noted(world):
    ended = "<task-notification><task-id>b1</task-id><status>failed</status></task-notification>"
    talk = Claude().user("Test it").reply("a", "Started.", stop="end_turn")
    talk.user(ended, origin={"kind": "task-notification"})
    talk.row("attachment", attachment={"type": "queued_command", "prompt": ended, "commandMode": "task-notification"})
    store = world.store()
    load(store, write(world.root / "s1.jsonl", talk.rows))
    (summary,) = store.summaries()
    notes = [(note.name, note.attributes) for note in store.run(summary.run_id).notes]
    assert notes == [("task_ended", {"task": "b1", "failed": True})] * 2


def test_runs_steps_and_statuses():
    first, second, command, third = runs = whole()
    assert [(run["goal"], run["status"], run["session_id"]) for run in runs] == [
        ("First", "success", "s1"),
        ("Second", "interrupted", "s1"),
        ("/pr now", "error", "s1"),
        ("Third", "success", "fork"),
    ]
    assert [(s["tool_name"], s["status"], s["exit_code"], s["parent_step"]) for s in first["steps"]] == [
        ("Bash", "error", 2, None),
        ("Agent", "success", None, None),
        ("Read", "success", None, 2),
    ]
    assert (first["answer"], first["total_tokens"], len(first["compactions"])) == ("Noted.", 5 * Claude.TOKENS, 1)
    assert first["total_cost"] == pytest.approx(5 * Claude.COST)
    assert (second["steps"][0]["status"], third["total_tokens"]) == ("denied", Claude.TOKENS)
    assert [(call["route"], call["error_class"], call["cost"]) for call in command["model_calls"]] == [
        ("error", "network", 0)
    ] * 2


@given(st.lists(st.tuples(st.sampled_from(list(FILES)), st.integers(1, 3000)), max_size=25))
def test_files_that_grow_in_any_order_give_the_same_runs(growth):
    with tempfile.TemporaryDirectory() as name, Store(None) as store:
        folder, sizes = history(Path(name)), dict.fromkeys(FILES, 0)
        for file in FILES:
            (folder / file).unlink()
        for file, more in [*growth, *((file, 10**6) for file in FILES)]:
            sizes[file] += more
            (folder / file).write_bytes(lines(FILES[file])[: sizes[file]])
            load(store, folder / file)
            store.summaries()
        assert not load(store, folder).changed
        assert without_ids(shapes(store)) == without_ids(whole())
        assert store.aggregates().spend.usage.total == 7 * Claude.TOKENS


@given(st.sets(st.integers(1, len(session().rows) - 1), max_size=4), st.randoms())
def test_a_file_cut_in_pieces_counts_each_call_and_step_once(cuts, chance):
    rows, edges = session().rows, [0, *sorted(cuts), 99]
    with tempfile.TemporaryDirectory() as folder, Store(None) as store:
        paths = [write(Path(folder, f"{a}.jsonl"), rows[a:b]) for a, b in pairwise(edges)]
        for path in chance.sample(paths, len(paths)):
            load(store, path)
        found = store.aggregates()
        assert (found.spend.usage.total, found.totals.steps) == (4 * Claude.TOKENS, 3)


def without_ids(runs):
    return [{**run, "run_id": None} for run in runs]


def test_the_order_of_whole_files_changes_no_id(tmp_path):
    with Store(None) as store:
        load(store, history(tmp_path) / "s1.jsonl", tmp_path / "fork.jsonl")
        assert shapes(store) == whole()


def test_a_subagent_known_only_from_progress_rows_and_one_that_copies_its_parent(tmp_path):
    main = Claude().user("Go", promptId="p1").reply("a", use("t2", "Task"))
    for row in subagent().rows:
        main.row(
            "progress",
            parentToolUseID="t2",
            data={"agentId": "sub", "message": {"type": row["type"], "message": row["message"], "uuid": row["uuid"]}},
        )
    main.row("progress", data={"type": "bash_progress", "message": "text"}).result("t2", "Found").reply("b", "Done.")
    write(tmp_path / "s1.jsonl", main.rows)
    write(
        tmp_path / "s1/subagents/agent-aside.jsonl",
        [{**row, "isSidechain": True, "agentId": "aside"} for row in main.rows[:2]],
    )
    with Store(None) as store:
        load(store, tmp_path)
        (run,) = shapes(store)
    assert (run["total_tokens"], [step["parent_step"] for step in run["steps"]], run["answer"]) == (
        4 * Claude.TOKENS,
        [None, 1],
        "Done.",
    )


def telemetry():
    def log(name, at, **values):
        ids = {"session.id": "s1", "prompt.id": "p1", "event.name": name}
        moment = str((START + at * clock.SECOND) * 1000)
        return {
            "body": {"stringValue": f"claude_code.{name}"},
            "timeUnixNano": moment,
            "traceId": "ab" * 16,
            "attributes": attributes(ids | values),
        }

    tokens = {
        "model": MODEL,
        "input_tokens": "10",
        "cache_read_tokens": 100,
        "cache_creation_tokens": 30,
        "output_tokens": 5,
    }
    billed = {**tokens, "cache_creation_1h_tokens": 20, "cost_usd": Claude.COST}
    logs = [
        log("user_prompt", 1, prompt="<REDACTED>"),
        log("api_request", 2, request_id="req_title", query_source="generate_session_title", **billed),
        log("api_request", 3, request_id="req_a", **billed),
        log("tool_result", 4, tool_use_id="t1", tool_name="Bash", success="false"),
    ]
    spans = [
        span("claude_code.llm_request", 2, 1, 1, 3, {**tokens, "request_id": "req_a"}),
        span("claude_code.interaction", 1, 0, 1, 8),
    ]
    return [*({"resourceLogs": [{"scopeLogs": [{"logRecords": [entry]}]}]} for entry in logs), *map(traces, spans)]


@given(st.permutations([*telemetry(), None]))
def test_a_transcript_and_its_telemetry_make_one_run(arrivals):
    with tempfile.TemporaryDirectory() as folder, Store(None) as store:
        seen = set()
        for number, arrival in enumerate(arrivals):
            load(store, write(Path(folder, f"{number}.jsonl"), [arrival] if arrival else session().rows[:7]))
            seen |= {summary.run_id for summary in store.summaries()}
        (run,) = shapes(store)
        assert {store.run(run_id).summary.run_id for run_id in seen} == {run["run_id"]}
    assert (run["goal"], run["status"], run["step_count"], run["total_tokens"]) == (
        "First",
        "success",
        2,
        3 * Claude.TOKENS,
    )
    assert (run["total_cost"], run["steps"][0]["exit_code"]) == (pytest.approx(3 * Claude.COST), 2)


def test_damage_costs_only_its_own_line(world):
    rows = Claude().user("a\u2028b \ud83d 🦀").row("novelty").row("user", message=7).reply("a", "Fine.").rows
    first, *rest = lines(rows).replace(b"\\u2028", "\u2028".encode()).splitlines()
    path = world.project / "s.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([first, b"{cut", b"", *rest, b'{"type": "us']))
    report = world.json("import", path)
    assert (report["damaged_lines"], report["unknown_rows"]) == ({str(path): 3}, {"novelty": 1})
    (run,) = world.json("trace", "list")
    assert (run["goal"], run["total_tokens"]) == ("a\u2028b \ufffd 🦀", Claude.TOKENS)


def test_files_that_hold_no_conversation_yet_hide_nothing_and_raise_no_alarm(world):
    snapshots = [{"type": "file-history-snapshot", "snapshot": {}}] * 30
    for name, rows in {"empty": [], "bare": snapshots, "late": snapshots + Claude().user("Go").rows}.items():
        write(world.project / f"{name}.jsonl", rows)
    report = world.json("import", ".")
    assert (report["imported"], report["skipped"], report["unknown_rows"]) == (1, [], {})


def test_no_secret_is_stored_and_a_purge_leaves_no_reply(world):
    deep = {"a": json.loads("[" * 300 + "]" * 300)}
    rows = Claude().user("Go").reply("a", use("t", **deep)).reply("b", f"zebrafinch {KEY}").rows
    world.cli("import", write(world.project / "s.jsonl", rows))
    assert KEY.encode() not in world.stored_bytes()
    assert world.json("trace", "search", "zebrafinch")[0]["step_count"] == 1
    world.cli("trace", "purge", "--source", "claude-code")
    assert b"ebrafinch" not in world.stored_bytes()
    assert [world.json("import", ".", *more)["imported"] for more in ([], ["--again"])] == [0, 1]


def test_histories_are_found_followed_and_outlived(world):
    folder = world.home / ".claude" / "projects" / "app"
    assert "no history" in world.cli("import", status=2).stderr
    before = {path: path.stat().st_mtime_ns for path in history(folder).parent.rglob("*")}
    assert [world.json("import")["imported"] for _ in range(2)] == [4, 0]
    assert {path: path.stat().st_mtime_ns for path in folder.parent.rglob("*")} == before
    follower = world.spawn("import", "--follow")
    follower.stdout.readline()
    (folder / "s1.jsonl").unlink()
    write(folder / "fork.jsonl", Claude("rewritten", at=clock.now()).user("Live" + " long" * 2000).rows)
    eventually(lambda: len(world.store().summaries()) == 5)
    assert world.store().run("last").summary.status == "running"
    assert "lacks the system prompt" in world.cli("trace", "fork", "last", "--at", 0, status=2).stderr


def test_a_large_import_in_several_processes_loses_nothing(world):
    for number in range(6):
        talk = Claude(f"s{number}")
        for turn in range(30):
            talk.user("Go").reply(f"{number}-{turn}", use(f"t{number}-{turn}")).result(
                f"t{number}-{turn}", "word " * 30_000
            )
        write(world.project / f"{number}.jsonl", talk.rows)
    world.cli("import", ".")
    stats = world.json("trace", "stats")
    assert (stats["runs"], stats["steps"], stats["total_tokens"]) == (180, 180, 180 * Claude.TOKENS)
    assert len(json.loads(world.cli("trace", "search", "word", "-n", 0, "--json").stdout)) == 180
