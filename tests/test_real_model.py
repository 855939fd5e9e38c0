"""Opt-in: one task on a real model, over each protocol that Ollama speaks."""

import os

import pytest

MODEL = os.environ.get("BLUECLAW_TEST_OLLAMA")
HOST = os.environ.get("BLUECLAW_TEST_OLLAMA_HOST", "127.0.0.1:11434")


@pytest.mark.skipif(not MODEL, reason="BLUECLAW_TEST_OLLAMA names no model")
@pytest.mark.parametrize(
    "model",
    [
        {"provider": "ollama"},
        {"provider": "ollama", "api": "responses"},
        {"provider": "anthropic", "base_url": f"http://{HOST}"},
    ],
)
def test_a_real_model_reads_a_file(world, model):
    os.environ["OLLAMA_HOST"] = HOST
    world.configure(model={**model, "model_id": MODEL}, tools=["files"], limits={"max_steps": 3})
    (world.workspace / "notes.txt").write_text("The launch is on Tuesday.")
    run = world.json("run", "Use the file_read tool. The path is notes.txt.")
    step = run["steps"][0]
    assert step["tool_name"] == "file_read" and "The launch is on Tuesday." in step["output"], step
    assert run["answer"] and all(call["usage"]["output_tokens"] for call in run["model_calls"])
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"
