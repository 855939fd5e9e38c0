"""What every store must do. Each test runs on SQLite and on PostgreSQL."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from blueclaw.checks.judge import judge
from blueclaw.errors import UsageError
from blueclaw.record.clock import LATEST
from blueclaw.record.events import Alias, Context, Noted, RunEnded, RunStarted, StepEnded, StepStarted
from blueclaw.record.findings import by_id
from blueclaw.record.messages import Message, Text
from blueclaw.record.query import Filter
from blueclaw.record.rules import Rules
from blueclaw.record.usage import Rates
from blueclaw.store import journal, memories, prices, rules, switches, tokens
from blueclaw.store.outbox import Outbox
from blueclaw.store.store import Store
from blueclaw.views.stats import stats_shape
from tests.support.helpers import QUICK_MODEL, eventually
from tests.support.model_server import sh
from tests.support.records import run_events, shell_step
from tests.support.transcripts import Claude, load, use, write

pytestmark = pytest.mark.usefixtures("either_store")

START = 1_790_000_000_000_000
ROOT = Path(__file__).parents[2]
PASSED, FAILED = shell_step("pytest", "3 passed in 0.1s"), shell_step("pytest", "1 failed, 2 passed in 0.1s", "exit")
RUNS = {
    "alpha": run_events("alpha", [shell_step("make alpha"), FAILED], START, session_id="one"),
    "beta": run_events("beta", [shell_step("make beta")], START + 10**7, session_id="one", answer="All tests pass."),
}
PIECES = [(key, event) for key, events in RUNS.items() for event in events]


def picture(store):
    stats = [stats_shape(store.aggregates(by=by), by) for by in ("day", "model", "tool", "source", "project", "owner")]
    return store.audits(), stats, [store.summaries(Filter(text=f"make {key}")) for key in RUNS]


def goals(store, **where):
    return [summary.goal for summary in store.summaries(Filter(**where))]


def verdicts(store):
    return [finding.verdict for finding in store.audits()[0].audit.findings]


def emptied(store):
    with store.db.transaction():
        for table in ("runs", "run_keys", "events", "facts", "spend", "tallies"):
            store.db.rows(f"DELETE FROM {table}")
    store.rebuild()
    return store


def test_any_pieces_in_any_order_give_the_same_store(world):
    store = world.store()
    with Store(None, judge=judge) as whole:
        whole.append(RUNS, summarize=True)
        expected = picture(whole)
    assert expected[0][0].summary.alarms == {"contradicted": 1}

    @settings(max_examples=12)
    @given(st.permutations(PIECES * 2), st.integers(3, 12))
    def check(pieces, size):
        # A run's id comes from the time of the first event that is seen.
        emptied(store).append({key: events[:1] for key, events in RUNS.items()})
        for start in range(0, len(pieces), size):
            batch = {}
            for key, event in pieces[start : start + size]:
                batch.setdefault(key, []).append(event)
            store.append(batch, summarize=start % 2 == 0)
        assert picture(store) == expected
        store.rebuild()
        assert picture(store) == expected
        assert store.append(RUNS) == {}

    check()


def test_pieces_under_other_keys_join_their_run_and_their_ids_keep_working(world):
    store, (started, *middle, ended) = world.store(), run_events("whole", [shell_step("ls")], START)
    early = store.append({"piece": [*middle, Alias(at=START, id="link")]}, summarize=True)["piece"]
    store.append(
        {"other piece": [ended], "whole": [started, Alias(at=START, id="link"), Alias(at=START, id="other piece")]}
    )
    (summary,) = store.summaries()
    assert (summary.goal, summary.status, summary.step_count) == ("whole", "success", 1)
    assert store.run(early).summary == summary == store.summaries(Filter(text="ls"))[0]


def test_a_copied_call_counts_once(world):
    original = [replace(event, shared=bool(event.id)) for event in run_events("original", at=START)]
    fork = [RunStarted(at=START + 1, source="fork"), *original[1:]]
    store = world.store()
    store.append({"a": original, "b": fork}, summarize=True)
    store.append({"c": fork}, summarize=True)
    assert (store.count(), store.aggregates().spend.calls) == (3, 1)


def test_filters_and_pages(world):
    store = world.store()
    store.append(
        {"a": run_events("a", [FAILED], START, answer="The tests pass.", project="/code/50%_[x]")}, owner="ops"
    )
    store.append({"b": run_events("b", at=START + 10**6, model="GPT-4.1", source="sdk", project="/code/app/src")})
    store.append({"c": run_events("c", at=START + 2 * 10**6, kind="test", session_id="talk-1")[:-1]}, imported=True)
    expected = [
        ({"since": START + 10**6}, "cb"),
        ({"before": START + 10**6}, "a"),
        ({"model": "gpt"}, "b"),
        ({"source": "sdk"}, "b"),
        ({"status": "unfinished"}, "c"),
        ({"kind": "test"}, "c"),
        ({"tool": "shell_command"}, "a"),
        ({"session_prefix": "talk"}, "c"),
        ({"session": "talk"}, ""),
        ({"project": "/code/app"}, "cb"),
        ({"project": "/code/ap"}, ""),
        ({"project": "50%_[x]"}, "a"),
        ({"project": "pp"}, ""),
        ({"owner": "ops"}, "a"),
        ({"finding": "any"}, "a"),
        ({"finding": "contradicted"}, "a"),
        ({"finding": "loop"}, ""),
        ({"own": True}, "a"),
        ({"source": "'; DROP TABLE runs; --\0"}, ""),
    ]
    assert [(where, "".join(goals(store, **where))) for where, _ in expected] == expected
    assert [store.aggregates(Filter(**where)).totals.runs for where, _ in expected] == [len(n) for _, n in expected]
    assert [summary.goal for summary in store.summaries(limit=1, offset=1)] == ["b"]


def test_search(world):
    filler = " ".join(f"w{n}" for n in range(90_000))
    texts = [
        "Connection \x1b[31mrefused\x1b[0m: /srv/db_main.py",
        "Crème BRÛLÉE, ΟΔΟΣ, йод",
        "数据库连接失败",
        f"{filler} far end {'x' * 3000}",
    ]
    world.add(*(run_events(f"{n}", [shell_step("ls", text)], START + n) for n, text in enumerate(texts)))
    expected = {
        '"connection ref"': "0",
        '"refused connection"': "",
        "refused connection": "0",
        "db_main.py": "0",
        "onnection": "",
        "creme brul": "1",
        "οδος йод": "1",
        "иод": "",
        "连接": "2",
        "接连": "",
        '"w89999 far end" w1 xxx': "3",
        '"w20000 w20001" "w29999 w30000"': "3",
        '"w20001 w20000"': "",
        "ls' | !(:*": "3210",
        "connection OR creme": "",
    }
    store = world.store()
    assert {text: "".join(goals(store, text=text)) for text in expected} == expected


def test_awkward_names_are_kept_whole(world):
    long, nul = os.urandom(5000).hex(), "a\0b"
    for name in (long, nul):
        events = run_events(name, [(name, {}, name)], model=name, session_id=name, source=name, project=name)
        events.append(Context(at=START, id="x", session_id=name, added=(Message("user", (Text(name),)),)))
        store = world.store()
        run = store.run(store.append({name: events})[name], messages=True)
        assert (run.summary.session_id, run.steps[0].tool_name, run.messages("x")[0].blocks[0].text) == (name,) * 3
        assert goals(store, session=name, tool=name, source=name) == [name]


def test_many_processes_start_and_write_at_once_and_a_follower_misses_nothing(world):
    script = """
