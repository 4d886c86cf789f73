"""A bare Kafka connection, for requests that no stock client would send."""

import itertools
import socket
import struct
from collections import deque

from protocols.kafka.codec import decode, encode
from protocols.kafka.schemas.login import API_VERSIONS


def sized(payload: bytes) -> bytes:
    return struct.pack(">i", len(payload)) + payload


class NotUtf8(str):
    """Bytes to send where a request has a string. It equals the text that Kafka reads them as."""

    def __new__(cls, raw: bytes):
        text = super().__new__(cls, raw.decode(errors="replace"))
        text.raw = raw
        return text

    def encode(self):
        return self.raw


class Wire:
    def __init__(self, address: str, client_id: str | None = "wire", timeout: float = 60):
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client_id = client_id
        self._stream = self.socket.makefile("rb")
        self._numbers = itertools.count(1)
        self._awaited = deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._stream.close()
        self.socket.close()

    def call(self, api, request, version=None):
        """Send a request, by default at its newest version, and return the response."""
        self.send(api, request, version)
        return self.receive()

    def send(self, api, request, version=None, answered=True):
        self.socket.sendall(self.frame(api, request, version, answered))

    def frame(self, api, request, version=None, answered=True) -> bytes:
        """The bytes of a request. Unless it is never `answered`, `receive` expects its response."""
        version = api.versions[-1] if version is None else version
        flexible = version >= api.flexible
        number = next(self._numbers)
        if answered:
            self._awaited.append((api, version, number))
        name = (self.client_id or "").encode()
        length = -1 if self.client_id is None else len(name)
        header = struct.pack(">hhih", api.key, version, number, length) + name + b"\0" * flexible
        return sized(header + encode(request, version, flexible))

    def receive(self):
        """The response to the oldest request that awaits one."""
        api, version, number = self._awaited.popleft()
        frame = self.read_frame()
        assert frame[:4] == struct.pack(">i", number), "responses are out of order"
        flexible = version >= api.flexible
        body = 5 if flexible and api is not API_VERSIONS else 4
        return decode(api.response, frame, version, flexible, body)

    def read_frame(self) -> bytes:
        size = self._stream.read(4)
        if not size:
            raise ConnectionResetError("the broker closed the connection")
        return self._stream.read(struct.unpack(">i", size)[0])

    def is_closed_by_broker(self) -> bool:
        """Wait for the broker's next byte or its close, and say whether it was the close."""
        try:
            return self._stream.read(1) == b""
        except ConnectionError:
            return True
