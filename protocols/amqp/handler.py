"""One AMQP connection: cuts its bytes into frames, and gives each to its channel.

OPENING  -> SERVING    the protocol header arrives; the handshake, then channels, are served
SERVING <-> WAITING    a password is being checked, and no further frame is handled
SERVING  -> FAILING    the broker has sent connection.close, and waits for close-ok
any      -> ENDED      the client has sent connection.close, or the socket has closed
"""

import logging
from enum import Enum
from typing import Final

from broker.errors import BrokerError, LimitReached
from broker.memory import MemoryBudget
from broker.node import Client
from broker.time import Timer
from protocols.amqp.channel import Channel
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import Method, decode_method
from protocols.amqp.codec.errors import MalformedError
from protocols.amqp.codec.frames import BODY, HEAD_SIZE, HEARTBEAT, METHOD, PUBLISH, method_frame
from protocols.amqp.codec.reader import clipped, long_at, short_at
from protocols.amqp.confirms import Confirms
from protocols.amqp.direct_replies import DirectReplies
from protocols.amqp.errors import Code, Refusal, malformed, precondition
from protocols.amqp.handshake import Handshake
from protocols.amqp.renewal import update_secret
from protocols.amqp.settings import AmqpSettings
from protocols.connection import Connection

log = logging.getLogger("triwire.amqp")

# Closing a socket that has unread input resets it, and the client may then never see the reason.
CLOSE_OK_MS: Final = 3000
CLOSE_OK_FRAME: Final = b"\x01\x00\x00\x00\x00\x00\x04\x00\x0a\x00\x33\xce"
CLOSE: Final = 10 << 16 | 50
# A client that asks to close waits for a commit, which never comes if the store fails.
COMMIT_MS: Final = 30_000

# Why the socket is not being read.
ANSWER: Final = "answer"
BLOCKED: Final = "blocked"


class State(Enum):
    OPENING = "opening"
    SERVING = "serving"
    WAITING = "waiting"
    FAILING = "failing"
    ENDED = "ended"


