"""A channel's delivery tags: which delivery each stands for, until the client settles it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from broker.delivery import AckType, Delivery, requeue_all
from protocols.amqp.errors import precondition

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel

# A delivery that times out stays here until its tag is settled, which a client may never do. These
# are swept out when there are this many tags, and again whenever that number has doubled.
SWEEP_FROM: Final = 4096


class Deliveries:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._deliveries: dict[int, Delivery] = {}
        self._last = 0
        self._floor = 1  # no tag below this is unsettled
        self._swept = 0  # an unknown tag up to this may be one that was swept out
        self._sweep_at = SWEEP_FROM

    @property
    def unsettled(self) -> int:
        return len(self._deliveries)

    def add(self, delivery: Delivery) -> int:
        """Give a delivery its tag."""
        self._last += 1
        if delivery.held:
            self._deliveries[self._last] = delivery
            if len(self._deliveries) > self._sweep_at:
                self._sweep()
        return self._last

    def restore(self, tag: int, delivery: Delivery) -> None:
        """Undo a settlement that was never carried out."""
        self._deliveries[tag] = delivery
        self._floor = min(self._floor, tag)

    def settle(self, tag: int, multiple: bool, ack_type: AckType) -> None:
        deliveries = self._deliveries
        if multiple and tag == 0:
            tag = self._last
        elif tag not in deliveries and not 0 < tag <= self._swept:
            raise precondition(f"unknown delivery tag {tag}")
        if not multiple:
            self._settle_one(tag, ack_type)
            return
        if tag - self._floor < len(deliveries):
            for each in range(self._floor, tag + 1):
                self._settle_one(each, ack_type)
        else:
            for each in sorted(deliveries):
                if each <= tag:
                    self._settle_one(each, ack_type)
        self._floor = max(self._floor, tag + 1)

    def give_back(self) -> None:
        deliveries, self._deliveries = self._deliveries, {}
        requeue_all(deliveries.values())

    def _settle_one(self, tag: int, ack_type: AckType) -> None:
        delivery = self._deliveries.pop(tag, None)
        if not self._deliveries:
            self._deliveries.clear()  # an emptied table keeps its size otherwise
        if delivery is not None:
            transaction = self._channel.transaction
            if transaction is None:
                delivery.acknowledge(ack_type)
            else:
                transaction.add_ack(tag, delivery, ack_type)

    def _sweep(self) -> None:
        for tag in [tag for tag, delivery in self._deliveries.items() if not delivery.held]:
            del self._deliveries[tag]
            self._swept = max(self._swept, tag)
        self._sweep_at = max(SWEEP_FROM, 2 * len(self._deliveries))
