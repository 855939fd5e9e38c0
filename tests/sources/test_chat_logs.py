import json

import pytest

from blueclaw.record.events import CallStarted, RunEnded, RunStarted, StepStarted
from tests.support.transcripts import load, runs_of, shapes, write


def openai_call(name):
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "same", "function": {"name": name, "arguments": '{"a": 1}'}}],
    }


OPENAI = [
    {"role": "system", "content": "Be kind"},
    {"role": "user", "content": "Book it"},
    *(openai_call("look"), {"role": "tool", "tool_call_id": "same", "content": "Error: full"}),
    *(openai_call("book"), {"role": "tool", "tool_call_id": "same", "content": "ok"}),
    {"role": "assistant", "content": "Booked."},
]
ANTHROPIC = [
    {"role": "user", "content": [{"type": "text", "text": "Book it"}]},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": n, "name": n, "input": {"a": 1}} for n in ("look", "book")],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "book", "content": "ok"},
            {"type": "tool_result", "tool_use_id": "look", "content": "full", "is_error": True},
        ],
    },
    {"role": "assistant", "content": "Booked."},
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(OPENAI, indent=1),
        json.dumps({"messages": ANTHROPIC}),
        json.dumps(OPENAI).replace('"id": "same", ', "").replace('"tool_call_id": "same", ', ""),  # as Ollama's are
        "\n".join(map(json.dumps, OPENAI)),
        json.dumps([message | {"role": f"{message['role'].title()} "} for message in OPENAI]),
    ],
)
def test_a_log_has_steps_but_no_times_or_cost(world, content):
    (world.project / "log.json").write_text(content)
    assert [world.json("import", ".")["imported"] for _ in range(2)] == [1, 0]
    run = world.json("trace", "show", "last")
    assert [(s["tool_name"], s["status"], s["input"]) for s in run["steps"]] == [
        ("look", "error", {"a": 1}),
        ("book", "success", {"a": 1}),
    ]
    assert (run["answer"], run["total_tokens"], run["total_cost"], run["duration_ms"]) == ("Booked.", None, None, None)
    world.cli("trace", "timeline", "last")


def test_conversations_that_begin_alike_stay_apart(world):
    more = [{"role": "user", "content": "Thanks"}, {"role": "assistant", "content": "Bye."}]
    store = world.store()
    load(store, write(world.project / "logs.jsonl", [{"messages": OPENAI}, {"messages": OPENAI + more}]))
    runs = shapes(store)
    assert ([run["goal"] for run in runs], len({run["session_id"] for run in runs})) == (
        ["Book it", "Book it", "Thanks"],
        2,
    )


def test_a_message_with_an_unknown_role_is_kept_and_shown(world):
    write(world.project / "log.jsonl", [*OPENAI[:-1], {"role": "critic", "content": "Too dear"}, OPENAI[-1]])
    world.cli("import", "log.jsonl")
    assert "unknown role 'critic': Too dear" in world.cli("trace", "show", "last").stdout


def test_items_of_the_responses_api(world):
    items = [
        {"role": "user", "content": "Test it"},
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "function_call", "call_id": "a", "name": "shell", "arguments": '{"command": ["bash", "-lc", "ls"]}'},
        {"type": "web_search_call", "id": "b", "status": "failed", "action": {"query": "x"}},
        {"type": "function_call_output", "call_id": "a", "output": '{"stdout": "no", "exit_code": 2}'},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It fails."}]},
    ]
    load(store := world.store(), write(world.project / "items.jsonl", items))
    run = store.run("last")
    assert (run.answer, len(run.calls), run.notes) == ("It fails.", 2, [])
    assert [(step.tool_name, step.command, step.exit_code, step.status) for step in run.steps] == [
        ("shell", "ls", 2, "error"),
        ("web_search", None, None, "error"),
    ]


def statuses(store):
    return [(run["goal"], run["status"], run["step_count"]) for run in shapes(store)]


@pytest.mark.parametrize("form", [lambda log: log, lambda log: [{"messages": log, "saved": len(log)}]])
def test_a_log_that_is_imported_as_it_grows_counts_once(world, form):
    store, whole = world.store(), OPENAI + OPENAI[1:]
    for length in range(2, len(whole) + 1):
        load(store, write(world.project / "log.jsonl", form(whole[:length])))
        assert store.summaries(limit=1)[0].status == ("success" if length in (7, 13) else "unfinished")
    assert statuses(store) == [("Book it", "success", 2)] * 2


