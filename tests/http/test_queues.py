"""Queues over REST: settings, deliveries, dead messages and browsing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from compat.waiting import eventually
from tests.http.rest import Rest, bodies, names


@pytest.fixture
def queue(rest, name):
    return rest.put(f"/v1/queues/{name}")


def test_a_new_queue_is_durable_and_refuses_when_full(rest, queue):
    view = rest.get(queue)
    assert (view["durable"], view["overflow"]) == (True, "reject-publish")
    assert (view["access"], view["max_consumers"]) == ("non-exclusive", None)
    assert (view["ready"], view["unacked"], view["consumers"]) == (0, 0, 0)


def test_put_changes_only_the_fields_given_and_null_removes_a_limit(rest, queue):
    rest.put(queue, max_consumers=3, ttl_ms=5000, subscriptions=["a/>", "!a/b"])
    rest.put(queue, access="exclusive", ttl_ms=None)
    view = rest.get(queue)
    assert (view["max_consumers"], view["ttl_ms"], view["access"]) == (3, None, "exclusive")
    assert view["subscriptions"] == ["a/>", "!a/b"]


def test_a_refused_put_makes_nothing(rest, name):
    fields = {"subscriptions": ["a/" * 300]}
    assert rest.refused(400, "PUT", f"/v1/queues/{name}", fields)["field"] == "subscriptions"
    rest.refused(404, "GET", f"/v1/queues/{name}")


def test_a_name_may_hold_any_character(alone):
    alone.put("/v1/queues/a%2Fb%20%7B%3C%C3%A9%3E%7D%25")
    assert names(alone.get("/v1/queues")) == ["a/b {<é>}%"]


def test_messages_come_in_order_and_an_ack_is_final(rest, queue):
    rest.send(queue, "a", "b", "c")
    taken = rest.receive(queue, max=2)
    assert [(each["body"], each["deliveries"]) for each in taken] == [("a", 1), ("b", 1)]
    assert (rest.get(queue)["ready"], rest.get(queue)["unacked"]) == (1, 2)
    assert rest.ack(queue, taken) == []
    assert rest.ack(queue, taken) == [each["receipt"] for each in taken]
    assert rest.drain(queue) == ["c"]


def test_a_receipt_is_stale_on_another_queue(rest, queue):
    rest.send(queue, "a")
    taken = rest.receive(queue)
    assert rest.ack(rest.put(f"{queue}-other"), taken) == [taken[0]["receipt"]]
    assert rest.get(queue)["unacked"] == 1


def test_a_long_poll_ends_with_the_first_message(rest, queue):
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(rest.wait, queue)
        eventually(lambda: rest.get(queue)["consumers"])
        rest.send(queue, "a")
        assert bodies(poll.result()) == ["a"]


def test_a_long_poll_on_an_empty_queue_ends_empty(rest, queue):
    assert rest.receive(queue, wait_ms=20) == []


def test_a_long_poll_whose_client_has_left_takes_nothing(rest, queue):
    with rest.connection() as connection:
        connection.request("POST", f"{queue}/receive", b'{"wait_ms": 60000}')
        eventually(lambda: rest.get(queue)["consumers"])
    rest.get(queue)
    rest.send(queue, "a")
    assert [each["deliveries"] for each in rest.receive(queue)] == [1]


def test_a_long_poll_is_told_that_its_queue_has_gone(rest, queue):
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(rest.refused, 404, "POST", f"{queue}/receive", {"wait_ms": 30_000})
        eventually(lambda: rest.get(queue)["consumers"])
        rest.delete(queue)
        assert "no queue" in poll.result()["detail"]


def test_a_lease_that_ran_out_is_delivered_again_and_its_receipt_is_stale(rest, queue):
    rest.put(queue, ack_timeout_ms=20)
    rest.send(queue, "a")
    first = rest.receive(queue)
    assert [each["deliveries"] for each in rest.wait(queue)] == [2]
    assert rest.ack(queue, first) == [first[0]["receipt"]]


def test_a_retry_keeps_its_place_unless_it_is_delayed(rest, queue):
    rest.send(queue, "a", "b")
    rest.ack(queue, rest.receive(queue, max=1), outcome="retry")
    again = rest.receive(queue, max=1)
    assert bodies(again) == ["a"]
    rest.ack(queue, again, outcome="retry", delay_ms=600_000)
    assert rest.drain(queue) == ["b"]
    assert rest.get(queue)["delayed"] == 1


def test_a_delayed_message_is_overtaken_and_shows_its_delay_negated(rest, queue):
    rest.send(queue, "late", headers={"x-delay": 600_000})
    rest.send(queue, "soon", headers={"x-delay": "20"})
    assert [(m["body"], m["headers"]) for m in rest.wait(queue)] == [("soon", {"x-delay": "-20"})]


def test_on_an_exclusive_queue_later_receivers_stand_by_up_to_the_limit(rest, queue):
    rest.put(queue, access="exclusive", max_consumers=2)
    assert rest.receive(queue, consumer="z") == []
    rest.send(queue, "a")
    assert rest.receive(queue, consumer="y") == []
    rest.refused(409, "POST", f"{queue}/receive", {"consumer": "x"})
    assert bodies(rest.receive(queue, consumer="z")) == ["a"]
    consumers = rest.get(f"{queue}/consumers")["items"]
    seen = [(c["name"], c["protocol"], c["active"], c["unacked"]) for c in consumers]
    assert seen == [("z", "http", True, 1), ("y", "http", False, 0)]


def test_a_full_queue_says_which_messages_it_refused(rest, queue):
    rest.put(queue, max_messages=2)
    batch = {"messages": [{"body": each} for each in "abc"]}
    assert rest.refused(429, "POST", f"{queue}/messages", batch)["refused"] == [2]
    assert rest.drain(queue) == ["a", "b"]


def test_dead_messages_show_why_and_can_be_redriven(rest, queue, name):
    dead = f"{queue}-dead"
    rest.put(queue, dead_message_queue=f"{name}-dead", max_redeliveries=0)
    rest.send(queue, "a", "b", headers={"x-dmq-eligible": True})
    rest.send(queue, "not eligible")
    first, *others = rest.receive(queue)
    rest.ack(queue, [first], outcome="reject")
    rest.ack(queue, others, outcome="retry")
    deaths = [each["deaths"][0] for each in rest.get(f"{dead}/messages")["messages"]]
    assert [(d["queue"], d["reason"]) for d in deaths] == [
        (name, "rejected"),
        (name, "delivery_limit"),
    ]
    assert rest.post(f"{dead}/redrive") == {"moved": 2, "skipped": 0, "remaining": 0}
    assert rest.drain(queue) == ["a", "b"]


def test_a_look_at_a_queue_delivers_nothing(rest, queue):
    rest.send(queue, "a", "b", "c")
    rest.receive(queue, max=1)
    seen = rest.get(f"{queue}/messages", limit=2)["messages"]
    assert [(each["body"], each["state"]) for each in seen] == [("a", "held"), ("b", "ready")]
    onward = rest.get(f"{queue}/messages", offset=seen[-1]["offset"] + 1, priority=0)
    assert bodies(onward["messages"]) == ["c"]
    assert [each["deliveries"] for each in rest.receive(queue)] == [1, 1]


def test_a_purge_spares_the_unacknowledged(rest, queue):
    rest.send(queue, "a", "b", "c")
    held = rest.receive(queue, max=1)
    assert rest.post(f"{queue}/purge") == {"purged": 2}
    assert rest.ack(queue, held) == []


def test_a_listing_is_searched_sorted_and_paged(alone):
    for name in ("Orders", "mail", "orders.eu", "orders.us"):
        alone.put(f"/v1/queues/{name}")
    alone.send("/v1/queues/orders.us", "a")
    page = alone.get("/v1/queues", search="ORDERS", offset=1, limit=1)
    assert (names(page), page["total"]) == (["orders.eu"], 3)
    assert names(alone.get("/v1/queues", sort="-ready", limit=1)) == ["orders.us"]
    assert alone.refused(400, "GET", "/v1/queues", sort="colour")["field"] == "sort"


def test_what_was_answered_survives_a_kill(launch):
    broker = launch()
    rest = Rest(broker.http_url)
    queue = rest.put("/v1/queues/q", max_consumers=4)
    rest.send(queue, "a", "b")
    rest.ack(queue, rest.receive(queue, max=1))
    broker.kill()
    broker.restart()
    assert (rest.get(queue)["max_consumers"], rest.drain(queue)) == (4, ["b"])