import os, sys; from pathlib import Path
from blueclaw.store.store import Store; from tests.support.records import run_events, shell_step
store = Store(Path(sys.argv[1]), url=os.environ["BLUECLAW_STORE"])
for n in range(8):
    store.append({f"{sys.argv[2]}-{n}": run_events(steps=[shell_step("ls")] * 3)})
    for event in run_events(at=n + 1_790_000_000_000_000):
        store.append({f"everyone's {n}": [event]})
    store.summaries(limit=1)
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, world.data, str(n)], cwd=ROOT) for n in range(3)]
    store, position, followed, writing = world.store(), 0, set(), True
    while writing:
        writing = any(writer.poll() is None for writer in writers)
        position, grown = store.follow(position)
        followed.update(grown)
        time.sleep(0.002)
    assert [writer.wait() for writer in writers] == [0] * 3
    totals = store.aggregates().totals
    assert (totals.runs, totals.steps, totals.timed_runs, len(followed)) == (32, 72, 32, 32)


def test_following_does_not_pass_a_row_that_commits_late(world):
    slow, quick, follower = world.store(), world.store(), world.store()
    overtaking = threading.Thread(target=quick.append, args=({"quick": run_events("quick")},))
    with slow.db.transaction():
        slow.append({"slow": run_events("slow")})
        overtaking.start()
        overtaking.join(0.3)
        position, first = follower.follow(0)
    overtaking.join()
    assert len({*first, *follower.follow(position)[1]}) == 2


