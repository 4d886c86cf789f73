"""Searching, routes, history, storage, policies, roles, rules, quotas and tracing."""

import re

import pytest
from playwright.sync_api import expect

from compat.console.tour import MARKUP
from tests.http.rest import PASSWORD

pytestmark = pytest.mark.extended

# A box that another covers, or that a route runs through, or text that leaves its box.
OVERLAPS = """(picture) => {
  const boxes = [...picture.querySelectorAll("foreignObject")];
  const inside = ({ x, y }, box) => {
    const { x: left, y: top, width, height } = box.getBBox();
    return x > left + 1 && x < left + width - 1 && y > top + 1 && y < top + height - 1;
  };
  const points = [...picture.querySelectorAll("path.route")].flatMap((path) =>
    Array.from({ length: 100 }, (_, at) => path.getPointAtLength(path.getTotalLength() * at / 99)));
  points.push(...boxes.map((box) => ({ x: box.getBBox().x + 2, y: box.getBBox().y + 2, box })));
  const crossed = (box) => points.some((point) => point.box !== box && inside(point, box));
  const spills = ({ firstChild: place }) => place.scrollWidth > place.clientWidth;
  return boxes.filter((box) => crossed(box) || spills(box)).map((box) => box.textContent);
}"""


def test_a_topic_is_searched_across_its_partitions(console):
    console.rest("PUT", "topics/orders", partitions=3)
    console.api.send("/v1/topics/orders", *[f"order {number}" for number in range(30)])
    console.api.send("/v1/topics/orders", MARKUP, key_base64="AAAAKg==")
    console.open("topics/orders/search")
    console.fill({"Text": "ORDER 2"})
    console.press("Search")
    expect(console.main).to_contain_text("Finished 11 matches in 31 of 31 offsets.")
    expect(console.rows("Matches")).to_have_count(11)
    console.fill({"Text": "", "Key": "0x0000002a"})
    console.press("Search")
    expect(console.rows("Matches")).to_contain_text([MARKUP])
    console.page.reload()
    expect(console.rows("Matches")).to_contain_text([MARKUP])


def test_a_search_is_stopped(admins_console):
    console = admins_console
    console.api.put("/v1/users/slow", password=PASSWORD, read=[">"], consume_bytes_per_second=1)
    console.api.send(console.api.put("/v1/topics/t"), *["x" * 1000] * 3)
    console.open("topics/t/search?text=x")
    console.log_in("slow")
    expect(console.main).to_contain_text("Searching")
    console.press("Stop")
    expect(console.main).to_contain_text(re.compile("Stopped [01] match(es)? in [01] of 3 offsets"))


def test_the_picture_of_routes_leads_from_a_topic_to_its_dead_letters(console):
    console.rest("PUT", "topics/orders")
    console.rest("PUT", "queues/billing", subscriptions=["orders"], dead_message_queue=MARKUP)
    console.open("topics/orders/routes")
    expect(console.rows("Routes")).to_contain_text(["Subscription", "Dead letters"])
    picture = console.main.get_by_role("group", name="Picture of the routes")
    picture.get_by_role("link", name="onerror").click()
    expect(console.main.get_by_role("heading", level=1)).to_have_text(MARKUP)


def test_no_route_of_a_tangled_picture_runs_through_a_box(console):
    api, long = console.api, "W" * 200
    api.put("/v1/exchanges/dlx", type="fanout")
    api.put("/v1/topics/events", subscriptions=["plant/>"])
    api.put("/v1/queues/dead", dead_letter_exchange="", dead_letter_key="dead")
    api.put(f"/v1/queues/{long}", subscriptions=["events", "plant/*"], dead_letter_exchange="dlx")
    api.put("/v1/queues/retry", dead_letter_exchange="", dead_letter_key=long)
    api.put("/v1/topics/events/groups/g", dead_message_queue="dead")
    for queue in ("retry", "dead"):
        api.post("/v1/exchanges/dlx/bindings", name=queue)

    for focus, places in ("topics/events", 7), ("queues/retry", 6):
        console.open(f"{focus}/routes")
        picture = console.main.get_by_role("group", name="Picture of the routes")
        expect(picture.locator(".place")).to_have_count(places)
        expect(picture.locator(".focus")).to_be_in_viewport()
        assert picture.evaluate(OVERLAPS) == []


def test_a_topic_shows_its_bytes_in_each_place_and_the_object_stores_requests(
    launch, visit, tmp_path
):
    store = (tmp_path / "objects").as_uri()
    console = visit(launch(f"--object-store={store}", "--object-store-flush-ms=100"))
    topic = console.api.put("/v1/topics/t", partitions=1)
    console.api.send(topic, "x" * 100 * 1024)
    for address in ("topics/t", ""):
        console.open(address)
        expect(console.fact("Remote bytes")).to_contain_text("100")
        expect(console.fact("Upload backlog")).to_have_text("0 B")
        puts = console.api.get("/v1/overview")["node"]["object_store"]["requests"]["put"]
        expect(console.fact("PUT requests")).to_have_text(str(puts))
    console.open("topics/t")
    for place in ("Local", "In object storage"):
        expect(console.fact(place)).to_have_text(re.compile(r"100(\.\d)? KB"))


