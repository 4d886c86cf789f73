"""What groups keep when the broker is killed."""

import pytest

from compat.kafka.admin import create_topic
from compat.kafka.groups.members import Classic, Subscriber
from compat.kafka.groups.sharing import ACCEPT, RELEASE, ShareConsumer, configure, produce
from protocols.kafka.codes import Code


@pytest.fixture
def broker(launch, name):
    broker = launch()
    create_topic(broker.kafka, name, partitions=4)
    return broker


@pytest.fixture
def after_a_crash(broker, connect):
    """The same member, on a new connection to the restarted broker."""

    def reconnect(old):
        broker.kill()
        broker.restart()
        new = connect(broker, type(old))
        new.id, new.generation = old.id, old.generation
        return new

    return reconnect


def test_a_classic_member_carries_on_in_its_generation(broker, name, connect, after_a_crash):
    member = connect(broker, Classic).settle(b"mine")
    member.commit(name, 5, committed_metadata="note")

    member = after_a_crash(member)

    assert (member.heartbeat(), member.sync().assignment) == (Code.NONE, b"mine")
    assert (member.fetch(name).committed_offset, member.fetch(name).metadata) == (5, "note")


def test_a_consumer_group_member_carries_on_in_its_epoch(broker, name, connect, after_a_crash):
    member = connect(broker, Subscriber)
    epoch = member.join(name).member_epoch

    member = after_a_crash(member)

    member.beat(subscribed_topic_names=[name])
    assert (member.generation, member.partitions) == (epoch, [0, 1, 2, 3])
    assert member.commit(name, 1) == Code.NONE


def test_a_share_group_keeps_acknowledgements_and_counts(broker, name, connect, after_a_crash):
    configure(broker, name, {"share.auto.offset.reset": "earliest"})
    produce(broker, name, 3, **{"linger.ms": 100})
    member = connect(broker, ShareConsumer).start()
    member.take()
    member.acknowledge((0, 2, ACCEPT, RELEASE, ACCEPT))

    member = after_a_crash(member)

    assert member.beat(subscribed_topic_names=[name]).error_code == Code.NONE
    assert member.take() == {1: 2}
