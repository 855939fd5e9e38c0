import json

import pytest

from tests.support.transcripts import load, shapes, write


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
