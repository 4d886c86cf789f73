"""Framing, version negotiation and the order of responses."""

import struct

import pytest

from compat.kafka.admin import create_topic, new_topic
from compat.kafka.wire import Wire, sized
from protocols.kafka.codec import decode
from protocols.kafka.codes import Code
from protocols.kafka.registry import handlers
from protocols.kafka.schemas.fetch import FETCH, FetchPartition, FetchRequest, FetchTopic
from protocols.kafka.schemas.login import API_VERSIONS, ApiVersionsRequest, ApiVersionsResponse
from protocols.kafka.schemas.metadata import METADATA, MetadataRequest, WantedTopic
from protocols.kafka.schemas.topics import CREATE_TOPICS, CreateTopicsRequest

HELLO = ApiVersionsRequest(client_software_name="wire", client_software_version="1")
NO_TOPICS = MetadataRequest(topics=[])


def header(key, version):
    return struct.pack(">hhih", key, version, 1, -1)


def advertised(address):
    with Wire(address) as wire:
        ranges = wire.call(API_VERSIONS, HELLO).api_keys
    return {it.api_key: range(it.min_version, it.max_version + 1) for it in ranges}


def long_poll(topic, wait_ms):
    wanted = FetchPartition(partition=0, fetch_offset=0, partition_max_bytes=1024)
    topics = [FetchTopic(topic=topic, partitions=[wanted])]
    return FetchRequest(max_wait_ms=wait_ms, min_bytes=1, topics=topics)


def test_a_newer_api_versions_is_answered_in_the_first_layout_and_can_be_retried(server):
    with Wire(server.kafka) as wire:
        wire.socket.sendall(sized(header(API_VERSIONS.key, 99) + b"\0anything at all"))
        refusal = decode(ApiVersionsResponse, wire.read_frame(), 0, at=4)
        (usable,) = [it for it in refusal.api_keys if it.api_key == API_VERSIONS.key]
        retry = wire.call(API_VERSIONS, HELLO, usable.max_version)

    assert refusal.error_code == Code.UNSUPPORTED_VERSION
    assert retry.error_code == Code.NONE


@pytest.mark.own
def test_api_versions_lists_exactly_what_is_served(server):
    assert advertised(server.kafka) == {key: it.api.versions for key, it in handlers().items()}


def test_produce_and_find_coordinator_are_listed_from_version_0(server):
    versions = advertised(server.kafka)

    assert versions[0][0] == versions[10][0] == 0


def test_apis_that_name_topics_by_id_come_with_a_metadata_that_gives_ids(server):
    versions = advertised(server.kafka)

    assert 13 in versions[FETCH.key]
    assert 12 in versions[METADATA.key]


def test_a_null_client_id_and_empty_software_names_do_not_end_the_connection(server):
    with Wire(server.kafka, client_id=None) as wire:
        wire.call(API_VERSIONS, ApiVersionsRequest())

        assert wire.call(METADATA, NO_TOPICS).brokers


def test_responses_keep_request_order_behind_a_long_poll_and_a_commit(server, name):
    create_topic(server.kafka, name)
    with Wire(server.kafka) as wire:
        requests = [
            wire.frame(FETCH, long_poll(name, 100), 12),
            wire.frame(CREATE_TOPICS, CreateTopicsRequest(topics=[new_topic(f"{name}-2")])),
            wire.frame(FETCH, long_poll(name, 0), 12),
            wire.frame(API_VERSIONS, HELLO),
        ]
        wire.socket.sendall(b"".join(requests))

        kinds = [type(wire.receive()) for _ in requests]

    assert kinds == [api.response for api in (FETCH, CREATE_TOPICS, FETCH, API_VERSIONS)]


def test_a_request_that_comes_a_byte_at_a_time_is_served(server):
    with Wire(server.kafka) as wire, Wire(server.kafka) as other:
        for byte in wire.frame(METADATA, NO_TOPICS):
            wire.socket.sendall(bytes([byte]))
            other.call(API_VERSIONS, HELLO)

        assert wire.receive().brokers


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(struct.pack(">i", -5), id="negative size"),
        pytest.param(struct.pack(">i", 2**31 - 1), id="oversized"),
        pytest.param(b"GET / HTTP/1.1\r\n\r\n", id="another protocol"),
        pytest.param(sized(b"\0\3"), id="short header"),
        pytest.param(sized(header(3, 1)[:-2] + b"\x7f\xff"), id="client id past the end"),
        pytest.param(sized(header(999, 0)), id="unknown API"),
        pytest.param(sized(header(3, 99)), id="unknown version"),
        pytest.param(sized(header(3, 12)), id="no header tags"),
        pytest.param(sized(header(3, 1) + b"\x7f\xff\xff\xff"), id="array past the end"),
    ],
)
def test_a_malformed_request_closes_its_own_connection_only(server, data):
    with Wire(server.kafka) as bad, Wire(server.kafka) as good:
        good.call(METADATA, NO_TOPICS)
        bad.socket.sendall(data)

        assert bad.is_closed_by_broker()
        assert good.call(METADATA, NO_TOPICS).brokers


@pytest.mark.own
def test_requests_ahead_of_a_malformed_one_are_answered(server, name):
    with Wire(server.kafka) as wire:
        create = wire.frame(CREATE_TOPICS, CreateTopicsRequest(topics=[new_topic(name)]))
        wire.socket.sendall(create + sized(b"?"))

        assert wire.receive().topics[0].error_code == Code.NONE
        assert wire.is_closed_by_broker()


def test_an_oversized_request_is_logged_with_the_setting_that_limits_it(launch):
    broker = launch("--kafka-max-request-bytes", "4096")
    with Wire(broker.kafka) as wire:
        wire.call(METADATA, NO_TOPICS)
        wire.socket.sendall(struct.pack(">i", 4097))

        assert wire.is_closed_by_broker()
    assert "4097 bytes is outside 0 to 4096 (kafka_max_request_bytes)" in broker.log()


def test_a_first_request_may_be_large_where_no_login_is_needed(server):
    topics = [WantedTopic(name=f"{n:0200}") for n in range(3000)]
    request = MetadataRequest(topics=topics, allow_auto_topic_creation=False)

    with Wire(server.kafka) as wire:
        assert len(wire.call(METADATA, request).topics) == 3000
