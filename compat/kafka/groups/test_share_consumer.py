"""The share consumers of librdkafka (confluent-kafka) and franz-go."""

import pytest
from confluent_kafka import AcknowledgeType, ShareConsumer
from paho.mqtt import publish

from compat.kafka.clients import programs
from compat.kafka.groups.sharing import configure, produce
from compat.waiting import eventually

EARLIEST = {"share.auto.offset.reset": "earliest"}


def share_consumer(server, topic, mode=None):
    config = {"bootstrap.servers": server.kafka, "group.id": topic}
    consumer = ShareConsumer(config | ({"share.acknowledgement.mode": mode} if mode else {}))
    consumer.subscribe([topic])
    return consumer


def test_a_share_consumer_accepts_releases_and_rejects(server, topic, outsider):
    configure(server, topic, EARLIEST)
    produce(server, topic, 3)
    answers = {(b"1", 1): AcknowledgeType.RELEASE, (b"2", 1): AcknowledgeType.REJECT}
    seen = []

    def work():
        for message in consumer.poll(0.1):
            seen.append((message.value(), message.delivery_count()))
            consumer.acknowledge(message, answers.get(seen[-1], AcknowledgeType.ACCEPT))
        return len(seen) >= 4

    with share_consumer(server, topic, "explicit") as consumer:
        eventually(work, 60)

    assert sorted(seen) == [(b"0", 1), (b"1", 1), (b"1", 2), (b"2", 1)]


@pytest.mark.own
def test_a_share_consumer_reads_what_its_topic_captured_from_mqtt(server, topic):
    configure(server, topic, EARLIEST)
    publish.single(topic, b"21.5", qos=1, hostname=server.mqtt_host, port=server.mqtt_port)

    with share_consumer(server, topic) as consumer:
        (message,) = eventually(lambda: list(consumer.poll(0.1)))

    assert (message.key(), message.value()) == (topic.encode(), b"21.5")
    assert message.headers() == [("x-subject", topic.encode())]


def test_two_share_consumers_get_each_of_many_compressed_records_once(server, topic, outsider):
    configure(server, topic, EARLIEST)
    for partition in range(4):
        produce(server, topic, 5000, partition, **{"compression.type": "zstd"})
    seen = []

    def work():
        for consumer in (first, second):
            seen.extend((it.partition(), it.offset(), it.value()) for it in consumer.poll(0.01))
        return len(seen) >= 20_000

    with share_consumer(server, topic) as first, share_consumer(server, topic) as second:
        eventually(work, 90)

    assert sorted(seen) == [(p, n, str(n).encode()) for p in range(4) for n in range(5000)]


@pytest.mark.extended
def test_what_franz_go_has_accepted_does_not_go_to_the_next_member(server, topic, outsider):
    """It acknowledges on another connection than it fetches on."""
    configure(server, topic, EARLIEST)

    for count in (3, 2):
        produce(server, topic, count)
        printed = programs.go("franz-go").run("share", server.kafka, topic, topic, count)
        assert printed == [f"{number} 1" for number in range(count)]
