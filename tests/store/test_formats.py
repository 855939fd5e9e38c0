"""Each file in formats/ is a store as a release wrote it, beside what that release read from it. They never change."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from blueclaw.record.query import Filter
from blueclaw.store import cursors, journal, memories, snapshots, switches, tokens
from blueclaw.store.migrations import postgres, sqlite
from blueclaw.store.outbox import Outbox
from blueclaw.views.shapes import run_shape
from tests.support.records import run_events

FORMATS = Path(__file__).with_name("formats")
NAMES = [
    f"{database}-{number}"
    for database, module in (("sqlite", sqlite), ("postgres", postgres))
    for number in range(1, len(module.MIGRATIONS) + 1)
]


@pytest.fixture(params=NAMES)
def name(request, world):
    world.data.mkdir()
    content = gzip.decompress(next(FORMATS.glob(f"{request.param}.*.gz")).read_bytes())
    if request.param.startswith("sqlite"):
        (world.data / "store.db").write_bytes(content)
    else:
        url = request.getfixturevalue("team")
        with pytest.importorskip("psycopg").connect(url) as connection:
            connection.execute(content)
        (world.data / "machine").write_text("the-first-machine")
    return request.param


def test_it_opens_whole(world, name):
    store, expected = world.store(), json.loads((FORMATS / f"{name}.json").read_text())
    for _ in ("as it was", "rebuilt"):
        assert [summary.run_id for summary in store.summaries()] == [run["run_id"] for run in expected]
        for run in expected:
            events = json.loads(msgspec.json.encode(store.events(run["run_id"])[1]))
            found = run_shape(store.run(run["run_id"])) | {"events": events}
            assert {key: found[key] for key in run} == run
        costs = [store.run(run["run_id"]).summary.known_cost for run in expected]
        assert store.aggregates().spend.cost == pytest.approx(sum(costs))
        assert [store.count(Filter(text=text)) for text in ("cafe", "invoice", "readme")] == [1, 1, 1]
        store.rebuild()
    own = store.run(expected[-1]["run_id"], messages=True)
    assert store.is_own(own.summary.run_id) and own.summary.owner and own.summary.alarms == {"contradicted": 1}
    assert "café" in own.messages("x1")[0].blocks[0].text
    assert [version.text for version in memories.versions(store, "/code/app")] == ["Prices are in euros."]
    assert switches.current(store)["openai/gpt-4.1"].disabled
    assert journal.entries(store.db, None)[-1].detail == {"reason": "costly"}
    assert len(Outbox(store.db, "http://localhost:4318/v1/traces").due()) == len(expected) - 3
    if name != "sqlite-1":
        assert tokens.holder_of(store.db, tokens.PREFIX + "0" * 48).name == "ci"
        assert (store.rules().eliciting, [ack.note for ack in own.acks.values()]) == (["bot"], ["Known."])


def test_it_takes_new_runs_and_purges_old_ones(world, name):
    store = world.store()
    before = store.count()
    store.delete([summary.run_id for summary in store.summaries(Filter(text="cafe"))])
    world.add(run_events("A new café"), summarize=True)
    assert (store.count(), store.count(Filter(text="cafe")), store.db.damage()) == (before, 1, None)


@pytest.mark.parametrize("name", ["sqlite-3", "postgres-2"], indirect=True)
def test_it_keeps_what_later_formats_added(world, name):
    store = world.store()
    wanted = (Filter(file="/code/app/tax.py"), Filter(commit="1a2b"), Filter(branch="tax"), Filter(text="vat"))
    assert [[summary.run_id for summary in store.summaries(where)] for where in wanted] == [["every-field"]] * 4
    assert len(store.run("every-field", messages=True).messages("x1")) == 35
    assert cursors.following(store.db) == "off"
    assert store.append({"purged": run_events(), "other": run_events(run_id="purged-long-ago")}, imported=True) == {}


@pytest.mark.parametrize("number", range(1, snapshots.FORMAT + 1))
def test_the_files_kept_for_undo_open_whole(tmp_path, number):
    (tmp_path / "snapshots").mkdir()
    (tmp_path / "snapshots/files.db").write_bytes(gzip.decompress((FORMATS / f"snapshots-{number}.db.gz").read_bytes()))
    with closing(snapshots.Snapshots(tmp_path, "store")) as kept:
        edit, cut_short = kept.changes("run-1")
        assert kept.action("run-1") == ("run-1", "run-1", "chat", Path("/code/app"), Path("/code/app"), "ended-1")
        assert (edit.path, edit.old.mode, edit.new.mode) == ("café.txt", 0o100755, 0o100644)
        assert (kept.read(edit.old.content), kept.read(edit.new.content)) == (b"one\r\n\xff" * 200, b"two\n")
        assert (cut_short.old, cut_short.new, cut_short.uncertain) == (snapshots.ABSENT, None, True)
        assert kept.start("run-1") == ("a" * 40, {"café.txt": edit.old})
        assert (kept.commits("run-1"), kept.take_notices("chat")) == ({"step-1": "b" * 40}, ["It was undone."])
