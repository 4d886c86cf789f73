"""The routes around a queue or topic, over REST."""


def test_a_topic_leads_to_its_groups_its_subscribers_and_their_dead_queues(alone):
    alone.put("/v1/topics/orders")
    alone.put("/v1/topics/orders/groups/billing", dead_message_queue="unbilled")
    alone.put("/v1/queues/audit", subscriptions=["orders"])
    alone.send("/v1/topics/orders", "one")
    alone.wait("/v1/queues/audit")
    found = alone.get("/v1/topology", kind="topic", name="orders")
    places = [(each["kind"], each["name"], each["step"]) for each in found["places"]]
    assert places == [
        ("topic", "orders", 0),
        ("group", "billing", 1),
        ("queue", "audit", 1),
        ("queue", "unbilled", 2),
        ("mesh", "amq.mesh", -1),
    ]
    assert [each["backlog"] for each in found["places"][1:4]] == [1, 1, 0]
    dead = {"source": 1, "target": 3, "kind": "dead_letter", "labels": [], "protocols": []}
    assert dead in found["links"]
    alone.refused(404, "GET", "/v1/topology", kind="exchange", name="missing")


def test_a_user_is_shown_only_what_they_may_see(admin, user, name):
    admin.put(f"/v1/queues/{name}.work", dead_message_queue=f"secret-{name}")
    found = user.get("/v1/topology", kind="queue", name=f"{name}.work")
    assert [each["name"] for each in found["places"]] == [f"{name}.work"]
    user.refused(403, "GET", "/v1/topology", kind="queue", name=f"secret-{name}")


def test_a_retry_loop_does_not_hide_where_its_messages_come_from(alone):
    looping = {"dead_letter_exchange": ""}
    alone.put("/v1/queues/work", subscriptions=["jobs"], dead_letter_key="retry", **looping)
    alone.put("/v1/queues/retry", dead_letter_key="work", **looping)
    found = alone.get("/v1/topology", kind="queue", name="retry")
    places = [(each["name"], each["step"]) for each in found["places"]]
    assert places == [("retry", 0), ("work", 1), ("amq.mesh", -2)]
