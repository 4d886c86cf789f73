"""Whose a group, a session or a receipt is, and what a change of rights does to live clients."""

from contextlib import ExitStack

import pytest
from confluent_kafka import TopicPartition
from paho.mqtt.packettypes import PacketTypes

from compat.mqtt.paho_client import PATIENCE, properties
from compat.security.clients import DONE, Http, Kafka, Mqtt, amqp, outcome
from compat.waiting import eventually

GROUP = "GROUP_AUTHORIZATION_FAILED"


@pytest.fixture
def topic(admin, name):
    admin.send(admin.put(f"/v1/topics/{name}", partitions=1), "first", "second", "third")
    return name


def consume(broker, user, topic):
    with Kafka(broker, user) as kafka:
        return kafka.consume(topic, f"{topic}-group")


def reset(broker, user, topic, offset):
    with Kafka(broker, user) as kafka:
        kafka.reset(f"{topic}-group", topic, offset)


@pytest.mark.parametrize("first", ["ann", "admin"])
def test_a_kafka_group_is_closed_to_other_readers_of_its_topic(broker, user, topic, first):
    consume(broker, "admin" if first == "admin" else user("ann", read=[topic]), topic)

    assert outcome(lambda: consume(broker, user("eve", read=[topic]), topic)) == GROUP
    assert consume(broker, user("mate", read=[topic], manage=[f"{topic}-*"]), topic) == b"second"


def test_a_group_that_an_admin_prepares_goes_to_its_first_reader(broker, user, topic):
    reset(broker, "admin", topic, 1)

    assert outcome(lambda: reset(broker, user("blind"), topic, 0)) == GROUP
    assert consume(broker, user("app", read=[topic]), topic) == b"second"
    assert outcome(lambda: consume(broker, user("late", read=[topic]), topic)) == GROUP


def test_an_admins_reset_leaves_a_group_with_its_user(broker, user, topic):
    app = user("app", read=[topic])
    consume(broker, app, topic)

    reset(broker, "admin", topic, 2)

    assert consume(broker, app, topic) == b"third"


def test_readers_may_use_an_admins_shared_group_but_not_change_it(broker, admin, user, topic):
    group = admin.put(f"/v1/topics/{topic}/groups/{topic}")
    reader = Http(broker, user("reader", read=[topic]))

    assert reader.drain(group) == ["first", "second", "third"]
    assert outcome(lambda: reader.put(group, tags="none")) == 403
    assert outcome(lambda: reader.post(f"{group}/reset", to="earliest")) == 403
    assert outcome(lambda: reader.delete(group)) == 403


def test_a_users_shared_group_is_closed_to_other_readers(broker, user, topic):
    group = Http(broker, user("ann", read=[topic])).put(f"/v1/topics/{topic}/groups/{topic}")

    assert outcome(lambda: Http(broker, user("eve", read=[topic])).receive(group)) == 403


def test_a_receipt_is_good_only_in_the_hands_that_got_it(broker, admin, user, name):
    ann, eve = (Http(broker, user(role, read=[name])) for role in ("ann", "eve"))
    admin.send(queue := admin.put(f"/v1/queues/{name}"), "job")
    leased = ann.receive(queue)

    assert eve.ack(queue, leased) == [leased[0]["receipt"]]
    assert ann.ack(queue, leased) == []


def test_whoever_manages_a_client_id_takes_it_without_its_backlog(broker, admin, user, name):
    lasting = properties(PacketTypes.CONNECT, SessionExpiryInterval=600)
    with Mqtt(broker, user("ann", read=[name]), name, properties=lasting) as ann:
        ann.watch(name)
    admin.publish(name, "for Ann")

    with Mqtt(broker, user("operator", manage=[name]), name, clean_start=False) as operator:
        assert not operator.flags.session_present


def test_revoking_reaches_live_kafka_clients(broker, admin, user, topic):
    with Kafka(broker, user("ann", own=[topic])) as kafka:
        producer, consumer = kafka.producer(), kafka.consumer(topic)
        kafka.produce(topic, producer=producer)
        consumer.assign([TopicPartition(topic, 0, 3)])
        assert consumer.poll(PATIENCE).value() == b"sent"

        user("ann")
        admin.send(f"/v1/topics/{topic}", "secret")

        refusal = "TOPIC_AUTHORIZATION_FAILED"
        assert outcome(lambda: kafka.produce(topic, producer=producer)) == refusal
        assert consumer.poll(PATIENCE).error().name() == refusal


def test_revoking_reaches_live_amqp_clients(broker, user, name):
    ann = user("ann", own=[name])
    with amqp(broker, ann) as channel, amqp(broker, ann) as publisher:
        channel.queue_declare(name)
        publisher.basic_publish("", name, "sent")
        deliveries = channel.consume(name, auto_ack=True, inactivity_timeout=PATIENCE)
        assert next(deliveries)[2] == b"sent"

        user("ann")

        assert outcome(lambda: next(deliveries)) == 403
        assert outcome(lambda: publisher.basic_publish("", name, "sent")) == 403


