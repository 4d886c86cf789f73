"""A session: a private queue, the subscriptions that fill it, and how long both last.

    AWAY      -> CONNECTED    `enter`: a connection makes or resumes it
    CONNECTED -> AWAY         `leave`: the connection ends, and the will and the expiry start to run
    AWAY      -> ENDED        `end`: it expires, or a connection wants a fresh one

A session that is made with no expiry is never stored, and ends as soon as it is away.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from broker.errors import BrokerError, Conflict
from broker.messages import MESH
from broker.queues import Queue
from broker.routing import Route
from broker.sessions.inflight import InflightWindow
from broker.sessions.records import RECEIPT, SESSION, StoredSession
from broker.sessions.subscriptions import Subscriptions
from broker.sessions.transport import Transport
from broker.sessions.wills import Will
from broker.shard import keys
from broker.time import Timer

if TYPE_CHECKING:
    from broker.sessions.registry import Sessions


class Presence(Enum):
    CONNECTED = "connected"
    AWAY = "away"
    ENDED = "ended"


class TakenOver(Conflict):
    """Another connection has the session now."""


class Session:
    def __init__(self, sessions: Sessions, record: StoredSession, queue: Queue) -> None:
        self.sessions = sessions
        self.record = record
        self.name = record.name
        self.queue = queue
        self.presence = Presence.AWAY
        self.inflight: InflightWindow | None = None  # while connected
        self.will: Will | None = None
        self.receipts: dict[int, None] = {}  # QoS 2 publishes taken and not yet released
        self.subscriptions = Subscriptions(self)
        self.mark = 0  # the commit that holds its latest change
        self._shard = queue.shard
        self._last_id = 0
        self._timer: Timer | None = None
        queue.live_only, queue.owner = True, record.owner

    @property
    def owner(self) -> str:
        """Its user's name, which is empty if it was made while the broker was open."""
        return self.record.owner

    @property
    def key(self) -> str:
        return self.record.key or self.record.owner

    @property
    def expires_at(self) -> int | None:
        """None while it is connected, and if it lasts for ever."""
        left_at, expiry_ms = self.record.left_at, self.record.expiry_ms
        return None if left_at is None or expiry_ms is None else left_at + expiry_ms

    def enter(
        self, transport: Transport, record: StoredSession, will: Will | None
    ) -> InflightWindow:
        """Nothing is delivered until `confirm`."""
        self.close()
        if self.will is not None:
            self.will.discard()
        if will is not None:
            will.store()
            self.mark = self._shard.journal.mark()  # even for a session that is not stored
        self.will = will
        self.presence = Presence.CONNECTED
        self.act_for(record)
        self.queue.apply(record.policy)
        self.inflight = InflightWindow(self.queue, transport, self._last_id)
        self.subscriptions.resume(self.inflight)
        return self.inflight

    def act_for(self, record: StoredSession) -> None:
        """Store a record, whose key may give the subscriptions other rights."""
        before = self.key
        self._save(record)
        if self.key != before:
            self.subscriptions.rekey()

    def confirm(self, reply: Callable[[], None]) -> None:
        """Run `reply` once the session's changes are stored; deliveries then go on behind it."""
        stored = partial(self._confirmed, self.inflight, reply)
        self.subscriptions.catch_up(lambda: self._shard.journal.when_marked(self.mark, stored))

    def sign_off(self, expiry_ms: int | None, keep_will: bool) -> None:
        """Apply a DISCONNECT, which may change the expiry and discard the will."""
        self.record = replace(self.record, expiry_ms=expiry_ms)
        if self.will is not None and not keep_will:
            self.will.discard()
            self.will = None

    def leave(self) -> None:
        if self.inflight is not None:
            self._last_id = self.inflight.last_id
            self.inflight.close()
            self.inflight = None
        self.subscriptions.suspend()
        self.presence = Presence.AWAY
        self._save(replace(self.record, left_at=self._shard.clock.now()))
        self.wait()

    def wait(self) -> None:
        """While away: publish the will and end the session, each when its time has come."""
        if self.presence is not Presence.AWAY:
            return
        shard, due = self._shard, self.expires_at
        now = shard.clock.now()
        if due is not None and due <= now:
            if self.record.expiry_ms:
                self.sessions.expired += 1
            self.end()
            return
        if self.will is not None:
            will_due = (self.record.left_at or 0) + self.will.delay_ms
            if will_due <= now:
                self._publish_will()
            elif due is None or will_due < due:
                due = will_due
        if due is not None:
            self._timer = self._timer or shard.timer(self.wait)
            self._timer.at(due)

    def evict(self, error: BrokerError) -> None:
        """End its connection, if it has one."""
        if self.inflight is not None:
            self.inflight.transport.dismiss(error)

    def end(self) -> None:
        """While away: forget everything. A will that was being delayed is published now."""
        if self.presence is not Presence.AWAY:
            return
        id = self.queue.id
        self.presence = Presence.ENDED
        self.close()
        del self.sessions.by_name[self.name]
        self.subscriptions.end()
        for receipt in list(self.receipts):
            self.release(receipt)
        self.sessions.queues.remove(self.queue)
        self.store(keys.key(SESSION, id), None)
        self._publish_will()

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def route(self, inflight: InflightWindow, subject: str) -> Route:
        """Raises `Denied` or `Invalid`."""
        return self.sessions.router.route(inflight.transport.client, MESH, subject, self.queue)

    def may_receive(self, route: Route) -> bool:
        """Whether a message that its client publishes on a route might be delivered back to it."""
        if not self.subscriptions.by_text:
            return False
        if route.targets is None or route.version != self.sessions.router.version:
            return True
        for target, _ in route.targets:
            for consumer in route.client.consumers:
                if consumer.dispatcher is target:
                    return True
        return False

    def receive(self, id: int) -> None:
        """Remember a QoS 2 publish, in the commit that holds its message."""
        self.receipts[id] = None
        self.store(keys.key(RECEIPT, self.queue.id, id), True)

    def release(self, id: int) -> bool:
        """Let its id stand for a new message. False if it was not known."""
        if id not in self.receipts:
            return False
        del self.receipts[id]
        self.store(keys.key(RECEIPT, self.queue.id, id), None)
        return True

    def store(self, key: bytes, record: object) -> None:
        """Put a record, or with None delete it, if this is a session that is stored."""
        if self.queue.durable:
            journal = self._shard.journal
            if record is None:
                journal.delete(key)
            else:
                journal.put(key, keys.pack(record))
            self.mark = journal.mark()

    def _confirmed(self, inflight: InflightWindow | None, reply: Callable[[], None]) -> None:
        if inflight is not None and inflight is self.inflight:
            inflight.hold(False)  # deliveries start in a later turn, ahead of the next request
            reply()

    def _save(self, record: StoredSession) -> None:
        self.record, self.queue.owner = record, record.owner
        self.store(keys.key(SESSION, self.queue.id), record)

    def _publish_will(self) -> None:
        will, self.will = self.will, None
        if will is not None:
            will.publish(self.queue)
