"""The classic group protocol: everyone joins, the leader assigns, everyone syncs.

Eager and cooperative rebalancing differ only in what members do between rebalances.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Final, NamedTuple
from uuid import uuid4

from broker.groups.context import GroupContext
from broker.groups.errors import (
    GroupError,
    IllegalGeneration,
    InconsistentGroupProtocol,
    InvalidSessionTimeout,
    RebalanceInProgress,
    UnknownMemberId,
)
from broker.groups.membership import Kind, MemberIdentity, Membership, State, Timeouts
from broker.groups.records import ClassicMember, Generation
from broker.settings import CoreSettings

TRANSITIONS: Final = {
    State.EMPTY: {State.PREPARING},
    State.PREPARING: {State.COMPLETING, State.EMPTY},
    State.COMPLETING: {State.STABLE, State.PREPARING},
    State.STABLE: {State.PREPARING},
}

_JOIN: Final = "join"
_SYNC: Final = "sync"
_SHORTEST_PHASE_MS: Final = 100  # a rebalance timeout of zero must not make a timer spin
_ID_PREFIX_CHARS: Final = 255  # keeps a member id within what a request can carry


class JoinResult(NamedTuple):
    """The result of a join. Only the leader's lists the members."""

    member_id: str
    generation: int
    protocol: str | None
    leader: str
    members: list[ClassicMember]
    assigned: bool = False  # the leader is to keep the current assignment
    former_id: str = ""  # of a static member that has returned


OnJoin = Callable[[JoinResult | GroupError], None]
OnSync = Callable[[bytes | GroupError], None]


