"""Classic members inside a consumer group, so that a fleet can change protocol one by one.

A guest's join is a heartbeat that says all, its generation is its epoch, and it is always a
follower: the broker assigns. When it has something to give up or to get, it is told to join again.
"""

from __future__ import annotations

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
    """Reads and writes the bytes that classic consumers otherwise pass among themselves."""

    def owned(self, metadata: bytes) -> list[TopicPartition]:
        """What a joining member says it still holds."""

    def assigned(self, assignment: bytes) -> list[TopicPartition] | None:
        """None if the assignment says more than which partitions to read."""

    def assignment(self, places: list[TopicPartition]) -> bytes: ...


class ClassicMembers:
    """Stands in for a `ClassicMembership` during one request."""

    protocol_type = ConsumerMembership.protocol_type
    protocol = None  # each guest is answered in its own

    def __init__(
        self, client: Caller, host: ConsumerMembership, interpreter: ConsumerProtocol
    ) -> None:
        self._client = client
        self._host = host
        self._interpreter = interpreter

    def new_member_id(self, applicant: ClassicMember, protocol_type: str) -> str:
        self._check_applicant(applicant)
        return new_id(applicant)

    def join(self, applicant: ClassicMember, protocol_type: str, done: OnJoin) -> None:
        self._check_applicant(applicant)
        if applicant.id and (
            applicant.instance_id is not None or applicant.id in self._host.members
        ):
            self._guest(applicant.id, applicant.instance_id)
        protocol, metadata = next(iter(applicant.protocols.items()))
        beat = Heartbeat(
            applicant.id or new_id(applicant),
            JOINING,
            applicant.client_id,
            applicant.host,
            applicant.instance_id,
            rebalance_timeout=applicant.rebalance_timeout,
            names=applicant.topics,
            regex="",
            owned=_slots(self._host.context.topics, self._interpreter.owned(metadata)),
            classic_timeout=applicant.session_timeout,
        )
        orders = self._host.heartbeat(self._client, beat)
        done(JoinResult(orders.member_id, orders.epoch, protocol, "", []))

    def check_protocol(
        self, claim: MemberIdentity, protocol_type: str | None, protocol: str | None
    ) -> None:
        if protocol_type not in (None, self.protocol_type):
            raise self._inconsistent()

    def sync(self, claim: MemberIdentity, assignments: Mapping[str, bytes], done: OnSync) -> None:
        topics = self._host.context.topics.by_uuid
        slots = self._current(claim).assigned
        places = sorted((topics[id].name, index) for id, index in slots if id in topics)
        done(self._interpreter.assignment(places))

    def heartbeat(self, claim: MemberIdentity) -> None:
        if self._host.summon(self._current(claim)):
            raise RebalanceInProgress(f"group {self._host.name!r} is rebalancing")

    def leave(self, member_id: str, instance_id: str | None) -> None:
        member = self._host.leaver(member_id, instance_id)
        self._host.heartbeat(self._client, Heartbeat(member.id, LEAVING))

    def _guest(self, member_id: str, instance_id: str | None) -> ModernMember:
        member = self._host.member(member_id, instance_id)
        if not member.classic_timeout:
            raise UnknownMemberId(f"member {member_id!r} does not use the classic protocol")
        return member

    def _current(self, claim: MemberIdentity) -> ModernMember:
        member = self._guest(claim.member_id, claim.instance_id)
        self._host.check_commit(claim, transactional=False)
        self._host.touch(member)
        return member

    def _check_applicant(self, applicant: ClassicMember) -> None:
        check_session(self._client.shard.settings, applicant.session_timeout)
        if applicant.topics is None:
            raise self._inconsistent()

    def _inconsistent(self) -> InconsistentGroupProtocol:
        return InconsistentGroupProtocol(f"only consumers can join group {self._host.name!r}")


def as_classic_members(
    classic: ClassicMembership, interpreter: ConsumerProtocol
) -> list[ModernMember]:
    """A classic group's members with what they hold. Refuses if the broker could not lead them."""
    guests = []
    for member in classic.members.values():
        places = interpreter.assigned(member.assignment)
        if places is None or member.topics is None:
            text = (
                f"group {classic.name!r} cannot become a consumer group while it runs: its "
                f"protocol {classic.protocol!r} passes data that the broker's assignors would "
                "lose; change its members to the range assignor first, or stop them all"
            )
            raise NotFound(text, "group", classic.name)
        slots = _slots(classic.context.topics, places)
        guests.append(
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
                target=slots,
                assigned=slots,
            )
        )
    return guests


def _slots(registry: Topics, places: Iterable[TopicPartition]) -> frozenset[TopicIdPartition]:
    topics = registry.by_name
    return frozenset((topics[name].uuid, index) for name, index in places if name in topics)
