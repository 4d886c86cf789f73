"""Produce: acknowledgements, refusals, timestamps and idempotence."""

import pytest

from compat.kafka.logs.topic import MB, data_of
from compat.waiting import eventually
from protocols.kafka.codes import Code
from protocols.kafka.schemas.produce import PRODUCE
from protocols.kafka.schemas.transactions import (
    DESCRIBE_PRODUCERS,
    DescribeProducersRequest,
    ProducersTopic,
)
from tests.kafka.batches import CODECS, batch, batches, message_set, now, patched, records

MAX_TIMESTAMP_AT = 35


@pytest.mark.parametrize("version", range(3, 14))
def test_every_version_stores_a_batch_and_names_its_offset(topic, version):
    topic.append(b"a", b"b")
    result = topic.produce(batch(b"c"), version)
    assert (result.error_code, result.base_offset) == (0, 2)
    assert topic.values() == [b"a", b"b", b"c"]


def test_acks_0_stores_the_batch_and_gets_no_response(topic):
    topic.wire.send(PRODUCE, topic.produce_request(batch(b"quiet"), acks=0), answered=False)
    assert topic.produce(batch(b"loud"), acks=1).base_offset == 1
    eventually(lambda: topic.values() == [b"quiet", b"loud"])


def test_a_refusal_under_acks_0_closes_the_connection(topic):
    request = topic.produce_request(batch(b"lost"), partition=9, acks=0)
    topic.wire.send(PRODUCE, request, answered=False)
    assert topic.wire.is_closed_by_broker()


def test_other_acks_are_refused(topic):
    assert topic.produce(batch(b"a"), acks=2).error_code == Code.INVALID_REQUIRED_ACKS


def test_pipelined_requests_are_answered_in_order_with_their_true_offsets(topic):
    for number in range(50):
        topic.wire.send(PRODUCE, topic.produce_request(batch(b"%d" % number)))
    answers = [topic.wire.receive().responses[0].partition_responses[0] for _ in range(50)]
    assert [answer.base_offset for answer in answers] == list(range(50))


@pytest.mark.parametrize(
    ("data", "code"),
    [
        pytest.param(batch(b"value")[:-2] + b"!\0", Code.CORRUPT_MESSAGE, id="checksum"),
        pytest.param(batch(b"a") + batch(b"b"), Code.INVALID_RECORD, id="two batches"),
        pytest.param(patched(batch(b"a"), 57, ">i", 2), Code.INVALID_RECORD, id="count"),
        pytest.param(patched(batch(b"a"), 21, ">h", 0x20), Code.INVALID_RECORD, id="control"),
        pytest.param(message_set(b"a", magic=1), Code.INVALID_RECORD, id="old magic"),
        pytest.param(b"", Code.INVALID_RECORD, id="nothing"),
        pytest.param(batch(b"a", times=[2**62]), Code.INVALID_TIMESTAMP, id="far future"),
        pytest.param(batch(bytes(2000)), Code.MESSAGE_TOO_LARGE, id="max.message.bytes"),
    ],
)
def test_a_bad_batch_gets_its_code_and_stores_nothing(make_topic, data, code):
    topic = make_topic(max_message_bytes=1000)
    result = topic.produce(data)
    assert (result.error_code, result.base_offset) == (code, -1)
    assert topic.append(b"good") == 0


def test_a_bad_partition_does_not_fail_the_others_of_its_request(topic):
    request = topic.produce_request(batch(b"lost"), partition=5)
    request.topic_data[0].partition_data += (
        topic.produce_request(batch(b"kept")).topic_data[0].partition_data
    )
    results = topic.wire.call(PRODUCE, request, 12).responses[0].partition_responses
    assert {r.index: r.error_code for r in results} == {5: Code.UNKNOWN_TOPIC_OR_PARTITION, 0: 0}
    assert topic.values() == [b"kept"]


@pytest.mark.unspread
def test_an_unknown_topic_id_is_refused(topic):
    topic.id = b"no such topic id"
    assert topic.produce(batch(b"a")).error_code == Code.UNKNOWN_TOPIC_ID
    assert topic.fetch().error_code == Code.UNKNOWN_TOPIC_ID


def test_zstd_needs_version_7(topic):
    data = batch(bytes(500), codec=CODECS["zstd"])
    assert topic.produce(data, 6).error_code == Code.UNSUPPORTED_COMPRESSION_TYPE
    assert topic.produce(data, 7).error_code == 0


def test_a_compacted_topic_refuses_a_record_without_a_key(make_topic):
    topic = make_topic(cleanup_policy="compact")
    assert topic.produce(batch(b"a", b"b", keys=[b"k", None])).error_code == Code.INVALID_RECORD
    assert topic.end == 0


def test_a_message_of_nearly_10_mb_goes_through(topic):
    value = bytes(10 * MB - 100)
    topic.append(value)
    assert topic.values() == [value]


@pytest.mark.own
def test_the_nodes_limit_is_on_the_message_and_not_on_its_framing(topic):
    codes = [topic.produce(batch(bytes(size))).error_code for size in (10 * MB, 10 * MB + 1)]
    assert codes == [0, Code.MESSAGE_TOO_LARGE]


