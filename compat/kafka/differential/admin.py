"""A random conversation about topics, their configs and their replicas."""

from operator import attrgetter
from typing import ClassVar

from msgspec.structs import astuple

from compat.kafka.differential.conversation import BY_NAME, UNKNOWN_ID, Conversation
from compat.kafka.wire import NotUtf8
from protocols.kafka.codec import NO_UUID
from protocols.kafka.schemas import configs, groups, metadata, replicas, topics
from protocols.kafka.schemas.configs import Operation, ResourceType

NUMBERS = ["0", "1", "-1", "-2", "+7", " 20000 ", "007", "1.5", "1e3", "", "x", "2000000"]
NUMBERS += [str(2**31), str(2**63 - 1), str(2**63), "0" * 20 + "5"]
BOOLEANS = ["true", "FALSE", " true", "1", ""]
TOPIC_CONFIGS = {
    "cleanup.policy": ["compact", "delete", "compact, delete", "delete,delete", "", "Compact"],
    "compression.type": ["gzip", "producer", " zstd", "GZIP", "none", "uncompressed"],
    "compression.gzip.level": ["-1", "-2", "1", "9", "10"],
    "compression.lz4.level": ["0", "1", "17", "18"],
    "compression.zstd.level": ["-131072", "-131073", "0", "22", "23"],
    "leader.replication.throttled.replicas": ["*", "0:1", "0:1, 1:1", ""],
    "message.timestamp.type": ["LogAppendTime", "CreateTime", "createtime"],
    "min.cleanable.dirty.ratio": ["0", "1", ".25", "1e-5", "5E-1", "0.1e+1", "0.5f", "1.1", "x"],
    "preallocate": BOOLEANS,
    "unclean.leader.election.enable": BOOLEANS,
    "no.such.config": ["1"],
    **dict.fromkeys(
        [
            "delete.retention.ms",
            "file.delete.delay.ms",
            "flush.messages",
            "flush.ms",
            "index.interval.bytes",
            "local.retention.bytes",
            "local.retention.ms",
            "max.compaction.lag.ms",
            "max.message.bytes",
            "message.timestamp.after.max.ms",
            "message.timestamp.before.max.ms",
            "min.compaction.lag.ms",
            "min.insync.replicas",
            "retention.bytes",
            "retention.ms",
            "segment.jitter.ms",
            "segment.ms",
        ],
        NUMBERS,
    ),
    "segment.bytes": ["13", "2000000", str(2**31)],
}
GROUP_CONFIGS = {
    "consumer.session.timeout.ms": ["45000", " 60000", "0", "x"],
    "share.auto.offset.reset": [
        *("earliest", "latest", "none", "EARLIEST", "by_duration", "by_duration:"),
        *(f"by_duration:{it}" for it in ["PT1H", "p2dt3m", "PT0.5S", "-PT1S", "P1W", "PT"]),
    ],
    "share.isolation.level": ["read_committed", "read_uncommitted", "READ_COMMITTED"],
    "share.record.lock.duration.ms": ["15000", "+60000", "-1", ""],
    "no.such.config": ["1"],
}
VALID = {"retention.ms": ["1"]}  # for a request whose one fault is that its resource is missing
BY_RESOURCE = attrgetter("resource_type", "resource_name")


