import json

import pytest
from markdown_it import MarkdownIt

from blueclaw.record import clock
from tests.support.model_server import Say, sh
from tests.support.records import run_events, shell_step
from tests.support.transcripts import Claude, write

OLD = clock.now() - 40 * clock.DAY


def pypi_trace(run_id="20260315-054426", start="2026-03-15T05:44:26.5Z"):
    def step(output, began="2026-03-15T05:44:27Z"):
        times = {"start_time": began, "end_time": "2026-03-15T05:44:28Z", "duration_ms": 0}
        return {
            "tool_name": "shell_command",
            "status": "success",
            "input_summary": {"command": "ls"},
            "output_summary": output,
            **times,
        }

    steps = [step("fine"), step("no\n[exit code: 3]"), step("Cancelled by user.", "1970-01-01T00:00:00Z")]
    times = {"start_time": start, "end_time": "2026-03-15T05:44:30Z"}
    totals = {"total_tokens": 1840, "total_cost": 0.0073, "model_id": "claude-sonnet-4-6"}
    return {"run_id": run_id, "goal": "café", "status": "success", "steps": steps, **times, **totals}


def test_json_comes_back_with_nothing_lost(world):
    world.configure(model="openai/homemade", prices={"homemade": {"input": 1, "output": 2}})
    chat = world.assemble()
    world.turn(on=chat)
    world.turn(Say(status=500), sh("rm -rf ."), sh("printf '\\33\\377' | tee f"), Say("Done.", thinking="so"), on=chat)
    world.cli("trace", "export", "last", "-o", world.home / "run.json")
    assert world.json("import", world.home / "run.json")["imported"] == 0
    elsewhere = {"BLUECLAW_HOME": str(world.root / "second"), "cwd": world.home}
    assert [world.json("import", "run.json", **elsewhere)["imported"] for _ in range(2)] == [1, 0]
    assert world.json("trace", "show", "last", **elsewhere) == world.json("trace", "show", "last")
    assert world.cli("trace", "export", "last", **elsewhere).stdout == (world.home / "run.json").read_text()
    assert world.json("trace", "replay", "last", "--exact", **elsewhere)["result"] == "MATCH"


def test_markdown_keeps_recorded_text_out_of_the_markup(world):
    hostile = "```\n# Injected <img src=x>\n````"
    world.add(run_events(hostile, [(hostile, {"a": hostile}, hostile)], answer=hostile))
    html = MarkdownIt().render(world.cli("trace", "export", "last", "--format", "markdown").stdout)
    assert (html.count("<h1>"), "<img" in html, html.count("Injected")) == (1, False, 5)


