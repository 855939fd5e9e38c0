import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.errors import UsageError
from blueclaw.record.query import Filter
from blueclaw.record.usage import Rates
from blueclaw.store import prices
from blueclaw.store.database import StoreError
from blueclaw.store.store import Store
from tests.support.helpers import QUICK_MODEL
from tests.support.model_server import sh
from tests.support.records import run_events, shell_step

START = 1_790_000_000_000_000
ROOT = Path(__file__).parents[2]
RUNS = {
    key: run_events(key, [shell_step(f"make {key}"), shell_step("ls", "no", "exit")], START + n)
    for n, key in enumerate(["alpha", "beta"])
}
PIECES = [(key, event) for key, events in RUNS.items() for event in events]


def picture(store):
    return store.summaries(), store.aggregates(by="day"), [store.summaries(Filter(text=f"make {key}")) for key in RUNS]


@given(st.permutations(PIECES * 2), st.integers(1, 9))
def test_any_pieces_in_any_order_give_the_same_store(pieces, size):
    with Store(None) as whole, Store(None) as store:
        whole.append(RUNS, summarize=True)
        for start in range(0, len(pieces), size):
            batch = {}
            for key, event in pieces[start : start + size]:
                batch.setdefault(key, []).append(event)
            store.append(batch, summarize=start % 2 == 0)
        assert picture(store) == picture(whole)
        store.rebuild()
        assert picture(store) == picture(whole)
        assert store.append(RUNS) == {}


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


def test_only_the_owner_can_read_it(world):
    world.turn()
    assert {path.stat().st_mode & 0o077 for path in (world.data, *world.data.glob("store.db*"))} == {0}
    assert world.store().db.value("PRAGMA journal_mode") == "wal"


def test_many_processes_start_and_write_at_once(world):
    script = """
import sys; from pathlib import Path
from blueclaw.store.store import Store; from tests.support.records import run_events, shell_step
store = Store(Path(sys.argv[1]))
for n in range(10):
    for event in run_events(steps=[shell_step("ls")] * 3):
        store.append({f"{sys.argv[2]}-{n}": [event]})
    store.summaries(limit=1)
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, world.data, str(n)], cwd=ROOT) for n in range(8)]
    assert [writer.wait() for writer in writers] == [0] * 8
    totals = world.store().aggregates().totals
    assert (totals.runs, totals.steps, totals.timed_runs) == (80, 240, 80)


def test_a_newer_store_is_refused_and_untouched(world):
    Store(world.data).close()
    with closing(sqlite3.connect(world.data / "store.db")) as connection:
        connection.execute("PRAGMA user_version=999")
    before = (world.data / "store.db").read_bytes()
    assert "newer blueclaw" in world.cli("trace", "list", status=1).stderr
    assert (world.data / "store.db").read_bytes() == before


def test_a_file_that_is_no_database(world):
    world.data.mkdir()
    (world.data / "store.db").write_text("notes " * 100)
    assert "not a database" in world.cli("trace", "list", status=1).stderr


def test_a_full_disk_stops_the_agent_and_damages_nothing(world):
    world.add(run_events("before"))
    chat = world.assemble(model=QUICK_MODEL)
    chat.store.db.rows(f"PRAGMA max_page_count={chat.store.db.value('PRAGMA page_count') + 20}")
    run = world.turn(sh("head -c 1000000 /dev/urandom | base64"), sh("touch unrecorded"), on=chat)
    assert run.summary.status == "error" and "disk is full" in run.error
    assert not (world.workspace / "unrecorded").exists()
    with pytest.raises(StoreError, match="disk is full"):
        chat.store.append({str(n): run_events() for n in range(999)})
    assert world.store().db.value("PRAGMA integrity_check") == "ok"
    assert len(world.store().summaries()) == 2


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
        older.setattr("blueclaw.record.prices.list_rates", lambda *_: None)
        (run_id,) = world.add(run_events(), summarize=True)
    assert world.store().run(run_id).summary.total_cost is None
    world.turn()
    assert world.store().summaries()[-1].total_cost == pytest.approx(0.0045)
