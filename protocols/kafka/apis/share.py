"""ShareFetch and ShareAcknowledge, and the share sessions in which they come."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Any, Final

from broker.access.user import Right
from broker.alarm import Alarm
from broker.client import Client
from broker.delivery.lease import Lease
from broker.errors import BrokerError, Invalid, NotFound
from broker.groups.records import Slot
from broker.groups.sharer import Allowance, Answer, Sharer, Verdict
from broker.topics.partition import Partition
from protocols.kafka.addressing import find_partition
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.records.builder import BatchBuilder
from protocols.kafka.registry import serves
from protocols.kafka.schemas import share as wire

MAX_SESSIONS: Final = 100  # on one connection; a client has one
MAX_RECORDS: Final = 10_000  # in one answer, which is built in one turn of the loop

_OPENING: Final = 0
_CLOSING: Final = -1
_LAST_EPOCH: Final = 2**31 - 1
_MOST_DELIVERIES: Final = 2**15 - 1  # that the wire can say
# By acknowledge type. 0 reports an offset with no record, which leaves nothing to deliver.
_VERDICTS: Final = (Verdict.ACCEPT, Verdict.ACCEPT, Verdict.RELEASE, Verdict.REJECT, Verdict.RENEW)

Request = wire.ShareFetchRequest | wire.ShareAcknowledgeRequest


class Session:
    """A member's partitions, and the epoch that its next request must have."""

    def __init__(self, sharer: Sharer) -> None:
        self.sharer = sharer
        self.epoch = _OPENING
        self.slots: list[Slot] = []


class Sessions:
    """The sessions of one connection, which end with it."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str], Session] = {}
        self._watching = False

    def take_up(self, call: Call[Any], request: Request) -> Session:
        """The session that a request opens, goes on with or ends."""
        if not request.group_id or not request.member_id:
            raise Invalid("a share session needs a group id and a member id")
        key, epoch = (request.group_id, request.member_id), request.share_session_epoch
        if epoch == _OPENING and key not in self._open:
            self._add(call, key)
        session = self._open.get(key)
        if session is None:
            raise Refused(Code.SHARE_SESSION_NOT_FOUND, "the share session must be opened again")
        if epoch == _CLOSING:
            return self._open.pop(key)
        if epoch == _OPENING:
            session.slots.clear()
        elif epoch != session.epoch:
            text = f"the share session is at epoch {session.epoch}, not {epoch}"
            raise Refused(Code.INVALID_SHARE_SESSION_EPOCH, text)
        session.epoch = epoch % _LAST_EPOCH + 1
        return session

    def _add(self, call: Call[Any], key: tuple[str, str]) -> None:
        if len(self._open) >= MAX_SESSIONS:
            text = f"the connection has its limit of {MAX_SESSIONS} share sessions"
            raise Refused(Code.SHARE_SESSION_LIMIT_REACHED, text)
        self._open[key] = Session(Sharer(call.client, *key))
        if not self._watching:
            self._watching = True
            call.connection.on_close(self._close)

    def _close(self) -> None:
        for session in self._open.values():
            session.sharer.close()


@serves(wire.SHARE_FETCH)
def share_fetch(call: Call[wire.ShareFetchResponse], request: wire.ShareFetchRequest) -> None:
    epoch = request.share_session_epoch
    if epoch == _OPENING and any(batches for _, batches in _parts(request)):
        raise Invalid("the request that opens a share session cannot acknowledge")
    session = call.connection.kept(Sessions).take_up(call, request)
    fetch = Fetch(call, session)
    for slot, error in _acknowledge(call.client, session, request).items():
        part = fetch.part(slot)
        part.acknowledge_error_code, part.acknowledge_error_message = _outcome(error)
    forgotten = {(it.topic_id, n) for it in request.forgotten_topics_data for n in it.partitions}
    slots = dict.fromkeys([*session.slots, *(slot for slot, _ in _parts(request))])
    session.slots = [slot for slot in slots if slot not in forgotten]
    if epoch == _CLOSING or request.is_renew_ack or request.max_records <= 0:
        fetch.finish()
    else:
        fetch.start()


@serves(wire.SHARE_ACKNOWLEDGE)
def share_acknowledge(
    call: Call[wire.ShareAcknowledgeResponse], request: wire.ShareAcknowledgeRequest
) -> wire.ShareAcknowledgeResponse:
    if request.share_session_epoch == _OPENING:
        raise Refused(Code.INVALID_SHARE_SESSION_EPOCH, "only ShareFetch opens a share session")
    session = call.connection.kept(Sessions).take_up(call, request)
    topics: dict[bytes, list[wire.AcknowledgedPartition]] = {}
    for (topic_id, index), error in _acknowledge(call.client, session, request).items():
        part = wire.AcknowledgedPartition(
            partition_index=index, current_leader=wire.LeaderIdAndEpoch()
        )
        part.error_code, part.error_message = _outcome(error)
        topics.setdefault(topic_id, []).append(part)
    return wire.ShareAcknowledgeResponse(
        acquisition_lock_timeout_ms=session.sharer.lock_ms,
        responses=[wire.AcknowledgedTopic(topic_id=id, partitions=it) for id, it in topics.items()],
    )


class Fetch:
    """Waits until it has records or an error to report, or until its time is up."""

    def __init__(self, call: Call[wire.ShareFetchResponse], session: Session) -> None:
        self._call = call
        self._session = session
        self._parts: dict[Slot, wire.FetchedPartition] = {}
        self._unknown: set[Slot] = set()
        self._patient = call.request.max_wait_ms > 0
        self._alarm = Alarm(call.client.space.clock, call.guarded(self._give_up))
        self._again = call.guarded(self._attempt)

    def part(self, slot: Slot) -> wire.FetchedPartition:
        if slot not in self._parts:
            self._parts[slot] = wire.FetchedPartition(
                partition_index=slot[1], current_leader=wire.LeaderIdAndEpoch()
            )
        return self._parts[slot]

    def start(self) -> None:
        self._attempt()
        if self._patient and not self._call.answered:
            self._alarm.at(self._call.client.space.clock.now() + self._call.request.max_wait_ms)
            self._call.on_abandon = self._alarm.cancel

    def finish(self) -> None:
        self._alarm.cancel()
        self._session.sharer.watch(None)
        topics = [
            wire.FetchedTopic(topic_id=topic_id, partitions=[self._parts[slot] for slot in slots])
            for topic_id, slots in groupby(sorted(self._parts), lambda slot: slot[0])
        ]
        lock = self._session.sharer.lock_ms
        self._call.reply(
            wire.ShareFetchResponse(acquisition_lock_timeout_ms=lock, responses=topics)
        )

    def _give_up(self) -> None:
        self._patient = False
        self._attempt()

    def _attempt(self) -> None:
        request, sharer, slots = self._call.request, self._session.sharer, self._session.slots
        allowance = Allowance(
            min(request.max_records, MAX_RECORDS),
            min(request.max_bytes, self._call.settings.kafka_max_fetch_bytes),
        )
        if sum(self._serve(slot, allowance) for slot in slots):
            slots.append(slots.pop(0))  # so that a full partition does not starve the others
            slots[:] = [slot for slot in slots if slot not in self._unknown]
            self.finish()
        elif self._patient or sharer.stalled():
            sharer.watch(self._again)
        else:
            self.finish()

    def _serve(self, slot: Slot, allowance: Allowance) -> bool:
        """Add what there is to say about a partition. False if there is nothing."""
        try:
            partition = _partition(self._call.client, slot)
            leases = self._session.sharer.take(partition, allowance)
        except BrokerError as error:
            part = self.part(slot)
            part.error_code, part.error_message = _outcome(error)
            if isinstance(error, NotFound):  # or made-up ids could swell the session without end
                self._unknown.add(slot)
            return True
        if leases:
            part = self.part(slot)
            part.acquired_records = _acquired(leases)
            part.records = [_batch(run, partition.epoch) for run in _runs(leases)]
        return bool(leases)


def _parts(request: Request) -> Iterator[tuple[Slot, list[wire.AcknowledgementBatch]]]:
    for topic in request.topics:
        for part in topic.partitions:
            yield (topic.topic_id, part.partition_index), part.acknowledgement_batches


def _partition(client: Client, slot: Slot) -> Partition:
    return find_partition(client, Right.READ, "", slot[1], slot[0])


def _outcome(error: BrokerError | None) -> tuple[Code, str | None]:
    return (Code.NONE, None) if error is None else (code_for(error), reason(error))


def _acknowledge(
    client: Client, session: Session, request: Request
) -> dict[Slot, BrokerError | None]:
    """Carry out a request's acknowledgements, and then end its session if it asks for that."""
    errors: dict[Slot, BrokerError | None] = {}
    for slot, batches in _parts(request):
        errors.setdefault(slot, None)
        try:
            if batches:
                answers = _answers(batches, request.is_renew_ack)
                session.sharer.answer(_partition(client, slot), answers)
        except BrokerError as error:
            errors[slot] = error
    if request.share_session_epoch == _CLOSING:
        session.sharer.close()
    return errors


