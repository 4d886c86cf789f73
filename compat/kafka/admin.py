"""Topics made, and topics looked into, over a bare connection."""

import struct

from compat.kafka.wire import Wire
from compat.waiting import eventually
from protocols.kafka.schemas.configs import ConfigValue
from protocols.kafka.schemas.fetch import FETCH, FetchPartition, FetchRequest, FetchTopic
from protocols.kafka.schemas.metadata import METADATA, MetadataRequest, WantedTopic
from protocols.kafka.schemas.topics import CREATE_TOPICS, CreateTopicsRequest, NewTopic

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


def new_topic(name, partitions=-1, configs=None, **fields):
    values = [ConfigValue(name=key, value=value) for key, value in (configs or {}).items()]
    return NewTopic(name=name, num_partitions=partitions, configs=values, **fields)


def create_topic(address, name, partitions=-1, configs=None):
    """Create a topic, and wait until it is served: Apache Kafka answers a moment before that."""
    with Wire(address) as wire:
        request = CreateTopicsRequest(topics=[new_topic(name, partitions, configs)])
        (created,) = wire.call(CREATE_TOPICS, request).topics
        assert created.error_code == 0, created
        eventually(lambda: _fetch(wire, name).error_code == 0)
    return created


def metadata_of(wire, name, create=False):
    request = MetadataRequest(topics=[WantedTopic(name=name)], allow_auto_topic_creation=create)
    return wire.call(METADATA, request).topics[0]


def stored_codecs(address, topic):
    """The codecs of the batches in a topic's first partition."""
    with Wire(address) as wire:
        data = b"".join(_fetch(wire, topic).records)
    codecs, at = set(), 0
    while at < len(data):
        length, attributes = struct.unpack_from(">8xi9xh", data, at)
        codecs.add(CODECS[attributes & 7])
        at += 12 + length
    return codecs


def _fetch(wire, topic):
    """The first partition, from its leader."""
    found = wire.call(METADATA, MetadataRequest(topics=[WantedTopic(name=topic)]))
    leaders = [each.leader_id for each in found.topics[0].partitions if not each.partition_index]
    for broker in found.brokers if len(found.brokers) > 1 else ():
        if broker.node_id in leaders:
            with Wire(f"{broker.host}:{broker.port}") as leader:
                return _fetch_here(leader, topic)
    return _fetch_here(wire, topic)


def _fetch_here(wire, topic):
    first = FetchPartition(partition=0, fetch_offset=0, partition_max_bytes=2**20)
    topics = [FetchTopic(topic=topic, partitions=[first])]
    response = wire.call(FETCH, FetchRequest(max_wait_ms=0, min_bytes=0, topics=topics), 12)
    return response.responses[0].partitions[0]
