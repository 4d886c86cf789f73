"""Several listeners for a protocol, each with its own address, TLS, login and address ranges."""

import os
import signal
import socket
import ssl
from urllib.request import urlopen

import pika
import pytest
import trustme
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from paho.mqtt import MQTTException, publish, subscribe

from compat.waiting import eventually
from triwire import StartError

PASSWORD = "Secret-123"
ALICE = f'[users.alice]\npassword = "{PASSWORD}"\nwrite = ["a/>"]\n'


class Authority:
    """A certificate authority, with the server's files in a directory."""

    def __init__(self, directory):
        self._ca = trustme.CA()
        ca_file, cert_file = directory / "ca.pem", directory / "server.pem"
        self._ca.cert_pem.write_to_path(ca_file)
        self._ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(cert_file)
        self.tls = f'tls_cert_file = "{cert_file}"\ntls_client_ca_file = "{ca_file}"\n'

    def client(self, user=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._ca.configure_trust(context)
        if user:
            self._ca.issue_cert("client.test", common_name=user).configure_cert(context)
        return context


def listener(name, protocol, keys=""):
    return f'[listeners.{name}]\nprotocol = "{protocol}"\nport = 0\n{keys}\n'


def amqp_over_tls(address, context, **options):
    tls = pika.SSLOptions(context, address[0])
    return pika.BlockingConnection(pika.ConnectionParameters(*address, ssl_options=tls, **options))


def mqtt_publish(address, **options):
    publish.single("a/b", b"sent", qos=1, hostname=address[0], port=address[1], **options)


def trusts(context, address):
    try:
        with context.wrap_socket(socket.create_connection(address), server_hostname=address[0]):
            return True
    except ssl.SSLCertVerificationError:
        return False


def test_every_protocol_speaks_tls(launch, tmp_path):
    authority = Authority(tmp_path)
    context = authority.client()
    protocols = ("kafka", "amqp", "mqtt", "http")
    server = launch(config="".join(f"[listeners.{p}]\n{authority.tls}" for p in protocols))
    kafka = {"bootstrap_servers": server.kafka, "security_protocol": "SSL", "ssl_context": context}
    mqtt = {"hostname": server.mqtt_host, "port": server.mqtt_port, "tls": context}

    producer = KafkaProducer(**kafka)
    producer.send("a.b", b"kafka").get()
    producer.close()
    with amqp_over_tls(server.listeners["amqp"], context) as connection:
        connection.channel().basic_publish("amq.topic", "a.b", b"amqp")
    publish.single("a/b", b"mqtt", qos=1, retain=True, **mqtt)

    consumer = KafkaConsumer("a.b", auto_offset_reset="earliest", **kafka)
    assert {next(consumer).value for _ in range(3)} == {b"kafka", b"amqp", b"mqtt"}
    consumer.close()
    assert subscribe.simple("a/b", **mqtt).payload == b"mqtt"
    secure_url = server.http_url.replace("http:", "https:")
    assert urlopen(f"{secure_url}/healthz", context=context).status == 200


def test_a_client_certificate_is_a_login_and_can_be_required(launch, tmp_path):
    authority = Authority(tmp_path)
    strict = listener("strict", "amqp", f"{authority.tls}tls_require_client_cert = true")
    server = launch(config=ALICE + strict + listener("devices", "mqtt", authority.tls))
    external = pika.credentials.ExternalCredentials()
    password = pika.PlainCredentials("alice", PASSWORD)

    mqtt_publish(server.listeners["devices"], tls=authority.client("alice"))
    amqp_over_tls(
        server.listeners["strict"], authority.client("alice"), credentials=external
    ).close()

    with pytest.raises(MQTTException):
        mqtt_publish(server.listeners["devices"], tls=authority.client("nobody"))
    with pytest.raises((pika.exceptions.AMQPConnectionError, OSError)):
        amqp_over_tls(server.listeners["strict"], authority.client(), credentials=password)


@pytest.mark.parametrize("sighup", [True, pytest.param(False, marks=pytest.mark.extended)])
def test_new_certificates_are_taken_up_and_connections_stay(launch, tmp_path, sighup):
    old = Authority(tmp_path)
    server = launch(config=f"[listeners.amqp]\n{old.tls}")
    address = server.listeners["amqp"]

    with amqp_over_tls(address, old.client()) as connection:
        new = Authority(tmp_path)
        if sighup:
            os.kill(server.pid, signal.SIGHUP)

        assert eventually(lambda: trusts(new.client(), address))
        assert connection.channel().is_open


def test_a_broken_certificate_stops_a_start_but_not_a_running_broker(launch, tmp_path):
    authority = Authority(tmp_path)
    server = launch(config=f"[listeners.mqtt]\n{authority.tls}")

    (tmp_path / "server.pem").write_text("half written")
    os.kill(server.pid, signal.SIGHUP)

    eventually(lambda: "mqtt keeps its old certificates" in server.log())
    assert trusts(authority.client(), server.listeners["mqtt"])
    with pytest.raises(StartError, match="are not a PEM certificate and its key"):
        server.restart()


def test_each_kafka_listener_advertises_its_own_address(launch):
    server = launch(config=listener("public", "kafka", 'advertised_host = "localhost"'))

    for name, host in [("kafka", "127.0.0.1"), ("public", "localhost")]:
        port = server.listeners[name][1]
        admin = KafkaAdminClient(bootstrap_servers=f"127.0.0.1:{port}")
        (broker,) = admin.describe_cluster()["brokers"]
        admin.close()
        assert (broker["host"], broker["port"]) == (host, port)


def test_a_listener_turns_away_addresses_outside_its_ranges(launch):
    server = launch(
        config=listener("near", "mqtt", 'allowed_cidrs = ["127.0.0.0/8"]')
        + listener("far", "mqtt", 'allowed_cidrs = ["127.0.0.2/32"]')
    )

    mqtt_publish(server.listeners["near"])

    with socket.create_connection(server.listeners["far"]) as refused:
        assert refused.recv(1) == b""


def test_one_listener_can_let_strangers_in_while_another_asks_for_a_login(launch):
    server = launch(config=ALICE + listener("private", "mqtt", 'anonymous_user = "alice"'))

    mqtt_publish(server.listeners["private"])
    mqtt_publish(server.listeners["mqtt"], auth={"username": "alice", "password": PASSWORD})

    with pytest.raises(MQTTException):
        mqtt_publish(server.listeners["mqtt"])


def test_a_listener_can_ask_for_a_login_while_the_broker_is_open(launch):
    server = launch(config=listener("public", "mqtt", "require_login = true"))

    mqtt_publish(server.listeners["mqtt"])

    with pytest.raises(MQTTException):
        mqtt_publish(server.listeners["public"])