def test_revoking_reaches_live_mqtt_clients(broker, admin, user, name):
    with Mqtt(broker, user("ann", own=[f"{name}/>"])) as mqtt:
        mqtt.send(f"{name}/closed")
        mqtt.watch(f"{name}/#")

        user("ann", own=[f"{name}/open"])
        for level in ("closed", "open"):
            admin.publish(f"{name}/{level}", level)

        assert mqtt.receive().payload == b"open"
        assert outcome(lambda: mqtt.send(f"{name}/closed")) == 0x87


def test_deleting_a_user_ends_their_connections(broker, admin, user, topic):
    ann = user("ann", own=[topic])
    with Kafka(broker, ann) as kafka, Mqtt(broker, ann) as mqtt, ExitStack() as stack:
        kafka.produce(topic)
        channel = stack.enter_context(amqp(broker, ann))

        admin.delete(f"/v1/users/{ann}")

        assert admin.get("/v1/connections", search=ann)["items"] == []
        assert mqtt.endings.get(timeout=PATIENCE) == 0x87
        assert outcome(lambda: channel.queue_declare(topic)) == 320
        assert outcome(lambda: Http(broker, ann).get("/v1/whoami")) == 401


@pytest.mark.parametrize("exchange", ["amq.topic", "its own"])
def test_a_binding_lapses_with_its_authors_right_until_it_is_made_again(
    broker, admin, user, name, exchange
):
    source, queue = name if exchange == "its own" else exchange, admin.put(f"/v1/queues/{name}")

    def bind(role):
        with amqp(broker, user(role, own=[name])) as channel:
            channel.exchange_declare(name)
            channel.queue_bind(name, source, name)

    with amqp(broker, "admin") as publisher:
        bind("old")
        publisher.basic_publish(source, name, "before")
        user("old")
        publisher.basic_publish(source, name, "revoked")
        bind("new")
        publisher.basic_publish(source, name, "after")

    assert admin.drain(queue) == ["before", "after"]


@pytest.fixture
def tenant(admin, user, name):
    """A user with every right in a new namespace that has these quotas."""

    def make(**quotas):
        admin.put(f"/v1/namespaces/{name}", **quotas)
        return user("tenant", own=[">"], namespace=name)

    return make


def test_a_message_stays_in_its_namespace(broker, admin, tenant, name):
    who = tenant()
    queues = [Http(broker, "admin", namespace) for namespace in (name, "/")]
    for http in queues:
        path = http.put(f"/v1/queues/{name}", subscriptions=[name])

    with Kafka(broker, who) as kafka, amqp(broker, who, name) as channel, Mqtt(broker, who) as mqtt:
        kafka.produce(name, "kafka")
        channel.basic_publish("amq.topic", name, "amqp")
        mqtt.send(name, "mqtt")
    admin.publish(name, "home")

    eventually(lambda: queues[0].get(path)["ready"] == 3)
    assert [sorted(http.drain(path)) for http in queues] == [["amqp", "kafka", "mqtt"], ["home"]]


def test_the_connection_quota_counts_every_protocol_and_spares_others(broker, tenant, name):
    who = tenant(max_connections=1)

    with amqp(broker, who, name):
        assert outcome(lambda: Mqtt(broker, who)) == 0x97
        assert outcome(lambda: ExitStack().enter_context(amqp(broker, who, name))) == 530
        assert outcome(lambda: Mqtt(broker, "admin").close()) == DONE


def test_the_storage_quota_refuses_its_own_publishers_only(broker, admin, tenant, name):
    who = tenant(max_storage_bytes=1000)
    http = Http(broker, who, name)
    http.send(queue := http.put(f"/v1/queues/{name}", subscriptions=[name]), "x" * 2000)

    eventually(lambda: outcome(lambda: http.send(queue, "more")) == 429)
    with Mqtt(broker, who) as mqtt:
        assert outcome(lambda: mqtt.send(name)) == 0x97
    assert admin.send(admin.put(queue), "room")["routed"] == 1


def test_the_rate_quota_is_shared_by_every_protocol(broker, admin, tenant, name):
    who = tenant(max_publish_rate=1)
    with Kafka(broker, who) as kafka:
        producer = kafka.producer(**{"linger.ms": 10_000, "batch.num.messages": 1000})
        for _ in range(999):
            producer.produce(name, "sent", partition=0)
        producer.produce(name, "last", partition=0)
        producer.flush(PATIENCE)

    assert outcome(lambda: Http(broker, who, name).publish(name, "over")) == 429
    assert admin.publish(name, "elsewhere")["published"] == 1
