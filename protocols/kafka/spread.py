"""What a Kafka connection does differently in a namespace that has partition shards.

Its replies also wait for those shards. At an outpost, it serves only the requests that go to a
partition's leader, and passes the others to the home shard.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Final

from broker.access import Right
from broker.errors import BrokerError, NotFound, Unavailable
from broker.memory import MemoryBudget, Reservation
from broker.node import NotOwner
from broker.routing import TOPIC
from broker.settings import MB
from broker.shard import Action, Future, Journal
from broker.spread import Spread
from broker.topics import LONGEST_NAME, NotLeaderOrFollower, Origin, Partition
from protocols.kafka.addressing import find_partition
from protocols.kafka.call import Call
from protocols.kafka.codec import NO_UUID, decode
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.forwarding import Forwarder
from protocols.kafka.records.batch import HEADER_SIZE, MAGIC, MAGIC_AT, Batch
from protocols.kafka.schemas.metadata import MetadataRequest
from protocols.kafka.schemas.produce import PartitionData
from protocols.replies import Replies

if TYPE_CHECKING:
    from protocols.kafka.handler import KafkaHandler

LEADERS_APIS: Final = frozenset(
    [
        "Produce",
        "Fetch",
        "ListOffsets",
        "DeleteRecords",
        "OffsetForLeaderEpoch",
        "DescribeProducers",
        "DescribeLogDirs",
    ]
)
DEFINING_APIS: Final = frozenset(
    [
        "CreateTopics",
        "CreatePartitions",
        "DeleteTopics",
        "AlterConfigs",
        "IncrementalAlterConfigs",
    ]
)
ENDING_APIS: Final = frozenset(["EndTxn", "InitProducerId"])
SHORT_METADATA_BYTES: Final = 4096
# A commit that becomes an object may grow by this much, as it waits for the upload before it.
DISKLESS_BYTES: Final = 4 * MB
MOST_REFUSED: Final = 10_000


class SpreadConnection:
    def __init__(self, handler: KafkaHandler, spread: Spread) -> None:
        self._handler = handler
        self._spread = spread
        self._namespace = handler.client.namespace
        self._used: dict[Journal, None] = {}  # those of the shards that it has read or written
        self._touched: dict[Journal, None] = {}  # the same, in the request that is being served
        self._request_bytes = 0  # of that request
        self._definitions = 0  # the home shard's count, as that request began
        self._forwarder: Forwarder | None = None
        self._waiting = False  # for the answer to a request that was passed on
        self._refused: dict[tuple[str | bytes, int], Origin] = {}  # by topic and partition
        self._closed = False
        handler.on_close(self._close)

    def takes(self, call: Call[Any], data: bytes, start: int, body: int, stop: int) -> bool:
        """Begin a request, which is yet to be decoded. True if it is not for the usual handler."""
        api, relayed = call.api_handler.api.name, self._handler.connection.proxy_header is not None
        self._touched, self._request_bytes = {}, stop - start
        if api in LEADERS_APIS:
            if relayed:  # before there were partition shards, so it takes this node for another
                self._end("it now has partition shards")
            return relayed
        if self._namespace.home is not None:
            self._definitions = self._namespace.home.definitions
            return False
        if api == "Metadata" and self._knows_topics(call, data, body, stop):
            return False
        self._forward(call, data[start:stop])
        return True

    def partition(self, right: Right | None, name: str, index: int, topic_id: bytes) -> Partition:
        """As `find_partition`, for a partition that this node must lead."""
        client, topics = self._handler.client, self._namespace.topics
        topic = topics.by_name.get(name) if topic_id == NO_UUID else topics.by_uuid.get(topic_id)
        if topic is None and self._namespace.outpost:
            if topic_id == NO_UUID:  # or the error would tell a stranger which topics exist
                client.require(right or Right.DESCRIBE, TOPIC, name)
            raise NotLeaderOrFollower.of(name, index)  # only the home shard knows every topic
        if topic is None or not topic.shards:
            return find_partition(client, right, name, index, topic_id)
        topics.open(client, topic.name, right)
        topic.check_index(index)
        shard, partition = self._spread.led(topic, index)
        self._touched[shard.journal] = None
        if topic.config.diskless:
            shard.journal.make_room(DISKLESS_BYTES)
        if shard.journal not in self._used and not self._closed:
            self._used[shard.journal] = None
            shard.journal.close_watchers[self._shard_closed] = None
        return partition

    def admit(self, name: str | None, origin: Origin, partition: Partition) -> bool:
        """Check a producer's batch for a spread partition. False if it needs `verify` first."""
        topic = partition.topic
        for key in (topic.name, partition.index), (topic.uuid, partition.index):
            first, known = self._refused.get(key), partition.producers.by_id.get(origin.producer)
            unknown = known is None or known.epoch < origin.epoch
            if first and unknown and first[:2] == origin[:2] and origin.sequence > first.sequence:
                text = f"producer {origin.producer} must first send sequence {first.sequence} again"
                raise Refused(Code.OUT_OF_ORDER_SEQUENCE_NUMBER, text)
        verification = self._spread.led(topic, partition.index)[0].verification
        return not verification.needed(self._handler.client, name, origin, partition)

    async def verify(
        self, name: str | None, origin: Origin, partition: Partition, implicit: bool
    ) -> None:
        verification = self._spread.led(partition.topic, partition.index)[0].verification
        await verification.verify(self._handler.client, name, origin, partition, implicit)

    def refused(self, topic: str | bytes, part: PartitionData, error: BrokerError) -> None:
        """Note a batch that its producer will send again, and may have sent others behind.

        A partition lets a producer that it does not know begin anywhere, so those could overtake.
        """
        data, key = part.records or b"", (topic, part.index)
        is_batch = len(data) >= HEADER_SIZE and data[MAGIC_AT] == MAGIC
        if is_batch and isinstance(error, Unavailable | NotFound):
            batch, first = Batch(data), self._refused.get(key)
            origin = Origin(batch.producer, batch.epoch, batch.sequence)
            if len(self._refused) >= MOST_REFUSED or len(topic) > LONGEST_NAME:
                self._end("too many of this client's batches were for other nodes")
            elif first is None or first[:2] != origin[:2] or origin.sequence < first.sequence:
                self._refused[key] = origin

    async def room(self) -> None:
        """Count a Produce as memory until it is durable, and wait for the shards it has outrun."""
        memory, journals = self._handler.connection.node.memory, list(self._touched)
        for journal in journals:
            share = Reservation(self._request_bytes // len(journals), lambda: None)
            memory.take(share)
            journal.when_ended(partial(_release, memory, share))
        for journal in journals:
            if journal.congested:
                await Future[object](partial(_when_committed, journal))

    def hold(self, call: Call[Any], replies: Replies) -> None:
        """Keep the reply to a request behind what it depends on in other shards."""
        for journal in self._touched:
            if journal.closed or journal.mark() > journal.durable:
                journal.when_durable(replies.hold())  # if it has closed, the connection is ending
        api, home = call.api_handler.api.name, self._namespace.home
        if home is None:
            return
        if api in DEFINING_APIS or (api == "Metadata" and home.definitions != self._definitions):
            home.when_defined(partial(self._landed, replies.hold()))
        elif api in ENDING_APIS and call.request is not None:
            markers = self._namespace.transactions.unlanded(call.request.transactional_id)
            if markers:
                home.when_marked(markers, partial(self._landed, replies.hold()))

    def _landed(self, release: Action, error: BrokerError | None) -> None:
        if error is None:
            release()
        else:
            self._handler.connection.dismiss(error)

    def _knows_topics(self, call: Call[Any], data: bytes, body: int, stop: int) -> bool:
        """Whether a Metadata can be answered here, and so even while the home shard is away."""
        if stop - body > SHORT_METADATA_BYTES:
            return False
        flexible, topics = call.version >= call.api_handler.api.flexible, self._namespace.topics
        named = decode(MetadataRequest, data, call.version, flexible, body, stop).topics
        if named is None or (not named and call.version == 0):  # it asks for every topic
            return False
        return all(it.name in topics.by_name or it.topic_id in topics.by_uuid for it in named)

    def _shard_closed(self) -> None:
        """A read or a commit that the connection waits for may never end."""
        self._handler.connection.dismiss(Unavailable("a partition shard has left this node"))

    def _forward(self, call: Call[Any], frame: bytes) -> None:
        node, name = self._handler.connection.node, self._namespace.name
        owner, header = node.owner(name), self._handler.login.proxy_header()
        if owner is None or owner.id == node.id or header is None:
            self._end("its home shard is not being served at present")
            return
        header.forwarded_by = node.id
        if self._forwarder is not None and self._forwarder.header != header:
            self._forwarder.close()  # the client has logged in again
            self._forwarder = None
        if self._forwarder is None:
            self._forwarder = Forwarder(node, NotOwner(name, owner), header, self._lost)
        self._waiting = True
        self._forwarder.send(frame, partial(self._forwarded, call))

    def _forwarded(self, call: Call[Any], frame: bytes) -> None:
        self._waiting = False
        self._handler.answer_with(call, frame)

    def _lost(self, why: str) -> None:
        self._forwarder = None
        if self._waiting:
            self._end(why)

    def _end(self, why: str) -> None:
        """The client connects again, to this node or another."""
        self._handler.dismiss(Unavailable(f"in namespace {self._namespace.name!r}, {why}"))
        self._handler.end()

    def _close(self) -> None:
        self._closed = True
        if self._forwarder is not None:
            self._forwarder.close()
        for journal in self._used:
            journal.close_watchers.pop(self._shard_closed, None)


def spread_connection(handler: KafkaHandler) -> SpreadConnection:
    spread = handler.client.namespace.spread
    assert spread is not None
    return SpreadConnection(handler, spread)


def _when_committed(journal: Journal, done: Callable[[object], None]) -> None:
    journal.when_ended(lambda error: journal.clock.soon(partial(done, error)))


def _release(memory: MemoryBudget, share: Reservation, _: BrokerError | None) -> None:
    memory.release(share)
