"""A group's offsets: OffsetCommit, TxnOffsetCommit, OffsetFetch and OffsetDelete."""

from collections.abc import Iterator, Sequence
from itertools import groupby, repeat
from typing import Any, Final

from broker.access import Right
from broker.errors import BrokerError
from broker.groups import (
    NO_PRODUCER,
    Commit,
    Group,
    IllegalGeneration,
    Kind,
    MemberIdentity,
    check_named,
)
from broker.node import Client
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for
from protocols.kafka.registry import serves
from protocols.kafka.schemas import commits as wire

_KNOWS_MISSING_GROUP_FROM: Final = 9  # OffsetCommit; earlier clients know ILLEGAL_GENERATION
_JOINS_TRANSACTION_FROM: Final = 5  # TxnOffsetCommit; earlier clients send AddOffsetsToTxn first

# A request's offsets are checked in one turn, so those for missing partitions are limited.
MAX_MISSING: Final = 2000

CommittedTopics = Sequence[wire.OffsetCommitTopic | wire.TxnOffsetCommitTopic]


def _commit_refused(
    request: wire.OffsetCommitRequest, code: Code, text: str
) -> wire.OffsetCommitResponse:
    return wire.OffsetCommitResponse(topics=_outcomes(request.topics, repeat(code)))


@serves(wire.OFFSET_COMMIT, refuse=_commit_refused)
async def offset_commit(
    call: Call[wire.OffsetCommitResponse], request: wire.OffsetCommitRequest
) -> wire.OffsetCommitResponse:
    commits = await call.each(_commits(request.topics, NO_PRODUCER))
    generation = request.generation_id_or_member_epoch
    claim = MemberIdentity(request.member_id, generation, request.group_instance_id)
    if call.version < _KNOWS_MISSING_GROUP_FROM:
        _check_generation_exists(call.client, request.group_id, claim)
    topics = await _commit(call, request.group_id, claim, request.topics, commits)
    return wire.OffsetCommitResponse(topics=topics)


def _txn_commit_refused(
    request: wire.TxnOffsetCommitRequest, code: Code, text: str
) -> wire.TxnOffsetCommitResponse:
    # No version of this API carries PRODUCER_FENCED.
    code = Code.INVALID_PRODUCER_EPOCH if code is Code.PRODUCER_FENCED else code
    return wire.TxnOffsetCommitResponse(topics=_outcomes(request.topics, repeat(code)))


@serves(wire.TXN_OFFSET_COMMIT, refuse=_txn_commit_refused)
async def txn_offset_commit(
    call: Call[wire.TxnOffsetCommitResponse], request: wire.TxnOffsetCommitRequest
) -> wire.TxnOffsetCommitResponse:
    client, group, producer = call.client, request.group_id, request.producer_id
    commits = await call.each(_commits(request.topics, producer))
    client.namespace.transactions.check_use(client, request.transactional_id)
    client.namespace.groups.get(client, group)
    implicit = call.version >= _JOINS_TRANSACTION_FROM
    client.namespace.transactions.check_offsets(
        client, request.transactional_id, producer, request.producer_epoch, group, implicit
    )
    claim = MemberIdentity(request.member_id, request.generation_id, request.group_instance_id)
    _check_generation_exists(client, group, claim)
    topics = await _commit(call, group, claim, request.topics, commits)
    return wire.TxnOffsetCommitResponse(topics=topics)


def _fetch_refused(
    request: wire.OffsetFetchRequest, code: Code, text: str
) -> wire.OffsetFetchResponse:
    """Before version 2 only the partitions can carry the code."""
    topics = [_without_offsets(topic, code) for topic in request.topics or ()]
    groups = [wire.FetchedGroup(group_id=each.group_id, error_code=code) for each in request.groups]
    return wire.OffsetFetchResponse(topics=topics, error_code=code, groups=groups)


@serves(wire.OFFSET_FETCH, refuse=_fetch_refused)
async def offset_fetch(
    call: Call[wire.OffsetFetchResponse], request: wire.OffsetFetchRequest
) -> wire.OffsetFetchResponse:
    if call.version < 8:
        wanted = wire.WantedGroup(group_id=request.group_id, topics=request.topics)
        return wire.OffsetFetchResponse(topics=await _fetch(call, wanted, request.require_stable))
    groups = []
    for wanted in request.groups:
        await call.pace()
        groups.append(wire.FetchedGroup(group_id=wanted.group_id))
        try:
            groups[-1].topics = await _fetch(call, wanted, request.require_stable)
        except BrokerError as error:
            groups[-1].error_code = code_for(error)
    return wire.OffsetFetchResponse(groups=groups)


