"""SUBSCRIBE, UNSUBSCRIBE, matching, subscription options and shared subscriptions."""

import pytest

from tests.mqtt.wire import NO_LOCAL, PUBACK, PUBREC, SUBACK, UNSUBACK


def test_suback_answers_each_filter_in_order(connect, name):
    """3.1.1: MQTT-3.8.4-1, MQTT-3.8.4-2, MQTT-3.8.4-4, MQTT-3.8.4-5, MQTT-3.9.3-1, MQTT-3.9.3-2,
    MQTT-2.3.1-7.

    5: MQTT-3.8.4-1, MQTT-3.8.4-2, MQTT-3.8.4-5, MQTT-3.8.4-6, MQTT-3.8.4-7, MQTT-3.9.3-1,
    MQTT-3.9.3-2, MQTT-2.2.1-6.
    """
    client = connect()
    client.send(client.subscribe_packet(*[(f"{name}/{qos}", qos) for qos in (2, 0, 1)], id=4242))
    answer = client.expect(SUBACK)
    assert (answer.id, answer.reasons) == (4242, [2, 0, 1])
    for qos in range(3):
        connect().publish(f"{name}/{qos}", qos=2)
        assert client.receive().qos == qos


def test_subscribing_again_replaces_the_subscription(connect, name):
    """3.1.1: MQTT-3.8.4-3. 5: MQTT-3.8.4-3."""
    reader = connect.subscribed(name, 2)
    reader.subscribe(name, 1)
    connect().publish(name, qos=2)
    assert [got.qos for got in reader.drain()] == [1]


def test_overlapping_subscriptions_deliver_at_the_highest_qos(connect, name):
    """3.1.1: MQTT-3.3.5-1. 5: MQTT-3.3.4-2."""
    reader = connect.subscribed(f"{name}/#", 0)
    reader.subscribe(f"{name}/+", 1)
    connect().publish(f"{name}/a", qos=2)
    assert max(got.qos for got in reader.drain()) == 1


@pytest.mark.own
def test_overlapping_subscriptions_deliver_one_copy_with_every_identifier(connect5, name):
    """5: MQTT-3.3.4-3, MQTT-3.3.4-4, MQTT-3.3.4-5."""
    reader = connect5()
    reader.subscribe(f"{name}/#", 0, subscription_id=5)
    reader.subscribe(f"{name}/+", 1, subscription_id=268_435_455)
    reader.subscribe(f"{name}/a", 0)
    reader.subscribe(f"{name}/b", 2, subscription_id=6)
    connect5().publish(f"{name}/a", qos=2)
    (got,) = reader.drain()
    assert (got.qos, sorted(got.properties["subscription_id"])) == (1, [5, 268_435_455])


def test_a_subscription_identifier_comes_with_retained_and_live_messages(connect5, name):
    """5: MQTT-3.3.4-3."""
    reader, writer = connect5(), connect5()
    writer.publish(name, b"kept", retain=True)
    reader.subscribe(name, subscription_id=300)
    kept = reader.receive()
    writer.publish(name, b"live", 0)
    assert [got.properties["subscription_id"] for got in (kept, reader.receive())] == [[300]] * 2


TOPICS = ["", "/", "/a", "/a/", "/a/b", "/a/b/c", "/a//c", "/A", "/a b", "/a.b", "/*", "/>"]


@pytest.mark.parametrize(
    ("ending", "matched"),
    [
        ("/#", TOPICS),
        ("/a/#", ["/a", "/a/", "/a/b", "/a/b/c", "/a//c"]),
        ("/+", ["/", "/a", "/A", "/a b", "/a.b", "/*", "/>"]),
        ("/a/+", ["/a/", "/a/b"]),
        ("/+/+/c", ["/a/b/c", "/a//c"]),
        ("/a", ["/a"]),
        ("/a.b", ["/a.b"]),
        ("/*", ["/*"]),
        ("/>", ["/>"]),
    ],
)
def test_filters_match_level_by_level_with_no_normalising(connect4, name, ending, matched):
    """3.1.1: MQTT-4.7.3-4, MQTT-3.3.2-3, MQTT-3.8.3-2. 5: MQTT-4.7.3-4."""
    reader, writer = connect4.subscribed(name + ending), connect4()
    for topic in TOPICS:
        writer.publish(name + topic)
    assert [got.topic.removeprefix(name) for got in reader.drain()] == matched


