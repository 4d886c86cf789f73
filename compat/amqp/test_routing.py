"""Exchanges and bindings."""

import pytest
from pika.exceptions import UnroutableError

from compat.amqp.client import refused


def test_a_direct_exchange_matches_the_whole_key(amqp):
    exchange = amqp.exchange("direct")
    red, both = amqp.bound(exchange, "red"), amqp.bound(exchange, "red", "*")

    for key in ("red", "*", "redder"):
        amqp.publish(key, key, exchange=exchange)

    assert (amqp.drain(red), amqp.drain(both)) == (["red"], ["red", "*"])


def test_a_fanout_exchange_gives_each_queue_one_copy(amqp):
    exchange = amqp.exchange("fanout")
    queues = [amqp.bound(exchange, "a", "b"), amqp.bound(exchange)]

    amqp.publish("anything", "m", exchange=exchange)

    assert [amqp.drain(queue) for queue in queues] == [["m"], ["m"]]


KEYS = ["", "a", "a.b", "a.b.c", "a.c", "a..c", "b", "a/b", "a.", "ab", "$x"]


@pytest.mark.parametrize("built_in", [False, True], ids=["own exchange", "amq.topic"])
@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("a.#", ["a", "a.b", "a.b.c", "a.c", "a..c", "a."]),
        ("a.*", ["a.b", "a.c", "a."]),
        ("a.*.c", ["a.b.c", "a..c"]),
        ("a.#.c", ["a.b.c", "a.c", "a..c"]),
        ("#.b.#", ["a.b", "a.b.c", "b"]),
        ("a*", []),
        ("a.>", []),
        ("a/b", ["a/b"]),
        ("", [""]),
    ],
)
def test_topic_patterns(amqp, built_in, pattern, matched):
    exchange = "amq.topic" if built_in else amqp.exchange("topic")
    queue = amqp.queue(exclusive=True)
    amqp.channel.queue_bind(queue, exchange, pattern)

    for key in KEYS:
        amqp.publish(key, key, exchange=exchange, app_id=queue)

    # Other tests share amq.topic.
    got = iter(lambda: amqp.get(queue, auto_ack=True), None)
    assert [d.method.routing_key for d in got if d.properties.app_id == queue] == matched


@pytest.mark.parametrize(
    ("pattern", "matched"), [("#", KEYS), ("*", ["a", "b", "a/b", "ab", "$x"])]
)
def test_lone_wildcards(amqp, pattern, matched):
    exchange = amqp.exchange("topic")
    queue = amqp.bound(exchange, pattern)

    for key in KEYS:
        amqp.publish(key, key, exchange=exchange)

    assert amqp.drain(queue) == matched


HEADERS = {
    "none": None,
    "a": {"a": 1},
    "a as text": {"a": "1"},
    "a and b": {"a": 1, "b": "two"},
    "x": {"x-y": 1},
}


@pytest.mark.parametrize(
    ("binding", "matched"),
    [
        ({"a": 1, "b": "two"}, ["a and b"]),
        ({"x-match": "any", "a": 1, "b": "two"}, ["a", "a and b"]),
        ({"a": None}, ["a", "a as text", "a and b"]),
        ({"x-match": "all", "x-y": 1}, list(HEADERS)),
        ({"x-match": "any", "x-y": 1}, []),
        ({"x-match": "all-with-x", "x-y": 1}, ["x"]),
        ({"x-match": "any-with-x", "x-y": 1, "b": "two"}, ["a and b", "x"]),
    ],
)
def test_a_headers_exchange_matches_typed_values(amqp, binding, matched):
    exchange = amqp.exchange("headers")
    queue = amqp.bound(exchange, **binding)

    for label, headers in HEADERS.items():
        amqp.publish("", label, exchange=exchange, headers=headers)

    assert amqp.drain(queue) == matched


def test_an_unknown_x_match_is_406(amqp):
    with refused(406, "x-match"):
        amqp.bound("amq.headers", x_match="most")


def test_binding_twice_is_one_binding_and_unbinding_takes_effect_at_once(amqp):
    exchange = amqp.exchange()
    queue = amqp.bound(exchange, "k", "k")
    amqp.publish("k", "before", exchange=exchange)

    amqp.channel.queue_unbind(queue, exchange, "k")
    amqp.publish("k", "after", exchange=exchange)

    assert amqp.drain(queue) == ["before"]


