"""One basic.consume: turns the core's deliveries into basic.deliver frames."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.delivery import Delivery
from broker.memory import SHARED_BYTES
from broker.messages import PLAIN, USUAL, Address, codecs
from protocols.amqp.codec.frames import (
    CONTENT_HEAD_SIZE,
    OVERHEAD,
    body_head,
    deliver_head,
    header_frame,
)
from protocols.amqp.codec.reader import short_string
from protocols.amqp.rendering import render, skip, spell_address

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel


class Subscription:
    """Deliveries mostly differ only in tag and body, so the frames around those are kept."""

    def __init__(self, channel: Channel, tag: str, streaming: bool) -> None:
        self._channel = channel
        self._connection = channel.connection
        self._tag = short_string(tag.encode())
        self._streaming = streaming
        self._room = channel.handler.frame_max - OVERHEAD
        self._joined = min(self._room, SHARED_BYTES - 1)  # a larger body is not copied
        self._address: Address | None = None
        self._head = b""  # basic.deliver, up to the delivery tag
        self._tail = b""  # what follows its redelivered flag
        self._properties = b""
        self._size = -1
        self._again = False
        self._middle = b""  # everything between the tag and the body

    def deliver(self, delivery: Delivery) -> None:
        address = delivery.envelope.address if delivery.options is PLAIN else delivery.address()
        if address is not self._address and not self._readdress(address):
            skip(delivery)
            return
        tag = self._channel.deliveries.add(delivery).to_bytes(8, "big")
        envelope = delivery.envelope
        data, size = envelope.data, envelope.size
        split = len(data) - size
        in_two_frames = 0 < size <= self._joined and CONTENT_HEAD_SIZE + split <= self._room
        if not (in_two_frames and self._untouched(delivery)):
            self._deliver_rendered(delivery, tag)
            return
        again = delivery.redelivered  # as a whole backlog is, after a crash
        # Properties say where they end, so the same prefix is the same properties.
        if size != self._size or again != self._again or not data.startswith(self._properties):
            number, flag = self._channel.number, b"\1" if again else b"\0"
            self._properties, self._size, self._again = data[:split], size, again
            header = header_frame(number, self._properties, size)
            self._middle = b"".join((flag, self._tail, header, body_head(number, size)))
        self._connection.send(b"".join((self._head, tag, self._middle, data[split:], b"\xce")))

    def _untouched(self, delivery: Delivery) -> bool:
        """Whether it is an AMQP message, not known to have been sent, to which nothing is added."""
        envelope = delivery.envelope
        if envelope.encoding != codecs.AMQP or self._streaming or delivery.delivery_count > 1:
            return False
        props = envelope.props
        return props is USUAL or not (props.deaths or props.delay_ms < 0)

    def _deliver_rendered(self, delivery: Delivery, tag: bytes) -> None:
        channel = self._channel
        properties, data, start = render(delivery, self._streaming, channel.handler.frame_max)
        redelivered = b"\1" if delivery.redelivered and not self._streaming else b"\0"
        self._connection.send(b"".join((self._head, tag, redelivered, self._tail)))
        channel.send_content(properties, data, start)

    def _readdress(self, address: Address) -> bool:
        spelled = spell_address(address)
        if spelled is None:
            return False
        self._address, self._size = address, -1
        self._head = deliver_head(self._channel.number, self._tag, len(spelled))
        self._tail = spelled + b"\xce"
        return True
