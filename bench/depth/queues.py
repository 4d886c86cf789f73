"""An AMQP connection that fills durable queues with no consumer on them, and drains them."""

import struct
from collections.abc import Iterable

from bench.raw.amqp import (
    BODY_FRAME,
    HEADER_FRAME,
    PREFETCH,
    U64,
    AmqpClient,
    frame,
    longstr,
    method,
    shortstr,
)

UNCONFIRMED_BYTES = 1024 * 1024
HAS_HEADERS, HAS_DELIVERY_MODE = 0x2000, 0x1000


class Queues(AmqpClient):
    def __init__(self, broker, size: int = 100) -> None:
        super().__init__(broker.amqp_port, size, "", durable=True)
        self.select_confirms()
        self._unconfirmed = UNCONFIRMED_BYTES // (size + 100)

    def __enter__(self) -> "Queues":
        return self

    def __exit__(self, *_) -> None:
        self.sock.close()

    def declare(self, queue: str) -> int:
        """Make a durable queue if it is missing, and say how many messages are ready in it."""
        answer = self.call(1, 50, 10, b"\0\0" + shortstr(queue) + b"\x02" + longstr(b""))
        return int.from_bytes(answer[-8:-4])

    def publication(self, queue: str, delay_ms: int = 0) -> bytes:
        headers = longstr(shortstr("x-delay") + b"l" + U64.pack(delay_ms)) if delay_ms else b""
        flags = HAS_DELIVERY_MODE | (HAS_HEADERS if delay_ms else 0)
        header = struct.pack(">HHQH", 60, 0, len(self.body), flags) + headers + b"\x02"
        return (
            method(1, 60, 40, b"\0\0\0" + shortstr(queue) + b"\0")
            + frame(HEADER_FRAME, 1, header)
            + frame(BODY_FRAME, 1, self.body)
        )

    def fill(self, publications: Iterable[bytes]) -> None:
        """Send them as fast as they are confirmed."""
        for publication in publications:
            self.out += publication
            self.sent += 1
            if len(self.out) > UNCONFIRMED_BYTES // 16:
                self._send()
                while self.sent - self.confirmed > self._unconfirmed:
                    self.pump()
        self._send()
        while self.confirmed < self.sent:
            self.pump()

    def consume(self, queue: str) -> None:
        """Start a consumer. Nothing is awaited, as deliveries may come at any moment."""
        no_wait = b"\x08"
        self.out += method(1, 60, 20, b"\0\0" + shortstr(queue) * 2 + no_wait + longstr(b""))

    def limit_prefetch(self) -> None:
        self.call(1, 60, 10, struct.pack(">IHB", 0, PREFETCH, 0))

    def receive(self, total: int) -> None:
        """Acknowledge messages until so many have come in all."""
        while self.received < total:
            self._send()
            self.pump()
        self.acked = self.received
        self.out += method(1, 60, 80, U64.pack(0) + b"\x01")
        self._send()

    def drain(self, queues: list[str], total: int) -> int:
        """Take so many messages, and say how many more there were."""
        self.limit_prefetch()
        for queue in queues:
            self.consume(queue)
        self.receive(total)
        return self.received - total + sum(map(self.declare, queues))

    def _send(self) -> None:
        self.sock.sendall(self.out)
        self.out.clear()
