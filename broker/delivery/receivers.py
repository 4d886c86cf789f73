"""Consumers with no connection, as in REST: they pull by name, and acknowledge by receipt."""

import secrets
from collections.abc import Callable
from typing import Final

from broker.access import Caller, User
from broker.delivery.consumer import Consumer
from broker.delivery.delivery import AckType, Delivery
from broker.delivery.dispatcher import Dispatcher
from broker.delivery.receive import Receive
from broker.shard import Shard
from broker.time import Timer

# The ack timeout where the queue or group sets none.
VISIBILITY_TIMEOUT_MS: Final = 30_000
# A receiver with nothing unacknowledged is detached after this long, or at once if it has no name.
ABSENCE_MS: Final = 30_000


class Receiver:
    def __init__(self, consumer: Consumer, timer: Timer) -> None:
        self.consumer = consumer
        self.timer = timer
        self.polls = 0


class Receivers:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._receivers: dict[tuple[Dispatcher, User, str], Receiver] = {}
        self._receipts: dict[str, Delivery] = {}
        self._sweep_at = 1024

    def receive(
        self,
        client: Caller,
        dispatcher: Dispatcher,
        name: str,
        count: int,
        wait_ms: int,
        done: Callable[[list[tuple[str, Delivery]]], None],
    ) -> Callable[[], None]:
        """Give `done` deliveries with their receipts. Returns a function that cancels the wait."""
        receiver = self._receiver(client, dispatcher, name)
        waiting = True

        def finish() -> None:
            nonlocal waiting
            if waiting:
                waiting = False
                request.cancel()
                receiver.polls -= 1
                receiver.timer.at(self._shard.clock.now() + (ABSENCE_MS if name else 0))

        def received(deliveries: list[Delivery]) -> None:
            finish()
            done([(self._receipt(delivery), delivery) for delivery in deliveries])

        receiver.polls += 1
        request = Receive(dispatcher, receiver.consumer, count, received)
        request.start(wait_ms)
        return finish

    def settle(
        self,
        client: Caller,
        owns: Callable[[Dispatcher], bool],
        receipts: list[str],
        ack_type: AckType,
        delay_ms: int = -1,
    ) -> list[str]:
        """Settle deliveries of the dispatchers that `owns` accepts. Returns the stale receipts."""
        deliveries: dict[str, Delivery] = {}
        for receipt in receipts:
            delivery = self._receipts.get(receipt)
            if delivery and _may_acknowledge(delivery, client) and owns(delivery.cursor.dispatcher):
                deliveries[receipt] = delivery
        for dispatcher in {delivery.cursor.dispatcher for delivery in deliveries.values()}:
            dispatcher.check_reader(client)
            if ack_type is not AckType.RETRY:
                dispatcher.check_order(list(deliveries.values()))
        consumers = {each.consumer: each.cursor.dispatcher for each in deliveries.values()}
        for receipt, delivery in deliveries.items():
            del self._receipts[receipt]
            delivery.acknowledge(ack_type, delay_ms)
        for consumer, dispatcher in consumers.items():
            if consumer is not None and not consumer.name:
                self._time_out((dispatcher, consumer.client.user, ""))
        return [receipt for receipt in receipts if receipt not in deliveries]

    def close(self) -> None:
        for receiver in self._receivers.values():
            receiver.timer.cancel()

    def _receiver(self, client: Caller, dispatcher: Dispatcher, name: str) -> Receiver:
        dispatcher.check_reader(client)
        identity = (dispatcher, client.user, name)
        receiver = self._receivers.get(identity)
        if receiver is None:
            consumer = Consumer(client, name)
            consumer.ack_timeout_ms = VISIBILITY_TIMEOUT_MS
            dispatcher.attach(consumer)
            receiver = Receiver(
                consumer, Timer(self._shard.clock, lambda: self._time_out(identity))
            )
            self._receivers[identity] = receiver
        elif receiver.consumer.dispatcher is None:
            dispatcher.attach(receiver.consumer)
        return receiver

    def _time_out(self, identity: tuple[Dispatcher, User, str]) -> None:
        receiver = self._receivers.get(identity)
        if receiver is None or receiver.polls:
            return
        if receiver.consumer.deliveries and not identity[0].closed:
            receiver.timer.at(self._shard.clock.now() + 1000)
        else:
            del self._receivers[identity]
            receiver.timer.cancel()
            receiver.consumer.close()

    def _receipt(self, delivery: Delivery) -> str:
        if len(self._receipts) >= self._sweep_at:
            self._receipts = {receipt: old for receipt, old in self._receipts.items() if old.held}
            self._sweep_at = 2 * len(self._receipts) + 1024
        receipt = secrets.token_urlsafe(16)
        self._receipts[receipt] = delivery
        return receipt


def _may_acknowledge(delivery: Delivery, client: Caller) -> bool:
    consumer = delivery.consumer
    if consumer is None or not delivery.held or delivery.cursor.dispatcher.closed:
        return False
    return client.user.admin or consumer.client.user.name == client.user.name
