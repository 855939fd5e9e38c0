from blueclaw.agent.history import session_history
from tests.support.helpers import KEY
from tests.support.model_server import Say, call, sh

TOKEN = "ghp_" + "Zq7" * 12


def test_no_secret_reaches_the_store(world):
    (world.project / ".env").write_text("SERVICE_TOKEN=only4dotenv\n")
    (world.workspace / "a").write_text(f"{KEY} {TOKEN} only4dotenv")
    # The model's copy of a long output is cut at 7,800 bytes: inside the token.
    (world.workspace / "b").write_text(" " * 7780 + TOKEN + " " * 20_000)
    world.turn(sh("cat a"), sh("cat b"), Say(f"It is {TOKEN}"), prompt=f"Find {KEY}")
    assert TOKEN in world.server.turns[1].results[0]
    stored = world.stored_bytes().lower()
    assert [secret for secret in (KEY, TOKEN[4:16], "only4dotenv") if secret.lower().encode() in stored] == []
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"


def test_after_a_resume_a_placeholder_never_replaces_the_secret(world):
    path = world.workspace / "settings"
    path.write_text(f"debug=0\nkey={TOKEN}\n")
    first = world.turn(
        Say(calls=call("file_read", path="settings").calls, thinking=f"maybe {TOKEN}"), Say("Read.", thinking="clean")
    )
    resumed = world.assemble()
    resumed.agent.history = session_history(resumed.store, first.summary.session_id)
    seen = first.steps[0].output
    run = world.turn(
        call("file_write", path="settings", content=seen.replace("0", "1")),
        call("file_write", path="draft", content=seen),
        sh(f"echo '{seen}' > settings"),
        call("file_edit", path="settings", old_text=f"key={TOKEN}", new_text=seen.splitlines()[1]),
        call("file_edit", path="settings", old_text="debug=0", new_text="debug=1"),
        on=resumed,
    )
    assert [step.status for step in run.steps] == ["error"] * 4 + ["success"]
    assert path.read_text() == f"debug=1\nkey={TOKEN}\n"
    sent = [block for message in world.server.turns[2].body["messages"] for block in message["content"]]
    assert [block["thinking"] for block in sent if block["type"] == "thinking"] == ["clean"]
