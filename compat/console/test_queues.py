"""Queues in the console, with stock AMQP clients at the other end."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.extended

MARKUP = "<img src=x onerror=alert(1)><b>a/b?#%</b>"


def test_names_and_bodies_that_hold_html_show_as_text(console):
    console.open("queues")
    console.complete("New queue", {"Name": MARKUP}, "Create")
    expect(console.page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    message = {"body": MARKUP, "key": MARKUP, "headers": {MARKUP: MARKUP}}
    console.rest("POST", f"queues/{quote(MARKUP, safe='')}/messages", messages=[message])

    console.follow("Queues")
    console.follow(MARKUP)
    console.follow("Messages")
    console.press(MARKUP)

    expect(console.dialog.get_by_role("region", name="Body")).to_have_text(MARKUP)
    expect(console.fact("Key")).to_have_text(MARKUP)
    expect(console.rows("Headers").locator("td")).to_have_text([MARKUP, MARKUP])
    expect(console.page.locator("b, img[src=x]")).to_have_count(0)


def test_errors_stand_beside_their_fields_and_nothing_is_overwritten(console):
    console.rest("PUT", "queues/taken", max_consumers=7)
    console.excuse(412)
    console.open("queues")
    console.press("New queue")

    for values, label, error in (
        ({}, "Name", "required"),
        ({"Name": "taken"}, "Name", "taken"),
        ({"Name": "."}, "Name", "cannot address"),
        ({"Name": "fresh", "Most consumers": "0"}, "Most consumers", "at least 1"),
        ({"Most consumers": "", "Time to live": "soon"}, "Time to live", "number and a unit"),
    ):
        console.fill(values)
        console.press("Create")
        console.expect_error(label, error)
        expect(console.field(label)).to_be_focused()

    console.fill({"Time to live": "1.5h", "Most bytes": "10 MiB"})
    console.press("Create")
    expect(console.fact("Time to live")).to_have_text("90 m")
    made = console.rest("GET", "queues/fresh")
    assert (made["ttl_ms"], made["max_bytes"]) == (5_400_000, 10 * 2**20)
    assert console.rest("GET", "queues/taken")["max_consumers"] == 7


def test_messages_are_paged_and_purging_and_deleting_ask_first(console):
    console.rest("PUT", "queues/jobs")
    console.rest("POST", "queues/jobs/messages", messages=[{"body": f"m{n}"} for n in range(30)])
    console.open("queues/jobs/messages")
    expect(console.rows("Messages")).to_have_count(25)
    console.press("Next")
    expect(console.column("Messages", 3)).to_have_text([f"m{n}" for n in range(25, 30)])

    console.press("Purge")
    expect(console.dialog).to_contain_text("30 messages")
    console.page.keyboard.press("Enter")  # on Cancel, which has the focus
    expect(console.page.get_by_role("button", name="Purge", exact=True)).to_be_focused()
    assert console.rest("GET", "queues/jobs")["ready"] == 30

    console.complete("Purge", {}, "Purge queue")
    expect(console.main).to_contain_text("No messages")
    console.excuse(404)  # a poll may cross the deletion
    console.complete("Delete", {}, "Delete queue")
    expect(console.main).to_contain_text("No queues yet")


def test_a_thousand_queues_are_paged_searched_and_sorted_while_live(console):
    queues = [{"name": f"q{number:04}", "vhost": "/", "durable": True} for number in range(1000)]
    console.rest("POST", "definitions", queues=queues)
    console.open("queues")
    console.press("Next")
    expect(console.main).to_contain_text(re.compile("51.100 of 1,000"))

    console.field("Search queues").press_sequentially("q09")
    expect(console.main).to_contain_text("of 100")
    console.rest("POST", "queues/q0901/messages", messages=[{"body": ""}] * 3)
    expect(console.column("queues", 2).nth(1)).to_have_text("3")
    console.page.keyboard.type("0")  # the update has left the focus and the text alone
    expect(console.rows("queues")).to_have_count(10)

    console.press("Backlog")
    expect(console.rows("queues").first).to_contain_text("q0901")
    console.page.reload()
    expect(console.field("Search queues")).to_have_value("q090")
    expect(console.rows("queues").first).to_contain_text("q0901")
