"""Small transcripts in the shapes that Claude Code and Codex write, and telemetry to go with them."""

import json
from pathlib import Path

from blueclaw.checks.judge import judge
from blueclaw.ingest.importer import Importer
from blueclaw.ingest.jobs import named_files
from blueclaw.record import clock
from blueclaw.store.store import Store
from blueclaw.views.shapes import run_shape

START = 1_790_000_000_000_000
MODEL = "claude-sonnet-4-6"


def lines(rows):
    return b"".join(json.dumps(row).encode() + b"\n" for row in rows)


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lines(rows))
    return path


def load(store, *paths, again=False):
    return Importer(store, again).read(named_files(map(Path, paths)))


def runs_in(store):
    return [store.run(summary.run_id) for summary in reversed(store.summaries())]


def runs_of(folder, *files):
    """Imports lists of rows into a new store, and returns its audited runs, oldest first."""
    with Store(None, judge=judge) as store:
        report = load(store, *(write(folder / f"{number}.jsonl", rows) for number, rows in enumerate(files)))
        assert not (report.damaged or report.unknown or report.skipped), report
        return runs_in(store)


def shapes(store):
    return list(map(run_shape, runs_in(store)))


class Claude:
    """Each reply has 10 input, 100 cache-read, 30 cache-write (20 for an hour) and 5 output tokens."""

    TOKENS, COST = 145, (10 * 3 + 100 * 0.3 + 10 * 3.75 + 20 * 6 + 5 * 15) / 1e6

    def __init__(self, session="s1", at=START, **common):
        self.rows, self.at, self.name = [], at, common.get("agentId", session)
        self.common = {"sessionId": session, "cwd": "/code/app", **common}

    def row(self, kind, **fields):
        self.at += clock.SECOND
        previous = self.rows[-1]["uuid"] if self.rows else None
        ids = {"uuid": f"{self.name}-row-{len(self.rows)}", "parentUuid": previous, "timestamp": clock.iso(self.at)}
        self.rows.append({"type": kind, **ids, **self.common, **fields})
        return self

    def user(self, content, **fields):
        return self.row("user", message={"role": "user", "content": content}, **fields)

    def reply(self, name, *blocks, stop=None, **fields):
        """A row a block, with the output count growing as in older versions."""
        for number, block in enumerate(blocks, 1 - len(blocks)):
            usage = {
                "input_tokens": 10,
                "cache_read_input_tokens": 100,
                "cache_creation_input_tokens": 30,
                "output_tokens": 5 + number,
            }
            usage["cache_creation"] = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20}
            content = [{"type": "text", "text": block} if isinstance(block, str) else block]
            message = {"id": f"msg_{name}", "model": MODEL, "content": content, "stop_reason": stop, "usage": usage}
            self.row("assistant", **{"message": message, "requestId": f"req_{name}", **fields})
        return self

    def result(self, step, content, is_error=False, **fields):
        return self.user(
            [{"type": "tool_result", "tool_use_id": step, "content": content, "is_error": is_error}], **fields
        )


def use(step, name="Bash", **given):
    return {"type": "tool_use", "id": step, "name": name, "input": given}


def attributes(values):
    def typed(value):
        return (
            {"intValue": str(value)}
            if type(value) is int
            else {"doubleValue" if type(value) is float else "stringValue": value}
        )

    return [{"key": key, "value": typed(value)} for key, value in values.items()]


def span(name, number, parent, start, end, values=None, trace="ab", error=None, events=()):
    return {
        "traceId": trace * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str((START + start * clock.SECOND) * 1000),
        "endTimeUnixNano": str((START + end * clock.SECOND) * 1000),
        "attributes": attributes(values or {}),
        "status": {"code": 2, "message": error} if error else {},
        "events": [{"name": event, "attributes": attributes(details)} for event, details in events],
    }


def traces(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}
