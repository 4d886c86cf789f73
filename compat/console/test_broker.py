"""Logging in, users, namespaces, and what every page has in common."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.extended

PASSWORD = "Corréct-horse-1"


def log_in(console, user, password=PASSWORD):
    console.log_in(user, password)


@pytest.fixture
def guarded(launch, visit):
    console = visit(launch(env={"TRIWIRE_ADMIN_PASSWORD": PASSWORD}))
    console.excuse(401)
    return console


def test_a_login_leads_to_the_page_asked_for_and_lasts_until_logout(guarded):
    guarded.open("topics")
    log_in(guarded, "admin", "Wrong-horse-1")
    expect(guarded.page.get_by_role("alert")).to_contain_text(["password"])

    log_in(guarded, "admin")
    expect(guarded.main).to_contain_text("No topics yet")
    guarded.page.reload()
    expect(guarded.main).to_contain_text("No topics yet")
    assert PASSWORD not in guarded.page.evaluate("JSON.stringify(localStorage)")

    guarded.press("Log out")
    expect(guarded.field("User")).to_be_focused()
    assert guarded.page.evaluate("localStorage.length") == 0


def test_the_first_user_ends_open_access_and_gets_a_key_shown_once(console):
    console.excuse(400, 401)
    console.open("users")
    console.press("New user")
    console.fill({"Name": "root", "Password": "short"})
    console.press("Create")
    console.expect_error("Password", "A password must")
    console.fill({"Password": PASSWORD})
    console.press("Create")

    console.follow("root")
    console.press("New access key")
    expect(console.dialog).to_be_visible()
    key, secret = (console.fact(label).inner_text() for label in ("Access key", "Secret key"))
    console.press("Close")

    expect(console.column("Access keys", 1)).to_have_text([key])
    assert secret not in console.page.content()
    console.complete(f"Revoke {key}", {}, "Revoke key")
    expect(console.main).to_contain_text("No access keys")


def test_a_user_is_held_to_their_rights_and_put_out_when_deleted(guarded, visit):
    guarded.open("users")
    log_in(guarded, "admin")
    rights = {"Name": "ann", "Password": PASSWORD, "May manage": "ann*"}
    guarded.complete("New user", rights, "Create")
    ann = visit(guarded.broker)
    ann.excuse(401, 403)
    ann.open("queues")
    log_in(ann, "ann")

    ann.press("New queue")
    ann.fill({"Name": "payroll"})
    ann.press("Create")
    expect(ann.dialog.get_by_role("alert")).to_contain_text(["payroll"])
    ann.fill({"Name": "ann-jobs"})
    ann.press("Create")
    expect(ann.fact("Ready")).to_have_text("0")

    guarded.excuse(404)  # a poll may cross the deletion
    guarded.complete("Delete", {}, "Delete user")
    expect(ann.field("User")).to_be_visible()


def test_namespaces_have_quotas_and_are_switched_between(console):
    console.rest("PUT", "queues/at-home")
    console.open("namespaces")
    console.complete("New namespace", {"Name": "shop", "Most queues": "1"}, "Create")

    console.field("Namespace").focus()
    console.fill({"Namespace": "shop"})
    expect(console.rows("namespaces").last).to_contain_text("Current")
    expect(console.field("Namespace")).to_be_focused()
    console.page.get_by_role("link", name="Queues").click()
    expect(console.main).to_contain_text("No queues yet")
    console.complete("New queue", {"Name": "carts"}, "Create")
    assert console.rest("GET", "queues/carts?namespace=shop")["name"] == "carts"

    console.open("namespaces")
    console.complete("Edit shop", {"Most queues": "5"}, "Save")
    expect(console.column("namespaces", 2)).to_have_text(["1", "1 of 5"])
    console.complete("Delete shop", {"Type its name to confirm": "shop"}, "Delete namespace")
    expect(console.rows("namespaces")).to_have_count(1)


def test_every_page_fits_a_narrow_window_and_takes_the_focus(launch, visit):
    console = visit(launch(), viewport={"width": 360, "height": 700})
    console.rest("PUT", f"queues/{'q' * 255}")
    console.open("nowhere")
    links = console.page.locator(".sidebar nav a")
    expect(links.last).to_be_attached()

    for link in links.all():
        console.press("Menu")
        link.click()

        expect(link).to_have_attribute("aria-current", "page")
        expect(console.page.get_by_role("heading", level=1)).to_be_focused()
        expect(console.main.locator("table, .placeholder, form").first).to_be_visible()
        assert console.page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_page_says_when_the_broker_is_gone_and_recovers(console):
    console.excuse("net::")
    console.open("queues")
    expect(console.main).to_contain_text("No queues yet")

    console.broker.kill()
    expect(console.main.get_by_role("alert")).to_have_text("The broker cannot be reached.")
    console.broker.restart()

    expect(console.main.get_by_role("alert")).to_be_hidden()


def test_the_theme_follows_the_system_until_one_is_chosen(launch, visit):
    console = visit(launch(), color_scheme="dark")
    body = console.page.locator("body")
    console.open()
    expect(body).to_have_css("background-color", "rgb(15, 18, 24)")

    console.fill({"Theme": "Light"})
    console.page.reload()

    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
