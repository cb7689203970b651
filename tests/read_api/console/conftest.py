import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from read_api.keys import console_link

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "the console's tests need Chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, stack):
    """Signed in. Any script error, breach of the page's policy or foreign request fails the test."""
    context = browser.new_context(
        base_url=stack.settings.api.url, timezone_id="Europe/Amsterdam", has_touch=True
    )
    page, faults, origin = context.new_page(), [], stack.settings.api.url
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(f"{origin}/") or faults.append(request.url))
    with stack.connect() as connection:
        page.goto(console_link(connection, stack.settings))
    expect(page.get_by_role("heading", name="Pipeline")).to_be_visible()
    yield page
    context.close()
    assert faults == []
