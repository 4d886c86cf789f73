"""Stock clients that rebalance, restart and change protocol."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import aiokafka
import kafka
import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from compat.kafka.groups.members import Subscriber
from compat.waiting import eventually
from protocols.kafka.codes import Code

CLASSIC = {"heartbeat.interval.ms": 100}
STYLES = {
    "eager": CLASSIC | {"partition.assignment.strategy": "range"},
    "cooperative": CLASSIC | {"partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
}


class Reader:
    """A confluent-kafka consumer that remembers what was taken from it, and every error."""

    def __init__(self, server, topic, group, config):
        self.revoked, self.errors = [], []
        base = {"bootstrap.servers": server.kafka, "group.id": group, "fetch.wait.max.ms": 50}
        self.consumer = Consumer(base | {"error_cb": self.errors.append} | config)
        self.consumer.subscribe([topic], on_revoke=self._revoked, on_lost=self._lost)

    def close(self):
        self.consumer.close()

    def held(self):
        if (message := self.consumer.poll(0)) and message.error():
            self.errors.append(message.error())
        return sorted(each.partition for each in self.consumer.assignment())

    def _revoked(self, _, partitions):
        self.revoked += [each.partition for each in partitions]

    def _lost(self, _, partitions):
        self.errors.append(f"lost {partitions}")


def shared_evenly(held):
    """Whether the four partitions each have one reader, and nobody has two more than another."""
    sizes = [len(each) for each in held]
    return sorted(itertools.chain(*held)) == [0, 1, 2, 3] and max(sizes) - min(sizes) <= 1


def await_balance(*readers):
    eventually(lambda: shared_evenly([reader.held() for reader in readers]), 60)


@pytest.fixture
def reader(server, topic, outsider):
    with ExitStack() as stack:
        yield lambda config, group=topic, pattern=topic: stack.enter_context(
            closing(Reader(server, pattern, group, config))
        )


@pytest.mark.parametrize("style", STYLES)
def test_a_newcomer_gets_half_and_only_an_eager_member_lets_go_of_all(reader, style):
    first = reader(STYLES[style])
    await_balance(first)

    second = reader(STYLES[style])
    await_balance(first, second)

    assert sorted(first.revoked) == ([0, 1, 2, 3] if style == "eager" else second.held())
    second.close()
    await_balance(first)


@pytest.mark.parametrize("style", STYLES)
def test_a_static_member_restarts_without_disturbing_the_other(reader, style):
    steady, restarting = (reader(STYLES[style] | {"group.instance.id": pod}) for pod in "ab")
    await_balance(steady, restarting)
    held = restarting.held()
    steady.revoked.clear()

    restarting.close()
    restarted = reader(STYLES[style] | {"group.instance.id": "b"})
    await_balance(steady, restarted)

    assert (restarted.held(), steady.revoked) == (held, [])


def test_members_of_several_groups_come_and_go_at_once_and_none_is_lost(reader, name):
    def churn(style, static):
        def member(number):
            instance = {"group.instance.id": f"pod-{number}"} if static and number < 3 else {}
            return reader(STYLES[style] | instance, f"{name}-{style}-{static}")

        staying, leaving = [member(0), member(1)], member(3)
        await_balance(*staying, leaving)
        staying.append(member(2))
        leaving.consumer.unsubscribe()
        eventually(lambda: [each.held() for each in staying] and not leaving.held(), 60)
        await_balance(*staying)
        return [error for each in staying for error in each.errors]

    cases = list(itertools.product(STYLES, (False, True)))
    with ThreadPoolExecutor(len(cases)) as pool:
        assert list(pool.map(churn, *zip(*cases, strict=True))) == [[]] * len(cases)


@pytest.mark.parametrize("style", ["eager", "cooperative"])
def test_a_live_group_changes_to_the_consumer_protocol_one_member_at_a_time(reader, style):
    old = [reader(STYLES["eager"]), reader(STYLES["eager"])]
    await_balance(*old)

    new = reader(STYLES["consumer"])
    await_balance(*old, new)
    for each in old:
        each.close()
    await_balance(new)
    straggler = reader(STYLES[style])
    await_balance(straggler, new)

    assert [error for each in (*old, new, straggler) for error in each.errors] == []


def test_the_user_data_of_cooperative_sticky_rules_out_that_change(reader, topic, member):
    first = reader(STYLES["cooperative"])
    await_balance(first)
    second = reader(STYLES["cooperative"])  # from this round on, the assignments carry it
    await_balance(first, second)

    refusal = member(Subscriber).join(topic)

    assert refusal.error_code == Code.GROUP_ID_NOT_FOUND
    assert "assignor" in refusal.error_message
    await_balance(first, second)


def test_the_broker_resolves_a_pattern_for_the_consumer_protocol(server, reader, topic):
    await_balance(reader(STYLES["consumer"], pattern=f"^{topic[:-1]}[0-9a-f]$"))

    admin = AdminClient({"bootstrap.servers": server.kafka})
    group = admin.describe_consumer_groups([topic])[topic].result(60)
    (only,) = group.members
    assert (group.type.name, group.partition_assignor) == ("CONSUMER", "uniform")
    assert only.assignment.topic_partitions == [TopicPartition(topic, n) for n in range(4)]


def test_kafka_python_commits_metadata_and_its_admin_sees_the_group(server, topic, outsider):
    first = kafka.TopicPartition(topic, 0)
    with kafka.KafkaAdminClient(bootstrap_servers=server.kafka) as admin:
        with kafka.KafkaConsumer(topic, bootstrap_servers=server.kafka, group_id=topic) as consumer:
            consumer.partitions_for_topic(topic)  # it must not assign before it knows them
            eventually(lambda: consumer.poll(50) or consumer.assignment())
            consumer.commit({first: kafka.OffsetAndMetadata(0, "note", -1)})

            assert admin.list_group_offsets(topic)[topic][first].metadata == "note"
            assert admin.describe_groups([topic])[topic]["group_state"] == "Stable"
        assert admin.describe_groups([topic])[topic]["group_state"] == "Empty"


async def test_two_aiokafka_consumers_split_a_topic(server, topic, outsider):
    options = {"bootstrap_servers": server.kafka, "group_id": topic, "heartbeat_interval_ms": 100}
    async with (
        aiokafka.AIOKafkaConsumer(topic, **options) as first,
        aiokafka.AIOKafkaConsumer(topic, **options) as second,
        asyncio.timeout(30),
    ):
        while len(first.assignment()) != 2:
            await asyncio.sleep(0.01)

        assert shared_evenly([[it.partition for it in c.assignment()] for c in (first, second)])
