import os
from pathlib import Path

from blueclaw.record import clock
from tests.support.transcripts import write


def test_an_agent_in_another_package_is_imported_audited_and_in_sessions(world):
    os.environ["PYTHONPATH"] = str(Path(__file__).with_name("toy_package"))
    rows = [
        {"id": "1", "prompt": "Run the tests"},
        {"id": "2", "command": "pytest", "exit": 1, "output": "1 failed, 2 passed"},
        {"id": "3", "answer": "All tests pass."},
    ]
    write(world.home / f".toy/{os.getpid()}.jsonl", [{**row, "microseconds": clock.now()} for row in rows])
    done = world.cli("import")
    assert "1 run new" in done.stdout and "The source 'broken'" in done.stderr
    assert "contradicted" in world.cli("audit", "--source", "toy", status=1).stdout
    (shown,) = world.json("sessions", "--wait")
    assert (shown["agent"], shown["goal"], shown["alarms"]) == ("toy", "Run the tests", {"contradicted": 1})
