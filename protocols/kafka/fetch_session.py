"""The partitions that a consumer is fetching, kept between its requests (KIP-227).

Within a session a request names only what has changed, and a fetch looks only at the partitions
that have stirred, so an idle one costs nothing. A fetch without a session has one too, which has
no id and lasts until its answer.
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
GREATEST: Final = 2**31 - 1  # the last id, and the epoch after which epochs go on from 1
TOPIC_IDS_FROM: Final = 13
# Names of partitions that do not exist could otherwise pile up without end.
MOST_MISSING: Final = 1000

TopicKey = tuple[str, bytes]  # a topic as the client names it: by name or by id, the other blank


class Reading:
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
        self._told = (-1, -1, -1)  # the watermarks in the last answer

    def ask(self, wanted: FetchPartition) -> None:
        self.wanted = wanted
        self.offset, self.room = wanted.fetch_offset, wanted.partition_max_bytes
        self.stir()

    def stir(self) -> None:
        self._session.stir(self)

    def follow(self, partition: Partition) -> Partition:
        """The partition that it reads: the one given, unless it has one already."""
        if self.partition is None:
            self.partition = partition
            partition.watch(self.stir)
        return self.partition

    def let_go(self) -> None:
        if self.partition is not None:
            self.partition.unwatch(self.stir)
            self.partition = None

    def note_aborted(self, partition: Partition, entry: Entry) -> None:
        if entry.flags & TRANSACTIONAL:
            first: int = partition.isolation.aborted_from(entry)
            if first != NO_OFFSET:
                self._aborted.append((first, entry.producer))

    def answer(self, committed: bool, always: bool) -> FetchedPartition | None:
        """End this fetch's reading. Unless `always`, None if the consumer knows it all already."""
        partition = self.partition
        if partition is not None and not self.error and not self.pieces:
            try:
                partition.check_offset(self.offset)
            except BrokerError as error:
                self.error = code_for(error)
        if partition is None or (self.error and not self.pieces):
            answer: FetchedPartition | None = refusal(self.index, self.error)
            self._told = (-1, -1, -1)
        else:
            answer = self._news(partition, committed, always)
        if self.error:
            self.let_go()
        # The consumer is given the same again until it names another offset.
        if (
            partition is None
            or self.error
            or self.wanted.fetch_offset < partition.log.high_watermark
        ):
            self.pieces, self._aborted, self.error = [], [], 0
            self.ask(self.wanted)
        return answer

    def _news(self, partition: Partition, committed: bool, always: bool) -> FetchedPartition | None:
        visible, stable, start = (
            partition.log.high_watermark,
            partition.last_stable_offset,
            partition.log.start,
        )
        if not always and not self.pieces and self._told == (visible, stable, start):
            return None
        self._told = (visible, stable, start)
        return FetchedPartition(
            partition_index=self.index,
            high_watermark=visible,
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
        self.readings: dict[tuple[TopicKey, int], Reading] = {}
        self.stirred: dict[Reading, None] = {}  # those that may have something to tell
        self.on_stir: Callable[[], None] | None = None
        self.starved = -1  # the log that the last answer had no room for, which goes first next
        self.owner = ("", "")  # the names of its namespace and its user
        self.busy = False  # whether a fetch in it is yet to be answered
        self.overlong = False  # whether it has been given a name longer than any topic's
        self._epoch = OPENING
        self._by_ids = False

    def begin(self, request: FetchRequest, version: int) -> None:
        """Start on a request. Each partition that it names is `asked`, and then it is `settled`."""
        self.busy = True
        epoch: int = request.session_epoch
        if epoch <= OPENING:
            self.close()
            self.overlong = False
            self._by_ids = version >= TOPIC_IDS_FROM
        self._epoch = epoch % GREATEST + 1

    def asked(self, topic: TopicKey, wanted: FetchPartition) -> None:
        place = (topic, wanted.partition)
        reading = self.readings.get(place)
        if reading is None:
            reading = self.readings[place] = Reading(self, topic, wanted)
            self.overlong = self.overlong or len(topic[0]) > LONGEST_NAME
        reading.ask(wanted)

    def settled(self, request: FetchRequest, existing: int) -> bool:
        """Take in the rest of a request, and say whether the session is small enough to keep.

        The namespace has `existing` partitions.
        """
        if self.id != NO_SESSION:
            self._forget(request)
        return len(self.readings) <= existing + MOST_MISSING

    def stir(self, reading: Reading) -> None:
        self.stirred[reading] = None
        if self.on_stir is not None:
            self.on_stir()

    def close(self) -> None:
        for reading in self.readings.values():
            reading.let_go()
        self.id, self.readings, self.stirred, self.on_stir = NO_SESSION, {}, {}, None

    def suspend(self) -> None:
        """Stop watching the partitions. The next fetch looks at all of them."""
        for reading in self.readings.values():
            reading.let_go()
            reading.stir()

    def check_turn(self, request: FetchRequest, version: int) -> None:
        if request.session_epoch != self._epoch:
            raise Refused(Code.INVALID_FETCH_SESSION_EPOCH, f"the next epoch is {self._epoch}")
        if self._by_ids != (version >= TOPIC_IDS_FROM):
            raise Refused(Code.FETCH_SESSION_TOPIC_ID_ERROR, "a session has names or ids, not both")

    def _forget(self, request: FetchRequest) -> None:
        for gone in request.forgotten_topics_data:
            for index in gone.partitions:
                reading = self.readings.pop(((gone.topic, gone.topic_id), index), None)
                if reading is not None:
                    reading.let_go()
                    self.stirred.pop(reading, None)


def refusal(index: int, code: int) -> FetchedPartition:
    return FetchedPartition(partition_index=index, error_code=code, high_watermark=-1)
