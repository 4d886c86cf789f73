"""A Kafka connection's replies, in a namespace with partition shards."""

from protocols.kafka.codes import Code
from protocols.kafka.schemas import produce, topics
from tests.kafka.batches import batch
from tests.kafka.fake_socket import Socket

VERSION = 9  # names topics by name


def request(*origin):
    data = batch(b"record", origin=origin or (-1, -1, -1))
    parts = [produce.PartitionData(index=0, records=data)]
    return produce.ProduceRequest(
        acks=-1, timeout_ms=1000, topic_data=[produce.TopicData(name="t", partition_data=parts)]
    )


def codes(socket):
    answers = socket.responses(produce.PRODUCE, VERSION)
    return [each.responses[0].partition_responses[0].error_code for each in answers]


def test_a_produce_is_answered_once_its_shard_has_committed(world):
    world.topic()
    socket = Socket(world)
    world.store.commits.hold()

    socket.send(produce.PRODUCE, request(), request(), version=VERSION)
    assert codes(socket) == []
    world.store.commits.release()
    world.clock.run()

    assert codes(socket) == [Code.NONE, Code.NONE]


def test_a_produce_whose_commit_fails_is_never_answered(world):
    world.topic()
    socket = Socket(world)
    world.store.commits.fail()

    socket.send(produce.PRODUCE, request(), version=VERSION)

    assert (codes(socket), socket.closed) == ([], True)


def test_a_new_topic_is_answered_for_once_its_shards_have_it(world):
    socket, mend = Socket(world), world.cut()

    socket.send(
        topics.CREATE_TOPICS, topics.CreateTopicsRequest(topics=[topics.NewTopic(name="t")])
    )
    assert socket.responses(topics.CREATE_TOPICS) == []
    mend()

    assert socket.responses(topics.CREATE_TOPICS)[0].topics[0].error_code == Code.NONE


def test_a_batch_does_not_overtake_one_that_came_before_the_partition_did(world):
    mend = world.cut()
    world.topic()
    socket = Socket(world)
    socket.send(produce.PRODUCE, request(2, 0, 0), version=VERSION)
    mend()

    socket.send(produce.PRODUCE, *(request(2, 0, each) for each in (1, 0, 1)), version=VERSION)

    refused = [Code.NOT_LEADER_OR_FOLLOWER, Code.OUT_OF_ORDER_SEQUENCE_NUMBER]
    assert codes(socket) == [*refused, Code.NONE, Code.NONE]


def test_nobody_writes_under_a_transactional_producers_id_outside_its_transaction(world):
    world.topic()
    socket, identity = Socket(world), world.begin().identity

    socket.send(produce.PRODUCE, request(identity.producer, 99, 0), version=VERSION)

    assert codes(socket) == [Code.INVALID_TXN_STATE]


def test_a_produce_counts_as_memory_until_its_shard_has_committed(world):
    world.topic()
    socket, large = Socket(world), request()
    large.topic_data[0].partition_data[0].records = batch(b"x" * 100_000)
    world.store.commits.hold()

    socket.send(produce.PRODUCE, large, large, version=VERSION)
    assert 200_000 < world.node.memory.intake < 201_000
    world.store.commits.release()
    world.clock.run()

    assert world.node.memory.intake == 0
