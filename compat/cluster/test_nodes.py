import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pika
import pytest
from confluent_kafka import Producer
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from paho.mqtt import client as paho
from paho.mqtt import subscribe

from compat.cluster.nodes import LONG_LEASE, Nodes
from compat.cluster.postgres import Postgres, query
from compat.cluster.wire import Wire
from compat.launched import Launched
from compat.mesh.clients import PATIENCE, Amqp, Kafka, Mqtt, Note
from compat.waiting import eventually

pytestmark = pytest.mark.extended

PASSWORD = "Secret-123"
ADMIN = ("--admin-password", PASSWORD)


def rest(node, method, path, body=None, user=None):
    headers = {"Content-Type": "application/json"}
    if user:
        headers["Authorization"] = "Basic " + b64encode(f"{user}:{PASSWORD}".encode()).decode()
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(node.http_url + path, data, headers, method=method)
    try:
        with urllib.request.urlopen(request, timeout=PATIENCE) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def connect(node, user="guest", password="guest", vhost="/"):
    credentials = pika.PlainCredentials(user, password)
    return pika.BlockingConnection(
        pika.ConnectionParameters("127.0.0.1", node.amqp_port, vhost, credentials)
    )


def test_namespaces_spread_when_nodes_join_and_move_when_one_drains(nodes):
    first = nodes.add("--lease-ms=1h", config="[namespaces.a]\n[namespaces.b]")
    others = {nodes.add(), nodes.add()}
    eventually(lambda: len(owners := nodes.owners()) == 3 and len(set(owners.values())) == 3)

    assert first.stop() == 0

    eventually(lambda: len(owners := nodes.owners()) == 3 and set(owners.values()) == others)
    for vhost in "/", "a", "b":
        for node in others:
            with eventually(lambda n=node, v=vhost: try_connecting(n, v)) as connection:
                assert connection.channel().queue_declare("q").method.queue == "q"


def try_connecting(node, vhost="/"):
    try:
        return connect(node, vhost=vhost)
    except pika.exceptions.AMQPConnectionError:
        return None


def test_a_relayed_client_keeps_its_identity_and_address_and_loses_them_when_revoked(nodes):
    owner, entrance, third = (nodes.add(*ADMIN) for _ in range(3))
    ann = {"password": PASSWORD, "read": ["mine"], "write": ["mine"], "manage": ["mine"]}
    assert rest(third, "PUT", "/v1/users/ann", ann, "admin")[0] < 300

    connection = connect(entrance, "ann", PASSWORD)
    connection.channel().queue_declare("mine")
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        connection.channel().queue_declare("theirs")
    port = connection._impl._transport._sock.getsockname()[1]
    listed = rest(entrance, "GET", "/v1/connections", user="admin")[1]
    assert str(port) in listed and "ann" in listed
    assert nodes.owner() is owner

    assert rest(third, "DELETE", "/v1/users/ann", user="admin")[0] < 300
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        connection.channel()


def test_a_kafka_client_logs_in_at_any_node_and_is_sent_to_the_owner(nodes):
    owner, entrance = nodes.add(*ADMIN), nodes.add()
    producer = KafkaProducer(
        bootstrap_servers=entrance.kafka,
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="SCRAM-SHA-256",
        sasl_plain_username="admin",
        sasl_plain_password=PASSWORD,
    )
    assert producer.send("t", b"m", partition=0).get(PATIENCE).offset == 0
    cluster = producer._metadata
    leader = cluster.broker_metadata(cluster.leader_for_partition(TopicPartition("t", 0)))
    assert f"{leader.host}:{leader.port}" == owner.kafka
    assert len(cluster.brokers()) == 2
    producer.close()


