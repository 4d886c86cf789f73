"""A random conversation of two members of a share group, which read one partition."""

import base64
from dataclasses import dataclass, field
from typing import ClassVar

from compat.kafka.differential.brokers import PATIENCE, Connections
from compat.kafka.differential.conversation import Conversation
from compat.kafka.groups.sharing import ACCEPT, REJECT, RELEASE, RENEW
from compat.waiting import eventually
from protocols.kafka.schemas import configs, consumer_groups, group_admin, share

RECORD_LIMIT = 1  # the acquire mode in which Apache Kafka keeps to `max_records`


@dataclass
class Member:
    id: str
    connections: list[Connections]
    session_epoch: int = 0
    held: set[int] = field(default_factory=set)


class ShareGroup(Conversation):
    STEPS: ClassVar = {
        "produce": 6,
        "fetch": 10,
        "acknowledge": 10,
        "close_session": 1,
        "describe_offsets": 3,
        "refused_heartbeat": 1,
        "refused_change": 1,
    }

    def __init__(self, brokers, seed, prefix):
        super().__init__(brokers, seed, prefix)
        self.group = self.odd_name("group")
        start = configs.ConfigChange(
            name="share.auto.offset.reset", config_operation=0, value="earliest"
        )
        changed = configs.ChangedConfigs(
            resource_type=configs.ResourceType.GROUP, resource_name=self.group, configs=[start]
        )
        api = configs.INCREMENTAL_ALTER_CONFIGS
        self.control.call(api, api.request(resources=[changed]))
        self.create_topic(prefix, 1, {"retention.ms": "-1"})
        self.released = set()  # Apache Kafka gives these out only in runs with no gap
        self.members = [self.join(), self.join()]
        self.produce()
        # Apache Kafka reports no lag before it has stored an acknowledgement.
        first = self.members[0]
        self.fetch_records(first, self.request_fields(first, []), 1)
        self.fetch_records(first, self.request_fields(first, [_batch(0, 0, ACCEPT)]), 1)

    def join(self):
        """Epochs are not compared: Apache Kafka begins another once it has set up a partition."""
        member_id = base64.urlsafe_b64encode(self.chance.randbytes(16)).decode().rstrip("=")
        api = consumer_groups.SHARE_GROUP_HEARTBEAT
        request = api.request(
            group_id=self.group,
            member_id=member_id,
            member_epoch=0,
            subscribed_topic_names=[self.prefix],
        )
        for side in range(2):

            def is_assigned(side=side):
                return self.control.call_one(side, api, request).assignment.topic_partitions

            eventually(is_assigned, PATIENCE)
        return Member(member_id, [self.brokers.connect(), self.brokers.connect()])

    def produce(self):
        for _ in range(self.pick(1, 2, 3)):
            self.append(self.prefix, 0, self.batch(1))

    def acknowledgements(self, member, kinds):
        """For a run of the records that the member holds, or else for the first, which is done."""
        first = last = self.mostly(self.pick(*sorted(member.held) or [0]), 0)
        while last + 1 in member.held and self.pick(True, True, False):
            last += 1
        types = [
            self.mostly(self.pick(*kinds), 0, RENEW, 5)
            for _ in range(self.pick(1, last + 1 - first))
        ]
        return self.mostly([_batch(first, last, *self.mostly(types, []))], [])

    def request_fields(self, member, batches):
        part = share.SharePartition(partition_index=0, acknowledgement_batches=batches)
        return {
            "group_id": self.group,
            "member_id": member.id,
            "share_session_epoch": member.session_epoch,
            "topics": [share.ShareTopic(topic_id=self.topic_ids[self.prefix], partitions=[part])],
        }

    def fetch(self):
        """It releases nothing, since Apache Kafka would be fetching at the same time."""
        member = self.pick(*self.members)
        batches = (
            self.pick([], self.acknowledgements(member, [ACCEPT, REJECT])) if member.held else []
        )
        fields = self.request_fields(member, batches)
        fields["share_session_epoch"] = self.mostly(member.session_epoch, 0, 99)
        self.fetch_records(member, fields, 1 if self.released else self.pick(1, 2, 500))

    def fetch_records(self, member, fields, most):
        """Either broker may give fewer than it has, so Apache Kafka is asked for what we got."""
        connections = self.pick(*member.connections)
        request = share.ShareFetchRequest(
            min_bytes=1, max_records=most, batch_size=500, share_acquire_mode=RECORD_LIMIT, **fields
        )
        ours = connections.call_one(0, share.SHARE_FETCH, request)
        runs = [run for it in ours.responses for run in it.partitions[0].acquired_records]
        acquired = [n for run in runs for n in range(run.first_offset, run.last_offset + 1)]
        if acquired:
            request.max_records, request.max_wait_ms = len(acquired), PATIENCE * 500
        connections.check(ours, connections.call_one(1, share.SHARE_FETCH, request))
        self.follow(member, request, ours, "acknowledge_error_code")
        member.held.update(acquired)
        self.released -= member.held

    def acknowledge(self):
        member = self.pick(*self.members)
        batches = self.acknowledgements(member, [ACCEPT, RELEASE, RELEASE, REJECT])
        self.send_acknowledgements(member, batches, self.mostly(member.session_epoch, 0, 99))

    def close_session(self):
        """It releases all itself, as Apache Kafka would do that only after it has answered."""
        member = self.pick(*self.members)
        self.send_acknowledgements(member, [_batch(n, n, RELEASE) for n in sorted(member.held)], -1)

    def send_acknowledgements(self, member, batches, epoch):
        api, connections = share.SHARE_ACKNOWLEDGE, self.pick(*member.connections)
        request = api.request(
            **self.request_fields(member, batches) | {"share_session_epoch": epoch}
        )
        self.follow(
            member, request, connections.call(api, request, self.version(api)), "error_code"
        )

    def follow(self, member, request, answer, code_field):
        if answer.error_code:
            return
        member.session_epoch = request.share_session_epoch + 1
        if not any(getattr(it.partitions[0], code_field) for it in answer.responses):
            for batch in request.topics[0].partitions[0].acknowledgement_batches:
                offsets = member.held & set(range(batch.first_offset, batch.last_offset + 1))
                member.held -= offsets
                if RELEASE in batch.acknowledge_types:
                    self.released |= offsets

    def describe_offsets(self):
        topic = share.WantedTopic(topic_name=self.mostly(self.prefix, "missing"), partitions=[0])
        wanted = share.WantedGroup(
            group_id=self.mostly(self.group, f"{self.prefix}-missing"),
            topics=self.pick(None, [topic]),
        )
        api = share.DESCRIBE_SHARE_GROUP_OFFSETS
        self.control.read(api, api.request(groups=[wanted]), self.version(api))

    def refused_heartbeat(self):
        fields = {"group_id": self.group, "member_id": self.members[0].id, "member_epoch": 0}
        wrong = self.pick(
            {"group_id": ""},
            {"member_id": ""},
            {"member_id": "stranger", "member_epoch": self.pick(1, -1)},
            {"member_epoch": self.pick(-3, 99)},
            {"subscribed_topic_names": self.pick(None, [])},
        )
        api = consumer_groups.SHARE_GROUP_HEARTBEAT
        self.control.call(api, api.request(**fields | wrong))

    def refused_change(self):
        """Nothing may be moved or deleted while the group has members."""
        group = self.mostly(self.group, "")
        start = share.NewStart(partition_index=0, start_offset=0)
        starts = [share.NewStarts(topic_name=self.prefix, partitions=[start])]
        unwanted = [share.UnwantedTopic(topic_name=self.prefix)]
        api, fields = self.pick(
            (share.ALTER_SHARE_GROUP_OFFSETS, {"group_id": group, "topics": starts}),
            (share.DELETE_SHARE_GROUP_OFFSETS, {"group_id": group, "topics": unwanted}),
            (group_admin.DELETE_GROUPS, {"groups_names": [self.group]}),
        )
        self.control.call(api, api.request(**fields))


def _batch(first, last, *types):
    return share.AcknowledgementBatch(
        first_offset=first, last_offset=last, acknowledge_types=list(types)
    )