@serves(wire.OFFSET_DELETE)
async def offset_delete(
    call: Call[wire.OffsetDeleteResponse], request: wire.OffsetDeleteRequest
) -> wire.OffsetDeleteResponse:
    def delete(topic: str, partition: int) -> Code:
        try:
            groups.delete_offsets(call.client, request.group_id, topic, [partition])
        except BrokerError as error:
            return code_for(error)
        return Code.NONE

    check_named(request.group_id)
    groups = call.client.namespace.groups
    group = groups.find(call.client, request.group_id, Right.DELETE)
    group.check_keeps_offsets()
    group.topics_in_use()
    codes = await call.each(
        delete(topic.name, each.partition_index)
        for topic in request.topics
        for each in topic.partitions
    )
    return wire.OffsetDeleteResponse(topics=_outcomes(request.topics, iter(codes)))


def _check_generation_exists(client: Client, group: str, claim: MemberIdentity) -> None:
    if claim.generation >= 0 and client.namespace.groups.get(client, group) is None:
        raise IllegalGeneration(f"there is no group {group!r}")


def _commits(topics: CommittedTopics, producer: int) -> Iterator[Commit]:
    return (
        Commit(
            topic.name,
            each.partition_index,
            each.committed_offset,
            each.committed_leader_epoch,
            each.committed_metadata or "",
            producer=producer,
        )
        for topic in topics
        for each in topic.partitions
    )


async def _commit(
    call: Call[Any],
    group: str,
    claim: MemberIdentity,
    topics: CommittedTopics,
    commits: list[Commit],
) -> list[wire.TopicOutcome]:
    """All the offsets are stored in one turn, and so in one commit."""
    if len(commits) > len(call.client.namespace.topics.by_log) + MAX_MISSING:
        text = f"{len(commits)} offsets are over {MAX_MISSING} more than there are partitions"
        raise Refused(Code.POLICY_VIOLATION, text)
    errors = call.client.namespace.groups.commit(call.client, group, claim, commits)
    await call.pace(len(commits))
    return _outcomes(topics, (Code.NONE if error is None else code_for(error) for error in errors))


def _outcomes(
    topics: CommittedTopics | list[wire.OffsetDeleteTopic], codes: Iterator[Code]
) -> list[wire.TopicOutcome]:
    """Pair each partition of the request with the next of `codes`."""
    return [
        wire.TopicOutcome(
            name=topic.name,
            partitions=[
                wire.PartitionOutcome(partition_index=each.partition_index, error_code=next(codes))
                for each in topic.partitions
            ],
        )
        for topic in topics
    ]


async def _fetch(
    call: Call[wire.OffsetFetchResponse], wanted: wire.WantedGroup, stable: bool
) -> list[wire.FetchedTopic]:
    """A group's offsets are read in one turn, so that none of a transaction's is seen alone."""
    client = call.client
    await call.pace(len(wanted.topics or ()))
    group = client.namespace.groups.get(client, wanted.group_id, Right.DESCRIBE)
    topics = _every_topic(client, group) if wanted.topics is None else wanted.topics
    claim = MemberIdentity(wanted.member_id or "", wanted.member_epoch)
    if group is not None and group.kind is Kind.CONSUMER and not claim.non_member:
        group.membership.check_commit(claim, transactional=False)
    fetched = []
    for topic in topics:
        if not client.sees_offsets(topic.name):
            denial = client.lacks(Right.SEE_OFFSETS, "topic", topic.name)
            fetched.append(_without_offsets(topic, code_for(denial)))
        elif group is None:
            fetched.append(_without_offsets(topic, Code.NONE))
        else:
            offsets = [_offset(group, topic.name, each, stable) for each in topic.partition_indexes]
            fetched.append(wire.FetchedTopic(name=topic.name, partitions=offsets))
    await call.pace(sum(len(topic.partitions) for topic in fetched))
    return fetched


def _every_topic(client: Client, group: Group | None) -> list[wire.WantedTopic]:
    committed = sorted(group.offsets.committed) if group else []
    return [
        wire.WantedTopic(name=topic, partition_indexes=[index for _, index in partitions])
        for topic, partitions in groupby(committed, lambda key: key[0])
        if client.sees_offsets(topic)
    ]


def _offset(group: Group, topic: str, index: int, stable: bool) -> wire.FetchedOffset:
    if stable and group.offsets.unstable((topic, index)):
        return wire.FetchedOffset(partition_index=index, error_code=Code.UNSTABLE_OFFSET_COMMIT)
    commit = group.offsets.committed.get((topic, index))
    if commit is None:
        return wire.FetchedOffset(partition_index=index)
    return wire.FetchedOffset(
        partition_index=index,
        committed_offset=commit.offset,
        committed_leader_epoch=commit.leader_epoch,
        metadata=commit.metadata,
    )


def _without_offsets(topic: wire.WantedTopic, code: Code) -> wire.FetchedTopic:
    partitions = [
        wire.FetchedOffset(partition_index=index, error_code=code)
        for index in topic.partition_indexes
    ]
    return wire.FetchedTopic(name=topic.name, partitions=partitions)
