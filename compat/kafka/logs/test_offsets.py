"""ListOffsets and DeleteRecords."""

import pytest

from compat.kafka.logs.topic import EARLIEST, LATEST, NEWEST
from protocols.kafka.codes import Code
from tests.kafka.batches import CODECS

TEXT = b"compressible " * 20


def found(topic, time):
    listed = topic.offset(time)
    assert listed.error_code == 0
    return listed.offset, listed.timestamp


@pytest.mark.parametrize("version", range(1, 11))
def test_every_version_lists_both_ends(topic, version):
    topic.append(b"a", b"b")
    assert [topic.offset(end, version=version).offset for end in (EARLIEST, LATEST)] == [0, 2]


@pytest.mark.own
def test_version_0_lists_offsets_in_the_old_style(topic):
    topic.append(b"a", b"b")
    assert topic.offset(LATEST, version=0).old_style_offsets == [2]


@pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
def test_a_time_finds_the_first_record_at_or_after_it(topic, codec):
    topic.append(TEXT, TEXT, TEXT, times=[10, 20, 30], codec=codec)
    topic.append(TEXT, times=[40], codec=codec)
    answers = [found(topic, time) for time in (0, 15, 30, 31, 41)]
    assert answers == [(0, 10), (1, 20), (2, 30), (3, 40), (-1, -1)]


def test_timestamps_may_run_backwards(topic):
    topic.append(b"a", b"b", times=[50, 20])
    topic.append(b"c", b"d", b"e", times=[10, 90, 90])
    topic.append(b"f", times=[60])
    assert [found(topic, time) for time in (15, 55, NEWEST)] == [(0, 50), (3, 90), (3, 90)]


def test_an_empty_partition_has_no_record_at_any_time(topic):
    assert [found(topic, time) for time in (0, NEWEST)] == [(-1, -1), (-1, -1)]


def test_deleted_records_are_out_of_range_even_inside_a_batch(topic):
    topic.append(b"a", b"b", b"c", times=[10, 20, 30])

    assert topic.delete_records(2).low_watermark == 2

    assert topic.offset(EARLIEST).offset == 2
    assert found(topic, 0) == (2, 30)
    assert topic.fetch(1).error_code == Code.OFFSET_OUT_OF_RANGE
    assert topic.fetch(2).log_start_offset == 2


def test_deleting_never_goes_back_or_past_the_end(topic):
    topic.append(b"a", b"b")
    assert topic.delete_records(3).error_code == Code.OFFSET_OUT_OF_RANGE
    assert topic.delete_records(LATEST).low_watermark == 2
    assert topic.delete_records(1).low_watermark == 2
    assert topic.append(b"c") == 2


def test_a_topic_that_is_only_compacted_refuses_to_delete_records(make_topic):
    topic = make_topic(cleanup_policy="compact")
    topic.append(b"a", keys=[b"k"])
    assert topic.delete_records(1).error_code == Code.POLICY_VIOLATION