def test_the_link_refuses_whoever_lacks_the_clusters_certificate(nodes):
    nodes.add()
    info = msgspec.msgpack.decode(query(nodes.url, "SELECT card FROM triwire.nodes")[0][0])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(tuple(info["link"]), PATIENCE) as plain:
        try:
            with context.wrap_socket(plain) as link:
                answer = link.recv(1)
        except (ssl.SSLError, ConnectionError):
            answer = b""
    assert answer == b""


def test_failover_keeps_offsets_transactions_sessions_retained_messages_and_counts(nodes):
    owner, heir = nodes.add(LONG_LEASE), nodes.add(LONG_LEASE)
    place = TopicPartition("t", 0)
    with Kafka(heir) as kafka, Amqp(heir) as amqp, Mqtt(heir) as mqtt:
        kafka.create("t")
        kafka.admin.alter_group_offsets("g", {place: OffsetAndMetadata(7, "", -1)})
        mqtt.publish("kept", Note(b"retained"), retain=True)
        queue = amqp.bind("amq.mesh", "job", arguments={"x-delivery-limit": 9})
        amqp.publish("job", Note(b"job"))
        amqp.channel.basic_nack(amqp.channel.basic_get(queue)[0].delivery_tag)
        session = {"hostname": "127.0.0.1", "port": heir.mqtt_port, "client_id": "s", "qos": 1}
        subscribe.simple(["kept", "later"], clean_session=False, protocol=paho.MQTTv311, **session)
        mqtt.publish("later", Note(b"queued"))
    producer = Producer({"bootstrap.servers": heir.kafka, "transactional.id": "x"})
    producer.init_transactions(PATIENCE)
    producer.begin_transaction()
    producer.produce("t", b"open")
    assert producer.flush(PATIENCE) == 0

    owner.kill()
    query(nodes.url, "UPDATE triwire.nodes SET lease_until = now() WHERE name = 'node-1'")
    assert nodes.owner(other_than=owner) is heir

    producer.commit_transaction(PATIENCE)
    with Kafka(heir) as kafka, Amqp(heir) as amqp:
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        consumer = kafka.connect(KafkaConsumer, consumer_timeout_ms=PATIENCE * 1000, **options)
        consumer.assign([place])
        assert next(consumer).value == b"open"
        assert kafka.admin.list_group_offsets(["g"])["g"][place].offset == 7
        assert amqp.channel.basic_get(queue)[1].headers["x-delivery-count"] == 1
    bodies = set()

    def collect(client, _data, message):
        bodies.add(message.payload)
        if bodies == {b"retained", b"queued"}:
            client.disconnect()

    subscribe.callback(collect, "kept", clean_session=False, **session)
    assert bodies == {b"retained", b"queued"}


def test_a_database_outage_is_refused_clearly_and_ends_unaided(tmp_path):
    with Postgres() as postgres, Nodes(tmp_path, postgres.url) as nodes:
        node = nodes.add()
        assert "no synchronous standby" in node.log()
        with Amqp(node) as amqp:
            queue = amqp.bind("amq.mesh", "a")
            amqp.publish("a", Note(b"before"))

        postgres.kill()
        eventually(lambda: rest(node, "GET", "/readyz")[0] == 503)
        with pytest.raises(pika.exceptions.AMQPConnectionError, match="cannot reach its database"):
            connect(node)
        postgres.start()

        with eventually(lambda: try_connecting(node)) as connection:
            assert connection.channel().basic_get(queue)[2] == b"before"


def test_a_node_comes_back_from_a_pause_of_many_leases(nodes):
    node = nodes.add("--lease-ms=500")
    os.kill(node.pid, signal.SIGSTOP)
    silence = "SELECT FROM triwire.nodes WHERE renewed_at < now() - interval '7 s'"
    eventually(lambda: len(query(nodes.url, silence)))
    os.kill(node.pid, signal.SIGCONT)
    eventually(lambda: try_connecting(node)).close()


def test_a_node_that_follows_a_killed_one_serves_as_soon_as_it_is_ready(nodes):
    nodes.add("--lease-ms=8s").kill()
    with connect(nodes.add()) as connection:
        assert connection.channel().queue_declare("q").method.queue == "q"


