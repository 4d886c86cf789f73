"""Random clients, some of them faulty, against the invariants that hold whatever they do."""

import random

import pytest

from tests.mqtt.rig import Rig
from tests.mqtt.wire import PUBACK, PUBCOMP, PUBLISH, PUBREC, PUBREL, Will, frame

TOPICS = ["a", "a/b", "a/c", "$SYS/x"]
FILTERS = ["a", "a/#", "+/b", "$mesh/a/>", "$mesh/!a/c", "$share/g/a/#", "$queue/q", "$SYS/#"]
ANSWERS = {(PUBLISH, 1): PUBACK, (PUBLISH, 2): PUBREC, (PUBREL, 1): PUBCOMP, (PUBREC, 0): PUBREL}


def arrive(rig, chance, name):
    client = rig.dial(chance.choice([3, 4, 5, 5]))
    delay = {"will_delay": chance.randrange(2)}
    will = Will(chance.choice(TOPICS[:3]), b"w", chance.randrange(3), chance.random() < 0.5, delay)
    client.send(
        client.connect_packet(
            name,
            clean=chance.random() < 0.3,
            will=chance.choice([None, will]),
            session_expiry=chance.randrange(3),
            receive_maximum=chance.choice([1, 3, 100]),
            alias_maximum=chance.randrange(3),
            maximum_packet=chance.choice([200, 100_000]),
        )
    )
    return client


def request(client, chance):
    roll, qos = chance.random(), chance.randrange(3)
    if roll < 0.6:
        payload, retain = bytes(chance.choice([0, 5, 5000])), chance.random() < 0.3
        extra = chance.choice([{}, {"message_expiry": 1}, {"user": ("x-delay", "300")}])
        packet = client.publish_packet(chance.choice(TOPICS), payload, qos, retain=retain, **extra)
    elif roll < 0.85:
        packet = client.subscribe_packet((chance.choice(FILTERS), qos), subscription_id=1)
    elif roll < 0.98:
        packet = client.unsubscribe_packet(chance.choice(FILTERS))
    else:
        packet = frame(0xE0)
    if chance.random() < 0.02:
        place = chance.randrange(min(len(packet), 20))
        packet = packet[:place] + chance.randbytes(1) + packet[place + 1 :]
    client.send(packet)


def answer(client, chance):
    while client.socket.unread:
        packet = client.read()
        kind = ANSWERS.get((packet.kind, packet.qos))
        if kind and chance.random() < 0.9:
            refuses = client.version == 5 and kind in (PUBACK, PUBREC) and chance.random() < 0.1
            client.answer(kind, packet.id, chance.choice([0x80, 0x99]) if refuses else 0)


@pytest.mark.parametrize("seed", range(10))
def test_nothing_breaks_and_nothing_is_left_once_all_have_gone(seed, caplog):
    chance, clients = random.Random(seed), {}
    rig = Rig(mqtt_max_queued_messages=8, mqtt_max_session_expiry_ms=2000, cache_bytes=20_000)
    rig.queue("q", ["a/>"], max_redeliveries=2, ack_timeout_ms=400)
    rig.stepping = True

    for _ in range(1500):
        roll, name = chance.random(), chance.choice("wxyz")
        if name not in clients or clients[name].socket.closed or roll < 0.01:
            clients[name] = arrive(rig, chance, name)
        elif roll < 0.012:
            rig.crash()
        elif roll < 0.02:
            clients[name].drop()
        elif roll < 0.04:
            rig.clock.advance(300)
        elif roll < 0.3:
            request(clients[name], chance)
        elif roll < 0.5:
            answer(clients[name], chance)
        else:
            for _ in range(3):
                rig.turn()
    for pipe in list(rig.pipes):
        pipe.close()
    rig.clock.advance(5000)

    assert [record for record in caplog.records if record.exc_info] == []
    assert rig.stored_keys("session", "will", "share") == []
    assert [(queue.name, queue.unacked) for queue in rig.namespace.queues.by_id.values()] == [
        ("q", 0)
    ]
    assert (rig.namespace.clients, rig.namespace.router.mesh.match("a", "mqtt")) == ({}, [])
    rig.namespace.queues.delete(rig.client, "q")
    assert rig.node.memory.ready_bytes == 0
