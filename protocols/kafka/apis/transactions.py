"""InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.

InitProducerId 3 lets a producer raise its own epoch. EndTxn 5 raises it at every end.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from broker.access import CLUSTER, Right
from broker.errors import BrokerError
from broker.topics import InvalidProducerEpoch, Partition
from broker.transactions import Identity, ProducerFenced
from protocols.kafka.addressing import find_partition
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for
from protocols.kafka.registry import serves
from protocols.kafka.schemas import transactions as wire

FENCED_FROM: Final = 2
INIT_FENCED_FROM: Final = 4
RENEWAL_FROM: Final = 5


@contextmanager
def _fencing(knows_fenced: bool) -> Iterator[None]:
    """Clients older than PRODUCER_FENCED expect the code that it was split from."""
    try:
        yield
    except ProducerFenced as error:
        if knows_fenced:
            raise
        raise InvalidProducerEpoch(str(error)) from None


@serves(wire.INIT_PRODUCER_ID)
def init_producer_id(
    call: Call[wire.InitProducerIdResponse], request: wire.InitProducerIdRequest
) -> wire.InitProducerIdResponse:
    transactions = call.client.namespace.transactions
    if request.transactional_id is None:
        if not call.client.permissions.may_somewhere(Right.WRITE):
            call.client.require(Right.IDEMPOTENT_WRITE, CLUSTER, "")
        identity = transactions.new_producer()
    else:
        was = Identity(request.producer_id, request.producer_epoch)
        with _fencing(call.version >= INIT_FENCED_FROM):
            identity = transactions.init_producer_id(
                call.client,
                request.transactional_id,
                request.transaction_timeout_ms,
                was if was.producer >= 0 else None,
            )
    return wire.InitProducerIdResponse(producer_id=identity.producer, producer_epoch=identity.epoch)


def _additions(
    request: wire.AddPartitionsToTxnRequest, usual: Code, others: dict[tuple[str, int], Code]
) -> wire.AddPartitionsToTxnResponse:
    topics = []
    for topic in request.v3_and_below_topics:
        results = [
            wire.AddedPartition(
                partition_index=index, partition_error_code=others.get((topic.name, index), usual)
            )
            for index in topic.partitions
        ]
        topics.append(wire.AddedTopic(name=topic.name, results_by_partition=results))
    return wire.AddPartitionsToTxnResponse(results_by_topic_v3_and_below=topics)


@serves(wire.ADD_PARTITIONS_TO_TXN, refuse=lambda request, code, _: _additions(request, code, {}))
def add_partitions_to_txn(
    call: Call[wire.AddPartitionsToTxnResponse], request: wire.AddPartitionsToTxnRequest
) -> wire.AddPartitionsToTxnResponse:
    """Add all the partitions or none."""
    client, name = call.client, request.v3_and_below_transactional_id
    client.namespace.transactions.check_use(client, name)
    partitions: list[Partition] = []
    refused: dict[tuple[str, int], Code] = {}
    for topic in request.v3_and_below_topics:
        for index in topic.partitions:
            try:
                partitions.append(find_partition(client, Right.WRITE, topic.name, index))
            except BrokerError as error:
                refused[topic.name, index] = code_for(error)
    if refused:
        return _additions(request, Code.OPERATION_NOT_ATTEMPTED, refused)
    identity = Identity(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch)
    with _fencing(call.version >= FENCED_FROM):
        client.namespace.transactions.add_partitions(client, name, identity, partitions)
    return _additions(request, Code.NONE, {})


@serves(wire.ADD_OFFSETS_TO_TXN)
def add_offsets_to_txn(
    call: Call[wire.AddOffsetsToTxnResponse], request: wire.AddOffsetsToTxnRequest
) -> wire.AddOffsetsToTxnResponse:
    client = call.client
    client.namespace.transactions.check_use(client, request.transactional_id)
    client.namespace.groups.get(client, request.group_id)
    identity = Identity(request.producer_id, request.producer_epoch)
    with _fencing(call.version >= FENCED_FROM):
        client.namespace.transactions.add_group(
            client, request.transactional_id, identity, request.group_id
        )
    return wire.AddOffsetsToTxnResponse()


@serves(wire.END_TXN)
def end_txn(call: Call[wire.EndTxnResponse], request: wire.EndTxnRequest) -> wire.EndTxnResponse:
    with _fencing(call.version >= FENCED_FROM):
        identity = call.client.namespace.transactions.end(
            call.client,
            request.transactional_id,
            Identity(request.producer_id, request.producer_epoch),
            request.committed,
            renew=call.version >= RENEWAL_FROM,
        )
    return wire.EndTxnResponse(producer_id=identity.producer, producer_epoch=identity.epoch)