def test_charts_open_with_the_brokers_history(console):
    now = console.rest("GET", "overview")["time"]
    busy = {"kafka": 500, "amqp": 0, "mqtt": 0, "http": 0}
    sample = {"time": now - 3_000_000, "published": busy, "delivered": busy, "backlog": busy}
    assert console.rest("GET", "history")["interval_ms"] == 10_000
    console.page.route("**/v1/history*", lambda route: route.fulfill(json={"samples": [sample]}))
    console.open()
    chart = console.main.get_by_role("region", name="Published")
    expect(chart.locator("path.kafka")).to_have_count(1)
    expect(chart.locator(".amounts")).to_contain_text("600")
    expect(chart.locator(".total")).to_have_text("0 a second")
    chart.locator("svg").hover(position={"x": 0, "y": 50})
    expect(chart.locator(".total")).to_contain_text("500 a second at ")


def test_a_policy_says_what_it_would_drop_before_it_is_made(console):
    console.rest("PUT", "queues/orders")
    console.api.send("/v1/queues/orders", *["x"] * 5)
    console.excuse(400)
    console.open("policies")
    console.press("New policy")
    expect(console.dialog).to_be_visible()
    settings = "max-length: 2\noverflow: drop-head"
    console.fill({"Name": "short", "Pattern": "^ord", "Settings": "max-lenght: 2"})
    console.expect_error("Settings", "did you mean max-length[?]")
    console.fill({"Settings": settings})
    console.press("Create")
    expect(console.dialog).to_contain_text("Nothing is saved until you confirm.")
    assert console.rest("GET", "queues/orders")["ready"] == 5
    console.press("Drop 3 messages")
    expect(console.rows("policies")).to_contain_text(["max-length: 2"])
    assert console.rest("GET", "queues/orders")["ready"] == 2
    console.complete("Edit short", {"Settings": "dead-letter-routing-key: 7"}, "Save")
    assert console.rest("GET", "policies/short")["definition"] == {"dead-letter-routing-key": "7"}
    console.complete("Delete short", {}, "Delete policy")
    expect(console.main).to_contain_text("No policies")


def test_roles_and_rules_are_made_and_shown(console):
    console.open("roles")
    console.complete("New role", {"Name": "device", "May write": "dev/%u/>"}, "Create")
    expect(console.fact("May write")).to_have_text("dev/%u/>")

    console.open("rules")
    rule = {"Principal": "Role:device", "Permission": "Deny", "Name": "secret"}
    console.complete("New rule", {**rule, "Match": "This prefix"}, "Create")
    [acl] = console.rest("GET", "acls")["items"]
    assert (acl["permission"], acl["name"], acl["pattern_type"]) == ("deny", "secret", "prefixed")
    console.complete("Delete: Role:device is denied read on topic secret", {}, "Delete rule")
    expect(console.main).to_contain_text("No rules")


def test_a_quota_is_made_and_deleted_and_overwrites_nobody_elses(console):
    console.open("quotas")
    quota = {"User": "<default>", "Most published a second": "1 MB"}
    console.complete("New quota", quota, "Create")
    expect(console.rows("quotas")).to_contain_text(["<default>"])
    console.press("New quota")
    console.fill(quota | {"Most published a second": "2 MB"})
    console.press("Create")
    expect(console.dialog).to_contain_text("<default> has quotas already")
    console.press("Cancel")
    [stored] = console.rest("GET", "quotas")["items"]
    assert (stored["user"], stored["publish_bytes_per_second"]) == ("", 2**20)

    console.press("Edit <default>")
    console.fill({"Most published a second": "3 MB"})
    console.api.put("/v1/quotas", user="", publish_bytes_per_second=None)
    console.press("Save")
    expect(console.dialog).to_contain_text("it has been deleted")
    console.press("Cancel")

    quota = {"For": "An address", "Address": "10.0.0.7", "Most connections a second": "5"}
    console.complete("New quota", quota, "Create")
    expect(console.column("quotas", 2)).to_have_text(["Most connections a second 5"])
    console.complete("Delete 10.0.0.7", {}, "Delete quotas")
    expect(console.main).to_contain_text("No quotas")


def test_topic_permissions_are_edited_a_line_for_each_exchange(console):
    console.open("roles")
    written = 'amq.topic ^dev\\.{username} ""\n"my events" .* .*'
    fields = {"Name": "device", "Topic permissions": written, "Most AMQP channels": "2"}
    console.complete("New role", fields, "Create")
    role = console.rest("GET", "roles/device")
    assert role["topic_permissions"] == [
        {"exchange": "amq.topic", "write": r"^dev\.{username}", "read": ""},
        {"exchange": "my events", "write": ".*", "read": ".*"},
    ]
    assert role["max_channels"] == 2
    console.press("Edit")
    expect(console.field("Topic permissions")).to_have_value(written)


def test_a_trace_says_why_a_message_went_nowhere(console):
    console.open("trace?pattern=lost/>")
    expect(console.main).to_contain_text("Watching")
    messages = [{"subject": f"lost/{each}", "body": each} for each in "ab"]
    console.rest("POST", "publish", messages=messages)
    expect(console.column("Events", 3)).to_have_text(["Unrouted", "Published"] * 2)
    console.column("Events", 2).first.get_by_role("button").click()
    console.api.publish("lost/more", *"x" * 150)
    expect(console.main).to_contain_text("304 events")
    expect(console.column("Events", 4)).to_have_text(["lost/b"] * 2)
