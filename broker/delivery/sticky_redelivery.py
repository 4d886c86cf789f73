"""Redeliveries that are reserved for the consumer that NACKed them (`redeliver_to = "same"`)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.delivery.delivery import UNREAD, Delivery

if TYPE_CHECKING:
    from broker.delivery.consumer import Consumer
    from broker.delivery.cursor import Cursor
    from broker.delivery.dispatcher import Dispatcher
    from broker.delivery.settlement import Settlement

    Line = tuple[Consumer | None, Cursor]  # the retries that share these go out in order


def deliver(dispatcher: Dispatcher, now: int) -> None:
    """Deliver the reserved messages whose consumers have room."""
    for delivery in _take_deliverable(dispatcher, now):
        consumer = delivery.consumer
        if consumer is not None and consumer.dispatcher is dispatcher and consumer.room() > 0:
            dispatcher.deliver_to(delivery, consumer)
        else:
            dispatcher.sticky.append(delivery)
            dispatcher.watch_expiry(dispatcher.expiry(delivery), now)
    _read_next(dispatcher)


def take(
    dispatcher: Dispatcher, consumer: Consumer, count: int, cursor: Cursor | None, now: int
) -> list[Delivery]:
    """Acquire those reserved for a consumer that pulls, from one cursor or from all."""
    taken: list[Delivery] = []
    for delivery in _take_deliverable(dispatcher, now):
        wanted = delivery.consumer is consumer and cursor in (None, delivery.cursor)
        if wanted and len(taken) < count:
            taken.append(dispatcher.acquire(delivery, consumer))
        else:
            dispatcher.sticky.append(delivery)
    if dispatcher.sticky:
        _read_next(dispatcher)
    return taken


def forget(dispatcher: Settlement, cursor: Cursor) -> None:
    """Settle those of one cursor."""
    sticky, dispatcher.sticky = dispatcher.sticky, []
    for delivery in sticky:
        if delivery.cursor is cursor:
            dispatcher.uncount_ready(delivery)
            dispatcher.settle(delivery)
        else:
            dispatcher.sticky.append(delivery)


def _take_deliverable(dispatcher: Dispatcher, now: int) -> list[Delivery]:
    """Take out, in order, those that can go now. If the consumer has left, requeue for all."""
    sticky, dispatcher.sticky = sorted(dispatcher.sticky, key=_offset), []
    kept: list[Delivery] = []
    blocked: set[Line] = set()
    for delivery in sticky:
        consumer = delivery.consumer
        left = consumer is None or consumer.dispatcher is not dispatcher
        if left or 0 < dispatcher.expiry(delivery) <= now:
            delivery.consumer = None
            delivery.cursor.put_back(delivery)
        elif dispatcher.ordered and dispatcher.waiting:
            dispatcher.sticky.append(delivery)
        elif (
            delivery.envelope is UNREAD
            or _line(delivery) in blocked
            or dispatcher.too_large(delivery.size)
        ):
            dispatcher.sticky.append(delivery)
            blocked.add(_line(delivery))
        else:
            kept.append(delivery)
    return kept


def _read_next(dispatcher: Dispatcher) -> None:
    """Bring back the first body in each line. The others stay in the store until their turn."""
    firsts: dict[Line, Delivery] = {}
    for delivery in sorted(dispatcher.sticky, key=_offset):
        firsts.setdefault(_line(delivery), delivery)
    for delivery in firsts.values():
        if delivery.envelope is UNREAD:
            delivery.cursor.read_again(delivery.offset)
            if not delivery.cursor.reading:
                dispatcher.wake()


def _line(delivery: Delivery) -> Line:
    return delivery.consumer, delivery.cursor


def _offset(delivery: Delivery) -> int:
    return delivery.offset
