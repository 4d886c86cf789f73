"""A share group's member as a consumer of shared groups: it leases, and answers by offset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from broker.access import Caller
from broker.delivery import AckType, Consumer, Cursor, Delivery
from broker.errors import Conflict
from broker.groups.configs import SHARE_IN_FLIGHT, SHARE_LOCK
from broker.groups.coordinator import GroupCoordinator
from broker.groups.errors import InvalidRecordState
from broker.shared_groups import TopicReader
from broker.topics import Partition, Topic


class AckBatch(NamedTuple):
    """One acknowledgement of the offsets from `first` to `last`."""

    first: int
    last: int
    ack_type: AckType


class FetchLimit:
    """What one fetch may still take. Unless its size is 0, the first message may be larger."""

    def __init__(self, messages: int, size: int) -> None:
        self.messages = messages
        self.size = size
        self._first = True

    @property
    def spent(self) -> bool:
        return self.messages <= 0 or self.size <= 0

    def fits(self, delivery: Delivery) -> bool:
        return self._first or len(delivery.envelope.data) <= self.size

    def spend(self, delivery: Delivery) -> None:
        self.messages -= 1
        self.size -= len(delivery.envelope.data)
        self._first = False


class _Seat(NamedTuple):
    reader: TopicReader
    consumer: Consumer


class ShareConsumer:
    def __init__(
        self, groups: GroupCoordinator, client: Caller, group: str, member_id: str
    ) -> None:
        groups.get(client, group)
        self._groups = groups
        self._client = client
        self._group = group
        self._member_id = member_id
        self._seats: dict[Topic, _Seat] = {}
        self._watcher: Callable[[], None] | None = None

    @property
    def lock_ms(self) -> int:
        """The shortest time it has to answer. A shared group's own ack timeout beats the config."""
        timeouts = [seat.reader.policy.ack_timeout_ms for seat in self._seats.values()]
        return min(timeout or self._config(SHARE_LOCK) for timeout in timeouts or [None])

    def acquire(self, partition: Partition, allowance: FetchLimit) -> list[Delivery]:
        """Lease what is ready in a partition, in offset order."""
        seat = self._seat(partition.topic)
        if seat is None:
            return []
        seat.consumer.ack_timeout_ms = self._config(SHARE_LOCK)
        cursor = seat.reader.partitions[partition.index]
        taken: list[Delivery] = []
        room = self._room(cursor, allowance.messages)
        count = 1
        while not allowance.spent:
            head = cursor.peek()
            if head is not None and not allowance.fits(head):
                break
            deliveries = seat.reader.take(seat.consumer, min(count, room - len(taken)), cursor)
            if not deliveries:
                break
            for delivery in deliveries:
                if allowance.spent or not allowance.fits(delivery):
                    allowance.size = 0
                    seat.reader.undo(delivery)
                else:
                    allowance.spend(delivery)
                    taken.append(delivery)
            # Undoing a lease costs a write, so the next step is only as large as seems to fit.
            fitting = allowance.size // max(len(deliveries[-1].envelope.data), 1)
            count = max(1, min(allowance.messages, fitting, 8 * count))
        return sorted(taken, key=lambda delivery: delivery.offset)

    def stalled(self) -> bool:
        """Whether messages are on their way from the store."""
        return any(seat.reader.stalled() for seat in self._seats.values())

    def watch(self, action: Callable[[], None] | None) -> None:
        """Run an action when `acquire` may give something new, in place of the one given before."""
        for reader, _ in self._seats.values():
            if self._watcher in reader.watchers:
                reader.watchers.remove(self._watcher)
            if action is not None:
                reader.watch(action)
        self._watcher = action

    def acknowledge(self, partition: Partition, answers: Sequence[AckBatch]) -> None:
        """Carry out all the answers, which must not overlap, or none of them.

        As in Kafka, offsets that the group has left behind are passed over, so a repeat succeeds.
        """
        seat = self._seat(partition.topic)
        start = 0 if seat is None else seat.reader.partitions[partition.index].floor
        judged = [
            (self._held(seat, partition, offset), acknowledge.ack_type)
            for acknowledge in answers
            for offset in range(max(acknowledge.first, start), acknowledge.last + 1)
        ]
        if seat is not None:
            settled = (AckType.ACK, AckType.REJECT)
            try:
                seat.reader.check_order(
                    [delivery for delivery, ack_type in judged if ack_type in settled]
                )
            except Conflict as error:
                raise InvalidRecordState(str(error)) from None
        for delivery, ack_type in judged:
            delivery.acknowledge(ack_type)

    def move_to(self, client: Caller) -> None:
        """Go on over another connection of the same user, with the records that it holds."""
        if client is not self._client:
            self._client = client
            for _, consumer in self._seats.values():
                consumer.cancel()  # `_seat` attaches it again
                consumer.client = client

    def close(self) -> None:
        """Give back all that it holds."""
        self.watch(None)
        while self._seats:
            self._seats.popitem()[1].consumer.close()

    def _seat(self, topic: Topic) -> _Seat | None:
        """None while the group has not started on the topic."""
        group = self._groups.shared_groups.get(self._client, topic, self._group)
        if group is None:
            return None
        reader, seat = group.reader(self._member_id), self._seats.get(topic)
        if seat is None or seat.reader is not reader:
            seat = _Seat(reader, Consumer(self._client, self._member_id))
        if seat.consumer.dispatcher is None:
            reader.attach(seat.consumer)
        self._seats[topic] = seat
        return seat

    def _room(self, cursor: Cursor, wanted: int) -> int:
        """How many of so many more records the group's members may hold in a partition."""
        most = self._config(SHARE_IN_FLIGHT)
        if cursor.ack_state.unsettled + wanted <= most:
            return wanted
        return most - sum(delivery.held for delivery in cursor.ack_state.deliveries())

    def _held(self, seat: _Seat | None, partition: Partition, offset: int) -> Delivery:
        if seat is not None:
            delivery = seat.reader.partitions[partition.index].ack_state.get(offset)
            if delivery is not None and delivery in seat.consumer.deliveries:
                return delivery
        raise InvalidRecordState(
            f"this member does not hold offset {offset} of {partition.topic.name!r}, partition "
            f"{partition.index}; its lock may have run out ({SHARE_LOCK})"
        )

    def _config(self, name: str) -> int:
        return int(self._groups.configs.value(self._group, name))
