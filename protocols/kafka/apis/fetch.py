"""Fetch, versions 0 to 17.

4 brings record batches and isolation, 7 sessions, 10 zstd and 13 topic ids.
"""

from collections.abc import Callable
from functools import partial
from typing import Final

from broker.access import CONSUME_QUOTA, Right
from broker.errors import BrokerError, Unavailable
from broker.memory import SHARED_BYTES
from broker.messages import codecs
from broker.node import Client
from broker.shard import PAGE_BYTES, Future, in_slices, page, pause, run
from broker.store import Entry
from broker.time import TimerHandle, TurnBudget
from broker.topics import Partition
from protocols.kafka.addressing import check_leader_epoch, find_led
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for
from protocols.kafka.fetch_cache import FetchSessions
from protocols.kafka.fetch_session import (
    NO_SESSION,
    OPENING,
    CachedPartition,
    Session,
    TopicKey,
    refusal,
)
from protocols.kafka.records import legacy
from protocols.kafka.records.builder import gap_batch
from protocols.kafka.records.entries import wire_pieces
from protocols.kafka.registry import serves
from protocols.kafka.schemas import fetch as wire
from protocols.kafka.schemas.fetch import FetchRequest, FetchResponse

TIMESTAMPS_FROM: Final = 2
BATCHES_FROM: Final = 4
ZSTD_FROM: Final = 10
# The most asked of the store at once, which bounds the work of one turn.
READ_BYTES: Final = 4 * PAGE_BYTES
# An answer takes only this much more once it has a paced read, as it is encoded in one turn.
PACED_BYTES: Final = 4 * READ_BYTES


def _refuse(request: FetchRequest, code: Code, text: str) -> FetchResponse:
    """A request outside a session may be of a version that has no error code for the whole."""
    answers = [
        wire.FetchedTopic(
            topic=topic.topic,
            topic_id=topic.topic_id,
            partitions=[refusal(part.partition, code) for part in topic.partitions],
        )
        for topic in request.topics
        if request.session_epoch <= OPENING
    ]
    return FetchResponse(error_code=code, responses=answers)


@serves(wire.FETCH, refuse=_refuse)
def fetch(call: Call[FetchResponse], request: FetchRequest) -> None:
    session = call.handler.shared(FetchSessions).resume(call, request)
    session.begin(request, call.version)
    run(_Fetch(call, request, session).serve(), lambda _: None, call.guarded)


