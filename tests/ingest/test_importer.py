"""Files that cannot be read, purged runs, and readers of different versions."""

import os

import pytest
from msgspec.structs import replace

from blueclaw.ingest import jobs
from blueclaw.ingest.current import catch_up
from blueclaw.ingest.importer import Importer
from blueclaw.record.events import CallEnded, RunEnded, RunStarted
from blueclaw.record.usage import Usage
from blueclaw.sources.claude_code.source import ClaudeCode
from blueclaw.store import cursors
from tests.support.transcripts import MODEL, START, Claude, load, runs_in, use, write


def test_links_and_pipes_cost_only_themselves(world):
    write(world.root / "elsewhere/b.jsonl", Claude("s2").user("Linked").rows)
    write(world.project / "a.jsonl", Claude().user("Plain").rows)
    links = {"loop.jsonl": "loop.jsonl", "gone.jsonl": "nothing", "up": "..", "here": ".", "other": "../elsewhere"}
    for name, target in links.items():
        (world.project / name).symlink_to(target)
    os.mkfifo(world.project / "pipe.jsonl")
    report = load(world.store(), world.project)
    assert (report.files, len(report.changed)) == (2, 2)
    assert sorted(map(os.path.basename, report.skipped)) == ["loop.jsonl", "pipe.jsonl"]


def test_a_purged_run_stays_gone_when_its_transcript_grows(world, either_store):
    talk = Claude().user("Secret plan").reply("a", use("t", "Agent"))
    path, store = write(world.project / "s1.jsonl", talk.rows), world.store()
    store.delete(list(load(store, path).changed))
    talk.result("t", "Found", toolUseResult={"agentId": "sub"}).reply("b", "Done.").user("Next").reply("c", "Ok.")
    write(world.project / "s1/subagents/agent-sub.jsonl", Claude(agentId="sub", isSidechain=True).user("Look").rows)
    load(store, write(path, talk.rows))
    assert [run.summary.goal for run in runs_in(store)] == ["Next"]
    load(store, path, again=True)
    assert [run.summary.goal for run in runs_in(store)] == ["Secret plan", "Next"]


class Overcounting(ClaudeCode):
    """An earlier reader, with a fault."""

    version = ClaudeCode.version

    def read(self, path, cursor):
        for result in super().read(path, cursor):
            for events in result.batch.values():
                events[:] = [replace(e, usage=Usage(1000)) if type(e) is CallEnded else e for e in events]
            yield result


@pytest.mark.parametrize("order", [(0, 1, 0, 1), (1, 0, 1, 0)])
def test_a_newer_reader_corrects_an_older_one_which_cannot_undo_that(world, either_store, order):
    newer = ClaudeCode()
    newer.version += 1
    readers, store, talk = (Overcounting(), newer), world.store(), Claude()
    for number, reader in enumerate(readers[n] for n in order):
        path = write(world.project / "s1.jsonl", talk.user("Go").reply(f"r{number}", "Done.").rows)
        Importer(store).read({str(path): reader})
    tokens = [run.summary.total_tokens for run in runs_in(store)]
    assert tokens == [Claude.TOKENS] * 3 + [Claude.TOKENS if order[-1] else 1000]


def test_what_the_first_reader_stored_is_mended_by_the_next_command(world):
    talk = Claude().user("Go").reply("a", "Done.").user("Stop hook feedback: test it").reply("b", "Tested.")
    path, store = write(world.project / "s1.jsonl", talk.rows), world.store()
    for row, call, goal in ((0, "msg_a", "Go"), (2, "msg_b", "Stop hook feedback: test it")):
        at = START + (row + 1) * 1_000_000
        started = RunStarted(at=at, part="s1", source="claude-code", goal=goal, session_id="s1")
        ended = CallEnded(at=at + 1, id=call, part="old", shared=True, model_id=MODEL, usage=Usage(1000))
        events = [started, ended, RunEnded(at=at + 2, status="crashed")]
        store.append({f"claude:row:s1-row-{row}": events}, imported=True)
    store.db.add("cursors", "machine, name, stamp, state", [(store.db.machine, str(path), "1:1", b"old")])
    first, second = (summary.run_id for summary in reversed(store.summaries()))
    assert catch_up(store).files == 1 and catch_up(store) is None
    (run,) = runs_in(store)
    assert (run.summary.run_id, run.summary.status, run.summary.total_tokens) == (first, "success", 2 * Claude.TOKENS)
    assert store.run(second).summary.run_id == first
    assert list(cursors.stamps(store.db)) == [f"{jobs.reader_of(ClaudeCode())}:{path}"]
