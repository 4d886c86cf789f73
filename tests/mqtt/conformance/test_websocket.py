"""MQTT over WebSocket, on the HTTP port."""

import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect as open_websocket

from tests.mqtt.wire import PATIENCE, frame, sized

pytestmark = pytest.mark.own
CONNECT = frame(0x10, sized("MQTT") + b"\x04\x02\0\0" + sized(""))
CONNACK, PINGREQ, PINGRESP = b"\x20\x02\0\0", b"\xc0\0", b"\xd0\0"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


@pytest.fixture
def websocket(server):
    url = server.http_url.replace("http", "ws", 1) + "/mqtt"
    with open_websocket(url, subprotocols=["chat", "mqtt"], proxy=None) as opened:
        yield opened


def test_the_subprotocol_is_named_in_the_response(websocket):
    """3.1.1: MQTT-6.0.0-3, MQTT-6.0.0-4. 5: MQTT-6.0.0-3, MQTT-6.0.0-4."""
    assert websocket.subprotocol == "mqtt"


def test_packets_need_not_line_up_with_frames(websocket):
    """3.1.1: MQTT-6.0.0-2. 5: MQTT-6.0.0-2."""
    for piece in (CONNECT[:1], CONNECT[1:5], CONNECT[5:] + PINGREQ + PINGREQ[:1], PINGREQ[1:]):
        websocket.send(piece)
    answers = b""
    while len(answers) < 8:
        answers += websocket.recv(PATIENCE)
    assert answers == CONNACK + PINGRESP * 2


def test_a_text_frame_closes_the_connection(websocket):
    """3.1.1: MQTT-6.0.0-1. 5: MQTT-6.0.0-1."""
    websocket.send(CONNECT.decode())
    with pytest.raises(ConnectionClosed):
        websocket.recv(PATIENCE)


def assert_served(server, url, **options):
    http = urlsplit(server.http_url)
    connected = socket.create_connection((http.hostname, http.port), PATIENCE)
    with open_websocket(url, sock=connected, proxy=None, **options) as websocket:
        websocket.send(CONNECT)
        assert websocket.recv(PATIENCE) == CONNACK
        return websocket.subprotocol


@pytest.mark.parametrize("path", ["", "/", "/ws", "/mqtt/", "/v1/queues?token=x"])
def test_any_path_is_served(server, path):
    assert assert_served(server, f"ws://localhost{path}", subprotocols=["mqttv3.1"]) == "mqttv3.1"


def test_a_client_that_is_no_web_page_may_call_the_broker_by_any_name(server):
    assert assert_served(server, "ws://broker.example:80/mqtt", subprotocols=["mqtt"]) == "mqtt"


def test_subprotocols_may_be_offered_on_several_lines(server):
    offers = [("Sec-WebSocket-Protocol", offer) for offer in ("chat", "mqtt")]
    http = urlsplit(server.http_url)
    with closing(HTTPConnection(http.hostname, http.port, timeout=PATIENCE)) as connection:
        connection.putrequest("GET", "/mqtt")
        for line in [*UPGRADE.items(), *offers]:
            connection.putheader(*line)
        connection.endheaders()
        with connection.getresponse() as response:
            assert (response.status, response.getheader("Sec-WebSocket-Protocol")) == (101, "mqtt")


@pytest.mark.parametrize("host", ["localhost", "other.example"])
def test_another_sites_page_is_refused_on_any_path(server, host):
    with pytest.raises(InvalidStatus, match="403"):
        assert_served(server, f"ws://{host}/ws", origin="http://other.example")
