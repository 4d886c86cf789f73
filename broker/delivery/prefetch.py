"""The window that several consumers share: a channel's prefetch limit, or a full socket."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from broker.delivery.consumer import Consumer
    from broker.delivery.dispatcher import Dispatcher


class PrefetchWindow:
    """Stops the consumers that share it, while closed or at `limit` unacked deliveries.

    After opening it or raising its limit, call `wake`. Queues take turns at the new room.
    """

    def __init__(self, limit: int = 0) -> None:
        self.open = True
        self.limit = limit  # 0 is no limit
        self.used = 0
        # Least recently served first, each with its `delivered` count as of the last `wake`.
        self.consumers: dict[Consumer, int] = {}
        self.reserved_for: Dispatcher | None = None  # others get no room until its pass ends

    def admits(self, consumer: Consumer) -> bool:
        return self.open and (self.reserved_for is None or self.reserved_for is consumer.dispatcher)

    def wake(self) -> None:
        """Offer the room first to the queue that has waited longest, then to all."""
        if self.reserved_for is not None:
            return
        if len(self.consumers) > 1:
            self._move_served_to_back()
            for consumer in self.consumers:
                dispatcher = consumer.dispatcher
                if dispatcher is None or not dispatcher.ready:
                    continue
                if dispatcher.is_active(consumer) and consumer.room() > 0:
                    self.reserved_for = dispatcher
                    dispatcher.wake()
                    dispatcher.shard.clock.soon(self._wake_all)
                    return
        self._wake_all()

    def _move_served_to_back(self) -> None:
        consumers = self.consumers
        served = {each.dispatcher for each, count in consumers.items() if each.delivered != count}
        for consumer in [each for each in consumers if each.dispatcher in served]:
            del consumers[consumer]
            consumers[consumer] = consumer.delivered

    def _wake_all(self) -> None:
        self.reserved_for = None
        for consumer in self.consumers:
            consumer.wake()
