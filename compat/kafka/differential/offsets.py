"""A random conversation about a partition's offsets, and those that a group commits."""

from typing import ClassVar

from compat.kafka.differential.conversation import BY_NAME, Conversation
from compat.kafka.wire import NotUtf8
from protocols.kafka.schemas import commits, fetch, group_admin, offsets

METADATA = [None, "", "é" * 4096, "😀" * 2048, NotUtf8(b"\x01\xfe"), "\0"]
NEWEST = -3
SPECIAL_TIMES = {
    -1: 0,
    -2: 0,
    NEWEST: 7,
    -4: 8,
    -5: 9,
}  # each with its first version of ListOffsets


class Offsets(Conversation):
    STEPS: ClassVar = {
        "produce": 5,
        "fetch": 4,
        "list_offsets": 5,
        "delete_records": 2,
        "end_of_epoch": 1,
        "commit": 6,
        "commit_too_much": 1,
        "fetch_commits": 6,
        "delete_commits": 2,
        "describe_groups": 2,
        "delete_groups": 1,
    }

    def __init__(self, brokers, seed, prefix):
        super().__init__(brokers, seed, prefix)
        self.groups = [self.odd_name("one"), self.odd_name("two")]
        self.has_deleted = False
        self.create_topic(prefix, 2, {"retention.ms": "-1"})

    def topic(self):
        return self.mostly(self.prefix, f"{self.prefix}-missing", "", "not legal")

    def partition(self):
        return self.mostly(self.pick(0, 1), -1, 2)

    def partitions(self):
        return self.several(self.partition)

    def group(self):
        return self.pick(*self.groups)

    def offset(self):
        return self.mostly(self.chance.randrange(6), -1, -2, 2**63 - 1)

    def leader_epoch(self):
        return self.mostly(self.pick(-1, 0), 1)

    def produce(self):
        data = self.batch(self.pick(1, 2, 3))
        self.append(self.topic(), self.partition(), data, self.pick(3, 8, 12))

    def fetch(self):
        wanted = fetch.FetchPartition(
            partition=self.partition(),
            fetch_offset=self.offset(),
            current_leader_epoch=self.leader_epoch(),
            partition_max_bytes=self.pick(2**20, 2**20, 1, 0),
        )
        topic = fetch.FetchTopic(
            topic=self.topic(), topic_id=self.topic_ids[self.prefix], partitions=[wanted]
        )
        request = fetch.FetchRequest(
            max_wait_ms=0,
            min_bytes=self.pick(0, 1),
            max_bytes=self.mostly(2**20, 1, 0),
            isolation_level=self.pick(0, 1),
            topics=[topic],
        )
        self.control.call(fetch.FETCH, request, self.version(fetch.FETCH, 4))

    def list_offsets(self):
        version = self.version(offsets.LIST_OFFSETS, 1)
        special = [time for time, first in SPECIAL_TIMES.items() if version >= first]
        if self.has_deleted and NEWEST in special:  # Apache Kafka may name a deleted record
            special.remove(NEWEST)
        parts = [
            offsets.ListOffsetsPartition(
                partition_index=index,
                current_leader_epoch=self.leader_epoch(),
                timestamp=self.mostly(
                    self.pick(*special, *self.chance.sample(range(999, 1022), 3)), -7
                ),
            )
            for index in self.partitions()
        ]
        request = offsets.ListOffsetsRequest(
            replica_id=self.mostly(-1, 0, -2),
            isolation_level=self.pick(0, 1),
            topics=[offsets.ListOffsetsTopic(name=self.topic(), partitions=parts)],
            timeout_ms=30_000,
        )
        self.control.call(offsets.LIST_OFFSETS, request, version)

    def delete_records(self):
        self.has_deleted = True
        part = offsets.DeleteRecordsPartition(
            partition_index=self.partition(), offset=self.offset()
        )
        request = offsets.DeleteRecordsRequest(
            topics=[offsets.DeleteRecordsTopic(name=self.topic(), partitions=[part])],
            timeout_ms=30_000,
        )
        self.control.call(offsets.DELETE_RECORDS, request, self.version(offsets.DELETE_RECORDS))

    def end_of_epoch(self):
        part = offsets.EpochPartition(
            partition=self.partition(),
            current_leader_epoch=self.leader_epoch(),
            leader_epoch=self.leader_epoch(),
        )
        api = offsets.OFFSET_FOR_LEADER_EPOCH
        request = api.request(topics=[offsets.EpochTopic(topic=self.topic(), partitions=[part])])
        self.control.call(api, request, self.version(api, 2))

    def commit(self):
        def topic():
            parts = [
                commits.OffsetCommitPartition(
                    partition_index=index,
                    committed_offset=self.offset(),
                    committed_leader_epoch=self.leader_epoch(),
                    committed_metadata=self.pick(*METADATA),
                )
                for index in self.partitions()
            ]
            return commits.OffsetCommitTopic(name=self.topic(), partitions=parts)

        request = commits.OffsetCommitRequest(
            group_id=self.group(),
            generation_id_or_member_epoch=self.mostly(-1, 0, 1, -2),
            member_id=self.mostly("", "stranger"),
            group_instance_id=self.mostly(None, "", "instance"),
            topics=self.several(topic, BY_NAME),
        )
        self.control.call(commits.OFFSET_COMMIT, request, self.version(commits.OFFSET_COMMIT, 2))

    def commit_too_much(self):
        """The group exists by then. Apache Kafka may or may not make one for a refused commit."""
        group = self.group()
        for metadata in ("", "x" * 4097):
            self.commit_one(group, metadata=metadata)

    def fetch_commits(self):
        version = self.version(commits.OFFSET_FETCH, 1)

        def topic():
            return commits.WantedTopic(name=self.topic(), partition_indexes=self.partitions())

        def topics():
            return self.pick(self.several(topic, BY_NAME), None if version > 1 else [])

        def group():
            return commits.WantedGroup(
                group_id=self.group(),
                member_id=self.mostly(None, "", "stranger"),
                member_epoch=self.mostly(-1, 0),
                topics=topics(),
            )

        request = commits.OffsetFetchRequest(
            group_id=self.group(),
            topics=topics(),
            groups=self.several(group, lambda it: it.group_id),
        )
        self.control.call(commits.OFFSET_FETCH, request, version)

    def delete_commits(self):
        parts = [commits.OffsetDeletePartition(partition_index=it) for it in self.partitions()]
        request = commits.OffsetDeleteRequest(
            group_id=self.mostly(self.group(), ""),
            topics=[commits.OffsetDeleteTopic(name=self.topic(), partitions=parts)],
        )
        self.control.call(commits.OFFSET_DELETE, request)

    def describe_groups(self):
        api = group_admin.DESCRIBE_GROUPS
        request = api.request(
            groups=self.several(self.group), include_authorized_operations=self.pick(True, False)
        )
        self.control.call(api, request, self.version(api))

    def delete_groups(self):
        api = group_admin.DELETE_GROUPS
        self.control.call(
            api, api.request(groups_names=self.several(self.group)), self.version(api)
        )
