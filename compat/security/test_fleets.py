"""Devices with a certificate's role, and clients behind a balancer that sends PROXY headers."""

import shutil
import socket
from contextlib import ExitStack, closing

import pika
import pytest
from kafka import KafkaProducer
from kafka.errors import TopicAuthorizationFailedError

from compat.cluster.nodes import entrance
from compat.mqtt.paho_client import Paho
from compat.peers.process import HOST, accepts, free_ports, running
from compat.security.clients import Http
from compat.test_listeners import Authority, amqp_over_tls, listener
from tests.http.rest import PASSWORD, Rest
from triwire._process import PROTOCOLS

USERS = f"""
admin_password = "{PASSWORD}"
[roles.device]
read = ["dev/%u/>"]
write = ["dev/%u/>"]
manage = ["dev/%u/>"]
"""
CLIENT = "203.0.113.7"
BALANCER = "127.0.0.2"
HAPROXY = """
defaults
    mode tcp
    timeout connect 30s
    timeout client 60s
    timeout server 60s
"""
# HAProxy takes the client for CLIENT, which no socket on loopback could be.
SECTION = """
listen {protocol}
    bind {host}:{front}
    tcp-request connection set-src ipv4({client})
    server broker {host}:{back} {option} source {balancer}
"""


def for_devices(authority, more=""):
    keys = f'{authority.tls}certificate_role = "device"\n{more}'
    return USERS + "".join(listener(f"{each}-devices", each, keys) for each in PROTOCOLS)


def use_every_protocol(addresses, context, while_connected):
    """Publish as the device `till-7`, which may write nothing of another's."""
    device, host = Paho(), addresses["http"]
    device.client.tls_set_context(context)
    rest = Rest(f"https://{host[0]}:{host[1]}", tls=context)
    external = pika.credentials.ExternalCredentials()
    kafka = {"bootstrap_servers": "{}:{}".format(*addresses["kafka"]), "ssl_context": context}
    with (
        closing(device.connect(*addresses["mqtt"])),
        amqp_over_tls(addresses["amqp"], context, credentials=external) as connection,
        closing(KafkaProducer(security_protocol="SSL", **kafka)) as producer,
    ):
        assert not device.subscribe("dev/till-7/#").is_failure
        channel = connection.channel()
        channel.confirm_delivery()
        device.publish("dev/till-7/up", "mqtt")
        channel.basic_publish("amq.topic", "dev.till-7.up", b"amqp")
        rest.publish("dev/till-7/up", "http")
        producer.send("dev.till-7.up", b"kafka").get()
        assert {device.receive().payload for _ in range(4)} == {b"mqtt", b"amqp", b"http", b"kafka"}
        while_connected()

        assert device.subscribe("dev/till-8/#").is_failure
        rest.refused(
            403, "POST", "/v1/publish", {"messages": [{"subject": "dev/till-8/up", "body": ""}]}
        )
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            channel.basic_publish("amq.topic", "dev.till-8.up", b"")
        with pytest.raises(TopicAuthorizationFailedError):
            producer.send("dev.till-8.up", b"").get()


def test_a_certificate_has_the_listeners_role_on_every_protocol(launch, tmp_path):
    authority = Authority(tmp_path)
    broker = launch("--memory", config=for_devices(authority))
    addresses = {each: broker.listeners[f"{each}-devices"] for each in PROTOCOLS}

    def only_the_admin_is_stored():
        assert [each["name"] for each in Http(broker, "admin").get("/v1/users")["items"]] == [
            "admin"
        ]

    use_every_protocol(addresses, authority.client("till-7"), only_the_admin_is_stored)

    url = "https://{}:{}".format(*addresses["http"])
    Rest(url, tls=authority.client()).refused(401, "GET", "/v1/whoami")
    wildcard = Rest(url, tls=authority.client("*"))
    assert (
        wildcard.ask(
            "POST", "/v1/publish", {"messages": [{"subject": "dev/a/b", "body": ""}]}
        ).status
        > 400
    )


def test_address_ranges_and_the_audit_log_see_the_client_that_a_balancer_names(launch):
    keys = 'proxy_protocol = ["127.0.0.1"]\nallowed_cidrs = ["203.0.113.0/24"]'
    broker = launch("--memory", config=USERS + listener("behind", "http", keys))

    def status_for(header):
        with socket.create_connection(broker.listeners["behind"]) as sock:
            sock.sendall(header + b"GET /v1/whoami HTTP/1.0\r\nAuthorization: Bearer no\r\n\r\n")
            try:
                return sock.recv(12)[9:]
            except ConnectionResetError:
                return b""

    assert status_for(f"PROXY TCP4 {CLIENT} 192.0.2.9 5555 80\r\n".encode()) == b"401"
    assert status_for(b"PROXY TCP4 198.51.100.1 192.0.2.9 5555 80\r\n") == b""
    assert status_for(b"") == b""
    assert f"host='{CLIENT}'" in broker.log()
    assert "198.51.100.1:5555 refused" in broker.log()
    assert "PROXY header is missing" in broker.log()


@pytest.mark.extended
@pytest.mark.parametrize(("option", "cluster"), [("send-proxy", False), ("send-proxy-v2", True)])
def test_haproxy_names_the_client_before_tls_on_every_protocol(request, tmp_path, option, cluster):
    authority, front = Authority(tmp_path), dict(zip(PROTOCOLS, free_ports(4), strict=True))
    keys = f'proxy_protocol = ["{BALANCER}"]\nallowed_cidrs = ["{CLIENT}"]\n'
    config = for_devices(authority, f"{keys}advertised_port = {front['kafka']}")
    python, file = request.config.getoption("server_python"), tmp_path / "haproxy.cfg"
    with ExitStack() as stack:
        node, owner = stack.enter_context(entrance(tmp_path, python, config, cluster))
        fixed = {"host": HOST, "client": CLIENT, "balancer": BALANCER, "option": option}
        ports = [(p, front[p], node.listeners[f"{p}-devices"][1]) for p in PROTOCOLS]
        sections = (SECTION.format(protocol=p, front=f, back=b, **fixed) for p, f, b in ports)
        file.write_text(HAPROXY + "".join(sections))
        command = [shutil.which("haproxy") or "/usr/sbin/haproxy", "-db", "-f", file]
        stack.enter_context(running(command, tmp_path / "log", lambda: accepts(front["http"])))
        admin, context = Http(owner, "admin"), authority.client("till-7")

        def the_owner_sees_the_client():
            seen = admin.get("/v1/connections")["items"]
            assert {each["protocol"] for each in seen} == {"kafka", "amqp", "mqtt"}
            assert {each["host"] for each in seen} == {CLIENT}

        addresses = {protocol: (HOST, port) for protocol, port in front.items()}
        use_every_protocol(addresses, context, the_owner_sees_the_client)

        rest = Rest(f"https://{HOST}:{front['http']}", tls=context)
        rule = {"resource_type": "topic", "name": "*", "operation": "write", "permission": "deny"}
        admin.post("/v1/acls", principal="User:till-7", host=CLIENT, **rule)
        rest.refused(403, "POST", "/v1/topics/dev.till-7.up/messages", {"messages": [{"body": ""}]})
