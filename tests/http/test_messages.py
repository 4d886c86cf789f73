"""Publishing: the fields of a message, the size limit, where it goes, and watching it pass."""

import pytest

from compat.waiting import eventually
from tests.http.rest import bodies

LIMIT = 512 * 1024


@pytest.fixture
def queue(rest, name):
    return rest.put(f"/v1/queues/{name}", subscriptions=[f"{name}/>"])


def test_every_field_arrives(rest, queue, name):
    fields = {"key": "k", "content_type": "text/plain", "correlation_id": "c", "reply_to": "r"}
    rest.publish(f"{name}/a", "héllo", headers={"text": "é", "n": 7, "yes": True}, **fields)
    (message,) = rest.receive(queue)
    assert {field: message[field] for field in fields} == fields
    assert (message["subject"], message["body"]) == (f"{name}/a", "héllo")
    assert message["headers"] == {"text": "é", "n": "7", "yes": "true"}


def test_what_is_not_text_travels_in_base64(rest, queue):
    rest.post(f"{queue}/messages", messages=[{"body_base64": "/wA=", "key_base64": "/g=="}])
    (message,) = rest.receive(queue)
    assert (message["body_base64"], message["key_base64"]) == ("/wA=", "/g==")
    assert "body" not in message


def test_the_answer_counts_what_reached_something(rest, queue, name):
    messages = [{"subject": subject, "body": ""} for subject in (f"{name}/a", name)]
    assert rest.post("/v1/publish", messages=messages) == {"published": 2, "routed": 1}


@pytest.mark.parametrize(
    ("faulty", "field"),
    [
        ({"body": "b"}, "subject"),
        ({"subject": "s"}, "body"),
        ({"subject": "s", "body": 5}, "body"),
        ({"subject": "s", "body": "b", "body_base64": "Yg=="}, "body"),
        ({"subject": "s", "body_base64": "!"}, "body_base64"),
        ({"subject": "s", "body": "b", "colour": "red"}, "colour"),
        ({"subject": "s/" * 300, "body": "b"}, "subject"),
    ],
)
def test_one_invalid_message_refuses_the_whole_request(rest, queue, name, faulty, field):
    batch = {"messages": [{"subject": f"{name}/a", "body": "fine"}, faulty]}
    assert rest.refused(400, "POST", "/v1/publish", batch)["field"] == f"messages[1].{field}"
    assert rest.get(queue)["ready"] == 0


def test_the_size_limit_counts_all_bodies_and_headers_in_bytes(rest, queue):
    half = "é" * (LIMIT // 4)
    rest.send(queue, half, half)
    batch = {"messages": [{"body": half}, {"body": half, "headers": {"ab": "c"}}]}
    problem = rest.refused(413, "POST", f"{queue}/messages", batch)
    assert problem["detail"] == (
        f"The message size is {LIMIT + 3}, larger than the size limit {LIMIT}"
    )
    assert rest.get(queue)["ready"] == 2


def test_destinations_with_room_keep_a_message_that_another_refuses(rest, queue, name):
    rest.put(f"{queue}-full", subscriptions=[f"{name}/>"], max_messages=0)
    rest.refused(429, "POST", "/v1/publish", {"messages": [{"subject": f"{name}/a", "body": "x"}]})
    assert rest.drain(queue) == ["x"]


def test_only_the_broker_publishes_under_sys(rest):
    rest.refused(403, "POST", "/v1/publish", {"messages": [{"subject": "$SYS/a", "body": ""}]})


def test_a_route_lists_each_destination_with_its_pattern(alone):
    alone.put("/v1/queues/all", subscriptions=["sales/>"])
    alone.put("/v1/queues/excluded", subscriptions=["sales/>", "!sales/ord*"])
    alone.put("/v1/topics/sales.order")
    with alone.tail(">"):
        found = alone.get("/v1/route", subject="sales/order")["destinations"]
    assert [(each["kind"], each["name"], each["pattern"]) for each in found] == [
        ("queue", "all", "sales/>"),
        ("topic", "sales.order", "sales/order"),
    ]


def test_a_tail_shows_what_matches_and_takes_nothing(rest, queue, name):
    with rest.tail(f"{name}/>", f"!{name}/hidden", limit=2) as lines:
        rest.publish(f"{name}/hidden", "no")
        rest.publish(f"{name}/a", "1", "2", "3")
        assert bodies(lines) == ["1", "2"]
    assert rest.get(queue)["ready"] == 4


def test_a_tail_that_falls_behind_says_how_much_it_skipped(rest, name):
    with rest.tail(name) as lines:
        rest.publish(name, *[""] * 1005)
        assert next(line for line in lines if "skipped" in line) == {"skipped": 5}


def test_retained_messages_are_paged_and_cleared(alone):
    for subject in ("a/1", "a/2", "a/3", "b"):
        alone.publish(subject, subject, retain=True)
    first = alone.get("/v1/retained", pattern="a/*", limit=2)
    last = alone.get("/v1/retained", pattern="a/*", after=first["next"])
    assert (bodies(first["messages"]), bodies(last["messages"])) == (["a/1", "a/2"], ["a/3"])
    assert last["next"] is None
    alone.delete("/v1/retained", subject="a/2")
    assert bodies(alone.get("/v1/retained")["messages"]) == ["a/1", "a/3", "b"]


def test_namespaces_are_apart_and_report_their_use(rest, alone, name):
    alone.send(alone.put(f"/v1/queues/{name}"), "a")
    rest.refused(404, "GET", f"/v1/queues/{name}")
    use = rest.get(f"/v1/namespaces/{name}")["use"]
    assert (use["queues"], use["topics"], use["storage_bytes"] > 0) == (1, 0, True)
    rest.delete(f"/v1/namespaces/{name}")
    assert "no namespace" in alone.refused(404, "GET", "/v1/queues")["detail"]
    rest.refused(409, "DELETE", "/v1/namespaces/%2F")


@pytest.mark.parametrize(
    ("quota", "path"),
    [
        ("max_queues", "/v1/queues/q"),
        ("max_topics", "/v1/topics/t"),
        ("max_groups_per_topic", "/v1/topics/base/groups/g"),
    ],
)
def test_a_quota_refuses_one_more_by_name(alone, name, quota, path):
    alone.put("/v1/topics/base")
    alone.put(f"{path}1")
    alone.put(f"/v1/namespaces/{name}", **{quota: 1})
    assert quota in alone.refused(409, "PUT", f"{path}2")["detail"]


def test_publishing_over_the_rate_quota_is_told_when_to_try_again(alone, name):
    alone.put(f"/v1/namespaces/{name}", max_publish_rate=1)
    alone.publish("a", *["x"] * 300)
    response = alone.ask("POST", "/v1/publish", {"messages": [{"subject": "a", "body": ""}]})
    assert (response.status, int(response.getheader("Retry-After")) > 1) == (429, True)


def test_a_namespace_at_its_storage_quota_refuses_and_raises_an_alarm(alone, name):
    queue = alone.put("/v1/queues/q")
    alone.send(queue, "x" * 1000)
    alone.put(f"/v1/namespaces/{name}", max_storage_bytes=100)
    (alarm,) = eventually(lambda: alone.get("/v1/overview")["alarms"])
    problem = alone.refused(429, "POST", f"{queue}/messages", {"messages": [{"body": "x"}]})
    assert (alarm["kind"], "max_storage_bytes" in problem["detail"]) == ("storage", True)
