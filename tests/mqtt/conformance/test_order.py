"""Which of two packets comes first, and whose turn is next, where MQTT leaves it to the broker."""

from collections import Counter

import pytest

from tests.mqtt.wire import (
    CONNACK,
    PINGRESP,
    PUBACK,
    PUBCOMP,
    PUBLISH,
    PUBREC,
    PUBREL,
    SUBACK,
    UNSUBACK,
    frame,
    short,
)


def kinds(client, count):
    return [client.read().kind for _ in range(count)]


@pytest.fixture(params=["clean", "stored"])
def client(request, connect_any, name):
    return connect_any(name) if request.param == "clean" else connect_any.persistent(name)


@pytest.mark.parametrize("prefix", ["", "$share/g/"])
@pytest.mark.parametrize("qos", [0, 1, 2])
def test_pubrec_comes_before_the_publishers_own_copy(client, name, prefix, qos):
    client.subscribe(prefix + name, qos)
    for number in (1, 2):  # the second finds its route cached
        client.send(client.publish_packet(name, b"x", 2, id=number))
        assert client.read().kind == PUBREC
        client.answer(PUBREL, number)
        rest = kinds(client, 2)
        assert (sorted(rest) if prefix else rest) == [PUBLISH, PUBCOMP]


def test_pubrec_comes_first_even_when_it_waits_for_another_sessions_disk(connect_any, name):
    away = connect_any.persistent(name)
    away.subscribe(name, 2)
    away.leave()
    client = connect_any.subscribed(name, 2)
    client.send(client.publish_packet(name, b"x", 2, id=1), frame(0x62, short(1)))
    assert kinds(client, 3) == [PUBREC, PUBLISH, PUBCOMP]


def test_the_publishers_own_copy_comes_before_puback(client, name):
    client.subscribe(name, 2)
    client.publish(name, b"leaves nothing behind", 2)
    client.receive()
    client.send(client.publish_packet(name, b"x", 1))
    assert kinds(client, 2) == [PUBLISH, PUBACK]


def test_an_answer_comes_before_what_a_later_packet_causes(connect_any, name):
    client = connect_any.subscribed(name)
    first, second = (client.publish_packet(name, b"x", 1) for _ in range(2))
    client.send(frame(0xC0), first, second)
    assert kinds(client, 5) == [PINGRESP, PUBLISH, PUBACK, PUBLISH, PUBACK]


def test_suback_and_unsuback_enclose_a_subscriptions_messages(client, connect_any, name):
    connect_any().publish(name, b"kept", retain=True)
    live = client.publish_packet(name, b"live")
    client.send(client.subscribe_packet((name, 0)), live, client.unsubscribe_packet(name), live)
    assert kinds(client, 4) == [SUBACK, PUBLISH, PUBLISH, UNSUBACK]
    assert client.drain() == []


def test_a_backlog_follows_connack_and_precedes_later_answers(connect_any, name):
    away = connect_any.persistent(name)
    away.subscribe(name)
    away.leave()
    connect_any().publish(name, b"waiting")
    back = connect_any.dial()
    back.send(back.connect_packet(name, clean=False), back.subscribe_packet((f"{name}/more", 1)))
    assert kinds(back, 3) == [CONNACK, PUBLISH, SUBACK]


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_the_members_of_a_shared_subscription_take_turns_in_a_burst(connect_any, name, qos):
    members = [connect_any.subscribed(f"$share/g/{name}", qos) for _ in range(3)]
    writer = connect_any()
    writer.send(*[writer.publish_packet(name, b"%d" % n, qos, id=n + 1) for n in range(12)])
    if qos == 2:
        writer.send(*[frame(0x62, short(n + 1)) for n in range(12)])
    got = [[int(member.peek().payload) for _ in range(4)] for member in members]
    assert got == [list(range(first, 12, 3)) for first in range(3)]


def test_a_new_member_of_a_shared_subscription_waits_for_everyone_elses_turn(connect_any, name):
    first, second = (connect_any.subscribed(f"$share/g/{name}") for _ in range(2))
    writer = connect_any()
    writer.publish(name, b"0")
    third = connect_any.subscribed(f"$share/g/{name}")
    for payload in (b"1", b"2", b"3"):
        writer.publish(name, payload)
    assert first.payloads(2) + second.payloads(1) + third.payloads(1) == [b"0", b"2", b"1", b"3"]


def test_no_subscription_starves_another_of_a_small_receive_maximum(connect5, name):
    reader, writer = connect5(receive_maximum=1), connect5()
    topics = [f"{name}/{each}" for each in "abc"]
    for prefix, topic in zip(["", "$share/g/", "$share/g/"], topics, strict=True):
        reader.subscribe(prefix + topic)
    for topic in topics * 10:
        writer.publish(topic, b"x")
    shares = Counter(reader.receive().topic for _ in range(15))
    assert all(shares[topic] >= 4 for topic in topics), shares
