"""One Kafka connection: takes requests in order, runs their handlers, and answers in that order."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Final, TypeVar, cast

from broker.errors import BrokerError, LoginFailed
from broker.memory import Tally
from broker.node import Client, NotOwner
from broker.shard import Sliced, run
from protocols.kafka import codec, frames
from protocols.kafka.call import Call
from protocols.kafka.codec import MalformedError, Struct, TooManyElementsError, decode
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for, reason
from protocols.kafka.frames import Frame
from protocols.kafka.login import Login
from protocols.kafka.registry import ApiHandler, handlers, loaded, loading
from protocols.kafka.schemas.login import API_VERSIONS, SASL_AUTHENTICATE, SaslAuthenticateRequest
from protocols.kafka.throttle import report_throttle
from protocols.replies import Replies

if TYPE_CHECKING:
    from protocols.connection import Connection
    from protocols.kafka.settings import KafkaSettings
    from protocols.kafka.spread import SpreadConnection

log = logging.getLogger("triwire.kafka")

# No further request is taken while this much of the answers waits for a commit.
MAX_HELD_BYTES: Final = 1024 * 1024
PRODUCE_KEY: Final = b"\0\0"
BUSY: Final = "an earlier request"
SLICING: Final = "work that takes several turns"
UNREAD: Final = "unread replies"  # the connection lifts this pause itself, once the socket drains

T = TypeVar("T")


class KafkaHandler:
    def __init__(
        self, connection: Connection, settings: KafkaSettings, shared: dict[type, object]
    ) -> None:
        self.connection = connection
        self.settings = settings
        self.login = Login(connection)
        self.spread: SpreadConnection | None = None  # once its namespace has partition shards
        self._handlers: dict[int, ApiHandler] = handlers() if loaded() else {}
        self._replies: Replies | None = None
        self._call: Call[Any] | None = None
        self._held_bytes = 0
        self._held: Tally | None = None  # the large answers that wait for a commit
        self._gathered: Tally | None = None
        self._ending = False
        self._slicing = False
        self._kept: dict[type, object] = {}
        self._shared = shared
        self._on_close: list[Callable[[], None]] = []

    @property
    def client(self) -> Client:
        client = self.connection.client
        if client is None:
            raise LoginFailed("the connection has not logged in")
        return client

    def kept(self, kind: type[T]) -> T:
        """This connection's one instance of a class, made on first use."""
        return _instance(self._kept, kind)

    def shared(self, kind: type[T]) -> T:
        """The one instance of a class for all of the node's Kafka connections."""
        return _instance(self._shared, kind)

    def gathered(self, data: bytes) -> None:
        """Count records as output until the request that is being served has been answered."""
        if not self._ending:
            self._gathered = self._gathered or Tally(self.connection.node.memory.output)
            self._gathered.add(data)

    def on_close(self, action: Callable[[], None]) -> None:
        self._on_close.append(action)

    def receive(self, data: bytes) -> int:
        if not self._handlers and not self._slicing:
            self.connection.unanswered = True  # for all we know
            self.connection.time_login(False)
            self._in_slices(loading(), self._loaded)
        at = 0
        try:
            while len(data) - at >= 4 and self._ready() and not self.connection.spent(at):
                end = at + 4 + self._checked(frames.SIZE.unpack_from(data, at)[0])
                if self.connection.publish_verdict() and self._holds_back(data, at):
                    break
                if end > len(data):
                    self.connection.needed = end - at
                    break
                self._take(data, at + 4, end)
                at = end
        except NotOwner as owner:
            self.login.relay(owner, data[at:])
            return len(data)
        except (MalformedError, BrokerError) as error:
            self.hang_up(str(error))
        return at

    def answer(self, call: Call[Any], response: Struct | None, durable: bool) -> None:
        """Never raises, since it may be called from the middle of the core's work for others."""
        if call.answered:
            return
        try:
            frame = [] if response is None else self._frame(call, response, durable)
        except Exception as error:
            self.fail(call, error)
        else:
            if frame is not None:
                self._finish(call, durable, frame)

    def answer_with(self, call: Call[Any], frame: bytes) -> None:
        """Answer with a response that another node has written."""
        if not call.answered:
            self._finish(call, False, [frame])

    def fail(self, call: Call[Any], error: Exception) -> None:
        if isinstance(error, BrokerError):
            code, text = code_for(error), reason(error)
        else:
            name = call.api_handler.api.name
            log.error("%s v%d from %r failed", name, call.version, call.client_id, exc_info=error)
            code, text = Code.UNKNOWN_SERVER_ERROR, "an internal error; see the broker's log"
        if not call.answered:
            frame = self._frame(call, call.api_handler.refuse(call.request, code, text), True)
            if frame is not None:
                self._finish(call, True, frame)

    def hang_up(self, why: str) -> None:
        """Kafka has no frame that says why a connection ends, so the reason goes to the log."""
        if self._ending:
            return
        log.warning(
            "kafka client %s:%d dropped: %s", self.connection.peer[0], self.connection.peer[1], why
        )
        self.end()

    def end(self) -> None:
        """Close the connection after the earlier answers."""
        self._ending = True
        if self._replies is None:
            self.connection.close()
        else:
            self._replies.in_turn(self.connection.close)

    def dismiss(self, error: BrokerError) -> None:
        log.info(
            "kafka client %s:%d dismissed: %s",
            self.connection.peer[0],
            self.connection.peer[1],
            error,
        )

    def closed(self) -> None:
        self._ending = True
        self._drop_gathered()
        if self._held is not None:
            self._held.detach()
            self.connection.node.memory.output_shrank()
        if self._replies is not None:
            self._replies.clear()
        call, self._call = self._call, None
        if call is not None:
            abandon = call.on_abandon
            call.mark_answered()
            if abandon is not None:
                abandon()
        while self._on_close:
            self._on_close.pop()()

    def _ready(self) -> bool:
        """Whether the next request may start.

        Reading stops only once that request has come, so a client that waits quietly for a long
        poll is still seen to disconnect.
        """
        if self._slicing:
            return False
        if self._ending or self._call is not None or self._held_bytes > MAX_HELD_BYTES:
            self.connection.pause(BUSY)
            return False
        if not self.connection.socket_window.open:
            self.connection.pause(UNREAD)
            return False
        return True

    def _holds_back(self, data: bytes, at: int) -> bool:
        """Whether the request that starts there is a Produce that waits for memory or a quota."""
        produces = self.connection.client is not None and data.startswith(PRODUCE_KEY, at + 4)
        return produces and not self.connection.may_publish()

    def _checked(self, size: int) -> int:
        limit = self.settings.kafka_max_request_bytes
        if not 0 <= size <= limit:
            text = f"a request of {size} bytes is outside 0 to {limit} (kafka_max_request_bytes)"
            raise MalformedError(text)
        if self.connection.client is None and size > (
            small := self.connection.node.settings.max_login_bytes
        ):
            # A client that is set to a release may open with a Produce, and need no login.
            try:
                self.login.require("")
            except LoginFailed:
                text = f"a request of {size} bytes before login is over {small} (max_login_bytes)"
                raise LoginFailed(text) from None
        return size

    def _take(self, data: bytes, start: int, stop: int) -> None:
        """Serve the request that lies there. It is read in place, as it may hold megabytes."""
        if self.login.bare_tokens:
            token = SaslAuthenticateRequest(auth_bytes=data[start:stop])
            self._run(
                Call(self, self._handlers[SASL_AUTHENTICATE.key], frames.BARE, b"", "", token)
            )
            return
        key, version, correlation, client_id, at = frames.request_header(data, start, stop)
        api_handler = self._handlers.get(key)
        if api_handler is None:
            raise MalformedError(f"API key {key} is not served")
        api = api_handler.api
        if version not in api.versions:
            self._refuse_version(api_handler, version, correlation)
            return
        if not api_handler.before_login:
            self.login.require(client_id)
            if self._replies is None:
                self._replies = Replies(self.client.journal)
        flexible = version >= api.flexible
        body = frames.skip_header_tags(data, at) if flexible else at
        if not api_handler.before_login and self.client.namespace.spread is not None:
            self._call = Call(self, api_handler, version, correlation, client_id, None)
            if self._spread().takes(self._call, data, start - 4, body, stop):
                return
            self._call = None
        try:
            request = decode(
                api.request, data, version, flexible, body, stop, codec.ELEMENTS_A_TURN
            )
        except TooManyElementsError:
            self.connection.unanswered |= api.name == "Produce"  # its acks are yet to be read
            call: Call[Any] = Call(self, api_handler, version, correlation, client_id, None)
            work = codec.decode_in_slices(api.request, data, version, flexible, body, stop)
            self._in_slices(work, partial(self._decoded, call))
        else:
            self._run(Call(self, api_handler, version, correlation, client_id, request))

    def _spread(self) -> SpreadConnection:
        if self.spread is None:
            from protocols.kafka.spread import spread_connection

            self.spread = spread_connection(self)
        return self.spread

    def _loaded(self, _: None) -> None:
        self._handlers = handlers()
        self.connection.unanswered = False
        self.connection.time_login(True)

    def _decoded(self, call: Call[Any], request: Struct) -> None:
        call.request = request
        self._run(call)

    def _in_slices(self, work: Sliced[Any], done: Callable[[Any], None]) -> None:
        """Nothing is read meanwhile, so a producer with acks=0 may leave and still be served."""
        self._slicing = True
        self.connection.pause(SLICING)
        self.connection.node.clock.soon(partial(self._slice, work, done))

    def _slice(self, work: Sliced[Any], done: Callable[[Any], None]) -> None:
        if self._ending:
            return
        try:
            next(work)
        except StopIteration as end:
            result = end.value
        except Exception as error:
            if not isinstance(error, MalformedError):
                log.exception("kafka client %s:%d: internal error", *self.connection.peer)
            self.hang_up(str(error))
            return
        else:
            self._in_slices(work, done)
            return
        self._slicing = False
        self.connection.resume(SLICING)
        done(result)

    def _run(self, call: Call[Any]) -> None:
        self._call = call
        try:
            response = call.api_handler.serve(call, call.request)
        except Exception as error:
            self.fail(call, error)
        else:
            if isinstance(response, Struct):
                self.answer(call, response, True)
            elif response is not None:
                run(response, call.reply, call.guarded)

    def _refuse_version(self, api_handler: ApiHandler, version: int, correlation: bytes) -> None:
        """Only ApiVersions has a layout, its first, that a client of any version can read."""
        api = api_handler.api
        if api is not API_VERSIONS:
            served = f"{api.versions[0]} to {api.versions[-1]}"
            raise MalformedError(f"{api.name} is served at versions {served}, not {version}")
        refusal = api_handler.refuse(None, Code.UNSUPPORTED_VERSION, "")
        self._send(frames.response_frame(api, 0, correlation, refusal), False)

    def _frame(self, call: Call[Any], response: Struct, durable: bool) -> Frame | None:
        """None for a long response, which finishes its call itself once it has been written."""
        api, version, correlation = call.api_handler.api, call.version, call.correlation
        client = self.connection.client
        if client is not None and client.allowance is not None:
            report_throttle(response, client.allowance)
        try:
            return frames.response_frame(api, version, correlation, response)
        except TooManyElementsError:
            call.mark_answered()
            work = frames.response_in_slices(api, version, correlation, response)
            self._in_slices(work, partial(self._finish, call, durable))
            return None

    def _finish(self, call: Call[Any], durable: bool, frame: Frame) -> None:
        call.mark_answered()
        self._call = None
        if frame:
            if self.spread is not None and self._replies is not None and durable:
                self.spread.hold(call, self._replies)
            self._send(frame, durable)
        self._drop_gathered()
        self.connection.resume(BUSY)

    def _drop_gathered(self) -> None:
        gathered, self._gathered = self._gathered, None
        if gathered is not None:
            gathered.detach()
            self.connection.node.memory.output_shrank()

    def _send(self, frame: Frame, durable: bool) -> None:
        replies = self._replies
        if replies is None or not (durable or replies.waiting):
            self._write(frame)
            return
        self._held_bytes += sum(map(len, frame))
        if self._held_bytes >= frames.UNCOPIED_BYTES:
            self._held = self._held or Tally(self.connection.node.memory.output)
            for data in frames.large_parts(frame):
                self._held.add(data)
        if durable:
            replies.when_durable(partial(self._release, frame))
        else:
            replies.in_turn(partial(self._release, frame))

    def _write(self, frame: Frame) -> None:
        for piece in frame:
            if isinstance(piece, memoryview):
                batch = cast(bytes, piece.obj)
                self.connection.send_body(batch, len(batch) - len(piece))
            else:
                self.connection.send(piece)

    def _release(self, frame: Frame) -> None:
        self._held_bytes -= sum(map(len, frame))
        self._write(frame)
        if self._held is not None:
            for data in frames.large_parts(frame):
                self._held.remove(data)
            self.connection.node.memory.output_shrank()
        if self._call is None:
            self.connection.resume(BUSY)


def _instance(instances: dict[type, object], kind: type[T]) -> T:
    if kind not in instances:
        instances[kind] = kind()
    return cast("T", instances[kind])
