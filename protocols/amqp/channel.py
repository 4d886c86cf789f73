"""One channel: whose turn it is to speak, and which part of the adapter a frame is for.

    OPEN <-> WAITING    an answer waits for the store; so do the channel's later frames
    OPEN  -> FAILING    the broker has sent channel.close, and ignores all but the client's close
    OPEN  -> CLOSING    the client has sent channel.close; what it sends before close-ok is ignored

A channel that has been closed is no longer among its connection's, and is ENDED.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Final

from broker.access import PUBLISH_QUOTA
from broker.delivery import AckType
from broker.errors import BrokerError
from broker.memory import SHARED_BYTES
from broker.node import Client
from broker.publishing import OVER_QUOTA
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import Method, decode_method
from protocols.amqp.codec.frames import ACK, BODY, HEADER, METHOD, PUBLISH, method_frame
from protocols.amqp.codec.reader import long_long_at
from protocols.amqp.consuming import Consumers
from protocols.amqp.deliveries import Deliveries
from protocols.amqp.errors import Code, Refusal, refusal_of
from protocols.amqp.method_handlers import HANDLERS
from protocols.amqp.publishing import Publisher
from protocols.amqp.transaction import Transaction

if TYPE_CHECKING:
    from protocols.amqp.handler import AmqpHandler

log = logging.getLogger("triwire.amqp")

ACK_SIZE: Final = 13
OPEN: Final = 20 << 16 | 10
CLOSE: Final = 20 << 16 | 40
CLOSE_OK: Final = 20 << 16 | 41

_EXPECTED: Final = {
    METHOD: "expected method frame, got non method frame instead",
    HEADER: "expected content header for class 60, got non content header frame instead",
    BODY: "expected content body, got non content body frame instead",
}


class State(Enum):
    OPEN = "open"
    WAITING = "waiting"
    FAILING = "failing"
    CLOSING = "closing"
    ENDED = "ended"


class Channel:
    __deletable__ = ("consumers", "deliveries", "publisher")  # as mypyc needs to be told

    def __init__(self, handler: AmqpHandler, client: Client, number: int) -> None:
        self.handler = handler
        self.connection = handler.connection
        self.client = client
        self.namespace = client.namespace
        self.shard = client.shard
        self.router = client.namespace.router
        self.number = number
        self.last_queue = ""  # the one that an empty name stands for
        self.transaction: Transaction | None = None
        self._state = State.OPEN
        self._silent = False  # the request being handled said nowait
        self._deferred = False  # the next request has already let deliveries go first
        self._notices: list[Method] = []  # unprompted methods that wait for an answer to be sent
        self.publisher: Publisher = Publisher(self)
        self.deliveries: Deliveries = Deliveries(self)
        self.consumers: Consumers = Consumers(self)

    @property
    def owes_answer(self) -> bool:
        return self._state is State.WAITING or self._state is State.CLOSING

    def receive(self, kind: int, data: bytes, start: int, stop: int) -> bool:
        """Handle the payload `data[start:stop]`, or return False to be offered it again later."""
        if self._state is not State.OPEN:
            return self._receive_unready()
        publisher = self.publisher
        if kind != publisher.expected:
            raise Refusal(Code.UNEXPECTED_FRAME, _EXPECTED[publisher.expected])
        try:
            if kind == BODY:
                publisher.add_body(data[start:stop])
            elif kind == HEADER:
                publisher.add_header(data, start, stop)
            elif self.handler.method_id == PUBLISH:
                if verdict := self.connection.publish_verdict():
                    if verdict == OVER_QUOTA:
                        self.connection.wait_for_quota(PUBLISH_QUOTA)
                    else:
                        self.handler.block(self.client.ingress.reason(verdict))
                    return False
                publisher.begin(data[start:stop])
            elif self.handler.method_id == ACK and stop - start == ACK_SIZE:
                tag = long_long_at(data, start + 4)
                self.deliveries.settle(tag, data[stop - 1] & 1 == 1, AckType.ACK)
            else:
                return self._handle(data[start:stop])
        except BrokerError as error:
            self.fail(refusal_of(error, self.client), self.handler.method_id)
        except Refusal as refusal:
            self.fail(refusal, self.handler.method_id)
        return True

    def send(self, method: Method) -> None:
        self.connection.send(method_frame(self.number, method))

    def send_content(self, properties: bytes, data: bytes, start: int) -> None:
        """Send the frames that follow a method with content, whose body is `data[start:]`."""
        size, frame_max = len(data) - start, self.handler.frame_max
        if size < SHARED_BYTES:
            self.connection.send(
                frames.content_frames(self.number, properties, data[start:], frame_max)
            )
        else:
            self.connection.send(frames.header_frame(self.number, properties, size))
            self.connection.send_body(
                data, start, partial(frames.body_frames, self.number, frame_max)
            )

    def notify(self, method: Method) -> None:
        """Send a method that nobody asked for, but never between a request and its answer."""
        self._notices.append(method)
        if len(self._notices) == 1:
            self.shard.clock.soon(self._send_notices)

    def answer(self, method: Method) -> None:
        if not self._silent:
            self.send(method)

    def answer_when_durable(self, answer: Callable[[], Method]) -> None:
        """Answer once everything that has been changed so far is on disk."""
        if not self._silent:
            self.suspend()
            self.shard.journal.when_durable(lambda: self.send(answer()) if self.proceed() else None)

    def suspend(self) -> None:
        self._state = State.WAITING

    def proceed(self) -> bool:
        """End a `suspend`, and say whether the channel has lasted."""
        if self._state is not State.WAITING:
            return False
        self._state = State.OPEN
        if self._notices:
            self.shard.clock.soon(self._send_notices)
        self.handler.answered()
        return True

    def fail(self, refusal: Refusal, method_id: int = 0) -> None:
        if refusal.ends_connection:
            self.handler.fail(refusal)
            return
        log.debug("amqp client %s:%d: channel closed: %r", *self.connection.peer, refusal.text)
        self.release()
        self._state = State.FAILING
        self.handler.answered()
        self.send(m.ChannelClose(refusal.code, refusal.text, method_id >> 16, method_id & 0xFFFF))

    def close(self) -> None:
        """Answer channel.close once all that was published and acknowledged is on disk."""
        self.release()
        self._state = State.CLOSING
        self._after_commit(self._closed)

    def release(self) -> None:
        """Give up everything that is held in the core."""
        self._state = State.ENDED
        self.publisher.close()
        self.consumers.close()
        if self.transaction is not None:
            self.transaction.roll_back()
        self.deliveries.give_back()

    def discard(self) -> None:
        """It has left its connection. Its parts refer to it, so it lets go of them, to be freed."""
        self._state = State.ENDED
        self.shard.clock.soon(self._let_go)  # it may be in the middle of a frame

    def _let_go(self) -> None:
        self.transaction = None
        del self.publisher, self.deliveries, self.consumers

    def _after_commit(self, action: Callable[[], None]) -> None:
        """Run an action in a later turn, once everything changed so far is on disk."""
        self.shard.journal.when_durable(lambda: self.shard.clock.soon(action))

    def _closed(self) -> None:
        if self._state is State.CLOSING:
            self._forget()
            self.send(m.ChannelCloseOk())
            self.handler.answered()

    def _send_notices(self) -> None:
        if self._state is State.OPEN:
            for method in self._notices:
                self.send(method)
            self._notices.clear()

    def _handle(self, payload: bytes) -> bool:
        method = decode_method(payload, self.handler.settings.amqp_max_table_depth)
        handle = HANDLERS.get(type(method))
        if handle is None:
            raise Refusal(Code.COMMAND_INVALID, f"unimplemented method {method.spelled()}")
        if not self._deferred and self.consumers.would_overtake_delivery(method):
            self._deferred = True
            self.suspend()
            self._after_commit(self._resume)
            self.handler.await_answer()
            return False
        self._deferred = False
        self._silent = getattr(method, "nowait", False)
        self._send_notices()  # before the client can reuse a consumer tag that they name
        if self.publisher.confirms is not None:
            self.publisher.confirms.flush()
        handle(self, method)
        return True

    def _resume(self) -> None:
        self.proceed()

    def _receive_unready(self) -> bool:
        reopening = self._state is State.CLOSING and self.handler.method_id == OPEN
        if self._state is State.WAITING or reopening:
            self.handler.await_answer()
            return False
        if self.handler.method_id == OPEN:
            raise Refusal(Code.CHANNEL_ERROR, "second 'channel.open' seen, before close-ok")
        if self.handler.method_id == CLOSE:
            self.send(m.ChannelCloseOk())  # the two closes have crossed, and each gets its answer
        elif self.handler.method_id == CLOSE_OK and self._state is State.FAILING:
            self._forget()
        return True

    def _forget(self) -> None:
        del self.handler.channels[self.number]
        self.client.channels -= 1
        self.discard()
