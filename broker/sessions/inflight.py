"""A session's messages in flight: their packet ids, and the steps to their acknowledgement.

    QoS 1    ACK     -> settled       on PUBACK
    QoS 2    RECEIPT -> COMPLETION    on PUBREC; the step is stored before PUBREL is sent
             COMPLETION -> settled    on PUBCOMP

A message of the session's own queue keeps its id and its step in `Delivery.step`. It goes back to
the queue when the connection ends, so it is resumed the same way after a reconnect and a restart.
"""

from collections.abc import Callable
from typing import Final

from broker.access import SUBJECT, Right
from broker.delivery import Acks, AckType, Consumer, Delivery, PrefetchWindow
from broker.messages import SubscriptionOptions
from broker.queues import Queue
from broker.sessions.transport import Transport

# A step is a packet id plus what the message waits for. These numbers are stored.
ID_BITS: Final = 0xFFFF
ACK: Final = 0
RECEIPT: Final = 1 << 16
COMPLETION: Final = 2 << 16

# Messages in flight stay in memory, so a client that reads but never answers gets only this much.
INFLIGHT_BYTES: Final = 16 * 1024 * 1024
_READ: Final = Right.READ  # looking it up would take a tenth of a delivery's time


class InflightWindow:
    """One connection's in-flight messages. Nothing is delivered until `hold(False)`."""

    def __init__(self, queue: Queue, transport: Transport, last_id: int) -> None:
        self.transport = transport
        self.messages: dict[int, Delivery] = {}
        self.last_id = last_id
        self._queue = queue
        self._bytes = 0
        self._held = True
        self._window = PrefetchWindow(transport.window)
        self._window.open = False
        unfinished = queue.cursors[0].ack_state.deliveries()
        self._resuming = {delivery.step & ID_BITS: None for delivery in unfinished if delivery.step}
        queue.attach(self.consumer(self._deliver))

    def consumer(self, deliver: Callable[[Delivery], None]) -> Consumer:
        """A consumer that shares this connection's window."""
        client = self.transport.client
        consumer = Consumer(client, client.name, deliver, self.transport.socket_window)
        consumer.window = self._window
        consumer.acks = Acks.BY_QOS
        return consumer

    def hold(self, held: bool) -> None:
        self._held = held
        self._adjust_window()

    def acquire(self, delivery: Delivery, options: SubscriptionOptions, queue: str) -> None:
        """Send a message of another queue, at QoS 1 at most. It goes back if the client leaves."""
        id = self._begin(delivery, 0) if delivery.held else 0
        self._send(delivery, options, id, False, queue)

    def acknowledged(self, id: int, ack_type: AckType) -> None:
        """PUBACK."""
        delivery = self.messages.get(id)
        if delivery is not None and delivery.step < RECEIPT:
            self._finish(id, delivery, ack_type)

    def received(self, id: int, accepted: bool) -> bool:
        """PUBREC. False if no message has this id."""
        delivery = self.messages.get(id)
        if delivery is None or delivery.step < RECEIPT:
            return id in self._resuming
        if accepted:
            delivery.set_step(id | COMPLETION)
            self._store_step(delivery)
            self.transport.release(id)
        else:
            self._finish(id, delivery, AckType.REJECT)
        return True

    def completed(self, id: int) -> None:
        """PUBCOMP."""
        delivery = self.messages.get(id)
        if delivery is not None and delivery.step >= COMPLETION:
            self._finish(id, delivery, AckType.ACK)

    def close(self) -> None:
        for consumer in list(self._window.consumers):
            consumer.cancel()
        for delivery in self.messages.values():
            delivery.give_back()
        self.messages.clear()

    def _deliver(self, delivery: Delivery) -> None:
        if self._is_revoked(delivery):
            self._queue.shard.discards["denied"] += 1
            if self._queue.router.tracer is not None:
                self._queue.router.tracer.discarded(self._queue, delivery, "denied", "")
            if delivery.step < RECEIPT:
                self._resuming.pop(delivery.step & ID_BITS, None)
                delivery.ack()
                return
            # The client may hold this packet id, so the exchange is ended without the message.
            delivery.set_step(delivery.step & ID_BITS | COMPLETION)
        if not delivery.held:
            self._send(delivery, delivery.options, 0, False, "")
            return
        step = delivery.step
        id = self._begin(delivery, step & ID_BITS)
        if not step:
            delivery.set_step(id | RECEIPT if delivery.qos == 2 else id)
        if delivery.step >= RECEIPT:
            self._store_step(delivery)
        if step >= COMPLETION:
            self.transport.release(id)
        else:
            self._send(delivery, delivery.options, id, step != 0, "")

    def _is_revoked(self, delivery: Delivery) -> bool:
        """Whether its user has lost the right to a message that has waited in the queue."""
        # Outside a pass over the queue, it comes straight from the router, which has checked.
        if not self._queue.busy or delivery.step >= COMPLETION:
            return False
        return not self.transport.client.may(_READ, SUBJECT, delivery.envelope.address.subject)

    def _send(
        self, delivery: Delivery, options: SubscriptionOptions, id: int, again: bool, queue: str
    ) -> None:
        if self.transport.send(delivery.envelope, options, id, again, queue):
            return
        tracer = self._queue.router.tracer
        if tracer is not None and (not id or _is_private(delivery)):
            tracer.discarded(delivery.cursor.dispatcher, delivery, "unfit_for_reader", "")
        if id:
            self._finish(id, delivery, AckType.REJECT)

    def _store_step(self, delivery: Delivery) -> None:
        if delivery.durable:
            self.transport.await_commit()

    def _begin(self, delivery: Delivery, id: int) -> int:
        """Put a message in flight under the id that it had before, or with 0 a free one."""
        if id:
            self._resuming.pop(id, None)
        else:
            id = self.last_id % ID_BITS + 1
            while id in self.messages or id in self._resuming:
                id = id % ID_BITS + 1
            self.last_id = id
        self.messages[id] = delivery
        self._bytes += delivery.size
        self._adjust_window()
        return id

    def _finish(self, id: int, delivery: Delivery, ack_type: AckType) -> None:
        del self.messages[id]
        if not (self.messages or self._queue.ready):
            self.messages.clear()  # an idle, emptied table keeps its size otherwise
        self._bytes -= delivery.size
        # Only a named queue tells the answers apart. In a session's own, each ends the message.
        acked = ack_type is AckType.ACK or _is_private(delivery)
        delivery.acknowledge(AckType.ACK if acked else ack_type)
        self._adjust_window()

    def _adjust_window(self) -> None:
        # Packet ids are counted, as a delivery that has timed out still takes up its id.
        window = self._window
        was_open = window.open
        room = len(self.messages) < window.limit and self._bytes < INFLIGHT_BYTES
        window.open = room and not self._held
        if window.open and not was_open:
            window.wake()


def _is_private(delivery: Delivery) -> bool:
    dispatcher = delivery.cursor.dispatcher
    return isinstance(dispatcher, Queue) and dispatcher.private
