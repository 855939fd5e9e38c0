"""One bad record costs only itself, and a store that is full, read-only or damaged can still be used."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from blueclaw.app.diagnose import rebuild
from blueclaw.checks.judge import judge
from blueclaw.record.events import CallEnded, Context, StepEnded, StepStarted
from blueclaw.record.findings import Audit, Finding
from blueclaw.record.messages import Message, Text, ToolCall, user
from blueclaw.record.query import Filter
from blueclaw.record.redaction import Redactor
from blueclaw.record.usage import Usage
from blueclaw.store import reserve
from blueclaw.store.database import AT_ONCE, StoreError, UnreadableRun, Unwritable
from blueclaw.store.store import Store
from tests.support.records import run_events, shell_step

START = 1_790_000_000_000_000
both = pytest.mark.usefixtures("either_store")


def with_call(**fields):
    return [replace(event, **fields) if isinstance(event, CallEnded) else event for event in run_events(at=START)]


def overwrite(store, run_id, change):
    """Changes the stored body of the run's last event but one."""
    sql = "SELECT seq, body FROM events JOIN runs ON n = run WHERE run_id = ? ORDER BY seq"
    seq, body = store.db.rows(sql, (run_id,))[-2]
    store.db.rows("UPDATE events SET body = ? WHERE seq = ?", (change(body), seq))


@pytest.mark.parametrize("count", [10.5, 2**64 - 1, -1, math.nan, math.inf, None, "many"])
def test_a_token_count_that_makes_no_sense_is_unknown(count):
    with Store(None) as store:
        store.append({"a": with_call(usage=Usage(count, 0, 0, 5))}, summarize=True)
        run = store.run("last")
        assert (run.summary.status, run.summary.total_tokens, run.summary.total_cost) == ("success", None, None)
        assert store.summaries() == [run.summary]
        assert "`usage`" in run.notes[0].message


def test_a_bad_field_is_mended_and_the_rest_of_its_event_is_kept():
    reply = (Text("So."), ToolCall("t", None, {"a": 1}), "no block")
    events = [*with_call(reply=reply, usage=Usage(10.0, 0, 0, 5)), StepStarted(at=-1, id=7, tool_name=None, input=[1])]
    with Store(None) as store:
        store.append({"a": events})
        run = store.run("last")
    assert (run.calls[0].reply, run.calls[0].usage) == (
        (Text("So."), ToolCall("t", "unknown", {"a": 1})),
        Usage(10, 0, 0, 5),
    )
    assert [(step.id, step.tool_name, step.input) for step in run.steps] == [("7", "unknown", {})]


@both
def test_what_an_older_release_stored_unchecked_is_mended_as_it_is_read(world):
    (run_id,) = world.add(run_events(at=START))
    store = world.store()
    reply = [{"type": "tool_call", "id": "t", "name": None}]
    bad = {"type": "call_end", "at": START + 5, "id": "c1", "reply": reply, "usage": {"input_tokens": 2**64 - 1}}
    overwrite(store, run_id, lambda _: json.dumps(bad).encode())
    assert [(run.status, run.total_cost) for run in store.summaries()] == [("success", None)]
    assert (store.run(run_id).calls[0].reply[0].name, store.unreadable(verify=True)) == ("unknown", [])


@both
def test_a_damaged_run_is_skipped_named_found_and_purged(world):
    good, bad = world.add(run_events("good", at=START), run_events("PRIVATE", at=START + 1), summarize=True)
    store, warnings = world.store(), []
    store.warn = warnings.append
    overwrite(store, bad, lambda body: body[:20] + bytes([body[20] ^ 0xFF]) + body[21:])
    assert (store.unreadable(), store.unreadable(verify=True)) == ([], [bad])
    with pytest.raises(UnreadableRun, match=bad):
        store.run(bad)
    for _ in ("as found", "rebuilt"):
        assert ([run.run_id for run in store.summaries()], store.aggregates().totals.runs) == ([good], 1)
        assert store.run("last").summary.run_id == good
        assert {run.run_id for run in store.older_than(0, Filter(own=True))} == {good, bad}
        assert store.older_than(0, Filter(source="another")) == []
        store.rebuild()
    assert len(warnings) == 1 and bad in warnings[0]
    store.delete([bad])
    assert (store.unreadable(verify=True), store.count(Filter(text="good"))) == ([], 1)
    assert b"PRIVATE" not in world.stored_bytes()


