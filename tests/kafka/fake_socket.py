"""A Kafka connection to a `World`, with no network."""

import struct

from protocols.kafka.adapter import KafkaAdapter
from protocols.kafka.codec import decode, encode
from protocols.kafka.settings import KafkaSettings
from protocols.listener import Listener


class Socket:
    """A fake transport, which also plays the client at its other end."""

    def __init__(self, world):
        self.world = world
        self.written = b""
        self.reading = True
        self.closed = False
        self.connection = KafkaAdapter(world.node, KafkaSettings()).connection(Listener("kafka"))
        self.connection.connection_made(self)

    def send(self, api, *requests, version=None):
        self.offer(api, *requests, version=version)
        self.world.clock.run()

    def offer(self, api, *requests, version=None):
        """Send, without letting the clock run."""
        version = api.versions[-1] if version is None else version
        flexible = version >= api.flexible
        header = struct.pack(">hhih", api.key, version, 0, -1) + b"\0" * flexible
        frames = [header + encode(request, version, flexible) for request in requests]
        self.connection.data_received(b"".join(struct.pack(">i", len(it)) + it for it in frames))

    def responses(self, api, version=None):
        version = api.versions[-1] if version is None else version
        flexible, found = version >= api.flexible, []
        while self.written:
            end = 4 + struct.unpack_from(">i", self.written)[0]
            found.append(decode(api.response, self.written[:end], version, flexible, 8 + flexible))
            self.written = self.written[end:]
        return found

    def writelines(self, pieces):
        self.write(b"".join(pieces))

    def write(self, data):
        self.written += data

    def get_extra_info(self, name):
        return ("127.0.0.1", 9092) if name in ("peername", "sockname") else None

    def set_write_buffer_limits(self, high):
        self.high_water = high

    def pause_reading(self):
        self.reading = False

    def resume_reading(self):
        self.reading = True

    def is_closing(self):
        return self.closed

    def close(self):
        self.closed = True

    abort = close
