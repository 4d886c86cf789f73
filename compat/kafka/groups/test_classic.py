"""The classic group protocol, step by step."""

import pytest

from compat.kafka.groups.members import Classic
from compat.waiting import eventually, outrun
from protocols.kafka.codes import Code
from protocols.kafka.schemas import groups
from protocols.kafka.schemas.metadata import METADATA, MetadataRequest


@pytest.fixture
def pair(member):
    """Two members that have joined, and not yet synced."""
    leader, follower = member(Classic).settle(), member(Classic)
    follower.ask_to_join()
    leader.await_rebalance()
    leader.join()
    follower.joined()
    return leader, follower


@pytest.mark.parametrize("version", groups.FIND_COORDINATOR.versions)
def test_the_coordinator_is_the_broker_that_metadata_names(outsider, name, version):
    request = groups.FindCoordinatorRequest(key=name, coordinator_keys=[name])

    response = outsider.call(groups.FIND_COORDINATOR, request, version)

    found = response.coordinators[0] if version >= 4 else response
    cluster = outsider.call(METADATA, MetadataRequest(topics=[]))
    (broker,) = [it for it in cluster.brokers if it.node_id == cluster.controller_id]
    assert (found.error_code, found.host, found.port) == (Code.NONE, broker.host, broker.port)


@pytest.mark.parametrize("version", groups.JOIN_GROUP.versions)
def test_a_lone_member_leads_the_first_generation(member, version):
    lone = member(Classic)
    if version >= 4:
        assert lone.join(version).error_code == Code.MEMBER_ID_REQUIRED

    joined = lone.join(version)
    synced = lone.sync({lone.id: b"all"}, min(version, 4))

    assert (joined.generation_id, joined.leader, joined.protocol_name) == (1, lone.id, "range")
    assert [(each.member_id, each.metadata) for each in joined.members] == [
        (lone.id, lone.metadata)
    ]
    assert synced.assignment == b"all"
    assert lone.heartbeat() == Code.NONE


def test_a_follower_gets_what_the_leader_assigns(pair):
    leader, follower = pair
    follower.ask_to_sync()

    led = leader.sync({leader.id: b"left", follower.id: b"right"})

    assert (led.assignment, follower.receive().assignment) == (b"left", b"right")
    assert (leader.generation, follower.generation) == (2, 2)


def test_a_waiting_sync_is_told_when_the_leader_leaves(pair):
    leader, follower = pair
    follower.ask_to_sync()

    leader.leave()

    assert follower.receive().error_code == Code.REBALANCE_IN_PROGRESS
    assert follower.join().leader == follower.id


def test_offsets_are_refused_between_join_and_sync(topic, pair):
    assert pair[0].commit(topic, 1) == Code.REBALANCE_IN_PROGRESS


def test_offsets_are_taken_while_a_rebalance_is_prepared(topic, member):
    first = member(Classic).settle()
    member(Classic).ask_to_join()
    first.await_rebalance()

    assert first.commit(topic, 1) == Code.NONE


def test_an_old_generation_and_an_unknown_member_are_refused(topic, pair, outsider):
    leader, follower = pair
    leader.sync()
    leader.generation -= 1
    follower.id = "stranger"

    assert leader.heartbeat() == leader.commit(topic, 1) == Code.ILLEGAL_GENERATION
    assert follower.heartbeat() == follower.commit(topic, 1) == Code.UNKNOWN_MEMBER_ID
    assert follower.join().error_code == Code.UNKNOWN_MEMBER_ID
    assert outsider.commit(topic, 1) == Code.UNKNOWN_MEMBER_ID


def test_a_member_of_a_missing_group_is_unknown(member, outsider):
    ghost = member(Classic)
    ghost.id = "ghost"

    assert ghost.heartbeat() == ghost.sync().error_code == Code.UNKNOWN_MEMBER_ID
    assert ghost.leave() == ghost.join().error_code == Code.UNKNOWN_MEMBER_ID
    assert outsider.listed() is None


def test_a_member_that_does_not_rejoin_in_time_is_dropped(member):
    def settled(timeout_ms):
        return member(Classic, rebalance_timeout_ms=timeout_ms).settle()

    slow = outrun(1500, settled)
    quick = member(Classic, **slow.fields)

    joined = quick.join()

    assert [each.member_id for each in joined.members] == [quick.id]
    assert slow.heartbeat() == Code.UNKNOWN_MEMBER_ID


def test_the_group_uses_a_protocol_that_everyone_knows(member):
    first = member(Classic, protocols=("sticky", "range")).settle()
    assert member(Classic, protocols=("other",)).join().error_code == (
        Code.INCONSISTENT_GROUP_PROTOCOL
    )

    member(Classic, protocols=("range",)).ask_to_join()
    first.await_rebalance()

    assert first.join().protocol_name == "range"


@pytest.mark.parametrize("timeout", [5999, 1_800_001])
def test_a_session_timeout_out_of_range_is_refused(member, timeout):
    joined = member(Classic, session_timeout_ms=timeout).join()

    assert joined.error_code == Code.INVALID_SESSION_TIMEOUT


def test_a_group_needs_a_name(member):
    nameless = member(Classic)
    nameless.group = ""

    assert nameless.join().error_code == Code.INVALID_GROUP_ID


@pytest.mark.parametrize("version", [5, 9])
def test_a_static_member_returns_to_its_assignment_and_fences_its_past(topic, member, version):
    old, new = member(Classic, "pod-1").settle(b"mine"), member(Classic, "pod-1")

    joined = new.join(version)

    assert joined.generation_id == old.generation
    assert (joined.leader == new.id) == joined.skip_assignment == (version == 9)
    assert new.sync().assignment == b"mine"
    assert old.heartbeat() == old.commit(topic, 1) == Code.FENCED_INSTANCE_ID


def test_an_admin_removes_a_static_member_by_its_instance_id(member):
    static = member(Classic, "pod-1").settle()

    assert member(Classic, "pod-1").leave() == Code.NONE
    assert static.heartbeat() == Code.UNKNOWN_MEMBER_ID


def test_a_stable_group_is_listed_and_described(member, outsider):
    lone = member(Classic).settle(b"all")

    group = outsider.describe()

    (only,) = group.members
    assert (group.group_state, group.protocol_type) == ("Stable", "consumer")
    assert (only.member_id, only.client_id, only.client_host) == (lone.id, "wire", "/127.0.0.1")
    assert (only.member_metadata, only.member_assignment) == (lone.metadata, b"all")
    assert outsider.listed(states_filter=["stable"], types_filter=["Classic"])
    assert not outsider.listed(states_filter=["Empty"])
    assert not outsider.listed(types_filter=["consumer"])


def test_a_missing_group_is_dead_to_old_clients_and_not_found_to_new_ones(outsider):
    assert (outsider.describe(5).error_code, outsider.describe(5).group_state) == (0, "Dead")
    assert outsider.describe(6).error_code == outsider.delete() == Code.GROUP_ID_NOT_FOUND


def test_a_group_is_deleted_with_its_offsets_once_it_is_empty(topic, member, outsider):
    lone = member(Classic).settle()
    lone.commit(topic, 7)
    assert outsider.delete() == Code.NON_EMPTY_GROUP
    lone.leave()
    eventually(lambda: outsider.describe().group_state == "Empty")

    assert outsider.delete() == Code.NONE

    assert outsider.listed() is None
    assert outsider.fetch(topic).committed_offset == -1
