import asyncio
import inspect
import os
import subprocess
import sys
from pathlib import Path

import anthropic
import pytest
from openai.types.chat import ChatCompletion

from blueclaw import sdk
from blueclaw.record.usage import Usage
from tests.sdk.support import store_of
from tests.support.helpers import KEY, eventually
from tests.support.model_server import Say
from tests.support.serving import Serving, free_port
from tests.support.transcripts import MODEL, shapes

EXAMPLE = Path(__file__).parents[2] / "examples" / "interview.py"
COMPLETION = ChatCompletion(
    id="c",
    object="chat.completion",
    created=1,
    model="gpt-4.1-mini",
    choices=[{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi."}}],
    usage={
        "prompt_tokens": 1000,
        "completion_tokens": 10,
        "total_tokens": 1010,
        "prompt_tokens_details": {"cached_tokens": 600},
    },
)


@sdk.tool
def divide(a, b=1):
    return {"result": a / b}


@sdk.tool
async def slowly(value):
    await asyncio.sleep(0.01)
    return divide(value)


def python(script, **variables):
    return subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, **variables}, capture_output=True, text=True, check=False
    )


def test_a_run_with_calls_tools_and_an_escalation(world):
    client, claude = sdk.Client("shop"), anthropic.Anthropic(max_retries=0)
    world.server.play()
    world.server.side = Say("Fine.", usage={"fresh": 10, "read": 100, "written": 30, "written_1h": 20, "output": 5})
    with client.run(f"Use {KEY}", session="s") as run:
        with run.model_call(effort="low") as call:
            call.record(claude.messages.create(model=MODEL, max_tokens=9, messages=[{"role": "user", "content": "Hi"}]))
        assert divide(6, b=3) == {"result": 2}
        with pytest.raises(ZeroDivisionError):
            divide(1, 0)
        with run.model_call(route="fallback", reason="outage") as call:
            assert call.record(COMPLETION) is COMPLETION
        run.escalate("refund", amount=5)
    assert client.flush()
    stored = world.store().run(run.id)
    assert (stored.summary.source, stored.summary.goal, stored.answer) == ("shop", "Use [REDACTED:key]", "Hi.")
    assert [(c.usage, c.route, c.effort) for c in stored.calls] == [
        (Usage(10, 100, 30, 5), "primary", "low"),
        (Usage(400, 600, 0, 10), "fallback", None),
    ]
    assert stored.summary.total_cost == pytest.approx((30 + 30 + 37.5 + 120 + 75 + 160 + 60 + 16) / 1e6)
    assert [(s.input, s.output, s.status) for s in stored.steps] == [
        ({"a": 6, "b": 3}, '{"result":2.0}', "success"),
        ({"a": 1, "b": 0}, None, "error"),
    ]
    assert (stored.notes[0].message, stored.notes[0].attributes) == ("refund", {"amount": 5})


def test_concurrent_async_runs_keep_their_own_steps(world):
    client = sdk.Client()

    async def work(number):
        async with client.run(str(number)):
            await asyncio.gather(slowly(number), slowly(number))

    async def main():
        await asyncio.gather(*map(work, range(5)))

    asyncio.run(main())
    client.flush()
    for run in (runs := shapes(world.store())):
        assert [(*s["input"].values(), s["parent_step"]) for s in run["steps"]] == [
            (int(run["goal"]), p) for p in (None, None, 1, 2)
        ]
    assert len(runs) == 5


def test_it_never_raises_and_never_swallows(world):
    class Awkward:
        def __repr__(self):
            raise RuntimeError

        __getattr__ = __str__ = __repr__

    client, loop = sdk.Client(), []
    loop.append(loop)
    with pytest.raises(KeyError), client.run("half \ud83d") as run:
        for value in (Awkward(), loop, b"\xff", float("nan"), 10**30, "\udc80"):
            assert sdk.tool(lambda given: given)(value) is value
            with run.model_call(value) as call:
                call.record(value)
        raise KeyError("mine")
    assert client.flush()
    stored = world.store().run("last")
    assert (stored.summary.status, stored.error, [s.status for s in stored.steps]) == (
        "error",
        "KeyError: 'mine'",
        ["success"] * 6,
    )


def test_a_broken_store_costs_only_a_warning(world):
    (world.root / "file").touch()
    script = "from blueclaw import sdk\nc = sdk.Client()\nwith c.run('a'): print(c.is_disabled('m'), c.flush())"
    done = python(script, BLUECLAW_HOME=str(world.root / "file" / "data"))
    assert (done.returncode, done.stdout, "could not record" in done.stderr, "Traceback" in done.stderr) == (
        0,
        "False False\n",
        True,
        False,
    )


def test_a_killed_program_reads_crashed_and_workers_lose_nothing(world):
    script = """
import multiprocessing, os; from blueclaw import sdk
client = sdk.Client()
def work():
    with client.run("child"): pass
with client.run("parent"):
    client.flush()
    child = multiprocessing.get_context("fork").Process(target=work); child.start(); child.join()
    os.kill(os.getpid(), 9)
"""
    python(script)
    assert {run.goal: run.status for run in world.store().summaries()} == {"parent": "crashed", "child": "success"}


