"""Moves dead messages back to the queue or the shared group that they died in."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Final, NamedTuple

from msgspec.structs import replace

from broker.access import Caller, Right
from broker.delivery import Consumer, Delivery, Receive
from broker.errors import BrokerError, Denied, Invalid, Locked
from broker.messages import PLAIN, Death, Envelope
from broker.queues.outcomes import has_room
from broker.queues.queue import Queue
from broker.queues.registry import Queues
from broker.time import TURN_RECORDS

# So many are moved in one commit.
STEP: Final = 500
# Those that cannot be moved are held until the end, so the run stops at so many.
MAX_LEFT: Final = 100_000

# Why a message stays.
NOT_DEAD: Final = "not_dead"
FULL: Final = "full"
GONE: Final = "gone"  # its queue, its group, or its place in the group's topic
FORBIDDEN: Final = "forbidden"


class Redriven(NamedTuple):
    moved: int
    left: Counter[str]  # those that were passed over, by reason


class Redrive:
    """Moves `limit` messages at most, and none that arrive meanwhile. `to` overrides origins."""

    def __init__(
        self,
        client: Caller,
        queues: Queues,
        to_group: Callable[[Caller, Envelope, Death], bool],
        queue: Queue,
        to: Queue | None,
        limit: int | None,
        done: Callable[[Redriven], None],
    ) -> None:
        queue.check_reader(client)
        if to is not None:
            to.require(client, Right.SEND)
        if to is queue:
            raise Invalid(f"queue {queue.name!r} cannot be redriven to itself", "setting", "to")
        self._client = client
        self._queues = queues
        self._to_group = to_group
        self._queue = queue
        self._to = to
        self._unseen = queue.available
        self._limit = queue.available if limit is None else limit
        self._done = done
        self._consumer = Consumer(client, "redrive")
        self._moved = 0
        self._left = Counter[str]()

    def start(self) -> None:
        wanted, held = self._limit - self._moved, len(self._consumer.deliveries)
        if wanted and self._unseen and held < MAX_LEFT:
            # The more it has had to pass over, the further ahead it looks.
            count = min(STEP, self._unseen, max(wanted, held))
            Receive(self._queue, self._consumer, count, self._move).start()
        else:
            self._finish()

    def _move(self, deliveries: list[Delivery]) -> None:
        self._unseen = self._unseen - len(deliveries) if deliveries else 0
        for delivery in deliveries:
            if self._moved < self._limit and delivery.held:
                if reason := self._try(delivery.envelope):
                    self._left[reason] += 1
                else:
                    self._moved += delivery.ack()
            delivery.sent()
        journal = self._queue.shard.journal
        journal.when_durable(lambda: journal.soon(self.start))

    def _try(self, dead: Envelope) -> str:
        """Send a message on, or return why it stays."""
        if not dead.props.dead_in(self._queue.name):
            return NOT_DEAD
        now, props = self._queue.shard.clock.now(), replace(dead.props, redriven=True)
        try:
            return self._send(dead.resent(now, dead.address, props), props.deaths[0])
        except (Denied, Locked):
            return FORBIDDEN
        except BrokerError:
            return GONE

    def _send(self, envelope: Envelope, death: Death) -> str:
        if self._to is None and death.place is not None:
            return "" if self._to_group(self._client, envelope, death) else GONE
        target = self._to or self._queues.get(self._client, death.queue, Right.SEND)
        if target.closed:
            return GONE
        if not has_room(target, envelope.size):
            return FULL
        target.offer(envelope, PLAIN, True)
        return ""

    def _finish(self) -> None:
        """Put back those that stay, a turn's worth at a time."""
        journal, held = self._queue.shard.journal, self._consumer.deliveries
        for delivery in list(islice(held, TURN_RECORDS)):
            self._queue.undo(delivery)
        if held and not self._queue.closed:
            journal.soon(self._finish)
        else:
            journal.when_durable(lambda: self._done(Redriven(self._moved, self._left)))
