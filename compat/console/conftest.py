"""Chromium, and a console in it that must log no error and ask nothing of other hosts."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from compat.console.driver import PATIENCE_MS, Console
from tests.http.rest import PASSWORD, Rest, basic

QUIET = ["--disable-gpu", "--disable-quic"]  # Playwright turns off background networking itself


# Playwright keeps an event loop running in this thread, which must end before any asyncio test.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """`visit(broker)` gives a `Console` in a fresh browser profile."""
    consoles = []

    def start(broker, api=None, driver=Console, **options):
        consoles.append(driver(browser.new_page(**options), broker, api))
        return consoles[-1]

    yield start
    for console in consoles:
        console.page.context.close()
    assert [fault for console in consoles for fault in console.faults] == []


@pytest.fixture
def console(launch, visit):
    return visit(launch())


@pytest.fixture
def admins_console(launch, visit):
    """The console of a broker that has users, not yet logged in. Its `rest` is the admin's."""
    broker = launch("--memory", "--admin-password", PASSWORD)
    console = visit(broker, Rest(broker.http_url, basic("admin")))
    console.excuse(401)
    return console