def test_every_export_is_redacted_of_what_has_become_a_secret_since(world):
    secret = "plum-orchard-4821"
    turns = [
        run_events(f"Use {secret}", [shell_step(secret, secret)], OLD + n, answer=secret, session_id="talk")
        for n in range(2)
    ]
    world.add(*turns, summarize=True)
    (world.project / ".env").write_text(f"DEPLOY_TOKEN={secret}")
    for reference, form in [("last", "json"), ("last", "otlp"), ("talk", "markdown"), ("talk", "html")]:
        written = world.cli("trace", "export", reference, "--format", form, "--content").stdout
        assert "plum" not in written and "[REDACTED:" in written
    world.cli("trace", "export", "talk", "-o", "talk.json")
    assert len(world.json("trace", "purge", "talk")["run_ids"]) == 2
    world.cli("import", "talk.json")
    assert [row["runs"] for row in world.json("trace", "list", "--by", "session")] == [2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_old_traces_keep_their_ids_and_totals(world, encoding):
    (world.project / "a.json").write_text(json.dumps(pypi_trace(), ensure_ascii=False), encoding)
    assert [world.json("import", ".")["imported"] for _ in range(2)] == [1, 0]
    run = world.json("trace", "show", "20260315-054426")
    assert (run["goal"], run["total_tokens"], run["total_cost"], run["usage"]) == ("café", 1840, 0.0073, None)
    assert [(step["status"], step["error_class"]) for step in run["steps"]] == [
        ("success", None),
        ("error", "exit"),
        ("denied", None),
    ]
    stats = world.json("trace", "stats")
    assert (stats["total_tokens"], stats["total_cost"]) == (1840, 0.0073)


def test_damaged_files_are_named_and_cost_nothing_else(world):
    good = json.dumps(pypi_trace())
    damaged = {
        "cut": good[:200],
        "empty": "",
        "other": "[1]",
        "deep": "[" * 100_000,
        "time": good.replace("2026-03", "soon"),
        "id": json.dumps(pypi_trace("\x1b[2J")),
        "ancient": json.dumps(pypi_trace(start="0001-01-01T00:00:00Z")),
    }
    for name, content in {
        **damaged,
        "good": good,
        "twin": json.dumps(pypi_trace(start="2026-03-15T05:44:26.9Z")),
    }.items():
        (world.project / f"{name}.json").write_text(content)
    notes = world.cli("import", ".").stderr
    assert [name for name in damaged if f"{name}.json" not in notes] == []
    assert len(world.json("trace", "list")) == 2
    assert "the formats are" in world.cli("import", "other.json", status=1).stderr


def test_purge_takes_own_old_runs_and_others_only_by_source(world):
    world.add(
        run_events("old", at=OLD),
        run_events("new"),
        run_events("running", at=OLD, process=world.store().this_process())[:-1],
    )
    world.add(run_events("copy", at=OLD), run_events("foreign", at=OLD, source="other"), imported=True)

    def goals():
        return {run.goal for run in world.store().summaries()}

    assert world.json("trace", "purge", "--dry-run")["count"] == 1
    terminal = world.terminal("trace", "purge")
    terminal.wait_for("Delete 1 run")
    terminal.send("\r")
    assert (terminal.finish(), len(goals())) == (0, 5)
    world.cli("trace", "purge")
    assert goals() == {"new", "running", "copy", "foreign"}
    world.cli("trace", "purge", "--source", "other")
    assert goals() == {"new", "running", "copy"}


def test_purge_in_a_teams_store_takes_a_teammates_runs_only_by_name(world, team):
    for owner in ("payments", "search", "support"):
        world.add(run_events(owner, at=OLD, source="other"), imported=True, owner=owner)
    world.cli("trace", "purge", "--source", "other", BLUECLAW_OWNER="payments")
    assert {run.owner for run in world.store().summaries()} == {"search", "support"}
    world.cli("trace", "purge", "--owner", "search", BLUECLAW_OWNER="payments")
    assert {run.owner for run in world.store().summaries()} == {"support"}


def test_purge_really_frees_the_content(world):
    world.add(run_events("kept", [shell_step("ls", "keptword")]), imported=True, summarize=True)
    world.turn(
        sh("echo zebrafinch; head -c 900000 /dev/urandom | base64"), sh("echo zebrafinch"), prompt="About zebrafinch"
    )
    assert len(world.json("trace", "search", "zebrafinch")) == 1
    world.cli("trace", "purge", "-d", 0)
    assert b"ebrafinch" not in world.stored_bytes()
    assert sum(path.stat().st_size for path in world.data.glob("store.db*")) < 300_000
    assert [len(world.json("trace", "search", word)) for word in ("zebrafinch", "keptword")] == [0, 1]


def test_a_later_turn_still_replays_when_an_earlier_one_is_purged(world):
    chat = world.assemble()
    first = world.turn(sh("echo one"), on=chat)
    world.turn(sh("echo two"), on=chat)
    world.store().delete([first.summary.run_id])
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"


def test_a_purged_conversation_takes_the_turns_that_were_not_yet_imported(world):
    claude, path = Claude().user("One").reply("a", "Yes.", stop="end_turn"), world.home / ".claude/projects/p/s1.jsonl"
    write(path, claude.rows)
    world.cli("import")
    write(path, claude.user("Two").reply("b", "No.", stop="end_turn").rows)
    assert world.json("trace", "purge", "s1")["count"] == 2
