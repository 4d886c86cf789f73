"""Searching, routes, history, policies, roles, rules, quotas and tracing, in the browser."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"


def send(console, path, *bodies, **fields):
    console.rest("POST", f"{path}/messages", messages=[{"body": b, **fields} for b in bodies])


def test_a_topic_is_searched_across_its_partitions(console):
    console.rest("PUT", "topics/orders", partitions=3)
    send(console, "topics/orders", *[f"order {number}" for number in range(30)])
    send(console, "topics/orders", MARKUP, key_base64="AAAAKg==")
    console.open("topics/orders/search")
    console.fill({"Text": "ORDER 2"})
    console.press("Search")
    expect(console.main).to_contain_text("Finished 11 matches in 31 of 31 offsets.")
    expect(console.rows("Matches")).to_have_count(11)
    console.fill({"Text": "", "Key": "0x0000002a"})
    console.press("Search")
    expect(console.rows("Matches")).to_contain_text([MARKUP])


def test_the_picture_of_routes_leads_from_a_topic_to_its_dead_letters(console):
    console.rest("PUT", "topics/orders")
    console.rest("PUT", "queues/billing", subscriptions=["orders"], dead_message_queue=MARKUP)
    console.open("topics/orders/routes")
    expect(console.rows("Routes")).to_contain_text(["Subscription", "Dead letters"])
    picture = console.main.get_by_role("group", name="Picture of the routes")
    picture.get_by_role("link", name="onerror").click()
    expect(console.main.get_by_role("heading", level=1)).to_have_text(MARKUP)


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


def test_a_policy_says_what_it_would_drop_before_it_is_made(console):
    console.rest("PUT", "queues/orders")
    send(console, "queues/orders", *["x"] * 5)
    console.open("policies")
    console.press("New policy")
    expect(console.dialog).to_be_visible()
    settings = "max-length: 2\noverflow: drop-head"
    console.fill({"Name": "short", "Pattern": "^ord", "Settings": settings})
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


def test_roles_rules_and_quotas_are_made_and_shown(console):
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

    console.open("quotas")
    quota = {"User": "<default>", "Most published a second": "1 MB"}
    console.complete("New quota", quota, "Create")
    expect(console.rows("quotas")).to_contain_text(["<default>"])
    [stored] = console.rest("GET", "quotas")["items"]
    assert (stored["user"], stored["publish_bytes_per_second"]) == ("", 2**20)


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
    expect(console.column("Events", 4)).to_have_text(["lost/b"] * 2)
