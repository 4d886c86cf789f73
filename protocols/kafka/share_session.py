"""Share sessions (KIP-932): the partitions that a share consumer reads, kept between requests.

A session is found by its group and member, so its requests may come on any connection of the same
user. As in Apache Kafka, it ends when the connection that opened it does.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

from broker.errors import Invalid
from broker.groups import ShareConsumer, TopicIdPartition
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.handler import KafkaHandler
from protocols.kafka.schemas.share import ShareRequest

MAX_SESSIONS: Final = 100  # opened by one connection; a client has one
OPENING: Final = 0
CLOSING: Final = -1
_LAST_EPOCH: Final = 2**31 - 1

# The node that the member has the session with, and the names of the namespace, the user, the
# group and the member. The leaders of spread partitions pass their sessions on to the home shard.
Key = tuple[int, str, str, str, str]


class ShareSession:
    """A member's partitions, and the epoch that its next request must have."""

    def __init__(self, share_consumer: ShareConsumer, opener: KafkaHandler) -> None:
        self.share_consumer = share_consumer
        self.opener = opener
        self.epoch = OPENING
        self.partitions: list[TopicIdPartition] = []
        self.answer_fetch: Callable[[], None] | None = None  # set while a ShareFetch waits

    def end_wait(self) -> None:
        """Answer the ShareFetch that waits on another connection, so that it takes no more."""
        if self.answer_fetch is not None:
            self.answer_fetch()


class ShareSessions:
    """The open share sessions of a node."""

    def __init__(self) -> None:
        self._open: dict[Key, ShareSession] = {}
        self._by_opener: dict[KafkaHandler, set[Key]] = {}

    def resume(self, call: Call[Any], request: ShareRequest) -> ShareSession:
        """Return the session that a request opens, continues or ends."""
        if not request.group_id or not request.member_id:
            raise Invalid("a share session needs a group id and a member id")
        client, epoch = call.client, request.share_session_epoch
        header = call.handler.connection.proxy_header
        node = 0 if header is None else header.forwarded_by
        key = (node, client.namespace.name, client.user.name, request.group_id, request.member_id)
        session = self._start(call, key) if epoch == OPENING else self._open.get(key)
        if session is None:
            raise Refused(Code.SHARE_SESSION_NOT_FOUND, "the share session must be opened again")
        if epoch == CLOSING:
            self._remove(key)
        elif epoch != session.epoch:
            text = f"the share session is at epoch {session.epoch}, not {epoch}"
            raise Refused(Code.INVALID_SHARE_SESSION_EPOCH, text)
        session.epoch = epoch % _LAST_EPOCH + 1
        return session

    def _start(self, call: Call[Any], key: Key) -> ShareSession:
        """Open a session. If the member had one, it keeps the records that it has acquired."""
        handler = call.handler
        if handler not in self._by_opener:
            self._by_opener[handler] = set()
            handler.on_close(partial(self._disconnected, handler))
        opened = self._by_opener[handler]
        if key not in opened and len(opened) >= MAX_SESSIONS:
            text = f"the connection has its limit of {MAX_SESSIONS} share sessions"
            raise Refused(Code.SHARE_SESSION_LIMIT_REACHED, text)
        if key in self._open:
            share_consumer = self._remove(key).share_consumer
            share_consumer.move_to(call.client)
        else:
            share_consumer = ShareConsumer(call.client.namespace.groups, call.client, *key[3:])
        opened.add(key)
        session = self._open[key] = ShareSession(share_consumer, handler)
        return session

    def _remove(self, key: Key) -> ShareSession:
        session = self._open.pop(key)
        self._by_opener[session.opener].remove(key)
        session.end_wait()
        return session

    def _disconnected(self, handler: KafkaHandler) -> None:
        for key in list(self._by_opener[handler]):
            self._remove(key).share_consumer.close()
        del self._by_opener[handler]
