"""A bare MQTT client that sends exactly the bytes it is told to. It shares no code with Triwire."""

import socket
import struct
import uuid
from dataclasses import dataclass, field

PATIENCE = 20  # seconds
FOREVER = 0xFFFFFFFF
CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP = 2, 3, 4, 5, 6, 7
SUBACK, UNSUBACK, PINGRESP, DISCONNECT = 9, 11, 13, 14
NO_LOCAL, RETAIN_AS_PUBLISHED, RETAINED_IF_NEW, RETAINED_NEVER = 0x04, 0x08, 0x10, 0x20

PROPERTIES = {
    "payload_format": (0x01, "B"),
    "message_expiry": (0x02, "I"),
    "content_type": (0x03, "text"),
    "response_topic": (0x08, "text"),
    "correlation": (0x09, "bytes"),
    "subscription_id": (0x0B, "varint"),
    "session_expiry": (0x11, "I"),
    "assigned_id": (0x12, "text"),
    "server_keep_alive": (0x13, "H"),
    "auth_method": (0x15, "text"),
    "auth_data": (0x16, "bytes"),
    "request_problems": (0x17, "B"),
    "will_delay": (0x18, "I"),
    "request_response": (0x19, "B"),
    "response_information": (0x1A, "text"),
    "reason_string": (0x1F, "text"),
    "receive_maximum": (0x21, "H"),
    "alias_maximum": (0x22, "H"),
    "alias": (0x23, "H"),
    "maximum_qos": (0x24, "B"),
    "retain_available": (0x25, "B"),
    "user": (0x26, "pair"),
    "maximum_packet": (0x27, "I"),
}
BY_CODE = {code: (name, kind) for name, (code, kind) in PROPERTIES.items()}


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def short(value):
    return struct.pack(">H", value)


def sized(value):
    raw = value.encode() if isinstance(value, str) else value
    return short(len(raw)) + raw


def frame(first, body=b""):
    return bytes([first]) + varint(len(body)) + body


def with_flags(packet, flags):
    return bytes([packet[0] & 0xF0 | flags]) + packet[1:]


def padded(packet, digits):
    """The same packet with its remaining length written in so many bytes."""
    rest = Fields(packet[1:])
    size = rest.value("varint")
    length = [size >> 7 * n & 127 | (n < digits - 1) << 7 for n in range(digits)]
    return packet[:1] + bytes(length) + rest.data


def properties(**given):
    """A property block. A list gives one property several times."""
    block = b""
    for name, values in given.items():
        code, kind = PROPERTIES[name]
        for value in values if isinstance(values, list) else [values]:
            if kind == "pair":
                encoded = sized(value[0]) + sized(value[1])
            elif kind in ("text", "bytes"):
                encoded = sized(value)
            else:
                encoded = varint(value) if kind == "varint" else struct.pack(">" + kind, value)
            block += bytes([code]) + encoded
    return varint(len(block)) + block


class Fields:
    def __init__(self, data):
        self.data = data

    def take(self, size):
        assert size <= len(self.data), "the packet ends in the middle of a field"
        taken, self.data = self.data[:size], self.data[size:]
        return taken

    def value(self, kind):
        if kind == "pair":
            return self.value("text"), self.value("text")
        if kind == "text":
            return self.value("bytes").decode()
        if kind == "bytes":
            return self.take(self.value("H"))
        if kind == "varint":
            digit = self.value("B")
            return digit if digit < 128 else digit & 127 | self.value("varint") << 7
        return struct.unpack(">" + kind, self.take(struct.calcsize(kind)))[0]

    def properties(self):
        block, found = Fields(self.take(self.value("varint")) if self.data else b""), {}
        while block.data:
            name, kind = BY_CODE[block.value("B")]
            if name in ("user", "subscription_id"):
                found.setdefault(name, []).append(block.value(kind))
            else:
                assert name not in found, f"{name} came twice"
                found[name] = block.value(kind)
        return found


