"""One attempt to deliver one message.

    WAITING -> READY    its retry is due
    READY   -> HELD     a consumer gets it
    READY   -> ENDED    delivered with no acknowledgement wanted, dead, or purged
    HELD    -> ENDED    acknowledged, rejected, or returned
    DYING   -> ENDED    its body has been read again, and it has been dead-lettered

A returned message goes on under a new lease, WAITING, READY or DYING, so a late answer to the old
one is recognised as stale.
"""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, Final

from broker.memory import SHARED_BYTES
from broker.messages import NEUTRAL, NO_ADDRESS, USUAL, Envelope, Item, SubscriptionOptions

if TYPE_CHECKING:
    from broker.delivery.consumer import Consumer
    from broker.delivery.cursor import Cursor


class Stage(Enum):
    WAITING = "waiting"
    READY = "ready"
    HELD = "held"
    DYING = "dying"
    ENDED = "ended"


class AckType(Enum):
    """A consumer's answer to a delivery, in any protocol. REST uses these values."""

    ACK = "ack"
    RETRY = "retry"  # basic.nack with requeue, or a share group's release
    REJECT = "reject"  # dead-letter it
    RENEW = "renew"  # restart its ack timeout


# The envelope of a lease whose message is in the store and not in memory.
UNREAD: Final = Envelope(NEUTRAL, b"", 0, 0, 0, NO_ADDRESS, USUAL)


class Delivery(Item):
    def __init__(
        self,
        cursor: Cursor,
        offset: int,
        envelope: Envelope,
        options: SubscriptionOptions,
        durable: bool,
    ) -> None:
        self.offset = offset
        self.envelope = envelope
        self.options = options
        self.cursor = cursor
        self.durable = durable  # whether its progress is stored
        self.stored = durable  # whether its message can be read again from the log
        self.counted = False  # in its source's `unsettled`
        self.size = envelope.size
        self.stage = Stage.READY
        self.consumer: Consumer | None = None  # who holds it, or whom its retry is kept for
        self.delivery_count = 0  # counting this one, once it is made
        self.due = 0  # the end of its wait, or of its time to be acknowledged
        self.note = 0

    @property
    def held(self) -> bool:
        return self.stage is Stage.HELD

    @property
    def qos(self) -> int:
        return min(self.envelope.qos, self.options.qos)

    @property
    def redelivered(self) -> bool:
        """Whether a consumer may have had it before, as after a crash any stored one may."""
        return self.delivery_count > 1 or self.offset < self.cursor.ack_state.maybe_delivered

    @property
    def partition(self) -> int:
        return self.cursor.index

    def acknowledge(self, ack_type: AckType, delay_ms: int = -1) -> bool:
        """Carry out a consumer's answer. Each returns False, doing nothing, if it is too late."""
        if ack_type is AckType.ACK:
            return self.ack()
        if ack_type is AckType.RETRY:
            return self.retry(delay_ms)
        return self.reject() if ack_type is AckType.REJECT else self.renew()

    def ack(self) -> bool:
        return self.cursor.dispatcher.ack(self)

    def retry(self, delay_ms: int = -1) -> bool:
        """NACK: deliver again, after the source's redelivery delay or the one given."""
        return self.cursor.dispatcher.retry(self, delay_ms, True)

    def reject(self) -> bool:
        """NACK: the message is dead."""
        return self.cursor.dispatcher.reject(self)

    def give_back(self) -> bool:
        """Its consumer has gone, or has run out of time."""
        return self.cursor.dispatcher.retry(self, -1, False)

    def renew(self) -> bool:
        """Start its time to be acknowledged afresh."""
        return self.cursor.dispatcher.renew(self)

    def annotate(self, note: int) -> None:
        """Keep a number with the message, through retries and restarts, until it is settled."""
        self.note = note
        if self.durable and self.held:
            self.cursor.ack_state.record(self)

    def sent(self) -> None:
        """Say that its consumer has been sent the message, so that the body may leave memory."""
        self.cursor.dispatcher.page_out(self)

    def successor(self) -> Delivery:
        delivery = Delivery(self.cursor, self.offset, self.envelope, self.options, self.durable)
        delivery.size, delivery.delivery_count, delivery.note = (
            self.size,
            self.delivery_count,
            self.note,
        )
        delivery.stored, delivery.counted, self.counted = self.stored, self.counted, False
        self.drop_large_body()
        return delivery

    def drop_large_body(self) -> None:
        """For an ended lease, which a table of deadlines or delivery tags may keep for a while."""
        if len(self.envelope.data) >= SHARED_BYTES:
            self.envelope = UNREAD
