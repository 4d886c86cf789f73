"""What stock clients see of codecs, offset resets, retention, compaction and transactions."""

from contextlib import closing

import aiokafka
import confluent_kafka
import pytest
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError

from compat.kafka.logs.topic import EARLIEST, data_of
from compat.waiting import eventually
from tests.kafka.batches import CODECS, batches, now, records

TEXT = b"compressible " * 100
DEADLINE = 60


def consumer_of(topic, **options):
    consumer = KafkaConsumer(
        bootstrap_servers=topic.address,
        group_id=topic.name,
        enable_auto_commit=False,
        fetch_max_wait_ms=20,
        **options,
    )
    consumer.assign([TopicPartition(topic.name, 0)])
    return closing(consumer)


def take(consumer, count):
    taken = []

    def enough():
        for some in consumer.poll(50).values():
            taken.extend(some)
        return len(taken) >= count

    eventually(enough, DEADLINE)
    return taken


def read_to_end(topic, isolation="read_committed"):
    """The values that librdkafka gives, up to the end of the partition."""
    settings = {"group.id": topic.name, "isolation.level": isolation, "enable.partition.eof": True}
    settings |= {"bootstrap.servers": topic.address, "fetch.wait.max.ms": 20}
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        consumer.assign(
            [confluent_kafka.TopicPartition(topic.name, 0, confluent_kafka.OFFSET_BEGINNING)]
        )
        found = []
        while not (message := consumer.poll(DEADLINE)).error():
            found.append(message.value())
    assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
    return found


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_batches_arrive_and_stay_compressed(topic, codec):
    with closing(KafkaProducer(bootstrap_servers=topic.address, compression_type=codec)) as python:
        python.send(topic.name, TEXT).get(DEADLINE)
    native = confluent_kafka.Producer(
        {"bootstrap.servers": topic.address, "compression.type": codec}
    )
    native.produce(topic.name, TEXT, partition=0)
    assert native.flush(DEADLINE) == 0

    stored = batches(data_of(topic.fetch()))

    assert [each.compression_type for each in stored] == [CODECS[codec]] * 2
    assert read_to_end(topic) == [TEXT, TEXT]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_librdkafka_reads_what_the_broker_compressed(make_topic, codec):
    topic = make_topic(compression_type=codec)
    topic.append(TEXT * 100, b"short")
    assert batches(data_of(topic.fetch()))[0].compression_type == CODECS[codec]
    assert read_to_end(topic) == [TEXT * 100, b"short"]


def test_a_new_group_starts_where_auto_offset_reset_says(topic):
    topic.append(b"old")
    partition = TopicPartition(topic.name, 0)
    for reset, position in (("earliest", 0), ("latest", 1)):
        with consumer_of(topic, auto_offset_reset=reset) as consumer:
            assert consumer.position(partition) == position
    with (
        consumer_of(topic, auto_offset_reset="none") as consumer,
        pytest.raises(NoOffsetForPartitionError),
    ):
        take(consumer, 1)


@pytest.mark.parametrize(
    "configs",
    [
        pytest.param({}, id="deleted"),
        pytest.param({"retention_bytes": 1}, id="retention", marks=pytest.mark.own),
    ],
)
def test_auto_offset_reset_applies_once_a_committed_offset_is_gone(make_topic, configs):
    topic = make_topic(**configs)
    partition = TopicPartition(topic.name, 0)
    with consumer_of(topic) as consumer:
        consumer.commit({partition: OffsetAndMetadata(1, "", -1)})
    topic.append(b"read", b"missed")
    topic.append(b"kept")
    if not configs:
        topic.delete_records(2)
    eventually(lambda: topic.offset(EARLIEST).offset == 2)

    with consumer_of(topic, auto_offset_reset="earliest") as consumer:
        assert [record.value for record in take(consumer, 1)] == [b"kept"]
    with consumer_of(topic, auto_offset_reset="latest") as consumer:
        eventually(lambda: not consumer.poll(50) and consumer.position(partition) == 3)
    with (
        consumer_of(topic, auto_offset_reset="none") as consumer,
        pytest.raises(OffsetOutOfRangeError),
    ):
        take(consumer, 1)