@dataclass
class Packet:
    kind: int
    flags: int
    size: int
    id: int = 0
    reason: int = 0
    reasons: list = field(default_factory=list)
    session_present: int = 0
    topic: str = ""
    payload: bytes = b""
    properties: dict = field(default_factory=dict)

    @property
    def qos(self):
        return self.flags >> 1 & 3

    @property
    def retain(self):
        return bool(self.flags & 1)

    @property
    def dup(self):
        return bool(self.flags & 8)


def parse(first, body, version):
    packet, fields = Packet(first >> 4, first & 15, len(frame(first, body))), Fields(body)
    if packet.kind != PUBLISH:
        assert packet.flags == (2 if packet.kind == PUBREL else 0), "reserved flags are wrong"
    if packet.kind == CONNACK:
        packet.session_present = fields.value("B")
    if packet.kind == PUBLISH:
        packet.topic = fields.value("text")
    if PUBACK <= packet.kind <= UNSUBACK or (packet.kind == PUBLISH and packet.qos):
        packet.id = fields.value("H")
        assert packet.id, "a packet identifier is 0"
    if packet.kind not in (PUBLISH, SUBACK, UNSUBACK) and fields.data:
        packet.reason = fields.value("B")
    if version == 5:
        packet.properties = fields.properties()
    packet.payload = fields.data
    if packet.kind in (SUBACK, UNSUBACK):
        packet.reasons = list(fields.data)
    return packet


@dataclass
class Will:
    topic: str | bytes
    payload: bytes = b"gone"
    qos: int = 0
    retain: bool = False
    properties: dict = field(default_factory=dict)


