"""What the AMQP and MQTT connections share: buffers and counts."""

import socket
from abc import ABC, abstractmethod

from bench.load import PATIENCE, LoadError
from compat.peers.process import HOST


class Client(ABC):
    """One connection: blocking during set-up, non-blocking under load."""

    def __init__(self, port: int, size: int) -> None:
        self.sock = socket.create_connection((HOST, port), PATIENCE)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.body = b"x" * size
        self.tail = b""  # an incomplete frame left by the last read
        self.out = bytearray()
        self.sent = self.confirmed = self.received = 0
        self.confirms = False

    def recv(self) -> bytes:
        data = self.sock.recv(1 << 16)
        if not data:
            raise LoadError("the broker closed the connection")
        return data

    def read_exactly(self, size: int) -> bytes:
        while len(self.tail) < size:
            self.tail += self.recv()
        data, self.tail = self.tail[:size], self.tail[size:]
        return data

    def pump(self) -> None:
        data = self.tail + self.recv()
        self.tail = data[self.parse(data) :]

    def flush(self) -> None:
        try:
            if self.out:
                del self.out[: self.sock.send(self.out)]
        except BlockingIOError:
            pass

    @abstractmethod
    def parse(self, data: bytes) -> int:
        """Handle every complete frame and return how many bytes they took."""

    @abstractmethod
    def publish(self, count: int) -> None:
        """Add so many messages to `out`."""

    @abstractmethod
    def close(self) -> None:
        """Leave politely, handling whatever is still on its way."""
