import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from blueclaw.record import clock
from blueclaw.record.events import FileChange, StepEnded, StepStarted
from blueclaw.record.usage import Usage
from tests.support.helpers import BLUECLAW, QUICK_MODEL
from tests.support.model_server import sh
from tests.support.records import run_events, shell_step
from tests.web.sample import RunWriter, damage

NOW, HOUR = clock.now(), 3600 * clock.SECOND
HOSTILE = "[red]東京🦀 \x1b]0;x\x07\x1b[2J\x9b\r\u202e``` \t" * 12
VIEWS = [
    "list",
    "search red",
    "stats",
    "show last",
    "show last --step 1",
    "graph last",
    "timeline last",
    "replay last",
    "tail last",
    "diff {} last",
]


@pytest.fixture
def runs(world):
    return world.add(
        run_events(
            "Deploy the café site", [shell_step("make deploy", "connection refused", "network")], NOW - 240 * HOUR
        ),
        run_events(
            "Read 東京都の資料",
            [("file_read", {"path": "notes/a.py"}, "refused a connection")],
            NOW - 30 * HOUR,
            "gpt-4.1-mini",
            project="/code/app2",
            source="other",
        ),
        run_events(
            "Count",
            [shell_step("wc")] * 3,
            NOW - HOUR,
            usage=Usage(100, 900, 0, 10),
            answer="Forty-two",
            session_id="chat-1",
        )[:-1],
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("list", [2, 1, 0]),
        ("list -n 1", [2]),
        ("list -s 7", [2, 1]),
        ("list --since 12h", [2]),
        ("list --since 2020-01-31 -m GPT", [1]),
        ("list --source other", [1]),
        ("list --status running --session chat", [2]),
        ("list --tool shell_command", [2, 0]),
        ("list --project /code/app", [2, 0]),
        ("list --project app2", [1]),
        ("search cafe", [0]),
        ("search connection refus", [1, 0]),
        ("search refused --tool file_read", [1]),
        ("search 京都", [1]),
        ("search notes/a.py", [1]),
        ("search NOT* (OR", []),
        ("search wc", [2]),
    ],
)
def test_filters_and_search(world, runs, arguments, expected):
    assert [run["run_id"] for run in world.json("trace", *arguments.split())] == [runs[n] for n in expected]


def test_a_phrase_and_where_it_was_found(world, runs):
    (found,) = world.json("trace", "search", '"connection refused"')
    assert (found["run_id"], found["match"]["where"]) == (runs[0], "step 1 output")


def test_stats(world, runs):
    stats = world.json("trace", "stats")
    assert (stats["runs"], stats["steps"], stats["total_tokens"], stats["unpriced_runs"]) == (3, 5, 8440, 0)
    assert stats["total_cost"] == pytest.approx(sum(run["total_cost"] for run in world.json("trace", "list")))
    assert (stats["median_duration_ms"], stats["tool_share"]) == (250, pytest.approx(0.2, abs=1e-4))
    assert (stats["failures_by_class"], stats["cache_hit_rate"]) == ({"network": 1}, 0.45)
    assert [(tool["name"], tool["calls"]) for tool in stats["tools"]] == [("shell_command", 4), ("file_read", 1)]
    assert world.json("trace", "stats", "--source", "other")["total_tokens"] == 2200
    for by in ("day", "model", "source", "project"):
        groups = world.json("trace", "stats", "--by", by)["groups"]
        assert (sum(g["runs"] for g in groups), sum(g["total_tokens"] for g in groups)) == (3, 8440)


def test_a_mean_cost_is_shown_only_if_most_runs_are_priced(world):
    world.add(run_events(at=NOW - HOUR), run_events(model="unheard-of"))
    assert "$0.0045 a priced run" in world.cli("trace", "stats").stdout
    world.add(run_events(at=NOW - 2 * HOUR, model="unheard-of"))
    shown = " ".join(world.cli("trace", "stats").stdout.split())
    assert "≥$0.0045 · 2 runs not fully priced" in shown and "has no known price" in shown


