"""basic.publish: gathers a message's frames, and hands it to the core.

A message is kept as its properties followed by its body, both as they arrived.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.errors import TooLarge
from broker.messages import Address, Envelope, codecs
from broker.routing import Route
from broker.time import Timer
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.binary_keys import decode_key
from protocols.amqp.codec.errors import MalformedError
from protocols.amqp.codec.frames import BODY, CONTENT_HEAD_SIZE, HEADER, METHOD
from protocols.amqp.codec.reader import Reader, long_long_at, short_at
from protocols.amqp.confirms import Confirms
from protocols.amqp.content import BARE, Content, read_content
from protocols.amqp.direct_replies import is_reply_address
from protocols.amqp.errors import Code, Refusal, precondition

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel

# A channel's cache starts afresh at this size. The router has a larger one behind it.
CACHED_TARGETS: Final = 4096
IMPERSONATOR: Final = "impersonator"  # a user with this tag may give any `user_id`
# An oversized message is refused a moment after its last byte, as on RabbitMQ, by when the client's
# call to write it has returned. A body that is slow to come is not waited for.
OVERSIZE_GRACE_MS: Final = 250
OVERSIZE_TIMEOUT_MS: Final = 2000
# Frames of a body are joined up to this size, as each costs some 40 bytes to keep apart.
SMALL_PIECE_BYTES: Final = 1024
MANDATORY: Final = 1
IMMEDIATE: Final = 2


class PublishTarget:
    """What a basic.publish method asks for. A direct reply has no route."""

    def __init__(self, route: Route | None, address: Address, mandatory: bool) -> None:
        self.route = route
        self.address = address
        self.mandatory = mandatory


_NOWHERE: Final = PublishTarget(None, Address("", ""), False)


class Publisher:
    """One channel's publishing. Methods and properties repeat, so they are cached by bytes."""

    def __init__(self, channel: Channel) -> None:
        self.expected = METHOD  # the type of the channel's next frame
        self.confirms: Confirms | None = None
        self._channel = channel
        self._max_size: int = channel.shard.settings.max_message_bytes
        self._max_depth: int = channel.handler.settings.amqp_max_table_depth
        self._user_name: str = channel.handler.handshake.user_name
        self._targets: dict[bytes, PublishTarget] = {}
        self._target = _NOWHERE
        self._properties = BARE.properties  # as they arrived, and what they mean
        self._content: Content = BARE
        self._size = 0
        self._pieces: list[bytes] | None = None  # properties, then a body that takes many frames
        self._gathered = 0
        self._unwanted = 0  # bytes yet to be thrown away, of a body that is over the limit
        self._oversize_timer = Timer(channel.shard.clock, self._refuse_oversize)

    def select_confirms(self) -> None:
        if self.confirms is None:
            self.confirms = Confirms(self._channel)

    def begin(self, method: bytes) -> None:
        target = self._targets.get(method)
        if target is None:
            if len(self._targets) >= CACHED_TARGETS:
                self._targets.clear()
            target = self._targets[method] = self._read_target(method)
        self._target = target
        self.expected = HEADER

    def add_header(self, data: bytes, start: int, stop: int) -> None:
        if stop - start < CONTENT_HEAD_SIZE:
            raise MalformedError(f"a content header cannot be {stop - start} bytes")
        if short_at(data, start) != frames.BASIC_CLASS:
            text = "expected content header for class 60, got one for another class instead"
            raise Refusal(Code.UNEXPECTED_FRAME, text)
        size = self._size = long_long_at(data, start + 4)
        if size > self._max_size:
            self.expected, self._unwanted = BODY, size
            self._oversize_timer.at(self._channel.connection.now + OVERSIZE_TIMEOUT_MS)
            return
        properties = data[start + CONTENT_HEAD_SIZE : stop]
        if properties != self._properties:
            name = None if IMPERSONATOR in self._channel.client.user.tags else self._user_name
            self._content = read_content(properties, name, self._max_depth, self._channel)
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
                self._oversize_timer.by(self._channel.connection.now + OVERSIZE_GRACE_MS)
            return
        pieces = self._pieces
        if pieces is None:
            if len(piece) == self._size:
                self._finish(self._content.properties + piece)
                return
            self._channel.handler.reserve(self._size)
            self._channel.connection.expect(self._size)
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
                self._channel.connection.received()

    def publish(self, target: PublishTarget, envelope: Envelope) -> int:
        """Returns the router's outcome bits."""
        client = self._channel.client
        if target.route is None:
            queue = self._channel.handler.direct_replies.find(client, envelope.address.key)
            outcome = client.ingress.reply(client, queue, envelope)
        else:
            outcome = client.ingress.publish(target.route, envelope)
        if not outcome and target.mandatory:
            self._return(envelope)
        return outcome

    def forget_properties(self) -> None:
        """The channel's reply address has gone, and with it what `reply_to` stood for."""
        self._properties, self._content = BARE.properties, BARE

    def close(self) -> None:
        if self._pieces is not None:
            self._channel.connection.received()
        self._drop_pieces()
        self._oversize_timer.close()
        if self.confirms is not None:
            self.confirms.close()

    def _read_target(self, method: bytes) -> PublishTarget:
        reader = Reader(method, 4)
        reader.short()
        exchange, key = decode_key(reader.short_string()), decode_key(reader.short_string())
        flags = reader.octet()
        reader.finish()
        if flags & IMMEDIATE:
            raise Refusal(Code.NOT_IMPLEMENTED, "immediate=true")
        mandatory = flags & MANDATORY != 0
        if not exchange and is_reply_address(key):
            return PublishTarget(None, Address(exchange, key), mandatory)
        route = self._channel.router.route(self._channel.client, exchange, key)
        return PublishTarget(route, route.address, mandatory)

    def _finish(self, data: bytes) -> None:
        self.expected = METHOD
        channel, target, content = self._channel, self._target, self._content
        envelope = Envelope(
            codecs.AMQP,
            data,
            self._size,
            content.flags,
            channel.connection.now,
            target.address,
            content.props,
        )
        if channel.transaction is not None:
            channel.transaction.add_publish(target, envelope)
            return
        outcome = self.publish(target, envelope)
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
        self._channel.router.refused(self._channel.client, self._target.address, TooLarge(text))
        self._channel.fail(precondition(f"{text} (max_message_bytes)"), frames.PUBLISH)

    def _drop_pieces(self) -> None:
        if self._pieces is not None:
            self._pieces = None
            self._channel.handler.unreserve(self._size)