def test_bindings_that_differ_in_arguments_are_different(amqp):
    exchange = amqp.exchange()
    queue = amqp.bound(exchange, "k", a=1)

    amqp.channel.queue_unbind(queue, exchange, "k")
    amqp.publish("k", "m", exchange=exchange)

    assert amqp.drain(queue) == ["m"]


def test_unbinding_what_does_not_exist_succeeds(amqp, name):
    assert amqp.channel.queue_unbind(name, name, "k").method.NAME == "Queue.UnbindOk"
    assert amqp.channel.exchange_unbind(name, name, "k").method.NAME == "Exchange.UnbindOk"


def test_bindings_end_with_their_queue_or_exchange(amqp):
    exchange = amqp.exchange("fanout")
    deleted, kept = amqp.bound(exchange), amqp.bound(exchange)
    amqp.channel.queue_delete(deleted)
    amqp.queue(deleted)
    amqp.publish("", "first", exchange=exchange)
    amqp.channel.exchange_delete(exchange)
    amqp.publish("", "second", exchange=amqp.exchange("fanout", exchange))

    assert (amqp.drain(deleted), amqp.drain(kept)) == ([], ["first"])


def test_exchanges_bound_in_a_ring_deliver_once_under_the_first_name(amqp):
    first, second = amqp.exchange("fanout"), amqp.exchange("topic", internal=True)
    amqp.channel.exchange_bind(second, first)
    amqp.channel.exchange_bind(first, second, "#")
    queue = amqp.bound(second, "a.*")

    amqp.publish("a.b", exchange=first)
    amqp.channel.exchange_unbind(second, first)
    amqp.publish("a.c", exchange=first)

    delivery = amqp.get(queue)
    assert (delivery.method.exchange, delivery.method.message_count) == (first, 0)


def test_an_alternate_exchange_takes_what_is_unroutable(amqp):
    alternate = amqp.exchange("fanout")
    exchange = amqp.exchange(alternate_exchange=alternate)
    with pytest.raises(UnroutableError):
        amqp.publish("lost", exchange=exchange, mandatory=True)
    known, rest = amqp.bound(exchange, "known"), amqp.bound(alternate)

    for key in ("known", "unknown"):
        amqp.publish(key, key, exchange=exchange, mandatory=True)

    assert (amqp.drain(known), amqp.drain(rest)) == (["known"], ["unknown"])


def test_an_auto_delete_exchange_ends_with_its_last_binding(amqp):
    exchange = amqp.exchange(auto_delete=True)
    first, last = amqp.bound(exchange, "k"), amqp.bound(exchange, "k")
    amqp.channel.queue_unbind(first, exchange, "k")
    amqp.channel.exchange_declare(exchange, passive=True)

    amqp.channel.queue_delete(last)

    with refused(404, f"NOT_FOUND - no exchange '{exchange}' in vhost '/'"):
        amqp.channel.exchange_declare(exchange, passive=True)


def test_cc_and_bcc_add_keys_and_bcc_is_removed(amqp):
    exchange = amqp.exchange()
    queues = [amqp.bound(exchange, *keys) for keys in (["to", "cc"], ["cc"], ["bcc"])]

    amqp.publish("to", exchange=exchange, headers={"CC": ["cc"], "BCC": ["bcc"], "n": 1})

    for queue in queues:
        delivery = amqp.get(queue)
        assert (delivery.method.routing_key, delivery.method.message_count) == ("to", 0)
        assert delivery.headers == {"CC": ["cc"], "n": 1}


def test_a_messages_keys_travel_together(amqp):
    alternate, onward = amqp.exchange("fanout"), amqp.exchange()
    exchange = amqp.exchange(alternate_exchange=alternate)
    amqp.channel.exchange_bind(onward, exchange, "cc")
    reached, spared = amqp.bound(onward, "to"), amqp.bound(alternate)

    amqp.publish("to", "m", exchange=exchange, headers={"CC": ["cc"]})

    assert (amqp.drain(reached), amqp.drain(spared)) == (["m"], [])


