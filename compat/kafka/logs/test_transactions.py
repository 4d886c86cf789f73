"""Transactions on the wire, in the older protocol and in the newer (KIP-890)."""

import pytest

from compat.kafka.logs.topic import COORDINATOR_BUSY, LATEST, data_of
from compat.kafka.wire import Wire
from compat.waiting import eventually, outrun
from protocols.kafka.codes import Code
from protocols.kafka.schemas import transactions as txn
from protocols.kafka.schemas.fetch import FETCH
from tests.kafka.batches import batch, now, values

# The versions of Produce and EndTxn.
OLDER, NEWER = (11, 4), (12, 5)
both_protocols = pytest.mark.parametrize("protocol", [OLDER, NEWER], ids=["older", "newer"])


class Producer:
    def __init__(self, topic, protocol=NEWER, timeout_ms=60_000):
        self.topic = topic
        self.protocol = protocol
        granted = topic.init_producer(topic.name, timeout_ms)
        assert granted.error_code == 0
        self.id, self.epoch, self.sequence = granted.producer_id, granted.producer_epoch, 0

    def add(self, *partitions):
        request = txn.AddPartitionsToTxnRequest(
            v3_and_below_transactional_id=self.topic.name,
            v3_and_below_producer_id=self.id,
            v3_and_below_producer_epoch=self.epoch,
            v3_and_below_topics=[txn.TopicPartitions(name=self.topic.name, partitions=partitions)],
        )

        def settled():
            answer = self.topic.wire.call(txn.ADD_PARTITIONS_TO_TXN, request)
            results = answer.results_by_topic_v3_and_below[0].results_by_partition
            codes = {each.partition_index: each.partition_error_code for each in results}
            return codes[partitions[0]] not in COORDINATOR_BUSY and codes

        return eventually(settled)

    def produce(self, *contents):
        data = batch(*contents, origin=(self.id, self.epoch, self.sequence), txn=True)
        return self.topic.produce(data, self.protocol[0], transactional_id=self.topic.name)

    def send(self, *contents):
        if self.protocol is OLDER:
            assert self.add(0) == {0: 0}
        eventually(lambda: self.produce(*contents).error_code == 0)
        self.sequence += len(contents)

    def end_request(self, committed, epoch=None):
        return txn.EndTxnRequest(
            transactional_id=self.topic.name,
            producer_id=self.id,
            producer_epoch=self.epoch if epoch is None else epoch,
            committed=committed,
        )

    def end(self, committed, epoch=None):
        request = self.end_request(committed, epoch)
        answer = self.topic.coordinate(txn.END_TXN, request, self.protocol[1])
        if answer.producer_epoch > self.epoch:
            self.epoch, self.sequence = answer.producer_epoch, 0
        return answer.error_code


def stable(topic):
    return topic.offset(LATEST, committed=True).offset


@both_protocols
def test_a_transaction_takes_one_offset_more_than_its_records(topic, protocol):
    producer = Producer(topic, protocol)
    producer.send(b"a", b"b")
    producer.send(b"c")

    assert producer.end(True) == 0

    eventually(lambda: stable(topic) == 4)
    assert topic.end == 4
    assert topic.values(isolation_level=1) == [b"a", b"b", b"c"]


def test_an_open_transaction_holds_back_committed_readers_only(topic):
    time = now() - 1000
    topic.append(b"before", times=[time - 1])
    Producer(topic).send(b"open")
    topic.append(b"after")

    assert topic.values(isolation_level=1) == [b"before"]
    assert topic.values() == [b"before", b"open", b"after"]
    assert (stable(topic), topic.end) == (1, 3)
    assert (topic.offset(time, committed=True).offset, topic.offset(time).offset) == (-1, 1)


def test_a_commit_wakes_a_waiting_committed_reader(topic):
    producer = Producer(topic)
    producer.send(b"a")
    with Wire(topic.address) as reader:
        reader.send(FETCH, topic.fetch_request(max_wait_ms=600_000, isolation_level=1))
        producer.end(True)
        assert values(data_of(reader.receive().responses[0].partitions[0])) == [b"a"]


@both_protocols
def test_a_committed_reader_is_told_which_transactions_were_aborted(topic, protocol):
    producer = Producer(topic, protocol)
    for committed in (False, True, False):
        producer.send(b"a", b"b")
        assert producer.end(committed) == 0
    eventually(lambda: stable(topic) == 9)

    def aborted(offset):
        found = topic.fetch(offset, isolation_level=1).aborted_transactions
        return [(each.producer_id, each.first_offset) for each in found]

    assert aborted(0) == aborted(2) == [(producer.id, 0), (producer.id, 6)]
    assert aborted(3) == [(producer.id, 6)]


@both_protocols
def test_a_new_producer_aborts_the_transaction_of_the_old_one_and_fences_it(topic, protocol):
    old = Producer(topic, protocol)
    old.send(b"a")

    new = Producer(topic, protocol)

    assert (new.id, stable(topic)) == (old.id, 2)
    assert old.produce(b"b").error_code == Code.INVALID_PRODUCER_EPOCH
    assert old.add(0) == {0: Code.PRODUCER_FENCED}
    assert old.end(True) == Code.PRODUCER_FENCED
    resumed = topic.init_producer(topic.name, producer_id=old.id, producer_epoch=old.epoch)
    assert resumed.error_code == Code.PRODUCER_FENCED


@both_protocols
def test_an_end_may_be_repeated_but_not_reversed(topic, protocol):
    producer = Producer(topic, protocol)
    producer.send(b"a")
    epoch = producer.epoch

    outcomes = [producer.end(committed, epoch) for committed in (True, True, False)]

    assert outcomes == [0, 0, Code.INVALID_TXN_STATE]
    eventually(lambda: topic.end == 2)