class ClassicMembership(Membership[ClassicMember]):
    kind = Kind.CLASSIC

    def __init__(self, context: GroupContext, name: str) -> None:
        super().__init__(context, name)
        self.protocol_type = ""
        self.protocol: str | None = None
        self.generation = 0
        self.leader = ""
        self._state = State.EMPTY
        self._support: Counter[str] = Counter()  # how many members know each protocol
        self._joining: dict[str, OnJoin] = {}
        self._syncing: dict[str, OnSync] = {}
        self._unsynced: set[str] = set()
        self._pending = Timeouts(context.shard.clock, lambda _: self._finish_join_if_ready())
        self._phases = Timeouts(context.shard.clock, self._phase_timed_out)

    def restore(self, record: Generation) -> None:
        self.generation, self.changed_at = record.number, record.at
        self.protocol_type, self.protocol = record.protocol_type, record.protocol
        self.leader = record.leader
        self._state = State.STABLE if record.members else State.EMPTY
        for member in record.members:
            self._add_member(member)
            self._touch(member)

    def save(self) -> None:
        self._group_store.save(
            Generation(
                self.generation,
                self.changed_at,
                self.protocol_type,
                self.protocol,
                self.leader,
                list(self.members.values()),
            )
        )

    @property
    def state(self) -> State:
        return self._state

    @property
    def vacant(self) -> bool:
        return not self.members and not self._pending

    def topics(self) -> frozenset[str] | None:
        known = [member.topics for member in self.members.values() if member.topics is not None]
        return frozenset().union(*known) if len(known) == len(self.members) else None

    def close(self) -> None:
        super().close()
        self._pending.clear()
        self._phases.clear()

    def new_member_id(self, joiner: ClassicMember, protocol_type: str) -> str:
        """Hand out a member id first (KIP-394), so that a retried join adds no second member."""
        self._check_joiner(joiner, protocol_type)
        self._check_room(len(self._pending))
        member_id = new_id(joiner)
        self._pending.set(member_id, joiner.session_timeout)
        return member_id

    def join(self, joiner: ClassicMember, protocol_type: str, done: OnJoin) -> None:
        """Join a member, as a new one if it has no id. `done` may be called in a later turn."""
        self._check_joiner(joiner, protocol_type)
        if joiner.id in self._pending and joiner.instance_id is None:
            self._pending.cancel(joiner.id)
        elif joiner.id:
            self._rejoin(self.member(joiner.id, joiner.instance_id), joiner, done)
            return
        elif joiner.instance_id in self._instances:
            self._replace_static(self._instances[joiner.instance_id], joiner, done)
            return
        else:
            self._check_room(len(self._pending))
            joiner.id = new_id(joiner)
        self.protocol_type = protocol_type
        self._add_member(joiner)
        self._await_join(joiner, done)

    def sync(self, sender: MemberIdentity, assignments: Mapping[str, bytes], done: OnSync) -> None:
        """Call `done` with a member's assignment, once the leader has sent the assignments."""
        member = self._current(sender)
        if self._state is State.PREPARING:
            raise self._rebalancing()
        self._unsynced.discard(member.id)
        if self._state is State.STABLE:
            self._touch(member)
            done(member.assignment)
            return
        self._fail_waiting(member.id, self._rebalancing())
        self._syncing[member.id] = done
        self._sessions.cancel(member.id)
        if member.id == self.leader:
            self._finish_sync(assignments)

    def heartbeat(self, sender: MemberIdentity) -> None:
        self._touch(self._current(sender))
        if self._state is State.PREPARING:
            raise self._rebalancing()

    def leave(self, member_id: str, instance_id: str | None) -> None:
        if member_id in self._pending:
            self._pending.cancel(member_id)
            self._finish_join_if_ready()
            return
        self._remove_and_rebalance(self.leaving_member(member_id, instance_id).id)

    def rebalance(self) -> None:
        self._prepare_rebalance()

    def dissolve(self) -> None:
        """Close for an upgrade to a consumer group. Waiting members are told to rejoin."""
        for member_id in [*self._joining, *self._syncing]:
            self._fail_waiting(member_id, self._rebalancing())
        self.close()

    def check_protocol(
        self, sender: MemberIdentity, protocol_type: str | None, protocol: str | None
    ) -> None:
        """Refuse a request that names another protocol than the group's."""
        self._current(sender)
        if protocol_type not in (None, self.protocol_type) or protocol not in (None, self.protocol):
            raise self._inconsistent()

    def check_commit(self, sender: MemberIdentity, *, transactional: bool) -> None:
        if sender.generation < 0 and not self.members:
            return
        if sender.non_member and transactional:
            return  # older transactional producers cannot name their consumer
        member = self._current(sender)
        if self._state is State.COMPLETING and not transactional:
            raise self._rebalancing()
        self._touch(member)

    def _rejoin(self, member: ClassicMember, joiner: ClassicMember, done: OnJoin) -> None:
        unchanged = list(member.protocols.items()) == list(joiner.protocols.items())
        # A stable group's leader joins to have the partitions assigned anew. Any other member
        # whose protocols are unchanged has only missed the response.
        rebalance = self._state is State.PREPARING or (
            self._state is State.STABLE and member.id == self.leader
        )
        if unchanged and not rebalance:
            self._touch(member)
            done(self._joined(member))
            return
        joiner.instance_id = member.instance_id
        self._replace(member, joiner, self._rebalancing())
        self._await_join(joiner, done)

    def _replace_static(self, member: ClassicMember, joiner: ClassicMember, done: OnJoin) -> None:
        """Give a returning static member a new id, and its old partitions if possible."""
        joiner.id = new_id(joiner)
        self._replace(member, joiner, self._fenced(member))
        if self._state is not State.STABLE or self._select_protocol() != self.protocol:
            self._await_join(joiner, done)
            return
        self._touch(joiner)
        self.save()
        done(self._joined(joiner)._replace(assigned=joiner.id == self.leader, former_id=member.id))

    def _replace(self, old: ClassicMember, new: ClassicMember, why: GroupError) -> None:
        self._fail_waiting(old.id, why)
        self._remove_member(old)
        new.assignment = old.assignment
        self._add_member(new)
        if self.leader == old.id:
            self.leader = new.id

    def _remove_and_rebalance(self, member_id: str) -> None:
        gone = UnknownMemberId(f"member {member_id!r} has left the group")
        self._fail_waiting(member_id, gone)
        self._remove_member(self.members[member_id])
        if member_id == self.leader:
            self.leader = next(iter(self.members), "")
        self._prepare_rebalance()
        self._finish_join_if_ready()

    def _await_join(self, member: ClassicMember, done: OnJoin) -> None:
        first = self._state is State.EMPTY
        self._prepare_rebalance()
        self._joining[member.id] = done
        self._sessions.cancel(member.id)  # it cannot send heartbeats while it waits
        if first:  # as in Kafka, it does not wait for those who have only been given an id
            self._finish_join()
        else:
            self._finish_join_if_ready()

    def _prepare_rebalance(self) -> None:
        if self._state is State.PREPARING:
            return
        if self._state is State.COMPLETING:  # every member has given up its last assignment
            for member in self.members.values():
                member.assignment = b""
        self._move(State.PREPARING)
        for member_id in list(self._syncing):
            self._fail_waiting(member_id, self._rebalancing())
        self._start_phase(_JOIN)

    def _finish_join_if_ready(self) -> None:
        everyone = len(self._joining) == len(self.members) and not self._pending
        if self._state is State.PREPARING and (everyone or not self.members):
            self._finish_join()

    def _finish_join(self) -> None:
        self.generation += 1
        if not self.members:
            self._move(State.EMPTY)
            self.protocol, self.leader = None, ""
            self._phases.clear()
            self.save()
            return
        self._move(State.COMPLETING)
        self.protocol = self._select_protocol()
        if self.leader not in self._joining:
            self.leader = next(iter(self._joining))
        joining, self._joining = self._joining, {}
        self._unsynced = set(joining)
        self._start_phase(_SYNC)
        for member_id, done in joining.items():
            self._touch(self.members[member_id])
            done(self._joined(self.members[member_id]))

    def _finish_sync(self, assignments: Mapping[str, bytes]) -> None:
        self._move(State.STABLE)
        for member in self.members.values():
            member.assignment = assignments.get(member.id, b"")
        self.save()
        syncing, self._syncing = self._syncing, {}
        for member_id, done in syncing.items():
            self._touch(self.members[member_id])
            done(self.members[member_id].assignment)

    def _start_phase(self, phase: str) -> None:
        timeout = max((member.rebalance_timeout for member in self.members.values()), default=0)
        self._phases.clear()
        self._phases.set(phase, max(timeout, _SHORTEST_PHASE_MS))

    def _phase_timed_out(self, phase: str) -> None:
        if phase == _SYNC:
            for member_id in list(self._unsynced):
                self._remove_and_rebalance(member_id)
            return
        for member in list(self.members.values()):
            if member.id not in self._joining and member.instance_id is None:
                self._remove_member(member)
        if self._joining or not self.members:
            self._finish_join()
        else:
            self._start_phase(_JOIN)  # only absent static members are left, and none can lead

    def _fail_waiting(self, member_id: str, why: GroupError) -> None:
        """Fail the join or sync that a member is waiting for, if there is one."""
        done = self._joining.pop(member_id, None) or self._syncing.pop(member_id, None)
        if done is not None:
            self._touch(self.members[member_id])
            done(why)

    def _touch(self, member: ClassicMember) -> None:
        if member.id not in self._joining and member.id not in self._syncing:
            self._sessions.set(member.id, member.session_timeout)

    def _move(self, state: State) -> None:
        assert state in TRANSITIONS[self._state], (self._state, state)
        self._state = state
        self.changed_at = self.context.shard.clock.now()

    def _add_member(self, member: ClassicMember) -> None:
        super()._add_member(member)
        self._support += Counter(member.protocols.keys())

    def _remove_member(self, member: ClassicMember) -> None:
        super()._remove_member(member)
        self._support -= Counter(member.protocols.keys())
        self._unsynced.discard(member.id)

    def _preferred_protocol(self, member: ClassicMember) -> str | None:
        """The member's first choice among the protocols that all members know."""
        everyone = len(self.members)
        return next((name for name in member.protocols if self._support[name] == everyone), None)

    def _select_protocol(self) -> str | None:
        return Counter(map(self._preferred_protocol, self.members.values())).most_common(1)[0][0]

    def _check_joiner(self, joiner: ClassicMember, protocol_type: str) -> None:
        check_session(self.context.shard.settings, joiner.session_timeout)
        fits = not self.members or protocol_type == self.protocol_type
        if not (protocol_type and fits) or self._preferred_protocol(joiner) is None:
            raise self._inconsistent()

    def _current(self, sender: MemberIdentity) -> ClassicMember:
        member = self.member(sender.member_id, sender.instance_id)
        if sender.generation != self.generation:
            text = f"the group is at generation {self.generation}, not {sender.generation}"
            raise IllegalGeneration(text)
        return member

    def _joined(self, member: ClassicMember) -> JoinResult:
        shown = list(self.members.values()) if member.id == self.leader else []
        return JoinResult(member.id, self.generation, self.protocol, self.leader, shown)

    def _rebalancing(self) -> GroupError:
        return RebalanceInProgress(f"group {self.name!r} is rebalancing")

    def _inconsistent(self) -> GroupError:
        text = f"the member has no protocol in common with group {self.name!r}"
        return InconsistentGroupProtocol(text)


def check_session(settings: CoreSettings, timeout: int) -> None:
    least, most = settings.group_min_session_timeout_ms, settings.group_max_session_timeout_ms
    if not least <= timeout <= most:
        raise InvalidSessionTimeout(
            f"the session timeout is {timeout} ms, outside {least} to {most} "
            "(group_min_session_timeout_ms, group_max_session_timeout_ms)"
        )


def new_id(member: ClassicMember) -> str:
    return f"{(member.instance_id or member.client_id)[:_ID_PREFIX_CHARS]}-{uuid4()}"