def test_a_byte_order_mark_and_a_leading_slash_are_kept(connect, name):
    """3.1.1: MQTT-1.5.3-3. 5: MQTT-1.5.4-3."""
    reader, writer = connect.subscribed(f"\ufeff{name}"), connect()
    reader.subscribe(f"/{name}")
    for topic in (name, f"\ufeff{name}", f"/{name}"):
        writer.publish(topic)
    assert [got.topic for got in reader.drain()] == [f"\ufeff{name}", f"/{name}"]


def test_the_longest_topic_is_carried(connect, name):
    """3.1.1: MQTT-4.7.3-3. 5: MQTT-4.7.3-3."""
    topic = f"{name}/".ljust(65535, "x")
    reader = connect.subscribed(topic)
    connect().publish(topic)
    assert reader.receive().topic == topic


def test_a_leading_wildcard_skips_dollar_topics(connect, name):
    """3.1.1: MQTT-4.7.2-1. 5: MQTT-4.7.2-1."""
    wild, named = connect.subscribed(f"+/{name}"), connect.subscribed(f"$app/{name}")
    everything = connect.subscribed("#", 0)
    connect().publish(f"$app/{name}", b"hidden")
    assert named.receive().payload == b"hidden"
    assert wild.drain() == []
    assert f"$app/{name}" not in [got.topic for got in everything.drain()]


def test_unsubscribe_removes_exactly_the_filters_named(connect, name):
    """3.1.1: MQTT-3.10.4-1, MQTT-3.10.4-2, MQTT-3.10.4-4, MQTT-3.10.4-5, MQTT-3.10.4-6.

    5: MQTT-3.10.4-1, MQTT-3.10.4-2, MQTT-3.10.4-4, MQTT-3.10.4-5, MQTT-3.10.4-6, MQTT-3.11.3-1,
    MQTT-3.11.3-2.
    """
    reader, writer = connect(), connect()
    for level in "abc":
        reader.subscribe(f"{name}/{level}")
    reader.send(reader.unsubscribe_packet(f"{name}/a", f"{name}/+", f"{name}/c", id=99))
    answer = reader.expect(UNSUBACK)
    assert (answer.id, answer.reasons) == (99, [0, 0x11, 0] if reader.version == 5 else [])
    for level in "abc":
        writer.publish(f"{name}/{level}")
    assert [got.topic for got in reader.drain()] == [f"{name}/b"]


@pytest.mark.parametrize("prefix", ["", "$share/g/"])
def test_a_delivery_under_way_is_completed_after_unsubscribing(connect, name, prefix):
    """3.1.1: MQTT-3.10.4-3. 5: MQTT-3.10.4-3."""
    reader = connect.subscribed(prefix + name, 2)
    connect().publish(name, b"begun", 2)
    got = reader.peek()
    reader.unsubscribe(prefix + name)
    assert reader.acknowledge(got).payload == b"begun"
    assert reader.drain() == []


def test_no_local_withholds_a_clients_own_messages(connect5, name):
    """5: MQTT-3.8.3-3."""
    client = connect5.subscribed(name, 1 | NO_LOCAL)
    client.publish(name, b"mine")
    connect5().publish(name, b"theirs")
    assert [got.payload for got in client.drain()] == [b"theirs"]