def test_a_relayed_client_hears_why_the_owner_refuses_it(nodes):
    owner, entrance = nodes.add(), nodes.add()
    assert rest(entrance, "PUT", "/v1/namespaces/%2F", {"max_connections": 1})[0] < 300
    with connect(owner), pytest.raises(pika.exceptions.AMQPError, match="max_connections"):
        connect(entrance)


def test_a_relayed_deletion_of_a_namespace_is_answered_and_empties_it(nodes):
    entrance = nodes.add(config="[namespaces.a]\n[namespaces.b]")
    owner, slow = nodes.add(), nodes.add("--lease-ms=1h")
    eventually(lambda: len(set(nodes.owners().values())) == 3)
    name = next(n for n in "ab" if eventually(lambda n=n: server_of(entrance, n)) == "node-2")
    shards = "SELECT DISTINCT shard FROM triwire.keys"
    before = len(query(nodes.url, shards))
    os.kill(slow.pid, signal.SIGSTOP)  # so that the answer waits for the change to spread

    status, text = rest(entrance, "DELETE", f"/v1/namespaces/{name}")

    assert status == 503 and "the change is stored, but not every node has it" in text
    assert rest(owner, "GET", f"/v1/namespaces/{name}")[0] == 404
    eventually(lambda: len(query(nodes.url, shards)) == before - 1)


def server_of(node, namespace):
    return json.loads(rest(node, "GET", f"/v1/namespaces/{namespace}")[1]).get("node")


def test_nodes_start_together_and_stop_cleanly_while_the_database_is_silent(
    postgres, database, tmp_path, request
):
    wire = Wire(postgres.port)
    request.addfinalizer(wire.close)
    url = postgres.url_of(database, wire.port)

    def start(name):
        (tmp_path / name).mkdir()
        node = Launched(tmp_path / name, [f"--store={url}"])
        request.addfinalizer(node.kill)
        return node, connect(node).channel()

    with ThreadPoolExecutor(3) as pool:
        started, channels = zip(*pool.map(start, "abc"), strict=True)
        channels[0].queue_declare("q", durable=True)
        channels[1].queue_declare("q", passive=True)
        wire.cut()
        channels[2].basic_publish("", "q", b"m", pika.BasicProperties(delivery_mode=2))
        assert list(pool.map(Launched.stop, started)) == [0, 0, 0]


def test_a_second_node_of_one_name_is_refused(nodes):
    nodes.add()
    with pytest.raises(RuntimeError, match="'node-1' is running"):
        nodes.add("--node-name=node-1", "--lease-ms=500")


def test_migrate_moves_a_data_directory_into_a_cluster_once(nodes, launch):
    old = launch(config="[namespaces.blue]")
    with Kafka(old) as kafka, Amqp(old) as amqp, connect(old, vhost="blue") as blue:
        kafka.create("t")
        queue = amqp.bind("amq.mesh", "t")
        for number in range(3):
            kafka.publish("t", Note(b"%d" % number))
        blue.channel().queue_declare("blue", durable=True)
    old.stop()
    command = [sys.executable, "-m", "triwire", "migrate", "--data-dir", old.data_dir]

    def migrate():
        return subprocess.run([*command, "--store", nodes.url], capture_output=True, text=True)

    assert "verified 2 namespace" in migrate().stdout
    assert "already holds a cluster" in migrate().stderr
    node = nodes.add()
    with Kafka(node) as kafka, Amqp(node) as amqp, connect(node, vhost="blue") as blue:
        kafka.publish("t", Note(b"3"))
        for inbox in kafka.read("t"), amqp.read(queue):
            assert [next(inbox).body for _ in range(4)] == [b"0", b"1", b"2", b"3"]
        blue.channel().queue_declare("blue", passive=True)