def test_a_run_that_grows_while_it_is_summarised_is_summarised_again(world):
    *events, ended = run_events()
    writer = world.store()
    writer.append({"key": events})

    def overtaken(run, earlier, rules):
        writer.append({"key": [ended]})
        return judge(run, earlier, rules)

    with Store(world.data, url=os.environ["BLUECLAW_STORE"], judge=overtaken) as reader:
        assert [reader.summaries()[0].status for _ in range(2)] == ["running", "success"]


def test_an_audit_follows_its_conversation_its_rules_and_its_acknowledgements(world):
    store = world.store()
    (claiming,) = store.append({"beta": RUNS["beta"]}, summarize=True).values()
    assert verdicts(store) == ["unsupported"]
    (evidence,) = store.append({"alpha": RUNS["alpha"]}, summarize=True).values()
    before = store.run(claiming)
    assert (before.summary.alarms, before.audit.findings[0].evidence_run) == ({"contradicted": 1}, evidence)
    store.acknowledge(claiming, by_id(before.audit.findings), "ops", "Known.")
    audited = store.audits()[0]
    assert (audited.summary, [ack.note for ack in audited.acks.values()]) == (before.summary, ["Known."])
    rules.save(store.db, "/here", Rules(eliciting=["blueclaw"]))
    assert store.count(Filter(finding="no_question")) == 2
    rules.save(store.db, "/here", None)
    assert store.count(Filter(finding="no_question")) == 0


def test_new_rules_are_applied_only_to_the_runs_that_are_asked_for(world):
    world.add(*(run_events(f"{n}", at=START + n) for n in range(5)), summarize=True)
    judged = []

    def counting(run, earlier, rules):
        judged.append(run.summary.goal)
        return judge(run, earlier, rules)

    with Store(world.data, url=os.environ["BLUECLAW_STORE"], judge=counting) as store:
        rules.save(store.db, "/here", Rules(eliciting=["blueclaw"]))
        assert (store.summaries(limit=1)[0].alarms, store.count(), judged) == ({"no_question": 1}, 5, ["4"])
        assert (store.aggregates().tallies["finding"][0].count, sorted(judged)) == (5, [*"01234"])


def test_no_run_can_break_the_store(world):
    endless = [StepStarted(at=0, id=f"{n}", tool_name="t") for n in range(50)]
    endless += [StepEnded(at=LATEST, id=f"{n}", status="success") for n in range(50)]
    world.add(*([RunStarted(at=0, source="s"), *endless, RunEnded(at=LATEST, status="success")] for _ in range(40)))
    with Store(world.data, url=os.environ["BLUECLAW_STORE"], judge=lambda *_: 1 / 0) as store:
        assert store.aggregates().totals.wall_time == pytest.approx(40 * LATEST)
        assert "ZeroDivisionError" in store.run("last").audit.findings[0].message


def test_a_purge_outdates_audits_that_rested_on_it_and_takes_stray_lines(world):
    store = world.store()
    evidence = store.append(RUNS, summarize=True)["alpha"]
    store.delete([evidence])
    assert verdicts(store) == ["unsupported"]
    (stray,) = store.append({"stray": [Noted(at=1, name="log", message="PRIVATE")]}).values()
    assert [summary.run_id for summary in store.older_than(10_000, Filter())] == [stray]


def test_an_import_goes_on_from_its_cursor(world):
    claude, store = Claude().user("Look").reply("a", use("t1", command="ls")), world.store()
    path = write(world.root / "s1.jsonl", claude.rows)
    assert [len(load(store, path).changed) for _ in range(2)] == [1, 0]
    write(path, claude.result("t1", "README").reply("b", "Seen.", stop="end_turn").rows)
    load(store, path)
    (summary,) = store.summaries()
    assert (summary.status, summary.total_cost) == ("success", pytest.approx(2 * Claude.COST))


def test_the_agent_records_resumes_and_is_seen_to_crash(world):
    first = world.turn(sh("echo hello"), prompt="Greet.")
    assert first.steps[0].output.strip() == "hello" and first.messages(first.calls[-1].context)
    world.server.play(sh("sleep 60"))
    process = world.spawn("run", "--continue", "-m", QUICK_MODEL, "Wait.")
    store = world.store()
    eventually(lambda: store.count() == 2 and store.run("last").steps)
    assert store.summaries()[0].status == "running"
    process.kill()
    process.wait()
    crashed = store.summaries()[0]
    assert (crashed.status, crashed.session_id) == ("crashed", first.summary.session_id)