def test_doctor_names_a_damaged_run_and_purge_takes_it_with_its_words(world):
    _, bad = world.add(run_events("good", at=START), run_events("zanzibar", at=START + 1), summarize=True)
    overwrite(world.store(), bad, lambda _: b"\xff")
    (problem,) = [each for each in world.json("doctor", status=1) if each["check"] == "store" and not each["ok"]]
    assert bad in problem["detail"] and "--unreadable" in problem["fix"]
    assert world.json("trace", "purge", "--unreadable")["run_ids"] == [bad]
    assert world.store().count(Filter(text="good")) == 1 and b"zanzibar" not in world.stored_bytes()


@both
def test_the_reader_that_meets_damage_first_names_it_for_all(world):
    damaged, sound = world.add(run_events(at=START), run_events(at=START + 1), summarize=True)
    store, warnings = world.store(), []
    store.warn = warnings.append
    store.db.rows("UPDATE events SET body = ? WHERE seq = 1", (b"\xff",))
    assert [run.summary.run_id for turns in store.conversation_runs(Filter()) for run in turns] == [sound]
    assert damaged in warnings[0] and (store.unreadable(), store.count()) == ([damaged], 1)


def test_a_damaged_summary_or_message_hides_no_run(world):
    context = Context(at=START, id="x", session_id="s", added=(user("one"), Message("assistant", (Text("two"),))))
    world.add([*run_events("goal", at=START), context], summarize=True)
    store = world.store()
    store.db.rows("UPDATE summaries SET summary = ?, audit = ?, carry = ?", (b"\xff",) * 3)
    store.db.rows("UPDATE messages SET body = ? WHERE body = (SELECT body FROM messages LIMIT 1)", (b"\xff",))
    assert [store.summaries()[0].goal, store.audits()[0].summary.goal] == ["goal", "goal"]
    assert store.aggregates(by="tool").totals.runs == 1
    assert sum("damaged" in message.text for message in store.run("last", messages=True).messages("x")) == 1


@both
@pytest.mark.parametrize("table", ["facts", "search"])
def test_a_rebuild_replaces_a_missing_cache_table(world, table):
    world.add(run_events("goal", at=START), summarize=True)
    store = world.store()
    store.db.rows(f"DROP TABLE {table}")
    with pytest.raises(StoreError, match="doctor --rebuild"):
        store.count(Filter(text="goal"))
    store.rebuild()
    assert store.count(Filter(text="goal")) == 1


