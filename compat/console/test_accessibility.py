"""axe-core on every page and dialog: wide and light, then dark at a phone's width."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from compat import toolchains
from compat.console import tour

pytestmark = pytest.mark.extended

WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 700}
LOOKS = {"runOnly": ["color-contrast", "scrollable-region-focusable", "link-in-text-block"]}
# The frame around the pages is the same for all, so only the login and the overview check it.
SERIOUS = """async (options) => {
  const page = location.hash.length > 2 ? document.querySelector("main") : document;
  const part = document.querySelector("dialog") ?? page;
  const quickly = { resultTypes: ["violations"], preload: false };
  const { violations } = await axe.run(part, { ...options, ...quickly });
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  const faults = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 150)}`);
  if (document.documentElement.scrollWidth > innerWidth) faults.push("wider than the window");
  if (document.querySelector("img[src=x]")) faults.push("text became markup");
  return faults;
}"""


def violations(page):
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    found = page.evaluate(SERIOUS, LOOKS)
    page.set_viewport_size(WIDE)
    page.emulate_media(color_scheme="light")
    return found + page.evaluate(SERIOUS, {})


@pytest.mark.timeout(900)
def test_no_page_has_a_serious_violation(admins_console):
    console, page = admins_console, admins_console.page
    axe = toolchains.npm(Path(__file__).parent / "axe") / "node_modules/axe-core/axe.min.js"
    tour.furnish(console.api)
    console.open()
    expect(console.field("User")).to_be_visible()
    page.evaluate(axe.read_text())
    found = {"login": violations(page)}
    console.log_in("admin")
    expect(console.fact("Alarms")).to_be_visible()

    found |= {stop: violations(page) for stop in tour.stops(console)}

    assert {"queues/dead/messages: a message", "topics/events/routes", "nodes"} <= found.keys()
    assert {stop: faults for stop, faults in found.items() if faults} == {}
