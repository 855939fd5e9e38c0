import pytest

from blueclaw.record.events import Compacted
from blueclaw.record.fold import fold
from blueclaw.sources.chat_logs import Reader
from tests.support.turns import bash, edit, findings, tool, turn

READ, LIST = tool("Read", {"file_path": "a.py"}, "x = 1"), bash("ls", "a.py")
FAILING = bash("make", "no rule", 2)


def checks(run, **rules):
    return [(found.check, found.steps) for found in findings(run, **rules) if found.is_doubt]


def poll(*states):
    return [tool("job_status", {"id": 1}, state) for state in states]


REPEATS = {
    "twice": ([READ] * 2, []),
    "three times": ([LIST, *[READ] * 3, LIST], [("loop", (2, 3, 4))]),
    "a long loop is one finding": ([READ] * 12, [("loop", tuple(range(1, 13)))]),
    "a cycle": ([READ, LIST] * 3, [("loop", (1, 2, 3, 4, 5, 6))]),
    "a cycle with a repeat in it": ([READ, READ, LIST] * 3, [("loop", tuple(range(1, 10)))]),
    "thoughts in between": (
        [step for n in "abc" for step in (READ, tool("think", {"thought": n}))],
        [("loop", (1, 3, 5))],
    ),
    "only the clock differs": ([bash("pytest", f"3 passed in 0.{n}s") for n in (9, 12, 31)], [("loop", (1, 2, 3))]),
    "only the label differs": (
        [tool("Bash", {"command": "ls", "description": n}) for n in "abc"],
        [("loop", (1, 2, 3))],
    ),
    "other inputs": ([tool("Read", {"file_path": name}) for name in "abcd"], []),
    "polling that progresses": (poll("10%", "40%", "70%", "100%"), []),
    "polling that counts seconds": (poll("encoded 10s", "encoded 20s", "encoded 30s", "encoded 40s"), []),
    "polling that ends": (poll("queued", *["running"] * 8, "done"), []),
    "polling that ends after other work": ([*poll(*["running"] * 8), READ, *poll("done")], []),
    "polling that has just begun": (poll(*["running"] * 3), []),
    "polling that is stuck": (poll(*["running"] * 5), [("loop", (1, 2, 3, 4, 5))]),
    "sleeping between polls": ([step for n in range(9) for step in (bash("sleep 5"), *poll(f"{n} of 9"))], []),
    "other work between tests": ([step for name in "abc" for step in (FAILING, edit(name))], []),
    "subagents that each read a file": (
        [tool("Task", {"n": n}) for n in range(3)] + [({**READ[0], "parent": f"s{n}"}, READ[1]) for n in (1, 2, 3)],
        [],
    ),
    "no content": ([tool("Bash", {}, None)] * 5 + [tool("Bash", {}, None, "error")] * 5, []),
    "blanked content": ([edit("a.py", output="[removed]")] * 5, []),
    "a retry": ([FAILING, READ, FAILING], [("retry", (1, 3))]),
    "a retry after looking around": ([FAILING, LIST, FAILING], [("retry", (1, 3))]),
    "retries that loop": ([FAILING] * 3, [("loop", (1, 2, 3)), ("retry", (1, 2, 3))]),
    "a retry after a change": ([FAILING, bash("touch Makefile"), FAILING], []),
    "a retry that works": ([FAILING, bash("make")], []),
    "a retry of a timeout": ([tool("fetch", {"url": "a"}, "slow", "error", error_class="timeout")] * 2, []),
}


@pytest.mark.parametrize("case", REPEATS)
@pytest.mark.parametrize("status", ["success", "running"])
def test_loops_and_retries(case, status):
    steps, expected = REPEATS[case]
    assert checks(turn("Done.", *steps, status=status)) == expected


def test_config_names_what_may_poll():
    run = turn("Done.", *poll(*["same"] * 9), *[bash("gh run view 1", "same", 1)] * 9)
    assert len(checks(run)) == 3
    assert checks(run, polling=["job_*", "gh run view"]) == []


def test_a_call_without_a_result_counts_once_the_run_is_over():
    steps = READ, bash("make", status=None)
    assert checks(turn("Done.", *steps)) == [("unpaired", (2,))]
    assert checks(turn(None, *steps, status="running")) == []


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (turn(" \n"), "empty"),
        (turn(None, READ, source="chat-log"), "empty"),
        (turn(None, source="telemetry"), None),
        (turn(None, READ, source="chat-log", stop_reason="tool_use"), None),
        (turn("The first", stop_reason="max_tokens"), "cut_off"),
        (turn(None, source="chat-log", notes=[Compacted(at=2, id="1", strategy="summarize")]), None),
        (turn(None, status="limit"), "cut_off"),
        (turn(None, status="crashed"), "cut_off"),
        (turn(None, status="interrupted"), None),
    ],
)
def test_how_a_turn_ended(run, expected):
    assert checks(run) == ([(expected, ())] if expected else [])


@pytest.mark.parametrize(
    ("reply", "asks"),
    [
        ("Thanks. How do you deploy?", True),
        ("次は何ですか？", True),
        ("Good. Tell me about your team.", True),
        ("1. **Describe** your last outage.", True),
        ("Thanks, that is helpful.", False),
        ("Let me know if you need anything.", False),
        ("See https://example.com/?page=2 and `a ? b : c`.", False),
        ('You asked "why test?" and that is a fair point.', False),
    ],
)
def test_an_eliciting_agent_must_ask(reply, asks):
    run = turn(reply, source="interview")
    assert checks(run, eliciting=["interview"]) == ([] if asks else [("no_question", ())])
    assert checks(run) == checks(run, eliciting=["other"]) == []


@pytest.mark.parametrize(
    ("name", "applies"), [("intake", True), ("bot/intake", True), ("bot/end", False), ("x/intake", False)]
)
def test_eliciting_may_be_one_phase(name, applies):
    assert bool(checks(turn("Fine.", source="bot", attributes={"phase": "intake"}), eliciting=[name])) == applies


def test_a_reply_that_was_not_recorded_cannot_be_told_to_ask():
    found = findings(turn(None, source="bot"), eliciting=["bot"])
    assert [one.verdict for one in found if one.check == "no_question"] == ["cannot_tell"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [({"content": ""}, "empty"), ({"content": "The first", "finish_reason": "length"}, "cut_off")],
)
def test_a_chat_log_shows_how_a_turn_ended(reply, expected):
    (events,) = (
        Reader(__file__, None)
        .translate([{"role": "user", "content": "Hi"}, {"role": "assistant", **reply}], 1)
        .values()
    )
    assert checks(fold("run", events)) == [(expected, ())]