def test_conversations_show_as_many_details_as_fit(world):
    world.add(*(run_events(session_id=name, project=f"/code/{name}", branch=f"fix-{name}") for name in "ab"))
    heading = world.cli("trace", "list", "--by", "session").stdout.splitlines()[0]
    assert heading.split() == ["Id", "Latest", "Project", "Branch", "Turns", "Cost", "Title"]


@pytest.mark.parametrize("view", ["list", "stats", "waste"])
def test_a_name_that_occurs_nowhere_gets_those_that_do(world, runs, view):
    assert "none has the source 'Blue'. Try blueclaw." in world.cli("trace", view, "--source", "Blue").stderr


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(["stats"], "blueclaw trace stats"), (["trace", "audit"], "blueclaw audit"), (["fix it"], "blueclaw run")],
)
def test_a_command_in_the_wrong_place_is_pointed_to(world, typed, meant):
    assert meant in world.cli(*typed, status=2).stderr


def test_days_are_local_through_a_change_of_the_clocks(world):
    times = ["2026-03-08T04:59", "2026-03-08T05:01", "2026-03-09T03:59", "2026-03-09T04:01"]
    world.add(*(run_events(at=clock.from_datetime(datetime.fromisoformat(time).replace(tzinfo=UTC))) for time in times))
    for zone, days in (("EST5EDT,M3.2.0,M11.1.0", {"07": 1, "08": 2, "09": 1}), ("NPT-5:45", {"08": 2, "09": 2})):
        groups = world.json("trace", "stats", "--by", "day", TZ=zone)["groups"]
        assert {group["name"][-2:]: group["runs"] for group in groups} == days


def test_subagents_nest_and_overlap_counts_once(world):
    events = run_events(steps=[("Task", {"prompt": "look"}, "found")], at=NOW)
    for name in "ab":
        events.append(StepStarted(at=NOW + 110_000, id=name, tool_name="Read", parent="s1"))
        events.append(StepEnded(at=NOW + 130_000, id=name, status="success"))
    world.add(events)
    (task,) = world.json("trace", "graph", "last")["steps"]
    assert [step["tool_name"] for step in task["steps"]] == ["Read", "Read"]
    assert "\n    └── Read (20ms) ✓" in world.cli("trace", "graph", "last").stdout
    timeline = world.json("trace", "timeline", "last")
    assert (timeline["tools_ms"], timeline["wall_ms"]) == (20, 250)
    assert sum(timeline[f"{part}_ms"] for part in ("model", "tools", "waiting", "overhead")) == pytest.approx(250)


def test_diff_aligns_and_marks_the_parting(world):
    a, b = world.add(
        run_events(steps=[shell_step("ls"), shell_step("cat a", "1\n2"), shell_step("make"), ("gone", {}, "")]),
        run_events(
            steps=[shell_step("ls"), ("new", {}, ""), shell_step("cat b", "1\n3"), shell_step("make")],
            answer="Other.",
            model="gpt-4.1-mini",
        ),
    )
    diff = world.json("trace", "diff", a, b)
    assert [(s["a"], s["b"], s["change"]) for s in diff["steps"]] == [
        (1, 1, "same"),
        (None, 2, "added"),
        (2, 3, "changed"),
        (3, 4, "same"),
        (4, None, "removed"),
    ]
    assert diff["steps"][2]["differences"] == {"input command": ["- cat a", "+ cat b"], "output": ["- 2", "+ 3"]}
    assert (diff["first_difference"], diff["answer"], diff["system_prompt"]) == (
        {"a": None, "b": 2},
        ["- Done.", "+ Other."],
        None,
    )
    assert diff["delta"]["total_cost"] < 0 and diff["model"]


def test_diff_pairs_the_same_command_whatever_its_description(world):
    def described(*commands, words):
        events = run_events(steps=[("Bash", {"command": each, "description": words}, "") for each in commands])
        return [replace(e, command=e.input["command"]) if isinstance(e, StepStarted) else e for e in events]

    a, b = world.add(described("git status", "git diff", words="Look"), described("git diff", words="See"))
    pairs = world.json("trace", "diff", a, b)["steps"]
    assert [(pair["a"], pair["b"]) for pair in pairs] == [(1, None), (2, 1)]


