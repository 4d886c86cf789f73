"""Moves dead messages back to the queue or the shared group that they died in."""

from collections.abc import Callable
from typing import Final, NamedTuple

from broker.access import Caller, Right
from broker.delivery import Consumer, Delivery, Receive
from broker.errors import BrokerError, Invalid
from broker.messages import PLAIN, Death, Envelope
from broker.queues.queue import Queue
from broker.queues.registry import Queues

# So many are moved in one commit.
STEP: Final = 500
# Those that cannot be moved are held until the end, so the run stops at so many.
MAX_LEFT: Final = 10_000


class Redriven(NamedTuple):
    moved: int
    left: int  # passed over: their origin is unknown, gone, full, or closed to the client


class Redrive:
    """Looks at `limit` messages at most, and none that arrive meanwhile. `to` overrides origins."""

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
        self._remaining = queue.available if limit is None else min(limit, queue.available)
        self._done = done
        self._consumer = Consumer(client, "redrive")
        self._moved = 0

    def start(self) -> None:
        if self._remaining and len(self._consumer.deliveries) < MAX_LEFT:
            Receive(self._queue, self._consumer, min(STEP, self._remaining), self._move).start()
        else:
            self._finish()

    def _move(self, deliveries: list[Delivery]) -> None:
        self._remaining = self._remaining - len(deliveries) if deliveries else 0
        for delivery in deliveries:
            try:
                if self._send(delivery.envelope):
                    self._moved += delivery.ack()
            except BrokerError:
                pass
            delivery.sent()
        journal = self._queue.shard.journal
        journal.when_durable(lambda: journal.soon(self.start))

    def _send(self, dead: Envelope) -> bool:
        shard, deaths = self._queue.shard, dead.props.deaths
        envelope = dead.resent(shard.clock.now(), dead.address, dead.props)
        target = self._to
        if target is None:
            if not deaths:
                return False
            if deaths[0].place is not None:
                return self._to_group(self._client, envelope, deaths[0])
            target = self._queues.get(self._client, deaths[0].queue, Right.SEND)
        if target is self._queue or target.closed or target.is_full(envelope.size):
            return False
        target.offer(envelope, PLAIN, True)
        return True

    def _finish(self) -> None:
        left = list(self._consumer.deliveries)
        for delivery in left:
            self._queue.undo(delivery)
        self._queue.shard.journal.when_durable(lambda: self._done(Redriven(self._moved, len(left))))
