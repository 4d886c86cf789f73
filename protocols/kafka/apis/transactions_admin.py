"""DescribeProducers, DescribeTransactions and ListTransactions."""

from collections import defaultdict
from typing import Any, Final

from broker.access import Right
from broker.errors import BrokerError
from broker.node import Client
from broker.time import date_of
from broker.topics import SEQUENCES, Producer
from broker.transactions import State
from protocols.kafka.addressing import find_led
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import transactions as wire

# Valid in a filter. A transaction is in the first two while markers go to spread partitions.
TRANSIENT_STATES: Final = ("PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead")


def _refuse_producers(
    request: wire.DescribeProducersRequest, code: Code, text: str
) -> wire.DescribeProducersResponse:
    topics = [
        wire.TopicProducers(
            name=topic.name,
            partitions=[_no_producers(each, code, text) for each in topic.partition_indexes],
        )
        for topic in request.topics
    ]
    return wire.DescribeProducersResponse(topics=topics)


def _no_producers(index: int, code: Code, text: str) -> wire.PartitionProducers:
    return wire.PartitionProducers(partition_index=index, error_code=code, error_message=text)


@serves(wire.DESCRIBE_PRODUCERS, refuse=_refuse_producers)
async def describe_producers(
    call: Call[wire.DescribeProducersResponse], request: wire.DescribeProducersRequest
) -> wire.DescribeProducersResponse:
    topics = [
        wire.TopicProducers(
            name=topic.name,
            partitions=await call.each(
                _producers(call, topic.name, each) for each in topic.partition_indexes
            ),
        )
        for topic in request.topics
    ]
    return wire.DescribeProducersResponse(topics=topics)


def _producers(call: Call[Any], topic: str, index: int) -> wire.PartitionProducers:
    try:
        producers = find_led(call, Right.READ, topic, index).producers.by_id
    except BrokerError as error:
        return _no_producers(index, code_for(error), reason(error))
    states = [_producer(producer_id, producer) for producer_id, producer in producers.items()]
    return wire.PartitionProducers(partition_index=index, active_producers=states)


def _producer(producer_id: int, producer: Producer) -> wire.ProducerState:
    batches = producer.batches
    return wire.ProducerState(
        producer_id=producer_id,
        producer_epoch=producer.epoch,
        last_sequence=(producer.next_sequence - 1) % SEQUENCES if batches else -1,
        last_timestamp=batches[-1].timestamp if batches else producer.seen,
        coordinator_epoch=-1,
        current_txn_start_offset=producer.transaction_start,
    )


def _refuse_transactions(
    request: wire.DescribeTransactionsRequest, code: Code, text: str
) -> wire.DescribeTransactionsResponse:
    states = [
        wire.DescribedTransaction(transactional_id=name, error_code=code)
        for name in request.transactional_ids
    ]
    return wire.DescribeTransactionsResponse(transaction_states=states)


@serves(wire.DESCRIBE_TRANSACTIONS, refuse=_refuse_transactions)
async def describe_transactions(
    call: Call[wire.DescribeTransactionsResponse], request: wire.DescribeTransactionsRequest
) -> wire.DescribeTransactionsResponse:
    states = await call.each(_transaction(call.client, name) for name in request.transactional_ids)
    return wire.DescribeTransactionsResponse(transaction_states=states)


def _transaction(client: Client, name: str) -> wire.DescribedTransaction:
    try:
        transaction = client.namespace.transactions.get(client, name)
    except BrokerError as error:
        return wire.DescribedTransaction(transactional_id=name, error_code=code_for(error))
    indexes: dict[str, list[int]] = defaultdict(list)
    for topic, index in sorted(transaction.partitions.values()):
        if client.sees("topic", topic):
            indexes[topic].append(index)
    return wire.DescribedTransaction(
        transactional_id=name,
        transaction_state=client.namespace.transactions.state_name(transaction),
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_start_time_ms=date_of(transaction.changed)
        if transaction.state is State.ONGOING
        else -1,
        producer_id=transaction.identity.producer,
        producer_epoch=transaction.identity.epoch,
        topics=[wire.TransactionTopic(topic=topic, partitions=indexes[topic]) for topic in indexes],
    )


@serves(wire.LIST_TRANSACTIONS)
def list_transactions(
    call: Call[wire.ListTransactionsResponse], request: wire.ListTransactionsRequest
) -> wire.ListTransactionsResponse:
    client = call.client
    states, producers = set(request.state_filters), set(request.producer_id_filters)
    now = client.shard.clock.now()
    transactions = client.namespace.transactions
    listed = [
        wire.ListedTransaction(
            transactional_id=each.name,
            producer_id=each.identity.producer,
            transaction_state=transactions.state_name(each),
        )
        for each in transactions.visible(client)
        if (not states or transactions.state_name(each) in states)
        and (not producers or each.identity.producer in producers)
        and now - each.changed > request.duration_filter
    ]
    unknown = states.difference(TRANSIENT_STATES, (state.value for state in State))
    return wire.ListTransactionsResponse(
        unknown_state_filters=sorted(unknown), transaction_states=listed
    )
