import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from blueclaw.record import clock
from blueclaw.store.store import Store
from tests.support.transcripts import START, lines, load, shapes, write


def uuid(second):
    digits = f"{START // 1000 + second * 1000:012x}"
    return f"{digits[:8]}-{digits[8:]}-7000-8000-000000000000"


def rollout(second, *rows):
    return [
        {"timestamp": clock.iso(START + second * clock.SECOND + n * 100_000), "type": kind, "payload": payload}
        for n, (kind, payload) in enumerate(rows)
    ]


def event(kind, **fields):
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
        ("success", None),
        ("success", 2),
    ]


def test_codex_home_is_honoured(world):
    write(world.root / "elsewhere/sessions/2026/main.jsonl", FILES["main.jsonl"])
    assert world.json("import", CODEX_HOME=str(world.root / "elsewhere"))["imported"] == 2
