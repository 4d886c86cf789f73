"""An MQTT 3.1.1 connection that publishes to one topic, or subscribes and checks each message."""

import struct
import uuid

from bench.load import LoadError
from bench.raw.client import Client

U16 = struct.Struct(">H")


def mqtt_str(text: str) -> bytes:
    return U16.pack(len(text)) + text.encode()


def packet(first: int, payload: bytes) -> bytes:
    head, length = bytearray([first]), len(payload)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes(head) + bytes([length]) + payload


class MqttClient(Client):
    IDS = 65535

    def __init__(self, port: int, size: int, topic: str, qos: int) -> None:
        super().__init__(port, size)
        self.topic, self.qos, self.confirms = topic, qos, qos > 0
        self.plain = packet(0x30, mqtt_str(topic) + self.body)
        self.numbered: list[bytes] = []
        self.ponged = False
        hello = mqtt_str("MQTT") + b"\x04\x02\0\0" + mqtt_str(uuid.uuid4().hex[:20])
        self.call(packet(0x10, hello), b"\x20\x02\0\0")

    def call(self, request: bytes, reply: bytes) -> None:
        self.sock.sendall(request)
        if (got := self.read_exactly(len(reply))) != reply:
            raise LoadError(f"expected {reply!r}, got {got!r}")

    def subscribe(self) -> None:
        wildcard, qos = self.topic.rpartition("/")[0] + "/+", bytes([self.qos])
        self.call(packet(0x82, b"\0\x01" + mqtt_str(wildcard) + qos), b"\x90\x03\0\x01" + qos)

    def encode_numbered(self) -> None:
        topic = mqtt_str(self.topic)
        self.numbered = [packet(0x32, topic + U16.pack(n + 1) + self.body) for n in range(self.IDS)]

    def publish(self, count: int) -> None:
        if self.qos:
            first = self.sent % self.IDS
            self.out += b"".join(self.numbered[first : first + count])
            self.out += b"".join(self.numbered[: max(0, first + count - self.IDS)])
        else:
            self.out += self.plain * count
        self.sent += count

    def parse(self, data: bytes) -> int:
        pos, size = 0, len(data)
        whole = size // len(self.plain)
        if not self.qos and data.startswith(self.plain * whole):
            self.received += whole
            pos = whole * len(self.plain)
        while pos + 2 <= size:
            first, length, start, shift = data[pos], data[pos + 1] & 127, pos + 2, 7
            while data[start - 1] & 128:
                if start == size:
                    return pos
                length |= (data[start] & 127) << shift
                start, shift = start + 1, shift + 7
            end = start + length
            if end > size:
                break
            if first == 0x40:  # PUBACKs must come in order [MQTT-4.6.0-2]
                if U16.unpack_from(data, start)[0] != self.confirmed % self.IDS + 1:
                    raise LoadError("PUBACK out of order")
                self.confirmed += 1
            elif first == 0x30 | self.qos << 1:
                body = start + 2 + U16.unpack_from(data, start)[0] + 2 * self.qos
                if data[body:end] != self.body:
                    raise LoadError("wrong body")
                if self.qos:
                    self.out += b"\x40\x02" + data[body - 2 : body]
                self.received += 1
            elif first == 0xD0:
                self.ponged = True
            else:
                raise LoadError(f"unexpected packet {data[pos:end][:200]!r}")
            pos = end
        return pos

    def close(self) -> None:
        self.sock.sendall(self.out + b"\xc0\0")  # PINGREQ brings out any surplus
        while not self.ponged:
            self.pump()
        self.sock.sendall(b"\xe0\0")
