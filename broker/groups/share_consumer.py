"""A share group's member as a consumer of shared groups: it acquires and acknowledges records."""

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
    """An acknowledgement of the offsets from `first` to `last`."""

    first: int
    last: int
    ack_type: AckType


class FetchLimit:
    """The records and bytes left to a fetch. The first record may exceed a size above 0."""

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


class _Attachment(NamedTuple):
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
        self._attached: dict[Topic, _Attachment] = {}
        self._watcher: Callable[[], None] | None = None

    @property
    def lock_ms(self) -> int:
        """The shortest lock duration. A shared group's own ack timeout overrides the config."""
        timeouts = [attached.reader.policy.ack_timeout_ms for attached in self._attached.values()]
        return min(timeout or self._config(SHARE_LOCK) for timeout in timeouts or [None])

    def acquire(self, partition: Partition, limit: FetchLimit) -> list[Delivery]:
        """Acquire the available records of a partition, in offset order."""
        attached = self._attach(partition.topic)
        if attached is None:
            return []
        reader, consumer = attached
        consumer.ack_timeout_ms = self._config(SHARE_LOCK)
        cursor = reader.partitions[partition.index]
        taken: list[Delivery] = []
        room = self._room(cursor, limit.messages)
        count = 1
        while not limit.spent:
            head = cursor.peek()
            if head is not None and not limit.fits(head):
                break
            deliveries = reader.take(consumer, min(count, room - len(taken)), cursor)
            if not deliveries:
                break
            for delivery in deliveries:
                if limit.spent or not limit.fits(delivery):
                    limit.size = 0
                    reader.undo(delivery)
                else:
                    limit.spend(delivery)
                    taken.append(delivery)
            # Undoing a delivery costs a write, so the next step takes only what seems to fit.
            fitting = limit.size // max(len(deliveries[-1].envelope.data), 1)
            count = max(1, min(limit.messages, fitting, 8 * count))
        return sorted(taken, key=lambda delivery: delivery.offset)

    def stalled(self) -> bool:
        """Whether messages are on their way from the store."""
        return any(attached.reader.stalled() for attached in self._attached.values())

    def watch(self, action: Callable[[], None] | None) -> None:
        """Replace the action that runs when `acquire` may have new records."""
        for reader, _ in self._attached.values():
            if self._watcher in reader.watchers:
                reader.watchers.remove(self._watcher)
            if action is not None:
                reader.watch(action)
        self._watcher = action

    def acknowledge(self, partition: Partition, batches: Sequence[AckBatch]) -> None:
        """Apply all the acknowledgements, which must not overlap, or none of them.

        As in Kafka, offsets that the group has left behind are passed over, so a repeat succeeds.
        """
        attached = self._attach(partition.topic)
        start = 0 if attached is None else attached.reader.partitions[partition.index].floor
        acks = [
            (self._held(attached, partition, offset), batch.ack_type)
            for batch in batches
            for offset in range(max(batch.first, start), batch.last + 1)
        ]
        if attached is not None:
            settled = (AckType.ACK, AckType.REJECT)
            try:
                attached.reader.check_order([each for each, kind in acks if kind in settled])
            except Conflict as error:
                raise InvalidRecordState(str(error)) from None
        for delivery, ack_type in acks:
            delivery.acknowledge(ack_type)

    def move_to(self, client: Caller) -> None:
        """Move to another connection of the same user, keeping the acquired records."""
        if client is not self._client:
            self._client = client
            for _, consumer in self._attached.values():
                consumer.cancel()  # `_attach` attaches it again
                consumer.client = client

    def close(self) -> None:
        """Release all acquired records."""
        self.watch(None)
        while self._attached:
            self._attached.popitem()[1].consumer.close()

    def _attach(self, topic: Topic) -> _Attachment | None:
        """Attach to the group's reader of a topic. None if the group has not started on it."""
        group = self._groups.shared_groups.get(self._client, topic, self._group)
        if group is None:
            return None
        reader, attached = group.reader(self._member_id), self._attached.get(topic)
        if attached is None or attached.reader is not reader:
            attached = _Attachment(reader, Consumer(self._client, self._member_id))
        if attached.consumer.dispatcher is None:
            reader.attach(attached.consumer)
        self._attached[topic] = attached
        return attached

    def _room(self, cursor: Cursor, wanted: int) -> int:
        """How many of `wanted` more records fit under the partition's limit on record locks."""
        most = self._config(SHARE_IN_FLIGHT)
        if cursor.ack_state.unsettled + wanted <= most:
            return wanted
        return most - sum(delivery.held for delivery in cursor.ack_state.deliveries())

    def _held(self, attached: _Attachment | None, partition: Partition, offset: int) -> Delivery:
        if attached is not None:
            delivery = attached.reader.partitions[partition.index].ack_state.get(offset)
            if delivery is not None and delivery in attached.consumer.deliveries:
                return delivery
        raise InvalidRecordState(
            f"this member does not hold offset {offset} of {partition.topic.name!r}, partition "
            f"{partition.index}; its lock may have run out ({SHARE_LOCK})"
        )

    def _config(self, name: str) -> int:
        return int(self._groups.configs.value(self._group, name))
