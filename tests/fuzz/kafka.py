"""Kafka connections, and record batches on their own."""

import struct
import zlib

from broker.errors import BrokerError
from broker.messages import codecs
from broker.settings.core import CoreSettings
from broker.store.changes import Entry
from broker.topics.config import TopicConfig
from compat.kafka.wire import sized
from protocols.kafka.codec import encode
from protocols.kafka.records import entries, intake, legacy
from protocols.kafka.records.batch import HEADER_SIZE, LENGTH_END, MAGIC, MAGIC_AT
from protocols.kafka.registry import handlers
from protocols.kafka.schemas import produce
from tests.fuzz.stage import TOPIC_ID, UNFRAMED, converse
from tests.fuzz.target import joined
from tests.kafka.batches import CODECS, batch, message_set, patched, records, whole
from tests.kafka.test_every_api import Inventor
from tests.kafka.test_records import messages_of, wire_batch

NOW = 1_800_000_000_000
LONGEST_SEED = 500
EXPANDED_LIMIT = 100_000
CONFIG = TopicConfig({}, CoreSettings())


def check_requests(data):
    converse("kafka", data, sized)


def _request(api, version, request):
    flexible = version >= api.flexible
    header = struct.pack(">hhih", api.key, version, 1, 1) + b"c" + b"\0" * flexible
    return header + encode(request, version, flexible)


def _invented(api, version):
    """Generate a few requests, and return the fullest one that is still short."""
    made = [Inventor(seed, version, TOPIC_ID).struct(api.request) for seed in range(8)]
    encoded = [_request(api, version, request) for request in made]
    return max(encoded, key=lambda it: len(it) if len(it) < LONGEST_SEED else -len(it))


def conversations():
    part = produce.PartitionData(index=0, records=batches()[0])
    topic = produce.TopicData(name="t", topic_id=TOPIC_ID, partition_data=[part])
    request = produce.ProduceRequest(acks=-1, timeout_ms=1000, topic_data=[topic])
    write = _request(produce.PRODUCE, 9, request)
    seeds = [bytes([UNFRAMED]) + sized(write) * 2]
    for api in (handler.api for handler in handlers().values()):
        ends = [_invented(api, version) for version in (api.versions[0], api.versions[-1])]
        seeds.append(b"\0" + joined(*ends, ends[-1]))
    return seeds


def _sealed(data):
    """Give a batch, or one old-format message, the right length and checksum."""
    if len(data) <= MAGIC_AT:
        return data
    if data[MAGIC_AT] == MAGIC and len(data) >= HEADER_SIZE:
        return patched(data, 8, ">i", len(data) - LENGTH_END)
    body = data[MAGIC_AT:]
    return data[:8] + struct.pack(">iI", len(body) + 4, zlib.crc32(body)) + body


def check_batch(data):
    """What is accepted reads the same here and in kafka-python, and can be served in any form."""
    try:
        upgraded = whole(legacy.upgraded(_sealed(data), EXPANDED_LIMIT))
        stored = whole(intake.accept(upgraded, CONFIG, lambda: NOW, EXPANDED_LIMIT))
    except BrokerError:
        return
    entry = Entry(5, stored.count, codecs.KAFKA_BATCH, 0, NOW, NOW, -1, stored.data)
    served = wire_batch(entry, 0)
    ours = [(offset, it.key, it.body, list(it.headers)) for offset, it in messages_of(entry)]
    if any("\ufffd" in name for *_, headers in ours for name, _ in headers):
        return  # Kafka also takes a header's name that is not UTF-8; kafka-python cannot read it
    assert ours == [(it.offset, it.key, it.value, it.headers) for it in records(served)]
    downgraded = whole(legacy.downgraded(served, 1, 0))
    assert [it.value for it in records(downgraded)] == [it[2] for it in ours]
    layout = entries.BatchLayout()
    thinned = layout.rebuilt(entry, list(layout.records(entry))[-1:])
    assert [it.value for it in records(thinned)] == [ours[-1][2]]


def batches():
    more = {"keys": [b"k", None], "times": [NOW, NOW - 9], "headers": [("h", b"v"), ("n", None)]}
    new = [batch(b"value" * 20, None, codec=codec, **more) for codec in CODECS.values()]
    old = [message_set(b"value" * 20, magic=1, codec=codec) for codec in range(4)]
    return [*new, *old, message_set(b"v", magic=0), batch(b"v", times=[NOW], origin=(1, 0, 0))]
