"""What the random conversations share: seeded choices, and topics on both brokers."""

import random
from operator import attrgetter

from compat.kafka.admin import new_topic
from compat.kafka.wire import NotUtf8
from protocols.kafka.schemas import commits, produce, topics
from tests.kafka.batches import batch

ODD_ENDINGS = ["", " with space", "/é☃", "\0", ":a,b=c", "x" * 200]
BY_NAME = attrgetter("name")
UNKNOWN_ID = b"an unknown topic"


class Conversation:
    """Each method named in `STEPS` makes one random request, as often as its weight there says."""

    STEPS: dict[str, int]

    def __init__(self, brokers, seed, prefix):
        self.brokers = brokers
        self.control = brokers.control
        self.chance = random.Random(seed)
        self.prefix = prefix
        self.topic_ids = {}
        self.is_odd = False

    def step(self):
        (name,) = self.chance.choices(list(self.STEPS), list(self.STEPS.values()))
        self.is_odd = False
        getattr(self, name)()

    def pick(self, *options):
        return self.chance.choice(options)

    def mostly(self, usual, *odd):
        """One step has one oddity at most, as the brokers may name either of two faults."""
        if self.is_odd or self.chance.random() > 0.1:
            return usual
        self.is_odd = True
        return self.pick(*odd)

    def several(self, make, key=lambda item: item):
        """A list for a request, in which no two items have the same key."""
        items = [make() for _ in range(self.pick(1, 1, 2, 3))]
        return list({key(item): item for item in items}.values())

    def version(self, api, first=0):
        """Often the newest. Apache Kafka 4 serves the API from version `first`."""
        return self.pick(api.versions[-1], self.pick(*(v for v in api.versions if v >= first)))

    def odd_name(self, stem):
        name = f"{self.prefix}-{stem}"
        return self.pick(NotUtf8(name.encode() + b"\xfe\xff"), *(name + it for it in ODD_ENDINGS))

    def create_topic(self, name, partitions, configs=None):
        request = topics.CreateTopicsRequest(topics=[new_topic(name, partitions, configs)])
        self.topic_ids[name] = self.control.call(topics.CREATE_TOPICS, request).topics[0].topic_id
        self.brokers.await_metadata()

    def append(self, topic, partition, data, version=12, transactional_id=None):
        parts = [produce.PartitionData(index=partition, records=data)]
        request = produce.ProduceRequest(
            transactional_id=transactional_id,
            acks=-1,
            timeout_ms=30_000,
            topic_data=[produce.TopicData(name=topic, partition_data=parts)],
        )
        answer = self.control.call(produce.PRODUCE, request, version)
        return answer.responses[0].partition_responses[0]

    def commit_one(self, group, version=None, metadata=None, **claim):
        part = commits.OffsetCommitPartition(
            partition_index=0,
            committed_offset=self.chance.randrange(100),
            committed_metadata=metadata,
        )
        topic = commits.OffsetCommitTopic(name=self.prefix, partitions=[part])
        request = commits.OffsetCommitRequest(group_id=group, topics=[topic], **claim)
        self.control.call(commits.OFFSET_COMMIT, request, version)

    def batch(self, count):
        times = [self.chance.randrange(1000, 1020) for _ in range(count)]
        return batch(*[b"value"] * count, times=times)

    def finish(self):
        """Delete the topics, so that many seeds do not slow Apache Kafka down."""
        request = topics.DeleteTopicsRequest(topic_names=list(self.topic_ids))
        for side in range(2):
            self.control.call_one(side, topics.DELETE_TOPICS, request, 5)
