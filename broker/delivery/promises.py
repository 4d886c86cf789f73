"""Retries that a source keeps for the consumer that NACKed them (`redeliver_to = "same"`)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.delivery.consumer import Consumer
from broker.delivery.cursor import Cursor
from broker.delivery.lease import UNREAD, Lease

if TYPE_CHECKING:
    from broker.delivery.source import Source

Line = tuple[Consumer | None, Cursor]  # the retries that share these go out in order


def deliver(source: Source, now: int) -> None:
    """Hand over those whose consumers have room."""
    for lease in _open(source, now):
        consumer = lease.consumer
        if consumer is not None and consumer.source is source and consumer.room() > 0:
            source.hand(lease, consumer)
        else:
            source.promised.append(lease)
            source.watch_expiry(source.expiry(lease), now)
    _read_next(source)


def take(
    source: Source, consumer: Consumer, count: int, cursor: Cursor | None, now: int
) -> list[Lease]:
    """Lease those of a consumer that pulls, from one cursor or from all."""
    taken: list[Lease] = []
    for lease in _open(source, now):
        if lease.consumer is consumer and len(taken) < count and cursor in (None, lease.cursor):
            taken.append(source.lend(lease, consumer))
        else:
            source.promised.append(lease)
    if source.promised:
        _read_next(source)
    return taken


def forget(source: Source, cursor: Cursor) -> None:
    """Settle those of one cursor."""
    promised, source.promised = source.promised, []
    for lease in promised:
        if lease.cursor is cursor:
            source.unready(lease)
            source.settle(lease)
        else:
            source.promised.append(lease)


def _open(source: Source, now: int) -> list[Lease]:
    """Take out, in order, those that can go now. Any whose consumer has left is anyone's."""
    promised, source.promised = sorted(source.promised, key=_place), []
    kept: list[Lease] = []
    blocked: set[Line] = set()
    for lease in promised:
        consumer = lease.consumer
        if consumer is None or consumer.source is not source or 0 < source.expiry(lease) <= now:
            lease.consumer = None
            lease.cursor.put_back(lease)
        elif source.ordered and source.waiting:
            source.promised.append(lease)
        elif lease.envelope is UNREAD or _line(lease) in blocked or source.too_large(lease.size):
            source.promised.append(lease)
            blocked.add(_line(lease))
        else:
            kept.append(lease)
    return kept


def _read_next(source: Source) -> None:
    """Bring back the first body in each line. The others stay in the store until their turn."""
    firsts: dict[Line, Lease] = {}
    for lease in sorted(source.promised, key=_place):
        firsts.setdefault(_line(lease), lease)
    for lease in firsts.values():
        if lease.envelope is UNREAD:
            lease.cursor.read_again(lease.offset)
            if not lease.cursor.reading:
                source.wake()


def _line(lease: Lease) -> Line:
    return lease.consumer, lease.cursor


def _place(lease: Lease) -> int:
    return lease.offset
