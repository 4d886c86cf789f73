"""The packet readers and writers, and the translation of a message, with no socket."""

import contextlib
import random

import pytest

from broker.messages.envelope import MESH, Address, wrap
from broker.messages.message import Death, DeliveryProperties, Message
from protocols.mqtt.codec import fields, kinds, requests
from protocols.mqtt.codec.fields import Reader
from protocols.mqtt.codec.properties import read_properties, with_length, write_properties
from protocols.mqtt.codec.reasons import ProtocolError
from protocols.mqtt.codec.replies import Dialect
from protocols.mqtt.translation import content_of, envelope_of
from tests.mqtt import wire
from tests.mqtt.wire import Fields, properties, short, sized

ADDRESS = Address(MESH, "a/b")
CONNECT = b"".join(
    [
        sized("MQTT") + b"\x05\xee" + short(30) + properties(session_expiry=9),
        sized("id") + properties(will_delay=4) + sized("last") + sized(b"words"),
        sized("user") + sized(b"secret"),
    ]
)
SUBSCRIBE = short(7) + properties(subscription_id=200) + sized("a/#") + b"\x2d"


def reading(data):
    return Reader(data, 0, len(data))


def read_connect(reader, _=None):
    return requests.read_connect(reader, requests.read_protocol(reader)[0])


def sent_by_client(payload=b"body", **given):
    block = read_properties(reading(properties(**given)), kinds.PUBLISH)
    return envelope_of(ADDRESS, block, payload, 0, 0)


def seen_by_client(envelope):
    content = content_of(envelope)
    return Fields(with_length(content.properties)).properties(), content.payload


@pytest.mark.parametrize(
    ("value", "encoded"),
    [(0, "00"), (127, "7f"), (128, "8001"), (16_383, "ff7f"), (268_435_455, "ffffff7f")],
)
def test_variable_byte_integers_are_encoded_as_the_specification_shows(value, encoded):
    assert fields.varint(value).hex() == encoded
    assert reading(bytes.fromhex(encoded)).varint() == value


@pytest.mark.parametrize("text", ["\0", "a\nb", "\x7f", "\x9f", "\ufdd0", "\uffff", "\U0010fffe"])
def test_control_characters_and_non_characters_are_refused_by_name(text):
    with pytest.raises(ProtocolError, match=r"holds U\+[0-9A-F]{4}"):
        reading(sized(text)).string()


@pytest.mark.parametrize("text", ["", "\ufeff", "\xa0\u200d", "温度 🌡"])
def test_other_text_is_read_as_it_is(text):
    assert reading(sized(text)).string() == text


def test_a_reader_stops_at_its_own_end_not_the_buffers():
    with pytest.raises(ProtocolError, match="past the end"):
        Reader(sized("abc"), 0, 4).string()


def test_properties_are_written_back_byte_for_byte():
    block = properties(user=[("b", "1"), ("a", "")], payload_format=1, correlation=b"\0", alias=300)
    items = read_properties(reading(block), kinds.PUBLISH).items
    assert with_length(write_properties(items)) == block


def test_a_connect_is_read_whole_and_does_not_show_its_password():
    got = read_connect(reading(CONNECT))
    assert (got.client_id, got.clean, got.keep_alive) == ("id", True, 30)
    assert (got.user, got.password) == ("user", b"secret")
    assert (got.will.topic, got.will.payload) == ("last", b"words")
    assert (got.will.qos, got.will.retain) == (1, True)
    assert "secret" not in repr(got)


def test_subscription_options_are_unpacked():
    asked = requests.SubscribeOptions("a/#", 1, True, True, 2, 200)
    assert requests.read_subscribe(reading(SUBSCRIBE), 5) == (7, [asked])


@pytest.mark.parametrize(
    ("read", "packet"),
    [(read_connect, CONNECT), (requests.read_subscribe, SUBSCRIBE)],
    ids=["c", "s"],
)
def test_damaged_packets_raise_nothing_but_protocol_errors(read, packet):
    chance, accepted = random.Random(1), 0
    for _ in range(3000):
        damaged = bytearray(packet[: chance.randint(1, len(packet) + 20)])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        with contextlib.suppress(ProtocolError):
            read(reading(bytes(damaged)), 5)
            accepted += 1
    assert 0 < accepted < 3000


def test_older_versions_get_their_own_codes_or_silence():
    old = Dialect(kinds.V311)
    assert old.refusal(0x86, "why") == b"\x20\x02\0\x04"
    assert old.refusal(0x81, "why") == old.disconnect(0x8E, "why") == b""
    assert old.suback(1, [2, 0x87], "why") == b"\x90\x04\0\x01\x02\x80"
    assert old.acknowledgement(kinds.PUBACK, 1, 0x97, "why") == b"\x40\x02\0\x01"


def test_a_reason_that_quotes_anything_is_still_a_legal_string():
    packet = Dialect(kinds.V5).disconnect(0x83, "bad\0\ud800" + "x" * 100_000)
    assert wire.parse(packet[0], packet[3:], 5).properties == {"reason_string": "bad" + "x" * 995}


def test_properties_become_the_neutral_fields_and_back():
    given = {
        "content_type": "text/plain",
        "response_topic": "back",
        "correlation": b"\xff",
        "user": [("h", "1"), ("h", "2"), ("x-key", "k")],
    }
    message = sent_by_client(**given).message()
    headers = [("content-type", b"text/plain"), ("reply-to", b"back"), ("correlation-id", b"\xff")]
    assert message == Message(b"body", b"k", [*headers, ("h", b"1"), ("h", b"2")])
    assert seen_by_client(wrap(message, ADDRESS, 0)) == (given, b"body")


def test_what_mqtt_cannot_carry_is_left_out():
    unfit = [("binary", b"\xff"), ("null", None), ("nul", b"\0"), ("long", b"x" * 65536)]
    unfit += [("a\0", b"v"), ("reply-to", b"a/#"), ("correlation-id", b"x" * 65536)]
    tombstone = Message(None, b"\xfe", [*unfit, ("content-type", b"\xff"), ("fit", b"v")])
    assert seen_by_client(wrap(tombstone, ADDRESS, 0)) == ({"user": [("fit", "v")]}, b"")


def test_expiry_and_the_delivery_headers_become_handling():
    envelope = sent_by_client(message_expiry=3, user=[("x-delay", "50"), ("x-tags", "a,b")])
    assert envelope.props == DeliveryProperties(ttl_ms=3000, delay_ms=50, tags=("a", "b"))


def test_the_brokers_headers_replace_the_publishers_and_the_rest_stay():
    envelope = sent_by_client(payload_format=1, user=[("x-delay", "50"), ("h", "1")])
    death = Death("q", "rejected", 1, 0, MESH, ("a/b",))
    seen, payload = seen_by_client(
        envelope.resent(0, ADDRESS, DeliveryProperties(delay_ms=-50, deaths=(death,)))
    )
    assert (seen["payload_format"], payload) == (1, b"body")
    assert seen["user"][:2] == [("h", "1"), ("x-delay", "-50")]
    assert '"reason":"rejected"' in dict(seen["user"])["x-death"]
