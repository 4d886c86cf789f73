"""Shows a queue's messages without delivering them."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from broker.access import Caller
from broker.delivery import UNREAD, Delivery, Stage
from broker.messages import Item
from broker.queues.backlog import Backlog
from broker.queues.queue import Queue
from broker.shard import PAGE_BYTES, PAGE_LIMIT_BYTES
from broker.store import Entry


class PeekedMessage(NamedTuple):
    item: Item
    priority: int
    stage: Stage
    delivery_count: int
    due: int  # when its retry or its ack timeout comes, or 0


class Browse:
    """Finds messages in order of priority, then of offset. Delayed ones are not yet among them."""

    def __init__(
        self,
        client: Caller | None,
        queue: Queue,
        limit: int,
        done: Callable[[list[PeekedMessage]], None],
    ) -> None:
        """With no client, the messages are for the broker to count, and must not be shown."""
        if client is not None:
            queue.check_reader(client)
        self._queue = queue
        self._limit = limit
        self._done = done
        self._found: list[PeekedMessage] = []
        self._room = PAGE_LIMIT_BYTES

    def start(self, priority: int = 255, offset: int = 0) -> None:
        """To see the next page, start one past the offset of the last message, at its priority."""
        backlog = self._queue.backlog_from(priority)
        if backlog is None or self._queue.closed or self._full():
            self._done(self._found)
            return
        offset = offset if backlog.index == priority else 0
        for delivery in self._known(backlog, offset):
            if delivery.envelope is UNREAD:
                self._read(backlog, delivery.offset)
                return
            self._add(backlog, delivery, delivery)
        offset = max(offset, backlog.loaded)
        if backlog.fresh and offset < backlog.log.high_watermark and not self._full():
            self._read(backlog, offset)
        else:
            self.start(backlog.index - 1)

    def _full(self) -> bool:
        return len(self._found) >= self._limit or self._room <= 0

    def _known(self, backlog: Backlog, offset: int) -> list[Delivery]:
        """The first deliveries from an offset, of those that are in memory."""
        ahead = islice((each for each in backlog.ahead if each.offset >= offset), self._limit)
        out = [delivery for consumer in self._queue.consumers for delivery in consumer.deliveries]
        requeued = (each for _, each in backlog.returned)
        deliveries = {*backlog.ack_state.deliveries(), *requeued, *out, *ahead}
        ours = [each for each in deliveries if each.cursor is backlog and each.offset >= offset]
        return sorted(ours, key=lambda delivery: delivery.offset)[: self._limit - len(self._found)]

    def _read(self, backlog: Backlog, offset: int) -> None:
        def fetched(entries: list[Entry], end: int) -> None:
            known = {it.offset: it for it in self._known(backlog, offset) if it.offset < end}
            items: dict[int, Item] = dict(known)
            for entry in entries:
                for item in backlog.items(entry):
                    unread = item.offset >= max(offset, backlog.loaded) and backlog.survives(item)
                    if unread or item.offset in known:
                        items[item.offset] = item
            for at in sorted(items):
                self._add(backlog, items[at], known.get(at))
            self.start(backlog.index, max(end, offset + 1))

        backlog.log.read(offset, PAGE_BYTES, fetched)

    def _add(self, backlog: Backlog, item: Item, delivery: Delivery | None) -> None:
        if not self._full() and item.envelope is not UNREAD:
            stage = delivery.stage if delivery else Stage.READY
            count, due = (delivery.delivery_count, delivery.due) if delivery else (0, 0)
            seen = Item(item.offset, item.envelope, item.options)  # a delivery may be paged out
            self._found.append(PeekedMessage(seen, backlog.index, stage, count, due))
            self._room -= item.envelope.size
