import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from queuety.web import create_app

SAMPLES = Path(__file__).parents[2] / "definitions"
OFFLINE = ["--disable-background-networking", "--no-proxy-server"]
NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(missing):
    chromium = shutil.which("chromium") or missing("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE, NO_NAMES])


@pytest.fixture
def page(browser):
    """A script's error, or anything that the security policy blocks, fails the test."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_session_is_approved_and_a_failed_branch_is_retried(site, serve, page):
    site.q.apply(SAMPLES)
    http, status = serve(create_app(site.q, "open sesame")), page.locator("#status")
    with site.working():
        page.goto(str(http.base_url.join("/definitions/agent_session")))
        page.get_by_label("Token").fill("open sesame")
        press(page, "Sign in")
        page.get_by_label("thread_id").fill("42")
        press(page, "Dispatch")
        page.get_by_label("message", exact=True).fill("Find competitors, then compare prices")
        press(page, "Send user_message")
        expect(page.locator(".node.waiting")).to_have_attribute("data-node", "awaiting_review")

        press(page, "Send approve")
        expect(page.get_by_role("alert")).to_contain_text("said no")
        page.get_by_label("approved").check()
        press(page, "Send approve")
        expect(status).to_have_text("completed")
        assert site.q.status(page.url.rpartition("/")[2]).state["thread_id"] == 42

        site.q.wait(site.q.dispatch("gather"))
        page.get_by_role("link", name="Overview").click()
        page.locator("#failures").get_by_role("link", name="gather").click()
        page.get_by_role("link", name="Show the run").click()
        expect(page.locator(".traceback")).to_have_count(0)
        page.locator(".node.failed").click()
        expect(page.locator(".traceback")).to_contain_text("raise ConnectionError(reason)")
        site.mark("mended")
        press(page, "Retry")
        expect(status).to_have_text("completed")


def test_the_page_follows_a_run_and_keeps_what_is_typed(site, http, page):
    run = site.q.dispatch("review")
    page.goto(str(http.base_url.join(f"/runs/{run}")))
    field = page.get_by_label("by", exact=True)
    field.fill("half a nam")
    site.q.send(run, "cancel")
    expect(page.locator("#timeline")).to_contain_text("event taken")
    expect(field).to_have_value("half a nam")
    expect(field).to_be_focused()
    for button, status in (("Pause", "paused"), ("Resume", "waiting"), ("Cancel", "cancelled")):
        press(page, button)
        expect(page.locator("#status")).to_have_text(status)


def test_the_keyboard_steps_through_a_run_and_travels_in_time(site, http, page):
    run = site.finish("greet", {"name": "x"}).id
    page.goto(str(http.base_url.join(f"/runs/{run}")))
    for key in "jjjk":
        page.keyboard.press(key)
    expect(page.locator("#entry-2")).to_be_focused()
    expect(page.locator("#detail")).to_contain_text(re.compile("Step started.*greeting x", re.S))
    expect(page.locator(".diff .added")).to_have_text('greeting: "Hello x"')

    page.get_by_role("button", name="Rewind to here").press("Enter")
    expect(page.locator("#entry-3")).to_have_class("entry undone")
    page.locator("#entry-1").press("Enter")
    press(page, "Fork from here")
    expect(page.locator("#timeline")).to_contain_text("forked")
    assert run not in page.url