class Admin(Conversation):
    STEPS: ClassVar = {
        "create": 6,
        "grow": 2,
        "delete": 1,
        "metadata": 4,
        "describe_partitions": 3,
        "change_configs": 6,
        "replace_configs": 2,
        "describe_configs": 6,
        "describe_cluster": 1,
        "find_coordinator": 1,
        "elect": 1,
        "reassign": 1,
    }

    def __init__(self, brokers, seed, prefix):
        super().__init__(brokers, seed, prefix)
        self.names = [f"{prefix}-a", f"{prefix}.B_", f"__{prefix}".ljust(249, "x")]
        self.group = self.odd_name("group")
        self.create_topic(self.names[0], 2)
        self.existing = {self.names[0]}

    def topic(self):
        illegal = ["", ".", "..", "a b", "é", "x" * 250, NotUtf8(b"\xff")]
        return self.mostly(self.pick(*self.names), *illegal)

    def topic_id(self):
        return self.mostly(self.pick(*self.topic_ids.values()), UNKNOWN_ID)

    def partition(self):
        return self.mostly(self.pick(0, 1), -1, 99)

    def config(self, table):
        name = self.pick(*table)
        return {"name": name, "value": self.mostly(self.pick(*table[name]), None)}

    def resource(self):
        """The fields that name a resource, and the configs that it may have."""
        if self.pick(True, False, False):
            kind, name, table = ResourceType.GROUP, self.group, GROUP_CONFIGS
        else:
            kind, name, table = ResourceType.TOPIC, self.topic(), TOPIC_CONFIGS
        if name != self.group and name not in self.existing:
            table, self.is_odd = VALID, True
        return {"resource_type": kind, "resource_name": name}, table

    def change(self, api, request, version):
        *_, results = astuple(self.control.call(api, request, version))
        if all(it.error_code for it in results):
            return
        self.brokers.await_metadata()
        wanted = [metadata.WantedTopic(name=name) for name in self.names]
        query = metadata.MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
        found = [it for it in self.control.call(metadata.METADATA, query).topics if it.partitions]
        self.topic_ids |= {it.name: it.topic_id for it in found}
        self.existing = {it.name for it in found}

    def new_topic(self):
        layouts = [[0, 1], [1, 0], [1], [0, 0]]
        placed = [
            topics.Placement(partition_index=index, broker_ids=self.mostly([1], [], [1, 1]))
            for index in self.mostly([], *layouts)
        ]
        return topics.NewTopic(
            name=self.topic(),
            num_partitions=self.mostly(-1 if placed else self.pick(-1, 1, 2), 0, -2, 1),
            replication_factor=self.mostly(-1 if placed else self.pick(-1, 1), 0, -2, 1),
            assignments=placed,
            configs=[
                configs.ConfigValue(**self.config(TOPIC_CONFIGS))
                for _ in range(0 if self.is_odd else self.pick(0, 0, 1))
            ],
        )

    def create(self):
        request = topics.CreateTopicsRequest(
            topics=self.several(self.new_topic, BY_NAME), validate_only=self.mostly(False, True)
        )
        version = 6 if request.validate_only else self.version(topics.CREATE_TOPICS, 2)
        self.change(topics.CREATE_TOPICS, request, version)

    def grow(self):
        def growth():
            placed = self.mostly(None, [[1, 1]], [[1]], [[1], [1]], [[]])
            return topics.Growth(
                name=self.topic(),
                count=self.pick(-1, 0, 2, 3, 4),
                assignments=placed and [topics.Replicas(broker_ids=it) for it in placed],
            )

        request = topics.CreatePartitionsRequest(
            topics=self.several(growth, BY_NAME), validate_only=self.mostly(False, True)
        )
        self.change(topics.CREATE_PARTITIONS, request, self.version(topics.CREATE_PARTITIONS))

    def delete(self):
        def doomed():
            name, topic_id = self.topic(), self.topic_id()
            usual = self.pick((name, NO_UUID), (None, topic_id))
            name, topic_id = self.mostly(usual, (name, topic_id), (None, NO_UUID))
            return topics.TopicToDelete(name=name, topic_id=topic_id)

        request = topics.DeleteTopicsRequest(
            topics=[doomed()], topic_names=self.several(self.topic)
        )
        self.change(topics.DELETE_TOPICS, request, self.version(topics.DELETE_TOPICS, 1))

    def metadata(self):
        version = self.version(metadata.METADATA, 4)
        by_id = version >= 12 and self.pick(True, False)

        def wanted():
            if by_id:
                return metadata.WantedTopic(name=self.pick(None, ""), topic_id=self.topic_id())
            return metadata.WantedTopic(name=self.topic())

        request = metadata.MetadataRequest(
            topics=self.several(wanted, repr),
            allow_auto_topic_creation=False,
            include_cluster_authorized_operations=self.pick(True, False),
            include_topic_authorized_operations=self.pick(True, False),
        )
        self.control.call(metadata.METADATA, request, version)

    def describe_partitions(self):
        names = [it or "." for it in self.several(self.topic)]
        start = metadata.PageStart(
            topic_name=self.mostly(names[0], self.topic()), partition_index=self.partition()
        )
        request = metadata.DescribeTopicPartitionsRequest(
            topics=[metadata.NamedTopic(name=name) for name in names],
            response_partition_limit=self.pick(2000, 2000, 3, 2, 1, 0),
            cursor=self.pick(None, None, start),
        )
        self.control.call(metadata.DESCRIBE_TOPIC_PARTITIONS, request)

    def change_configs(self):
        def changed():
            resource, table = self.resource()
            changes = [
                configs.ConfigChange(
                    config_operation=self.pick(
                        *[Operation.SET] * 4, *(Operation if table is not VALID else ())
                    ),
                    **self.config(table),
                )
                for _ in range(self.pick(1, 1, 1, 2))
            ]
            return configs.ChangedConfigs(configs=changes, **resource)

        api = configs.INCREMENTAL_ALTER_CONFIGS
        request = api.request(
            resources=self.several(changed, BY_RESOURCE), validate_only=self.mostly(False, True)
        )
        self.change(api, request, self.version(api))

    def replace_configs(self):
        def replaced():
            resource, table = self.resource()
            values = self.several(lambda: configs.ConfigValue(**self.config(table)), BY_NAME)
            return configs.ReplacedConfigs(configs=values, **resource)

        request = configs.AlterConfigsRequest(resources=self.several(replaced, BY_RESOURCE))
        self.change(configs.ALTER_CONFIGS, request, self.version(configs.ALTER_CONFIGS))

    def describe_configs(self):
        def wanted():
            resource, table = self.resource()
            keys = self.pick(None, None, [], [self.pick(*table), self.pick(*table)])
            return configs.WantedConfigs(configuration_keys=keys, **resource)

        request = configs.DescribeConfigsRequest(
            resources=self.several(wanted, BY_RESOURCE), include_synonyms=self.pick(True, False)
        )
        self.control.call(
            configs.DESCRIBE_CONFIGS, request, self.version(configs.DESCRIBE_CONFIGS, 1)
        )

    def describe_cluster(self):
        request = metadata.DescribeClusterRequest(
            include_cluster_authorized_operations=self.pick(True, False),
            endpoint_type=self.pick(1, 1, 0, 2, 3),
        )
        api = metadata.DESCRIBE_CLUSTER
        self.control.call(api, request, self.version(api))

    def find_coordinator(self):
        def key():
            return self.mostly(self.group, "")

        request = groups.FindCoordinatorRequest(
            key=key(), key_type=self.pick(0, 1), coordinator_keys=self.several(key)
        )
        self.control.read(groups.FIND_COORDINATOR, request, self.version(groups.FIND_COORDINATOR))

    def elect(self):
        wanted = replicas.TopicPartitions(topic=self.topic(), partitions=[self.partition()])
        request = replicas.ElectLeadersRequest(
            election_type=self.pick(0, 1), topic_partitions=[wanted]
        )
        self.control.call(replicas.ELECT_LEADERS, request, self.version(replicas.ELECT_LEADERS))

    def reassign(self):
        target = replicas.TargetReplicas(
            partition_index=self.partition(), replicas=self.pick([1], None, [], [2], [1, 1], [1, 2])
        )
        api = replicas.ALTER_PARTITION_REASSIGNMENTS
        request = api.request(
            allow_replication_factor_change=self.pick(True, False),
            topics=[replicas.ReassignedTopic(name=self.topic(), partitions=[target])],
        )
        self.control.call(api, request, self.version(api))
