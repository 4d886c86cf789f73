"""An AMQP 0-9-1 connection that publishes to its queues in turn, or consumes and checks them."""

import itertools
import struct

from bench.load import PATIENCE, LoadError
from bench.raw.client import Client

U64 = struct.Struct(">Q")
FRAME = struct.Struct(">BHI")
METHOD_FRAME, HEADER_FRAME, BODY_FRAME, FRAME_END = 1, 2, 3, 0xCE
BASIC_DELIVER, BASIC_ACK = b"\0\x3c\0\x3c", b"\0\x3c\0\x50"
PREFETCH = 1000
ACK_EVERY = 100


def shortstr(text: str) -> bytes:
    return bytes([len(text)]) + text.encode()


def longstr(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def frame(kind: int, channel: int, payload: bytes) -> bytes:
    return FRAME.pack(kind, channel, len(payload)) + payload + bytes([FRAME_END])


def method(channel: int, class_id: int, method_id: int, args: bytes) -> bytes:
    return frame(METHOD_FRAME, channel, struct.pack(">HH", class_id, method_id) + args)


class AmqpClient(Client):
    def __init__(
        self, port: int, size: int, queue: str, durable: bool, queues: int = 1, burst: int = 1
    ) -> None:
        super().__init__(port, size)
        self.queues = [queue, *(f"{queue}-{number}" for number in range(1, queues))]
        self.durable = durable
        self.declared = self.consuming = False
        self.tag = self.acked = 0
        self.early: set[int] = set()  # confirms that overtook an older one
        self.sock.sendall(b"AMQP\0\0\x09\x01")
        self.expect(10, 10)
        login = longstr(b"") + shortstr("PLAIN") + longstr(b"\0guest\0guest") + shortstr("en_US")
        self.sock.sendall(method(0, 10, 11, login))
        tune = self.expect(10, 30)
        self.sock.sendall(method(0, 10, 31, tune[:6] + b"\0\0"))  # no heartbeats
        self.call(0, 10, 40, shortstr("/") + b"\0\0")
        self.call(1, 20, 10, b"\0")
        header = struct.pack(">HHQHB", 60, 0, size, 0x1000, 2 if durable else 1)
        content = frame(HEADER_FRAME, 1, header) + frame(BODY_FRAME, 1, self.body)
        self.messages = itertools.cycle(
            [
                method(1, 60, 40, b"\0\0\0" + shortstr(name) + b"\0") + content
                for name in self.queues
                for _ in range(burst)
            ]
        )

    def expect(self, class_id: int, method_id: int) -> bytes:
        while True:
            kind, _, size = FRAME.unpack(self.read_exactly(7))
            payload = self.read_exactly(size + 1)[:-1]
            if kind != METHOD_FRAME or payload[:4] == BASIC_ACK:
                continue
            if payload[:4] != struct.pack(">HH", class_id, method_id):
                raise LoadError(f"expected method {class_id}.{method_id}, got {payload[:200]!r}")
            return payload[4:]

    def call(self, channel: int, class_id: int, method_id: int, args: bytes) -> bytes:
        self.sock.settimeout(PATIENCE)
        self.sock.sendall(self.out + method(channel, class_id, method_id, args))
        self.out.clear()
        return self.expect(class_id, method_id + 1)

    def subscribe(self) -> None:
        self.declare_all()
        self.consume_all()

    def declare_all(self) -> None:
        # The queue is always durable (RabbitMQ is retiring transient queues);
        # the message's delivery mode decides whether it must reach the disk.
        kind = b"quorum" if self.durable else b"classic"
        table = shortstr("x-queue-type") + b"S" + longstr(kind)
        for name in self.queues:
            self.call(1, 50, 10, b"\0\0" + shortstr(name) + b"\x02" + longstr(table))
        self.declared = True

    def consume_all(self) -> None:
        if self.durable:
            self.call(1, 60, 10, struct.pack(">IHB", 0, PREFETCH, 0))
        no_ack = b"\0" if self.durable else b"\x02"
        for tag, name in enumerate(self.queues):
            self.call(
                1, 60, 20, b"\0\0" + shortstr(name) + shortstr(str(tag)) + no_ack + longstr(b"")
            )
        self.consuming = True
        self.tail = self.tail[self.parse(self.tail) :]

    def cancel_all(self) -> None:
        """A surplus delivery makes this fail."""
        for tag in range(len(self.queues)):
            self.call(1, 60, 30, shortstr(str(tag)) + b"\0")
        self.consuming = False

    def select_confirms(self) -> None:
        self.call(1, 85, 10, b"\0")
        self.confirms = True

    def publish(self, count: int) -> None:
        self.out += b"".join(itertools.islice(self.messages, count))
        self.sent += count

    def parse(self, data: bytes) -> int:
        pos, size, unpack = 0, len(data), FRAME.unpack_from
        while pos + 7 <= size:
            kind, _, length = unpack(data, pos)
            start, end = pos + 7, pos + 7 + length
            if end >= size:
                break
            if data[end] != FRAME_END:
                raise LoadError("bad frame end")
            if kind == BODY_FRAME:
                if data[start:end] != self.body:
                    raise LoadError("wrong body")
                self.received += 1
            elif kind == METHOD_FRAME:
                if data.startswith(BASIC_DELIVER, start):
                    self.tag += 1
                    if U64.unpack_from(data, start + 5 + data[start + 4])[0] != self.tag:
                        raise LoadError("delivery tags are not consecutive")
                elif data.startswith(BASIC_ACK, start):
                    self.confirm(U64.unpack_from(data, start + 4)[0], bool(data[start + 12] & 1))
                else:
                    raise LoadError(f"unexpected method {data[start:end][:200]!r}")
            pos = end + 1
        while self.durable and self.received - self.acked >= ACK_EVERY:
            self.acked += ACK_EVERY
            self.out += method(1, 60, 80, U64.pack(self.acked) + b"\x01")
        return pos

    def confirm(self, tag: int, multiple: bool) -> None:
        if multiple:
            self.confirmed = max(self.confirmed, tag)
            self.early = {other for other in self.early if other > tag}
        else:
            self.early.add(tag)
        while self.confirmed + 1 in self.early:
            self.confirmed += 1
            self.early.remove(self.confirmed)

    def close(self) -> None:
        if self.consuming:
            self.cancel_all()
        for name in self.queues if self.declared else ():
            self.call(1, 50, 40, b"\0\0" + shortstr(name) + b"\0")
        self.call(0, 10, 50, struct.pack(">HBHH", 200, 0, 0, 0))
