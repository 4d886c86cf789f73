"""Moves dead messages back to the queue or the shared group that they died in."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final, NamedTuple

from broker.access.user import Right
from broker.delivery.consumer import Consumer
from broker.delivery.lease import Lease
from broker.delivery.receive import Receive
from broker.envelope import Envelope, Item
from broker.errors import BrokerError, Invalid
from broker.message import PLAIN, Death
from broker.queues.queue import Queue

if TYPE_CHECKING:
    from broker.client import Client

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
        client: Client,
        queue: Queue,
        to: Queue | None,
        limit: int | None,
        done: Callable[[Redriven], None],
    ) -> None:
        queue.check_reader(client)
        if to is not None:
            to.require(client, Right.WRITE)
        if to is queue:
            raise Invalid(f"queue {queue.name!r} cannot be redriven to itself", "setting", "to")
        self._client = client
        self._queue = queue
        self._to = to
        self._remaining = queue.available if limit is None else min(limit, queue.available)
        self._done = done
        self._consumer = Consumer(client, "redrive")
        self._moved = 0

    def start(self) -> None:
        if self._remaining and len(self._consumer.leases) < MAX_LEFT:
            Receive(self._queue, self._consumer, min(STEP, self._remaining), self._move).start()
        else:
            self._finish()

    def _move(self, leases: list[Lease]) -> None:
        self._remaining = self._remaining - len(leases) if leases else 0
        for lease in leases:
            try:
                if self._send(lease.envelope):
                    self._moved += lease.ack()
            except BrokerError:
                pass
            lease.sent()
        journal = self._queue.space.journal
        journal.when_durable(lambda: journal.soon(self.start))

    def _send(self, dead: Envelope) -> bool:
        space, deaths = self._queue.space, dead.handling.deaths
        envelope = dead.resent(space.clock.now(), dead.address, dead.handling)
        target = self._to
        if target is None:
            if not deaths:
                return False
            if deaths[0].place is not None:
                return self._send_to_group(envelope, deaths[0], *deaths[0].place)
            target = space.queues.get(self._client, deaths[0].queue, Right.WRITE)
        if target is self._queue or target.closed or target.is_full(envelope.size):
            return False
        target.offer(envelope, PLAIN, True)
        return True

    def _send_to_group(
        self, envelope: Envelope, death: Death, topic_name: str, index: int, offset: int
    ) -> bool:
        space = self._queue.space
        topic = space.topics.find(topic_name)
        group = space.shared_groups.find(self._client, topic, death.queue)
        if group.broadcasting or index >= len(topic.partitions):
            return False
        log = topic.partitions[index].log
        if not log.start <= offset < log.end:
            return False
        group.reader().release(Item(offset, envelope, PLAIN), index)
        return True

    def _finish(self) -> None:
        left = list(self._consumer.leases)
        for lease in left:
            self._queue.undo(lease)
        self._queue.space.journal.when_durable(lambda: self._done(Redriven(self._moved, len(left))))