class AmqpHandler:
    def __init__(
        self,
        connection: Connection,
        settings: AmqpSettings,
        direct_replies: DirectReplies,
        version: str,
    ) -> None:
        self.connection = connection
        self.settings = settings
        self.direct_replies = direct_replies
        self.frame_max: int = settings.amqp_max_frame_bytes
        self.channels: dict[int, Channel] = {}
        self.unconfirmed: list[Confirms] = []  # those with publishes in the current read
        self.method_id = 0  # of the method being handled, for a refusal to name
        self._version = version
        self._memory: MemoryBudget = connection.node.memory
        self._state = State.OPENING
        self._frame_limit: int = connection.node.settings.max_login_bytes
        self._pending_bytes = 0
        self.blocked = False
        self._closing = False  # the client has asked to close, and has COMMIT_MS to be answered
        self._heartbeat_ms = 0
        self._timer = Timer(connection.clock, self._on_timer)
        self.handshake = Handshake(self)

    def receive(self, data: bytes) -> int:
        used = 0
        if self._state is State.OPENING:
            used = self._read_header(data)
        try:
            used = self._read_frames(data, used)
        except MalformedError as error:
            self.fail(malformed(error))
        except Refusal as refusal:
            self.fail(refusal)
        while self.unconfirmed:
            self.unconfirmed.pop().flush()
        if self._state is State.FAILING:
            return self._await_close_ok(data)
        return len(data) if self._state is State.ENDED else used

    def dismiss(self, error: BrokerError) -> None:
        if self._state is State.SERVING or self._state is State.WAITING:
            refusal = Refusal(Code.CONNECTION_FORCED, str(error))
            self.send(m.ConnectionClose(refusal.code, refusal.text))

    def closed(self) -> None:
        self._leave(State.ENDED)
        self._timer.close()
        self._memory.forget(self._unblock)

    def send(self, method: Method) -> None:
        self.connection.send(method_frame(0, method))

    def opened(self, client: Client, heartbeat_ms: int) -> None:
        client.on_refusal = self._unblock
        # As in RabbitMQ, the payload may take all of frame_max: some clients forget the overhead.
        self._frame_limit = self.frame_max
        self._heartbeat_ms = heartbeat_ms
        if heartbeat_ms:
            self._set_timer(heartbeat_ms // 2)

    def suspend(self) -> None:
        self._state = State.WAITING

    def proceed(self) -> bool:
        """End a `suspend`, and say whether the connection is still open."""
        if self._state is not State.WAITING:
            return False
        self._state = State.SERVING
        self.answered()
        return True

    def await_answer(self) -> None:
        """Read no further until `answered`: the next frame follows a request that is waiting."""
        self.connection.pause(ANSWER)

    def answered(self) -> None:
        self.connection.resume(ANSWER)

    def fail(self, refusal: Refusal) -> None:
        if self._state is State.ENDED:
            return  # as when the socket has been handed to the node that serves its vhost
        log.warning("amqp client %s:%d closed: %r", *self.connection.peer, refusal.text)
        self._leave(State.FAILING)
        class_id, method_id = divmod(self.method_id, 1 << 16)
        self.send(m.ConnectionClose(refusal.code, refusal.text, class_id, method_id))
        self._set_timer(CLOSE_OK_MS)

    def reserve(self, size: int) -> None:
        """Account for bytes that are held for the client until it finishes something."""
        limit = self.settings.amqp_max_pending_bytes
        if self._pending_bytes + size > limit:
            raise precondition(
                f"open transactions and half-sent messages would hold {self._pending_bytes + size} "
                f"bytes, over the limit of {limit} (amqp_max_pending_bytes)"
            )
        memory, node = self._memory, self.connection.node
        if memory.exhausted and self._pending_bytes > node.settings.max_message_bytes:
            raise precondition(f"the open transactions are too large, as {memory.alarm}")
        self._pending_bytes += size

    def unreserve(self, size: int) -> None:
        self._pending_bytes -= size

    def block(self, reason: str) -> None:
        """Stop reading a publisher until there is room, rather than lose what it sends."""
        if not self.blocked and self.handshake.understands("connection.blocked"):
            self.send(m.ConnectionBlocked(clipped(reason)))
        self.blocked = True
        self.connection.pause(BLOCKED)
        if self._memory.blocked:
            self._memory.when_unblocked(self._unblock)

    def _unblock(self) -> None:
        client = self.connection.client
        if self.blocked and client is not None and not client.ingress.check(True):
            self.blocked = False
            if self.handshake.understands("connection.blocked"):
                self.send(m.ConnectionUnblocked())
            self.connection.resume(BLOCKED)

    def _read_header(self, data: bytes) -> int:
        if data.startswith((frames.PROTOCOL_HEADER, frames.OLDER_HEADER)):
            self._state = State.SERVING
            self.handshake.greet(self._version)
            return len(frames.PROTOCOL_HEADER)
        if len(data) >= len(frames.PROTOCOL_HEADER) or not b"AMQP".startswith(data[:4]):
            self.connection.send(frames.PROTOCOL_HEADER)
            self.connection.close()
        return 0

    def _read_frames(self, data: bytes, at: int) -> int:
        connection, size = self.connection, len(data)
        while size - at >= HEAD_SIZE and self._state is State.SERVING and not connection.spent(at):
            length = long_at(data, at + 3)
            if length > self._frame_limit:
                raise self._too_large(length)
            start = at + HEAD_SIZE
            stop = start + length
            if stop >= size:
                connection.needed = stop + 1 - at
                break
            if data[stop] != frames.END:
                raise self._bad_frame(Code.FRAME_ERROR, f"invalid_frame_end_marker {data[stop]}")
            kind = data[at]
            number = short_at(data, at + 1)
            if kind == METHOD:
                self.method_id = long_at(data, start) if length >= 4 else 0
            else:
                self.method_id = PUBLISH  # no other method of a client's has content
            channel = self.channels.get(number)
            if channel is None or not METHOD <= kind <= BODY:
                if number == 0 and self.method_id == CLOSE and self._owes_answers():
                    self._defer_close()
                    break
                self._receive_other(kind, number, data[start:stop])
            elif not channel.receive(kind, data, start, stop):
                break
            at = stop + 1
        if self._state is State.WAITING:
            connection.await_login(ANSWER, size - at)
        return at

    def _owes_answers(self) -> bool:
        return any(channel.owes_answer for channel in self.channels.values())

    def _defer_close(self) -> None:
        """Leave a connection.close unread until the channels have sent the answers they owe."""
        if not self._closing:
            self._closing = True
            self._set_timer(COMMIT_MS)
        self.await_answer()

    def _receive_other(self, kind: int, number: int, payload: bytes) -> None:
        """A frame that is not for an open channel."""
        if kind == HEARTBEAT and number == 0:
            return
        if kind != METHOD:
            known = kind == HEARTBEAT or METHOD <= kind <= BODY
            code = Code.UNEXPECTED_FRAME if known else Code.FRAME_ERROR
            raise self._bad_frame(code, f"type {kind} cannot be sent on channel {number}")
        method = decode_method(payload, self.settings.amqp_max_table_depth)
        if number:
            self._open_channel(number, method)
        elif isinstance(method, m.ConnectionClose):
            self._close_on_request()
        elif isinstance(method, m.ConnectionUpdateSecret) and self.connection.client is not None:
            update_secret(self, method.new_secret)
        else:
            self.handshake.receive(method)

    def _open_channel(self, number: int, method: Method) -> None:
        client, most = self.connection.client, self.settings.amqp_max_channels
        if client is None:
            raise Refusal(Code.CHANNEL_ERROR, "expected 'connection.open' before any channel")
        if not isinstance(method, m.ChannelOpen):
            raise Refusal(Code.CHANNEL_ERROR, f"expected 'channel.open' on channel {number}")
        if len(self.channels) >= most:
            text = f"number of channels opened ({most}) has reached the negotiated channel_max"
            raise Refusal(Code.NOT_ALLOWED, f"{text} (amqp_max_channels)")
        try:
            client.namespace.node.user_quotas.admit_channel(client)
        except LimitReached as error:
            raise Refusal(Code.NOT_ALLOWED, str(error)) from None
        self.channels[number] = Channel(self, client, number)
        self.channels[number].send(m.ChannelOpenOk())

    def _close_on_request(self) -> None:
        """Answer once all that the client published and acknowledged is on disk."""
        self._leave(State.ENDED)
        if self.connection.client is None:
            self._finish()
        else:
            self._set_timer(COMMIT_MS)
            self.connection.client.journal.when_durable(self._finish)

    def _finish(self) -> None:
        self.send(m.ConnectionCloseOk())
        self.connection.close()

    def _await_close_ok(self, data: bytes) -> int:
        """Frames may have lost their boundaries, so this only looks for the bytes."""
        if CLOSE_OK_FRAME in data:
            self.connection.close()
        return max(0, len(data) - len(CLOSE_OK_FRAME))

    def _leave(self, state: State) -> None:
        """Give up everything that is held in the core."""
        self._state = state
        self._timer.cancel()
        # So that what one channel requeues is not delivered to another.
        self.connection.socket_window.open = False
        channels, self.channels = self.channels, {}
        for channel in channels.values():
            channel.release()
            channel.discard()
        if self.connection.client is not None:
            self.connection.client.close()

    def _set_timer(self, delay_ms: int) -> None:
        self._timer.at(self.connection.clock.now() + delay_ms)

    def _on_timer(self) -> None:
        if self._closing or self._state is State.FAILING or self._state is State.ENDED:
            self.connection.close()
        elif self.connection.silence_ms() > 2 * self._heartbeat_ms:
            log.warning("amqp client %s:%d closed: it missed two heartbeats", *self.connection.peer)
            self.connection.close()
        else:
            self.connection.send(frames.HEARTBEAT_FRAME)
            self._set_timer(self._heartbeat_ms // 2)

    def _too_large(self, length: int) -> Refusal:
        logged_in = self.connection.client is not None
        name = "frame_max, amqp_max_frame_bytes" if logged_in else "max_login_bytes"
        text = f"frame_too_large: {length} bytes, over the limit of {self._frame_limit} ({name})"
        return self._bad_frame(Code.FRAME_ERROR, text)

    def _bad_frame(self, code: Code, explanation: str) -> Refusal:
        self.method_id = 0
        return Refusal(code, explanation)