def test_a_purge_leaves_nothing_and_is_logged(world):
    kept = world.turn(prompt="Keep.")
    (doomed,) = world.add(run_events("PRIVATE", [shell_step("ls", "PRIVATE")]), summarize=True)
    store = world.store()
    store.delete([doomed], "ops")
    assert (goals(store), goals(store, text="private")) == (["Keep."], [])
    assert b"PRIVATE" not in world.stored_bytes()
    assert store.run("last", messages=True).contexts == kept.contexts
    assert [(e.who, e.action, e.detail) for e in journal.entries(store.db, None)] == [
        ("ops", "purge", {"run_ids": [doomed]})
    ]


def test_an_outbox_holds_a_run_until_all_of_it_has_gone(world):
    store = world.store()
    store.append({"a": run_events()})
    outbox = Outbox(store.db, "somewhere")
    (due,) = outbox.due()
    store.append({"a": [Noted(at=1, name="late")]})
    assert outbox.due()[0].position > due.position
    due.sent = "some"
    outbox.note([due], done=True)
    (again,) = outbox.due()
    outbox.note([again], done=True)
    assert (again.sent, outbox.due()) == ("some", [])


def test_switches_memories_and_tokens(world):
    store = world.store()
    switches.set_switch(store, switches.Switch("a/b-20260101", False, "fast clock", 9, None))
    switches.set_switch(store, switches.Switch("a/b", True, "slow clock", 1, "costly"))
    assert switches.governing(switches.current(store), "a/b-20260101").disabled is True
    for text in ("one", "one", "two"):
        memories.keep(store, "/w", text, "person")
    assert [(version.version, version.text) for version in memories.versions(store, "/w")] == [(1, "one"), (2, "two")]
    token, secret = tokens.create(store.db, "ci", ["read"], None, "ops")
    assert tokens.holder_of(store.db, secret) == token and secret not in str(store.db.rows("SELECT * FROM tokens"))
    with pytest.raises(UsageError, match="already"):
        tokens.create(store.db, "ci", ["read"], None, "ops")
    tokens.revoke(store.db, "ci", "ops")
    assert tokens.holder_of(store.db, secret) is None
    actions = [entry.action for entry in journal.entries(store.db, None)]
    assert actions == ["token.revoke", "token.create", "model.disable", "model.enable"]


def test_ids_prefixes_and_last(world):
    older, newer = world.add(run_events("older", at=START), run_events("newer", at=START + 1))
    store = world.store()
    assert (older[:16], len(older)) == ("20260921-141320-", 24)
    assert (store.run("last").summary.run_id, store.run(older[:-1]).summary.goal) == (newer, "older")
    for bad, complaint in (("2026", "Several"), ("19", "No run"), ("", "No run"), ("%", "No run")):
        with pytest.raises(UsageError, match=complaint):
            store.run(bad)


def test_two_runs_that_want_one_id_both_stay(world):
    first, second = world.add(run_events(run_id="wanted"), run_events(run_id="wanted"))
    assert first == "wanted" != second


def test_a_price_added_later_reaches_stored_runs(world):
    world.add(run_events(model="homemade"), summarize=True)
    stats = world.json("trace", "stats")
    assert (stats["total_cost"], stats["unpriced_runs"]) == (None, 1)
    for price, cost in ((2, 0.003), (4, 0.005)):
        world.configure(prices={"homemade": {"input": price, "output": 10}})
        assert world.json("trace", "list")[0]["total_cost"] == pytest.approx(cost)
    assert world.json("trace", "show", "last", cwd=world.home)["total_cost"] == pytest.approx(0.005)


def test_a_folders_prices_overrule_the_list_only_for_its_own_runs(world):
    world.add(run_events("theirs", at=START), run_events("ours", project="/here"), summarize=True)
    store = world.store()
    prices.save(store.db, "/here", {"claude-sonnet-4-6": Rates(0, 0)})
    assert {run.goal: run.total_cost for run in store.summaries()} == {"ours": 0, "theirs": 0.0045}
    prices.save(store.db, "/here", {})
    assert store.aggregates().spend.cost == pytest.approx(0.009)


def test_a_newer_price_list_reaches_stored_runs(world, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("blueclaw.providers.price_list.list_rates", lambda *_: None)
        (run_id,) = world.add(run_events(), summarize=True)
    assert world.store().run(run_id).summary.total_cost is None
    world.turn()
    assert world.store().summaries()[-1].total_cost == pytest.approx(0.0045)