class Client:
    def __init__(self, connected_socket, version):
        self.socket = connected_socket
        self.stream = self.socket.makefile("rb")
        self.version = version
        self.connack = None
        self.early = []  # messages that came while an acknowledgement was awaited
        self.last_id = 0

    def send(self, *packets):
        self.socket.sendall(b"".join(packets))

    def drop(self):
        """Vanish, with no DISCONNECT."""
        self.stream.close()
        self.socket.close()

    def read(self):
        """The next packet off the socket, or None once the broker has closed it."""
        try:
            first = self.stream.read(1)
        except ConnectionResetError:
            return None
        if not first:
            return None
        length = self.stream.read(1)
        while length[-1] > 127:
            length += self.stream.read(1)
        size = Fields(length).value("varint")
        body = self.stream.read(size)
        return parse(first[0], body, self.version) if len(body) == size else None

    def expect(self, kind):
        if kind == PUBLISH and self.early:
            return self.early.pop(0)
        while (packet := self.read()) and packet.kind == PUBLISH != kind:
            self.early.append(packet)
        assert packet is not None, f"closed while waiting for packet type {kind}"
        assert packet.kind == kind, packet
        return packet

    def until_closed(self):
        """Everything that comes before the broker closes the connection."""
        return list(iter(self.read, None))

    def _block(self, given):
        return properties(**given) if self.version == 5 else b""

    def _next_id(self):
        self.last_id = self.last_id % 65535 + 1
        return self.last_id

    def connect_packet(
        self,
        client_id=None,
        *,
        clean=True,
        keep_alive=0,
        will=None,
        login=(),
        flags=0,
        level=None,
        protocol=None,
        **given,
    ):
        flags |= clean << 1 | (0, 0x80, 0xC0)[len(login)]
        payload = sized(uuid.uuid4().hex[:20] if client_id is None else client_id)
        if will:
            flags |= 4 | will.qos << 3 | will.retain << 5
            payload += self._block(will.properties) + sized(will.topic) + sized(will.payload)
        name = sized(protocol or ("MQIsdp" if self.version == 3 else "MQTT"))
        head = name + bytes([level or self.version, flags]) + short(keep_alive)
        return frame(0x10, head + self._block(given) + payload + b"".join(map(sized, login)))

    def publish_packet(self, topic, payload=b"", qos=0, *, retain=False, dup=False, id=0, **given):
        number = short(id or self._next_id()) if qos else b""
        first = 0x30 | dup << 3 | qos << 1 | retain
        return frame(first, sized(topic) + number + self._block(given) + payload)

    def subscribe_packet(self, *filters, id=0, **given):
        body = b"".join(sized(text) + bytes([options]) for text, options in filters)
        return frame(0x82, short(id or self._next_id()) + self._block(given) + body)

    def unsubscribe_packet(self, *filters, id=0):
        body = b"".join(map(sized, filters))
        return frame(0xA2, short(id or self._next_id()) + self._block({}) + body)

    def answer(self, kind, packet_id, reason=0):
        first = kind << 4 | (2 if kind == PUBREL else 0)
        self.send(frame(first, short(packet_id) + (bytes([reason]) if reason else b"")))

    def publish(self, topic, payload=b"", qos=1, **options):
        """Publish, and see the exchange through. Returns the PUBACK or PUBREC."""
        self.send(self.publish_packet(topic, payload, qos, **options))
        if not qos:
            return self.ping()
        answer = self.expect(PUBACK if qos == 1 else PUBREC)
        if qos == 2 and answer.reason < 0x80:
            self.answer(PUBREL, answer.id)
            assert self.expect(PUBCOMP).id == answer.id
        return answer

    def subscribe(self, text, options=1, **given):
        """Returns the SUBACK's one reason code."""
        self.send(self.subscribe_packet((text, options), **given))
        (reason,) = self.expect(SUBACK).reasons
        return reason

    def unsubscribe(self, *filters):
        self.send(self.unsubscribe_packet(*filters))
        return self.expect(UNSUBACK)

    def ping(self):
        self.send(frame(0xC0))
        return self.expect(PINGRESP)

    def peek(self):
        """The next message, left unacknowledged."""
        return self.expect(PUBLISH)

    def acknowledge(self, message):
        if message.qos == 1:
            self.answer(PUBACK, message.id)
        elif message.qos == 2:
            self.answer(PUBREC, message.id)
            assert self.expect(PUBREL).id == message.id
            self.answer(PUBCOMP, message.id)
        return message

    def receive(self):
        return self.acknowledge(self.peek())

    def payloads(self, count):
        return [self.receive().payload for _ in range(count)]

    def drain(self):
        """Every message still on its way: those that precede one sent now through the session."""
        marker = f"marker/{uuid.uuid4().hex}"
        self.subscribe(marker)
        self.publish(marker)
        messages = []
        while (message := self.receive()).topic != marker:
            messages.append(message)
        self.unsubscribe(marker)
        return messages

    def leave(self, reason=0, **given):
        """Send DISCONNECT, and wait until the broker has acted on it."""
        self.send(frame(0xE0, bytes([reason]) + properties(**given) if reason or given else b""))
        self.until_closed()
        self.drop()

    def vanish(self):
        """Close with no DISCONNECT, and wait until the broker has noticed."""
        self.socket.shutdown(socket.SHUT_WR)
        self.until_closed()
        self.drop()


class Clients:
    """Makes clients of one broker, and closes them all in the end."""

    def __init__(self, server, version):
        self.server = server
        self.version = version
        self.made = []

    def open_socket(self):
        made = socket.create_connection((self.server.mqtt_host, self.server.mqtt_port), PATIENCE)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return made

    def dial(self, version=None):
        self.made.append(Client(self.open_socket(), version or self.version))
        return self.made[-1]

    def attempt(self, client_id=None, *, version=None, **options):
        """Send CONNECT and read the answer, whatever it is."""
        client = self.dial(version)
        client.send(client.connect_packet(client_id, **options))
        client.connack = client.read()
        return client

    def __call__(self, client_id=None, **options):
        client = self.attempt(client_id, **options)
        assert client.connack is not None, "closed with no CONNACK"
        assert (client.connack.kind, client.connack.reason) == (CONNACK, 0), client.connack
        return client

    def persistent(self, client_id, **options):
        return self(client_id, **{"clean": False, "session_expiry": 3600, **options})

    def subscribed(self, text, options=1, **connect):
        client = self(**connect)
        assert client.subscribe(text, options) < 0x80
        return client

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for client in self.made:
            client.drop()
