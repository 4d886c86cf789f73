"""Every action on every protocol, by a stranger, a denied user, a foreigner and an allowed user."""

from types import SimpleNamespace

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)
from paho.mqtt.packettypes import PacketTypes

from compat.mesh.clients import unique
from compat.mqtt.paho_client import properties
from compat.security.clients import DONE, Http, Kafka, Mqtt, amqp, outcome
from tests.http.rest import PASSWORD, names

CONNECT = {"kafka": Kafka, "amqp": amqp, "mqtt": Mqtt, "http": Http}
NO_LOGIN = {"kafka": "_AUTHENTICATION", "amqp": 403, "mqtt": 0x87, "http": 401}

# What the denied user gets, and what the foreigner does. Kafka and MQTT cannot name a namespace,
# so there the foreigner acts at home, where nothing of this one exists.
TOPIC = "TOPIC_AUTHORIZATION_FAILED"
GROUP = "GROUP_AUTHORIZATION_FAILED"
TRANSACTION = "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"
UNKNOWN = "UNKNOWN_TOPIC_OR_PART"
NO_LEADER = "_NOENT"  # librdkafka's own word for any refusal to say who leads a partition
AMQP = (403, 530)
HTTP = (403, 403)
MQTT = (0x87, DONE)


def admin_call(method, argument):
    return lambda kafka, n: kafka.ask(getattr(kafka.admin, method)(argument(n)))


def retention(n):
    entry = ConfigEntry("retention.ms", "60000", incremental_operation=AlterConfigOpType.SET)
    return [ConfigResource("topic", n.topic, incremental_configs=[entry])]


def with_will(mqtt, n):
    Mqtt(n.broker, mqtt.client.username, will=(n.subject, "gone")).close()


def resume_session(mqtt, n):
    Mqtt(n.broker, mqtt.client.username, n.session, clean_start=False).close()


def follow(http, path, **query):
    with http.open("GET", path, **query) as response:
        if response.status != 200:
            http.get(path, **query)


def rest(method, path, **body):
    return lambda http, n: http.ok(method, path.format_map(vars(n)), body or None)


