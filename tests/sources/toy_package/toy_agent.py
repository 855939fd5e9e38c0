"""A source in a package of its own. The toy agent writes ~/.toy/PID.jsonl, a row for each prompt, command or answer."""

import json

from msgspec import Struct

from blueclaw.sources.base import folder_from
from blueclaw.sources.jsonl import JsonLinesSource
from blueclaw.sources.live import LiveConversation
from blueclaw.sources.runs import RunWriter
from blueclaw.sources.steps import status_of_exit, step_started


class ToyReader(Struct):
    run: RunWriter

    def take(self, line, result):
        row, run = json.loads(line), self.run
        at = run.advance(row["microseconds"])
        if "prompt" in row:
            run.begin(f"toy:{row['id']}", row["prompt"], result)
        elif "command" in row:
            run.start_step(step_started(at, row["id"], "sh", {"command": row["command"]}, {"sh": "command"}), result)
            run.end_step(row["id"], status_of_exit(row["exit"]), row["output"], result, exit_code=row["exit"])
        else:
            run.stand("success", row["answer"])

    def pause(self, result):
        self.run.report(result)


class Toy(JsonLinesSource):
    name, title = "toy", "Toy"

    def roots(self):
        return [folder_from("TOY_HOME", "~/.toy")]

    def new_reader(self, path, midway=False):
        return ToyReader(RunWriter(self.name, session_id=path.stem))

    def live(self, known):
        paths = self.roots()[0].glob("*.jsonl")
        return [LiveConversation(session_id=path.stem, pid=int(path.stem), path=str(path)) for path in paths]