class _Fetch:
    """One request. It gathers batches as they become readable, until there is reason to answer."""

    def __init__(self, call: Call[FetchResponse], request: FetchRequest, session: Session) -> None:
        self._call = call
        self._request = request
        self._session = session
        self._client: Client = call.client
        self._version: int = call.version
        self._committed: bool = request.isolation_level == 1
        self._budget = TurnBudget()
        self._size = 0
        self._limit: int = min(request.max_bytes, call.settings.kafka_max_fetch_bytes)
        if self._client.allowance is not None:
            self._limit = self._client.allowance.most_at_once(CONSUME_QUOTA, self._limit)
        self._may_wait: bool = request.max_wait_ms > 0
        self._gathering = True
        self._paced = False
        self._timer: TimerHandle | None = None
        self._seen: dict[CachedPartition, None] = {}

    async def serve(self) -> None:
        session, namespace = self._session, self._client.namespace
        for topic in self._request.topics:
            key = (topic.topic, topic.topic_id)
            for wanted in topic.partitions:
                session.update(key, wanted)
                if self._budget.spend():
                    await pause(namespace.shard.journal)
        epoch: int = self._request.session_epoch
        small = session.end_updates(self._request, len(namespace.topics.by_log))
        if epoch == OPENING and small:
            self._call.handler.shared(FetchSessions).keep(self._call, session)
        elif epoch > OPENING and not small:
            self._call.handler.shared(FetchSessions).close(session)
            raise Refused(Code.FETCH_SESSION_ID_NOT_FOUND, "the session has grown too large")
        self._may_wait = self._may_wait and len(session.partitions) > 0
        await self._gather()

    async def _gather(self) -> None:
        dirty, self._session.dirty = self._session.dirty, {}
        self._seen.update(dirty)
        behind: list[tuple[CachedPartition, Partition]] = []
        first = 0
        for cached in dirty:
            partition = self._open(cached)
            if partition is not None and cached.offset < self._stop(partition):
                if partition.log.id == self._session.starved:
                    first = len(behind)
                behind.append((cached, partition))
            if self._budget.spend():
                await pause(self._client.journal)
        if behind:
            await self._read_all(behind[first:] + behind[:first])
        if self._may_wait and self._size < self._request.min_bytes:
            self._wait()
        else:
            await self._finish()

    def _open(self, cached: CachedPartition) -> Partition | None:
        """Look the partition up afresh each time, since rights and topics come and go."""
        name, topic_id = cached.topic
        try:
            found = find_led(self._call, Right.READ, name, cached.index, topic_id)
            partition = cached.follow(found)
            check_leader_epoch(partition, cached.wanted.current_leader_epoch)
            partition.check_offset(cached.offset)
            if self._version < ZSTD_FROM and partition.config.compression == "zstd":
                raise Refused(Code.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs a newer Fetch")
        except BrokerError as error:
            self._may_wait = False
            cached.error = code_for(error)
            return None
        return partition

    def _stop(self, partition: Partition) -> int:
        return partition.last_stable_offset if self._committed else partition.log.high_watermark

    async def _read_all(self, behind: list[tuple[CachedPartition, Partition]]) -> None:
        for cached, partition in behind:
            if not await self._read(cached, partition):
                self._may_wait = False
                if not cached.pieces:
                    self._session.starved = partition.log.id
                    return

    async def _read(self, cached: CachedPartition, partition: Partition) -> bool:
        """Gather a partition's batches. False if some have to be left for a later fetch."""
        log, stop, memory = partition.log, self._stop(partition), self._client.shard.memory
        if not self._client.may(Right.READ, "topic", partition.topic.name):
            return False  # it has lost the right while another partition was read
        while cached.offset < stop:
            room = self._room(cached)
            if room <= 0 and self._size:
                return False
            size = max(1, min(room, READ_BYTES))
            entries = log.cached(cached.offset, size)
            if entries is None:
                entries = await self._stored(cached, partition, size)
            if entries is None:
                return True
            if not entries or entries[0].base >= stop:
                return self._skip_gap(cached, partition, stop)
            if memory.output_full:
                if self._size:
                    return False
                entries = entries[:1]
                if len(entries[0].data) >= SHARED_BYTES:
                    entries = []
                    await Future[None](self._await_output)
                    continue
            for entry in entries:
                if entry.base >= stop:
                    break
                entry.data = memory.shared_data(entry.data)
                pieces = wire_pieces(entry, partition.epoch, partition.config.log_append_time)
                if self._version < BATCHES_FROM:
                    magic = int(self._version >= TIMESTAMPS_FROM)
                    work = legacy.downgraded(b"".join(pieces), magic, cached.offset)
                    pieces = [await in_slices(log.journal, work)]
                if cached.offset < log.start or not self._take(cached, partition, entry, pieces):
                    return False
                if self._budget.spend(1 if self._is_ready(entry) else entry.count):
                    await pause(log.journal)
            # A page that used up most of the room would be followed by a read for nothing.
            if cached.offset < stop and room <= READ_BYTES:
                return False
        return True

    async def _stored(
        self, cached: CachedPartition, partition: Partition, size: int
    ) -> list[Entry] | None:
        """Read from the store, or give None: no other partition waits for the object store."""
        log, fault = partition.log, None
        if log.ready(cached.offset, partition.tell_watchers):
            if not self._paced and log.is_paced(cached.offset):
                self._paced, self._limit = True, min(self._limit, self._size + PACED_BYTES)
            try:
                return await page(log, cached.offset, size)
            except Unavailable as error:
                fault = error
        fault = fault or log.fault(cached.offset)
        if fault is not None and not cached.pieces:
            cached.error = code_for(fault)
        return None

    def _await_output(self, done: Callable[[None], None]) -> None:
        self._client.shard.memory.when_output_drains(partial(done, None))

    def _room(self, cached: CachedPartition) -> int:
        return min(cached.room, self._limit - self._size)

    def _is_ready(self, entry: Entry) -> bool:
        return self._version >= BATCHES_FROM and entry.encoding == codecs.KAFKA_BATCH

    def _take(
        self,
        cached: CachedPartition,
        partition: Partition,
        entry: Entry,
        pieces: list[bytes | memoryview],
    ) -> bool:
        """The first batch of a response goes whatever its size, so that its consumer advances."""
        size = sum(len(piece) for piece in pieces)
        if self._size and size > self._room(cached):
            return False
        for piece in pieces:
            self._call.handler.gathered(entry.data if isinstance(piece, memoryview) else piece)
        tracer = self._client.namespace.router.tracer
        if tracer is not None:
            tracer.fetched(self._client, partition.topic, partition.index, entry, cached.offset)
        cached.pieces += pieces
        cached.offset = entry.end
        cached.room -= size
        if self._committed:
            cached.note_aborted(partition, entry)
        self._size += size
        self._client.count_delivery(entry.count, size)
        return True

    def _skip_gap(self, cached: CachedPartition, partition: Partition, stop: int) -> bool:
        if cached.offset < partition.log.start or partition.log.deleted:
            return False
        if self._version >= BATCHES_FROM:
            batch = gap_batch(cached.offset, stop, partition.epoch)
            cached.pieces.append(batch)
            self._size += len(batch)
        cached.offset = stop
        return True

    def _wait(self) -> None:
        self._gathering = False
        if self._timer is None:
            clock = self._client.shard.clock
            self._timer = clock.after(self._request.max_wait_ms, self._stop_waiting)
            self._call.on_abandon = self._release
            self._session.on_dirty = self._changed
        if self._session.dirty:
            self._changed()

    def _changed(self) -> None:
        """Resume after this turn, so that one response has all that the same commit revealed."""
        if not self._gathering:
            self._gathering = True
            self._client.shard.clock.soon(self._resume)

    def _resume(self) -> None:
        run(self._gather(), lambda _: None, self._call.guarded)

    def _stop_waiting(self) -> None:
        self._may_wait = False
        self._changed()

    def _release(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._session.on_dirty = None

    async def _finish(self) -> None:
        self._release()
        session, whole = self._session, self._request.session_epoch <= OPENING
        by_topic: dict[TopicKey, list[wire.FetchedPartition]] = {}
        for cached in self._seen:
            answer = cached.answer(self._committed, whole)
            if answer is not None:
                by_topic.setdefault(cached.topic, []).append(answer)
            if self._budget.spend():
                await pause(self._client.journal)
        answers = [
            wire.FetchedTopic(topic=topic[0], topic_id=topic[1], partitions=partitions)
            for topic, partitions in by_topic.items()
        ]
        session.busy = False
        if session.id == NO_SESSION:
            session.close()
        self._call.handler.connection.slowed = self._paced
        self._call.reply_now(FetchResponse(session_id=session.id, responses=answers))
