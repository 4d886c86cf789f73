"""The partitions that a consumer is fetching, kept between its requests (KIP-227).

Within a session a request names only what has changed, and a fetch looks only at the partitions
that are dirty (changed since the last fetch), so an idle one costs nothing. A sessionless fetch
uses a temporary session, which has no id and ends with the response.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from broker.errors import BrokerError
from broker.shard import TRANSACTIONAL
from broker.store import Entry
from broker.topics import LONGEST_NAME, NO_OFFSET, Partition
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for
from protocols.kafka.schemas.fetch import (
    AbortedTransaction,
    FetchedPartition,
    FetchPartition,
    FetchRequest,
)

NO_SESSION: Final = 0
OPENING: Final = 0  # the epoch of a request that asks for a new session
MAX_ID: Final = 2**31 - 1  # the last id, and the epoch after which epochs go on from 1
TOPIC_IDS_FROM: Final = 13
# Names of partitions that do not exist could otherwise pile up without end.
MAX_MISSING: Final = 1000

TopicKey = tuple[str, bytes]  # a topic as the client names it: by name or by id, the other blank


class CachedPartition:
    """One partition as its consumer has asked for it, and what the current fetch has gathered."""

    def __init__(self, session: Session, topic: TopicKey, wanted: FetchPartition) -> None:
        self.topic = topic
        self.index: int = wanted.partition
        self.wanted = wanted
        self.partition: Partition | None = None  # once it has been found
        self.offset: int = wanted.fetch_offset
        self.room: int = wanted.partition_max_bytes
        self.pieces: list[bytes | memoryview] = []
        self.error = 0
        self._session = session
        self._aborted: list[tuple[int, int]] = []
        self._last_sent = (-1, -1, -1)  # the watermarks in the last answer

    def ask(self, wanted: FetchPartition) -> None:
        self.wanted = wanted
        self.offset, self.room = wanted.fetch_offset, wanted.partition_max_bytes
        self.mark_dirty()

    def mark_dirty(self) -> None:
        self._session.mark_dirty(self)

    def follow(self, partition: Partition) -> Partition:
        """Watch the partition given, unless one is watched already, and return the watched one."""
        if self.partition is None:
            self.partition = partition
            partition.watch(self.mark_dirty)
        return self.partition

    def unwatch(self) -> None:
        if self.partition is not None:
            self.partition.unwatch(self.mark_dirty)
            self.partition = None

    def note_aborted(self, partition: Partition, entry: Entry) -> None:
        if entry.flags & TRANSACTIONAL:
            first: int = partition.isolation.aborted_from(entry)
            if first != NO_OFFSET:
                self._aborted.append((first, entry.producer))

    def answer(self, committed: bool, always: bool) -> FetchedPartition | None:
        """Build this partition's response. Unless `always`, return None if nothing has changed."""
        partition = self.partition
        if partition is not None and not self.error and not self.pieces:
            try:
                partition.check_offset(self.offset)
            except BrokerError as error:
                self.error = code_for(error)
        if partition is None or (self.error and not self.pieces):
            answer: FetchedPartition | None = refusal(self.index, self.error)
            self._last_sent = (-1, -1, -1)
        else:
            answer = self._changes(partition, committed, always)
        if self.error:
            self.unwatch()
        # The consumer is given the same again until it names another offset.
        offset: int = self.wanted.fetch_offset
        if partition is None or self.error or offset < partition.log.high_watermark:
            self.pieces, self._aborted, self.error = [], [], 0
            self.ask(self.wanted)
        return answer

    def _changes(
        self, partition: Partition, committed: bool, always: bool
    ) -> FetchedPartition | None:
        log = partition.log
        high, stable, start = log.high_watermark, partition.last_stable_offset, log.start
        if not always and not self.pieces and self._last_sent == (high, stable, start):
            return None
        self._last_sent = (high, stable, start)
        return FetchedPartition(
            partition_index=self.index,
            high_watermark=high,
            last_stable_offset=stable,
            log_start_offset=start,
            aborted_transactions=self._aborted_transactions() if committed else None,
            records=self.pieces or (),
        )

    def _aborted_transactions(self) -> list[AbortedTransaction]:
        return [
            AbortedTransaction(producer_id=producer, first_offset=first)
            for first, producer in sorted(set(self._aborted))
        ]


class Session:
    def __init__(self) -> None:
        self.id = NO_SESSION
        self.partitions: dict[tuple[TopicKey, int], CachedPartition] = {}
        self.dirty: dict[CachedPartition, None] = {}  # those that may have changed
        self.on_dirty: Callable[[], None] | None = None
        self.starved = -1  # the log that the last answer had no room for, which goes first next
        self.owner = ("", "")  # the names of its namespace and its user
        self.busy = False  # whether a fetch in it is yet to be answered
        self.overlong = False  # whether it has been given a name longer than any topic's
        self._epoch = OPENING
        self._by_ids = False

    def begin(self, request: FetchRequest, version: int) -> None:
        """Start a request. Call `update` for each partition that it names, then `end_updates`."""
        self.busy = True
        epoch: int = request.session_epoch
        if epoch <= OPENING:
            self.close()
            self.overlong = False
            self._by_ids = version >= TOPIC_IDS_FROM
        self._epoch = epoch % MAX_ID + 1

    def update(self, topic: TopicKey, wanted: FetchPartition) -> None:
        key = (topic, wanted.partition)
        cached = self.partitions.get(key)
        if cached is None:
            cached = self.partitions[key] = CachedPartition(self, topic, wanted)
            self.overlong = self.overlong or len(topic[0]) > LONGEST_NAME
        cached.ask(wanted)

    def end_updates(self, request: FetchRequest, existing: int) -> bool:
        """Drop the forgotten partitions, and say whether the session is small enough to keep.

        The namespace has `existing` partitions.
        """
        if self.id != NO_SESSION:
            self._forget(request)
        return len(self.partitions) <= existing + MAX_MISSING

    def mark_dirty(self, cached: CachedPartition) -> None:
        self.dirty[cached] = None
        if self.on_dirty is not None:
            self.on_dirty()

    def close(self) -> None:
        for cached in self.partitions.values():
            cached.unwatch()
        self.id, self.partitions, self.dirty, self.on_dirty = NO_SESSION, {}, {}, None

    def suspend(self) -> None:
        """Stop watching the partitions. The next fetch looks at all of them."""
        for cached in self.partitions.values():
            cached.unwatch()
            cached.mark_dirty()

    def check_epoch(self, request: FetchRequest, version: int) -> None:
        if request.session_epoch != self._epoch:
            raise Refused(Code.INVALID_FETCH_SESSION_EPOCH, f"the next epoch is {self._epoch}")
        if self._by_ids != (version >= TOPIC_IDS_FROM):
            raise Refused(Code.FETCH_SESSION_TOPIC_ID_ERROR, "a session has names or ids, not both")

    def _forget(self, request: FetchRequest) -> None:
        for gone in request.forgotten_topics_data:
            for index in gone.partitions:
                cached = self.partitions.pop(((gone.topic, gone.topic_id), index), None)
                if cached is not None:
                    cached.unwatch()
                    self.dirty.pop(cached, None)


def refusal(index: int, code: int) -> FetchedPartition:
    return FetchedPartition(partition_index=index, error_code=code, high_watermark=-1)