def test_changes_pass_over_a_damaged_turn_and_say_what_may_be_missing(world):
    same = {"session_id": "chat", "source": "other"}
    writer = RunWriter("Edit", **same)
    writer.call(1)
    for tool, change in (("file_edit", FileChange("a.py", "created", diff="@@ -0,0 +1 @@\n+x\n")), ("shell", None)):
        writer.events.append(StepStarted(at=writer.at, id=tool, tool_name=tool, kind="edit" if change else "command"))
        writer.events.append(StepEnded(at=writer.at, id=tool, status="success", changes=(change,) if change else ()))
    damaged, _ = world.add(run_events(**same), writer.end("Done."), summarize=True)
    damage(world.store(), damaged)
    done = world.cli("trace", "changes", "chat")
    assert "a.py  created  +1 -0" in done.stdout
    assert damaged in done.stderr and "shell commands" in done.stderr


def test_diff_shows_a_changed_system_prompt(world):
    first = world.turn().summary.run_id
    (world.workspace / "AGENTS.md").write_text("Use tabs")
    world.turn()
    assert "+ Use tabs" in world.cli("trace", "diff", first, "last").stdout


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_is_safe_narrow_and_json(world, view):
    steps = [(HOSTILE, {HOSTILE: HOSTILE}, HOSTILE, "exit"), shell_step("x" * 300, "y" * 300)]
    other, _ = world.add(
        run_events(at=NOW - HOUR), run_events(HOSTILE, steps, model=HOSTILE, answer=HOSTILE, source=HOSTILE)
    )
    arguments = ["trace", *view.format(other).split()]
    plain, as_json = world.cli(*arguments).stdout, world.cli(*arguments, "--json").stdout
    assert max(map(cell_len, plain.split("\n"))) <= 80
    assert not set(plain + as_json) & set("\x1b\x07\x9b\u202e")
    assert all(map(json.loads, as_json.splitlines() if "tail" in view else [as_json]))


def test_colour_only_on_a_terminal_and_not_with_no_color(world, runs):
    coloured, plain = world.terminal("trace", "list"), world.terminal("trace", "list", NO_COLOR="1")
    assert (coloured.finish(), plain.finish()) == (0, 0)
    assert b"\x1b[32m" in coloured.raw and b"\x1b" not in plain.raw


def test_a_closed_pipe_is_no_error(world):
    world.add(run_events(steps=[shell_step("ls", "x\n" * 200_000)]))
    for more in ([], ["--json"]):
        process = world.spawn("trace", "replay", "last", *more)
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


@pytest.mark.parametrize("view", ["list", "show last", "search wc", "stats"])
def test_reading_imports_nothing_heavy(world, runs, view):
    world.store().refresh(index=True)  # auditing a new run may load more
    world.configure(model=QUICK_MODEL)
    command = [sys.executable, "-X", "importtime", *BLUECLAW[1:], "trace", *view.split()]
    imported = {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    heavy = {
        "anthropic",
        "openai",
        "genai_prices",
        "pydantic",
        "httpx2",
        "mcp",
        "prompt_toolkit",
        "rich.console",
        "asyncio",
        "re2",
        "dotenv",
        "blueclaw.agent",
    }
    assert "blueclaw.store.store" in imported
    assert imported & heavy == set()


def test_tail_follows_another_process_to_its_crash(world):
    tail = world.terminal("trace", "tail")
    tail.wait_for("Following")
    world.server.play(sh("echo one"), sh("sleep 60"))
    agent = world.spawn("run", "-m", QUICK_MODEL, "Be watched")
    tail.wait_for("… 2 shell_command sleep 60")
    assert "Be watched" in tail.text and "✓ 1 shell_command" in tail.text
    agent.kill()
    tail.wait_for("crashed")
    tail.send("\x03")
    assert tail.finish() == 130


def test_a_conversation_is_found_by_the_id_that_sessions_prints(either_store, world):
    world.add(run_events("Mine", session_id="20270103-014455-405b19f4"))
    assert world.json("trace", "show", "405b19f4")["title"] == "Mine"
    refusal = world.cli("trace", "timeline", "405b19f4", status=2).stderr
    assert "is a conversation" in refusal and "--session 20270103-014455-405b19f4" in refusal
