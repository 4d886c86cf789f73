"""The rules of delivery: who gets a message, and what an ack, a NACK or silence does to it."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappush
from typing import TYPE_CHECKING, Final

from broker import keys
from broker.access.user import Right
from broker.clock import TURN_MS
from broker.delivery import dead_letters, ledger, promises
from broker.delivery.consumer import Acks, Consumer
from broker.delivery.cursor import Cursor
from broker.delivery.dead_letters import EXHAUSTED, EXPIRED, OVERFLOWED, REJECTED, kill
from broker.delivery.deadlines import Deadlines
from broker.delivery.delays import Delays
from broker.delivery.lease import UNREAD, Lease, Stage
from broker.delivery.policy import EXCLUSIVE, Policy
from broker.envelope import Envelope, Item
from broker.errors import BrokerError, Occupied, missing
from broker.routing.destination import Destination
from broker.tally import SHARED_BYTES, Tally

if TYPE_CHECKING:
    from broker.client import Client
    from broker.namespace import Namespace

# One pass handles this many messages at most, so that other clients get their turn.
PASS_MESSAGES: Final = 4096
# After every so many it sees whether its time is up.
STRIDE_MESSAGES: Final = 128
# Retries wait in memory. With this many waiting, nothing new is sent.
MAX_WAITING: Final = 100_000
# While unsettled bodies fill their share of memory, a source that holds this much of them writes
# even its transient messages to the log, so that those can leave memory too.
SPILL_BYTES: Final = 64 * 1024


class Source(Destination):
    """Cursors and the consumers who share them: the base of queues and of readers of topics."""

    def __init__(self, space: Namespace, kind: str, name: str, id: int, durable: bool) -> None:
        super().__init__(kind, name, id, durable)
        self.space = space
        self.memory = space.memory
        self.throttle = space.throttle
        self.unsettled = Tally(space.memory.unsettled)  # held, returned, waiting or dying
        self.author = ""  # the user whose rights its dead letters travel under
        self.policy = Policy()
        self.cursors: list[Cursor] = []
        self.consumers: list[Consumer] = []  # in order of turns; if exclusive, the active first
        self.ready = 0  # a reader of a topic counts only those that it has read so far
        self.ready_bytes = 0
        self.unacked = 0
        self.delivered = 0
        self.waiting = 0  # for a retry
        self.returning: dict[Lease, None] = {}  # on their way back from a consumer that has left
        self.closed = False
        self.exclusive = False
        self.ordered = False  # nothing new is sent while a retry waits
        self.retries = True  # whether a NACKed message comes again
        self.busy = False
        self.delays: Delays | None = None
        self.promised: list[Lease] = []  # retries that are kept for the consumer that NACKed
        self.watchers: list[Callable[[], None]] = []
        self._ack_timeout = 0
        self._ranked = False
        self._turn = 0
        self._woken = False
        self._throttled = False
        self._output_bound = False
        self._deadlines: Deadlines | None = None

    def apply(self, policy: Policy) -> None:
        self.policy = policy
        self.exclusive = policy.access == EXCLUSIVE
        self.ordered = self.exclusive
        self._ack_timeout = policy.ack_timeout_ms or 0
        for cursor in self.cursors:
            cursor.resting = False

    @property
    def delayed(self) -> int:
        return 0 if self.delays is None else self.delays.count

    @property
    def dying(self) -> int:
        return sum([len(cursor.dying) for cursor in self.cursors])

    def check_reader(self, client: Client) -> None:
        self.require(client, Right.READ)

    def attach(self, consumer: Consumer) -> None:
        """Deliveries start in a later turn, or with the next publish."""
        if self.closed:
            raise missing(self.kind, self.name)
        self.check_reader(consumer.client)
        about = f"{self.kind} {self.name!r}"
        if self.consumers and (consumer.sole or self.consumers[0].sole):
            raise Occupied(f"{about} is in exclusive use", self.kind, self.name)
        limit = self.policy.max_consumers
        if limit is not None and len(self.consumers) >= limit:
            text = f"{about} has {limit} consumers, which is its max_consumers"
            raise Occupied(text, self.kind, self.name)
        if not self.consumers:  # what came before it, even if not yet on disk, found no one
            for cursor in self.cursors:
                cursor.seen, cursor.first_page = cursor.log.end, True
        if self.exclusive:  # it stands by behind the active one and those of no lower priority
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
        return not self.exclusive or consumer.source is None or consumer is self.consumers[0]

    def watch(self, action: Callable[[], None]) -> None:
        """Run an action once, at the next sign that `take` might give something new."""
        self.watchers.append(action)

    def stalled(self) -> bool:
        """Whether there are messages that `take` cannot give yet, as until the store answers."""
        if self._output_bound and self.memory.output_full:
            return True
        if self.promised and any(cursor.reading for cursor in self.cursors):
            return True
        return bool(self.returning) or any(cursor.stalled() for cursor in self.cursors)

    def take(self, consumer: Consumer, count: int, cursor: Cursor | None = None) -> list[Lease]:
        """Lease what is ready now, from one cursor or from all in order."""
        if self.closed or not self.is_active(consumer) or consumer.hoards(self.unacked):
            return []
        now = self.space.clock.now()
        taken = promises.take(self, consumer, count, cursor, now)
        for each in self.cursors if cursor is None else [cursor]:
            while len(taken) < count and not self._holding_back():
                head = each.peek() or each.read_head()
                if head is None or self.too_large(head.size):
                    break
                each.pop(head)
                fate = self._fate(head, now)
                if fate:
                    self._kill(head, fate)
                else:
                    taken.append(self.lend(head, consumer))
            if each.stalled():
                break
        if taken:
            self.wake()
        return taken

    def take_together(self, consumer: Consumer, count: int) -> list[Lease]:
        """Lease what one answer to a pulling consumer may hold."""
        return self.take(consumer, count)

    def check_order(self, leases: list[Lease]) -> None:
        """Raise `Conflict` if these may not be settled yet."""

    def wake(self) -> None:
        """Dispatch after this turn, once however often it is asked."""
        if not self._woken:
            self._woken = True
            self.space.clock.soon(self.dispatch)

    def wake_throttled(self) -> None:
        """Dispatch once the throttle lets more dead letters through."""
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
            now = self.space.clock.now()
            if self.promised:
                promises.deliver(self, now)
            self._notify()
            serving = not self._holding_back()
            for cursor in self.cursors:
                if cursor.dying:
                    dead_letters.bury_dying(self, cursor)
                self._serve(cursor, now, serving)
                serving = serving and not self.blocks_later(cursor)
            self.dispatched()
        finally:
            self.busy = False

    def blocks_later(self, cursor: Cursor) -> bool:
        """Whether the cursors after this one must wait for it."""
        return False

    def dispatched(self) -> None:
        """A pass is over."""

    def expiry(self, lease: Lease) -> int:
        """When a message dies of age, or 0. One in a topic stays for the topic's retention."""
        return 0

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

    def pick(self) -> Consumer | None:
        """The consumer whose turn it is, among those with room and of the highest priority."""
        consumers = self.consumers
        count = len(consumers)
        if count == 1 or (count and self.exclusive):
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

    def lend(self, lease: Lease, consumer: Consumer) -> Lease:
        """Put a ready message, already out of its cursor, in a consumer's hands."""
        self.unready(lease)
        lease.deliveries += 1
        self.delivered += 1
        consumer.delivered += 1
        consumer.client.count_delivery(1, lease.size)
        acks = consumer.acks
        if acks is Acks.NONE or (acks is Acks.BY_QOS and lease.qos == 0):
            self.settle(lease)
            return lease
        lease.stage = Stage.HELD
        lease.consumer = consumer
        consumer.hold(lease)
        self.unacked += 1
        self._count_unsettled(lease)
        if lease.stored:
            lease.cursor.ledger.record(lease)
        if self._ack_timeout or consumer.ack_timeout_ms:
            self.renew(lease)
        return lease

    def hand(self, lease: Lease, consumer: Consumer) -> None:
        self.lend(lease, consumer)
        try:
            if consumer.deliver is not None:
                consumer.deliver(lease)
        except Exception:  # the publisher and the other consumers are not to blame
            consumer.fail()
        self.page_out(lease)

    def page_out(self, lease: Lease) -> None:
        """If unsettled bodies fill their share of memory, let go of one that can be read again."""
        if lease.counted and lease.stored and self.memory.unsettled_full:
            self.page_in(lease, UNREAD)

    def page_in(self, lease: Lease, envelope: Envelope) -> None:
        self.unsettled.remove(lease.envelope.data)
        lease.envelope = envelope
        self.unsettled.add(envelope.data, envelope)

    def unready(self, lease: Lease) -> None:
        self.ready -= 1
        self.ready_bytes -= lease.size

    def settle(self, lease: Lease) -> None:
        lease.stage = Stage.ENDED
        if lease.counted:
            lease.counted = False
            self.unsettled.remove(lease.envelope.data)
        if lease.stored:
            lease.cursor.ledger.settle(lease.offset)

    def ack(self, lease: Lease) -> bool:
        if not self._take_back(lease):
            return False
        self.settle(lease)
        if lease.due:
            lease.drop_large_body()
        return True

    def reject(self, lease: Lease) -> bool:
        if not self._take_back(lease):
            return False
        kill(self, lease, REJECTED)
        return True

    def retry(self, lease: Lease, delay_ms: int, nacked: bool) -> bool:
        consumer, policy = lease.consumer, self.policy
        if not self._take_back(lease):
            return False
        if nacked and not self.retries:
            self.settle(lease)
        elif policy.max_redeliveries is not None and lease.deliveries > policy.max_redeliveries:
            kill(self, lease, EXHAUSTED)
        else:
            again = lease.successor()
            if nacked and policy.redeliver_to == "same" and not self.exclusive:
                again.consumer = consumer
            if delay_ms < 0:
                delay_ms = policy.retry_delay(lease.deliveries)
            due = self.space.clock.now() + delay_ms if delay_ms else 0
            self.put_aside(again, min(due, self.expiry(again) or due))
        return True

    def undo(self, lease: Lease) -> None:
        """Put back a lease that no client has seen. It does not count as a delivery."""
        if self._take_back(lease):
            again = lease.successor()
            again.deliveries -= 1
            self.put_aside(again, 0)

    def renew(self, lease: Lease) -> bool:
        consumer = lease.consumer
        if consumer is None or not lease.held:
            return False
        timeout = self._ack_timeout or consumer.ack_timeout_ms
        if timeout:
            self._times().add(lease, self.space.clock.now() + timeout, self.unacked + self.waiting)
        return True

    def requeue(self, lease: Lease, due: int) -> None:
        """Make a message ready in its old place, now or at a `due` time, unless it is dying."""
        self._count_unsettled(lease)
        if lease.note < 0:
            lease.stage = Stage.DYING
            heappush(lease.cursor.dying, (lease.offset, lease))
            self.wake()
            return
        if due:
            lease.stage = Stage.WAITING
            self.waiting += 1
            self._times().add(lease, due, self.unacked + self.waiting)
            return
        lease.stage = Stage.READY
        self.ready += 1
        self.ready_bytes += lease.size
        if lease.consumer is None:
            lease.cursor.put_back(lease)
        else:
            self.promised.append(lease)
        self.wake()

    def put_aside(self, lease: Lease, due: int) -> None:
        """As `requeue`, and store that."""
        self.requeue(lease, due)
        if lease.stored:
            lease.cursor.ledger.record(lease)
            self.page_out(lease)
            if lease.durable:
                self.space.journal.hurry()

    def watch_expiry(self, expiry: int, now: int) -> None:
        """Have a pass follow when a ready message expires."""
        if expiry > now:
            self._times().ring_by(expiry)

    def held_back(self) -> Delays:
        if self.delays is None:
            self.delays = Delays(self.space, self.id, self.durable, self.release)
        return self.delays

    def place_of(self, item: Item) -> tuple[str, int, int] | None:
        """Where in a topic a message lies, if it is from one."""
        return None

    def release(self, item: Item, index: int) -> None:
        """A message has served its `x-delay`."""

    def forget_pending(self, cursor: Cursor) -> None:
        """Settle a cursor's retries that wait for their time or their consumer."""
        promises.forget(self, cursor)
        for lease in self._times().waiting():
            if lease.cursor is cursor:
                self.waiting -= 1
                self.settle(lease)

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
        self.cursors, self.delays, self._deadlines, self.promised = [], None, None, []
        self._notify()

    def erase(self) -> None:
        """Close, and delete the stored progress."""
        for cursor in self.cursors:
            dead_letters.abandon_dying(self, cursor)
        if self.delays is not None:
            self.delays.erase()
        if self.durable:
            self.space.journal.erase(keys.under(ledger.KIND, self.id))
        self.close(missing(self.kind, self.name))

    def _notify(self) -> None:
        if self.watchers:
            watchers, self.watchers = self.watchers, []
            for action in watchers:
                action()

    def _holding_back(self) -> bool:
        if self.returning:
            return True
        if self.ordered:
            return self.waiting > 0 or bool(self.promised)
        return self.waiting >= MAX_WAITING

    def _serve(self, cursor: Cursor, now: int, serving: bool) -> None:
        """Deliver and bury from the head. A doomed newcomer still goes to a consumer with room."""
        for count in range(1, PASS_MESSAGES + 1):
            lease = cursor.peek()
            if lease is None and cursor.head_unread() and self._needs_head(cursor, now):
                lease = cursor.read_head()
            if lease is None:
                break
            fate = self._fate(lease, now)
            spared = not fate or (lease.offset >= cursor.seen and not lease.deliveries)
            servable = serving and spared and not (self.consumers and self.too_large(lease.size))
            consumer = self.pick() if servable else None
            if consumer is not None:
                cursor.pop(lease)
                self.hand(lease, consumer)
            elif (fate or lease.note) and not self.throttle.open:
                self.wake_throttled()
                return
            elif fate:
                cursor.pop(lease)
                self._kill(lease, fate)
            elif not (lease.note and self._shed(cursor)):
                self.watch_expiry(self.expiry(lease), now)
                if not self.consumers and self.memory.cache_full and not self.overflowing():
                    cursor.shrink()
                break
            if count % STRIDE_MESSAGES == 0 and self._pass_is_over(count, now):
                self.wake()
                return
        log = cursor.log
        cursor.seen = max(cursor.seen, log.visible if log.writing else log.end)

    def _pass_is_over(self, count: int, began: int) -> bool:
        return count == PASS_MESSAGES or self.space.clock.now() - began >= TURN_MS

    def _needs_head(self, cursor: Cursor, now: int) -> bool:
        """Whether to read the next message. If it is left until it may expire, a pass follows."""
        expiry, limit = cursor.earliest_expiry(), self.policy.max_redeliveries
        if 0 < expiry <= now or self.overflowing():
            return True
        if limit is not None and cursor.returned and cursor.returned[0][1].deliveries > limit:
            return True
        self.watch_expiry(expiry, now)
        if self.consumers and not (self.memory.cache_full or self.space.pager.crowded):
            return not cursor.resting or self._has_room()
        return self._has_room()

    def _has_room(self) -> bool:
        return any(consumer.room() > 0 for consumer in self.consumers)

    def _output_drained(self) -> None:
        self._output_bound = False
        self.wake()

    def _unthrottle(self) -> None:
        self._throttled = False
        self.dispatch()

    def _count_unsettled(self, lease: Lease) -> None:
        if not lease.counted:
            lease.counted = True
            self.unsettled.add(lease.envelope.data, lease.envelope)

    def _shed(self, cursor: Cursor) -> bool:
        """Make room behind a head that cannot be dropped. False if there is no need, or no way."""
        if not self.overflowing():
            return False
        if not cursor.ahead:
            cursor.refill()
        lease = cursor.peek_fresh()
        if lease is not None:
            cursor.pop(lease)
            self._kill(lease, OVERFLOWED)
        return lease is not None

    def _fate(self, lease: Lease, now: int) -> str:
        """Why the message at the head must die, if it must."""
        if lease.note:
            return ""  # an exchange with its consumer is under way, and must be finished
        if 0 < self.expiry(lease) <= now:
            return EXPIRED
        if self.overflowing():
            return OVERFLOWED
        if lease.deliveries:
            limit = self.policy.max_redeliveries
            if limit is not None and lease.deliveries > limit:
                return EXHAUSTED
        return ""

    def _kill(self, lease: Lease, reason: str) -> None:
        self.unready(lease)
        kill(self, lease, reason)

    def _take_back(self, lease: Lease) -> bool:
        consumer = lease.consumer
        if lease.stage is not Stage.HELD or consumer is None:
            return False
        lease.stage = Stage.ENDED
        consumer.let_go(lease)
        self.unacked -= 1
        if self.ready or self.watchers:
            self.wake()
        return not self.closed

    def _times(self) -> Deadlines:
        if self._deadlines is None:
            self._deadlines = Deadlines(self.space.clock, self._lapse)
        return self._deadlines

    def _lapse(self, leases: list[Lease]) -> None:
        for lease in leases:
            if lease.held:
                lease.give_back()
            elif lease.stage is Stage.WAITING:
                self.waiting -= 1
                self.requeue(lease, 0)
        self.dispatch()
