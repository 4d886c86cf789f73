"""The rounds for kafka-python, aiokafka and confluent-kafka."""

import asyncio
import itertools

import aiokafka
import confluent_kafka
import kafka

from compat.kafka.clients import PADDING

SECONDS = 60
READING = {
    "auto_offset_reset": "earliest",
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
}


def records(first, count):
    """Each record as the keyword arguments that all three producers take."""
    for n in range(first, first + count):
        yield {
            "key": f"k{n}".encode(),
            "value": f"v{n}{PADDING}".encode(),
            "headers": [("n", str(n).encode())],
        }


def line(key, value, headers):
    return b" ".join([key, value, dict(headers)["n"]]).decode()


def next_offsets(taken, partition_class):
    return {partition_class(it.topic, it.partition): it.offset + 1 for it in taken}


class KafkaPython:
    def __init__(self, **options):
        self._options = options

    def produce(self, address, topic, codec, first, count):
        compression = None if codec == "none" else codec
        with self._producer(address, compression_type=compression) as producer:
            for sent in [producer.send(topic, **record) for record in records(first, count)]:
                sent.get(SECONDS)

    def consume(self, address, topic, group, count):
        with self._consumer(address, topic, group) as consumer:
            taken = list(itertools.islice(consumer, count))
            consumer.commit()
        return [line(it.key, it.value, it.headers) for it in taken]

    def relay(self, address, source, sink, group, count):
        with (
            self._producer(address, transactional_id=group) as producer,
            self._consumer(address, source, group) as consumer,
        ):
            producer.init_transactions()
            producer.begin_transaction()
            producer.send(sink, b"", b"aborted").get(SECONDS)
            producer.abort_transaction()

            taken = list(itertools.islice(consumer, count))
            producer.begin_transaction()
            for it in taken:
                producer.send(sink, it.value, it.key, it.headers)
            offsets = {
                partition: kafka.OffsetAndMetadata(offset, "", -1)
                for partition, offset in next_offsets(taken, kafka.TopicPartition).items()
            }
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
            producer.commit_transaction()

    def _producer(self, address, **options):
        return kafka.KafkaProducer(bootstrap_servers=address, **options, **self._options)

    def _consumer(self, address, topic, group):
        options = {"consumer_timeout_ms": SECONDS * 1000, **READING, **self._options}
        return kafka.KafkaConsumer(topic, bootstrap_servers=address, group_id=group, **options)


class Aiokafka:
    def __init__(self, **options):
        self._options = options

    def produce(self, *arguments):
        asyncio.run(self._produce(*arguments))

    def consume(self, *arguments):
        return asyncio.run(self._consume(*arguments))

    def relay(self, *arguments):
        asyncio.run(self._relay(*arguments))

    async def _produce(self, address, topic, codec, first, count):
        compression = None if codec == "none" else codec
        async with self._producer(address, compression_type=compression) as producer:
            sent = [await producer.send(topic, **record) for record in records(first, count)]
            await asyncio.gather(*sent)

    async def _consume(self, address, topic, group, count):
        async with self._consumer(address, topic, group) as consumer:
            taken = [await consumer.getone() for _ in range(count)]
            await consumer.commit()
        return [line(it.key, it.value, it.headers) for it in taken]

    async def _relay(self, address, source, sink, group, count):
        async with (
            self._producer(address, transactional_id=group) as producer,
            self._consumer(address, source, group) as consumer,
        ):
            await producer.begin_transaction()
            await producer.send_and_wait(sink, b"", b"aborted")
            await producer.abort_transaction()

            taken = [await consumer.getone() for _ in range(count)]
            async with producer.transaction():
                for it in taken:
                    await producer.send(sink, it.value, it.key, headers=list(it.headers))
                offsets = next_offsets(taken, aiokafka.TopicPartition)
                await producer.send_offsets_to_transaction(offsets, group)

    def _producer(self, address, **options):
        return aiokafka.AIOKafkaProducer(bootstrap_servers=address, **options, **self._options)

    def _consumer(self, address, topic, group):
        options = READING | self._options
        return aiokafka.AIOKafkaConsumer(
            topic, bootstrap_servers=address, group_id=group, **options
        )


class Confluent:
    def __init__(self, **options):
        self._options = options

    def produce(self, address, topic, codec, first, count):
        producer = confluent_kafka.Producer(self._config(address, compression_type=codec))
        errors = []
        for record in records(first, count):
            producer.produce(topic, **record, on_delivery=lambda error, _: errors.append(error))
        producer.flush(SECONDS)
        assert errors == [None] * count

    def consume(self, address, topic, group, count):
        with self._consumer(address, topic, group) as consumer:
            taken = consumer.consume(count, SECONDS)
            consumer.commit(asynchronous=False)
        return [line(it.key(), it.value(), it.headers()) for it in taken]

    def relay(self, address, source, sink, group, count):
        producer = confluent_kafka.Producer(self._config(address, transactional_id=group))
        producer.init_transactions(SECONDS)
        producer.begin_transaction()
        producer.produce(sink, b"", b"aborted")
        producer.flush(SECONDS)
        producer.abort_transaction(SECONDS)

        with self._consumer(address, source, group) as consumer:
            producer.begin_transaction()
            for it in consumer.consume(count, SECONDS):
                producer.produce(sink, it.value(), it.key(), headers=it.headers())
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction(SECONDS)

    def _consumer(self, address, topic, group):
        consumer = confluent_kafka.Consumer(self._config(address, group_id=group, **READING))
        consumer.subscribe([topic])
        return consumer

    def _config(self, address, **options):
        options |= {"bootstrap_servers": address, **self._options}
        return {k if k.endswith("_cb") else k.replace("_", "."): v for k, v in options.items()}
