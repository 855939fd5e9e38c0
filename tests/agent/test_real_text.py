"""The record is redacted, but the model works on the real text."""

from tests.support.model_server import Say, call, sh

TOKEN = "ghp_" + "Zq7" * 12


def leaked(world):
    stored = world.stored_bytes()
    return [piece for piece in (TOKEN[:14], TOKEN[-10:]) if piece.encode() in stored]


def test_a_long_output_and_each_recalled_page_of_it(world):
    (world.workspace / "a").write_text(f"{TOKEN} {'x ' * 10_000}{TOKEN} {'x ' * 10_000}")

    def script(seen):
        first = next((name for kind, name, _ in seen.items if kind == "result"), None)
        offsets = [20_000, 20_050]  # the second page begins inside the token
        return (
            sh("cat a")
            if not first
            else call("recall_output", id=first, offset=offsets[seen.step - 1])
            if seen.step < 3
            else Say("Done.")
        )

    world.server.script = script
    world.turn()
    cut, page, split = world.server.turns[-1].results
    assert (TOKEN in cut, TOKEN in page, split[:31], "REDACTED" in cut + page + split) == (True, True, TOKEN[9:], False)
    assert leaked(world) == []


def test_summaries_and_shortened_outputs(world):
    world.configure(model={"context_window": 4000}, context={"strategy": "summarize"})
    (world.workspace / "a").write_text(f"{TOKEN}\n" * 350)
    run = world.turn(sh("cat a"), sh("cat a"), sh("cat a"))
    assert {"summarize", "shorten"} <= {compaction.strategy for compaction in run.compactions}
    summarised = next(seen for seen in world.server.seen if seen.is_side_call).prompts[0]
    assert TOKEN in summarised and "REDACTED" not in str([seen.body for seen in world.server.seen])
    assert leaked(world) == []


def test_the_evidence_that_sends_an_answer_back(world):
    failing = sh(f"pytest -q --token {TOKEN} 2>/dev/null; echo 'FAILED test_a - {TOKEN} was refused'; exit 1")
    world.turn(failing, Say("All tests pass."), Say("A test fails."))
    challenge = world.server.turns[-1].prompts[-1]
    assert "contradicts" in challenge and "REDACTED" not in challenge and f"test_a - {TOKEN}" in challenge
    assert leaked(world) == []
