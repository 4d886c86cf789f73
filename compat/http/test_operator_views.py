"""What an operator is shown of stock clients' messages, groups and connections."""

from base64 import b64decode
from datetime import UTC, datetime

import pika
import pytest
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5

from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic, bodies, names

pytestmark = pytest.mark.own

BACKFILL_MS = 1_600_000_000_000
HEADERS = [("hop", b"a"), ("hop", b"b"), ("trace", b"\xff\x00"), ("empty", b""), ("ok", b"yes")]


@pytest.fixture
def rest(server):
    return Rest(server.http_url)


def device(broker, name, login=None):
    """A connected MQTT 5 client with a will. `told` gathers the reasons of its disconnections."""
    client = Client(CallbackAPIVersion.VERSION2, name, protocol=MQTTv5)
    client.told = []
    client.on_disconnect = lambda *told: client.told.append(str(told[3]))
    client.will_set(f"{name}/will", "gone", qos=1)
    if login:
        client.username_pw_set(login, PASSWORD)
    client.connect(broker.mqtt_host, broker.mqtt_port)
    eventually(lambda: client.loop(0.05) == 0 and client.is_connected())
    return client


def test_a_record_shows_every_header_its_own_time_and_whether_it_is_a_tombstone(server, rest, name):
    topic = rest.put(f"/v1/topics/{name}", partitions=1)
    producer = KafkaProducer(bootstrap_servers=server.kafka)
    for offset, value in enumerate([b"", None]):
        producer.send(name, value, b"\0\0\0*", HEADERS, timestamp_ms=BACKFILL_MS + 1000 * offset)
    producer.close()

    empty, tombstone = rest.get(f"{topic}/messages")["messages"]

    headers = [
        (
            each["name"],
            each["value"].encode() if "value" in each else b64decode(each["value_base64"]),
        )
        for each in empty["header_list"]
    ]
    assert (headers, empty["headers"]) == (HEADERS, {"hop": "b", "empty": "", "ok": "yes"})
    assert (empty["tombstone"], tombstone["tombstone"], tombstone["body"]) == (False, True, "")
    assert empty["timestamp"] == BACKFILL_MS
    shown = datetime.fromtimestamp(tombstone["timestamp"] / 1000, UTC).isoformat()
    assert rest.get(f"{topic}/messages", time=shown)["messages"] == [tombstone]


def test_an_amqp_message_shows_its_properties_and_a_stream_is_listed(server, rest, name):
    properties = {"message_id": "m-1", "app_id": "shop", "priority": 4, "timestamp": 1000}
    with pika.BlockingConnection(pika.URLParameters(server.amqp_url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare(name, durable=True)
        channel.queue_declare(f"{name}.s", durable=True, arguments={"x-queue-type": "stream"})
        for key in (name, f"{name}.s"):
            channel.basic_publish("", key, b"a", pika.BasicProperties(**properties))
        channel.basic_consume(name, lambda *_: None)
        (consumer,) = rest.get(f"/v1/queues/{name}/consumers")["items"]
        (found,) = rest.get("/v1/connections", search=consumer["address"])["items"]
        assert rest.get("/v1/connections", id=consumer["connection"])["items"] == [found]

    (queued,) = rest.get(f"/v1/queues/{name}/messages")["messages"]
    (record,) = rest.get(f"/v1/topics/{name}.s/messages")["messages"]

    assert (queued["properties"], queued["timestamp"]) == (properties, 1_000_000)
    assert (record["properties"], record["timestamp"]) == (properties, record["arrived_at"])
    rest.put(f"/v1/topics/{name}.t")
    assert names(rest.get("/v1/topics", streams="true", search=name)) == [f"{name}.s"]


def test_a_group_lags_in_the_partitions_where_it_has_committed_nothing(server, rest, name):
    topic = rest.put(f"/v1/topics/{name}", partitions=3)
    rest.send(topic, *"abcdef")
    consumer = KafkaConsumer(bootstrap_servers=server.kafka, group_id=name)
    consumer.commit({TopicPartition(name, 0): OffsetAndMetadata(2, "", -1)})
    consumer.close()

    (group,) = rest.get(f"{topic}/groups")["items"]

    rows = [(each["backlog"], each.get("committed", True)) for each in group["offsets"]]
    assert (group["backlog"], rows) == (4, [(0, True), (2, False), (2, False)])


def test_a_live_group_lists_its_members_and_its_lag_before_any_commit(server, rest, name):
    topic = rest.put(f"/v1/topics/{name}", partitions=3)
    rest.send(topic, *"abcdef")
    identity = {"group_id": name, "client_id": "worker-7", "enable_auto_commit": False}
    consumer = KafkaConsumer(name, bootstrap_servers=server.kafka, **identity)
    consumer.partitions_for_topic(name)  # it must not assign before it knows them
    eventually(lambda: consumer.poll(100) or consumer.assignment())

    group = rest.get(f"{topic}/groups/{name}")
    (member,) = rest.get(f"{topic}/groups/{name}/members", search="WORKER")["items"]
    consumer.close()

    assert [each["backlog"] for each in group["offsets"]] == [2, 2, 2]
    assert (member["client_id"], member["instance_id"]) == ("worker-7", None)
    assert "127.0.0.1" in member["host"]
    rest.refused(404, "GET", rest.put(f"{topic}/groups/shared-{name}") + "/members")


@pytest.mark.parametrize(("will", "published"), [("publish", ["gone"]), ("discard", [])])
def test_an_operator_who_ends_a_session_chooses_what_its_will_does(
    server, rest, name, will, published
):
    queue = rest.put(f"/v1/queues/{name}", subscriptions=[f"{name}/will"])
    client = device(server, name)
    (session,) = rest.get("/v1/sessions", search=name)["items"]
    assert session["will_subject"] == f"{name}/will"

    rest.delete(f"/v1/sessions/{name}", will=will)

    eventually(lambda: client.loop(0.05) and client.told)
    assert bodies(rest.wait(queue) if published else rest.receive(queue)) == published


def test_a_connection_is_closed_by_its_user_and_never_by_an_id_from_before_a_restart(launch):
    broker = launch("--admin-password", PASSWORD)
    admin = Rest(broker.http_url, basic("admin"))
    admin.put("/v1/users/ann", password=PASSWORD, write=[">"])
    admin.put("/v1/users/watcher", password=PASSWORD, tags=["monitoring"])
    first = device(broker, "first", "ann")
    (before,) = admin.get("/v1/connections")["items"]
    broker.restart()
    first.loop(0.05)
    second, other = device(broker, "second", "ann"), device(broker, "other", "admin")

    admin.refused(404, "DELETE", f"/v1/connections/{before['id']}")
    (hers,) = admin.get("/v1/connections", user="ann")["items"]
    admin.using(basic("watcher")).refused(403, "DELETE", f"/v1/connections/{hers['id']}")
    assert names(admin.get("/v1/sessions", search="ann")) == ["second"]
    assert admin.delete("/v1/connections", user="ann") == {"closed": 1}

    eventually(lambda: second.loop(0.05) and second.told)
    assert second.told == ["Administrative action"]
    assert names(admin.get("/v1/connections")) == ["other"]
    other.disconnect()
