"""A queue: its limits, its priorities, and how long it lives."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from broker.access import SESSION, Caller, Right
from broker.delivery import (
    DROP_HEAD,
    OVERFLOWED,
    REJECT_PUBLISH_DLX,
    UNLIMITED,
    UNREAD,
    Consumer,
    Cursor,
    Delivery,
    Dispatcher,
    Policy,
    finish_requeueing,
)
from broker.errors import BrokerError, Locked
from broker.messages import USUAL, Envelope, Item, SubscriptionOptions
from broker.queues.backlog import Backlog, is_durable
from broker.queues.definition import QueueDefinition
from broker.routing import QUEUE, REFUSED, ROUTED, STORED
from broker.time import Timer

if TYPE_CHECKING:
    from broker.queues.registry import Queues


class Queue(Dispatcher):
    def __init__(
        self, queues: Queues, name: str, id: int, definition: QueueDefinition, durable: bool
    ) -> None:
        super().__init__(queues.shard, queues.dead_letters, QUEUE, name, id, durable)
        self._queues = queues
        self.definition = definition
        self.exclusive_to: Caller | None = None  # the only connection that may use it
        self.private = False  # clients cannot name it, and its creator checks permissions
        self.live_only = False  # QoS 0 messages are not kept while it has no consumer
        self.implied = False  # made as a dead message queue, and not declared since
        self.published = 0
        self._subscribed = False  # it has had a consumer that does not pull
        self._max_messages = UNLIMITED
        self._max_bytes = UNLIMITED
        self._ttl = -1
        self._limited = False
        self._drops_head = False
        self._room_waiters: list[Callable[[], None]] = []
        self._expiry_timer: Timer | None = None
        self._backlogs: list[Backlog] = []  # the same as `cursors`: the highest priority first
        self._backlog(0)
        self.apply(definition.policy)

    def apply(self, policy: Policy) -> None:
        super().apply(policy)
        self._ttl = -1 if policy.ttl_ms is None else policy.ttl_ms
        self._max_messages = UNLIMITED if policy.max_messages is None else policy.max_messages
        self._max_bytes = UNLIMITED if policy.max_bytes is None else policy.max_bytes
        self._limited = policy.max_messages is not None or policy.max_bytes is not None
        self._drops_head = self._limited and policy.overflow == DROP_HEAD
        self.used()

    @property
    def placeholder(self) -> bool:
        """Whether it is an unused, implied dead message queue, which a declaration may replace."""
        return self.implied and not (
            self.published or self.delayed or self.consumers or self.bindings
        )

    @property
    def available(self) -> int:
        """The messages that are ready, or will be once they are back from a departed consumer."""
        return self.ready + len(self.requeueing)

    @property
    def unclaimed(self) -> int:
        """All of its messages but those that a consumer may still acknowledge."""
        return self.available + self.waiting + self.delayed

    @property
    def held(self) -> int:
        """All of its messages, whether they are ready, waiting, delayed or unacknowledged."""
        return self.ready + self.waiting + self.delayed + self.unacked

    @property
    def _lowest(self) -> Backlog:
        return self._backlogs[-1]

    def load(self) -> None:
        self._lowest.load()
        for priority in range(1, self.policy.max_priority + 1):
            if self.shard.has_log(self.id, priority):
                self._backlog(priority).load()
        self.open_delays().load()
        if self.ready or self.waiting or self.dying:
            self.wake()

    def seen_by(self, client: Caller) -> bool:
        """A session's queue has the session's name, to which rules on queues give no right."""
        if not self.private:
            return client.sees(QUEUE, self.name)
        return self.owner == client.user.name or client.sees(SESSION, self.name)

    def require(self, client: Caller, right: Right) -> None:
        own = client is self.exclusive_to
        if self.private or (own and not client.permissions.only_expressions):
            return
        client.require(right, QUEUE, self.name)
        if self.exclusive_to is not None and not (own or client.operator):
            raise Locked(f"queue {self.name!r} belongs to another connection", QUEUE, self.name)

    def offer(self, envelope: Envelope, options: SubscriptionOptions, force: bool) -> int:
        if self.closed:
            return 0
        durable = self.durable and is_durable(envelope, options)
        usual = envelope.props is USUAL
        behind = self.ready or self.waiting or len(self.requeueing)
        if usual and not (durable or behind or self.busy or self.watchers):
            consumer = (
                None if self.spills() or self.too_large(envelope.size) else self.next_consumer()
            )
            if consumer is not None:
                self._count(envelope, self._lowest)
                self.deliver_to(self._lowest.pass_through(envelope, options), consumer)
                return ROUTED
        if self.live_only and not self.consumers and not (envelope.qos and options.qos):
            if self.router.tracer is not None:
                self.router.tracer.discarded(self, Item(0, envelope, options), "no_consumer", "")
            return ROUTED
        if not force and (self._limited or self.shard.refusal):
            refusal = self._refuse(envelope, options, durable)
            if refusal:
                return refusal
        if not usual and envelope.props.delay_ms > 0:
            if self.router.tracer is not None:
                self.router.tracer.delayed(self, envelope)
            self.open_delays().add(Item(0, envelope, options))
        else:
            self._enqueue(envelope, options, durable)
        return ROUTED | STORED if durable else ROUTED

    def release(self, item: Item, index: int) -> None:
        if not self.closed:
            if self.router.tracer is not None:
                self.router.tracer.released(self, item.envelope)
            durable = self.durable and is_durable(item.envelope, item.options)
            self._enqueue(item.envelope, item.options, durable)

    def is_full(self, size: int) -> bool:
        """Whether its limits would make it refuse a message of this size."""
        if not self._limited or self._drops_head or self.closed:
            return False
        count, total = self.ready + self.waiting + 1, self.ready_bytes + size
        if self.delays is not None:
            count, total = count + self.delays.count, total + self.delays.size
        if count <= self._max_messages and total <= self._max_bytes:
            return False
        # Messages that wait only for the disk, with a consumer ready for each, take no room.
        active = self.consumers[:1] if self.single_active else self.consumers
        room = sum(max(0, consumer.room()) for consumer in active)
        return bool(self.waiting or self.delayed) or self.ready >= room

    def when_room(self, action: Callable[[], None]) -> None:
        """Run an action once, after the next pass over the queue or when it is deleted."""
        self._room_waiters.append(action)

    def expiry(self, delivery: Delivery) -> int:
        envelope, ttl = delivery.envelope, self._ttl
        if envelope.props is not USUAL:
            own = envelope.props.ttl_ms
            if own is not None and (ttl < 0 or own < ttl):
                ttl = own
        return 0 if ttl < 0 or envelope is UNREAD else envelope.arrival + ttl

    def overflowing(self) -> bool:
        return self._drops_head and (
            self.ready > self._max_messages or self.ready_bytes > self._max_bytes
        )

    def blocks_later(self, cursor: Cursor) -> bool:
        if not cursor.index:
            return False
        return cursor.stalled() or cursor.peek() is not None

    def dispatched(self) -> None:
        if self._room_waiters:
            waiters, self._room_waiters = self._room_waiters, []
            for action in waiters:
                self.shard.journal.soon(action)

    def backlog_from(self, priority: int) -> Backlog | None:
        """The backlog of this priority, or else of the next lower one in use."""
        for backlog in self._backlogs:
            if backlog.index <= priority:
                return backlog
        return None

    def purge(self) -> int:
        """Drop all but the unacknowledged, and say how many that was."""
        finish_requeueing(self)
        count = self.unclaimed
        if self.delays is not None:
            self.delays.clear()
        for backlog in self._backlogs:
            self.forget_pending(backlog)
            backlog.purge()
        self.shard.discards["purged"] += count
        if self.router.tracer is not None:
            self.router.tracer.emptied(self, "purged", count)
        self.wake()
        return count

    def take(self, consumer: Consumer, count: int, cursor: Cursor | None = None) -> list[Delivery]:
        self.used()
        return super().take(consumer, count, cursor)

    def detach(self, consumer: Consumer) -> None:
        super().detach(consumer)
        self._subscribed = self._subscribed or consumer.deliver is not None
        if not self.consumers and not self.closed and not self.shard.closing:
            if self.definition.auto_delete and self._subscribed:
                self._queues.remove(self)
            else:
                self.used()

    def used(self) -> None:
        """Restart the timer after which an unused queue is deleted (`x-expires`)."""
        expires = self.policy.expires_ms
        if expires is not None:
            self._expiry_timer = self._expiry_timer or self.shard.timer(self._expire)
            self._expiry_timer.at(self.shard.clock.now() + expires)

    def close(self, error: BrokerError) -> None:
        super().close(error)
        self._backlogs = []
        if self._expiry_timer is not None:
            self._expiry_timer.close()

    def erase(self) -> None:
        backlogs = self._backlogs
        super().erase()
        for backlog in backlogs:
            backlog.log.delete()
        self.dispatched()

    def _expire(self) -> None:
        if not self.consumers and self.policy.expires_ms is not None:
            self._queues.remove(self)

    def _refuse(self, envelope: Envelope, options: SubscriptionOptions, durable: bool) -> int:
        if self.shard.refusal and (durable or not self._lowest.fits(envelope)):
            self._count_refused(envelope, "storage_full")
            return ROUTED | REFUSED
        if not self.is_full(envelope.size):
            return 0
        self._count_refused(envelope, "queue_full")
        if self.policy.overflow == REJECT_PUBLISH_DLX:
            self.dead_letters.send(self, Item(0, envelope, options), OVERFLOWED)
        return ROUTED | REFUSED

    def _count_refused(self, envelope: Envelope, reason: str) -> None:
        self.shard.discards[reason] += 1
        if self.router.tracer is not None:
            self.router.tracer.refused(self, envelope, reason)

    def _count(self, envelope: Envelope, backlog: Backlog) -> None:
        """Count a message that is about to take the next offset of a backlog."""
        if self.router.tracer is not None:
            self.router.tracer.routed(self, envelope, backlog.index, backlog.log.end)
        self.published += 1
        self.ready += 1
        self.ready_bytes += envelope.size

    def _enqueue(self, envelope: Envelope, options: SubscriptionOptions, durable: bool) -> None:
        backlog = self._lowest
        if envelope.props is not USUAL:
            backlog = self._backlog(min(envelope.props.priority, self.policy.max_priority))
        self._count(envelope, backlog)
        backlog.add(envelope, options, durable)
        if durable:
            return  # its commit starts the next pass
        if self.overflowing() or self._ttl == 0:
            self.dispatch()
        else:
            self.wake()

    def _backlog(self, priority: int) -> Backlog:
        backlog = self.backlog_from(priority)
        if backlog is None or backlog.index != priority:
            backlog = Backlog(self, priority, self.shard.open_log(self.id, priority, False))
            self._backlogs = sorted([*self._backlogs, backlog], key=lambda each: -each.index)
            self.cursors = cast("list[Cursor]", self._backlogs)
        return backlog
