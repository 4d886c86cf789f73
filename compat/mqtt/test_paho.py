"""paho-mqtt, on each version of the protocol."""

import socket
from urllib.parse import urlsplit

import pytest
from paho.mqtt import publish, subscribe
from paho.mqtt.client import MQTTv5, MQTTv31, MQTTv311
from paho.mqtt.packettypes import PacketTypes

from compat.mqtt.paho_client import properties

every_version = pytest.mark.parametrize("protocol", [MQTTv31, MQTTv311, MQTTv5])


@every_version
@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_burst_arrives_whole_and_in_order(paho, name, protocol, qos):
    reader, writer = paho(f"{name}-r", protocol), paho(f"{name}-w", protocol)
    assert reader.subscribe(f"{name}/+", qos) == qos
    for number in range(100):
        writer.client.publish(f"{name}/n", str(number), qos)
    got = [reader.receive() for _ in range(100)]
    assert [(int(one.payload), one.qos) for one in got] == [(number, qos) for number in range(100)]


def test_the_one_shot_calls_meet_through_a_retained_message(server, name):
    address = {"hostname": server.mqtt_host, "port": server.mqtt_port}
    publish.single(name, "kept", qos=1, retain=True, **address)
    got = subscribe.simple(name, **address)
    assert (got.payload, got.retain) == (b"kept", True)


def test_a_persistent_session_collects_messages_while_away(paho, name):
    reader = paho(name, MQTTv311, clean_session=False)
    reader.subscribe(name, 2)
    reader.close()
    paho().publish(name, "waiting", 2)
    reader = paho(name, MQTTv311, clean_session=False)
    assert reader.flags.session_present
    assert reader.receive().payload == b"waiting"


def test_a_version_5_session_lasts_for_its_expiry(server, paho, new_paho, name):
    address = server.mqtt_host, server.mqtt_port
    lasting = properties(PacketTypes.CONNECT, SessionExpiryInterval=600)
    reader = new_paho(name).connect(*address, properties=lasting)
    reader.subscribe(name)
    reader.close()
    paho().publish(name, "waiting")
    assert new_paho(name).connect(*address, clean_start=False).receive().payload == b"waiting"


@every_version
def test_a_lost_connection_publishes_its_will(server, paho, new_paho, name, protocol):
    watcher, device = paho(), new_paho(name, protocol, reconnect_on_failure=False)
    watcher.subscribe(name)
    device.client.will_set(name, "offline", 1)
    device.connect(server.mqtt_host, server.mqtt_port)
    device.client.socket().shutdown(socket.SHUT_RDWR)
    assert watcher.receive().payload == b"offline"


def test_a_request_is_answered_on_its_response_topic(paho, name):
    asker, service = paho(), paho()
    asker.subscribe(f"{name}/answers")
    service.subscribe(name)
    asking = properties(ResponseTopic=f"{name}/answers", CorrelationData=b"\x01")
    asker.publish(name, "ping", properties=asking)
    request = service.receive().properties
    answering = properties(CorrelationData=request.CorrelationData)
    service.publish(request.ResponseTopic, "pong", properties=answering)
    answer = asker.receive()
    assert (answer.payload, answer.properties.CorrelationData) == (b"pong", b"\x01")


@pytest.mark.parametrize("protocol", [MQTTv311, MQTTv5])
def test_a_shared_subscription_splits_the_work(paho, name, protocol):
    members, writer = [paho(protocol=protocol) for _ in range(2)], paho()
    for member in members:
        member.subscribe(f"$share/workers/{name}")
    for number in range(10):
        writer.publish(name, str(number))
    done = [int(member.receive().payload) for member in members for _ in range(5)]
    assert sorted(done) == list(range(10))


@pytest.mark.own
def test_a_websocket_client_exchanges_messages_with_a_tcp_one(server, paho, new_paho, name):
    http = urlsplit(server.http_url)
    browser, device = new_paho(transport="websockets").connect(http.hostname, http.port), paho()
    browser.subscribe(f"{name}/down", 2)
    device.subscribe(f"{name}/up", 2)
    browser.publish(f"{name}/up", b"u" * 100_000, 2)
    device.publish(f"{name}/down", b"d" * 100_000, 2)
    assert (device.receive().payload, browser.receive().payload) == (b"u" * 100_000, b"d" * 100_000)


def test_a_websocket_client_names_its_namespace_in_the_path(launch, new_paho):
    server = launch("--memory", config="[namespaces.blue]")
    http = urlsplit(server.http_url)
    blue, home = new_paho(transport="websockets"), new_paho(transport="websockets")
    blue.client.ws_set_options(path="/mqtt?namespace=blue")
    for client in blue, home:
        client.connect(http.hostname, http.port).subscribe("a")
    home.publish("a", b"home")
    blue.publish("a", b"blue")
    assert (blue.receive().payload, home.receive().payload) == (b"blue", b"home")
