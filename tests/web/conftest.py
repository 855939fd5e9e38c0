import pytest

from tests.web.browsing import CHROMIUM, chromium, served


@pytest.fixture
def site(world):
    with served(world.store()) as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed, so the page's tests do not run")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A test fails if its page throws, breaks its own policy, or asks for anything from another place.

    The browser is in another time zone than the server.
    """
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    faults = []
    options = {"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce", "timezone_id": "Asia/Tokyo"}
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on(
            "console",
            lambda said: said.type == "error" and "Failed to load" not in said.text and faults.append(said.text),
        )
        page.on(
            "request",
            lambda sent: sent.url.startswith(("http://127.0.0.1:", "file:", "blob:")) or faults.append(sent.url),
        )
        yield page
    assert faults == []
