"""Record batches: what is accepted, what is refused, and what other clients make of ours."""

import random

import cramjam
import pytest

from broker.errors import BrokerError, TooLarge
from broker.messages import (
    NO_ADDRESS,
    PLAIN,
    USUAL,
    DeliveryProperties,
    Message,
    SubscriptionOptions,
    codecs,
)
from broker.messages.envelope import MESH, Address, Envelope, Item, wrap
from broker.settings.core import CoreSettings
from broker.shard.packing import Packer
from broker.store.changes import Entry
from broker.topics.config import TopicConfig
from broker.topics.isolation import Marker
from protocols.kafka.records import compression, intake, legacy
from protocols.kafka.records.builder import gap_batch
from protocols.kafka.records.entries import BatchLayout, split, wire_pieces
from protocols.kafka.records.errors import CorruptMessage, InvalidRecord, InvalidTimestamp
from tests.kafka.batches import (
    CODECS,
    batch,
    batches,
    message_set,
    now,
    patched,
    records,
    values,
    whole,
)

LIMIT = 1024 * 1024
TEXT = b"compressible " * 50
every_codec = pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)


def accept(data, **configs):
    overrides = {name.replace("_", "."): value for name, value in configs.items()}
    return whole(intake.accept(data, TopicConfig(overrides, CoreSettings()), now, LIMIT))


def wire_batch(entry, leader_epoch):
    return b"".join(wire_pieces(entry, leader_epoch, False))


def stored(data, base=100):
    accepted = accept(data)
    return Entry(base, accepted.count, codecs.KAFKA_BATCH, 0, 0, 0, -1, accepted.data)


@every_codec
def test_a_good_batch_is_stored_as_it_came(codec):
    data = batch(TEXT, None, b"", headers=[("h", b"v")], codec=codec)
    assert accept(data).data is data


def messages_of(entry):
    return [(item.offset, item.message()) for item in split(entry, NO_ADDRESS)]


@every_codec
def test_a_stored_batch_splits_into_neutral_messages(codec):
    headers = [("é", b"v"), ("empty", None)]
    data = batch(TEXT, None, keys=[None, b"k"], times=[30, 10], headers=headers, codec=codec)
    assert messages_of(stored(data)) == [
        (100, Message(TEXT, None, headers, 30)),
        (101, Message(None, b"k", headers, 10)),
    ]


def test_a_fetched_batch_has_its_offsets_and_the_leader_epoch():
    (fetched,) = batches(wire_batch(stored(batch(b"a", b"b")), 7))
    assert [record.offset for record in fetched] == [100, 101]
    assert fetched.leader_epoch == 7


@every_codec
def test_a_topic_with_a_compression_type_compresses_anew(codec):
    name = next(name for name, number in compression.BY_NAME.items() if number == codec)
    long = TEXT * 200
    data = accept(batch(long, TEXT, codec=CODECS["gzip"]), compression_type=name).data
    assert batches(data)[0].compression_type == codec
    assert values(data) == [long, TEXT]


def test_snappy_is_read_without_the_java_framing_too():
    raw = bytes(cramjam.snappy.compress_raw(TEXT))
    assert compression.decompress(compression.SNAPPY, raw, LIMIT) == TEXT


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_batch_that_expands_past_the_limit_is_refused(codec):
    with pytest.raises(TooLarge, match="kafka_max_decompressed_bytes"):
        accept(batch(bytes(2 * LIMIT), codec=codec))


@pytest.mark.parametrize(
    ("at", "layout", "value", "error"),
    [
        pytest.param(8, ">i", 5, CorruptMessage, id="length below a header"),
        pytest.param(8, ">i", 10**6, InvalidRecord, id="length past the end"),
        pytest.param(16, ">b", 1, InvalidRecord, id="old magic"),
        pytest.param(21, ">h", 0x01, CorruptMessage, id="not really gzip"),
        pytest.param(21, ">h", 0x07, CorruptMessage, id="unknown codec"),
        pytest.param(21, ">h", 0x10, InvalidRecord, id="transactional without a producer"),
        pytest.param(21, ">h", 0x20, InvalidRecord, id="control batch"),
        pytest.param(23, ">i", 9, InvalidRecord, id="last offset delta"),
        pytest.param(43, ">q", 5, InvalidRecord, id="producer without a sequence"),
        pytest.param(57, ">i", 0, InvalidRecord, id="no records"),
        pytest.param(61, ">B", 0x7E, InvalidRecord, id="record length"),
        pytest.param(64, ">B", 0x02, InvalidRecord, id="offset delta"),
        pytest.param(62, ">B", 0x80, InvalidRecord, id="record attributes"),
    ],
)
def test_a_malformed_batch_is_refused(at, layout, value, error):
    with pytest.raises(error):
        accept(patched(batch(b"a", b"b"), at, layout, value))


def test_a_length_padded_past_the_five_bytes_that_java_reads_is_refused():
    def padded(size):
        data = bytearray(batch(b"a"))
        data[61:62] = bytes([data[61] | 0x80]) + b"\x80" * (size - 2) + b"\0"
        return patched(data, 8, ">i", len(data) - 12)

    assert accept(padded(5)).count == 1
    with pytest.raises(InvalidRecord, match="no end"):
        accept(padded(6))


