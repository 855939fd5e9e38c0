"""The page, in a real Chromium."""

import re
import signal

import pytest
from playwright.sync_api import expect

from blueclaw.record import clock
from blueclaw.record.events import Noted
from blueclaw.store import tokens
from blueclaw.views import text
from tests.support.helpers import QUICK_MODEL, eventually
from tests.support.model_server import sh
from tests.support.records import run_events, shell_step
from tests.web.browsing import Site
from tests.web.sample import GOAL, everyday_runs, rounding_fix

MARKUP = '</script><img src=x onerror="alert(1)"><b id="made">\u202e\x1b[2J'
SHOWN = MARKUP.replace("\u202e", "\\u202e").replace("\x1b", "\\x1b")
# Each match of a search, and whether it is in view.
MARKED = """[...CSS.highlights.get("match")].map(range => {
    const { top } = range.getBoundingClientRect();
    return [String(range), top > 0 && top < innerHeight];
})"""


def link(page, name):
    return page.get_by_role("link", name=name).first


def test_signing_in_and_out(world, page):
    site = Site(world.spawn("trace", "ui", "--port", 0, "--no-open"))
    _, sender = tokens.create(world.store().db, "sender", ["ingest"], None, "me")
    page.goto(site.url)
    # The form itself speaks of "the role read", so only the refusal's own words show that it has come.
    tries = (
        ("wröng", "did not accept"),
        (sender, "needs a token with the role read"),
        (f" {site.token} ", "No runs yet"),
    )
    for token, said in tries:
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(said)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(site.at("stats?since=7d"))
    expect(page.locator("main")).to_contain_text("No runs match")
    assert page.url == f"{site.url}/#/stats?since=7d"
    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    assert ([entry for entry in history if site.token in entry["url"]], page.context.cookies()) == ([], [])
    for view, said in (("runs/nothing", "No run has the id"), ("nowhere", "no such page"), ("runs?since=soon", "soon")):
        page.goto(f"{site.url}/#/{view}")
        expect(page.locator("main")).to_contain_text(said)
    page.goto(f"{site.url}/#/runs?token=stale")
    expect(page.locator("main")).to_contain_text("No runs yet")
    for sent, shown in ((signal.SIGSTOP, "Offline"), (signal.SIGCONT, "Live"), (signal.SIGKILL, "Offline")):
        site.process.send_signal(sent)
        expect(page.locator(".connection")).to_have_text(shown)


def test_filters_live_in_the_url_and_a_search_leads_to_its_step(world, site, page):
    world.add(rounding_fix(), *everyday_runs(40))
    page.goto(site.at("runs"))
    expect(page.locator(".total")).to_have_text("41 runs")
    page.keyboard.press("/")
    page.keyboard.type("half_even")
    page.get_by_label("Status").select_option("success")
    expect(page.locator(".total")).to_have_text("1 run")
    assert page.url.endswith("#/runs?text=half_even&status=success")
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("half_even")
    link(page, GOAL).click()
    expect(page.locator(".panel")).to_contain_text("test_refund_rounds_half_even")
    assert page.evaluate(MARKED) == [["half_even", True]]
    page.go_back()
    page.get_by_label("Status").select_option("crashed")
    link(page, "Clear filters").click()
    expect(page.locator(".total")).to_have_text("41 runs")
    link(page, "Cost").click()
    dearest = max(run["total_cost"] for run in site.api("runs", limit=99))
    expect(page.locator(".row .cost").first).to_have_text(f"${dearest:.4f}")
    page.get_by_label("Project").select_option(label="shop")
    expect(page.locator(".total")).to_have_text(f"{site.api('count', project='shop')['runs']} runs")


def test_a_search_is_found_deep_in_a_long_output(world, site, page):
    output = "no luck\n" * 9000 + "\x1b[31mno such\x1b[0m file\n" + "more\n" * 99
    world.add(run_events(steps=[shell_step("make", output)]))
    page.goto(site.at("runs/last?step=1&q=no such file"))
    expect(page.locator(".panel .coloured")).to_have_text("no such")
    assert page.evaluate(MARKED) == [["no such file", True]]


