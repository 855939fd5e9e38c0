"""Everyday jobs on the page, in a real Chromium: reading a conversation, alarms, costs, and runs that are live."""

import re
from datetime import UTC, datetime

from msgspec.structs import replace
from playwright.sync_api import expect

from blueclaw.record import clock
from blueclaw.record.events import ApprovalAsked, ApprovalDecided, CallEnded, Noted
from blueclaw.record.messages import Image
from blueclaw.record.usage import Usage
from tests.support.records import run_events, shell_step
from tests.web.sample import EASILY_LOST, GOAL, TABLE_ANSWER, RunWriter, damage, rounding_fix

HOUR = 3600 * clock.SECOND
ONE_PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


def add_conversation(world):
    start, same = clock.now() - HOUR, {"session_id": "chat-7", "title": "Invoice rounding"}
    steps = [shell_step("ls"), shell_step("pytest", "\x1b[32m42 passed\x1b[0m")]
    return world.add(
        rounding_fix(start, **same), run_events("Sum it up", steps, start + HOUR // 2, answer=TABLE_ANSWER, **same)
    )


def read_the_conversation(page):
    expect(page.locator(".said.prompt")).to_have_text([f"User{GOAL}", "UserSum it up"])
    answer = page.locator(".reply").last
    expect(answer.locator("h4, strong, td")).to_have_text(["What changed", "done", "totals.py", "12"])
    answer.locator("pre").scroll_into_view_if_needed()
    expect(answer.locator(".hljs-keyword")).to_have_text(["def", "return"])
    expect(answer).to_contain_text("<b>raw</b> [image: chart]")
    last_turn = page.locator(".turn").last
    last_turn.get_by_text("2 steps").click()
    last_turn.get_by_text("pytest").click()
    expect(last_turn.locator(".coloured")).to_have_text("42 passed")
    page.get_by_role("link", name="Step 7 · against").click()
    expect(page.locator("pre", has_text="1 failed, 41 passed")).to_be_in_viewport()
    page.locator(".tabs").get_by_text("Changes").click()
    page.get_by_role("link", name="Turn 1, step 5").click()
    expect(page.locator(".turn .diff-line.added")).to_be_in_viewport()


def test_a_conversation_reads_straight_through_and_leads_from_turn_to_turn(world, site, page, tmp_path):
    add_conversation(world)
    page.goto(site.link)
    page.get_by_role("link", name="Invoice rounding").click()
    read_the_conversation(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    download.value.save_as(tmp_path / "conversation.html")
    page.get_by_label("Search").fill("half_even")
    page.keyboard.press("Enter")
    expect(page.locator(".turn-list .found").last).to_contain_text("step 7 output")
    page.get_by_role("link", name="Timeline", exact=True).first.click()
    page.get_by_label("Next turn").click()
    expect(page.locator("h1")).to_have_text("Sum it up")
    page.goto((tmp_path / "conversation.html").as_uri())
    read_the_conversation(page)


def test_a_reply_loses_no_text_and_loads_nothing_and_a_damaged_turn_is_named(world, site, page):
    target, asked = f"{site.url}/loaded", []
    page.on("request", lambda request: asked.append(request.url))
    links = f"![picture]({target}) <img src={target}> [script](javascript:alert(1)) [here](#/runs) [out]({target})"
    run = RunWriter("Look.", session_id="chat")
    run.call(1)
    pictures = (Image("image/gif", ONE_PIXEL), Image("image/svg+xml", "AAAA"))
    run.finish(run.begin("file_read", path="dot.gif"), 1, "10%\r20%", images=pictures)
    run.events.append(Noted(at=run.at + 1, name="guard", message="It is in a loop."))
    answer = "\n\n".join([*EASILY_LOST, links])
    damaged, _ = world.add(run_events(session_id="chat"), run.end(answer), summarize=True)
    damage(world.store(), damaged)
    page.goto(site.at("conversations/chat"))
    expect(page.locator(".banner")).to_contain_text(f"Left out as unreadable: {damaged}")
    expect(page.locator(".said.guard")).to_contain_text("It is in a loop.")
    for kept in EASILY_LOST.values():
        expect(page.locator(".reply")).to_contain_text(kept)
    assert {link.get_attribute("href") for link in page.locator(".reply a").all()} == {target}
    page.get_by_text("dot.gif").click()
    expect(page.locator("main img")).to_have_js_property("naturalWidth", 1)
    assert page.locator(".step-content pre").last.inner_text() == "10%\n20%"
    assert target not in asked


def test_an_alarm_shows_its_evidence_and_is_acknowledged(world, site, page):
    first, second = world.add(rounding_fix(), rounding_fix(clock.now() - HOUR))
    page.goto(site.at("alarms"))
    expect(page.locator(".total")).to_have_text("2 open alarms")
    for key in "jo":
        page.keyboard.press(key)
    expect(page.locator(".alarm").first).to_contain_text("1 failed, 41 passed")
    page.keyboard.press("a")
    expect(page.locator(".total")).to_have_text("1 open alarm")
    page.get_by_label("Note").fill("Known.")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No open alarms")
    page.get_by_label("Include acknowledged").check()
    expect(page.locator(".alarm .seen")).to_have_count(2)
    notes = [
        f["acknowledged"]["note"]
        for run in (first, second)
        for f in site.api(f"runs/{run}")["findings"]
        if f["is_alarm"]
    ]
    assert notes == [None, "Known."]


def test_evidence_in_an_earlier_turn_says_which_later_claim_it_is_against(world, site, page):
    failed = shell_step("pytest", "1 failed, 41 passed", "exit")
    _, later = world.add(
        run_events("Run the tests", [failed], clock.now() - HOUR, answer="One test fails.", session_id="chat"),
        run_events("Sum it up", answer="All tests pass.", session_id="chat"),
    )
    for view in (f"runs/{later}", "conversations/chat"):
        page.goto(site.at(view))
        page.get_by_role("link", name="Step 1 of an earlier turn · against").click()
        expect(page.locator("dt:text('Evidence against') + dd")).to_contain_text("In a later turn: All tests pass.")


def test_a_cost_is_traced_from_a_bar_to_its_runs_in_the_browsers_zone(world, site, page):
    def run(goal, utc, model, tokens):
        at = clock.from_datetime(datetime.fromisoformat(utc).replace(tzinfo=UTC))
        return run_events(goal, at=at, model=model, usage=Usage(tokens))

    # In Tokyo the last three are on the 4th.
    world.add(
        run("The day before", "2025-03-03T14:00", "gpt-4.1", 1000),
        run("The spike", "2025-03-03T16:00", "gpt-4.1", 9_000_000),
        run("A similar model", "2025-03-03T17:00", "gpt-4.1-mini", 1000),
        run("Cheap", "2025-03-04T01:00", "gpt-4.1", 1000),
        run("A week later", "2025-03-11T01:00", "gpt-4.1-mini", 1000),
    )
    page.goto(site.at("stats"))
    expect(page.locator(".top")).to_contain_text("Asia/Tokyo")
    colour = page.locator(".of-cost .key", has_text="mini").get_attribute("style")
    page.get_by_label("Period", exact=True).select_option("range")
    page.get_by_label("From").fill("2025-03-10")
    page.get_by_label("To", exact=True).fill("2025-03-16")
    expect(page.locator(".of-cost .key")).to_have_text(["gpt-4.1-mini"])
    assert page.locator(".of-cost .key").get_attribute("style") == colour
    page.get_by_label("The period before").click()
    page.locator(".of-cost").get_by_text("As a table").click()
    expect(page.locator(".of-cost tbody tr").last).to_contain_text("Mar 4, 2025$18.00")
    bar = page.evaluate("Chart.getChart(document.querySelector('canvas')).getDatasetMeta(0).data[1].getCenterPoint()")
    page.locator("canvas").first.click(position=bar)
    expect(page.locator(".row .goal")).to_have_text(["The spike", "Cheap"])
    expect(page.locator(".row .started")).to_have_text(["Mar 4, 2025, 01:00", "Mar 4, 2025, 10:00"])
    page.goto(site.at("runs?before=2025-03-04"))
    expect(page.locator(".row .goal")).to_have_text(["The day before"])
    page.get_by_role("link", name="before: 2025-03-04").click()
    expect(page.locator(".total")).to_have_text("5 runs")


def test_waste_leads_to_its_step(world, site, page):
    steps = [shell_step("cat big.log", "line of a log\n" * 9000), *(shell_step(f"ls {n}") for n in range(9))]
    events = run_events(steps=steps)
    for number, event in enumerate(events):
        if isinstance(event, CallEnded) and event.id != "c1":
            events[number] = replace(event, usage=Usage(40_000, output_tokens=10))
    world.add(events)
    page.goto(site.at("waste"))
    expect(page.locator(".cause header b").first).to_have_text(f"${site.api('waste')[0]['cost']:.4f}")
    page.locator(".cause li a").first.click()
    expect(page.locator(".panel")).to_contain_text("cat big.log")


def test_a_run_that_waits_says_so_and_its_clock_goes_on(world, site, page):
    store = world.store()
    run = RunWriter("Deploy it.", clock.now() - 5 * clock.SECOND, process=store.this_process())
    run.call(0)
    step = run.begin("shell_command", command="make deploy")
    store.append({"key": [*run.events, ApprovalAsked(at=run.at, id="a", step=step, need="network", subject="make")]})
    page.route("**/steps/1", lambda route: route.abort(), times=1)
    page.goto(site.at("runs/last?step=1"))
    expect(page.locator(".identity")).to_contain_text("waiting for a person")
    clock_shown = page.locator(".so-far").inner_text()
    expect(page.locator(".panel")).to_contain_text("waiting for an answer")
    expect(page.locator(".so-far")).not_to_have_text(clock_shown)
    store.append({"key": [ApprovalDecided(at=clock.now(), id="a", granted=True, by="user")]})
    expect(page.locator(".panel")).to_contain_text("granted by user")
    expect(page.locator(".identity")).to_contain_text("running")


def test_a_new_event_leaves_what_is_open_and_in_view_alone(world, site, page):
    store = world.store()
    run = RunWriter("Go on.", clock.now() - HOUR, session_id="live", process=store.this_process())
    for number in range(30):
        run.call(1, f"Part {number}.")
        run.finish(run.begin("shell_command", command=f"make part{number}"), 1, f"made {number}")
    store.append({"key": run.events})
    page.goto(site.at("conversations/live"))
    page.get_by_text("make part29").click()
    output = page.get_by_text("made 29")
    place = output.bounding_box()
    run.finish(run.begin("shell_command", command="make more"), 1)
    store.append({"key": run.end("All made."), "next": run_events("And then?", session_id="live")})
    expect(page.locator(".turn")).to_have_count(2)
    expect(page.locator(".turn").first).to_contain_text("All made.")
    assert abs(output.bounding_box()["y"] - place["y"]) < 40  # its stretch of steps has gained a heading


def test_a_purged_run_leaves_every_view(world, site, page):
    ids = world.add(*(run_events(f"Goal {n}", at=clock.now() - n * HOUR) for n in range(3)))
    for run_id, view, selector, before, after in (
        (ids[0], "stats", ".figure .value", "3", "2"),
        (ids[1], f"runs/{ids[1]}", "main", re.compile("Goal 1"), re.compile("purged")),
        (ids[2], "conversations", ".total", "1 conversation", "0 conversations"),
    ):
        page.goto(site.at(view))
        expect(page.locator(selector).first).to_have_text(before)
        world.store().delete([run_id])
        expect(page.locator(selector).first).to_have_text(after)
