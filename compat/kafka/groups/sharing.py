"""A share group's member on a bare connection, and what such a test sets up."""

from confluent_kafka import Producer

from compat.kafka.groups.members import Subscriber
from compat.kafka.wire import Wire
from compat.waiting import eventually
from protocols.kafka.schemas import configs, consumer_groups, share

ACCEPT, RELEASE, REJECT, RENEW = 1, 2, 3, 4


def produce(broker, topic, count, partition=0, **config):
    """Records whose values count from 0."""
    producer = Producer({"bootstrap.servers": broker.kafka, **config})
    for number in range(count):
        producer.produce(topic, str(number), partition=partition)
    assert producer.flush(60) == 0


def configure(broker, group, values):
    """Set a group's configs, and return the error code."""
    changes = [
        configs.ConfigChange(name=name, config_operation=0, value=str(value))
        for name, value in values.items()
    ]
    resource = configs.ChangedConfigs(
        resource_type=configs.ResourceType.GROUP, resource_name=group, configs=changes
    )
    with Wire(broker.kafka) as wire:
        request = configs.IncrementalAlterConfigsRequest(resources=[resource])
        return wire.call(configs.INCREMENTAL_ALTER_CONFIGS, request).responses[0].error_code


class ShareConsumer(Subscriber):
    """Reads the first partition of the topic that has its group's name."""

    def __init__(self, address, group):
        super().__init__(address, group)
        self.id = self.id.replace("-", "")[:21] + "A"  # a UUID in base 64
        self.session = 0

    def heartbeat(self, **fields):
        request = consumer_groups.ShareGroupHeartbeatRequest(
            group_id=self.group, member_id=self.id, **fields
        )
        return consumer_groups.SHARE_GROUP_HEARTBEAT, request

    def join(self):
        self.generation = 0
        return self.beat(subscribed_topic_names=[self.group])

    def start(self):
        self.join()
        eventually(lambda: self.partitions or self.beat() is None)
        return self

    def ask(self, acks=(), **fields):
        fields = {"min_bytes": 1, "max_records": 500, "batch_size": 500} | fields
        self.send(share.SHARE_FETCH, share.ShareFetchRequest(**self._session(acks) | fields))

    def acquired(self):
        """The answer to `ask`: the delivery count by offset."""
        response = self.receive()
        assert not response.error_code, response
        return {
            offset: run.delivery_count
            for topic in response.responses
            for partition in topic.partitions
            for run in partition.acquired_records
            for offset in range(run.first_offset, run.last_offset + 1)
        }

    def poll(self, **fields):
        self.ask(**{"max_wait_ms": 100} | fields)
        return self.acquired()

    def take(self, **fields):
        return eventually(lambda: self.poll(**fields))

    def acknowledge(self, *acks, **fields):
        """Each is (first offset, last offset, type, ...). Returns the error code."""
        request = share.ShareAcknowledgeRequest(**self._session(acks) | fields)
        response = self.call(share.SHARE_ACKNOWLEDGE, request)
        codes = [each.error_code for topic in response.responses for each in topic.partitions]
        return response.error_code or max(codes, default=0)

    def stop(self):
        self.acknowledge(share_session_epoch=-1)
        self.session = 0
        self.beat(member_epoch=-1)

    def progress(self):
        """The first partition's start offset and lag."""
        topics = [share.WantedTopic(topic_name=self.group, partitions=[0])]
        wanted = [share.WantedGroup(group_id=self.group, topics=topics)]
        request = share.DescribeShareGroupOffsetsRequest(groups=wanted)
        (group,) = self.call(share.DESCRIBE_SHARE_GROUP_OFFSETS, request).groups
        (partition,) = group.topics[0].partitions
        return partition.start_offset, partition.lag

    def move(self, offset):
        starts = [share.NewStart(partition_index=0, start_offset=offset)]
        topics = [share.NewStarts(topic_name=self.group, partitions=starts)]
        request = share.AlterShareGroupOffsetsRequest(group_id=self.group, topics=topics)
        response = self.call(share.ALTER_SHARE_GROUP_OFFSETS, request)
        return response.error_code or response.responses[0].partitions[0].error_code

    def forget(self):
        topics = [share.UnwantedTopic(topic_name=self.group)]
        request = share.DeleteShareGroupOffsetsRequest(group_id=self.group, topics=topics)
        response = self.call(share.DELETE_SHARE_GROUP_OFFSETS, request)
        return response.error_code or response.responses[0].error_code

    def _session(self, acks):
        batches = [
            share.AcknowledgementBatch(
                first_offset=first, last_offset=last, acknowledge_types=types
            )
            for first, last, *types in acks
        ]
        partition = share.SharePartition(partition_index=0, acknowledgement_batches=batches)
        self.session += 1
        return {
            "group_id": self.group,
            "member_id": self.id,
            "share_session_epoch": self.session - 1,
            "topics": [
                share.ShareTopic(topic_id=self.assigned[0].topic_id, partitions=[partition])
            ],
        }
