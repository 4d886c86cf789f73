"""MQTT over WebSocket, at /mqtt on the HTTP port."""

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect as open_websocket

from tests.mqtt.wire import PATIENCE, frame, sized

pytestmark = pytest.mark.own
CONNECT = frame(0x10, sized("MQTT") + b"\x04\x02\0\0" + sized(""))
CONNACK, PINGREQ, PINGRESP = b"\x20\x02\0\0", b"\xc0\0", b"\xd0\0"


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
