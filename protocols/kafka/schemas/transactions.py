"""The calls of idempotent and transactional producers, and the listings of both."""

from typing import Annotated

from protocols.kafka.codec import Api, Int16, Int32, Int64, Struct


class InitProducerIdRequest(Struct):
    transactional_id: str | None
    transaction_timeout_ms: Int32
    producer_id: Annotated[Int64, "3+"] = -1
    producer_epoch: Annotated[Int16, "3+"] = -1


class InitProducerIdResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    producer_id: Int64 = -1
    producer_epoch: Int16 = -1


INIT_PRODUCER_ID = Api(
    22, InitProducerIdRequest, InitProducerIdResponse, versions="0-5", flexible=2
)


class TopicPartitions(Struct):
    name: str
    partitions: list[Int32]


class AddPartitionsToTxnRequest(Struct):
    v3_and_below_transactional_id: str
    v3_and_below_producer_id: Int64
    v3_and_below_producer_epoch: Int16
    v3_and_below_topics: list[TopicPartitions]


class AddedPartition(Struct):
    partition_index: Int32
    partition_error_code: Int16


class AddedTopic(Struct):
    name: str
    results_by_partition: list[AddedPartition]


class AddPartitionsToTxnResponse(Struct):
    throttle_time_ms: Int32 = 0
    results_by_topic_v3_and_below: list[AddedTopic]


# Later versions pass only between Kafka's brokers.
ADD_PARTITIONS_TO_TXN = Api(
    24, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, versions="0-3", flexible=3
)


class AddOffsetsToTxnRequest(Struct):
    transactional_id: str
    producer_id: Int64
    producer_epoch: Int16
    group_id: str


class AddOffsetsToTxnResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0


ADD_OFFSETS_TO_TXN = Api(
    25, AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, versions="0-4", flexible=3
)


class EndTxnRequest(Struct):
    transactional_id: str
    producer_id: Int64
    producer_epoch: Int16
    committed: bool


class EndTxnResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    producer_id: Annotated[Int64, "5+"] = -1
    producer_epoch: Annotated[Int16, "5+"] = -1


END_TXN = Api(26, EndTxnRequest, EndTxnResponse, versions="0-5", flexible=3)


class ProducersTopic(Struct):
    name: str
    partition_indexes: list[Int32]


class DescribeProducersRequest(Struct):
    topics: list[ProducersTopic]


class ProducerState(Struct):
    producer_id: Int64
    producer_epoch: Int32
    last_sequence: Int32 = -1
    last_timestamp: Int64 = -1
    coordinator_epoch: Int32
    current_txn_start_offset: Int64 = -1


class PartitionProducers(Struct):
    partition_index: Int32
    error_code: Int16 = 0
    error_message: str | None = None
    active_producers: list[ProducerState] = []


class TopicProducers(Struct):
    name: str
    partitions: list[PartitionProducers]


class DescribeProducersResponse(Struct):
    throttle_time_ms: Int32 = 0
    topics: list[TopicProducers]


DESCRIBE_PRODUCERS = Api(
    61, DescribeProducersRequest, DescribeProducersResponse, versions="0", flexible=0
)


class DescribeTransactionsRequest(Struct):
    transactional_ids: list[str]


class TransactionTopic(Struct):
    topic: str
    partitions: list[Int32]


class DescribedTransaction(Struct):
    error_code: Int16 = 0
    transactional_id: str
    transaction_state: str = ""
    transaction_timeout_ms: Int32 = 0
    transaction_start_time_ms: Int64 = 0
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    topics: list[TransactionTopic] = []


class DescribeTransactionsResponse(Struct):
    throttle_time_ms: Int32 = 0
    transaction_states: list[DescribedTransaction]


DESCRIBE_TRANSACTIONS = Api(
    65, DescribeTransactionsRequest, DescribeTransactionsResponse, versions="0", flexible=0
)


class ListTransactionsRequest(Struct):
    state_filters: list[str]
    producer_id_filters: list[Int64]
    duration_filter: Annotated[Int64, "1+"] = -1


class ListedTransaction(Struct):
    transactional_id: str
    producer_id: Int64
    transaction_state: str


class ListTransactionsResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    unknown_state_filters: list[str] = []
    transaction_states: list[ListedTransaction] = []


LIST_TRANSACTIONS = Api(
    66, ListTransactionsRequest, ListTransactionsResponse, versions="0-1", flexible=0
)
