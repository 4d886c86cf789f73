"""The classic group protocol: everyone joins, the leader assigns, everyone syncs.

Eager and cooperative rebalancing differ only in what members do between rounds.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Final, NamedTuple
from uuid import uuid4

from broker.groups.errors import (
    GroupError,
    IllegalGeneration,
    InconsistentGroupProtocol,
    InvalidSessionTimeout,
    RebalanceInProgress,
    UnknownMemberId,
)
from broker.groups.membership import Deadlines, Kind, MemberIdentity, Membership, State
from broker.groups.records import ClassicMember, Generation
from broker.settings import CoreSettings

if TYPE_CHECKING:
    from broker.groups.context import GroupContext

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
    """A member's place in a generation. Only the leader is shown the members."""

    member_id: str
    generation: int
    protocol: str | None
    leader: str
    members: list[ClassicMember]
    assigned: bool = False  # the leader is to keep the assignment that stands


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
        self._invited = Deadlines(context.shard.clock, lambda _: self._finish_join_if_ready())
        self._phases = Deadlines(context.shard.clock, self._phase_timed_out)

    def restore(self, record: Generation) -> None:
        self.generation, self.changed_at = record.number, record.at
        self.protocol_type, self.protocol = record.protocol_type, record.protocol
        self.leader = record.leader
        self._state = State.STABLE if record.members else State.EMPTY
        for member in record.members:
            self._enrol(member)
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
        return not self.members and not self._invited

    def topics(self) -> frozenset[str] | None:
        known = [member.topics for member in self.members.values() if member.topics is not None]
        return frozenset().union(*known) if len(known) == len(self.members) else None

    def close(self) -> None:
        super().close()
        self._invited.clear()
        self._phases.clear()

    def new_member_id(self, applicant: ClassicMember, protocol_type: str) -> str:
        """Give out an id to join with, so that a retried first join leaves no ghost behind."""
        self._check_applicant(applicant, protocol_type)
        self._check_room(len(self._invited))
        member_id = new_id(applicant)
        self._invited.set(member_id, applicant.session_timeout)
        return member_id

    def join(self, applicant: ClassicMember, protocol_type: str, done: OnJoin) -> None:
        """Join or join again; without an id, as a new member. May answer in a later turn."""
        self._check_applicant(applicant, protocol_type)
        if applicant.id in self._invited and applicant.instance_id is None:
            self._invited.cancel(applicant.id)
        elif applicant.id:
            self._rejoin(self.member(applicant.id, applicant.instance_id), applicant, done)
            return
        elif applicant.instance_id in self._instances:
            self._take_over(self._instances[applicant.instance_id], applicant, done)
            return
        else:
            self._check_room(len(self._invited))
            applicant.id = new_id(applicant)
        self.protocol_type = protocol_type
        self._enrol(applicant)
        self._await_join(applicant, done)

    def sync(self, claim: MemberIdentity, assignments: Mapping[str, bytes], done: OnSync) -> None:
        """Ask for one's assignment, which comes once the leader has brought everyone's."""
        member = self._current(claim)
        if self._state is State.PREPARING:
            raise self._rebalancing()
        self._unsynced.discard(member.id)
        if self._state is State.STABLE:
            self._touch(member)
            done(member.assignment)
            return
        self._interrupt(member.id, self._rebalancing())
        self._syncing[member.id] = done
        self._sessions.cancel(member.id)
        if member.id == self.leader:
            self._finish_sync(assignments)

    def heartbeat(self, claim: MemberIdentity) -> None:
        self._touch(self._current(claim))
        if self._state is State.PREPARING:
            raise self._rebalancing()

    def leave(self, member_id: str, instance_id: str | None) -> None:
        if member_id in self._invited:
            self._invited.cancel(member_id)
            self._finish_join_if_ready()
            return
        self._expel(self.leaver(member_id, instance_id).id)

    def dissolve(self) -> None:
        """Give way to a consumer group. Whoever waits here is told to ask again."""
        for member_id in [*self._joining, *self._syncing]:
            self._interrupt(member_id, self._rebalancing())
        self.close()

    def check_protocol(
        self, claim: MemberIdentity, protocol_type: str | None, protocol: str | None
    ) -> None:
        """Refuse a member that believes in another protocol than the group's."""
        self._current(claim)
        if protocol_type not in (None, self.protocol_type) or protocol not in (None, self.protocol):
            raise self._inconsistent()

    def check_commit(self, claim: MemberIdentity, *, transactional: bool) -> None:
        if claim.generation < 0 and not self.members:
            return
        if claim.non_member and transactional:
            return  # older transactional producers cannot name their consumer
        member = self._current(claim)
        if self._state is State.COMPLETING and not transactional:
            raise self._rebalancing()
        self._touch(member)

    def _rejoin(self, member: ClassicMember, applicant: ClassicMember, done: OnJoin) -> None:
        unchanged = list(member.protocols.items()) == list(applicant.protocols.items())
        # A stable group's leader joins to have the partitions assigned anew. Anyone else who
        # brings nothing new has only lost the answer.
        wants_round = self._state is State.PREPARING or (
            self._state is State.STABLE and member.id == self.leader
        )
        if unchanged and not wants_round:
            self._touch(member)
            done(self._joined(member))
            return
        applicant.instance_id = member.instance_id
        self._replace(member, applicant, self._rebalancing())
        self._await_join(applicant, done)

    def _take_over(self, member: ClassicMember, applicant: ClassicMember, done: OnJoin) -> None:
        """A static member is back under a new id, and keeps its partitions if it can."""
        applicant.id = new_id(applicant)
        self._replace(member, applicant, self._fenced(member))
        if self._state is not State.STABLE or self._vote() != self.protocol:
            self._await_join(applicant, done)
            return
        self._touch(applicant)
        self.save()
        done(self._joined(applicant)._replace(assigned=applicant.id == self.leader))

    def _replace(self, old: ClassicMember, new: ClassicMember, why: GroupError) -> None:
        self._interrupt(old.id, why)
        self._strike(old)
        new.assignment = old.assignment
        self._enrol(new)
        if self.leader == old.id:
            self.leader = new.id

    def _expel(self, member_id: str) -> None:
        gone = UnknownMemberId(f"member {member_id!r} has left the group")
        self._interrupt(member_id, gone)
        self._strike(self.members[member_id])
        if member_id == self.leader:
            self.leader = next(iter(self.members), "")
        self._start_round()
        self._finish_join_if_ready()

    def _await_join(self, member: ClassicMember, done: OnJoin) -> None:
        first = self._state is State.EMPTY
        self._start_round()
        self._joining[member.id] = done
        self._sessions.cancel(member.id)  # it cannot send heartbeats while it waits
        if first:  # as in Kafka, it does not wait for those who have only been given an id
            self._finish_join()
        else:
            self._finish_join_if_ready()

    def _start_round(self) -> None:
        if self._state is State.PREPARING:
            return
        if self._state is State.COMPLETING:  # every member has given up its last assignment
            for member in self.members.values():
                member.assignment = b""
        self._move(State.PREPARING)
        for member_id in list(self._syncing):
            self._interrupt(member_id, self._rebalancing())
        self._start_phase(_JOIN)

    def _finish_join_if_ready(self) -> None:
        everyone = len(self._joining) == len(self.members) and not self._invited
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
        self.protocol = self._vote()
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
        patience = max((member.rebalance_timeout for member in self.members.values()), default=0)
        self._phases.clear()
        self._phases.set(phase, max(patience, _SHORTEST_PHASE_MS))

    def _phase_timed_out(self, phase: str) -> None:
        if phase == _SYNC:
            for member_id in list(self._unsynced):
                self._expel(member_id)
            return
        for member in list(self.members.values()):
            if member.id not in self._joining and member.instance_id is None:
                self._strike(member)
        if self._joining or not self.members:
            self._finish_join()
        else:
            self._start_phase(_JOIN)  # only absent static members are left, and none can lead

    def _interrupt(self, member_id: str, why: GroupError) -> None:
        """Answer the request that a member is waiting on, if any."""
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

    def _enrol(self, member: ClassicMember) -> None:
        super()._enrol(member)
        self._support += Counter(member.protocols.keys())

    def _strike(self, member: ClassicMember) -> None:
        super()._strike(member)
        self._support -= Counter(member.protocols.keys())
        self._unsynced.discard(member.id)

    def _favourite(self, member: ClassicMember) -> str | None:
        """The member's first choice among the protocols that all members know."""
        everyone = len(self.members)
        return next((name for name in member.protocols if self._support[name] == everyone), None)

    def _vote(self) -> str | None:
        return Counter(map(self._favourite, self.members.values())).most_common(1)[0][0]

    def _check_applicant(self, applicant: ClassicMember, protocol_type: str) -> None:
        check_session(self.context.shard.settings, applicant.session_timeout)
        fits = not self.members or protocol_type == self.protocol_type
        if not (protocol_type and fits) or self._favourite(applicant) is None:
            raise self._inconsistent()

    def _current(self, claim: MemberIdentity) -> ClassicMember:
        member = self.member(claim.member_id, claim.instance_id)
        if claim.generation != self.generation:
            text = f"the group is at generation {self.generation}, not {claim.generation}"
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