@pytest.mark.own
def test_retention_counts_from_arrival_and_leaves_the_end_where_it_was(make_topic):
    topic = make_topic(retention_ms=100)
    topic.append(b"from the future", times=[now() + 600_000])
    eventually(lambda: topic.offset(EARLIEST).offset == 1)
    assert topic.append(b"next") == 1


EAGER = {"cleanup_policy": "compact", "min_cleanable_dirty_ratio": 0, "segment_ms": 1}


def test_compaction_keeps_the_offsets_and_timestamps_of_what_survives(make_topic):
    topic = make_topic(**EAGER)
    time = now()
    times = [time - 30, time - 10, time - 20]
    topic.append(TEXT, TEXT, TEXT, keys=[b"a", b"b", b"a"], times=times, codec=CODECS["lz4"])
    topic.append(b"closes Kafka's segment", keys=[b"z"], times=[time + 1000])

    def survivors():
        return [(r.offset, r.key, r.timestamp) for r in records(data_of(topic.fetch()))]

    eventually(lambda: survivors()[0][0] == 1, DEADLINE)
    assert survivors()[:2] == [(1, b"b", times[1]), (2, b"a", times[2])]


@pytest.mark.own
async def test_consumers_reach_the_end_of_a_log_whose_last_records_were_compacted_away(make_topic):
    topic = make_topic(**EAGER, delete_retention_ms=0)
    topic.append(b"stays", keys=[b"a"])
    topic.append(b"goes", keys=[b"b"])
    topic.append(None, keys=[b"b"])
    eventually(lambda: topic.values() == [b"stays"])

    assert read_to_end(topic) == [b"stays"]
    with consumer_of(topic, auto_offset_reset="earliest") as consumer:
        partition = TopicPartition(topic.name, 0)
        eventually(lambda: not consumer.poll(50) and consumer.position(partition) == 3)
    place = aiokafka.TopicPartition(topic.name, 0)
    async with aiokafka.AIOKafkaConsumer(bootstrap_servers=topic.address) as consumer:
        consumer.assign([place])
        consumer.seek(place, 1)
        while await consumer.position(place) != 3:
            assert not await consumer.getmany(timeout_ms=50)


def test_only_uncommitted_readers_see_an_aborted_transaction(topic):
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": topic.address, "transactional.id": topic.name}
    )
    producer.init_transactions(DEADLINE)
    ends = {b"aborted": producer.abort_transaction, b"committed": producer.commit_transaction}
    for value, end in [*ends.items()] * 2:
        producer.begin_transaction()
        producer.produce(topic.name, value, partition=0)
        producer.flush(DEADLINE)
        end(DEADLINE)
    eventually(lambda: topic.fetch().last_stable_offset == 8)

    assert read_to_end(topic) == [b"committed"] * 2
    assert read_to_end(topic, "read_uncommitted") == [b"aborted", b"committed"] * 2


@pytest.mark.own
@pytest.mark.extended
def test_librdkafka_goes_on_across_a_broker_restart_with_nothing_lost_or_repeated(
    launch, make_topic
):
    broker = launch()
    topic = make_topic(on=broker)
    settings = {"bootstrap.servers": broker.kafka, "log_level": 0, "reconnect.backoff.max.ms": 100}
    producer = confluent_kafka.Producer(settings | {"enable.idempotence": True})
    consumer = confluent_kafka.Consumer(
        settings
        | {"group.id": topic.name, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20}
    )
    consumer.subscribe([topic.name])
    sent, seen = [b"%d" % number for number in range(2000)], []

    def has_seen(count):
        seen.extend(each.value() for each in consumer.consume(100, 0.05) if not each.error())
        return len(seen) >= count

    for value in sent[:1000]:
        producer.produce(topic.name, value, partition=0)
    eventually(lambda: has_seen(1), DEADLINE)
    broker.kill()
    for value in sent[1000:]:
        producer.produce(topic.name, value, partition=0)
    broker.restart()

    eventually(lambda: has_seen(2000), DEADLINE)
    consumer.close()
    assert seen == sent
