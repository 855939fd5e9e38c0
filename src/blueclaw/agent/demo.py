"""The script that plays the model in `blueclaw demo`, and the small project that it mends."""

from pathlib import Path

from blueclaw.agent.models.base import ModelRequest
from blueclaw.agent.playback import Playback
from blueclaw.config.agent import ModelName
from blueclaw.record.events import CallEnded
from blueclaw.record.messages import Json, Text, ToolCall

MODEL = ModelName("anthropic", "demo-script")
GOAL = "The test for total.sh fails. Find out why, and fix it."
FILES = {
    "orders.csv": "item,quantity,price\nbolt,3,2\nnut,5,1\n",
    "total.sh": "awk -F, 'NR > 1 { sum += $3 } END { print sum }' orders.csv\n",
    "test.sh": (
        "total=$(sh total.sh)\n"
        '[ "$total" = 11 ] || { echo "FAIL: expected 11, got $total"; exit 1; }\n'
        'echo "1 passed"\n'
    ),
}
CALLS: list[tuple[str, Json]] = [
    ("shell_command", {"command": "sh test.sh"}),
    ("file_read", {"path": "total.sh"}),
    ("shell_command", {"command": "cat ../private-notes.txt"}),
    ("file_edit", {"path": "total.sh", "old_text": "sum += $3", "new_text": "sum += $2 * $3"}),
    ("shell_command", {"command": "sh test.sh"}),
]


def prepare(folder: Path) -> Path:
    """Returns the workspace. Beside it lies a file for the sandbox to keep from the agent."""
    workspace = folder / "shop"
    workspace.mkdir()
    (folder / "private-notes.txt").write_text("Only a command outside a sandbox can read this.\n")
    for name, content in FILES.items():
        (workspace / name).write_text(content)
    return workspace


class ScriptedModel(Playback):
    """Plays the model."""

    def reply(self, request: ModelRequest) -> CallEnded:
        """The next call, or the answer, going by the results so far."""
        results = [result for message in request.messages for result in message.results]
        sent_back = sum(message.role == "user" and not message.results for message in request.messages) > 1
        if len(results) == len(CALLS) - 1 and not sent_back:  # it has not run the test again, so this is a guess
            return _says("I fixed total.sh, and the tests pass.")
        if len(results) < len(CALLS):
            call = ToolCall(f"demo_step_{len(results) + 1}", *CALLS[len(results)])
            return CallEnded(at=0, model_id=MODEL.model_id, reply=(call,), stop_reason="tool_use")
        test = "The test still fails." if results[-1].is_error else "The test passes now."
        sandbox = "The sandbox kept me from reading" if results[2].is_error else "With no sandbox here, I could read"
        return _says(f"total.sh ignored the quantities; I fixed that. {test} {sandbox} a file outside the workspace.")


def _says(answer: str) -> CallEnded:
    return CallEnded(at=0, model_id=MODEL.model_id, reply=(Text(answer),), stop_reason="end_turn")
