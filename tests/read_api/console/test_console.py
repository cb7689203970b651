"""The console in real Chromium, on a running stack."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.reading import send, unique

HTML = '<img src="x" onerror="document.title=1"><b>bold</b>'
NOW = datetime.now(ZoneInfo("Europe/Amsterdam"))
THEN = (NOW - timedelta(days=2)).replace(hour=3, minute=40, second=0, microsecond=0)
WALL_CLOCK = f"{THEN:%Y-%m-%d %H:%M}"


@pytest.fixture(scope="module")
def pump(stack):
    name, site = unique("console"), unique("site")
    login = stack.add_device(name, "--label", f"site={site}", "--publish", f"vendor/{name}/#")
    levels = [{"type": "level", "value": n, "timestamp": THEN.timestamp() + n} for n in range(-1500, 1501, 2)]
    send(
        stack,
        login,
        levels[:1000],
        levels[1000:],
        {"type": HTML, "value": HTML, "timestamp": THEN.isoformat()},
    )
    return login | {"label": f"site={site}"}


def test_the_link_signs_in_and_a_revoked_key_signs_out(page, stack):
    assert "key=" not in page.url
    stack.cli("key", "revoke", stack.value("SELECT name FROM api.keys ORDER BY added_at DESC"))
    expect(page.get_by_role("alert")).to_contain_text("revoked")

    page.get_by_label("Or paste a key").fill(stack.json("key", "link")["link"])
    page.get_by_role("button", name="Sign in").click()

    expect(page.get_by_role("heading", name="Pipeline")).to_be_visible()


def test_lag_rises_while_the_writers_are_stopped_and_returns_to_zero(page, stack, pump):
    lag = page.locator("[data-signal=Lag] .figure")
    expect(lag).to_have_text("0")
    with stack.held("writer"):
        send(stack, pump, *[{"type": "late", "value": 1}] * 25, wait=False)
        stack.wait_until(lambda: lag.inner_text().isdigit() and int(lag.inner_text()) >= 25)
    expect(lag).to_have_text("0")
    expect(page.locator("[data-signal='Rows per minute'] .figure")).to_have_text(re.compile("^[1-9]"))


def test_from_the_fleet_to_a_time_to_the_raw_message_behind_a_point(page, pump):
    page.get_by_role("link", name="Fleet").click()
    page.get_by_label("Search devices").fill("no such device")
    expect(page.get_by_text("No device matches")).to_be_visible()
    page.get_by_label("Search devices").fill(pump["label"])
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=pump["device"]).click()

    page.get_by_label("Time to jump to").fill(WALL_CLOCK)
    page.get_by_role("button", name="Jump to time").click()
    chart = page.get_by_role("group", name="level", exact=True)
    expect(chart).to_have_attribute("data-points", "360")  # Half an hour of 900 readings, in buckets of 5 s.
    chart.scroll_into_view_if_needed()
    mark = chart.locator(".mark").bounding_box()
    x, y = mark["x"] + mark["width"] / 2, mark["y"] + 50
    page.mouse.move(x - 12, y)
    page.mouse.down()
    page.mouse.move(x + 12, y, steps=2)
    page.mouse.up()
    expect(chart).to_have_attribute("data-points", re.compile(r"^\d\d$"))
    page.mouse.move(x, y)
    expect(chart.get_by_role("status")).to_contain_text(re.compile(f"{THEN:%Y-%m-%d} 03:(39:5|40:0)"))
    page.mouse.click(x, y)

    expect(page.get_by_role("dialog")).to_contain_text(f"devices/{pump['device']}/telemetry")
    expect(page.locator(".payload")).to_contain_text(f'"value": 0, "timestamp": {THEN.timestamp()}')
    page.go_back()
    expect(chart).to_have_attribute("data-points", "360")


def test_html_from_a_device_stays_text(page, pump):
    page.goto(f"/#/device?name={pump['device']}&at={THEN.astimezone(UTC):%FT%TZ}")
    expect(page.get_by_role("heading", name=HTML)).to_be_visible()
    chart = page.get_by_role("group", name=HTML)
    expect(chart).to_have_attribute("data-points", "1")
    chart.press("ArrowLeft")
    expect(chart.get_by_role("status")).to_contain_text(HTML)
    chart.press("Enter")

    expect(page.locator(".payload")).to_contain_text("<b>bold</b>")
    assert page.locator("main img, main b, dialog img, dialog b").count() == 0
    policy = page.request.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_one_form_says_what_a_site_did_and_refuses_a_time_that_happens_twice(page, pump):
    page.get_by_role("link", name="Ask").click()
    page.get_by_label("Label or device").fill(pump["label"])
    page.get_by_label("Date and time").fill(WALL_CLOCK)
    page.get_by_role("button", name="Ask").click()

    standing = page.get_by_role("region", name=f"As things stood at {WALL_CLOCK}:00 Europe/Amsterdam")
    expect(standing.locator("tbody tr")).to_have_count(2)
    assert set(standing.locator("td:last-child").all_inner_texts()) == {"0", HTML}
    readings = page.get_by_role("region", name="Every reading within 5m")
    expect(readings.locator("tbody tr").first).to_contain_text("03:35:00")
    readings.get_by_role("button", name="Show more").click()
    expect(readings.locator("tbody tr")).to_have_count(200)

    page.get_by_label("Date and time").fill("2026-10-25 02:30")
    page.get_by_role("button", name="Ask").click()
    expect(page.get_by_role("alert")).to_contain_text("happens twice")


def test_the_commands_shown_for_problems_run_and_fix_them(page, stack, pump):
    def run_commands(problem):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        expect(problem).to_be_visible()
        for command in problem.locator(".command code").all_inner_texts():
            options = {"cwd": stack.folder, "env": os.environ | {"PATH": path}, "capture_output": True}
            done = subprocess.run(["bash", "-c", command], **options)
            assert done.returncode == 0, (command, done.stderr)

    send(stack, pump, {"watts": 5.5}, topic=f"vendor/{pump['device']}/it's <b>$HOME")
    send(stack, pump, {"type": "t", "value": 1, "timestamp": HTML})
    page.get_by_role("link", name="Problems").click()
    unmapped = page.get_by_role("article").filter(has_text="vendor/+/it's <b>$HOME")
    dead = page.get_by_role("article").filter(has_text="<img")

    run_commands(dead)
    run_commands(unmapped)

    page.reload()
    expect(page.get_by_role("region", name="Unmapped topics")).to_be_visible()
    expect(unmapped).to_have_count(0)
    page.goto(f"/#/device?name={pump['device']}")
    expect(page.get_by_role("group", name="watts")).to_have_attribute("data-points", "1")


def test_no_page_is_wider_than_a_phone(page, stack, pump):
    stack.cli("device", "add", "phone-unheard", "phone-revoked")  # So that the fleet shows every filter.
    stack.cli("device", "revoke", "phone-revoked")
    page.set_viewport_size({"width": 360, "height": 700})
    ask = f"ask?who={pump['device']}&at={WALL_CLOCK}"
    for address in ("fleet", "", f"device?name={pump['device']}", ask, "problems"):
        page.goto(f"/#/{address}")
        expect(page.locator("main .card").first).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, address


def test_a_tap_on_a_point_opens_its_message(page, pump):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/#/device?name={pump['device']}&at={THEN.astimezone(UTC):%FT%TZ}")
    chart = page.get_by_role("group", name=HTML)
    expect(chart).to_have_attribute("data-points", "1")
    chart.tap(position={"x": 3, "y": 190})
    expect(page.locator(".payload")).to_contain_text("<b>bold</b>")


def test_the_theme_follows_the_system_until_it_is_switched(page):
    body = page.locator("body")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(13, 17, 24)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(body).to_have_css("background-color", "rgb(245, 247, 250)")


def test_when_the_api_goes_away_no_old_figure_stays_and_the_page_recovers(page):
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator(".figure")).to_have_count(0)
    page.context.set_offline(False)
    expect(page.locator(".figure")).to_have_count(4)
