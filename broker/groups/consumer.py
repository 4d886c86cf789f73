"""Consumer groups (KIP-848): a partition has one reader, and moves only once that one lets go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from broker.access import Caller, Right
from broker.groups.assignors import ASSIGNORS, DEFAULT_ASSIGNOR, MemberSubscription
from broker.groups.errors import UnreleasedInstanceId, UnsupportedAssignor
from broker.groups.membership import Deadlines, Kind, State
from broker.groups.modern import (
    JOINING,
    STATIC_LEAVING,
    Heartbeat,
    HeartbeatResult,
    ModernMembership,
)
from broker.groups.records import ModernMember, TopicIdPartition
from broker.groups.regex import TopicRegex

if TYPE_CHECKING:
    from broker.groups.context import GroupContext


class ConsumerMembership(ModernMembership):
    kind = Kind.CONSUMER
    protocol_type = "consumer"

    def __init__(self, context: GroupContext, name: str) -> None:
        super().__init__(context, name)
        self._held: set[TopicIdPartition] = (
            set()
        )  # assigned to a member, or not yet given back by it
        self._rebalances = Deadlines(context.shard.clock, self._expel)
        self._regexes: dict[str, TopicRegex] = {}

    def restore_member(self, member: ModernMember) -> None:
        super().restore_member(member)
        if member.revoking:
            self._rebalances.set(member.id, member.rebalance_timeout)

    @property
    def state(self) -> State:
        for member in self.members.values():
            if member.epoch != self.epoch or member.assigned != member.target:
                return State.RECONCILING
        return super().state

    @property
    def assignor(self) -> str:
        """The one that most members ask for."""
        votes = Counter(member.assignor for member in self.members.values() if member.assignor)
        return votes.most_common(1)[0][0] if votes else DEFAULT_ASSIGNOR

    def heartbeat(self, client: Caller, beat: Heartbeat) -> HeartbeatResult:
        try:
            return super().heartbeat(client, beat)
        finally:
            if beat.regex is not None:
                self._drop_unused_regexes()

    def adopt(
        self, client: Caller, beat: Heartbeat, generation: int, guests: list[ModernMember]
    ) -> None:
        """Take over a classic group's members, unless the newcomer who asks that is refused."""
        self._check_subscription(client, beat)
        self.epoch = generation
        self.save()
        for guest in guests:
            self.restore_member(guest)
            self._group_store.save(guest)

    def summon(self, guest: ModernMember) -> bool:
        """Whether a guest has to join again. If so, it has its rebalance timeout for that."""
        wanted = guest.epoch != self.epoch or bool(guest.target - self._held)
        if wanted and guest.id not in self._rebalances:
            self._rebalances.set(guest.id, guest.rebalance_timeout)
        return wanted

    def topic_changed(self, topic: str) -> None:
        for regex in self._regexes.values():
            if topic in self.context.topics:
                regex.consider([topic])
            else:
                regex.matched.discard(topic)
        super().topic_changed(topic)

    def close(self) -> None:
        super().close()
        self._rebalances.clear()
        for regex in self._regexes.values():
            regex.close()

    def _check_subscription(self, client: Caller, beat: Heartbeat) -> None:
        super()._check_subscription(client, beat)
        if beat.assignor is not None and beat.assignor not in ASSIGNORS:
            text = f"there is no assignor {beat.assignor!r}; there are {', '.join(ASSIGNORS)}"
            raise UnsupportedAssignor(text)
        if beat.regex:
            self._regex(beat.regex)

    def _resolve(self, client: Caller, member: ModernMember) -> frozenset[str]:
        named = super()._resolve(client, member)
        if not member.regex:
            return named
        regex = self._regex(member.regex)
        # Until the matching is done, the member stays with what it has.
        matched = regex.matched if regex.settled else member.topics
        existing = (name for name in matched if name in self.context.topics)
        return named.union(name for name in existing if client.may(Right.READ, name))

    def _regex(self, pattern: str) -> TopicRegex:
        if pattern not in self._regexes:
            self._regexes[pattern] = TopicRegex(pattern, self.context.shard.clock)
            self._regexes[pattern].consider(topic.name for topic in self.context.topics)
        return self._regexes[pattern]

    def _drop_unused_regexes(self) -> None:
        for pattern in self._regexes.keys() - {member.regex for member in self.members.values()}:
            self._regexes.pop(pattern).close()

    def _admit(self, beat: Heartbeat) -> ModernMember:
        holder = None if beat.instance_id is None else self._instances.get(beat.instance_id)
        if holder is None or (holder.id == beat.member_id and holder.epoch != STATIC_LEAVING):
            return super()._admit(beat)
        released = (
            holder.epoch == STATIC_LEAVING or holder.classic_timeout
        )  # a guest leaves without a word
        if not released or self.members.get(beat.member_id, holder) is not holder:
            text = f"the instance id {beat.instance_id!r} is still in use by member {holder.id!r}"
            raise UnreleasedInstanceId(text)
        self._strike(holder)
        heir = replace(holder, id=beat.member_id, epoch=self.epoch, previous_epoch=JOINING)
        self._enrol(heir)
        return heir

    def _missed_an_answer(self, member: ModernMember, beat: Heartbeat) -> bool:
        harmless = beat.owned is not None and beat.owned <= member.assigned
        return (
            harmless and member.epoch != STATIC_LEAVING and super()._missed_an_answer(member, beat)
        )

    def _leave(self, member: ModernMember, epoch: int) -> None:
        if epoch == STATIC_LEAVING and member.instance_id is not None:
            member.epoch = STATIC_LEAVING
            self._release(member)
            self._group_store.save(member)
        else:
            self._expel(member.id)

    def _expel(self, member_id: str) -> None:
        super()._expel(member_id)
        self._drop_unused_regexes()

    def _divide(
        self, members: list[ModernMember], ids: Mapping[str, bytes], sizes: Mapping[bytes, int]
    ) -> list[set[TopicIdPartition]]:
        wishes = [
            MemberSubscription(
                frozenset(ids[name] for name in member.topics if name in ids), member.target
            )
            for member in members
        ]
        return ASSIGNORS[self.assignor](wishes, sizes)

    def _reconcile(self, member: ModernMember, owned: frozenset[TopicIdPartition] | None) -> None:
        if not member.revoking:
            member.revoking = member.assigned - member.target
            member.assigned &= member.target
        if member.revoking and (owned is None or owned & member.revoking):
            if member.id not in self._rebalances:
                self._rebalances.set(member.id, member.rebalance_timeout)
        elif member.revoking:
            self._release(member)
            self._reconcile(member, owned)  # the target may have moved on meanwhile
        else:
            member.assigned |= member.target - self._held
            self._held |= member.assigned
            self._catch_up(member)
            self._rebalances.cancel(member.id)

    def _release(self, member: ModernMember) -> None:
        self._held -= member.revoking
        member.revoking = frozenset()
        self._rebalances.cancel(member.id)

    def _enrol(self, member: ModernMember) -> None:
        super()._enrol(member)
        self._held |= member.assigned | member.revoking

    def _strike(self, member: ModernMember) -> None:
        super()._strike(member)
        self._release(member)
        self._held -= member.assigned
