"""Users' quotas on each protocol, and Kafka's client quotas, on a fake clock."""

import pytest

from broker.access import Acl, Entity, RoleDefinition
from broker.errors import Denied, Invalid, LimitReached
from broker.shard import Limits
from protocols.amqp.adapter import AmqpAdapter
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.settings import AmqpSettings
from protocols.kafka.schemas import login
from protocols.kafka.schemas.fetch import FETCH, FetchPartition, FetchRequest, FetchTopic
from protocols.kafka.schemas.produce import PRODUCE, PartitionData, ProduceRequest, TopicData
from protocols.kafka.schemas.topics import CREATE_TOPICS, CreateTopicsRequest, NewTopic
from protocols.listener import Listener
from tests.amqp.wire import content_header
from tests.kafka.batches import batch, values
from tests.kafka.fake_socket import Socket
from tests.mqtt import wire as mqtt
from tests.mqtt.rig import PASSWORD

BODY = b"x" * 1000
RATE = 10_000
ALL = {"read": (">",), "write": (">",), "manage": (">",)}
ANN = "ann", PASSWORD
PUBLISH, CONSUME = "publish_bytes_per_second", "consume_bytes_per_second"
BY_NAME = 12


def amqp(rig, *methods):
    adapter, rig.adapter = rig.adapter, AmqpAdapter(rig.node, AmqpSettings())
    rig.listener = Listener("amqp")
    pipe = rig.open_socket()
    rig.adapter, rig.listener = adapter, Listener("mqtt")
    start = m.ConnectionStartOk({}, "PLAIN", f"\0ann\0{PASSWORD}".encode())
    pipe.sendall(frames.PROTOCOL_HEADER)
    for method in start, m.ConnectionTuneOk(1, 131072, 0), m.ConnectionOpen("/"):
        pipe.sendall(frames.method_frame(0, method))
    for method in m.ChannelOpen(), *methods:
        pipe.sendall(frames.method_frame(1, method))
    return pipe


def kafka(rig):
    socket = Socket(rig)
    socket.send(login.SASL_HANDSHAKE, login.SaslHandshakeRequest(mechanism="PLAIN"))
    plain = login.SaslAuthenticateRequest(auth_bytes=f"\0ann\0{PASSWORD}".encode())
    socket.send(login.SASL_AUTHENTICATE, plain)
    socket.written = b""
    return socket


def production(rig, count=1):
    data = PartitionData(index=0, records=batch(*[BODY] * count, times=[rig.clock.now()] * count))
    topics = [TopicData(name="t", partition_data=[data])]
    return ProduceRequest(acks=1, timeout_ms=0, topic_data=topics)


def flood(rig, protocol, count):
    """Publish on the subject `t`, all in one write."""
    if protocol == "mqtt":
        device = rig(login=ANN)
        device.send(*[device.publish_packet("t", BODY)] * count)
    elif protocol == "amqp":
        method = frames.method_frame(1, m.BasicPublish(exchange="amq.topic", routing_key="t"))
        body = b"\x03\0\x01" + len(BODY).to_bytes(4) + BODY + b"\xce"
        amqp(rig).sendall((method + content_header(len(BODY)) + body) * count)
    else:
        kafka(rig).send(PRODUCE, *[production(rig)] * count, version=BY_NAME)


def about(seconds):
    """The messages that fit in so long. One second's are free, and each has some overhead."""
    return pytest.approx((seconds + 1) * RATE / len(BODY), rel=0.1, abs=2)


@pytest.mark.parametrize("protocols", ["mqtt", "amqp", "kafka", "mqtt amqp kafka"])
def test_a_users_publishers_share_its_rate_and_lose_nothing(rig, protocols):
    rig.put(*ANN, **ALL, publish_bytes_per_second=RATE)
    rig.topic()
    queue = rig.queue("q", ["t"])
    for protocol in protocols.split():
        flood(rig, protocol, 100)

    assert queue.ready == about(0)
    rig.clock.advance(5000)
    assert queue.ready == about(5)
    rig.clock.advance(60_000)
    assert queue.ready == 100 * len(protocols.split())


def test_connecting_again_clears_nothing_and_holds_up_no_other_packet_or_user(rig):
    rig.put(*ANN, **ALL, publish_bytes_per_second=RATE)
    rig.put("bob", PASSWORD, **ALL)
    queue, first = rig.queue("q", ["t"]), rig(login=ANN)
    first.publish("t", BODY * 50)
    first.leave()

    again = rig(login=ANN)
    assert again.subscribe("other") == 1
    again.send(again.publish_packet("t", BODY))
    rig(login=("bob", PASSWORD)).publish("t", BODY * 500)

    assert queue.ready == 2
    rig.clock.advance(4100)
    assert queue.ready == 3


def test_a_quota_that_is_set_or_lifted_reaches_live_connections(rig):
    rig.put(*ANN, **ALL)
    queue, device = rig.queue("q", ["t"]), rig(login=ANN)
    assert all(each.allowance is None for each in rig.namespace.clients.values())

    rig.put("ann", None, **ALL, publish_bytes_per_second=1)
    device.send(*[device.publish_packet("t", BODY)] * 10)
    assert queue.ready == 1

    rig.put("ann", None, **ALL)
    rig.clock.advance(1000)
    assert queue.ready == 10


