"""Python clients that are given an address and a group's name, and nothing else.

So the topic is created by their first request, the group starts at its end, and the consumers
commit by themselves.
"""

import asyncio

import aiokafka
import confluent_kafka
import kafka
import pytest

from compat.waiting import eventually

SECONDS = 60


def kafka_python(address, name):
    with (
        kafka.KafkaProducer(bootstrap_servers=address) as producer,
        kafka.KafkaConsumer(name, bootstrap_servers=address, group_id=name) as consumer,
    ):

        def exchange():
            producer.send(name, b"hello").get(SECONDS)
            return [it.value for taken in consumer.poll(1000).values() for it in taken]

        return eventually(exchange, SECONDS)


def librdkafka(address, name):
    producer = confluent_kafka.Producer({"bootstrap.servers": address})

    def send():
        producer.produce(name, b"hello")
        assert producer.flush(SECONDS) == 0

    send()  # its consumers create no topic
    with confluent_kafka.Consumer({"bootstrap.servers": address, "group.id": name}) as consumer:
        consumer.subscribe([name])
        return [eventually(lambda: send() or consumer.poll(0.1), SECONDS).value()]


def asynchronous(address, name):
    async def exchange():
        async with (
            asyncio.timeout(SECONDS),
            aiokafka.AIOKafkaProducer(bootstrap_servers=address) as producer,
            aiokafka.AIOKafkaConsumer(name, bootstrap_servers=address, group_id=name) as consumer,
        ):
            while not (found := await consumer.getmany(timeout_ms=100)):
                await producer.send_and_wait(name, b"hello")
            return [it.value for taken in found.values() for it in taken]

    return asyncio.run(exchange())


@pytest.mark.parametrize("client", [kafka_python, librdkafka, asynchronous])
def test_a_client_on_its_defaults_produces_consumes_and_commits(server, name, client):
    assert set(client(server.kafka, name)) == {b"hello"}

    with kafka.KafkaAdminClient(bootstrap_servers=server.kafka) as admin:
        assert any(it.offset > 0 for it in admin.list_group_offsets(name)[name].values())