def test_a_long_list_scrolls_to_its_end_and_keeps_its_place_as_runs_arrive(world, site, page):
    start = clock.now() - clock.DAY
    world.add(*(run_events(f"goal {n}.", at=start + n * clock.SECOND) for n in range(600)))
    page.goto(site.at("runs"))
    expect(page.locator(".row").first).to_contain_text("goal 599.")
    world.add(run_events("just now"))
    expect(page.locator(".row").first).to_contain_text("just now")
    page.keyboard.press("j")
    page.keyboard.press("End")
    expect(page.locator(":focus")).to_contain_text("goal 0.")
    assert page.locator(".row").count() < 50
    page.mouse.wheel(0, -54 * 300)
    expect(link(page, "goal 305.")).to_be_in_viewport()
    place = link(page, "goal 305.").bounding_box()
    world.add(run_events("newer"), run_events("newest"), run_events("imported", at=start - clock.DAY))
    expect(page.locator(".total")).to_have_text("604 runs")
    assert link(page, "goal 305.").bounding_box() == place
    link(page, "goal 305.").click()
    expect(page.locator("h1")).to_have_text("goal 305.")
    page.go_back()
    expect(link(page, "goal 305.")).to_be_in_viewport()
    page.reload()
    expect(link(page, "goal 305.")).to_be_in_viewport()
    page.keyboard.press("/")
    expect(page.get_by_label("Search")).to_be_in_viewport()


def look_through_a_run(page):
    panel = page.locator(".panel")
    page.locator(".audit li", has_text="contradicted").get_by_role("link", name="Step 7").click()
    expect(panel).to_contain_text("1 failed, 41 passed")
    expect(panel).to_contain_text("Evidence against")
    page.go_back()
    expect(panel).to_be_hidden()
    page.go_forward()
    expect(panel).to_contain_text("1 failed, 41 passed")
    for _ in range(5):
        page.keyboard.press("k")
    expect(panel.locator(".files .added")).to_contain_text("ROUND_HALF_UP")
    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()
    expect(page.locator(":focus")).to_contain_text("file_edit")
    page.get_by_label("Subagent of step 2").click()
    expect(page.locator(".row")).to_have_count(13)
    page.get_by_label("Failed only").check()
    expect(page.locator(".row")).to_have_text([re.compile("529: overloaded"), re.compile("pytest -q")])
    page.locator(".tabs").get_by_text("Changes").click()
    expect(page.locator(".file summary")).to_have_text("totals.pybillingchanged+1−1")
    expect(page.locator(".file .removed")).to_have_text("    return round(sum(lines), 2)")
    page.locator(".tabs").get_by_text("Conversation").click()
    expect(page.locator(".said").nth(2)).to_have_text("Sums are floats. I'll move them to Decimal.")
    link(page, "Model calls").click()
    page.locator(".row").first.click()
    expect(panel).to_contain_text("Floats are the likely cause.")


def test_a_run(world, site, page):
    world.add(rounding_fix())
    page.goto(site.at("runs/last"))
    look_through_a_run(page)
    run = site.api("runs/last")
    expect(page.locator(".row .cost")).to_have_text([text.money(call["cost"]) for call in run["model_calls"]])
    expect(page.locator(".figure .value").nth(2)).to_have_text(text.money(run["total_cost"]))
    page.get_by_text("What the model was sent").click()
    expect(page.locator(".panel")).to_contain_text("Be exact.")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    assert download.value.path().read_text() == world.cli("trace", "export", "last", "-f", "html").stdout