def test_equal_logs_are_as_many_conversations_however_often_they_are_read(world):
    store = world.store()
    for _ in range(2):
        load(store, write(world.project / "trials.jsonl", [{"messages": OPENAI}] * 5))
        load(store, *(write(world.project / name / "log.jsonl", OPENAI) for name in "abc"))
        assert (store.count(), len({run.session_id for run in store.summaries()})) == (8, 8)


def test_a_new_trial_that_is_saved_over_the_last_is_a_new_run(world):
    store = world.store()
    for answer in ("Booked.", "It is full."):
        load(store, write(world.project / "log.jsonl", [*OPENAI[:-1], {"role": "assistant", "content": answer}]))
    assert [run["answer"] for run in shapes(store)] == ["Booked.", "It is full."]


def test_snapshots_under_one_id_are_one_conversation(world):
    store, snapshots = world.store(), [{"thread_id": 7, "messages": OPENAI[:length]} for length in (2, 4, 7)]
    for count in (2, 3, 3):
        load(store, write(world.project / "log.jsonl", snapshots[:count]))
    assert statuses(store) == [("Book it", "success", 2)]


def test_a_file_that_is_moved_counts_once(world):
    load(store := world.store(), path := write(world.project / "log.jsonl", OPENAI))
    load(store, path.rename(world.project / "log.1.jsonl"))
    assert store.count() == 1


@pytest.mark.parametrize(
    "rows, key",
    [(OPENAI, "chat:fcdd412ad5569c3c90a8deea"), ([{"messages": OPENAI}] * 3, "chat:452741d9eb7ab30d088eae43")],
)
def test_a_log_that_was_stored_by_its_content_counts_once_when_read_again(world, rows, key):
    """The keys and ids are those that version 0.2.0 gave these files."""
    store = world.store()
    stored = [RunStarted(at=1, source="chat-log", goal="Book it"), RunEnded(at=9, status="success")]
    stored += [CallStarted(at=2, id="call-1"), StepStarted(at=3, id="step-1-0", tool_name="look")]
    (run_id,) = store.append({key: stored}, imported=True).values()
    load(store, write(world.project / "log.jsonl", rows))
    assert statuses(store) == [("Book it", "success", 2)] * (1 if rows is OPENAI else 3)
    assert len(store.run(run_id).calls) == 3


def test_a_request_to_the_responses_api_with_its_reply_has_that_replys_usage(world):
    reply = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Four."}]}
    saved = {"input": "How many?", "output": [reply], "usage": {"input_tokens": 1000, "output_tokens": 10}}
    load(store := world.store(), write(world.project / "requests.jsonl", [saved]))
    run = store.run("last")
    assert (run.summary.goal, run.answer, run.summary.total_tokens) == ("How many?", "Four.", 1010)


def test_openais_shell_tool_fails_when_one_of_its_commands_does(world):
    results = [{"stdout": text, "outcome": {"exit_code": code}} for text, code in (("1 failed", 1), ("a.py", 0))]
    items = [
        {"role": "user", "content": "Test it"},
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["pytest", "ls"]}},
        {"type": "shell_call_output", "call_id": "a", "output": results},
    ]
    load(store := world.store(), write(world.project / "items.jsonl", items))
    (step,) = store.run("last").steps
    assert (step.command, step.status, step.exit_code, step.output) == ("pytest\nls", "error", 1, "1 failed\na.py")


@pytest.mark.parametrize(
    ("result", "status", "verdict"),
    [
        ("done", "unknown", "cannot_tell"),
        ("3 passed in 0.1s", "unknown", "supported"),
        ("done\nExit code: 0", "success", "supported"),
        ("done\nExit code: 2", "error", "contradicted"),
        ('{"exit_code": 2, "stdout": "done"}', "error", "contradicted"),
    ],
)
def test_a_command_succeeds_only_by_its_exit_status(tmp_path, result, status, verdict):
    asked = {"id": "a", "function": {"name": "bash", "arguments": '{"command": "pytest"}'}}
    log = [
        {"role": "user", "content": "Test it"},
        {"role": "assistant", "tool_calls": [asked]},
        {"role": "tool", "tool_call_id": "a", "content": result},
        {"role": "assistant", "content": "All tests pass."},
    ]
    (run,) = runs_of(tmp_path, log)
    assert (run.steps[0].status, [finding.verdict for finding in run.audit.findings]) == (status, [verdict])
