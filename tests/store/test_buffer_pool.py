"""The buffers that uploads are read into are bounded, used again, and given back."""

from broker.store.local.buffer_pool import IDLE_TRIMS, MOST_BUFFERS, BufferPool
from broker.store.local.direct import BLOCK


def mark(pool, text, size=BLOCK):
    room = pool.take(size)
    room[: len(text)] = text
    return room


def test_a_buffer_is_used_again_only_once_no_view_of_it_is_left():
    pool = BufferPool(BLOCK)
    part = mark(pool, b"first")[:5]
    second = mark(pool, b"other")
    assert (part, second[:5]) == (b"first", b"other")

    del part
    assert pool.take(BLOCK)[:5] == b"first"


def test_there_is_no_room_beyond_the_last_buffer_or_for_more_than_one():
    pool = BufferPool(2 * BLOCK)
    assert pool.take(3 * BLOCK) is None
    held = [mark(pool, b"%d" % number) for number in range(2 * MOST_BUFFERS)]
    assert pool.take(BLOCK) is None

    del held[:2]
    assert pool.take(2 * BLOCK) is not None


def test_spare_buffers_are_given_back_once_they_have_gone_unused():
    pool = BufferPool(BLOCK)
    held = mark(pool, b"held")
    for trims, found in ((IDLE_TRIMS - 1, b"spare"), (IDLE_TRIMS, bytes(5))):
        mark(pool, b"spare")
        for _ in range(trims):
            pool.trim()
        assert pool.take(BLOCK)[:5] == found

    assert held[:4] == b"held"