def test_each_holder_of_a_role_has_its_quota_to_itself(rig):
    role = RoleDefinition(**ALL, publish_bytes_per_second=RATE)
    rig.node.users.roles.put(rig.node.users.anonymous, "device", role)
    queue = rig.queue("q", ["t"])
    for name in "ann", "bob":
        rig.put(name, PASSWORD, roles=("device",))
        device = rig(login=(name, PASSWORD))
        device.send(*[device.publish_packet("t", BODY)] * 100)

    assert queue.ready / 2 == about(0)


@pytest.mark.parametrize("reader", ["mqtt", "amqp", "basic.get"])
def test_deliveries_keep_to_the_rate_and_all_arrive(rig, reader):
    rig.put(*ANN, **ALL, consume_bytes_per_second=RATE)
    rig.put("bob", PASSWORD, **ALL)
    rig.queue("q", ["t"])
    if reader == "mqtt":
        rig(login=ANN).subscribe("t", 0)
    else:
        amqp(rig, *[m.BasicConsume(queue="q", no_ack=True)] * (reader == "amqp"))
    pipe, sender = rig.pipes[-1], rig(login=("bob", PASSWORD))
    sender.send(*[sender.publish_packet("t", BODY)] * 100)

    def received_after(seconds):
        for _ in range(seconds * 100):
            if reader == "basic.get" and not pipe.unsent:
                pipe.sendall(frames.method_frame(1, m.BasicGet(queue="q", no_ack=True)))
            rig.clock.advance(10)
        return pipe.unread.count(BODY)

    assert received_after(4) == about(4)
    assert received_after(8) == 100


def test_kafka_is_told_its_throttle_time_and_is_held_to_it(rig):
    rig.put(*ANN, **ALL, publish_bytes_per_second=RATE, consume_bytes_per_second=RATE)
    rig.topic()
    producer, consumer = kafka(rig), kafka(rig)

    def fetch(offset):
        part = FetchPartition(partition=0, fetch_offset=offset, partition_max_bytes=2**20)
        topics = [FetchTopic(topic="t", partitions=[part])]
        return FetchRequest(max_wait_ms=0, min_bytes=1, topics=topics)

    producer.send(PRODUCE, production(rig, 30), production(rig, 30), version=BY_NAME)
    [produced] = producer.responses(PRODUCE, BY_NAME)
    assert produced.throttle_time_ms == pytest.approx(2000, abs=100)
    rig.clock.advance(produced.throttle_time_ms + 1)
    assert len(producer.responses(PRODUCE, BY_NAME)) == 1

    consumer.send(FETCH, fetch(0), fetch(30), version=BY_NAME)
    [fetched] = consumer.responses(FETCH, BY_NAME)
    assert len(values(b"".join(fetched.responses[0].partitions[0].records))) == 30
    assert fetched.throttle_time_ms == pytest.approx(2000, abs=100)
    rig.clock.advance(fetched.throttle_time_ms + 1)
    assert len(consumer.responses(FETCH, BY_NAME)) == 1


def test_max_connections_counts_every_protocol_but_not_a_takeover(rig):
    rig.put(*ANN, **ALL, max_connections=2)
    rig("device", login=ANN)
    other = rig.connect("kafka", "ann")

    with pytest.raises(LimitReached, match="'ann' has reached its quota max_connections of 2"):
        rig.connect("amqp", "ann")
    third = mqtt.Client(rig.open_socket(), 5)
    third.send(third.connect_packet("another", login=ANN))
    assert third.expect(mqtt.CONNACK).reason == 0x97
    rig("device", login=ANN).ping()

    other.close()
    assert rig.connect("amqp", "ann").user.name == "ann"


def test_max_connections_counts_those_made_before_it_was_set(rig):
    rig.put(*ANN)
    rig.connect(user="ann")

    rig.put("ann", None, max_connections=1)

    with pytest.raises(LimitReached):
        rig.connect(user="ann")


def limit_of(rig, protocol="kafka", client_id="app"):
    user = rig.node.users.by_name["ann"]
    client = rig.node.connect(protocol, ("", 0), client_id, user, None, lambda _: None)
    return client.allowance and client.allowance.rates[PUBLISH].per_second


def test_the_most_particular_entity_counts_and_client_ids_only_for_kafka(rig):
    rig.put(*ANN)
    quotas = rig.node.client_quotas
    entities = [Entity(user, its) for user in ("ann", "", None) for its in ("app", "", None)][:-1]
    for number, entity in enumerate(entities, 1):
        quotas.put(entity, {PUBLISH: number})
    assert rig.node.users.find("ann").definition.publish_bytes_per_second == 3
    rig.restart()
    assert (limit_of(rig, "mqtt"), limit_of(rig, client_id="other")) == (3, 2)

    for number, entity in enumerate(entities, 1):
        assert limit_of(rig) == number
        rig.node.client_quotas.put(entity, {PUBLISH: None})

    assert limit_of(rig) is None