def test_a_shared_subscription_gives_each_message_to_one_member_of_each_group(connect, name):
    """5: MQTT-4.8.2-1, MQTT-4.8.2-2."""
    members = [connect.subscribed(f"$share/g/{name}/#") for _ in range(2)]
    other_group, plain = connect.subscribed(f"$share/h/{name}/#"), connect.subscribed(f"{name}/#")
    writer, bodies = connect(), [b"%d" % number for number in range(6)]
    for body in bodies:
        writer.publish(f"{name}/a", body)
    shares = [member.payloads(3) for member in members]
    assert sorted(shares[0] + shares[1]) == bodies
    assert other_group.payloads(6) == plain.payloads(6) == bodies
    assert members[0].drain() == members[1].drain() == []


def test_each_member_gets_its_own_qos_and_identifier(connect5, name):
    """5: MQTT-4.8.2-3."""
    members, writer = [connect5() for _ in range(3)], connect5()
    for qos, member in enumerate(members):
        member.subscribe(f"$share/g/{name}", qos, subscription_id=qos + 1)
    for _ in members:
        writer.publish(name, qos=2)
    got = [member.receive() for member in members]
    assert [(one.qos, one.properties["subscription_id"]) for one in got] == [
        (0, [1]),
        (1, [2]),
        (2, [3]),
    ]


def test_a_shared_subscription_gets_no_retained_message(connect, name):
    """5: MQTT-3.3.1-9, which holds for subscriptions that are not shared."""
    connect().publish(name, b"kept", retain=True)
    assert connect.subscribed(f"$share/g/{name}").drain() == []


def test_a_shared_qos_2_delivery_waits_for_its_member(connect5, name):
    """5: MQTT-4.8.2-4."""
    chosen = connect5.persistent(name)
    chosen.subscribe(f"$share/g/{name}", 2)
    connect5().publish(name, b"once", 2)
    first = chosen.peek()
    other = connect5.subscribed(f"$share/g/{name}", 2)
    chosen.vanish()
    assert other.drain() == []
    again = connect5.persistent(name).receive()
    assert (again.id, again.payload, again.dup) == (first.id, b"once", True)


def test_a_shared_qos_2_delivery_ends_with_its_members_session(connect5, name):
    """5: MQTT-4.8.2-5."""
    chosen, writer = connect5.subscribed(f"$share/g/{name}", 2), connect5()
    writer.publish(name, b"once", 2)
    chosen.peek()
    other = connect5.subscribed(f"$share/g/{name}", 2)
    chosen.vanish()
    writer.publish(name, b"next", 2)
    assert other.receive().payload == b"next"


@pytest.mark.parametrize(("qos", "kind"), [(1, PUBACK), (2, PUBREC)])
def test_a_shared_message_that_a_member_refuses_goes_to_no_other(connect5, name, qos, kind):
    """5: MQTT-4.8.2-6."""
    chosen, writer = connect5.subscribed(f"$share/g/{name}", qos), connect5()
    writer.publish(name, b"unwanted", qos)
    got = chosen.peek()
    other = connect5.subscribed(f"$share/g/{name}", qos)
    chosen.answer(kind, got.id, 0x80)
    chosen.leave()
    writer.publish(name, b"next", qos)
    assert other.receive().payload == b"next"


@pytest.mark.own
def test_a_lost_members_qos_1_messages_go_to_another(connect, name):
    lost = connect.persistent(name)
    lost.subscribe(f"$share/g/{name}")
    connect().publish(name, b"work")
    lost.peek()
    other = connect.subscribed(f"$share/g/{name}")
    lost.drop()
    got = other.receive()
    assert (got.payload, got.dup) == (b"work", False)


def test_a_group_keeps_messages_while_its_only_member_is_away(connect, name):
    member = connect.persistent(name)
    member.subscribe(f"$share/g/{name}")
    member.leave()
    connect().publish(name, b"waiting")
    assert connect.persistent(name).receive().payload == b"waiting"


def test_a_group_ends_with_its_last_member(connect, name):
    connect.subscribed(f"$share/g/{name}").leave()
    writer = connect()
    writer.publish(name, b"to nobody")
    member = connect.subscribed(f"$share/g/{name}")
    writer.publish(name, b"next")
    assert member.receive().payload == b"next"
