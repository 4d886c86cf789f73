"""basic.publish: gathers a message's frames, and hands it to the router.

A message is kept as its properties followed by its body, both as they arrived.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.alarm import Alarm
from broker.codecs import AMQP
from broker.envelope import Address, Envelope
from broker.routing.router import Route
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.binary_keys import decode_key
from protocols.amqp.codec.errors import MalformedError
from protocols.amqp.codec.frames import (
    BASIC_CLASS,
    BODY,
    CONTENT_HEAD_SIZE,
    HEADER,
    METHOD,
    PUBLISH,
)
from protocols.amqp.codec.reader import Reader, long_long_at, short_at
from protocols.amqp.confirms import Confirms
from protocols.amqp.content import BARE, Content, read_content
from protocols.amqp.direct_replies import is_reply_address
from protocols.amqp.refusals import Code, Refusal, precondition

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel

# A channel's cache starts afresh at this size. The router has a larger one behind it.
CACHED_AIMS: Final = 4096
# An oversized message is refused a moment after its last byte, as on RabbitMQ, by when the client's
# call to write it has returned. A body that is slow to come is not waited for.
OVERSIZE_GRACE_MS: Final = 250
OVERSIZE_PATIENCE_MS: Final = 2000
# Frames of a body are joined up to this size, as each costs some 40 bytes to keep apart.
SMALL_PIECE_BYTES: Final = 1024
MANDATORY: Final = 1
IMMEDIATE: Final = 2


class Aim:
    """What a basic.publish method asks for. A direct reply has no route."""

    def __init__(self, route: Route | None, address: Address, mandatory: bool) -> None:
        self.route = route
        self.address = address
        self.mandatory = mandatory


_NOWHERE: Final = Aim(None, Address("", ""), False)


class Publisher:
    """Publishers repeat themselves, so what a method or properties mean is kept by its bytes."""

    def __init__(self, channel: Channel) -> None:
        self.expected = METHOD  # the type of the channel's next frame
        self.confirms: Confirms | None = None
        self._channel = channel
        self._max_size: int = channel.space.settings.max_message_bytes
        self._max_depth: int = channel.connection.settings.amqp_max_table_depth
        self._aims: dict[bytes, Aim] = {}
        self._aim = _NOWHERE
        self._properties = BARE.properties  # as they arrived, and what they mean
        self._content: Content = BARE
        self._size = 0
        self._pieces: list[bytes] | None = None  # properties, then a body that takes many frames
        self._gathered = 0
        self._unwanted = 0  # bytes yet to be thrown away, of a body that is over the limit
        self._patience = Alarm(channel.space.clock, self._refuse_oversize)

    def select_confirms(self) -> None:
        if self.confirms is None:
            self.confirms = Confirms(self._channel)

    def begin(self, method: bytes) -> None:
        aim = self._aims.get(method)
        if aim is None:
            if len(self._aims) >= CACHED_AIMS:
                self._aims.clear()
            aim = self._aims[method] = self._read_aim(method)
        self._aim = aim
        self.expected = HEADER

    def add_header(self, data: bytes, start: int, stop: int) -> None:
        if stop - start < CONTENT_HEAD_SIZE:
            raise MalformedError(f"a content header cannot be {stop - start} bytes")
        if short_at(data, start) != BASIC_CLASS:
            text = "expected content header for class 60, got one for another class instead"
            raise Refusal(Code.UNEXPECTED_FRAME, text)
        size = self._size = long_long_at(data, start + 4)
        if size > self._max_size:
            self.expected, self._unwanted = BODY, size
            self._patience.at(self._channel.link.now + OVERSIZE_PATIENCE_MS)
            return
        properties = data[start + CONTENT_HEAD_SIZE : stop]
        if properties != self._properties:
            self._content = read_content(properties, self._channel, self._max_depth)
            self._properties = properties
        if size:
            self.expected = BODY
        else:
            self._finish(self._content.properties)

    def add_body(self, piece: bytes) -> None:
        if self._unwanted:
            self._unwanted -= len(piece)
            if self._unwanted <= 0:
                self._channel.suspend()
                self._patience.by(self._channel.link.now + OVERSIZE_GRACE_MS)
            return
        pieces = self._pieces
        if pieces is None:
            if len(piece) == self._size:
                self._finish(self._content.properties + piece)
                return
            self._channel.connection.reserve(self._size)
            self._channel.link.expect(self._size)
            pieces = self._pieces = [self._content.properties]
            self._gathered = 0
        if len(piece) + len(pieces[-1]) < SMALL_PIECE_BYTES:
            pieces[-1] += piece
        else:
            pieces.append(piece)
        self._gathered += len(piece)
        if self._gathered > self._size:
            text = f"expected content body of {self._size} bytes, got {self._gathered}"
            raise Refusal(Code.UNEXPECTED_FRAME, text)
        if self._gathered == self._size:
            self._drop_pieces()
            try:
                self._finish(b"".join(pieces))
            finally:
                self._channel.link.received()

    def publish(self, aim: Aim, envelope: Envelope) -> int:
        """Returns the router's outcome bits."""
        channel = self._channel
        if aim.route is None:
            outcome = channel.connection.direct_replies.publish(channel.client, envelope)
        else:
            outcome = channel.space.router.publish(aim.route, envelope)
        if not outcome and aim.mandatory:
            self._return(envelope)
        return outcome

    def forget_properties(self) -> None:
        """The channel's reply address has gone, and with it what `reply_to` stood for."""
        self._properties, self._content = BARE.properties, BARE

    def close(self) -> None:
        if self._pieces is not None:
            self._channel.link.received()
        self._drop_pieces()
        self._patience.close()
        if self.confirms is not None:
            self.confirms.close()

    def _read_aim(self, method: bytes) -> Aim:
        reader = Reader(method, 4)
        reader.short()
        exchange, key = decode_key(reader.short_string()), decode_key(reader.short_string())
        flags = reader.octet()
        reader.finish()
        if flags & IMMEDIATE:
            raise Refusal(Code.NOT_IMPLEMENTED, "immediate=true")
        mandatory = flags & MANDATORY != 0
        if not exchange and is_reply_address(key):
            return Aim(None, Address(exchange, key), mandatory)
        route = self._channel.space.router.route(self._channel.client, exchange, key)
        return Aim(route, route.address, mandatory)

    def _finish(self, data: bytes) -> None:
        self.expected = METHOD
        channel, aim, content = self._channel, self._aim, self._content
        envelope = Envelope(
            AMQP, data, self._size, content.flags, channel.link.now, aim.address, content.handling
        )
        if channel.transaction is not None:
            channel.transaction.add_publish(aim, envelope)
            return
        outcome = self.publish(aim, envelope)
        if self.confirms is not None:
            self.confirms.add(outcome)

    def _return(self, envelope: Envelope) -> None:
        channel, address, data = self._channel, envelope.address, envelope.data
        split = len(data) - envelope.size
        code = Code.NO_ROUTE
        channel.send(m.BasicReturn(code, code.name, address.exchange, address.key))
        channel.send_content(data[:split], data, split)

    def _refuse_oversize(self) -> None:
        text = f"message size {self._size} is larger than configured max size {self._max_size}"
        self._channel.fail(precondition(f"{text} (max_message_bytes)"), PUBLISH)

    def _drop_pieces(self) -> None:
        if self._pieces is not None:
            self._pieces = None
            self._channel.connection.unreserve(self._size)
