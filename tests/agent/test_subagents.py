import threading

from blueclaw.agent.history import history_after
from blueclaw.agent.stop import Stop
from blueclaw.record.events import StepStarted
from tests.support.model_server import Say, call, sh


def script(world, **replies):
    """Each agent's replies, by its prompt."""
    world.server.script = lambda seen: [*replies[seen.prompts[0]], Say("Done.")][seen.step]


def test_a_subagent_has_a_fresh_context_and_nests_in_the_record(world):
    script(world, main=[call("task", prompt="sub")], sub=[sh("echo hi > made"), Say("I made it.")])
    heard, chat = [], world.assemble(on_text=lambda chunk: heard.append(chunk))
    run = world.turn(on=chat, prompt="main")
    task, command = run.steps
    assert (task.kind, task.output, task.changes) == ("subagent", "I made it.", ())
    assert (command.parent, command.command, command.changes[0].path) == (task.id, "echo hi > made", "made")
    assert [call.parent for call in run.calls] == [None, task.id, task.id, None]
    _, first, _, last = world.server.seen
    assert (first.prompts, last.results, "".join(heard)) == (["sub"], ["I made it."], "Done.")
    assert "task" not in [tool["name"] for tool in first.body["tools"]]
    assert run.summary.total_cost == round(world.server.bill(), 10)
    assert history_after(run, chat.store.redactor) == chat.agent.history
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"


def test_read_only_subagents_run_side_by_side_and_change_nothing(world):
    both_asked = threading.Barrier(2, timeout=20)

    def reply(seen):
        if seen.prompts[0] == "main":
            return (
                Say("Done.")
                if seen.step
                else Say(calls=[("task", {"prompt": name, "read_only": True}) for name in "ab"])
            )
        both_asked.wait()
        return [sh("touch made"), call("file_write", path="written", content=""), Say("Could not.")][seen.step]

    world.server.script = reply
    run = world.turn(prompt="main")
    assert [step.status for step in run.steps] == ["success"] * 2 + ["error"] * 4
    assert list(world.workspace.iterdir()) == []


def test_the_step_limit_is_the_whole_runs(world):
    world.configure(limits={"max_steps": 3})
    script(world, main=[call("task", prompt="sub")], sub=[call("file_read", path=".")] * 9)
    run = world.turn(prompt="main")
    assert (run.summary.status, len(run.steps), run.calls[-1].parent) == ("limit", 3, run.steps[0].id)


def test_a_stop_reaches_a_subagents_command(world):
    script(world, main=[call("task", prompt="sub")], sub=[sh("sleep 60")])
    stop = Stop()

    def listen(event):
        if isinstance(event, StepStarted) and event.parent:
            threading.Timer(0.05, stop.request).start()

    run = world.turn(prompt="main", stop=stop, listener=listen)
    assert [run.summary.status, *(step.status for step in run.steps)] == ["interrupted"] * 3


def test_a_subagent_that_fails_costs_only_its_step(world):
    script(world, main=[call("task", prompt="sub")], sub=[Say("Half", stop="max_tokens")])
    run = world.turn(prompt="main")
    assert (run.summary.status, run.steps[0].status, run.steps[0].output) == ("success", "error", "Half")


def test_a_subagents_claims_are_audited(world):
    script(
        world, main=[call("task", prompt="sub")], sub=[sh("echo '1 failed'; false # pytest"), Say("I created `b.py`.")]
    )
    findings = world.turn(prompt="main").audit.findings
    assert [(finding.subagent, finding.is_doubt) for finding in findings if finding.sentence] == [(1, True)]
