"""Works the console as a person does: by the roles and labels that a screen reader announces."""

import re

from playwright.sync_api import expect

from tests.http.rest import PASSWORD, Rest

PATIENCE_MS = 30_000
MOST_TABS = 60
_KEY_TOWARDS = """control => {
  if (control === document.activeElement) return null;
  const place = document.activeElement.compareDocumentPosition(control);
  return place & Node.DOCUMENT_POSITION_FOLLOWING ? "Tab" : "Shift+Tab";
}"""


class Console:
    """`faults` gathers script errors, policy violations, refusals and outside requests."""

    def __init__(self, page, broker, api=None):
        """`api` is a REST client of the address that the browser is to use."""
        self.page = page
        self.api = api or Rest(broker.http_url)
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
        if not request.url.startswith((f"{self.api.url}/", "data:")):
            self.faults.append(f"outside request to {request.url}")

    def rest(self, method, path, **body):
        return self.api.ok(method, f"/v1/{path}", None if method == "GET" else body)

    def open(self, address=""):
        self.page.goto(f"{self.api.url}/#/{address}")

    def log_in(self, user, password=PASSWORD):
        self.fill({"User": user, "Password": password})
        self.press("Log in")

    def follow(self, name):
        """Follow a link of the page itself."""
        self._activate(self.main.get_by_role("link", name=name, exact=True))

    def press(self, name):
        self._activate(self.button(name))

    def button(self, name):
        return self._front().get_by_role("button", name=name, exact=True)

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
                self._activate(field.locator("xpath=ancestor::details/summary"))
            self._set(field, tag, value)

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
        return self.dialog.last if self.dialog.count() else self.page

    def _activate(self, control):
        control.click()

    def _set(self, field, tag, value):
        if isinstance(value, bool):
            field.set_checked(value)
        elif tag == "SELECT":
            field.select_option(label=value)
        else:
            field.fill(value)


class KeyboardConsole(Console):
    """Reaches every control by Tab, and works it by keys."""

    def _reach(self, control):
        expect(control).to_be_visible()
        for _ in range(MOST_TABS):
            key = control.evaluate(_KEY_TOWARDS)
            if key is None:
                return
            self.page.keyboard.press(key)
        raise AssertionError(f"the keyboard cannot reach {control}")

    def _activate(self, control):
        self._reach(control)
        self.page.keyboard.press("Enter")

    def _set(self, field, tag, value):
        self._reach(field)
        keyboard = self.page.keyboard
        if isinstance(value, bool):
            if field.is_checked() != value:
                keyboard.press("Space")
        elif tag == "SELECT":
            keyboard.type(value.split()[0])
            expect(field.locator("option:checked")).to_have_text(value)
        else:
            keyboard.press("Control+a")
            keyboard.type(value)