def test_an_exported_file_works_alone(world, page):
    world.add(rounding_fix())
    world.cli("trace", "export", "last", "-o", "run.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((world.project / "run.html").as_uri())
    look_through_a_run(page)
    assert asked == [(world.project / "run.html").as_uri()]
    assert page.evaluate("getComputedStyle(document.querySelector('.row')).position") == "absolute"


def test_a_long_run_grows_while_it_is_open(world, site, page):
    *begun, ended = run_events(steps=[shell_step(f"echo {n}", f"said {n}.") for n in range(1, 1001)])
    world.store().append({"key": begun[:-3]})
    page.goto(site.at("runs/last?step=1000"))
    expect(page.locator(".panel")).to_contain_text("No output yet")
    expect(page.locator(".row [aria-current]")).to_be_in_viewport()
    assert page.locator(".row").count() < 70
    world.store().append({"key": [*begun, ended]})
    expect(page.locator(".panel")).to_contain_text("said 1000.")
    page.get_by_label("Zoom to rows in view").uncheck()
    track, bar = (page.locator(f"[aria-current] {part}").bounding_box() for part in (".track", ".bar"))
    assert (bar["x"] - track["x"]) / track["width"] == pytest.approx(1, abs=0.03)
    expect(page.locator(".identity")).to_contain_text("success")


def test_a_step_opens_whole_and_exact(world, site, page):
    world.add(run_events(steps=[("lookup", {"order": 1234567890123456789}, "line\n" * 12_000 + "the end")]))
    page.goto(site.at("runs/last?step=1"))
    page.get_by_role("button", name="Show all 60,007 characters").click()
    expect(page.locator(".panel pre")).to_have_text(["1234567890123456789", re.compile("the end$")])


def test_compare_and_stats(world, site, page):
    world.add(rounding_fix(), rounding_fix(clock.now(), fixed=True), *everyday_runs(40))
    page.goto(site.at("runs/last"))
    page.locator(".actions").get_by_text("Compare").click()
    page.get_by_label("Search").fill("rounding")
    expect(page.locator(".total")).to_have_text("2 runs")
    page.locator(".row", has_text="contradicted").click()
    first = page.locator(".pair", has_text="first difference")
    expect(first.locator("pre")).to_have_text([re.compile("HALF_EVEN"), re.compile("HALF_UP")])
    link(page, "Swap").click()
    expect(first.locator("pre").first).to_contain_text("HALF_UP")
    link(page, "Change").click()
    expect(page.get_by_label("Search")).to_have_value("rounding")
    link(page, "Stats").click()
    stats = site.api("stats", by="day", zone="Asia/Tokyo")
    expect(page.locator(".figure .value").nth(1)).to_have_text(text.money(stats["total_cost"]))
    drawn = (
        "[...document.querySelectorAll('canvas')].map(c => Chart.getChart(c).data.datasets.flatMap(set => set.data))"
    )
    cost, runs, durations, cache, routes = ([value for value in chart if value] for chart in page.evaluate(drawn))
    assert (sum(cost), sum(runs), sum(durations)) == (pytest.approx(stats["total_cost"]), 42, 42)
    assert cache == [day["cache_hit_rate"] for day in stats["groups"]]
    assert sum(routes) == stats["routes"]["fallback"] + stats["routes"]["error"]
    link(page, "task").click()
    expect(page.locator(".total")).to_have_text("2 runs")


def test_a_long_comparison_opens_its_lines_and_keeps_its_place(world, site, page):
    def side(name):
        return run_events(
            steps=[shell_step("make", "\n".join(f"{name} {n}.{m}" for m in range(20))) for n in range(80)]
        )

    a, b = world.add(side("old"), side("new"))
    page.goto(site.at(f"compare?a={a}&b={b}"))
    page.locator(".pair").nth(59).scroll_into_view_if_needed()
    late = page.locator(".pair", has_text="new 70.0")
    late.get_by_role("button", name="Show 28 more lines").click()
    expect(late).to_contain_text("new 70.19")
    place = late.bounding_box()["y"]
    for leave in (
        lambda: (late.locator("a").first.dispatch_event("click"), page.wait_for_selector(".panel"), page.go_back()),
        page.reload,
    ):
        leave()
        expect(late).to_contain_text("new 70.19")
        eventually(lambda: abs(late.bounding_box()["y"] - place) < 2)


def test_now_follows_a_conversation_to_its_death(world, site, page):
    page.goto(site.at("now"))
    expect(page.locator("main")).to_contain_text("No agent is running")
    world.server.play(sh("sleep 30"))
    agent = world.spawn("run", "-m", QUICK_MODEL, "Deploy it.")
    expect(page.locator(".session")).to_contain_text(re.compile("working.*sleep 30"))
    page.locator(".session").click()
    expect(page.locator(".row")).to_contain_text("Deploy it.")
    page.go_back()
    agent.kill()
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".session")).to_have_count(0)


def test_recorded_text_stays_text_and_fits_a_phone(world, site, page):
    wide = MARKUP + "w" * 300
    events = run_events(wide, [(wide, {wide: wide}, wide, "exit")], model=wide, answer=wide, project=wide, source=wide)
    note = Noted(at=events[0].at, name=wide, message=wide, attributes={wide: wide})
    other, _ = world.add(rounding_fix(), [*events, note])
    world.cli("trace", "export", "last", "-o", "run.html")
    page.set_viewport_size({"width": 360, "height": 740})
    views = [
        "conversations",
        f"conversations/{events[0].session_id}",
        "runs",
        "stats",
        f"compare?a={other}&b=last",
        "runs/last",
        "runs/last?step=1",
        "runs/last?call=1",
    ]
    views += [f"runs/last?tab={tab}" for tab in ("conversation", "calls", "details")]
    for address in [*map(site.at, views), (world.project / "run.html").as_uri() + "#/?step=1"]:
        page.goto(address)
        page.wait_for_selector("[aria-busy=true], .loading", state="detached")
        expect(page.locator("main")).to_contain_text(SHOWN)
        assert page.locator("main img, #made, [role=alert]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address


def test_figures_read_as_in_the_terminal(site, page):
    page.goto(site.link)
    samples = {
        "money": [None, 0, 1e-6, 0.01234, 9.99, 10, 1234.567],
        "duration": [None, 0, 999.4, 999.6, 59_400, 59_600, 3_599_000, 3_600_000, 90_061_000],
        "brief": [None, 0, 9999, 10_000, 1_234_567, 5e9],
        "percent": [None, 0, 0.0123, 0.1, 0.996, 1],
    }
    for name, values in samples.items():
        script = f"async values => {{ const {{ {name} }} = await import('./static/format.js'); return values.map(v => {name}(v)) }}"
        assert page.evaluate(script, values) == [getattr(text, name)(value) for value in values]
