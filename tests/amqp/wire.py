"""A raw AMQP client, for saying what no stock client will."""

import socket
import struct

from compat.waiting import eventually
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import decode_method, encode_method
from protocols.amqp.codec.properties import HEADERS, join_properties
from protocols.amqp.codec.reader import long_string
from protocols.amqp.codec.tables import join_table

PATIENCE_S = 30
CAPABILITIES = {
    "authentication_failure_close": True,
    "connection.blocked": True,
    "consumer_cancel_notify": True,
}


def content_header(size, properties=b"\0\0", channel=1):
    return frames.frame(frames.HEADER, channel, struct.pack(">HHQ", 60, 0, size) + properties)


def with_arguments(method, fields, channel=1):
    """The frame of a method whose last field is a table, which is given as encoded fields."""
    payload = encode_method(method)[:-4] + long_string(join_table(fields))
    return frames.frame(frames.METHOD, channel, payload)


def header_properties(fields):
    """Properties that hold only headers, which are given as encoded fields."""
    return join_properties({HEADERS: join_table(fields)})


class Wire:
    """One connection to a port on loopback. Nothing is sent until it is asked for."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.frame_max = 131072

    def close(self):
        self.stream.close()
        self.socket.close()

    def greet(self):
        self.write(frames.PROTOCOL_HEADER)
        return self.expect(m.ConnectionStart)

    def log_in(self, mechanism="PLAIN", response=b"\0guest\0guest", **properties):
        self.greet()
        properties.setdefault("capabilities", CAPABILITIES)
        return self.call(m.ConnectionStartOk(properties, mechanism, response), 0)

    def open(self, frame_max=131072, heartbeat=0, **login):
        """Log in, and open the connection and channel 1."""
        tune = self.log_in(**login)
        self.frame_max = frame_max
        self.send(m.ConnectionTuneOk(tune.channel_max, frame_max, heartbeat), 0)
        assert self.call(m.ConnectionOpen("/"), 0) == m.ConnectionOpenOk()
        assert self.call(m.ChannelOpen()) == m.ChannelOpenOk()
        return self

    def write(self, data):
        self.socket.sendall(data)

    def send(self, method, channel=1):
        self.write(frames.method_frame(channel, method))

    def call(self, method, channel=1):
        self.send(method, channel)
        return self.method()

    def publication(self, key, body=b"", properties=b"\0\0", channel=1, **fields):
        method = frames.method_frame(channel, m.BasicPublish(routing_key=key, **fields))
        return method + frames.content_frames(channel, properties, body, self.frame_max)

    def publish(self, *args, **fields):
        self.write(self.publication(*args, **fields))

    def frame(self):
        """The next frame's type and payload, or None once the broker has hung up."""
        try:
            head = self.stream.read(frames.HEAD_SIZE)
        except ConnectionResetError:
            return None
        if not head:
            return None
        kind, _, size = struct.unpack(">BHI", head)
        rest = self.stream.read(size + 1)
        assert rest[-1] == frames.END
        assert size + frames.OVERHEAD <= self.frame_max
        return kind, rest[:-1]

    def method(self):
        while (frame := self.frame()) and frame[0] == frames.HEARTBEAT:
            pass
        return frame and decode_method(frame[1])

    def pipeline(self, *requests):
        """Send methods for channel 1, or whole frames, in one write."""
        self.write(
            b"".join(
                each if isinstance(each, bytes) else frames.method_frame(1, each)
                for each in requests
            )
        )

    def until(self, kind):
        """The methods up to and including the first of a kind, without their content."""
        methods = []
        while not methods or not isinstance(methods[-1], kind):
            methods.append(self.method())
            assert methods[-1], methods
            if isinstance(methods[-1], m.BasicDeliver | m.BasicGetOk | m.BasicReturn):
                self.content()
        return methods

    def expect(self, kind):
        method = self.method()
        assert isinstance(method, kind), method
        return method

    def content(self):
        """The properties and body that follow a method."""
        _, header = self.frame()
        body = b""
        while len(body) < int.from_bytes(header[4:12]):
            body += self.frame()[1]
        return header[12:], body

    def get(self, queue, no_ack=False):
        """The properties and body of a queue's next message, once there is one."""
        request = m.BasicGet(queue=queue, no_ack=no_ack)
        eventually(lambda: isinstance(self.call(request), m.BasicGetOk))
        return self.content()
