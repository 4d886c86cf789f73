"""Fills a broker with one of everything, and visits every page and dialog of the console."""

import re

from playwright.sync_api import expect

from tests.http.rest import PASSWORD

MARKUP = "<img src=x onerror=alert(1)>"
# The names in a page's address. `furnish` makes these.
NAMES = {"queue": "dead", "topic": "events", "group": "billing", "exchange": "shop", "user": "ann"}
OTHER_NAME = "sample"
QUERIES = {"route": "?subject=orders/eu", "tail": "?pattern=orders/*"}
OPENS_DIALOG = re.compile(r"^(New (?!access)|Edit$|Purge|Redrive|Reset|Set password|Add a )")
_COUNT_CALLS = """() => {
  const fetch = window.fetch;
  window.calls = 0;
  window.fetch = (...given) => (calls++, fetch(...given).finally(() => calls--));
}"""
_IDLE = """async () => {
  for (let quiet = 0; quiet < 3; quiet = calls ? 0 : quiet + 1) {
    await new Promise((resume) => setTimeout(resume, 20));
  }
}"""


def furnish(api):
    api.put(f"/v1/roles/{OTHER_NAME}", read=["plant/%c/>"], describe=[">"])
    other = {"shop": {"read": ["carts/>"], "permissions": {"write": "^cart"}}}
    api.put("/v1/namespaces/shop", max_queues=10, description=MARKUP)
    api.put("/v1/users/ann", password=PASSWORD, read=[MARKUP], roles=[OTHER_NAME], namespaces=other)
    api.post("/v1/users/ann/keys")
    api.put("/v1/quotas", client_id=MARKUP, publish_bytes_per_second=1 << 20)
    api.post("/v1/acls", principal="User:ann", resource_type="topic", name="*", operation="read")
    api.put(f"/v1/policies/{OTHER_NAME}", pattern="^dead", definition={"max-length": 100_000})
    dying = {"dead_message_queue": "dead", "respect_dmq_eligible": False}
    orders = api.put("/v1/queues/orders", subscriptions=["orders/>", "plant/#"], **dying)
    api.put("/v1/queues/full", subscriptions=["orders/*"], max_messages=0)
    api.put("/v1/queues/picky", subscriptions=["orders/>", "!orders/eu"])
    api.send(orders, MARKUP, '{"id": 7}', "\b\x01\x10\x02", key="k", headers={MARKUP: MARKUP})
    api.ack(orders, api.receive(orders), outcome="reject")
    api.send("/v1/queues/dead", "later", headers={"x-delay": 3_600_000})
    api.put(f"{api.put('/v1/topics/events')}/groups/billing", **dying)
    api.send("/v1/topics/events", *[MARKUP] * 6)
    api.put("/v1/exchanges/shop", type="topic")
    api.post("/v1/exchanges/shop/bindings", name="dead", pattern=MARKUP)
    api.publish("office/door", MARKUP, retain=True)


def stops(console):
    """Yield a name for each page, tab and dialog, while it is on show. The console lists them."""
    page = console.page
    patterns = page.evaluate("import('./app/pages.js').then(({ PAGES }) => Object.keys(PAGES))")
    page.evaluate(_COUNT_CALLS)
    opened = set()
    for pattern in patterns:
        parts = [each for each in pattern.split("/") if not each.endswith("?")]
        path = "/".join(NAMES.get(it[1:], OTHER_NAME) if it.startswith(":") else it for it in parts)
        _go(page, f"#/{path}{QUERIES.get(path, '')}")
        tabs = page.locator(".tabs a").evaluate_all("tabs => tabs.map((tab) => tab.hash)")
        for address in tabs or [None]:
            if address:
                _go(page, address)
            name = address[2:] if address else path or "overview"
            yield name
            yield from (f"{name}: {each}" for each in _dialogs(console, path, opened))


def _go(page, address):
    page.evaluate("address => { location.hash = address }", address)
    page.evaluate(_IDLE)


def _dialogs(console, path, opened):
    main = console.main
    labels = filter(OPENS_DIALOG.match, main.locator("button.button").all_inner_texts())
    buttons = {label: main.locator("button.button", has_text=label) for label in labels}
    if main.locator("td.body button").count():
        buttons["a message"] = main.locator("td.body button")
    for label, button in buttons.items():
        if (path, label) not in opened:
            opened.add((path, label))
            button.first.dispatch_event("click")
            expect(console.dialog).to_be_visible()
            console.dialog.locator("details").evaluate_all("all => all.map((it) => it.open = true)")
            console.page.evaluate(_IDLE)
            yield label
            console.page.keyboard.press("Escape")
            expect(console.dialog).to_be_hidden()