@pytest.mark.parametrize("sink", ["sqlite", "postgres", "server"])
def test_a_run_is_safe_when_its_block_ends(world, sink, request):
    """A pool ends its workers with SIGTERM, and here the parent sends nothing at exit either."""
    script = """
import multiprocessing, os; from blueclaw import sdk
client = sdk.Client()
def work(number):
    with client.run(str(number)): pass
with client.run("parent"), multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, range(20))
os._exit(0)
"""
    variables = {}
    if sink == "postgres":
        request.getfixturevalue("team")
    elif sink == "server":
        serving = Serving(world)
        variables = {"BLUECLAW_URL": serving.url, "BLUECLAW_API_KEY": serving.token}
    patient = "import blueclaw.sdk.client; blueclaw.sdk.client.PATIENCE_SECONDS = 60"
    assert python(patient + script, **variables).stderr == ""
    assert [run["status"] for run in world.json("trace", "list", "-n", "50")] == ["success"] * 21


def test_generator_tools_are_steps_that_last_while_they_yield(world):
    @sdk.tool
    def words():
        heard = yield "a"
        yield divide(heard) and "b"
        return "end"

    @sdk.tool
    async def numbers():
        yield 1
        raise TimeoutError

    async def read():
        with pytest.raises(TimeoutError):
            assert [number async for number in numbers()]

    with sdk.Client().run("go") as run:
        generator = words()
        assert (next(generator), divide(1), generator.send(2), list(generator)) == ("a", {"result": 1}, "b", [])
        asyncio.run(read())
        assert list(sdk.tool(lambda: (n for n in (1, 2)))()) == [1, 2]
    assert inspect.isgeneratorfunction(words) and inspect.isasyncgenfunction(numbers)
    steps = store_of(world).run(run.id).steps
    assert [(step.output, step.status, step.parent) for step in steps] == [
        ("ab", "success", None),
        ('{"result":1.0}', "success", None),
        ('{"result":2.0}', "success", steps[0].id),
        ("[1]", "error", None),
        ("[1,2]", "success", None),
    ]


def test_counts_that_cannot_be_true_leave_the_cost_unknown(world):
    with sdk.Client().run("go") as run, run.model_call() as call:
        call.record({"model": MODEL, "content": "Hi.", "usage": {"input_tokens": -1, "output_tokens": float("nan")}})
    stored = store_of(world).run(run.id)
    assert (stored.answer, stored.summary.total_tokens, stored.summary.total_cost) == ("Hi.", None, None)


def test_events_wait_in_the_spool_until_the_server_is_up(world):
    port = free_port()
    remote = {
        "BLUECLAW_URL": f"http://127.0.0.1:{port}",
        "BLUECLAW_API_KEY": "shared-token",
        "BLUECLAW_HOME": str(world.root / "client"),
    }
    script = "from blueclaw import sdk\nc = sdk.Client()\nwith c.run('{}'): print(c.is_disabled('gpt-5.4'))"
    assert python(script.format("early"), **remote).stdout == "False\n"
    os.environ["BLUECLAW_API_KEY"] = "shared-token"
    serving = Serving(world, port)
    eventually(lambda: serving.post("/v1/metrics").is_success)
    world.cli("model", "disable", "openai/gpt-5.4")
    assert python(script.format("late"), **remote).stdout == "True\n"
    assert [(run.goal, run.status) for run in world.store().summaries()] == [("late", "success"), ("early", "success")]
    assert list((world.root / "client").rglob("*.gz")) == []


def test_a_missing_token_is_named_and_one_read_from_a_file_works(world):
    serving = Serving(world)
    remote = {"BLUECLAW_URL": serving.url, "BLUECLAW_HOME": str(world.root / "client")}
    script = "from blueclaw import sdk\nwith sdk.Client().run('hello'): pass"
    assert "$BLUECLAW_API_KEY" in python(script, **remote).stderr
    assert python(script, **remote, BLUECLAW_API_KEY=f"{serving.token}\n").stderr == ""
    assert [run.goal for run in world.store().summaries()] == ["hello", "hello"]


def test_importing_it_loads_no_store_or_network_code():
    loaded = python("import sys, blueclaw.sdk; print(*sys.modules)").stdout.split()
    assert "blueclaw.sdk" in loaded and not {"sqlite3", "httpx2", "asyncio", "genai_prices", "re2"} & set(loaded)


def test_the_interview_example(world):
    world.server.script = lambda seen: (
        Say(status=529) if len(seen.prompts) == 3 and seen.body["model"] == MODEL else Say("And then?")
    )
    done = subprocess.run(
        [sys.executable, EXAMPLE], input="We test.\n" * 30, capture_output=True, text=True, check=True
    )
    stats = world.json("trace", "stats", "--source", "interview")
    assert (done.stdout.count("And then?"), stats["runs"], stats["steps"], stats["unpriced_runs"]) == (20, 20, 19, 0)
    assert stats["routes"] == {"primary": 19, "fallback": 1, "error": 1}


def test_a_locked_store_does_not_stop_the_program_or_lose_a_run(world, monkeypatch):
    monkeypatch.setattr(sdk.client, "PATIENCE_SECONDS", 0.05)
    store, client = world.store(), sdk.Client()
    with store.db.transaction():
        for goal in "abc":
            with client.run(goal):
                pass
        assert (store.count(), bool([*world.data.glob("spool/*/*.gz")])) == (0, True)
    eventually(lambda: [run.status for run in store.summaries()] == ["success"] * 3)