def test_cc_must_be_an_array(amqp):
    with refused(406, "invalid message"):
        amqp.publish("to", headers={"CC": "cc"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, lambda n: {"key": n}),
        ({"hash_header": "h"}, lambda n: {"key": "", "headers": {"h": n}}),
        ({"hash_property": "message_id"}, lambda n: {"key": "", "message_id": n}),
    ],
    ids=["key", "header", "property"],
)
def test_a_consistent_hash_spreads_values_and_keeps_each_in_one_queue(amqp, arguments, message):
    exchange = amqp.exchange("x-consistent-hash", **arguments)
    queues = [amqp.bound(exchange, "5"), amqp.bound(exchange, "5")]
    for n in map(str, [*range(30), *range(30)]):
        given = message(n)
        amqp.publish(given.pop("key"), n, exchange=exchange, **given)

    left, right = (amqp.drain(queue) for queue in queues)

    assert left and right and len(left + right) == 60
    assert not set(left) & set(right)


def test_a_consistent_hash_binding_needs_a_weight(amqp):
    with refused(406, "binding key"):
        amqp.bound(amqp.exchange("x-consistent-hash"), "heavy")


@pytest.mark.own
def test_a_delayed_exchange_routes_by_its_inner_type_after_the_delay(amqp):
    exchange = amqp.exchange("x-delayed-message", x_delayed_type="topic")
    queue = amqp.bound(exchange, "a.*")

    amqp.publish("a.b", "long", exchange=exchange, headers={"x-delay": 60000})
    amqp.publish("a.b", "short", exchange=exchange, headers={"x-delay": 100})

    delivery = amqp.take(queue)
    assert (delivery.body, delivery.headers) == (b"short", {"x-delay": -100})


@pytest.mark.own
def test_a_delayed_exchange_needs_an_inner_type(amqp):
    with refused(406, "'x-delayed-type' must be an existing exchange type"):
        amqp.exchange("x-delayed-message")


@pytest.mark.parametrize("kind", ["direct", "fanout", "topic", "headers"])
def test_built_in_exchanges_exist_and_cannot_be_deleted(amqp, kind):
    amqp.exchange(kind, f"amq.{kind}")

    with refused(403, f"ACCESS_REFUSED - deletion of system exchange 'amq.{kind}'"):
        amqp.channel.exchange_delete(f"amq.{kind}")


@pytest.mark.parametrize(
    "use",
    [
        lambda amqp: amqp.channel.exchange_declare(""),
        lambda amqp: amqp.channel.exchange_delete(""),
        lambda amqp: amqp.bound(""),
        lambda amqp: amqp.channel.exchange_bind("", "amq.direct"),
    ],
    ids=["declare", "delete", "bind a queue", "bind an exchange"],
)
def test_the_default_exchange_cannot_be_changed(amqp, use):
    with refused(403, "ACCESS_REFUSED - operation not permitted on the default exchange"):
        use(amqp)


@pytest.mark.parametrize(
    ("given", "code", "words"),
    [
        ({"name": "amq.mine"}, 403, "exchange name 'amq.mine' contains reserved prefix 'amq.*'"),
        ({"kind": "sideways"}, 406, "exchange type 'sideways'"),
        ({"alternate_exchange": 1}, 406, "arg 'alternate-exchange'"),
    ],
)
def test_a_wrong_exchange_is_refused(amqp, given, code, words):
    with refused(code, words):
        amqp.exchange(**given)


@pytest.mark.parametrize(
    ("again", "argument"),
    [
        ({"kind": "topic"}, "type"),
        ({"internal": True}, "internal"),
        ({"auto_delete": True}, "auto_delete"),
        ({"alternate_exchange": "a"}, "alternate-exchange"),
    ],
)
def test_a_conflicting_exchange_is_406(amqp, again, argument):
    exchange = amqp.exchange()

    with refused(406, f"inequivalent arg '{argument}' for exchange '{exchange}' in vhost '/'"):
        amqp.exchange(name=exchange, **again)


def test_an_exchange_in_use_can_be_spared_and_a_missing_one_deleted(amqp, name):
    exchange = amqp.exchange()
    amqp.bound(exchange)
    amqp.channel.exchange_delete(name)

    with refused(406, f"exchange '{exchange}' in vhost '/' in use"):
        amqp.channel.exchange_delete(exchange, if_unused=True)