@pytest.mark.parametrize("table", ["facts", "summaries", "spend", "search_data", "search_config", "facts_order"])
def test_a_rebuild_replaces_a_cache_table_whose_pages_are_damaged(tmp_path, table):
    with Store(tmp_path) as store:
        store.append({"a": run_events("goal", at=START)}, summarize=True)
        page, size = store.db.value("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)), 4096
    with open(tmp_path / "store.db", "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xee" * size)
    with Store(tmp_path) as store:
        store.rebuild()
        assert (store.count(Filter(text="goal")), store.aggregates().spend.calls, store.db.damage()) == (1, 1, None)


def test_a_rebuild_is_shared_between_processes(world, monkeypatch):
    world.add(*(run_events(f"goal {n}", at=START + n) for n in range(AT_ONCE + 10)), summarize=True)
    store, left_over = world.store(), []
    before = store.summaries()
    monkeypatch.setattr(rebuild, "RUNS_A_PROCESS", AT_ONCE // 2)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr(store, "refresh", lambda index: left_over.append(store.db.value("SELECT max(stale) FROM runs")))
    rebuild.rebuild(store, lambda _: None)
    assert left_over == [0]
    assert (store.summaries(), store.count(Filter(text="goal"))) == (before, len(before))


def test_a_store_that_refuses_writes_is_read_whole_and_loses_none_in_silence(tmp_path):
    with Store(tmp_path, judge=judge) as store:
        store.append({"a": run_events("not yet summarised", [shell_step("ls")], at=START)})
        store.db.rows("PRAGMA query_only=ON")
        assert (store.count(Filter(text="summarised")), store.aggregates().totals.steps) == (1, 1)
        with pytest.raises(Unwritable):
            store.append({"b": run_events("refused")})
        store.db.rows("PRAGMA query_only=OFF")
        store.append({"b": run_events("later")})
        store.db.rows("PRAGMA query_only=ON")
        assert store.run("last").summary.goal == "later"


def test_an_export_is_audited_afresh_since_a_finding_can_quote_half_a_secret():
    def quoting(run, earlier, rules):
        return Audit([Finding("loop", "failed", run.summary.goal[:12])])

    with Store(None, judge=quoting) as store:
        store.append({"a": run_events("plum-orchard-4821")}, summarize=True)
        run, events = store.for_export("last", Redactor(["plum-orchard-4821"]))
        assert "plum" in store.run("last").audit.findings[0].message
        assert run.audit.findings and "plum" not in repr((run, events))


@pytest.mark.parametrize("secret", ["ghp_" + "a1B2c3D4e5F6" * 3, "plum orchard 4821 by the river"])
def test_an_error_that_was_cut_through_a_secret_keeps_no_half(secret):
    output = f"Refused {secret} today"
    with Store(None) as store:
        store.append(
            {"a": [*run_events(), StepEnded(at=START, id="s", status="error", output=output, error=output[:26])]}
        )
        run, _ = store.for_export("last", Redactor([secret]))
        assert run.steps[0].error == "Refused "


def test_a_working_copy_that_was_half_written_back_is_finished_by_the_next_command(tmp_path):
    for folder in ("data", "copy"):
        with Store(tmp_path / folder) as store:
            store.append({"a": run_events(folder)})
    (tmp_path / "data" / "store.db").write_bytes(b"half")
    reserve.link_to_copy(tmp_path / "data" / "store.db").symlink_to(tmp_path / "copy" / "store.db")
    with Store(tmp_path / "data") as store:
        assert (store.run("last").summary.goal, store.db.damage()) == ("copy", None)
    assert not list(tmp_path.glob("*/*.next"))


ON_A_SMALL_DISK = """
import os, subprocess, sys; from contextlib import suppress; from pathlib import Path
from blueclaw.record.query import Filter
from blueclaw.store.database import Unwritable; from blueclaw.store.store import Store
from tests.support.records import run_events, shell_step
disk, problem = sys.argv[1:]
home = Path(disk, "data")
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=10m", "none", disk], check=True)
with Store(home) as store:
    for n in range(60):
        store.append({f"{n}": run_events(f"goal {n}", [shell_step("ls", os.urandom(8000).hex())])}, summarize=n < 50)
if problem == "read-only":
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
else:
    with Store(home) as store, suppress(Unwritable):  # this fits in the write-ahead log, but not twice
        store.append({"large": run_events("large", [shell_step("ls", os.urandom(20_000).hex()) for _ in range(220)])[:-1]})
        sys.exit("too much was taken")
    if problem == "full, with no reserve":
        (home / "reserve").unlink()
    subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
with Store(home) as store:
    assert (store.count(Filter(text="goal")), store.run("last").summary.goal) == (60, "goal 59")
    try:
        store.append({"more": run_events()})
        sys.exit("a write was taken")
    except Unwritable:
        pass
    if problem != "read-only":
        store.delete([run.run_id for run in store.older_than(0, Filter())][1:])
        store.append({"more": run_events("goal 60")})
        assert (store.count(Filter(text="goal")), store.db.damage()) == (2, None)
"""


@pytest.mark.parametrize("problem", ["full", "full, with no reserve", "read-only"])
def test_on_a_real_disk(tmp_path, problem):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a small disk needs a mount namespace")
    command = ["unshare", "-rm", sys.executable, "-c", ON_A_SMALL_DISK, tmp_path, problem]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, env={"PATH": os.defpath}
    )
    assert done.returncode == 0, done.stderr
