"""What is particular to the default store."""

import sqlite3
from contextlib import closing

import pytest

from blueclaw.store.database import StoreError
from blueclaw.store.store import Store
from tests.support.helpers import QUICK_MODEL
from tests.support.model_server import sh
from tests.support.records import run_events


def test_only_the_owner_can_read_it(world):
    world.turn()
    assert {path.stat().st_mode & 0o077 for path in (world.data, *world.data.glob("store.db*"))} == {0}
    assert world.store().db.value("PRAGMA journal_mode") == "wal"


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