def _answers(batches: list[wire.AcknowledgementBatch], renewing: bool) -> list[Answer]:
    known = range(len(_VERDICTS) if renewing else _VERDICTS.index(Verdict.RENEW))
    answers: list[Answer] = []
    for batch in batches:
        first, last, types = batch.first_offset, batch.last_offset, batch.acknowledge_types
        if last < first or (answers and first <= answers[-1].last):
            raise Invalid(f"the acknowledged offsets {first} to {last} are out of order")
        if len(types) not in (1, last + 1 - first) or not all(each in known for each in types):
            raise Invalid(f"offsets {first} to {last} need one known type, or one for each")
        if len(types) == 1:
            answers.append(Answer(first, last, _VERDICTS[types[0]]))
        else:
            answers += (Answer(n, n, _VERDICTS[each]) for n, each in enumerate(types, first))
    return answers


def _runs(leases: list[Lease]) -> Iterator[list[Lease]]:
    """Split leases wherever an offset is skipped or the delivery count changes."""
    ranked = enumerate(leases)
    for _, run in groupby(ranked, lambda it: (it[1].offset - it[0], it[1].deliveries)):
        yield [lease for _, lease in run]


def _acquired(leases: list[Lease]) -> list[wire.AcquiredRecords]:
    return [
        wire.AcquiredRecords(
            first_offset=run[0].offset,
            last_offset=run[-1].offset,
            delivery_count=min(run[0].deliveries, _MOST_DELIVERIES),
        )
        for run in _runs(leases)
    ]


def _batch(leases: list[Lease], leader_epoch: int) -> bytes:
    builder = BatchBuilder(leases[0].offset)
    for lease in leases:
        message = lease.message()
        # As in Fetch, only what a Kafka producer wrote has a time of its own.
        own_time = message.timestamp >= 0 and not lease.terms.routed
        time = message.timestamp if own_time else lease.envelope.arrival
        builder.add(lease.offset, time, message.key, message.body, message.headers)
    return builder.finish(leader_epoch)