ONE = [{"body": "sent"}]
GET_ONE = {"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}
GROUP_PATH = "/v1/topics/{topic}/groups/{group}"
ACTIONS = {
    "kafka produce": (lambda c, n: c.produce(n.topic), TOPIC, DONE),
    "kafka consume": (lambda c, n: c.consume(n.topic, unique()), TOPIC, UNKNOWN),
    "kafka transact": (lambda c, n: c.transact(n.transaction, n.topic), TRANSACTION, DONE),
    "kafka create": (admin_call("create_topics", lambda n: [NewTopic(n.new)]), TOPIC, DONE),
    "kafka delete": (admin_call("delete_topics", lambda n: [n.topic]), TOPIC, UNKNOWN),
    "kafka add partitions": (
        admin_call("create_partitions", lambda n: [NewPartitions(n.topic, 2)]),
        TOPIC,
        UNKNOWN,
    ),
    "kafka describe configs": (
        admin_call("describe_configs", lambda n: [ConfigResource("topic", n.topic)]),
        TOPIC,
        UNKNOWN,
    ),
    "kafka alter configs": (admin_call("incremental_alter_configs", retention), TOPIC, UNKNOWN),
    "kafka list offsets": (
        admin_call("list_offsets", lambda n: {TopicPartition(n.topic, 0): OffsetSpec.latest()}),
        NO_LEADER,
        NO_LEADER,
    ),
    "kafka delete records": (
        admin_call("delete_records", lambda n: [TopicPartition(n.topic, 0, 1)]),
        NO_LEADER,
        NO_LEADER,
    ),
    "kafka fetch group offsets": (
        admin_call(
            "list_consumer_group_offsets", lambda n: [ConsumerGroupTopicPartitions(n.kafka_group)]
        ),
        GROUP,
        DONE,
    ),
    "kafka reset group": (lambda c, n: c.reset(n.kafka_group, n.topic, 0), GROUP, UNKNOWN),
    "kafka describe group": (
        admin_call("describe_consumer_groups", lambda n: [n.kafka_group]),
        GROUP,
        DONE,
    ),
    "kafka delete group": (
        admin_call("delete_consumer_groups", lambda n: [n.kafka_group]),
        GROUP,
        "GROUP_ID_NOT_FOUND",
    ),
    "amqp publish to a queue": (lambda c, n: c.basic_publish("", n.queue, "sent"), *AMQP),
    "amqp publish to an exchange": (lambda c, n: c.basic_publish(n.exchange, "", "sent"), *AMQP),
    "amqp publish on amq.topic": (lambda c, n: c.basic_publish("amq.topic", n.topic, ""), *AMQP),
    "amqp publish on amq.mesh": (lambda c, n: c.basic_publish("amq.mesh", n.subject, ""), *AMQP),
    "amqp consume": (lambda c, n: c.basic_consume(n.queue, lambda *_: None), *AMQP),
    "amqp get": (lambda c, n: c.basic_get(n.queue), *AMQP),
    "amqp declare a queue": (lambda c, n: c.queue_declare(n.new, durable=True), *AMQP),
    "amqp look at a queue": (lambda c, n: c.queue_declare(n.queue, passive=True), *AMQP),
    "amqp attach a stream": (
        lambda c, n: c.queue_declare(n.topic, durable=True, arguments={"x-queue-type": "stream"}),
        *AMQP,
    ),
    "amqp purge": (lambda c, n: c.queue_purge(n.queue), *AMQP),
    "amqp delete a queue": (lambda c, n: c.queue_delete(n.queue), *AMQP),
    "amqp bind": (lambda c, n: c.queue_bind(n.queue, n.exchange, "key"), *AMQP),
    "amqp unbind": (lambda c, n: c.queue_unbind(n.queue, n.exchange, ""), *AMQP),
    "amqp subscribe": (
        lambda c, n: c.queue_bind(
            c.queue_declare("", exclusive=True).method.queue, "amq.topic", n.topic
        ),
        *AMQP,
    ),
    "amqp declare an exchange": (lambda c, n: c.exchange_declare(n.new, durable=True), *AMQP),
    "amqp bind an exchange": (lambda c, n: c.exchange_bind(n.exchange, "amq.mesh", ">"), *AMQP),
    "amqp delete an exchange": (lambda c, n: c.exchange_delete(n.exchange), *AMQP),
    "mqtt publish": (lambda c, n: c.send(n.subject), *MQTT),
    "mqtt retain": (lambda c, n: c.send(n.subject, "new", retain=True), *MQTT),
    "mqtt clear retained": (lambda c, n: c.send(n.subject, "", retain=True), *MQTT),
    "mqtt leave a will": (with_will, *MQTT),
    "mqtt subscribe": (lambda c, n: c.watch(f"{n.subject}/#"), *MQTT),
    "mqtt subscribe to $mesh": (lambda c, n: c.watch(f"$mesh/{n.subject}*"), *MQTT),
    "mqtt subscribe to $share": (lambda c, n: c.watch(f"$share/g/{n.subject}"), *MQTT),
    "mqtt subscribe to $queue": (lambda c, n: c.watch(f"$queue/{n.queue}"), 0x87, 0x8F),
    "mqtt resume a session": (resume_session, *MQTT),
    "http publish": (lambda c, n: c.publish(n.subject, "sent"), *HTTP),
    "http tail": (lambda c, n: follow(c, "/v1/tail", pattern=n.subject), *HTTP),
    "http trace a topic": (lambda c, n: follow(c, "/v1/trace", topic=n.topic), *HTTP),
    "http search a topic": (lambda c, n: follow(c, f"/v1/topics/{n.topic}/search"), *HTTP),
    "http draw a topic": (lambda c, n: c.get("/v1/topology", kind="topic", name=n.topic), *HTTP),
    "http list retained": (lambda c, n: c.get("/v1/retained", pattern=n.subject), *HTTP),
    "http clear retained": (lambda c, n: c.delete("/v1/retained", subject=n.subject), *HTTP),
    "http end a session": (rest("DELETE", "/v1/sessions/{session}"), *HTTP),
    "http make a queue": (rest("PUT", "/v1/queues/{new}", max_messages=5), *HTTP),
    "http change a queue": (rest("PUT", "/v1/queues/{queue}", max_messages=5), *HTTP),
    "http show a queue": (rest("GET", "/v1/queues/{queue}"), *HTTP),
    "http show it as RabbitMQ": (rest("GET", "/api/queues/%2F/{queue}"), *HTTP),
    "http get as RabbitMQ": (rest("POST", "/api/queues/%2F/{queue}/get", **GET_ONE), *HTTP),
    "http purge as RabbitMQ": (rest("DELETE", "/api/queues/%2F/{queue}/contents"), *HTTP),
    "http list consumers": (rest("GET", "/v1/queues/{queue}/consumers"), *HTTP),
    "http delete a queue": (rest("DELETE", "/v1/queues/{queue}"), *HTTP),
    "http send to a queue": (rest("POST", "/v1/queues/{queue}/messages", messages=ONE), *HTTP),
    "http browse a queue": (rest("GET", "/v1/queues/{queue}/messages"), *HTTP),
    "http receive": (rest("POST", "/v1/queues/{queue}/receive", max=1), *HTTP),
    "http ack": (rest("POST", "/v1/queues/{queue}/ack", receipts=["r"]), *HTTP),
    "http purge": (rest("POST", "/v1/queues/{queue}/purge"), *HTTP),
    "http redrive": (rest("POST", "/v1/queues/{queue}/redrive", max=1), *HTTP),
    "http make a topic": (rest("PUT", "/v1/topics/{new}", partitions=1), *HTTP),
    "http change a topic": (rest("PUT", "/v1/topics/{topic}", partitions=2), *HTTP),
    "http show a topic": (rest("GET", "/v1/topics/{topic}"), *HTTP),
    "http delete a topic": (rest("DELETE", "/v1/topics/{topic}"), *HTTP),
    "http send to a topic": (rest("POST", "/v1/topics/{topic}/messages", messages=ONE), *HTTP),
    "http browse a topic": (rest("GET", "/v1/topics/{topic}/messages"), *HTTP),
    "http make a group": (rest("PUT", "/v1/topics/{topic}/groups/{new}", tags="*"), *HTTP),
    "http change a group": (rest("PUT", GROUP_PATH, tags="paid"), *HTTP),
    "http show a group": (rest("GET", GROUP_PATH), *HTTP),
    "http delete a group": (rest("DELETE", GROUP_PATH), *HTTP),
    "http receive in a group": (rest("POST", f"{GROUP_PATH}/receive", max=1), *HTTP),
    "http ack in a group": (rest("POST", f"{GROUP_PATH}/ack", receipts=["r"]), *HTTP),
    "http reset a group": (rest("POST", f"{GROUP_PATH}/reset", to="latest"), *HTTP),
    "http as admin: make a user": (rest("PUT", "/v1/users/{new}", admin=True), *HTTP),
    "http as admin: show a user": (rest("GET", "/v1/users/allowed"), *HTTP),
    "http as admin: make a key": (rest("POST", "/v1/users/allowed/keys"), *HTTP),
    "http as admin: delete a user": (rest("DELETE", "/v1/users/{spare}"), *HTTP),
    "http as admin: make a namespace": (rest("PUT", "/v1/namespaces/{new}", max_queues=1), *HTTP),
    "http as admin: delete a namespace": (rest("DELETE", "/v1/namespaces/{spare}"), *HTTP),
    "http as admin: export": (rest("GET", "/v1/definitions"), *HTTP),
    "http as admin: import": (rest("POST", "/v1/definitions", queues=[{"name": "q"}]), *HTTP),
}


@pytest.fixture(scope="module", autouse=True)
def users(broker):
    admin = Http(broker, "admin")
    for user, pattern, namespace in [
        ("allowed", "shop/>", "/"),
        ("denied", "other/>", "/"),
        ("foreigner", ">", "elsewhere"),
    ]:
        rights = {right: [pattern] for right in ("read", "write", "manage")}
        admin.put(f"/v1/users/{user}", password=PASSWORD, namespace=namespace, **rights)


def furnish(broker, name, action):
    """What the allowed user has made, of all that the action may need."""
    kinds = ("queue", "topic", "exchange", "group", "kafka_group", "transaction", "session")
    n = SimpleNamespace(**{kind: f"shop.{name}.{kind}" for kind in (*kinds, "new", "spare")})
    n.broker, n.subject, http = broker, f"shop/{name}/topic", Http(broker, "allowed")
    http.put(f"/v1/queues/{n.queue}", subscriptions=[n.subject])
    http.put(f"/v1/topics/{n.topic}", partitions=1)
    http.put(f"/v1/topics/{n.topic}/groups/{n.group}")
    http.publish(n.subject, "kept", retain=True)
    if action.startswith("amqp"):
        with amqp(broker, "allowed") as channel:
            channel.exchange_declare(n.exchange, durable=True)
            channel.queue_bind(n.queue, n.exchange, "")
    elif "session" in action:
        lasting = properties(PacketTypes.CONNECT, SessionExpiryInterval=600)
        Mqtt(broker, "allowed", n.session, properties=lasting).close()
    elif "admin" in action:
        Http(broker, "admin").put(f"/v1/users/{n.spare}")
        Http(broker, "admin").put(f"/v1/namespaces/{n.spare}")
    elif action.startswith("kafka"):
        with Kafka(broker, "allowed") as kafka:
            if "group" in action:
                place = [TopicPartition(n.topic, 0, 1)]
                kafka.consumer(n.kafka_group).commit(offsets=place, asynchronous=False)
            elif "transact" in action:
                kafka.transact(n.transaction, n.topic)
    return n


def state(admin, name):
    kinds = ("queues", "topics", "groups", "exchanges", "bindings", "users", "namespaces")
    found = {kind: admin.get(f"/v1/{kind}", search=name)["items"] for kind in kinds}
    found["sessions"] = names(admin.get("/v1/sessions", search=name))
    return found | admin.get("/v1/retained", pattern=f"shop/{name}/>")


def attempt(action, n, user):
    def connect_and_act():
        with CONNECT[action.split()[0]](n.broker, user) as client:
            ACTIONS[action][0](client, n)

    return outcome(connect_and_act)


@pytest.mark.parametrize("action", ACTIONS)
def test_only_the_allowed_user_is_served(broker, admin, name, action):
    n = furnish(broker, name, action)
    before = state(admin, name)

    refusals = [attempt(action, n, user) for user in (None, "denied", "foreigner")]

    assert refusals == [NO_LOGIN[action.split()[0]], *ACTIONS[action][1:]]
    assert state(admin, name) == before
    assert attempt(action, n, "admin" if "as admin" in action else "allowed") == DONE


NEEDS = {
    "read": "kafka consume, amqp get, amqp purge, amqp subscribe, "
    "mqtt subscribe, mqtt subscribe to $queue, http browse a queue, http browse a topic",
    "write": "kafka produce, amqp publish to a queue, amqp publish to an exchange, mqtt publish, "
    "http send to a topic, http clear retained",
    "manage": "kafka create, kafka delete, kafka alter configs, kafka delete records, "
    "amqp declare a queue, amqp delete an exchange, http change a queue, http delete a topic",
}


@pytest.mark.parametrize(
    ("right", "action"), [(right, each) for right in NEEDS for each in NEEDS[right].split(", ")]
)
@pytest.mark.extended
def test_one_right_is_enough_and_the_other_two_are_not(broker, user, name, right, action):
    n = furnish(broker, name, action)
    lacking = user("lacking", **{other: ["shop/>"] for other in NEEDS if other != right})

    assert attempt(action, n, lacking) in (TOPIC, 403, 0x87)
    assert attempt(action, n, user("having", **{right: ["shop/>"]})) == DONE
