"""What an ack, a NACK, a timeout or a consumer's departure does to a delivered message."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Final

from broker.delivery import sticky_redelivery
from broker.delivery.dead_letters import EXHAUSTED, EXPIRED, OVERFLOWED, REJECTED, DeadLetterRouter
from broker.delivery.deadlines import Deadlines
from broker.delivery.delivery import UNREAD, Delivery, Stage
from broker.delivery.policy import Policy
from broker.memory import Tally
from broker.messages import Envelope, Item
from broker.routing import Destination
from broker.shard import Shard
from broker.time import TURN_RECORDS

if TYPE_CHECKING:
    from broker.delivery.cursor import Cursor

# A dying message's `step` is minus its reason's position here, from 1. These numbers are stored.
_REASONS: Final = (REJECTED, EXPIRED, OVERFLOWED, EXHAUSTED)


class Settlement(Destination):
    """The half of a dispatcher that keeps messages from their delivery until they are settled."""

    def __init__(
        self,
        shard: Shard,
        dead_letters: DeadLetterRouter,
        kind: str,
        name: str,
        id: int,
        durable: bool,
    ) -> None:
        super().__init__(kind, name, id, durable)
        self.shard = shard
        self.dead_letters = dead_letters
        self.router = dead_letters.router
        self.memory = shard.memory
        self.throttle = shard.throttle
        self.unsettled = Tally(shard.memory.unsettled)  # unacked, requeued, waiting or dying
        self.owner = ""  # the user whose permissions apply to its dead letters
        self.policy_owner: str | None = None  # takes the owner's place, if a policy routes them
        self.policy = Policy()
        self.cursors: list[Cursor] = []
        self.ready = 0  # a reader of a topic counts only those that it has read so far
        self.ready_bytes = 0
        self.unacked = 0
        self.waiting = 0  # for a retry
        self.requeueing: dict[Delivery, None] = {}  # a departed consumer's, not yet requeued
        self.closed = False
        self.single_active = False  # one consumer is active, and the others stand by
        self.retries = True  # whether a NACKed message comes again
        self.sticky: list[Delivery] = []  # retries that are kept for the consumer that NACKed
        self.watchers: list[Callable[[], None]] = []
        self._ack_timeout = 0
        self._deadlines: Deadlines[Delivery] | None = None

    def wake(self) -> None:
        """Dispatch after this turn."""

    def wake_throttled(self) -> None:
        """Dispatch once the throttle lets more dead letters through."""

    def dispatch(self) -> None:
        """Give consumers what they have room for."""

    @property
    def dying(self) -> int:
        return sum([len(cursor.dying) for cursor in self.cursors])

    def page_out(self, delivery: Delivery) -> None:
        """If unsettled bodies fill their share of memory, let go of one that can be read again."""
        if delivery.counted and delivery.stored and self.memory.unsettled_full:
            self.page_in(delivery, UNREAD)

    def page_in(self, delivery: Delivery, envelope: Envelope) -> None:
        self.unsettled.remove(delivery.envelope.data)
        delivery.envelope = envelope
        self.unsettled.add(envelope.data, envelope)

    def uncount_ready(self, delivery: Delivery) -> None:
        self.ready -= 1
        self.ready_bytes -= delivery.size

    def settle(self, delivery: Delivery) -> None:
        delivery.stage = Stage.ENDED
        if delivery.counted:
            delivery.counted = False
            self.unsettled.remove(delivery.envelope.data)
        if delivery.stored:
            delivery.cursor.ack_state.settle(delivery.offset)

    def ack(self, delivery: Delivery) -> bool:
        if not self._end_delivery(delivery):
            return False
        self.settle(delivery)
        if self.router.tracer is not None:
            self.router.tracer.acked(self, delivery)
        if delivery.due:
            delivery.drop_large_body()
        return True

    def reject(self, delivery: Delivery) -> bool:
        if not self._end_delivery(delivery):
            return False
        self.dead_letter(delivery, REJECTED)
        return True

    def retry(self, delivery: Delivery, delay_ms: int, nacked: bool) -> bool:
        consumer, policy, limit = delivery.consumer, self.policy, self.policy.max_redeliveries
        if not self._end_delivery(delivery):
            return False
        tracer = self.router.tracer
        if nacked and not self.retries:
            self.settle(delivery)
            if tracer is not None:
                tracer.discarded(self, delivery, "no_retries", "")
        elif limit is not None and delivery.delivery_count > limit:
            self.dead_letter(delivery, EXHAUSTED)
        else:
            if delay_ms < 0:
                delay_ms = policy.retry_delay(delivery.delivery_count)
            if tracer is not None:
                tracer.retried(self, delivery, nacked, delay_ms)
            again = delivery.successor()
            if nacked and policy.redeliver_to == "same" and not self.single_active:
                again.consumer = consumer
            due = self.shard.clock.now() + delay_ms if delay_ms else 0
            self.requeue_and_store(again, min(due, self.expiry(again) or due))
        return True

    def undo(self, delivery: Delivery) -> None:
        """Requeue a delivery that no client has seen. It does not count as a delivery."""
        if self._end_delivery(delivery):
            again = delivery.successor()
            again.delivery_count -= 1
            self.requeue_and_store(again, 0)

    def renew(self, delivery: Delivery) -> bool:
        consumer = delivery.consumer
        if consumer is None or not delivery.held:
            return False
        timeout = self._ack_timeout or consumer.ack_timeout_ms
        if timeout:
            self._set_deadline(delivery, self.shard.clock.now() + timeout)
        return True

    def requeue(self, delivery: Delivery, due: int) -> None:
        """Make a message ready in its old place, now or at a `due` time, unless it is dying."""
        self._count_unsettled(delivery)
        if delivery.step < 0:
            delivery.stage = Stage.DYING
            heappush(delivery.cursor.dying, (delivery.offset, delivery))
            self.wake()
            return
        if due:
            delivery.stage = Stage.WAITING
            self.waiting += 1
            self._set_deadline(delivery, due)
            return
        delivery.stage = Stage.READY
        self.ready += 1
        self.ready_bytes += delivery.size
        if delivery.consumer is None:
            delivery.cursor.put_back(delivery)
        else:
            self.sticky.append(delivery)
        self.wake()

    def requeue_and_store(self, delivery: Delivery, due: int) -> None:
        """As `requeue`, and store that."""
        self.requeue(delivery, due)
        if delivery.stored:
            delivery.cursor.ack_state.record(delivery)
            self.page_out(delivery)
            if delivery.durable:
                self.shard.journal.hurry()

    def watch_expiry(self, expiry: int, now: int) -> None:
        """Have a pass follow when a ready message expires."""
        if expiry > now:
            self._open_deadlines().wake_by(expiry)

    def forget_pending(self, cursor: Cursor) -> None:
        """Settle a cursor's retries that wait for their time or their consumer."""
        sticky_redelivery.forget(self, cursor)
        for delivery in self._open_deadlines().items():
            if delivery.stage is Stage.WAITING and delivery.cursor is cursor:
                self.waiting -= 1
                self.settle(delivery)

    def expiry(self, delivery: Delivery) -> int:
        """When a message dies of age, or 0. One in a topic stays for the topic's retention."""
        return 0

    def place_of(self, item: Item) -> tuple[str, int, int] | None:
        """Where in a topic a message lies, if it is from one."""
        return None

    def _count_unsettled(self, delivery: Delivery) -> None:
        if not delivery.counted:
            delivery.counted = True
            self.unsettled.add(delivery.envelope.data, delivery.envelope)

    def _end_delivery(self, delivery: Delivery) -> bool:
        consumer = delivery.consumer
        if delivery.stage is not Stage.UNACKED or consumer is None:
            return False
        delivery.stage = Stage.ENDED
        consumer.remove_unacked(delivery)
        self.unacked -= 1
        if self.ready or self.watchers:
            self.wake()
        return not self.closed

    def _open_deadlines(self) -> Deadlines[Delivery]:
        if self._deadlines is None:
            self._deadlines = Deadlines(self.shard, _is_current, self._time_out)
        return self._deadlines

    def _time_out(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            if delivery.held:
                delivery.give_back()
            elif delivery.stage is Stage.WAITING:
                self.waiting -= 1
                self.requeue(delivery, 0)
        self.dispatch()

    def dead_letter(self, delivery: Delivery, reason: str) -> None:
        """Settle and dead-letter a message that is neither ready nor unacknowledged.

        If its body has left memory, or the throttle is shut, `dead_letter_dying` does it later.
        """
        policy = self.policy
        kept = policy.dead_letter_exchange is not None or policy.dead_message_queue is not None
        unread = delivery.envelope is UNREAD
        if kept and (unread or delivery.cursor.dying or not self.throttle.open):
            dying = delivery.successor()
            dying.step = -1 - _REASONS.index(reason)
            self.requeue_and_store(dying, 0)
        else:
            self.settle(delivery)
            self.dead_letters.send(self, delivery, reason, delivery.delivery_count)

    def dead_letter_dying(self, cursor: Cursor) -> None:
        """Finish what `dead_letter` has put off. A pass follows if some must still wait."""
        while cursor.dying:
            offset, delivery = cursor.dying[0]
            if not self.throttle.open:
                self.wake_throttled()
                return
            if delivery.envelope is not UNREAD:
                self._dead_letter_first(cursor)
                continue
            cursor.read_again(offset)
            if cursor.reading:
                return

    def abandon_dying(self, cursor: Cursor) -> None:
        """Before a reset or a deletion: dead-letter those in memory, and discard the others."""
        while cursor.dying:
            if cursor.dying[0][1].envelope is UNREAD:
                delivery = heappop(cursor.dying)[1]
                self.settle(delivery)
                self.shard.discards[_REASONS[-1 - delivery.step]] += 1
            else:
                self._dead_letter_first(cursor)

    def _dead_letter_first(self, cursor: Cursor) -> None:
        delivery = heappop(cursor.dying)[1]
        self.settle(delivery)
        reason = _REASONS[-1 - delivery.step]
        self.dead_letters.send(self, delivery, reason, delivery.delivery_count)

    def _set_deadline(self, delivery: Delivery, due: int) -> None:
        delivery.due = due
        self._open_deadlines().add(delivery, due, self.unacked + self.waiting)


def _is_current(due: int, delivery: Delivery) -> bool:
    return delivery.due == due and (
        delivery.stage is Stage.UNACKED or delivery.stage is Stage.WAITING
    )


def requeue_all(held: Iterable[Delivery]) -> None:
    """Requeue a departed consumer's deliveries. With no prefetch, that can take many turns.

    A dispatcher sends nothing until all of its own are back, so they keep their order.
    """
    deliveries = deque([delivery for delivery in held if delivery.held])
    for delivery in deliveries:
        delivery.cursor.dispatcher.requeueing[delivery] = None
    _requeue_some(deliveries)


def finish_requeueing(dispatcher: Settlement) -> None:
    """Requeue the rest of one dispatcher's at once, for a purge or other change to them all."""
    for delivery in list(dispatcher.requeueing):
        _requeue_one(delivery)


def _requeue_some(deliveries: deque[Delivery]) -> None:
    for _ in range(min(len(deliveries), TURN_RECORDS)):
        _requeue_one(deliveries.popleft())
    if deliveries:
        deliveries[0].cursor.dispatcher.shard.journal.soon(lambda: _requeue_some(deliveries))


def _requeue_one(delivery: Delivery) -> None:
    dispatcher = delivery.cursor.dispatcher
    dispatcher.requeueing.pop(delivery, None)
    if not dispatcher.requeueing:
        dispatcher.requeueing.clear()  # which frees a table that may have grown to megabytes
    delivery.give_back()
    dispatcher.wake()
