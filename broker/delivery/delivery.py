"""One attempt to deliver one message.

    WAITING -> READY      its redelivery delay is over
    READY   -> UNACKED    a consumer gets it
    READY   -> ENDED      delivered with no acknowledgement wanted, dead-lettered, or purged
    UNACKED -> ENDED      acknowledged, rejected, or requeued
    DYING   -> ENDED      dead-lettered, after waiting for its body or for the throttle

A requeued message continues as a new `Delivery` (WAITING, READY or DYING), so a late
acknowledgement of the old one is recognised as stale.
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
    """REST shows these values."""

    WAITING = "waiting"
    READY = "ready"
    UNACKED = "held"
    DYING = "dying"
    ENDED = "ended"


class AckType(Enum):
    """A consumer's answer to a delivery, in any protocol. REST uses these values."""

    ACK = "ack"
    RETRY = "retry"  # basic.nack with requeue, or a share group's release
    REJECT = "reject"  # dead-letter it
    RENEW = "renew"  # restart its ack timeout


# The envelope of a delivery whose message is in the store and not in memory.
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
        self.counted = False  # in its dispatcher's `unsettled`
        self.size = envelope.size
        self.stage = Stage.READY
        self.consumer: Consumer | None = None  # who has it, or must get its redelivery
        self.delivery_count = 0  # counting this one, once it is made
        self.due = 0  # when its redelivery delay or its ack timeout ends
        self.step = 0  # above 0, MQTT's packet id and stage; below 0, why it is dying

    def __lt__(self, other: Delivery) -> bool:
        """Heaps order by offset, and only a duplicate of the test kit's shares one."""
        return False

    @property
    def held(self) -> bool:
        return self.stage is Stage.UNACKED

    @property
    def qos(self) -> int:
        qos = self.envelope.qos
        return qos and min(qos, self.options.qos)  # reading the options is slow, even compiled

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
        """NACK: deliver again, after the policy's redelivery delay or the one given."""
        return self.cursor.dispatcher.retry(self, delay_ms, True)

    def reject(self) -> bool:
        """NACK: dead-letter the message."""
        return self.cursor.dispatcher.reject(self)

    def give_back(self) -> bool:
        """Requeue it because its consumer has gone or has timed out."""
        return self.cursor.dispatcher.retry(self, -1, False)

    def renew(self) -> bool:
        """Restart its ack timeout."""
        return self.cursor.dispatcher.renew(self)

    def set_step(self, step: int) -> None:
        """Record the progress of MQTT's handshake. It lasts through redeliveries and restarts."""
        self.step = step
        if self.durable and self.held:
            self.cursor.ack_state.record(self)

    def sent(self) -> None:
        """Say that its consumer has been sent the message, so that the body may leave memory."""
        self.cursor.dispatcher.page_out(self)

    def successor(self) -> Delivery:
        delivery = Delivery(self.cursor, self.offset, self.envelope, self.options, self.durable)
        delivery.size, delivery.step = self.size, self.step
        delivery.delivery_count = self.delivery_count
        delivery.stored, delivery.counted, self.counted = self.stored, self.counted, False
        self.drop_large_body()
        return delivery

    def drop_large_body(self) -> None:
        """Free the body of an ended delivery, which timers or delivery tags may still refer to."""
        if len(self.envelope.data) >= SHARED_BYTES:
            self.envelope = UNREAD
