"""MQTT connections of every version."""

from unittest.mock import Mock

from tests.fuzz.stage import UNFRAMED, converse
from tests.fuzz.target import joined
from tests.mqtt.wire import Client, Fields, Will, frame, properties, short

PROPERTIES = {
    "payload_format": 1,
    "message_expiry": 2,
    "content_type": "text/plain",
    "response_topic": "back",
    "correlation": b"id",
    "user": [("x-delay", "50"), ("x-key", "k"), ("x-tags", "a")],
}
LIMITS = {"receive_maximum": 2, "alias_maximum": 2, "maximum_packet": 300, "session_expiry": 6}


def check_packets(data):
    converse("mqtt", data, _framed)


def _framed(part):
    """A part is a packet without its length."""
    return frame(part[0], part[1:]) if part else b""


def _part(packet):
    fields = Fields(packet[1:])
    fields.value("varint")
    return packet[:1] + fields.data


def _scripts(client):
    will = Will("gone", qos=1, retain=True, properties={"will_delay": 1, **PROPERTIES})
    hello = client.connect_packet("a", clean=False, keep_alive=9, will=will, **LIMITS)
    farewell = frame(0xE0, b"\4" + properties(session_expiry=1) if client.version == 5 else b"")
    yield [client.connect_packet("", login=("user", "word")), frame(0xC0), farewell]
    yield [
        hello,
        client.publish_packet("a/b", b"kept", 1, retain=True, **PROPERTIES),
        client.subscribe_packet(("a/+", 2), ("#", 0), subscription_id=3),
        client.publish_packet("a/c", b"once", 2, id=9, alias=1),
        *[frame(kind, short(number)) for kind in (0x62, 0x40, 0x50, 0x70) for number in (9, 1, 2)],
        client.unsubscribe_packet("a/+", "b"),
        farewell,
    ]
    yield [
        hello,
        client.subscribe_packet(("$share/g/a/#", 1), ("$queue/q", 1), ("$SYS/#", 0)),
        client.publish_packet("a", b"shared", 1),
        client.publish_packet("$queue/q", b"direct", 0, **PROPERTIES),
        client.publish_packet("$delayed/1/a", b"later", 1),
        frame(0x40, short(1) + b"\x80" * (client.version == 5)),
    ]


def conversations():
    scripts = [script for version in (3, 4, 5) for script in _scripts(Client(Mock(), version))]
    framed = [b"\0" + joined(*map(_part, script)) for script in scripts]
    return [*framed, bytes([UNFRAMED]) + b"".join(scripts[-2])]
