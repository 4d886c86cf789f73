"""Consumer groups (KIP-848): a partition moves only once its current member has revoked it."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from broker.access import Caller, Right
from broker.groups.assignors import ASSIGNORS, DEFAULT_ASSIGNOR, MemberSubscription
from broker.groups.context import GroupContext
from broker.groups.errors import UnreleasedInstanceId, UnsupportedAssignor
from broker.groups.membership import Kind, State, Timeouts
from broker.groups.modern import (
    JOINING,
    STATIC_LEAVING,
    Heartbeat,
    HeartbeatResult,
    ModernMembership,
)
from broker.groups.records import ModernMember, TopicIdPartition
from broker.groups.regex import TopicRegex


class ConsumerMembership(ModernMembership):
    kind = Kind.CONSUMER
    protocol_type = "consumer"

    def __init__(self, context: GroupContext, name: str) -> None:
        super().__init__(context, name)
        self._held: set[TopicIdPartition] = set()  # assigned, or still being revoked
        self._rebalances = Timeouts(context.shard.clock, self._remove_and_rebalance)
        self._shaken: set[str] = set()  # members that have yet to hear of a `rebalance`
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
        """The assignor that most members ask for."""
        votes = Counter(member.assignor for member in self.members.values() if member.assignor)
        return votes.most_common(1)[0][0] if votes else DEFAULT_ASSIGNOR

    def heartbeat(self, client: Caller, request: Heartbeat) -> HeartbeatResult:
        try:
            result = super().heartbeat(client, request)
            if result.member_id in self._shaken and result.member_id in self.members:
                result = result._replace(partitions=self.members[result.member_id].assigned)
            self._shaken.discard(result.member_id)
            return result
        finally:
            if request.regex is not None:
                self._drop_unused_regexes()

    def adopt(
        self, client: Caller, request: Heartbeat, generation: int, members: list[ModernMember]
    ) -> None:
        """Take over a classic group's members, unless the joining member's request is refused."""
        self._check_subscription(client, request)
        self.epoch = generation
        self.save()
        for member in members:
            self.restore_member(member)
            self._group_store.save(member)

    def rebalance(self) -> None:
        """A new epoch alone would move nothing, so each member first revokes all that it has."""
        super().rebalance()
        for member in self.members.values():
            member.revoking, member.assigned = member.revoking | member.assigned, frozenset()
            self._shaken.add(member.id)
            self._group_store.save(member)

    def needs_rejoin(self, member: ModernMember) -> bool:
        """Whether a classic member has to rejoin. If so, its rebalance timeout starts."""
        wanted = member.epoch != self.epoch or bool(member.target - self._held)
        if wanted and member.id not in self._rebalances:
            self._rebalances.set(member.id, member.rebalance_timeout)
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

    def _check_subscription(self, client: Caller, request: Heartbeat) -> None:
        super()._check_subscription(client, request)
        if request.assignor is not None and request.assignor not in ASSIGNORS:
            text = f"there is no assignor {request.assignor!r}; there are {', '.join(ASSIGNORS)}"
            raise UnsupportedAssignor(text)
        if request.regex:
            self._regex(request.regex)

    def _resolve(self, client: Caller, member: ModernMember) -> frozenset[str]:
        named = super()._resolve(client, member)
        if not member.regex:
            return named
        regex = self._regex(member.regex)
        # Until the matching is done, the member stays with what it has.
        matched = regex.matched if regex.settled else member.topics
        existing = (name for name in matched if name in self.context.topics)
        return named.union(name for name in existing if client.may(Right.READ, "topic", name))

    def _regex(self, pattern: str) -> TopicRegex:
        if pattern not in self._regexes:
            self._regexes[pattern] = TopicRegex(pattern, self.context.shard.clock)
            self._regexes[pattern].consider(topic.name for topic in self.context.topics)
        return self._regexes[pattern]

    def _drop_unused_regexes(self) -> None:
        for pattern in self._regexes.keys() - {member.regex for member in self.members.values()}:
            self._regexes.pop(pattern).close()

    def _admit(self, request: Heartbeat) -> ModernMember:
        current = None if request.instance_id is None else self._instances.get(request.instance_id)
        if current is None or (current.id == request.member_id and current.epoch != STATIC_LEAVING):
            return super()._admit(request)
        # A static member of the classic protocol does not announce that it is leaving.
        released = current.epoch == STATIC_LEAVING or current.classic_timeout
        if not released or self.members.get(request.member_id, current) is not current:
            text = f"the instance id {request.instance_id!r} is still in use"
            raise UnreleasedInstanceId(f"{text} by member {current.id!r}")
        self._remove_member(current)
        successor = replace(current, id=request.member_id, epoch=self.epoch, previous_epoch=JOINING)
        self._add_member(successor)
        return successor

    def _missed_response(self, member: ModernMember, request: Heartbeat) -> bool:
        harmless = request.owned is not None and request.owned <= member.assigned
        present = member.epoch != STATIC_LEAVING
        return harmless and present and super()._missed_response(member, request)

    def _leave(self, member: ModernMember, epoch: int) -> None:
        if epoch == STATIC_LEAVING and member.instance_id is not None:
            member.epoch = STATIC_LEAVING
            self._release(member)
            self._group_store.save(member)
        else:
            self._remove_and_rebalance(member.id)

    def _remove_and_rebalance(self, member_id: str) -> None:
        super()._remove_and_rebalance(member_id)
        self._drop_unused_regexes()

    def _assign(
        self, members: list[ModernMember], ids: Mapping[str, bytes], sizes: Mapping[bytes, int]
    ) -> list[set[TopicIdPartition]]:
        subscriptions = [
            MemberSubscription(frozenset(ids[name] for name in it.topics if name in ids), it.target)
            for it in members
        ]
        return ASSIGNORS[self.assignor](subscriptions, sizes)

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
            self._update_member_epoch(member)
            self._rebalances.cancel(member.id)

    def _release(self, member: ModernMember) -> None:
        self._held -= member.revoking
        member.revoking = frozenset()
        self._rebalances.cancel(member.id)

    def _add_member(self, member: ModernMember) -> None:
        super()._add_member(member)
        self._held |= member.assigned | member.revoking

    def _remove_member(self, member: ModernMember) -> None:
        super()._remove_member(member)
        self._release(member)
        self._held -= member.assigned
