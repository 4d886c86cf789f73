"""Classic members inside a consumer group, so that a fleet can change protocol one by one.

A classic member's join counts as a full heartbeat, and its generation is its member epoch. It is
never the leader, as the broker assigns. When its assignment changes, it is told to rejoin.
"""

from collections.abc import Iterable, Mapping
from typing import Protocol

from broker.access import Caller
from broker.errors import NotFound
from broker.groups.classic import (
    ClassicMembership,
    JoinResult,
    OnJoin,
    OnSync,
    check_session,
    new_id,
)
from broker.groups.consumer import ConsumerMembership
from broker.groups.errors import InconsistentGroupProtocol, RebalanceInProgress, UnknownMemberId
from broker.groups.membership import MemberIdentity
from broker.groups.modern import JOINING, LEAVING, Heartbeat
from broker.groups.records import ClassicMember, ModernMember, TopicIdPartition, TopicPartition
from broker.topics import Topics


class ConsumerProtocol(Protocol):
    """Decodes and encodes the subscriptions and assignments of classic consumers."""

    def owned(self, metadata: bytes) -> list[TopicPartition]:
        """The partitions that a joining member says it still owns."""

    def assigned(self, assignment: bytes) -> list[TopicPartition] | None:
        """The assigned partitions, or None if the assignment also carries user data."""

    def assignment(self, partitions: list[TopicPartition]) -> bytes: ...


class ClassicMembers:
    """Serves one request of the classic protocol on a consumer group, as `ClassicMembership`."""

    protocol_type = ConsumerMembership.protocol_type
    protocol = None  # each member is answered with its own protocol

    def __init__(self, client: Caller, group: ConsumerMembership, codec: ConsumerProtocol) -> None:
        self._client = client
        self._group = group
        self._codec = codec

    def new_member_id(self, joiner: ClassicMember, protocol_type: str) -> str:
        self._check_joiner(joiner)
        return new_id(joiner)

    def join(self, joiner: ClassicMember, protocol_type: str, done: OnJoin) -> None:
        self._check_joiner(joiner)
        if joiner.id and (joiner.instance_id is not None or joiner.id in self._group.members):
            self._classic_member(joiner.id, joiner.instance_id)
        protocol, metadata = next(iter(joiner.protocols.items()))
        request = Heartbeat(
            joiner.id or new_id(joiner),
            JOINING,
            joiner.client_id,
            joiner.host,
            joiner.instance_id,
            rebalance_timeout=joiner.rebalance_timeout,
            names=joiner.topics,
            regex="",
            owned=_with_topic_ids(self._group.context.topics, self._codec.owned(metadata)),
            classic_timeout=joiner.session_timeout,
        )
        result = self._group.heartbeat(self._client, request)
        done(JoinResult(result.member_id, result.epoch, protocol, "", []))

    def check_protocol(
        self, sender: MemberIdentity, protocol_type: str | None, protocol: str | None
    ) -> None:
        if protocol_type not in (None, self.protocol_type):
            raise self._inconsistent()

    def sync(self, sender: MemberIdentity, assignments: Mapping[str, bytes], done: OnSync) -> None:
        topics = self._group.context.topics.by_uuid
        assigned = self._current(sender).assigned
        partitions = sorted((topics[id].name, index) for id, index in assigned if id in topics)
        done(self._codec.assignment(partitions))

    def heartbeat(self, sender: MemberIdentity) -> None:
        if self._group.needs_rejoin(self._current(sender)):
            raise RebalanceInProgress(f"group {self._group.name!r} is rebalancing")

    def leave(self, member_id: str, instance_id: str | None) -> None:
        member = self._group.leaving_member(member_id, instance_id)
        self._group.heartbeat(self._client, Heartbeat(member.id, LEAVING))

    def _classic_member(self, member_id: str, instance_id: str | None) -> ModernMember:
        member = self._group.member(member_id, instance_id)
        if not member.classic_timeout:
            raise UnknownMemberId(f"member {member_id!r} does not use the classic protocol")
        return member

    def _current(self, sender: MemberIdentity) -> ModernMember:
        member = self._classic_member(sender.member_id, sender.instance_id)
        self._group.check_commit(sender, transactional=False)
        self._group.touch(member)
        return member

    def _check_joiner(self, joiner: ClassicMember) -> None:
        check_session(self._client.shard.settings, joiner.session_timeout)
        if joiner.topics is None:
            raise self._inconsistent()

    def _inconsistent(self) -> InconsistentGroupProtocol:
        return InconsistentGroupProtocol(f"only consumers can join group {self._group.name!r}")


def as_classic_members(classic: ClassicMembership, codec: ConsumerProtocol) -> list[ModernMember]:
    """Convert a classic group's members, or refuse if the broker could not assign for them."""
    members = []
    for member in classic.members.values():
        partitions = codec.assigned(member.assignment)
        if partitions is None or member.topics is None:
            text = (
                f"group {classic.name!r} cannot become a consumer group while it runs: its "
                f"protocol {classic.protocol!r} passes data that the broker's assignors would "
                "lose; change its members to the range assignor first, or stop them all"
            )
            raise NotFound(text, "group", classic.name)
        assigned = _with_topic_ids(classic.context.topics, partitions)
        members.append(
            ModernMember(
                id=member.id,
                client_id=member.client_id,
                host=member.host,
                instance_id=member.instance_id,
                epoch=classic.generation,
                rebalance_timeout=member.rebalance_timeout,
                classic_timeout=member.session_timeout,
                names=member.topics,
                topics=member.topics,
                target=assigned,
                assigned=assigned,
            )
        )
    return members


def _with_topic_ids(
    registry: Topics, partitions: Iterable[TopicPartition]
) -> frozenset[TopicIdPartition]:
    topics = registry.by_name
    return frozenset((topics[name].uuid, index) for name, index in partitions if name in topics)
