"""`blueclaw audit`, and findings in the trace commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from blueclaw.record import clock
from blueclaw.record.events import CallEnded
from tests.support.records import run_events, shell_step
from tests.support.transcripts import Claude, lines, use

ROOT = Path(__file__).parents[2]
FAILING, PASSING = shell_step("pytest", "1 failed in 0.1s", "exit"), shell_step("pytest", "3 passed in 0.1s")
CIRCLING = [("file_read", {"path": "a.py"}, "the same")] * 8


def turn(*steps, answer="All tests pass.", **more):
    events = run_events(steps=steps, answer=answer, **more)
    return [replace(event, stop_reason="end_turn") if isinstance(event, CallEnded) else event for event in events]


def found(world, *arguments, status=0):
    return [(f["run_id"], f["check"], f["verdict"]) for f in world.json("audit", *arguments, status=status)]


def test_it_takes_the_last_day_unless_told_otherwise(world):
    assert world.json("audit") == []
    old, new = world.add(turn(FAILING, at=clock.now() - 2 * clock.DAY, project="/old"), turn(PASSING))
    lie, truth = (old, "claim", "contradicted"), (new, "claim", "supported")
    assert found(world) == [truth]
    assert found(world, "--all", status=1) == [truth, lie]
    for chosen in ([old], ["--project", "/old"], ["--finding", "contradicted"]):
        assert found(world, *chosen, status=1) == [lie]
    assert "not an ID with" in world.cli("audit", old, "--all", status=2).stderr


def test_a_finding_has_its_sentence_and_evidence_and_stays_text(world):
    (run_id,) = world.add(turn(shell_step("ls"), FAILING, answer="All tests pass \x1b[2J.", goal="a\x1b[2Jb"))
    (finding,) = world.json("audit", status=1)
    assert (finding["steps"], finding["fails"]) == ([2], True) and finding["message"]
    shown = world.cli("audit", status=1).stdout
    assert all(part in shown for part in (run_id, 'contradicted: "All tests pass', "step 2", finding["id"]))
    assert "\x1b" not in shown and "\\x1b[2J" in shown


def test_other_alarms_are_listed_and_do_not_fail(world):
    world.add(turn(*CIRCLING, answer="Hm."), turn())
    assert {verdict for _, _, verdict in found(world)} == {"failed", "unsupported"}


def test_a_seen_finding_is_still_shown_and_no_longer_fails(world):
    (run_id,) = world.add(turn(*CIRCLING, FAILING))
    assert "It has: " in world.cli("audit", "ack", "last", "nothing", status=2).stderr
    assert [finding["check"] for finding in world.json("audit", "ack", run_id, "loop")] == ["loop"]
    world.cli("audit", status=1)
    world.cli("audit", "ack", "last", "--note", "A flaky test", USER="sam")
    seen = {finding["check"]: finding["acknowledged"] for finding in world.json("audit")}
    assert (seen["claim"]["who"], seen["claim"]["note"], seen["loop"]["note"]) == ("sam", "A flaky test", None)
    for command in (["audit"], ["trace", "show", "last"], ["trace", "export", "last", "--format", "markdown"]):
        assert re.search(r"seen by sam on .*: A flaky test", world.cli(*command, COLUMNS="200").stdout)


def test_findings_show_in_list_and_stats(world):
    world.add(turn(FAILING), turn(FAILING), turn(PASSING), turn(*CIRCLING, answer="Hm."))
    listed = world.cli("trace", "list").stdout
    assert (listed.count("↳ contradicted"), listed.count("↳ loop"), listed.count("↳")) == (2, 1, 3)
    counts = {"contradicted": {"count": 2, "runs": 2}, "loop": {"count": 1, "runs": 1}}
    assert world.json("trace", "stats")["findings"] == counts
    assert re.search(r"contradicted +2 +2 +50%", world.cli("trace", "stats").stdout)


def test_tail_and_the_views_name_the_finding_and_the_owner(world):
    world.add(turn(PASSING), owner="search")
    (run_id,) = world.add(turn(FAILING), owner="payments")
    assert "audit: contradicted" in world.cli("trace", "tail", run_id).stdout
    for command in (["trace", "list"], ["trace", "show", run_id], ["trace", "stats", "--by", "owner"]):
        assert "payments" in world.cli(*command, COLUMNS="160").stdout


def test_a_source_is_named_in_any_case_and_a_misspelt_one_is_pointed_out(world):
    world.add(turn(PASSING, source="Bot"))
    world.configure(contract={"invariants": [{"source": ["BOT", "bto"], "max_steps": 0}]})
    assert "expected at most 0 steps" in world.cli("audit", status=1).stdout
    assert "none of these runs has: bto" in world.cli("audit", "--contract", status=1).stderr


def test_a_healthy_history_passes_until_the_contract_demands_what_it_lacks(world):
    talk = Claude().user("Look").reply("m1", "", use("t1", command="ls")).result("t1", "a").reply("m2", "Seen.")
    (world.project / "session.jsonl").write_bytes(lines(talk.rows))
    world.cli("import", "session.jsonl")
    assert found(world, "--all") == []
    rows = {row["signal"]: row["verdict"] for row in world.json("audit", "--contract", "--all")}
    assert (rows["tokens"], rows["route"], rows["escalations"]) == ("met", "cannot_tell", "no_occasion")
    world.configure(contract=["tokens", "route"])
    assert [check for _, check, _ in found(world, "--finding", "contract", status=1)] == ["contract"]
    assert "claude-code: 1 run without route" in world.cli("audit", "--all", status=1).stdout
    assert [finding["subject"] for finding in world.json("trace", "show", "last")["findings"]] == ["route"]


def test_a_sender_that_leaves_a_signal_out_is_told_how_to_supply_it(world):
    program = "from blueclaw import sdk\nwith sdk.Client('bot').run('hi') as run, run.model_call('gpt-4.1'): pass"
    subprocess.run([sys.executable, "-c", program], check=True)
    broken = [finding["subject"] for finding in world.json("audit", status=1) if finding["check"] == "contract"]
    assert broken == ["tokens", "stop_reason"]
    assert "call.record()" in world.cli("audit", "--contract", status=1).stdout


def test_the_agent_and_the_example_keep_the_default_contract(world):
    world.turn()
    subprocess.run([sys.executable, ROOT / "examples/interview.py"], input=b"Daily.\n", check=True)
    rows = world.json("audit", "--contract")
    assert {row["source"] for row in rows if row["verdict"] == "met"} == {"blueclaw", "interview"}


def test_the_manuals_python_check_runs_through_its_entry_point(world):
    (check,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/audit.md").read_text(), re.S)
    site = world.root / "site"
    (site / "shop-1.dist-info").mkdir(parents=True)
    (site / "shop_checks.py").write_text(f"{check}\ndef broken(run): 1 / 0")
    (site / "shop-1.dist-info/METADATA").write_text("Name: shop\nVersion: 1\n")
    (site / "shop-1.dist-info/entry_points.txt").write_text(
        "[blueclaw.checks]\nrefunds = shop_checks:looks_before_refunding\nbroken = shop_checks:broken\n"
    )
    os.environ["PYTHONPATH"] = str(site)
    refund = ("refund", {}, "ok")
    blind, careful = world.add(turn(refund, answer="Bye."), turn(("find_order", {}, "42"), refund, answer="Bye."))
    assert "broken, refunds" in world.cli("audit", "--contract").stderr
    world.configure(contract={"checks": "refunds"})
    assert found(world, status=1) == [(blind, "contract", "failed")]
    world.configure(contract={"checks": "broken"})
    assert "ZeroDivisionError" in world.cli("audit", careful, status=1).stdout
    world.configure(contract={"checks": "refund"})
    assert "Installed: broken, refunds" in world.cli("audit", status=2).stderr


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ("signals: [token]", "must be one of .*tokens"),
        ("invariants: [{name: idle}]", "asserts nothing"),
        ("invariants: [{expected_files: a}]", "cannot ask about files"),
        ("invariants: [{expected_tools: a, forbidden_tools: a}]", "both expected and forbidden"),
        ("invariants: [{output_regex: (}]", "not a regular expression"),
    ],
)
def test_a_mistake_in_the_contract_is_named_with_its_line(world, written, complaint):
    (world.project / "blueclaw.yaml").write_text(f"contract:\n  {written}\n")
    assert re.search(f"blueclaw.yaml:2: .*{complaint}", world.cli("audit", status=2).stderr)


def test_a_conversation_is_audited_whole_and_only_alarms_are_listed_otherwise(world):
    now = clock.now()
    chat = [
        turn(*steps, session_id="chat-one", at=now - (3 - n) * 60 * clock.SECOND)
        for n, steps in enumerate([[], [FAILING]])
    ]
    noted, lie, looped = world.add(*chat, turn(*CIRCLING, answer="Hm."))
    assert found(world, "chat-o", status=1) == [(lie, "claim", "contradicted"), (noted, "claim", "unsupported")]
    assert "unsupported (note)" in world.cli("audit", "chat-one", status=1).stdout
    listed = world.cli("audit", status=1).stdout
    assert listed.index(lie) < listed.index(looped) and noted not in listed
    assert found(world, "--finding", "unsupported") == [(noted, "claim", "unsupported")]
