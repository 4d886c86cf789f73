"""Decides which consumer gets which message, and when.

One run of `dispatch` is a *pass*. It hands ready messages round robin to the consumers that have
prefetch room, and dead-letters those at the head that have expired or are over a limit.
"""

from collections.abc import Callable
from typing import Final

from broker.access import Caller, Right
from broker.delivery import ack_state, sticky_redelivery
from broker.delivery.consumer import Acks, Consumer
from broker.delivery.cursor import Cursor
from broker.delivery.dead_letters import EXHAUSTED, EXPIRED, OVERFLOWED, DeadLetterRouter
from broker.delivery.delivery import Delivery, Stage
from broker.delivery.policy import EXCLUSIVE, Policy
from broker.delivery.settlement import Settlement
from broker.errors import BrokerError, Occupied, missing
from broker.memory import SHARED_BYTES
from broker.messages import Item
from broker.shard import Delays, Shard, keys
from broker.time import STRIDE, TURN_MS, TURN_STEPS

# Retries wait in memory. With this many waiting, nothing new is sent.
MAX_WAITING: Final = 100_000
# While unsettled bodies fill their share of memory, a queue that holds this much of them writes
# even its transient messages to the log, so that those can leave memory too.
SPILL_BYTES: Final = 64 * 1024


class Dispatcher(Settlement):
    """Cursors and the consumers who share them: the base of queues and of readers of topics."""

    def __init__(
        self,
        shard: Shard,
        dead_letters: DeadLetterRouter,
        kind: str,
        name: str,
        id: int,
        durable: bool,
    ) -> None:
        super().__init__(shard, dead_letters, kind, name, id, durable)
        self.consumers: list[Consumer] = []  # in round-robin order, or the single active first
        self.delivered = 0
        self.ordered = False  # nothing new is sent while a retry waits
        self.busy = False
        self.delays: Delays | None = None
        self._ranked = False
        self._turn = 0
        self._woken = False
        self._throttled = False
        self._output_bound = False

    def apply(self, policy: Policy) -> None:
        self.policy = policy
        self.single_active = policy.access == EXCLUSIVE
        self.ordered = self.single_active
        self._ack_timeout = policy.ack_timeout_ms or 0
        for cursor in self.cursors:
            cursor.head_evicted = False

    @property
    def delayed(self) -> int:
        return 0 if self.delays is None else self.delays.count

    def check_reader(self, client: Caller) -> None:
        self.require(client, Right.READ)

    def attach(self, consumer: Consumer) -> None:
        """Deliveries start in a later turn, or with the next publish."""
        if self.closed:
            raise missing(self.kind, self.name)
        self.check_reader(consumer.client)
        about = f"{self.kind} {self.name!r}"
        if self.consumers and (consumer.exclusive or self.consumers[0].exclusive):
            raise Occupied(f"{about} is in exclusive use", self.kind, self.name)
        limit = self.policy.max_consumers
        if limit is not None and len(self.consumers) >= limit:
            text = f"{about} has {limit} consumers, which is its max_consumers"
            raise Occupied(text, self.kind, self.name)
        if not self.consumers:  # earlier messages, even those not yet on disk, found no consumer
            for cursor in self.cursors:
                cursor.seen, cursor.first_page = cursor.log.end, True
        if self.single_active:  # it waits behind the active one, and those of no lower priority
            place = len(self.consumers)
            while place > 1 and self.consumers[place - 1].priority < consumer.priority:
                place -= 1
            self.consumers.insert(place, consumer)
        elif self._turn:  # its turn comes after everyone else's next one
            self.consumers.insert(self._turn, consumer)
            self._turn += 1
        else:
            self.consumers.append(consumer)
        self._ranked = self._ranked or consumer.priority != 0
        consumer.join(self)
        self.wake()

    def detach(self, consumer: Consumer) -> None:
        index = self.consumers.index(consumer)
        self.consumers.pop(index)
        if index < self._turn:
            self._turn -= 1
        consumer.leave()
        self.wake()

    def is_active(self, consumer: Consumer) -> bool:
        """False for one that stands by."""
        return (
            not self.single_active or consumer.dispatcher is None or consumer is self.consumers[0]
        )

    def watch(self, action: Callable[[], None]) -> None:
        """Run an action once, at the next sign that `take` might give something new."""
        self.watchers.append(action)

    def stalled(self) -> bool:
        """Whether there are messages that `take` cannot give yet, as until the store answers."""
        if self._output_bound and self.memory.output_full:
            return True
        if self.sticky and any(cursor.reading for cursor in self.cursors):
            return True
        return bool(self.requeueing) or any(cursor.stalled() for cursor in self.cursors)

    def take(self, consumer: Consumer, count: int, cursor: Cursor | None = None) -> list[Delivery]:
        """Acquire what is ready now, from one cursor or from all in order."""
        if self.closed or not self.is_active(consumer) or consumer.holds_too_much(self.unacked):
            return []
        now = self.shard.clock.now()
        taken = sticky_redelivery.take(self, consumer, count, cursor, now)
        for each in self.cursors if cursor is None else [cursor]:
            while len(taken) < count and not self._blocked():
                head = each.peek() or each.read_head()
                if head is None or self.too_large(head.size):
                    break
                each.pop(head)
                reason = self._death_reason(head, now)
                if reason:
                    self._dead_letter_ready(head, reason)
                else:
                    taken.append(self.acquire(head, consumer))
            if each.stalled():
                break
        if taken:
            self.wake()
        return taken

    def take_together(self, consumer: Consumer, count: int) -> list[Delivery]:
        """Acquire the messages for one response to a pulling consumer."""
        return self.take(consumer, count)

    def check_order(self, deliveries: list[Delivery]) -> None:
        """Raise `Conflict` if these may not be settled yet."""

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self.shard.clock.soon(self.dispatch)

    def wake_throttled(self) -> None:
        if not self._throttled:
            self._throttled = True
            self.throttle.defer(self._unthrottle)

    def dispatch(self) -> None:
        if self.busy:
            self.wake()
            return
        self._woken = False
        if self.closed:
            return
        self.busy = True
        try:
            now = self.shard.clock.now()
            if self.sticky:
                sticky_redelivery.deliver(self, now)
            self._notify()
            serving = not self._blocked()
            for cursor in self.cursors:
                if cursor.dying:
                    self.dead_letter_dying(cursor)
                self._dispatch_from(cursor, now, serving)
                serving = serving and not self.blocks_later(cursor)
            self.dispatched()
        finally:
            self.busy = False

    def blocks_later(self, cursor: Cursor) -> bool:
        """Whether the cursors after this one must wait for it."""
        return False

    def dispatched(self) -> None:
        """Called at the end of each pass."""

    def overflowing(self) -> bool:
        """Whether the head must be dropped to make room."""
        return False

    def spills(self) -> bool:
        """Whether a transient message must be written, so that its body can leave memory."""
        held, memory = self.unsettled.size, self.memory
        if not held or not memory.unsettled_full:
            return False
        return held > SPILL_BYTES or memory.unsettled.size > 2 * memory.unsettled_limit

    def too_large(self, size: int) -> bool:
        """Whether a message must wait for sockets to drain. If so, a pass follows."""
        if size < SHARED_BYTES or not self.memory.output_full:
            return False
        self._output_bound = True
        self.memory.when_output_drains(self._output_drained)
        return True

    def next_consumer(self) -> Consumer | None:
        """The consumer whose turn it is, among those with room and of the highest priority."""
        consumers = self.consumers
        count = len(consumers)
        if count == 1 or (count and self.single_active):
            return consumers[0] if consumers[0].room() > 0 else None
        best: Consumer | None = None
        turn = self._turn
        for step in range(count):
            consumer = consumers[(turn + step) % count]
            if (best is None or consumer.priority > best.priority) and consumer.room() > 0:
                best = consumer
                self._turn = (turn + step) % count + 1
                if not self._ranked:
                    break
        return best

    def acquire(self, delivery: Delivery, consumer: Consumer) -> Delivery:
        """Assign a ready message, already popped from its cursor, to a consumer."""
        self.uncount_ready(delivery)
        delivery.delivery_count += 1
        self.delivered += 1
        consumer.delivered += 1
        consumer.client.count_delivery(1, delivery.size)
        acks = consumer.acks
        if acks is Acks.NONE or (acks is Acks.BY_QOS and delivery.qos == 0):
            self.settle(delivery)
        else:
            self._await_ack(delivery, consumer)
        if self.router.tracer is not None:
            self.router.tracer.delivered(consumer.client, self, delivery)
        return delivery

    def _await_ack(self, delivery: Delivery, consumer: Consumer) -> None:
        delivery.stage = Stage.UNACKED
        delivery.consumer = consumer
        consumer.add_unacked(delivery)
        self.unacked += 1
        self._count_unsettled(delivery)
        if delivery.stored:
            delivery.cursor.ack_state.record(delivery)
        if self._ack_timeout or consumer.ack_timeout_ms:
            self.renew(delivery)

    def deliver_to(self, delivery: Delivery, consumer: Consumer) -> None:
        self.acquire(delivery, consumer)
        try:
            if consumer.deliver is not None:
                consumer.deliver(delivery)
        except Exception:  # the publisher and the other consumers are not to blame
            consumer.fail()
        self.page_out(delivery)

    def open_delays(self) -> Delays:
        if self.delays is None:
            self.delays = Delays(self.shard, self.id, self.durable, self.release)
        return self.delays

    def release(self, item: Item, index: int) -> None:
        """Called when a message's `x-delay` is over."""

    def close(self, error: BrokerError) -> None:
        """Stop for good, writing nothing."""
        self.closed = True
        self.unsettled.detach()
        self.memory.forget(self._output_drained)
        for consumer in list(self.consumers):
            consumer.dismiss(error)
        for cursor in self.cursors:
            cursor.close()
        if self.delays is not None:
            self.delays.close()
        if self._deadlines is not None:
            self._deadlines.close()
        self.cursors, self.delays, self._deadlines, self.sticky = [], None, None, []
        self._notify()

    def erase(self) -> None:
        """Close, and delete the stored progress."""
        for cursor in self.cursors:
            self.abandon_dying(cursor)
        if self.delays is not None:
            self.delays.erase()
        if self.durable:
            self.shard.journal.erase(keys.under(ack_state.KIND, self.id))
        self.close(missing(self.kind, self.name))

    def _notify(self) -> None:
        if self.watchers:
            watchers, self.watchers = self.watchers, []
            for action in watchers:
                action()

    def _blocked(self) -> bool:
        if self.requeueing:
            return True
        if self.ordered:
            return self.waiting > 0 or bool(self.sticky)
        return self.waiting >= MAX_WAITING

    def _dispatch_from(self, cursor: Cursor, now: int, serving: bool) -> None:
        """Deliver or dead-letter each head. A new one, even with TTL 0, is offered once first."""
        for count in range(1, TURN_STEPS + 1):
            delivery = cursor.peek()
            if delivery is None and cursor.head_unread() and self._needs_head(cursor, now):
                delivery = cursor.read_head()
            if delivery is None:
                break
            reason = self._death_reason(delivery, now)
            spared = not reason or (delivery.offset >= cursor.seen and not delivery.delivery_count)
            servable = serving and spared and not (self.consumers and self.too_large(delivery.size))
            consumer = self.next_consumer() if servable else None
            if consumer is not None:
                cursor.pop(delivery)
                self.deliver_to(delivery, consumer)
            elif (reason or delivery.step) and not self.throttle.open:
                self.wake_throttled()
                return
            elif reason:
                cursor.pop(delivery)
                self._dead_letter_ready(delivery, reason)
            elif not (delivery.step and self._drop_behind_head(cursor)):
                self.watch_expiry(self.expiry(delivery), now)
                if not self.consumers and self.memory.cache_full and not self.overflowing():
                    cursor.shrink()
                break
            if count % STRIDE == 0 and self._pass_is_over(count, now):
                self.wake()
                return
        log = cursor.log
        cursor.seen = max(cursor.seen, log.high_watermark if log.writing else log.end)

    def _pass_is_over(self, count: int, began: int) -> bool:
        return count == TURN_STEPS or self.shard.clock.now() - began >= TURN_MS

    def _needs_head(self, cursor: Cursor, now: int) -> bool:
        """Whether to read the next message. If it is left until it may expire, a pass follows."""
        expiry, limit = cursor.earliest_expiry(), self.policy.max_redeliveries
        if 0 < expiry <= now or self.overflowing():
            return True
        if limit is not None and cursor.returned and cursor.returned[0][1].delivery_count > limit:
            return True
        self.watch_expiry(expiry, now)
        if self.consumers and not (self.memory.cache_full or self.shard.pager.crowded):
            return not cursor.head_evicted or self.has_room()
        return self.has_room()

    def has_room(self) -> bool:
        return any(consumer.room() > 0 for consumer in self.consumers)

    def _output_drained(self) -> None:
        self._output_bound = False
        self.wake()

    def _unthrottle(self) -> None:
        self._throttled = False
        self.dispatch()

    def _drop_behind_head(self, cursor: Cursor) -> bool:
        """Make room behind a head that cannot be dropped. False if there is no need, or no way."""
        if not self.overflowing():
            return False
        if not cursor.ahead:
            cursor.refill()
        delivery = cursor.peek_fresh()
        if delivery is not None:
            cursor.pop(delivery)
            self._dead_letter_ready(delivery, OVERFLOWED)
        return delivery is not None

    def _death_reason(self, delivery: Delivery, now: int) -> str:
        """Why the message at the head must be dead-lettered, or "" if it need not be."""
        if delivery.step:
            return ""  # an MQTT handshake is under way, and must be finished
        if 0 < self.expiry(delivery) <= now:
            return EXPIRED
        if self.overflowing():
            return OVERFLOWED
        if delivery.delivery_count:
            limit = self.policy.max_redeliveries
            if limit is not None and delivery.delivery_count > limit:
                return EXHAUSTED
        return ""

    def _dead_letter_ready(self, delivery: Delivery, reason: str) -> None:
        self.uncount_ready(delivery)
        self.dead_letter(delivery, reason)
