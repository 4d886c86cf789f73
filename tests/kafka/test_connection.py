"""A connection on a node with a fake clock: commits, back-pressure and failing handlers."""

from dataclasses import replace

import pytest

from protocols.kafka.apis.metadata import MAX_MISSING
from protocols.kafka.codes import Code
from protocols.kafka.handler import MAX_HELD_BYTES
from protocols.kafka.registry import handlers
from protocols.kafka.resources import MAX_RESOURCES
from protocols.kafka.schemas.login import API_VERSIONS, ApiVersionsRequest
from protocols.kafka.schemas.metadata import (
    DESCRIBE_CLUSTER,
    METADATA,
    DescribeClusterRequest,
    DescribeClusterResponse,
    MetadataRequest,
    WantedTopic,
)
from protocols.kafka.schemas.topics import CREATE_TOPICS, CreateTopicsRequest, NewTopic
from tests.core.world import World
from tests.kafka.fake_socket import Socket

CLUSTER = DescribeClusterRequest()
EVERYTHING = MetadataRequest(topics=None)


@pytest.fixture
def world():
    return World()


@pytest.fixture
def socket(world):
    return Socket(world)


@pytest.fixture
def serve_with(monkeypatch):
    """Put a handler of the test's in the place of an API's own."""

    def install(api, serve):
        monkeypatch.setitem(handlers(), api.key, replace(handlers()[api.key], serve=serve))

    return install


def creation(*names, partitions=1):
    return CreateTopicsRequest(
        topics=[NewTopic(name=it, num_partitions=partitions) for it in names]
    )


def test_pipelined_requests_share_a_commit_and_are_answered_after_it(world, socket):
    before = world.store.commits.count
    world.store.commits.hold()

    socket.send(CREATE_TOPICS, creation("a"), creation("b"), creation("a"))
    assert socket.written == b""
    world.store.commits.release()
    world.clock.run()

    results = [
        (it.topics[0].name, it.topics[0].error_code) for it in socket.responses(CREATE_TOPICS)
    ]
    assert results == [("a", Code.NONE), ("b", Code.NONE), ("a", Code.TOPIC_ALREADY_EXISTS)]
    assert world.store.commits.count == before + 1


def test_a_failed_commit_ends_the_connection_with_no_answer(world, socket):
    world.store.commits.fail()

    socket.send(CREATE_TOPICS, creation("lost"))

    assert (socket.closed, socket.written) == (True, b"")