@pytest.mark.own
@pytest.mark.extended
def test_others_are_served_while_one_request_expands_a_thousandfold(make_topic):
    heavy, light = make_topic(), make_topic()
    request = heavy.produce_request(batch(bytes(32 * MB), codec=CODECS["zstd"]))
    request.topic_data[0].partition_data *= 40
    request.topic_data += heavy.produce_request(
        batch(bytes(65 * MB), codec=CODECS["zstd"])
    ).topic_data
    light.name = heavy.name  # a second connection to the same topic

    heavy.wire.send(PRODUCE, request)

    assert eventually(lambda: light.end) < 40
    accepted, refused = (each.partition_responses for each in heavy.wire.receive().responses)
    assert [each.base_offset for each in accepted] == list(range(40))
    assert refused[0].error_code == Code.MESSAGE_TOO_LARGE


def test_a_maximum_timestamp_left_unset_is_worked_out(topic):
    topic.produce(patched(batch(b"a", b"b", times=[500, 400]), MAX_TIMESTAMP_AT, ">q", -1))
    assert batches(data_of(topic.fetch()))[0].max_timestamp == 500
    assert topic.offset(450).offset == 0


def test_broker_time_rules_on_a_log_append_time_topic(make_topic):
    topic = make_topic(message_timestamp_type="LogAppendTime")
    before = now() - 1000

    time = topic.produce(batch(b"a", b"b", times=[2**60, 5])).log_append_time_ms

    assert before <= time < 2**60
    stamps = [(each.timestamp, each.timestamp_type) for each in records(data_of(topic.fetch()))]
    assert stamps == [(time, 1), (time, 1)]
    assert (topic.offset(time).offset, topic.offset(time + 1).offset) == (0, -1)


@pytest.mark.own
@pytest.mark.parametrize(("version", "magic"), [(0, 0), (1, 0), (2, 1)])
def test_the_message_sets_of_old_clients_are_converted_both_ways(topic, version, magic):
    data = message_set(b"a" * 200, b"b", magic=magic, codec=CODECS["gzip"])
    assert topic.produce(data, version).error_code == 0
    topic.append(b"c")

    assert topic.values() == [b"a" * 200, b"b", b"c"]
    old = data_of(topic.fetch(1, version=version))
    assert [(each.offset, each.value) for each in records(old)] == [(1, b"b"), (2, b"c")]
    assert old[16] == magic


def test_any_of_the_last_five_batches_may_be_repeated(topic):
    producer = topic.init_producer().producer_id
    sent = [batch(b"a", b"b", origin=(producer, 0, 2 * number)) for number in range(6)]
    offsets = [topic.produce(data).base_offset for data in sent]

    again = [topic.produce(data) for data in sent[1:]]

    assert [(each.error_code, each.base_offset) for each in again] == [(0, n) for n in offsets[1:]]
    assert topic.produce(sent[0]).error_code == Code.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert topic.end == 12


def test_a_gap_in_the_sequence_is_refused(topic):
    producer = topic.init_producer().producer_id
    topic.append(b"a", origin=(producer, 0, 0))
    result = topic.produce(batch(b"c", origin=(producer, 0, 2)))
    assert result.error_code == Code.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_an_unknown_producer_may_resume_at_any_sequence_and_wrap_around(topic):
    producer = topic.init_producer().producer_id
    topic.append(b"from someone else")
    assert topic.append(b"a", b"b", origin=(producer, 0, 2**31 - 1)) == 1
    assert topic.append(b"c", origin=(producer, 0, 1)) == 3


def test_a_producer_may_raise_its_own_epoch_and_start_again(topic):
    producer = topic.init_producer().producer_id
    topic.append(b"a", origin=(producer, 0, 0))

    midway = topic.produce(batch(b"b", origin=(producer, 1, 1)))
    assert midway.error_code == Code.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert topic.append(b"b", origin=(producer, 1, 0)) == 1
    stale = topic.produce(batch(b"c", origin=(producer, 0, 1)))
    assert stale.error_code == Code.INVALID_PRODUCER_EPOCH


def test_producers_are_described(topic):
    producer = topic.init_producer().producer_id
    time = now()
    topic.append(b"a", b"b", times=[time, time], origin=(producer, 0, 0))

    request = DescribeProducersRequest(
        topics=[ProducersTopic(name=topic.name, partition_indexes=[0, 7])]
    )
    found, missing = topic.wire.call(DESCRIBE_PRODUCERS, request).topics[0].partitions

    (state,) = found.active_producers
    assert (state.producer_id, state.last_sequence, state.last_timestamp) == (producer, 1, time)
    assert state.current_txn_start_offset == -1
    assert missing.error_code == Code.UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.own
def test_idempotence_survives_a_sigkill(launch, make_topic):
    broker = launch()
    topic = make_topic(on=broker)
    producer = topic.init_producer().producer_id
    data = batch(b"once", origin=(producer, 0, 0))
    topic.produce(data)

    broker.kill()
    broker.restart()
    topic.reconnect()

    assert topic.produce(data).base_offset == 0
    assert topic.values() == [b"once"]
    assert topic.init_producer().producer_id != producer
