"""Kafka clients at a node that does not serve the home shard: rights, quotas and listings."""

from types import SimpleNamespace

import pytest

from broker.access import PUBLISH_QUOTA, Identity, UserDefinition
from broker.errors import BrokerError, Denied, LimitReached, Unavailable
from broker.node import close_matching, connections_seen_by
from broker.settings import SECOND
from broker.shard import Limits, tasks
from broker.topics import TopicConfig
from protocols.kafka.codes import Code
from protocols.kafka.schemas import produce
from protocols.kafka.schemas.metadata import METADATA, MetadataRequest
from tests.kafka.fake_socket import Socket
from tests.simulation.cluster.cluster import Cluster
from tests.spread.test_kafka import VERSION, codes, request


class Three:
    """Three simulated nodes, with a topic `t` that has a partition at the node `away`."""

    def __init__(self):
        self.cluster = Cluster(seed=1)
        self.clock = self.cluster.clock
        self.clock.advance(2 * SECOND)
        self.home = self.cluster.homes()[0].node
        self.namespace = self.home.namespaces["/"]
        self.admin = self.namespace.caller("http", self.home.users.anonymous)
        config = TopicConfig({}, self.home.settings)
        topic = self.namespace.topics.create(self.admin, "t", 4, config)
        self.clock.advance(SECOND)
        leaders = (self.cluster.leaders(number)[0].node for number in topic.shards)
        self.away = next(node for node in leaders if node is not self.home)
        self.dropped = []

    def user(self, name, **fields):
        users = self.home.users
        users.put(self.admin.user, name, UserDefinition(**fields), None, lambda _: None)
        self.clock.advance(SECOND)

    def connect(self, node, user=None, name="", forwarded=False):
        def drop(_):
            self.dropped.append(name)
            client.close()

        user = node.users.by_name[user] if user else node.users.anonymous
        client = node.connect("kafka", ("127.0.0.1", 1), name, user, None, drop, forwarded)
        return client

    def socket(self, user):
        socket = Socket(SimpleNamespace(node=self.away, clock=self.clock))
        socket.connection.admit(user, None, "")
        return socket

    def result(self, task):
        outcomes = []
        tasks.run(tasks.caught(task), outcomes.append)
        self.clock.advance(3 * SECOND)
        return outcomes[0]

    def close(self, wanted, by=None, **how):
        return self.result(close_matching(by or self.admin, wanted, BrokerError("closed"), **how))


@pytest.fixture
def three():
    return Three()


@pytest.fixture
def secured(three):
    three.user("root", admin=True)
    three.admin = three.namespace.caller("http", three.home.users.by_name["root"])
    return three


def test_a_stranger_is_refused_alike_whether_or_not_the_topic_exists(secured):
    secured.user("ann", write=["other"])
    socket, missing = secured.socket(secured.away.users.by_name["ann"]), request()
    missing.topic_data[0].name = "missing"

    socket.send(produce.PRODUCE, request(), missing, version=VERSION)

    assert codes(socket) == [Code.TOPIC_AUTHORIZATION_FAILED] * 2


def test_the_brokers_are_listed_without_the_home_shard(three):
    socket = three.socket(three.away.users.anonymous)

    socket.send(METADATA, MetadataRequest(topics=[]))

    assert socket.responses(METADATA)[0].brokers[0].node_id == three.away.id


def test_a_token_is_renewed_with_other_roles(secured):
    secured.user("ann")
    users = secured.away.users
    connection, renewed = secured.socket(users.external("ann", [])).connection, ["writer"]

    connection.renew(Identity(users.external("ann", renewed)))

    assert connection.client.user is users.external("ann", renewed)


def test_a_users_rate_is_shared_by_all_nodes(secured):
    secured.user("ann", publish_bytes_per_second=1000)
    clients = [secured.connect(each.node, "ann") for each in secured.cluster.processes.values()]
    published = 0

    for _ in range(600):  # 30 s
        for client in clients:
            while not client.allowance.charge(PUBLISH_QUOTA, 0):
                client.count_publish(1, 50)
                published += 50
        secured.clock.advance(50)

    assert 28_000 <= published <= 35_000


def test_a_connection_counts_once_though_it_has_a_relay_home(three):
    three.home.put_namespace(three.admin.user, "/", Limits(max_connections=2))
    three.connect(three.away)
    three.connect(three.home)
    three.clock.advance(2 * SECOND)

    relay = three.connect(three.home, forwarded=True)
    assert three.namespace.connections() == three.admin.count_connections()["kafka"] == 2
    for node in three.home, three.away:
        with pytest.raises(LimitReached):
            three.connect(node)
    relay.close()
    assert three.namespace.connections() == 2


def test_connections_at_every_node_are_listed_and_closed(secured):
    secured.user("ann")
    for node, user, name in (secured.home, "ann", "a"), (secured.away, "ann", "b"):
        secured.connect(node, user, name)
    secured.connect(secured.away, "root", "c")
    ann = secured.namespace.caller("http", secured.home.users.by_name["ann"])

    listed = secured.result(connections_seen_by(secured.admin))
    assert [(each.name, each.user.name) for each in listed] == [
        ("a", "ann"),
        ("b", "ann"),
        ("c", "root"),
    ]
    assert len({each.id for each in listed}) == 3
    assert [each.name for each in secured.result(connections_seen_by(ann))] == ["a", "b"]
    assert ann.count_connections()["kafka"] == 2

    assert (secured.close(lambda _: True, by=ann), secured.dropped) == (2, ["a", "b"])


def test_a_monitor_closes_nobody_elses_connection(secured):
    secured.user("ann", tags=["monitoring"])
    secured.connect(secured.away, "root")
    ann = secured.namespace.caller("http", secured.home.users.by_name["ann"])

    assert isinstance(secured.close(lambda _: True, by=ann), Denied)
    assert secured.dropped == []


def test_closing_fails_while_a_node_that_may_have_more_does_not_answer(three):
    for name in "ab":
        three.connect(three.home, name=name)
    three.cluster.cut_until[three.home.id, three.away.id] = three.clock.now() + 60 * SECOND

    assert three.close(lambda each: each.name == "a", unique=True) == 1
    assert isinstance(three.close(lambda _: True), Unavailable)
    assert three.dropped == ["a", "b"]