def test_a_delayed_end_does_not_end_the_next_transaction(topic):
    producer = Producer(topic)
    producer.send(b"first")
    first_epoch = producer.epoch
    producer.end(True)
    producer.send(b"second")

    assert producer.end(True, first_epoch) == Code.PRODUCER_FENCED
    assert stable(topic) == 2


@pytest.fixture
def abandoned(topic):
    """A connection that the topic's producer has left for a newer one."""
    with topic.wire as old:
        topic.wire = Wire(topic.address)
        yield old


@pytest.mark.own
def test_a_delayed_end_is_known_by_its_connection_in_the_older_protocol(topic, abandoned):
    producer = Producer(topic, OLDER)
    producer.send(b"first")
    producer.end(True)
    producer.send(b"second")

    delayed = abandoned.call(txn.END_TXN, producer.end_request(True), OLDER[1])

    assert (delayed.error_code, stable(topic)) == (Code.CONCURRENT_TRANSACTIONS, 2)
    assert producer.end(False) == 0


def test_a_live_producer_may_end_its_transaction_on_an_older_connection(topic, abandoned):
    producer = Producer(topic, OLDER)
    producer.send(b"a")
    topic.wire.close()
    topic.wire = abandoned

    assert producer.end(True) == 0

    eventually(lambda: stable(topic) == 2)


def test_a_producer_may_add_partitions_on_one_connection_and_end_on_an_older(topic, abandoned):
    producer = Producer(topic, OLDER)

    for end in (2, 4):
        producer.send(b"a")
        assert abandoned.call(txn.END_TXN, producer.end_request(True), OLDER[1]).error_code == 0
        eventually(lambda end=end: stable(topic) == end)


def test_a_transactional_id_and_its_group_may_have_long_names(topic):
    name = topic.name + "x" * 1000
    granted = topic.init_producer(name)
    request = txn.AddOffsetsToTxnRequest(
        transactional_id=name,
        producer_id=granted.producer_id,
        producer_epoch=granted.producer_epoch,
        group_id=name,
    )

    added = topic.coordinate(txn.ADD_OFFSETS_TO_TXN, request)

    assert (granted.error_code, added.error_code) == (0, 0)


def test_an_empty_transactional_id_is_refused(topic):
    assert topic.init_producer("").error_code == Code.INVALID_REQUEST


def test_the_older_protocol_writes_only_to_partitions_that_were_added(topic):
    producer = Producer(topic, OLDER)
    refused = {0: Code.OPERATION_NOT_ATTEMPTED, 5: Code.UNKNOWN_TOPIC_OR_PARTITION}

    assert producer.add(0, 5) == refused

    assert producer.produce(b"a").error_code in (Code.INVALID_TXN_STATE, Code.TRANSACTION_ABORTABLE)
    assert producer.end(True) == Code.INVALID_TXN_STATE
    assert topic.end == 0


def test_raising_the_epoch_may_be_repeated(topic):
    producer = Producer(topic)
    resumed = {"producer_id": producer.id, "producer_epoch": producer.epoch}
    epochs = [topic.init_producer(topic.name, **resumed).producer_epoch for _ in range(2)]
    assert epochs == [producer.epoch + 1] * 2


@pytest.mark.parametrize("timeout_ms", [0, 15 * 60_000 + 1])
def test_a_timeout_outside_the_brokers_range_is_refused(topic, timeout_ms):
    refusal = topic.init_producer(topic.name, timeout_ms)
    assert refusal.error_code == Code.INVALID_TRANSACTION_TIMEOUT


def test_a_transaction_that_times_out_is_aborted(make_topic):
    def open_transaction(timeout_ms):
        producer = Producer(make_topic(), OLDER, timeout_ms)
        producer.send(b"a")
        return producer, producer.topic

    producer, topic = outrun(500, open_transaction)

    eventually(lambda: stable(topic) == 2)

    assert len(topic.fetch(isolation_level=1).aborted_transactions) == 1
    assert producer.end(True) == Code.PRODUCER_FENCED


def test_transactions_are_described_and_listed(topic):
    producer = Producer(topic)
    producer.send(b"a")

    def listed(*states):
        request = txn.ListTransactionsRequest(
            state_filters=states, producer_id_filters=[producer.id]
        )
        answer = topic.wire.call(txn.LIST_TRANSACTIONS, request)
        return [
            each.transactional_id for each in answer.transaction_states
        ], answer.unknown_state_filters

    request = txn.DescribeTransactionsRequest(transactional_ids=[topic.name, "nobody"])
    known, unknown = topic.wire.call(txn.DESCRIBE_TRANSACTIONS, request).transaction_states

    assert (known.transaction_state, known.producer_id) == ("Ongoing", producer.id)
    assert known.topics == [txn.TransactionTopic(topic=topic.name, partitions=[0])]
    assert unknown.error_code == Code.TRANSACTIONAL_ID_NOT_FOUND
    assert listed() == listed("Ongoing") == ([topic.name], [])
    assert listed("PrepareCommit", "Lost") == ([], ["Lost"])


@pytest.mark.own
def test_open_and_aborted_transactions_survive_a_sigkill(launch, make_topic):
    broker = launch()
    topic = make_topic(on=broker)
    producer = Producer(topic)
    producer.send(b"aborted")
    producer.end(False)
    producer.send(b"open")

    broker.kill()
    broker.restart()
    topic.reconnect()

    assert stable(topic) == 2
    assert producer.end(True) == 0
    fetched = topic.fetch(isolation_level=1)
    assert [each.first_offset for each in fetched.aborted_transactions] == [0]
    assert fetched.last_stable_offset == 4
