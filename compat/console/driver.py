"""Works the console as a person does: by the roles and labels that a screen reader announces."""

import json
import re
from urllib.request import Request, urlopen

from playwright.sync_api import expect

PATIENCE_MS = 30_000


class Console:
    """`faults` gathers script errors, policy violations, refusals and outside requests."""

    def __init__(self, page, broker):
        self.page = page
        self.broker = broker
        self.faults = []
        self.main = page.get_by_role("main")
        self.dialog = page.get_by_role("dialog")
        self.toast = page.locator("#toasts")
        self._excuses = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._logged)
        page.on("request", self._requested)

    def excuse(self, *failures):
        """Chromium logs each failed request as an error, also one that a test provokes."""
        self._excuses += map(str, failures)

    def _logged(self, entry):
        failed = entry.text.startswith("Failed to load resource")
        excused = failed and any(excuse in entry.text for excuse in self._excuses)
        if entry.type in ("error", "warning") and not excused:
            self.faults.append(f"{entry.text} {entry.location['url']}")

    def _requested(self, request):
        if not request.url.startswith((f"{self.broker.http_url}/", "data:")):
            self.faults.append(f"outside request to {request.url}")

    def rest(self, method, path, **body):
        data = None if method == "GET" else json.dumps(body).encode()
        request = Request(f"{self.broker.http_url}/v1/{path}", data, method=method)
        with urlopen(request, timeout=PATIENCE_MS / 1000) as response:
            return json.loads(response.read() or "null")

    def open(self, address=""):
        self.page.goto(f"{self.broker.http_url}/#/{address}")

    def follow(self, name):
        """Follow a link of the page itself."""
        self.main.get_by_role("link", name=name, exact=True).click()

    def press(self, name):
        self._front().get_by_role("button", name=name, exact=True).click()

    def field(self, label):
        return self._front().get_by_label(label, exact=True)

    def fill(self, values):
        """Fill in fields by their labels, unfolding their sections."""
        for label, value in values.items():
            field = self.field(label)
            tag, folded = field.evaluate(
                "field => [field.tagName, !!field.closest('details:not([open])')]"
            )
            if folded:
                field.locator("xpath=ancestor::details/summary").click()
            if isinstance(value, bool):
                field.set_checked(value)
            elif tag == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)

    def complete(self, opener, values, action):
        """Open a dialog, fill it in, and see it accepted."""
        self.press(opener)
        expect(self.dialog).to_be_visible()
        self.fill(values)
        self.press(action)
        expect(self.dialog).to_be_hidden()

    def rows(self, table):
        return self.page.get_by_role("table", name=table).locator("tbody tr")

    def column(self, table, number):
        return self.rows(table).locator(f"td:nth-child({number})")

    def fact(self, label):
        """The value that stands beside or under a label."""
        term = self.page.locator("dt", has_text=re.compile(f"^{re.escape(label)}$"))
        return term.locator("+ dd")

    def expect_error(self, label, pattern):
        expect(self.field(label)).to_have_accessible_description(re.compile(pattern))
        expect(self.field(label)).to_have_attribute("aria-invalid", "true")

    def _front(self):
        return self.dialog if self.dialog.count() else self.page