def test_answers_that_wait_for_a_commit_do_not_pile_up(world, socket, serve_with):
    calls, large = [], DescribeClusterResponse(cluster_id="x" * (MAX_HELD_BYTES // 64))
    serve_with(DESCRIBE_CLUSTER, lambda call, request: calls.append(call) or large)
    world.store.commits.hold()
    world.topic()

    socket.send(DESCRIBE_CLUSTER, *[CLUSTER] * 100)
    assert (len(calls), socket.reading) == (64, False)
    world.store.commits.release()
    world.clock.run()

    assert len(socket.responses(DESCRIBE_CLUSTER)) == 100


def test_a_client_that_does_not_read_is_not_served_until_it_does(world, socket):
    socket.connection.pause_writing()

    socket.send(METADATA, EVERYTHING, EVERYTHING)
    assert (socket.written, socket.reading) == (b"", False)
    socket.connection.resume_writing()
    world.clock.run()

    assert len(socket.responses(METADATA)) == 2


def test_the_next_request_starts_in_the_turn_after_a_late_answer(world, socket, serve_with):
    calls = []
    serve_with(DESCRIBE_CLUSTER, lambda call, request: calls.append(call))
    socket.send(DESCRIBE_CLUSTER, CLUSTER, CLUSTER)

    calls[0].reply(DescribeClusterResponse(cluster_id="first"))
    calls[0].reply(DescribeClusterResponse(cluster_id="again"))
    assert len(calls) == 1
    world.clock.run()

    assert len(calls) == 2
    assert [it.cluster_id for it in socket.responses(DESCRIBE_CLUSTER)] == ["first"]


def test_a_waiting_handler_hears_that_its_client_has_gone(socket, serve_with):
    gone = []
    serve_with(
        DESCRIBE_CLUSTER, lambda call, _: setattr(call, "on_abandon", lambda: gone.append(1))
    )
    socket.send(DESCRIBE_CLUSTER, CLUSTER)
    assert socket.reading

    socket.connection.connection_lost(None)

    assert gone == [1]


@pytest.mark.parametrize("version", [0, 4, 7])
@pytest.mark.parametrize(
    "broken",
    [
        pytest.param(lambda call, request: 1 / 0, id="raises"),
        pytest.param(lambda call, request: call.guarded(lambda: 1 / 0)(), id="callback raises"),
        pytest.param(lambda call, request: CREATE_TOPICS.response(topics=[7]), id="bad response"),
    ],
)
@pytest.mark.logs_traceback("CreateTopics v")
def test_an_unexpected_failure_is_an_error_in_the_requests_version(
    socket, serve_with, caplog, broken, version
):
    serve_with(CREATE_TOPICS, broken)

    socket.send(CREATE_TOPICS, creation("a"), version=version)

    (response,) = socket.responses(CREATE_TOPICS, version)
    assert (response.topics[0].name, response.topics[0].error_code) == ("a", -1)
    assert f"CreateTopics v{version}" in caplog.text
    assert not socket.closed


def test_one_request_makes_a_bounded_number_of_partitions(socket):
    socket.send(CREATE_TOPICS, creation(*"abcdefghijk", partitions=1000))

    codes = [it.error_code for it in socket.responses(CREATE_TOPICS)[0].topics]
    assert codes == [Code.NONE] * 10 + [Code.POLICY_VIOLATION]


def test_auto_creation_of_very_many_topics_is_spread_over_requests(socket):
    request = MetadataRequest(topics=[WantedTopic(name=f"t{n}") for n in range(1001)])

    socket.send(METADATA, request, request)

    first, second = socket.responses(METADATA)
    assert [it.error_code for it in first.topics[-2:]] == [Code.NONE, Code.LEADER_NOT_AVAILABLE]
    assert not any(it.error_code for it in second.topics)


def test_a_topic_asked_for_many_times_is_described_once(world, socket):
    topic_id = world.topic().uuid
    topics = [WantedTopic(name=f"alias{n}", topic_id=topic_id) for n in range(100)]

    socket.send(METADATA, MetadataRequest(topics=topics))

    assert [it.name for it in socket.responses(METADATA)[0].topics] == ["t"]


def test_a_request_for_too_many_topics_makes_none(world, socket):
    socket.send(CREATE_TOPICS, creation(*(f"t{n}" for n in range(MAX_RESOURCES + 1))))

    (response,) = socket.responses(CREATE_TOPICS)
    assert {it.error_code for it in response.topics} == {Code.POLICY_VIOLATION}
    assert not world.namespace.topics.by_name


def test_metadata_refuses_to_look_up_far_more_topics_than_exist(socket):
    topics = [WantedTopic(name=f"t{n}") for n in range(MAX_MISSING + 1)]

    socket.send(METADATA, MetadataRequest(topics=topics))

    (response,) = socket.responses(METADATA)
    assert {it.error_code for it in response.topics} == {Code.POLICY_VIOLATION}


def test_a_client_that_only_asked_for_versions_is_not_timed_out_by_an_open_broker(world):
    idle, silent = Socket(world), Socket(world)
    idle.send(API_VERSIONS, ApiVersionsRequest(), version=0)
    idle.responses(API_VERSIONS, 0)

    world.clock.advance(world.node.settings.login_timeout_ms)

    assert (silent.closed, idle.closed) == (True, False)
    idle.send(METADATA, EVERYTHING)
    assert idle.responses(METADATA)[0].brokers