def test_a_batch_with_too_many_records_and_headers_is_refused():
    data = bytearray(batch(b"a"))
    data[-1:] = b"\x80\x89\x7a"  # a million headers
    data[61] += 4
    with pytest.raises(TooLarge, match="records and headers"):
        accept(patched(data, 8, ">i", len(data) - 12))


def test_timestamps_outside_the_topics_window_are_refused():
    with pytest.raises(InvalidTimestamp, match=r"after\.max\.ms"):
        accept(batch(b"a", times=[now() + 2 * 3600_000]))
    with pytest.raises(InvalidTimestamp, match=r"before\.max\.ms"):
        accept(batch(b"a", b"b", times=[now(), 5]), message_timestamp_before_max_ms="60000")


@every_codec
def test_a_damaged_batch_is_refused_or_else_readable(codec):
    chance = random.Random(codec)
    good = batch(TEXT, b"b", keys=[b"k", None], times=[5, 6], headers=[("h", b"v")], codec=codec)
    refused = 0
    for _ in range(400):
        data = patched(good, chance.randrange(21, len(good)), ">B", chance.randrange(256))
        try:
            entry = stored(data)
        except BrokerError:
            refused += 1
        else:
            assert len(messages_of(entry)) == 2
    assert refused


@every_codec
def test_a_thinned_batch_keeps_offsets_and_timestamps(codec):
    entry = stored(batch(TEXT, TEXT, TEXT, times=[10, 20, 30], codec=codec))
    layout = BatchLayout()

    entry.data = layout.rebuilt(entry, list(layout.records(entry))[1:2])

    (thinned,) = batches(wire_batch(entry, 0))
    assert [(each.offset, each.timestamp, each.value) for each in thinned] == [(101, 20, TEXT)]
    assert thinned.last_offset == 102


def test_captured_messages_become_a_batch():
    address = Address(MESH, "a/b")
    messages = {5: Message(b"x" * 600, None, [("h", None)]), 7: Message(None, b"key")}
    items = [
        Item(offset, wrap(message, address, 1000 - offset), SubscriptionOptions(captured=True))
        for offset, message in messages.items()
    ]
    (entry,) = Packer().pack(items)

    found = [
        (r.offset, r.timestamp, r.key, r.value, r.headers) for r in records(wire_batch(entry, 0))
    ]

    assert found == [
        (5, 995, b"a/b", b"x" * 600, [("h", None), ("x-subject", b"a/b")]),
        (7, 993, b"key", None, [("x-subject", b"a/b")]),
    ]


@pytest.mark.parametrize("committed", [False, True])
def test_a_marker_becomes_a_control_batch(committed):
    (control,) = batches(wire_batch(Marker(3, committed).entry(9, 42, 1000), 0))
    assert (control.base_offset, control.producer_id, control.producer_epoch) == (9, 42, 3)
    assert [record.commit for record in control] == [committed]


def test_a_gap_is_a_batch_of_no_records():
    (gap,) = batches(gap_batch(4, 9, 0))
    assert (list(gap), gap.next_offset) == ([], 9)


@pytest.mark.parametrize(("magic", "codec"), [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 3)])
def test_a_message_set_converts_to_a_batch_and_back(magic, codec):
    data = accept(
        whole(legacy.upgraded(message_set(TEXT, None, magic=magic, codec=codec), LIMIT))
    ).data

    assert [(each.key, each.value) for each in records(data)] == [(b"key", TEXT), (b"key", None)]
    (last,) = records(whole(legacy.downgraded(data, magic, start=1)))
    assert (last.offset, last.value, last.timestamp) == (1, None, 1001 if magic else None)


def test_a_message_set_cut_anywhere_or_altered_is_refused():
    data = message_set(b"value", magic=1)
    for damaged in [*(data[:size] for size in range(1, len(data))), data[:-1] + b"!"]:
        with pytest.raises(CorruptMessage):
            whole(legacy.upgraded(damaged, LIMIT))


def test_bare_payloads_in_one_entry_each_keep_their_own_subject_time_and_headers(monkeypatch):
    monkeypatch.setitem(codecs.decoders, codecs.MQTT3, Message)
    captured, delayed = SubscriptionOptions(captured=True), DeliveryProperties(delay_ms=-5)
    sent = [
        ("a", captured, USUAL, 10),
        ("b", captured, USUAL, 10),
        ("a", captured, delayed, 12),
        ("a", captured, USUAL, 9),
        ("a", PLAIN, USUAL, 9),
    ]
    items = [
        Item(n, Envelope(codecs.MQTT3, b"%d" % n, 1, 0, time, Address(MESH, subject), how), options)
        for n, (subject, options, how, time) in enumerate(sent)
    ]
    (entry,) = Packer().pack(items)

    assert [(r.timestamp, r.key, r.value, r.headers) for r in records(wire_batch(entry, 0))] == [
        (10, b"a", b"0", [("x-subject", b"a")]),
        (10, b"b", b"1", [("x-subject", b"b")]),
        (12, b"a", b"2", [("x-delay", b"-5"), ("x-subject", b"a")]),
        (9, b"a", b"3", [("x-subject", b"a")]),
        (9, None, b"4", []),
    ]
