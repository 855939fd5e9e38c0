"""`blueclaw acp`, driven by the protocol's own client."""

import asyncio
import base64
import os

import acp
import pytest
from acp import schema
from acp.stdio import spawn_agent_process

from tests.support.helpers import BLUECLAW
from tests.support.model_server import PNG, Say, call, sh


class Editor:
    def __init__(self):
        self.updates, self.asked, self.answers = [], [], ["once", "no"]

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call.tool_call_id)
        if not self.answers:
            await asyncio.Event().wait()
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=self.answers.pop(0))
        )

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    @property
    def text(self):
        return "".join(update.content.text for update in self.of("agent_message_chunk"))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def words(text):
    return [schema.TextContentBlock(text=text)]


def test_a_session_from_start_to_end(world):
    (world.project / "a.txt").write_text("one\ntwo\n")
    editor, cwd = Editor(), str(world.project)

    async def edit(agent, session):
        world.server.play(
            call("file_edit", path="a.txt", old_text="two", new_text="2"),
            *[sh("true", network=True)] * 2,
            Say("Hello there."),
        )
        link = schema.ResourceContentBlock(name="a.txt", uri=(world.project / "a.txt").as_uri())
        image = schema.ImageContentBlock(data=base64.b64encode(PNG).decode(), mime_type="image/png")
        assert (
            await agent.prompt(session_id=session, prompt=[*words("Change"), link, image])
        ).stop_reason == "end_turn"
        await until(lambda: "Receipt" in editor.text)
        assert editor.text.startswith("> Attached") and "Hello there.\n\n> Receipt: 1 file changed" in editor.text
        assert "two" in world.server.seen[0].prompts[0] and "image/png" in str(world.server.seen[0].body)
        started, ended = editor.of("tool_call"), editor.of("tool_call_update")
        assert [(a.kind, b.status) for a, b in zip(started, ended, strict=True)] == [
            ("edit", "completed"),
            ("execute", "completed"),
            ("execute", "failed"),
        ]
        diff = ended[0].content[0]
        assert (diff.path, diff.old_text, diff.new_text) == (f"{cwd}/a.txt", "one\ntwo\n", "one\n2\n")
        assert editor.asked == [update.tool_call_id for update in started[1:]]

    async def cancel_and_fail(agent, session):
        world.server.play(sh("true", network=True), Say("bad key", status=401))
        turn = asyncio.create_task(agent.prompt(session_id=session, prompt=words("Again")))
        await until(lambda: len(editor.asked) == 3)
        await agent.cancel(session_id=session)
        assert (await turn).stop_reason == "cancelled"
        with pytest.raises(acp.RequestError, match="HTTP 401: bad key"):
            await agent.prompt(session_id=session, prompt=words("Once more"))

    async def load_and_plan(agent, session):
        editor.updates.clear()
        await agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])
        await until(lambda: editor.of("available_commands_update"))
        assert [update.content.text[:5] for update in editor.of("user_message_chunk")] == ["Chang", "Again", "Once "]
        await agent.set_session_mode(session_id=session, mode_id="plan")
        world.server.play(sh("touch made"), sh("sleep 60"))
        turn = asyncio.create_task(agent.prompt(session_id=session, prompt=words("Plan")))
        await until(lambda: "sleep 60" in [update.title for update in editor.of("tool_call")])
        return turn

    async def main():
        async with spawn_agent_process(editor, *BLUECLAW, "acp", env=dict(os.environ), cwd=world.home) as (
            agent,
            process,
        ):
            assert (await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities.load_session
            session = (await agent.new_session(cwd=cwd, mcp_servers=[])).session_id
            await edit(agent, session)
            await cancel_and_fail(agent, session)
            turn = await load_and_plan(agent, session)
            process.stdin.close()  # as when the editor quits
            assert await process.wait() == 0
            await asyncio.gather(turn, return_exceptions=True)

    world.configure(memory={"update": False})
    asyncio.run(main())
    assert [run.status for run in world.store().summaries()] == ["interrupted", "error", "interrupted", "success"]
    assert not (world.project / "made").exists()
