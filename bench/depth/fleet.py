"""Thousands of MQTT devices on one thread, each of which checks that it gets every message once."""

import selectors
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from bench.load import PATIENCE, LoadError
from bench.raw.mqtt import U16, mqtt_str, packet
from compat.peers.process import HOST

CONNACK, PUBLISH, SUBACK = 0x20, 0x30, 0x90
NUMBER_BYTES = 8
# So many connect together, which is within the listener's backlog.
WAVE = 100


def numbered(number: int, size: int) -> bytes:
    """The body of a fleet's message. They are numbered from 0."""
    return number.to_bytes(NUMBER_BYTES) + b"x" * (size - NUMBER_BYTES)


class Device:
    """A client that keeps no more of a message than the read that brought it."""

    def __init__(self, port: int, name: str, stored: bool, size: int) -> None:
        self.sock = socket.create_connection((HOST, port), PATIENCE)
        flags = b"\0" if stored else b"\x02"
        self.sock.sendall(
            packet(0x10, mqtt_str("MQTT") + b"\x04" + flags + b"\0\0" + mqtt_str(name))
        )
        self.name, self.size = name, size
        self.answers = self.received = 0
        self._tail = b""
        self._left = 0  # of the body that is being read
        self._ack = b""

    def read(self) -> None:
        data = self.sock.recv(1 << 18)
        if not data:
            raise LoadError(f"the broker dropped {self.name}")
        data, at, acks = self._tail + data, 0, []
        while True:
            if self._left:
                taken = min(self._left, len(data) - at)
                if data.count(b"x", at, at + taken) != taken:
                    raise LoadError(f"{self.name} got a wrong body")
                at, self._left = at + taken, self._left - taken
                if self._left:
                    break
                self.received += 1
                acks.append(self._ack)
            if (onward := self._begin_packet(data, at)) == at:
                break
            at = onward
        self._tail = data[at:]
        self.sock.sendall(b"".join(acks))

    def _begin_packet(self, data: bytes, at: int) -> int:
        """Take an answer, or a PUBLISH up to its number, if that much has come."""
        length, start, shift = 0, at + 1, 0
        while start < len(data):
            length, start, shift = length | (data[start] & 127) << shift, start + 1, shift + 7
            if data[start - 1] < 128:
                break
        if start + 2 > len(data):
            return at
        if data[at] in (CONNACK, SUBACK):
            if start + length > len(data):
                return at
            if data[start + length - 1] > (data[at] == SUBACK):
                raise LoadError(f"{self.name} was refused: {data[at : start + length]!r}")
            self.answers += 1
            return start + length
        id = start + 2 + U16.unpack_from(data, start)[0]
        body = id + (2 if data[at] & 6 else 0)
        if body + NUMBER_BYTES > len(data):
            return at
        number = int.from_bytes(data[body : body + NUMBER_BYTES])
        if (data[at] & 0xF0, number, start + length - body) != (PUBLISH, self.received, self.size):
            raise LoadError(f"{self.name} got {data[at:body]!r}, {number} for {self.received}")
        self._ack = b"\x40\x02" + data[id:body] if body > id else b""
        self._left = self.size - NUMBER_BYTES
        return body + NUMBER_BYTES


class Fleet(ExitStack):
    """Devices that are connected until the end of its `with` block, and read only in `until`."""

    def __init__(self, port: int, names: Iterable[str], size: int, stored: bool) -> None:
        super().__init__()
        self._selector = self.enter_context(selectors.DefaultSelector())
        self.devices = []
        for name in names:
            device = Device(port, name, stored, size)
            self.enter_context(device.sock)
            self._selector.register(device.sock, selectors.EVENT_READ, device)
            self.devices.append(device)
            if len(self.devices) % WAVE == 0:
                device.sock.recv(1, socket.MSG_PEEK)

    def subscribe(self, topic: str, qos: int) -> None:
        for device in self.devices:
            device.sock.sendall(packet(0x82, b"\0\x01" + mqtt_str(topic) + bytes([qos])))
        self.until(lambda device: device.answers == 2)

    def receive(self, count: int) -> None:
        self.until(lambda device: device.received >= count)

    def until(self, reached: Callable[[Device], bool]) -> None:
        waiting = {device for device in self.devices if not reached(device)}
        heard_at = time.monotonic()
        while waiting:
            for key, _ in self._selector.select(1):
                key.data.read()
                heard_at = time.monotonic()
                if reached(key.data):
                    waiting.discard(key.data)
            if time.monotonic() > heard_at + PATIENCE:
                raise LoadError(f"{len(waiting)} devices are still waiting")