def test_rates_that_nobody_uses_are_forgotten_but_not_a_debt(rig):
    rig.put(*ANN)
    rig.node.client_quotas.put(Entity(client_id=""), {PUBLISH: RATE})
    ann = rig.node.users.by_name["ann"]

    def visit(client_id, size):
        client = rig.node.connect("kafka", ("", 0), client_id, ann, None, lambda _: None)
        wait_ms = client.allowance.charge(PUBLISH, size)
        client.close()
        return wait_ms

    visit("debtor", 100 * RATE)
    for number in range(5000):
        visit(str(number), 0)

    assert visit("debtor", 0) == 99_000
    assert len(rig.node.user_quotas._rates) <= 1024


def test_making_partitions_too_fast_is_throttled(rig):
    rig.put(*ANN, **ALL)
    rig.node.client_quotas.put(Entity("ann"), {"controller_mutation_rate": 5})
    socket = kafka(rig)
    topics = [NewTopic(name=name, num_partitions=20, replication_factor=1) for name in "ab"]

    socket.send(CREATE_TOPICS, *(CreateTopicsRequest(topics=[each]) for each in topics))

    assert [each.throttle_time_ms for each in socket.responses(CREATE_TOPICS)] == [3000]
    rig.clock.advance(3000)
    assert "b" in rig.namespace.topics


def test_time_spent_on_a_clients_requests_is_throttled(rig):
    rig.put(*ANN, **ALL)
    rig.node.client_quotas.put(Entity("ann"), {"request_percentage": 1})
    socket, request = kafka(rig), login.ApiVersionsRequest()
    receive = socket.connection._handler.receive

    def slowly(data):
        rig.clock.time += 30
        return receive(data)

    socket.connection._handler.receive = slowly
    socket.send(login.API_VERSIONS, request)
    socket.connection._handler.receive, socket.written = receive, b""
    socket.send(login.API_VERSIONS, request)

    rig.clock.advance(1900)
    assert not socket.written
    rig.clock.advance(200)
    assert socket.written


def test_an_address_that_connects_too_fast_is_turned_away(rig):
    rig.node.client_quotas.put(Entity(ip="127.0.0.1"), {"connection_creation_rate": 5})

    assert [Socket(rig).closed for _ in range(8)] == [False] * 6 + [True] * 2
    rig.clock.advance(1000)
    assert not Socket(rig).closed


@pytest.mark.parametrize(
    ("entity", "values", "fault"),
    [
        (Entity(), {PUBLISH: 1}, "a quota is for"),
        (Entity("ann", ip="127.0.0.1"), {PUBLISH: 1}, "a quota is for"),
        (Entity(ip="example.test"), {}, "not an IP address"),
        (Entity(ip=""), {PUBLISH: 1}, "not a quota of an ip"),
        (Entity("ann"), {"speed": 1}, "not a quota of a user"),
        (Entity("ann"), {CONSUME: 1, PUBLISH: 0}, "above 0"),
        (Entity("ann"), {PUBLISH: 1.5}, "a whole number"),
        (Entity("ann"), {"request_percentage": float("nan")}, "a number above 0"),
    ],
)
def test_a_wrong_quota_is_refused_and_changes_nothing(rig, entity, values, fault):
    with pytest.raises(Invalid, match=fault):
        rig.node.client_quotas.alter(rig.client, entity, values)

    assert not rig.node.client_quotas.stored


def test_an_acl_on_a_tenants_cluster_reaches_only_that_tenants_users(rig):
    users, node = rig.node.users, rig.node
    node.put_namespace(users.anonymous, "tenant", Limits())
    for name in "terraform", "own":
        rig.put(name, None, namespace="tenant")
    rig.put("foreign", PASSWORD, publish_bytes_per_second=RATE)
    rig.put("root", None, namespace="tenant", admin=True)
    rule = {"resource_type": "cluster", "name": "kafka-cluster", "operation": "all"}
    users.acls.declare(users.anonymous, "tenant", [Acl(principal="User:terraform", **rule)])
    terraform = rig.connect(user="terraform")
    changes = [
        lambda name: node.client_quotas.alter(terraform, Entity(name), {PUBLISH: 1}),
        lambda name: node.scram_credentials.upsert(
            terraform, name, "sha256", b"s", 4096, bytes(32)
        ),
    ]

    for change in changes:
        change("own")
        for name in "foreign", "root", "unstored", "":
            with pytest.raises(Denied, match="only an admin"):
                change(name)

    assert [entity.user for entity, _ in node.client_quotas.visible(terraform)] == ["own"]
    assert list(node.scram_credentials.visible(terraform)) == ["own"]


def test_a_user_cannot_lift_its_own_quota(rig):
    rig.put(*ANN, **ALL, publish_bytes_per_second=RATE)

    with pytest.raises(Denied):
        rig.node.client_quotas.alter(rig.connect(user="ann"), Entity("ann"), {PUBLISH: None})
