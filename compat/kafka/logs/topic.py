"""A new topic on a bare connection, with each log request as one short call."""

from compat.kafka.wire import Wire
from compat.waiting import eventually
from protocols.kafka.schemas import fetch, groups, offsets, produce, topics
from protocols.kafka.schemas import transactions as txn
from protocols.kafka.schemas.configs import ConfigValue
from tests.kafka.batches import batch, values

LATEST, EARLIEST, NEWEST = -1, -2, -3
MB = 1024 * 1024
COORDINATOR_BUSY = (14, 15, 16, 51)


class Topic:
    def __init__(self, address, name, partitions, configs):
        self.address = address
        self.name = name
        self.wire = Wire(address)
        settings = [ConfigValue(name=k.replace("_", "."), value=str(v)) for k, v in configs.items()]
        new = topics.NewTopic(name=name, num_partitions=partitions, configs=settings)
        (created,) = self.wire.call(
            topics.CREATE_TOPICS, topics.CreateTopicsRequest(topics=[new])
        ).topics
        assert created.error_code == 0, created.error_message
        self.id = created.topic_id
        eventually(lambda: not any(self.offset(LATEST, at).error_code for at in range(partitions)))

    def reconnect(self):
        self.wire.close()
        self.wire = Wire(self.address)

    def produce_request(self, data, partition=0, acks=-1, transactional_id=None):
        parts = [produce.PartitionData(index=partition, records=data)]
        topic = produce.TopicData(name=self.name, topic_id=self.id, partition_data=parts)
        return produce.ProduceRequest(
            transactional_id=transactional_id, acks=acks, timeout_ms=30_000, topic_data=[topic]
        )

    def produce(self, data, version=None, **options):
        answer = self.wire.call(produce.PRODUCE, self.produce_request(data, **options), version)
        return answer.responses[0].partition_responses[0]

    def append(self, *contents, partition=0, **options):
        """Produce one batch, which must be accepted, and return its offset."""
        result = self.produce(batch(*contents, **options), partition=partition)
        assert result.error_code == 0, result
        return result.base_offset

    def fetch_request(self, offset=0, partitions=(0,), limit=MB, epoch=-1, **options):
        parts = [
            fetch.FetchPartition(
                partition=each,
                fetch_offset=offset,
                partition_max_bytes=limit,
                current_leader_epoch=epoch,
            )
            for each in partitions
        ]
        topic = fetch.FetchTopic(topic=self.name, topic_id=self.id, partitions=parts)
        return fetch.FetchRequest(topics=[topic], **{"max_wait_ms": 0, "min_bytes": 1, **options})

    def fetch_all(self, offset=0, version=None, **options):
        answer = self.wire.call(fetch.FETCH, self.fetch_request(offset, **options), version)
        return answer.responses[0].partitions

    def fetch(self, offset=0, **options):
        return self.fetch_all(offset, **options)[0]

    def values(self, offset=0, **options):
        return values(data_of(self.fetch(offset, **options)))

    def offset(self, time, partition=0, committed=False, version=None):
        part = offsets.ListOffsetsPartition(partition_index=partition, timestamp=time)
        request = offsets.ListOffsetsRequest(
            replica_id=-1,
            isolation_level=committed,
            topics=[offsets.ListOffsetsTopic(name=self.name, partitions=[part])],
            timeout_ms=30_000,
        )
        return self.wire.call(offsets.LIST_OFFSETS, request, version).topics[0].partitions[0]

    @property
    def end(self):
        return self.offset(LATEST).offset

    def delete_records(self, offset):
        part = offsets.DeleteRecordsPartition(partition_index=0, offset=offset)
        topic = offsets.DeleteRecordsTopic(name=self.name, partitions=[part])
        request = offsets.DeleteRecordsRequest(topics=[topic], timeout_ms=30_000)
        return self.wire.call(offsets.DELETE_RECORDS, request).topics[0].partitions[0]

    def coordinate(self, api, request, version=None):
        """Call the transaction coordinator, again for as long as it says that it is busy."""

        def settled():
            answer = self.wire.call(api, request, version)
            return None if answer.error_code in COORDINATOR_BUSY else answer

        return eventually(settled)

    def init_producer(self, transactional_id=None, timeout_ms=60_000, version=None, **resumed):
        if transactional_id:  # Apache Kafka makes its transaction log when it is first looked for
            search = groups.FindCoordinatorRequest(key=transactional_id, key_type=1)
            self.coordinate(groups.FIND_COORDINATOR, search, 1)
        request = txn.InitProducerIdRequest(
            transactional_id=transactional_id, transaction_timeout_ms=timeout_ms, **resumed
        )
        return self.coordinate(txn.INIT_PRODUCER_ID, request, version)


def data_of(fetched):
    """A fetched partition's record data, which is never null."""
    records = fetched.records
    return records if isinstance(records, bytes) else b"".join(records)
