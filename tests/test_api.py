import re
from pathlib import Path
from typing import Annotated, Literal

import pytest

from blueclaw.api import Agent, BlueclawError
from tests.support.model_server import Say, call


def book(city: Annotated[str, "Where to go"], seat: Literal["aisle", "window"] = "aisle", nights: int | None = None):
    """Book a trip."""
    if city == "Atlantis":
        raise LookupError("No such city.")
    return {"city": city, "seat": seat, "nights": nights}


async def prices(cities: list[str] = ["Oslo"]):  # noqa: B006
    return dict.fromkeys(cities, 10)


def test_a_conversation_with_the_callers_functions(world):
    replies = [
        call("book", city="Oslo", nights="2"),
        call("book", city="Oslo", seat="roof"),
        call("book", city="Atlantis"),
    ]
    world.server.play(*replies, call("prices"), Say("Oslo it is."))
    with Agent(tools=[book], read_only_tools=[prices]) as agent:
        reply = agent.send("Book it")
    assert (reply.answer, reply.status, reply.cost) == ("Oslo it is.", "success", pytest.approx(world.server.bill()))
    booked, invalid, failed, listed = world.server.seen[-1].results
    assert (booked, failed, listed) == ('{"city":"Oslo","seat":"aisle","nights":2}', "No such city.", '{"Oslo":10}')
    assert "'roof'" in invalid
    offered = next(tool for tool in world.server.seen[0].body["tools"] if tool["name"] == "book")
    assert (offered["description"], offered["input_schema"]["required"]) == ("Book a trip.", ["city"])
    assert offered["input_schema"]["properties"] == {
        "city": {"type": "string", "description": "Where to go"},
        "seat": {"type": "string", "enum": ["aisle", "window"]},
        "nights": {"type": "integer"},
    }
    world.server.play(call("book", city="Rome"), call("prices"))
    with Agent(tools=[book], read_only_tools=[prices], resume=agent.session_id, plan=True) as again:
        run = world.store().run(again.send("More").run_id)
    assert ([step.status for step in run.steps], world.server.seen[-1].prompts[0]) == (["denied", "success"], "Book it")


def test_what_cannot_be_a_tool_is_refused_at_once(world):
    def save(where: Path):
        pass

    for function in (save, lambda: 1):
        with pytest.raises(BlueclawError, match="cannot be a tool"):
            Agent(tools=[function])


def test_the_manuals_example(world, capsys):
    manual = (Path(__file__).parents[1] / "docs" / "programs.md").read_text()
    world.server.play(call("order_status", order_id="A17"), Say("It has shipped."))
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], {})
    assert "It has shipped." in capsys.readouterr().out
    assert world.store().run("last").steps[0].status == "success"
