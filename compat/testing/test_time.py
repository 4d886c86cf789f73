"""`advance` moves time for messages, and for nothing else."""

import time
from contextlib import closing

import confluent_kafka
import pika
import pytest
from paho.mqtt.packettypes import PacketTypes

from compat.mesh.clients import Note
from compat.mqtt.paho_client import Paho, properties
from compat.waiting import eventually
from tests.http.rest import Rest, bodies
from triwire._run import addresses

pytestmark = pytest.mark.own

HOUR, DAY = 3600, 86400


def climb_a_ladder_of_ttls(kit):
    with pika.BlockingConnection(pika.URLParameters(kit.amqp_url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare("rung3", durable=True)
        for rung in range(3):
            onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": f"rung{rung + 1}"}
            channel.queue_declare(
                f"rung{rung}", durable=True, arguments=onward | {"x-message-ttl": 200_000}
            )
        channel.basic_publish("", "rung0", b"kettle", pika.BasicProperties(delivery_mode=2))

        kit.advance(500)
        assert channel.queue_declare("rung2", passive=True).method.message_count == 1
        kit.advance(100)
        assert channel.basic_get("rung3")[2] == b"kettle"


def test_one_deadline_leads_to_the_next(kit):
    climb_a_ladder_of_ttls(kit)


def test_it_waits_for_a_disk_and_a_restart_keeps_the_time(launch):
    kit = addresses(launch("--testing").listeners)
    rest = Rest(kit.http_url)
    climb_a_ladder_of_ttls(kit)
    rest.put("/v1/queues/later")
    rest.send("/v1/queues/later", "kettle", headers={"x-delay": HOUR * 1000})

    kit.advance(HOUR - 300)
    kit.restart()
    assert rest.receive("/v1/queues/later") == []
    kit.advance(300)
    assert bodies(rest.receive("/v1/queues/later")) == ["kettle"]


def test_ack_timeouts_and_retry_delays_fall_due(kit, rest):
    rest.put("/v1/queues/work", ack_timeout_ms=300_000, redelivery_delay_ms=600_000)
    rest.send("/v1/queues/work", "kettle")
    assert len(rest.receive("/v1/queues/work")) == 1

    kit.advance(800)
    assert rest.receive("/v1/queues/work") == []
    kit.advance(100)
    assert [each["deliveries"] for each in rest.receive("/v1/queues/work")] == [2]


def test_a_deadline_that_has_come_nearer_falls_due_by_itself(kit, rest):
    rest.put("/v1/queues/later")
    rest.send("/v1/queues/later", "kettle", headers={"x-delay": HOUR * 1000})

    kit.advance(HOUR - 0.2)

    assert bodies(rest.receive("/v1/queues/later", wait_ms=20_000)) == ["kettle"]


def test_retention_and_unused_queues_expire(kit, kafka, rest):
    kafka.create("orders", {"retention.ms": str(DAY * 1000)})
    kafka.publish("orders", Note(b"old"))
    rest.put("/v1/queues/idle", expires_ms=HOUR * 1000)

    kit.advance(DAY / 2)
    rest.refused(404, "GET", "/v1/queues/idle")
    kafka.publish("orders", Note(b"new"))
    kit.advance(DAY * 0.75)

    assert next(kafka.read("orders")).body == b"new"


def test_mqtt_sessions_wills_and_retained_messages_expire(kit, rest):
    client = Paho("device")
    late = properties(PacketTypes.WILLMESSAGE, WillDelayInterval=HOUR)
    client.client.will_set("gone", b"bye", properties=late)
    client.client.reconnect_delay_set(DAY, DAY)
    lasting = properties(PacketTypes.CONNECT, SessionExpiryInterval=DAY)
    with closing(client.connect(kit.mqtt_host, kit.mqtt_port, properties=lasting)):
        client.publish(
            "state", b"on", retain=True, properties=properties(MessageExpiryInterval=DAY)
        )
        kit.disconnect("mqtt")
        kit.advance(HOUR / 2)
        assert kit.published("gone") == []
        kit.advance(HOUR / 2)
        assert len(kit.published("gone")) == 1
        assert rest.get("/v1/sessions")["total"] == 1

        kit.advance(DAY)
        assert rest.get("/v1/sessions")["total"] == 0
        assert rest.get("/v1/retained")["messages"] == []


def test_connections_outlast_it_and_dates_stay_real(kit, rest, enter):
    url = pika.URLParameters(kit.amqp_url + "?heartbeat=1")
    connection = enter(pika.BlockingConnection(url))
    device = enter(closing(Paho().connect(kit.mqtt_host, kit.mqtt_port, keepalive=2)))
    rest.put("/v1/queues/q")

    for _ in range(6):
        kit.advance(30 * DAY)
        connection.sleep(0.2)

    connection.channel().basic_publish("", "q", b"kettle")
    assert device.endings.empty()
    assert abs(rest.wait("/v1/queues/q")[0]["arrived_at"] / 1000 - time.time()) < 60


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_member_outlasts_it_and_sees_a_rebalance(kit, rest, enter, protocol):
    rest.put("/v1/topics/orders", partitions=2)
    quick = {"heartbeat.interval.ms": 100} if protocol == "classic" else {}
    settings = {"bootstrap.servers": kit.kafka, "group.id": "g", "group.protocol": protocol}
    consumer, seen = enter(closing(confluent_kafka.Consumer(settings | quick))), []

    def note(what):
        return lambda _, partitions: partitions and seen.append((what, len(partitions)))

    consumer.subscribe(["orders"], note("assigned"), note("revoked"), note("lost"))
    eventually(lambda: consumer.poll(0.02) or seen)

    kit.advance(DAY)
    kit.rebalance("g")

    eventually(lambda: consumer.poll(0.02) or len(seen) == 3)
    assert seen == [("assigned", 2), ("revoked", 2), ("assigned", 2)]


def test_wrong_requests_are_explained(kit, rest):
    with pytest.raises(ValueError, match="only forward"):
        kit.advance(-1)
    with pytest.raises(RuntimeError, match="no group 'nobody'"):
        kit.rebalance("nobody")
    rest.refused(400, "POST", "/v1/testing/clock", {"advance_ms": -1})
